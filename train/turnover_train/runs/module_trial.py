"""Tries a user's module on a few games, so that a faulty one is refused before a run starts."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

import torch

from turnover_agents.networks import checkpoint
from turnover_agents.networks.live_modules import check_rebuilding
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.networks.user_network import UserNetwork
from turnover_env import BatchEnv
from turnover_env.errors import InputError
from turnover_train.config.keys import Config
from turnover_train.runs.plan import Plan
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.stopwatch import Stopwatch
from turnover_train.trainer import Trainer

_MAX_GAMES = 8


def try_module(plan: Plan, ranks: int, device: torch.device) -> None:
    """Build, train, play, save and reload a copy of the config's module.

    Raises:
        InputError: One of those steps fails. The message says which.
    """
    config = plan.config
    trial = _trial_config(config, ranks)
    with _blaming(config.module, "it is made and first called"):
        trainer = Trainer(trial, Cluster(), device, plan.start, plan.inputs.agents)
    network = trainer.network
    opening = BatchEnv(1).reset(seed=0)

    with _blaming(config.module, f"it trains on a minibatch of {trial.minibatch}"):
        trainer.play_and_learn(Stopwatch(device))
    if network.has_extra_loss and not trainer.has_fitted_network():
        raise InputError(
            f"{config.module} has an extra_loss, which only fit() applies, and {config.algorithm} "
            "did not fit that network in its first update: move that term into the algorithm's loss"
        )

    with _blaming(config.module, "it plays a single game"):
        NetworkAgent(network).act(opening.observation, opening.action_mask)
        # This check follows the update, because heads whose weights start at zero give the same
        # output for every input, and would hide a dependence between the rows of a batch.
        cast(UserNetwork, network).require_independent_rows()

    with _blaming(config.module, "it is saved and loaded again"):
        checkpoint.serialize(network, {})
        check_rebuilding(network)


def _trial_config(config: Config, ranks: int) -> Config:
    """The config of one small update of pure self-play."""
    # The trial is no larger than the run's smallest minibatch, because batch norm fails on a
    # minibatch of a single decision. The smallest is the last one of an epoch.
    decisions_per_rank = config.games // ranks * config.horizon
    full_minibatch = math.ceil(config.minibatch / ranks)
    last_minibatch = decisions_per_rank % full_minibatch or full_minibatch
    games = min(last_minibatch, _MAX_GAMES)
    changes = {
        "games": games,
        "horizon": 1,
        "minibatch": games,
        "epochs": 1,
        "engine": "numpy",
        "opponents": {},
        "pool_share": 0,
    }
    return config.model_copy(update=changes)


@contextmanager
def _blaming(module: str, activity: str) -> Iterator[None]:
    """Turn any error in the block into an InputError that names the module and the activity."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"{module} fails when {activity}. {cause}") from error
