"""Runs, sweeps and tournaments lock their folders and read their manifests alike."""

import json

import pytest

from turnover_agents.core import store
from turnover_env import InputError


@pytest.fixture(params=[store.RUN, store.SWEEP, store.TOURNAMENT], ids=lambda each: each.kind)
def kind(request):
    return request.param


def first_item(manifest):
    return manifest["items"][0]


def test_a_manifest_is_read_back_with_its_version(kind, tmp_path):
    assert not kind.is_in(tmp_path)
    kind.write(tmp_path, {"items": [7]})
    assert kind.is_in(tmp_path)
    assert kind.read(tmp_path, dict) == {"format_version": kind.format_version, "items": [7]}


def test_a_later_version_asks_for_an_upgrade(kind, tmp_path):
    later = kind.format_version + 1
    (tmp_path / kind.manifest_name).write_text(json.dumps({"format_version": later}))
    with pytest.raises(InputError, match=f"{kind.kind} format version {later}.*upgrade"):
        kind.read(tmp_path, first_item)


@pytest.mark.parametrize(
    "text",
    ["", "[]", "[" * 100_000, "{}", '{"format_version": 1}', '{"format_version": 1, "items": 3}'],
    ids=["empty", "list", "nested", "no version", "missing key", "wrong type"],
)
def test_a_damaged_manifest_is_named(kind, text, tmp_path):
    (tmp_path / kind.manifest_name).write_text(text)
    with pytest.raises(InputError, match=f"{kind.manifest_name} is not the record"):
        kind.read(tmp_path, first_item)


def test_a_folder_has_one_lock_at_a_time(kind, tmp_path):
    folder = tmp_path / "new"
    refusal = pytest.raises(InputError, match=f"another process is {kind.activity}")
    with kind.lock(folder), refusal, kind.lock(folder):
        pass
    with kind.lock(folder):
        assert folder.is_dir()
