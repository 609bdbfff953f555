"""Supplies what the headers of older checkpoints, and the lines of older call logs, lack.

Checkpoint format 2 added `trained_heads`. Format 3 added `observation_version` to a user's
network, and `sees_rules` to a value network. The default of `sees_rules` is right for the older
files.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

# Returns a checkpoint's weight by its name within the network, or None if there is no such weight.
FindWeight = Callable[[str], Any]
_INITIAL_MARGIN_WEIGHTS = [1, 4]


def upgraded_header(header: Mapping[str, Any], find_weight: FindWeight) -> dict[str, Any]:
    """`header` with the key `trained_heads`, which is None if they are unknown."""
    heads = _format_1_heads(header, find_weight) if header["format_version"] == 1 else None
    return {"trained_heads": heads, **header}


def upgraded_user_network(header: Mapping[str, Any]) -> dict[str, Any]:
    """The header's entry for a user's network, with the observation layout that it reads.

    Before format 3, that was always the layout of the release that wrote the file.
    """
    return {"observation_version": header["observation_version"], **header["network"]}


def upgraded_call(stored: dict[str, Any], reply_details: Iterable[str]) -> dict[str, Any]:
    """One line of a call log in the current format. Version 1 had none of the `reply_details`."""
    if stored["format_version"] != 1:
        return stored
    cause = None
    if stored["problem"]:
        cause = "illegal" if "legal" in stored["problem"] else "unreadable"
    added = {"prompt_version": 1, "opponent": None, "occurrence": 0, "cause": cause}
    return stored | added | dict.fromkeys(reply_details)


def _format_1_heads(header: Mapping[str, Any], find_weight: FindWeight) -> list[str]:
    """Infer the trained heads from the algorithm that trained the network, or from its weights."""
    config = header.get("config", {})
    algorithm = config.get("algorithm", "ppo")
    has_outcome_head = header["network"].get("predicts_outcome")
    imitates_file = algorithm == "imitation" and config.get("algorithm_options", {}).get("data")
    if algorithm == "nfsp" or imitates_file:
        return []
    if header.get("step") and algorithm in ("ppo", "dmc", "imitation"):
        margin_is_trained = True
        outcome_is_trained = has_outcome_head
    else:
        # The code that trained it is unknown, so a head counts only if its weights have changed.
        margin_is_trained = _margin_head_has_changed(find_weight)
        outcome_is_trained = has_outcome_head and _has_changed(find_weight("outcome.weight"))
    heads = []
    if margin_is_trained and config.get("margin_weight", 1):
        heads.append("margin")
    if outcome_is_trained:
        heads.append("outcome")
    return heads


def _margin_head_has_changed(find_weight: FindWeight) -> bool:
    margin_weights = find_weight("margin_weights")
    if margin_weights is not None and margin_weights.tolist() != _INITIAL_MARGIN_WEIGHTS:
        return True
    values = find_weight("values.weight")
    hindsight = find_weight("hindsight.weight")
    if values is None or hindsight is None:
        return False
    # The margin has the second row of `values`, and the second half of `hindsight`, which is
    # initially zero.
    return _has_changed(values[1:]) or bool(hindsight[len(hindsight) // 2 :].any())


def _has_changed(matrix: np.ndarray) -> bool:
    """Whether a linear layer has a weight outside the range of torch's initial weights."""
    return bool(np.abs(matrix).max() > matrix.shape[1] ** -0.5)
