"""Who sits opposite the learner in each game: itself, a past snapshot or a named agent."""

from collections import deque
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from turnover_agents import Agent, load_agent
from turnover_agents.core.agent_record import AgentRecord, warn_of_other_game
from turnover_agents.core.validation import checked_act, reseed
from turnover_agents.networks.checkpoint import build_network, prefixed, under
from turnover_agents.networks.network import Network, log_policy
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_env import BatchStep
from turnover_env.errors import InputError
from turnover_train.config.keys import Config
from turnover_train.rollout.simulators import Simulator, gumbel_argmax

_SELF = -1


class Opponents:
    """Each of a rank's games keeps one kind of opponent, and the learner one seat."""

    def __init__(
        self,
        config: Config,
        simulator: Simulator,
        learner: Network,
        agents: Mapping[str, AgentRecord],
    ) -> None:
        self._simulator, self._learner, games = simulator, learner, simulator.games.num_games
        self._named = {
            name: load_agent(agents.get(name, name), seed=0) for name in config.opponents
        }
        warn_of_other_game([agents.get(name, name) for name in config.opponents], config.size)
        for agent in self._named.values():
            if isinstance(agent, NetworkAgent):
                agent.network.to(learner.device)
        self._pool: deque[NetworkAgent] = deque(maxlen=config.pool_size if config.pool_share else 0)
        shares = [*config.opponents.items(), ("pool_share", config.pool_share)]
        edges = np.round(np.cumsum([0] + [share for _, share in shares]) * games).astype(int)
        self._planned = np.full(games, _SELF)  # an index into `shares`
        for group, (name, share) in enumerate(shares):
            if share and edges[group] == edges[group + 1]:
                raise InputError(f"{name} = {share} comes to none of {games} games: raise either")
            self._planned[edges[group] : edges[group + 1]] = group
        self._first_step = config.opponents_from
        self._learner_seat = torch.arange(games, device=learner.device) % 2
        self._seats: list[tuple[str, Agent, Tensor]] = []
        self._is_seated = self._learner_seat < 0
        # The games, bool (N,), whose results the value heads learn from.
        self.trains_critic = ~self._is_seated
        self.add_snapshot()

    @property
    def are_seated(self) -> bool:
        """Whether any game is other than self-play."""
        return bool(self._seats)

    def take_seats(self, step: int) -> None:
        """Seat the opponents for an update that begins at `step`."""
        planned, device = self._planned, self._learner.device
        if step < self._first_step or (planned == _SELF).all():
            return
        self._seats = [
            (name, agent, torch.from_numpy(np.flatnonzero(games)).to(device))
            for name, agent, games in self._seating()
            if games.any()
        ]
        self._is_seated = torch.from_numpy(planned != _SELF).to(device)
        # A network cannot see which opponent it has. Wins over a weak agent would raise the mover's
        # value in self-play too, which would make keeping the turn look better than it is. So the
        # games of agents that join late do not train the critic. An untrained one needs all games.
        if self._first_step and (planned == _SELF).any():
            named = (planned != _SELF) & (planned < len(self._named))
            self.trains_critic = torch.from_numpy(~named).to(device)

    def add_snapshot(self) -> None:
        """Add the learner, as it is now, to the pool."""
        if self._pool.maxlen:
            self._add(self._learner.state_dict())

    def seed(self, seed: int) -> None:
        """Restart every opponent's random stream, so that none has to be saved."""
        for index, agent in enumerate([*self._named.values(), *self._pool]):
            reseed(agent, seed, index)

    def to_move(self, step: BatchStep[Tensor]) -> Tensor:
        """The games, bool (N,), in which someone other than the learner has the turn."""
        return self._is_seated & (step.player != self._learner_seat)

    def act(self, step: BatchStep[Tensor], turn: Tensor) -> Tensor:
        """Cards (N,), of which those count that are marked in `turn` (N,)."""
        cards = torch.zeros_like(step.player)
        for name, agent, games in self._seats:
            if self._simulator.fixed_shapes and type(agent) is NetworkAgent:
                cards[games] = _play_on_device(agent, step, games)
            elif len(rows := games[turn[games]]):
                seen = (each[rows].cpu().numpy() for each in (step.observation, step.action_mask))
                cards[rows] = self._simulator.tensor(
                    checked_act(agent, name, *seen).astype(np.int64)
                )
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
        network = build_network(self._learner.config, weights)
        self._pool.append(NetworkAgent(network.to(self._learner.device)))

    def _seating(self) -> Iterator[tuple[str, Agent, np.ndarray]]:
        """Each opponent, with its games, bool (N,)."""
        for group, (name, agent) in enumerate(self._named.items()):
            yield name, agent, self._planned == group
        pooled, pairs = self._planned == len(self._named), np.arange(len(self._planned)) // 2
        for index, snapshot in enumerate(self._pool):
            yield "pool", snapshot, pooled & (pairs % len(self._pool) == index)


def _play_on_device(agent: NetworkAgent, step: BatchStep[Tensor], games: Tensor) -> Tensor:
    """A card (K,) in all of `games` (K,), since finding the agent's turns would wait for a GPU."""
    network, legal = agent.network, step.action_mask[games] != 0
    output = network.predict(network.features(step.observation[games]), legal, fixed_shapes=True)
    log_p = log_policy(output.logits, legal)
    return (
        log_p.argmax(dim=1) if agent.deterministic else gumbel_argmax(log_p, torch.rand_like(log_p))
    )
