"""Finds the weights of a named agent, detects changes to them, and checks their game size."""

import hashlib
import json
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors

from turnover_agents.core.names import (
    STRONGEST_NETWORK,
    checkpoint_file,
    shipped_checkpoints,
    shipped_names,
    split_options,
)
from turnover_env.errors import InputError
from turnover_env.size import FULL, Size

METADATA_KEY = "turnover_bridge"
NETWORK_PREFIX = "network/"

Pins = dict[str, dict[str, str]]  # agent name -> the `sha256` and the `path` of its weights


def checksum(tensors: Mapping[str, Any]) -> str:
    """The SHA-256 of each tensor's name and then its bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name])
    return digest.hexdigest()


def _network_file(name: str) -> Path | None:
    """The checkpoint file of a named agent, or None if it has none or the file is missing."""
    base, options = split_options(name)
    source = str(options.get("network", STRONGEST_NETWORK)) if base == "search" else base
    if base != "search" and base in shipped_names():
        return shipped_checkpoints().get(base)
    try:
        return checkpoint_file(source)
    except InputError:
        return None


def _with_network_file(name: str, path: str) -> str:
    base, _ = split_options(name)
    if base == "search":
        return f"{name},network={json.dumps(path, ensure_ascii=False)}"
    return path + name.removeprefix(base)


def pin(names: Iterable[str]) -> Pins:
    """The checksum and path of each agent's weights. Agents without weights are left out."""
    pins = {}
    for name in names:
        if file := _network_file(name):
            try:
                tensors = safetensors.deserialize(file.read_bytes())
            except safetensors.SafetensorError:
                continue  # loading the agent will say what is wrong
            digest = checksum({k: t["data"] for k, t in tensors if k.startswith(NETWORK_PREFIX)})
            is_shipped = file in shipped_checkpoints().values()
            pins[name] = {"sha256": digest} | ({} if is_shipped else {"path": str(file.absolute())})
    return pins


def locate(names: Iterable[str], pins: Pins) -> dict[str, str]:
    """Map each name to a name that loads its pinned weights from the current working directory.

    Raises an InputError if neither the name nor the pinned path leads to those weights.
    """
    located = {}
    for name in names:
        located[name] = name
        if known := pins.get(name):
            by_path = [_with_network_file(name, known["path"])] if "path" in known else []
            found = pin([name, *by_path])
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


def warn_of_other_game(players: Iterable[object], size: Size) -> None:
    """Warn of each named network that was trained on a game of another size."""
    for player in players:
        if isinstance(player, str | os.PathLike) and (file := _network_file(os.fspath(player))):
            try:
                with safetensors.safe_open(file, framework="np") as opened:
                    config = json.loads(opened.metadata()[METADATA_KEY])["config"]
                trained = Size(**{key: config[key] for key in asdict(FULL)})
            except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
                continue  # the file does not record a size
            if trained != size:
                message = f"{os.fspath(player)} was trained on {trained}, and here plays {size}"
                warnings.warn(message, stacklevel=2)
