import errno
import json
import os

import pytest
import safetensors.torch
import torch

from helpers import TINY
from turnover_agents import load_agent
from turnover_agents.networks import checkpoint


def rewritten(source, path, change):
    with safetensors.safe_open(source, "pt") as file:
        metadata = json.loads(file.metadata()["turnover_bridge"])
    tensors = safetensors.torch.load_file(source)
    del metadata["sha256"]
    change(metadata, tensors)
    safetensors.torch.save_file(tensors, path, {"turnover_bridge": json.dumps(metadata)})
    return path


def test_a_checkpoint_describes_itself(tiny_run):
    metadata = checkpoint.load(tiny_run / "agent.safetensors").metadata
    assert (metadata["format_version"], metadata["observation_version"]) == (3, 2)
    assert metadata["network"] == {
        "kind": "suits", "width": 8, "context": 8, "blocks": 1, "sees_score": False,
        "predicts_outcome": False, "deterministic": False,
    }  # fmt: skip
    assert metadata["config"].items() >= TINY.items() and metadata["step"] == 512


@pytest.mark.parametrize("kept", [0, 4, 100, -1])
def test_a_truncated_file_is_refused(tiny_run, tmp_path, kept):
    path = tmp_path / "cut.safetensors"
    path.write_bytes((tiny_run / "agent.safetensors").read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"cut\.safetensors is truncated"):
        load_agent(path)


@pytest.mark.parametrize("damaged", [slice(-8000, None), slice(-9000, -8999)])
def test_damage_to_the_tensors_is_caught_by_the_checksum(tiny_run, tmp_path, damaged):
    data = bytearray((tiny_run / "agent.safetensors").read_bytes())
    data[damaged] = bytes(len(data[damaged])) if damaged.stop is None else [data[-9000] ^ 1]
    (tmp_path / "x.safetensors").write_bytes(data)
    with pytest.raises(ValueError, match=r"x\.safetensors is a damaged checkpoint.*checksum"):
        load_agent(tmp_path / "x.safetensors")


def test_foreign_files_are_refused(tmp_path):
    torch.save({"w": torch.zeros(2)}, tmp_path / "model.pt")
    safetensors.torch.save_file({"w": torch.zeros(2)}, tmp_path / "other.safetensors")
    with pytest.raises(ValueError, match="not a safetensors file"):
        load_agent(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="not a turnover-bridge checkpoint"):
        load_agent(tmp_path / "other.safetensors")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m, t: m.update(format_version=4), "format version 4.*upgrade"),
        (lambda m, t: m.update(observation_version=3), "observation version 3"),
        (lambda m, t: m.pop("network"), "damaged"),
        (
            lambda m, t: m["network"].update(width=9),
            r"suit_in.weight has shape \(8, 104\) in place of",
        ),
        (lambda m, t: m["network"].update(width=60_000), "do not fit"),
        (lambda m, t: m["network"].update(kind="os:system"), "unknown kind"),
        (lambda m, t: t.pop("network/critic.bias"), "do not fit.*: critic.bias is missing"),
        (lambda m, t: t["network/critic.bias"].fill_(float("nan")), "critic.bias are not finite"),
    ],
)
def test_a_changed_file_is_refused(tiny_run, tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        load_agent(rewritten(tiny_run / "agent.safetensors", tmp_path / "x.safetensors", change))


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tiny_run, tmp_path, monkeypatch):
    network, path = load_agent(tiny_run).network, tmp_path / "agent.safetensors"
    checkpoint.save(path, network, {"step": 1})

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space left.*agent\.safetensors"):
        checkpoint.save(path, network, {"step": 2})
    assert checkpoint.load(path).metadata["step"] == 1
    assert list(tmp_path.iterdir()) == [path]
