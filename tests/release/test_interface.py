"""A program written against release 1 finds every name, parameter, flag and route."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from release import interface
from turnover_env import LAYOUT
from turnover_train import Config

RELEASE = json.loads((Path(__file__).parent / "1/interface.json").read_text())
POSITIONAL = "POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD"


def installed(names):
    """The OpenSpiel names need their extra, so `make test-outside` runs this file again."""
    return [name for name in names if "openspiel" not in name or find_spec("pyspiel")]


def breaks(old, new):
    """The parameters for which a call that fits the signature `old` would fail or differ."""
    by_name, problems = {entry["name"]: entry for entry in new}, []
    for place, entry in enumerate(old):
        now = by_name.get(entry["name"])
        if entry["kind"].startswith("VAR"):
            kept = any(other["kind"] == entry["kind"] for other in new)
        else:
            kept = now is not None and now["kind"] in (entry["kind"], "POSITIONAL_OR_KEYWORD")
            kept = kept and (entry["kind"] not in POSITIONAL or new.index(now) == place)
            kept = kept and ("default" not in entry or now.get("default", ...) == entry["default"])
        problems += [] if kept else [entry["name"]]
    known = {entry["name"] for entry in old}
    required = (e["name"] for e in new if "default" not in e and not e["kind"].startswith("VAR"))
    return problems + [name for name in required if name not in known]


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        (lambda a, b=1, c=2, *, d=3: 0, []),
        (lambda a, c=2, b=1: 0, ["b"]),
        (lambda a, b=5: 0, ["b"]),
        (lambda a, *, b=1: 0, ["b"]),
        (lambda a, b=1, *, c: 0, ["c"]),
    ],
)
def test_a_changed_signature_is_noticed(new, broken):
    assert breaks(interface.parameters(lambda a, b=1: 0), interface.parameters(new)) == broken


def test_every_name_and_member_exists():
    for name in installed(RELEASE["names"]):
        found = interface.resolve(name)
        if name in RELEASE["members"]:
            assert set(RELEASE["members"][name]) <= {*interface.members(found), *dir(found)}, name


def test_every_call_still_fits():
    found = {
        name: breaks(RELEASE["signatures"][name], interface.parameters(interface.resolve(name)))
        for name in installed(RELEASE["signatures"])
    }
    assert {name: problems for name, problems in found.items() if problems} == {}


@pytest.mark.parametrize("name", RELEASE["commands"])
def test_every_flag_and_argument_exists(name):
    old, new = RELEASE["commands"][name], interface.commands()[name]
    assert set(old["flags"]) <= set(new["flags"])
    assert len(new["arguments"]) >= len(old["arguments"])
    assert sum(new["arguments"]) <= sum(old["arguments"])


def test_every_route_exists():
    assert set(RELEASE["routes"]) <= set(interface.routes())


def test_every_config_key_is_accepted():
    assert Config(**RELEASE["config"]).model_dump().items() >= RELEASE["config"].items()


def test_the_observation_layout_is_unchanged():
    assert {name: [part.start, part.stop] for name, part in LAYOUT.items()} == RELEASE["layout"]
