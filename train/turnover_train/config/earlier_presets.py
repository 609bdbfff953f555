"""Lets the command that started a run resume it, after a release has changed its preset."""

from typing import Any

from turnover_train.config.keys import Config

# For each changed preset, the earlier and the current value of each key that differs.
CHANGED_PRESETS: dict[str, dict[str, tuple[Any, Any]]] = {
    "champion": {
        "steps": (162_000_000, 290_000_000),
        "width": (80, 64),
        "context": (160, 128),
        "games": (4096, 2048),
        "horizon": (16, 32),
        "value_weight": (1, 3),
        "outcome_weight": (0, 0.5),
        "learning_rate": (0.004, 0.003),
        "weight_decay": (0.1, 0.05),
        "entropy": (0.05, 0.1),
        "opponents": ({"greedy": 0.3}, {}),
        "opponents_from": (136_000_000, 0),
    },
    "quick": {
        "steps": (3_000_000, 2_400_000),
        "width": (64, 32),
        "games": (2048, 1024),
        "minibatch": (4096, 2048),
        "learning_rate": (0.02, 0.012),
        "weight_decay": (0.05, 0.03),
    },
}


def as_started(stored: Config, given: Config) -> Config:
    """`given`, with the values of `stored` where they differ only because a preset has changed."""
    for changes in CHANGED_PRESETS.values():
        changed = {
            key: earlier
            for key, (earlier, current) in changes.items()
            if (getattr(stored, key), getattr(given, key)) == (earlier, current)
        }
        # A command may override some of these keys. Fewer than half are the user's own change.
        if 2 * len(changed) >= len(changes):
            return given.model_copy(update=changed)
    return given
