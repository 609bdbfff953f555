"""Tries a user's module on a few games, so that a run is refused before it has a folder."""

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
from turnover_train.runs.plan import Plan
from turnover_train.runtime.cluster import Cluster
from turnover_train.runtime.stopwatch import Stopwatch
from turnover_train.trainer import Trainer

_MOST_GAMES = 8


def try_module(plan: Plan, ranks: int, device: torch.device) -> None:
    """Make, train, play, save and rebuild a copy of the config's module, or say what fails."""
    config = plan.config

    @contextmanager
    def attempt(activity: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"{config.module} fails when {activity}. {cause}") from error

    # The run's smallest minibatch, since batch norm fails on one of a single decision.
    minibatch = math.ceil(config.minibatch / ranks)
    games = min(config.games // ranks * config.horizon % minibatch or minibatch, _MOST_GAMES)
    small = {"games": games, "horizon": 1, "minibatch": games, "epochs": 1, "engine": "numpy"}
    alone = config.model_copy(update={**small, "opponents": {}, "pool_share": 0})
    with attempt("it is made and first called"):
        trainer = Trainer(alone, Cluster(), device, plan.start, plan.inputs.agents)
    network, step = trainer.network, BatchEnv(1).reset(seed=0)

    with attempt(f"it trains on a minibatch of {games}"):
        trainer.play_and_learn(Stopwatch(device))
    if network.has_extra_loss and not trainer.has_fitted_network():
        raise InputError(
            f"{config.module} has an extra_loss, which only fit() applies, and {config.algorithm} "
            "did not fit that network in its first update: move that term into the algorithm's loss"
        )
    with attempt("it plays a single game"):
        NetworkAgent(network).act(step.observation, step.action_mask)
        # After an update, since heads that start at zero would hide it.
        cast(UserNetwork, network).require_independent_rows()
    with attempt("it is saved and loaded again"):
        checkpoint.serialize(network, {})
        check_rebuilding(network)
