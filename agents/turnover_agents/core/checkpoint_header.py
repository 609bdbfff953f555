"""What a checkpoint says of its network, read without torch."""

import hashlib
import json
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import safetensors

from turnover_env.size import Size, stored_size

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
    return checksum({name: t["data"] for name, t in tensors if name.startswith(NETWORK_PREFIX)})


def read_header(file: Path) -> dict[str, Any]:
    """A checkpoint's metadata, with its `trained_heads`. It is empty if the file is damaged."""
    with (
        suppress(safetensors.SafetensorError, AttributeError, KeyError, TypeError, ValueError),
        safetensors.safe_open(file, framework="np") as opened,
    ):
        header, names = json.loads(opened.metadata()[METADATA_KEY]), opened.keys()

        def weight(name: str) -> np.ndarray | None:
            found = (NETWORK_PREFIX + owner + name for owner in ("", "module."))
            return next((opened.get_tensor(key) for key in found if key in names), None)

        heads = _version_1_heads(header, weight) if header["format_version"] == 1 else None
        return {"trained_heads": heads, **header}
    return {}


def _version_1_heads(header: Mapping[str, Any], weight: Callable[[str], Any]) -> list[str]:
    """The trained heads of a checkpoint in format 1, which does not list them."""
    config = header.get("config", {})
    algorithm, has_outcome = (
        config.get("algorithm", "ppo"),
        header["network"].get("predicts_outcome"),
    )
    from_file = algorithm == "imitation" and config.get("algorithm_options", {}).get("data")
    if algorithm == "nfsp" or from_file:
        return []
    if header.get("step") and algorithm in ("ppo", "dmc", "imitation"):
        margin, outcome = True, has_outcome
    else:
        # The code that trained it is unknown, so the weights must show that they have moved.
        mix, values, luck = map(weight, ("margin_weights", "values.weight", "hindsight.weight"))
        margin = mix is not None and mix.tolist() != [1, 4]
        if values is not None and luck is not None:
            margin = margin or _has_moved(values[1:]) or luck[len(luck) // 2 :].any()
        outcome = has_outcome and _has_moved(weight("outcome.weight"))
    return ["margin"] * bool(margin and config.get("margin_weight", 1)) + ["outcome"] * bool(
        outcome
    )


def _has_moved(matrix: np.ndarray) -> bool:
    """Whether a linear layer has a weight outside the range of torch's initial weights."""
    return bool(np.abs(matrix).max() > matrix.shape[1] ** -0.5)


def holds_value_network(file: Path) -> bool:
    """Whether a checkpoint's agent is `expectimax`, and not a policy network."""
    return read_header(file).get("network", {}).get("kind") == "value"


def stored_agent(file: Path) -> str:
    """The `module:name` of the user's agent that a checkpoint's network plays in, or else ""."""
    return str(read_header(file).get("agent") or "")


def trained_game(config: Any) -> Size | None:
    """The one game that a checkpoint's `config` names. None if it is unknown, or is every game.

    Any algorithm may have the option `every_game`, which says the latter.
    """
    try:
        is_general = config.get("algorithm_options", {}).get("every_game") is True
        return None if is_general else stored_size(config)
    except (AttributeError, KeyError, TypeError, ValueError):  # only a run stores its game
        return None


def warn_of_other_game(name: str, config: Any, size: Size) -> None:
    """Warn if the network `name`, which this `config` trained, is for another game."""
    if (trained := trained_game(config)) not in (None, size):
        warnings.warn(f"{name} was trained on {trained}, and here plays {size}", stacklevel=3)
