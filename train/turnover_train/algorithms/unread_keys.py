"""The keys that have no effect under a config. Setting one would make an ablation a false null."""

from collections.abc import Iterable

from turnover_env.errors import InputError
from turnover_train.algorithms.registry import algorithm_class
from turnover_train.config.files import make_config
from turnover_train.config.keys import Config

# `start_from` and `module` say that they replace these, so only a grid over one is a mistake.
_SHAPE = "width", "context", "blocks"
_PLAYING = "opponents", "pool_share", "hindsight", "gae_lambda"


def unread_keys(config: Config) -> dict[str, str]:
    """Each key that has no effect under `config`, with the reason. This imports its algorithm."""
    has_pool = config.pool_share > 0
    from_file = config.algorithm == "imitation" and config.algorithm_options.get("data")
    cases = [
        (True, algorithm_class(config).unread_keys, f"{config.algorithm} does not read it"),
        (from_file, _PLAYING, "imitation from a file plays no games"),
        (config.episode != "match", ["target"], "the episodes are single rounds"),
        (config.reward != "stake", ["stake"], "the reward is not the stake"),
        (not has_pool, ["pool_size", "pool_every"], "pool_share is 0"),
        (not (has_pool or config.opponents), ["opponents_from"], "there are no opponents"),
        (config.module, _SHAPE, "the module replaces the built-in network"),
    ]
    reasons = {key: reason for applies, keys, reason in cases if applies for key in keys}
    if unknown := sorted(reasons.keys() - Config.model_fields.keys()):
        raise InputError(f"{config.algorithm} has {unknown[0]!r} in unread_keys, which is no key")
    return reasons


def refuse_unread_keys(config: Config, varied: Iterable[str] = ()) -> None:
    """Raises an InputError for a key without effect that the user has changed, or has `varied`."""
    reasons = unread_keys(config)
    changed = {
        key
        for key in reasons.keys() - config.preset_keys - set(_SHAPE)
        if getattr(config, key) != Config.model_fields[key].default
    }
    if config.start_from:
        shape = [*_SHAPE, "module_options"]
        reasons |= dict.fromkeys(shape, "start_from gives the network's shape")
    for key in [*(dotted.partition(".")[0] for dotted in varied), *sorted(changed)]:
        if key in reasons:
            raise InputError(f"{key} has no effect, since {reasons[key]}: leave it out")


def without_unread_keys(config: Config) -> Config:
    """`config` with the default for each key without effect, so that a run stores what it used."""
    unread = unread_keys(config)
    return make_config({k: v for k, v in config.settings().items() if k not in unread})
