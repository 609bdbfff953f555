"""Who sits opposite the learner in each game: itself, a past snapshot or a named agent."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
from torch import Tensor

from turnover_agents import Agent, load_agent
from turnover_agents.checkpoint import build_network, prefixed, under
from turnover_agents.network import Network
from turnover_agents.network_agent import NetworkAgent
from turnover_agents.rows import ask, reseed
from turnover_env import BatchStep
from turnover_env.errors import InputError
from turnover_train.config import Config

_SELF = -1


class Opponents:
    """Each of a rank's `games` keeps one kind of opponent, and the learner one seat."""

    def __init__(self, config: Config, games: int, learner: Network) -> None:
        self._learner = learner
        self._named = {name: load_agent(name, seed=0) for name in config.opponents}
        self._pool: deque[NetworkAgent] = deque(maxlen=config.pool_size if config.pool_share else 0)
        shares = [*config.opponents.items(), ("pool_share", config.pool_share)]
        edges = np.round(np.cumsum([0] + [share for _, share in shares]) * games).astype(int)
        self._planned = np.full(games, _SELF)  # an index into `shares`
        for group, (name, share) in enumerate(shares):
            if share and edges[group] == edges[group + 1]:
                raise InputError(f"{name} = {share} comes to none of {games} games: raise either")
            self._planned[edges[group] : edges[group + 1]] = group
        self._first_step = config.opponents_from
        self.take_seats(0)
        self._pairs, self._learner_seat = np.divmod(np.arange(games), 2)
        self.remember()

    def take_seats(self, step: int) -> None:
        """Seat the opponents for an update that begins at `step`."""
        joined = step >= self._first_step
        self._group = self._planned if joined else np.full_like(self._planned, _SELF)

    def teach_critic(self) -> np.ndarray:
        """The games, bool (N,), whose results the value heads learn from.

        A network cannot see whom it faces. Wins over a weak agent would raise the mover's value in
        self-play too, where that reads as a gain from keeping the turn. So agents that join late
        leave the self-play critic alone. A young critic needs their games, and learns from all.
        """
        named = (self._group != _SELF) & (self._group < len(self._named))
        return ~(named & (self._first_step > 0) & (self._group == _SELF).any())

    def remember(self) -> None:
        """Add the learner, as it is now, to the pool."""
        if self._pool.maxlen:
            self._add(self._learner.state_dict())

    def seed(self, seed: int) -> None:
        """Restart every opponent's random stream, so that none has to be saved."""
        for index, agent in enumerate([*self._named.values(), *self._pool]):
            reseed(agent, seed, index)

    def to_move(self, step: BatchStep) -> np.ndarray:
        """The games, bool (N,), in which someone other than the learner has the turn."""
        return (self._group != _SELF) & (step.player != self._learner_seat)

    def act(self, step: BatchStep, turn: np.ndarray) -> np.ndarray:
        """Cards (N,) for the games marked in `turn` (N,)."""
        cards = np.zeros(len(turn), np.int64)
        for name, agent, games in self._seating():
            if (rows := turn & games).any():
                cards[rows] = ask(agent, name, step.observation[rows], step.action_mask[rows])
        return cards

    def state(self) -> dict[str, Tensor]:
        """The pool's weights."""
        tensors: dict[str, Tensor] = {}
        for index, agent in enumerate(self._pool):
            tensors |= prefixed(f"{index}/", agent.network.state_dict())
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        self._pool.clear()
        for index in range(self._pool.maxlen or 0):
            if weights := under(f"{index}/", tensors):
                self._add(weights)

    def _add(self, weights: Mapping[str, Tensor]) -> None:
        network = build_network(self._learner.shape, weights)
        self._pool.append(NetworkAgent(network.to(self._learner.device)))

    def _seating(self) -> Iterator[tuple[str, Agent, np.ndarray]]:
        """Each opponent, with its games, bool (N,)."""
        for group, (name, agent) in enumerate(self._named.items()):
            yield name, agent, self._group == group
        pooled = self._group == len(self._named)
        for index, snapshot in enumerate(self._pool):
            yield "pool", snapshot, pooled & (self._pairs % len(self._pool) == index)
