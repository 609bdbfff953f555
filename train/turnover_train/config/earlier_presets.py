"""Lets the command that started a run resume it, after a release has changed its preset."""

from turnover_train.config.keys import Config

# For each changed preset, the earlier and the current value of each key that differs.
CHANGED_PRESETS: dict[str, dict[str, tuple[float, float]]] = {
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
        values = {key: (getattr(stored, key), getattr(given, key)) for key in changes}
        changed = {key for key in changes if values[key] == changes[key]}
        overridden = {key for key, (old, new) in values.items() if old == new != changes[key][0]}
        # Any run may change `steps`, so that key does not tell which preset it had.
        if changed - {"steps"} and changes.keys() <= changed | overridden | {"steps"}:
            return given.model_copy(update={key: values[key][0] for key in changed})
    return given
