"""Reads the metadata of a checkpoint, and the checksum of its weights, without torch."""

import hashlib
import json
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from turnover_agents.core.older_formats.headers import upgraded_header
from turnover_env.options import Setup, stored_setup

METADATA_KEY = "turnover_bridge"
NETWORK_PREFIX = "network/"


def checksum(tensors: Mapping[str, Any]) -> str:
    """The SHA-256 of each tensor's name and then its bytes, in the order of the names."""
    digest = hashlib.sha256()
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name])
    return digest.hexdigest()


def weights_checksum(file: Path) -> str:
    """The checksum of a checkpoint's network, or "" if the file is damaged."""
    try:
        tensors = safetensors.deserialize(file.read_bytes())
    except safetensors.SafetensorError:
        return ""  # loading the agent will say what is wrong
    weights = {name: tensor["data"] for name, tensor in tensors if name.startswith(NETWORK_PREFIX)}
    return checksum(weights)


def read_header(file: Path) -> dict[str, Any]:
    """A checkpoint's metadata, with its `trained_heads`. It is empty if the file is damaged."""
    try:
        with safetensors.safe_open(file, framework="np") as opened:
            header = json.loads(opened.metadata()[METADATA_KEY])
            return upgraded_header(header, partial(_find_weight, opened))
    except (safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError):
        return {}


def _find_weight(opened: Any, name: str) -> np.ndarray | None:
    """A weight in an open checkpoint, of either a built-in network or a user's module."""
    stored_names = opened.keys()
    for key in (f"{NETWORK_PREFIX}{name}", f"{NETWORK_PREFIX}module.{name}"):
        if key in stored_names:
            return opened.get_tensor(key)
    return None


def holds_value_network(file: Path) -> bool:
    """Whether a checkpoint holds a value network, and not a policy network."""
    return read_header(file).get("network", {}).get("kind") == "value"


def stored_agent(file: Path) -> str:
    """The `module:name` of the user's agent that a checkpoint's network plays in, or else ""."""
    return str(read_header(file).get("agent") or "")


def trained_game(config: Any) -> Setup | None:
    """The game that a checkpoint's `config` trained for, or None if that is unknown.

    It is also None if the algorithm's option `every_game` is set. Any algorithm may have it.
    """
    try:
        is_general = config.get("algorithm_options", {}).get("every_game") is True
        return None if is_general else stored_setup(config)
    except (AttributeError, KeyError, TypeError, ValueError):  # only a run stores its game
        return None


def warn_of_other_game(name: str, config: Any, setup: Setup) -> None:
    """Warn if the network `name`, which this `config` trained, is for another game."""
    trained = trained_game(config)
    if trained is not None and trained != setup:
        warnings.warn(f"{name} was trained on {trained}, and here plays {setup}", stacklevel=3)
