"""Finds the weights of a named agent, detects changes to them, and checks their game size."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors

from turnover_agents.core.names import (
    STRONGEST_NETWORK,
    checkpoint_file,
    numbered_checkpoints,
    shipped_checkpoints,
    shipped_names,
    split_number,
    split_options,
)
from turnover_env.errors import InputError
from turnover_env.size import FULL, Size

METADATA_KEY = "turnover_bridge"
NETWORK_PREFIX = "network/"

# By agent name: the `sha256` of its weights, and their `path` or their shipped `network`.
Pins = dict[str, dict[str, str]]


def checksum(tensors: Mapping[str, Any]) -> str:
    """The SHA-256 of each tensor's name and then its bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name])
    return digest.hexdigest()


def _network_source(name: str) -> str:
    """The part of an agent's name that names its network, if it has one."""
    base, options = split_options(name)
    return str(options.get("network", STRONGEST_NETWORK)) if base == "search" else base


def _network_file(name: str) -> Path | None:
    """The checkpoint file of a named agent, or None if it has none or the file is missing."""
    base, _ = split_options(name)
    if base != "search" and base in shipped_names():
        return shipped_checkpoints().get(base)
    try:
        return checkpoint_file(_network_source(name))
    except InputError:
        return None


def _with_network(name: str, source: str) -> str:
    base, _ = split_options(name)
    if base == "search":
        return f"{name},network={json.dumps(source, ensure_ascii=False)}"
    return source + name.removeprefix(base)


def shipped_network(player: object) -> str | None:
    """The shipped network that a named agent plays with, such as `champion-1`, or else None."""
    file = _network_file(player) if isinstance(player, str) else None
    return file.stem if file and file in numbered_checkpoints().values() else None


def pin(names: Iterable[str]) -> Pins:
    """The checksum and source of each agent's weights. Agents without weights are left out."""
    pins = {}
    for name in names:
        if file := _network_file(name):
            try:
                tensors = safetensors.deserialize(file.read_bytes())
            except safetensors.SafetensorError:
                continue  # loading the agent will say what is wrong
            digest = checksum({k: t["data"] for k, t in tensors if k.startswith(NETWORK_PREFIX)})
            network = shipped_network(name)
            source = {"network": network} if network else {"path": str(file.absolute())}
            pins[name] = {"sha256": digest, **source}
    return pins


def release_1_pins(names: Iterable[str]) -> Pins:
    """The pins of a folder from release 1, which stored none. Its shipped networks are number 1."""
    families = {name: split_number(n)[0] for name in names if (n := shipped_network(name))}
    first = {name: _with_network(name, f"{family}-1") for name, family in families.items()}
    return {name: pin([numbered])[numbered] for name, numbered in first.items()}


def locate(names: Iterable[str], pins: Pins) -> dict[str, str]:
    """Map each name to a name that loads its pinned weights from the current working directory.

    Raises an InputError if neither the name nor the pinned source leads to those weights.
    """
    located = {}
    for name in names:
        located[name] = name
        if known := pins.get(name):
            sources = (known[key] for key in ("network", "path") if key in known)
            found = pin([name, *(_with_network(name, source) for source in sources)])
            same = [other for other in found if found[other]["sha256"] == known["sha256"]]
            if not same:
                problem = "have changed" if found else "cannot be found"
                raise InputError(
                    f"the weights of agent {name!r} {problem} since it first played here: "
                    "put the old ones back, or start in a new folder"
                )
            located[name] = same[0]
    return located


def checked_pins(stored: Any) -> Pins:
    """Validate pins that were read from a file. Raises a TypeError or KeyError if malformed."""
    if not isinstance(stored, Mapping):
        raise TypeError
    return {name: {**entry, "sha256": str(entry["sha256"])} for name, entry in stored.items()}


def training_config(player: object) -> dict[str, Any]:
    """The config that trained a named agent's network. It is empty if no file records one."""
    if isinstance(player, str | os.PathLike) and (file := _network_file(os.fspath(player))):
        with (
            suppress(safetensors.SafetensorError, KeyError, TypeError, ValueError),
            safetensors.safe_open(file, framework="np") as opened,
        ):
            return dict(json.loads(opened.metadata()[METADATA_KEY])["config"])
    return {}


def warn_of_other_game(players: Iterable[Any], size: Size) -> None:
    """Warn of each named network that was trained on a game of another size."""
    for player in players:
        config = training_config(player)
        try:
            trained = Size(**{key: config[key] for key in asdict(FULL)})
        except (KeyError, TypeError, ValueError):
            continue
        if trained != size:
            message = f"{os.fspath(player)} was trained on {trained}, and here plays {size}"
            warnings.warn(message, stacklevel=2)
