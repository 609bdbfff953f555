"""Tries a user's module on a few games, so that a run is refused before it has a folder."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from turnover_agents.networks import checkpoint
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.networks.torch_state import seeded
from turnover_env import BatchEnv
from turnover_env.errors import InputError
from turnover_train.algorithms.base import has_extra_loss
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
        trainer = Trainer(alone, Cluster(), device, plan.weights, plan.inputs.agents, plan.heads)
    network, step = trainer.network, BatchEnv(3).reset(seed=0)

    def policy(agent: NetworkAgent, rows: int) -> np.ndarray:
        return agent.probabilities(step.observation[:rows], step.action_mask[:rows])

    with attempt(f"it trains on a minibatch of {games}"):
        trainer.play_and_learn(Stopwatch(device))
    if has_extra_loss(network) and not trainer.has_fitted_network():
        raise InputError(
            f"{config.module} has an extra_loss, which only fit() applies, and {config.algorithm} "
            "did not fit that network in its first update: move that term into the algorithm's loss"
        )
    with attempt("it plays a single game"):
        policy(NetworkAgent(network), 1)
    with attempt("it is saved and loaded again"), seeded(0, device):
        checkpoint.serialize(network, {})
        copy = checkpoint.build_network(network.config, network.state_dict()).to(device)
    before, after = (policy(NetworkAgent(each, seed=0), 3) for each in (network, copy))
    if not np.allclose(before, after, atol=1e-4):
        raise InputError(
            f"{config.module} plays differently when it is loaded from its weights: "
            "keep every random or changing tensor in a parameter or a persistent buffer"
        )
