"""Finds the keys that have no effect under a config.

Setting such a key is refused. Otherwise, an experiment that varied it would wrongly conclude that
the setting does not matter.
"""

from collections.abc import Iterable

from turnover_env.errors import InputError
from turnover_train.algorithms.registry import algorithm_class
from turnover_train.config.files import make_config
from turnover_train.config.keys import Config

# `start_from` and `module` are documented to replace these keys. A config may therefore still set
# them, and only a sweep that varies one is refused.
_SHAPE_KEYS = "width", "context", "blocks"
# These keys matter only when the trainer plays games.
_PLAYING_KEYS = "opponents", "pool_share", "hindsight", "gae_lambda"


def unread_keys(config: Config) -> dict[str, str]:
    """Each key that has no effect under `config`, with the reason. This imports its algorithm."""
    declared = algorithm_class(config).unread_keys
    reasons = dict.fromkeys(declared, f"{config.algorithm} does not read it")
    if unknown := sorted(reasons.keys() - Config.model_fields.keys()):
        raise InputError(
            f"{config.algorithm} has {unknown[0]!r} in unread_keys, which is not a config key"
        )
    if config.algorithm == "imitation" and config.algorithm_options.get("data"):
        reasons |= dict.fromkeys(_PLAYING_KEYS, "imitation from a file plays no games")
    if config.episode != "match":
        reasons["target"] = "the episodes are single rounds"
    if config.reward != "stake":
        reasons["stake"] = "the reward is not the stake"
    if not config.pool_share:
        reasons |= dict.fromkeys(["pool_size", "pool_every"], "pool_share is 0")
    if not (config.pool_share or config.opponents):
        reasons["opponents_from"] = "there are no opponents"
    if config.module:
        reasons |= dict.fromkeys(_SHAPE_KEYS, "the module replaces the built-in network")
    return reasons


def refuse_unread_keys(config: Config, varied: Iterable[str] = ()) -> None:
    """Raise an InputError if the user has set a key that has no effect, or if a sweep varies one.

    `varied` holds the keys that the sweep varies, which may be dotted.
    """
    reasons = unread_keys(config)
    checked = reasons.keys() - config.preset_keys - set(_SHAPE_KEYS)
    changed = [key for key in checked if getattr(config, key) != Config.model_fields[key].default]
    if config.start_from:
        replaced = [*_SHAPE_KEYS, "module_options"]
        reasons |= dict.fromkeys(replaced, "start_from gives the network's shape")
    varied_keys = [dotted.partition(".")[0] for dotted in varied]
    refused = [key for key in varied_keys + sorted(changed) if key in reasons]
    if refused:
        raise InputError(f"{refused[0]} has no effect, since {reasons[refused[0]]}: leave it out")


def without_unread_keys(config: Config) -> Config:
    """`config` with the keys that have no effect reset to their defaults, as a run stores it."""
    unread = unread_keys(config)
    settings = config.settings()
    return make_config({key: value for key, value in settings.items() if key not in unread})
