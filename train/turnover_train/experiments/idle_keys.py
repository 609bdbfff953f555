"""Finds the keys that have no effect under a config, so that a grid over one can be refused."""

import inspect
import re

from turnover_agents.core.code_files import sources
from turnover_train.algorithms.base import Algorithm
from turnover_train.algorithms.registry import algorithm_class
from turnover_train.config.keys import Config

# The trainer leaves these to the algorithm. Each has the attribute through which it is read.
_ALGORITHM_KEYS = {
    "gamma": "gamma", "gae_lambda": "gae_lambda", "clip": "clip", "entropy": "entropy",
    "final_entropy": "entropy", "kl": "kl", "final_kl": "kl",
}  # fmt: skip
_NOT_IN_TD = "horizon", "hindsight", "value_weight", "engine"


def why_idle(config: Config, key: str) -> str | None:
    """Why `key`, which may be dotted, has no effect under `config`; or None if it may have one."""
    shape, has_pool = ("width", "context", "blocks"), config.pool_share > 0
    from_file = config.algorithm == "imitation" and config.algorithm_options.get("data")
    playing = "opponents", "pool_share", "hindsight", "gae_lambda", "algorithm_options.teacher"
    reasons = [
        (config.start_from, (*shape, "module_options"), "start_from gives the network's shape"),
        (config.module, shape, "the module replaces the built-in network"),
        (config.episode != "match", ("target",), "the episodes are single rounds"),
        (config.reward != "stake", ("stake",), "the reward is not the stake"),
        (not has_pool, ("pool_size", "pool_every"), "pool_share is 0"),
        (not (has_pool or config.opponents), ("opponents_from",), "there are no opponents"),
        (from_file, playing, "imitation from a file plays no games"),
        (config.algorithm == "td", _NOT_IN_TD, "td plays whole rounds, and has no critic"),
    ]
    for applies, keys, reason in reasons:
        if applies and {key, key.partition(".")[0]} & {*keys}:
            return reason
    if key in _ALGORITHM_KEYS and not _reads(algorithm_class(config), _ALGORITHM_KEYS[key]):
        return f"the algorithm {config.algorithm} does not read it"
    return None


def _reads(algorithm: type[Algorithm], attribute: str) -> bool:
    """Whether the algorithm's code has `.attribute` in it. Code that cannot be found may have."""
    texts = []
    for kind in algorithm.__mro__[: algorithm.__mro__.index(Algorithm)]:
        is_shipped = kind.__module__.startswith("turnover_train.")
        found = [inspect.getsource(kind).encode()] if is_shipped else sources(kind)
        if not found:
            return True
        texts += found
    return any(re.search(rf"\.(final_)?{attribute}\b".encode(), text) for text in texts)
