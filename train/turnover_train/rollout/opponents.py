"""Who sits opposite the learner in each game: itself, a past snapshot or a named agent."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.core.mixture import Mixture
from turnover_agents.core.seat import Seat
from turnover_agents.core.validation import reseed
from turnover_agents.heuristics.baselines import RandomAgent
from turnover_agents.loading import take_seat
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
        named = [
            take_seat(agents.get(name, config.given(name)), config.game, 0)
            for name in config.opponents
        ]
        for seat in named:
            seat.require_state()
            if isinstance(seat.agent, NetworkAgent):
                seat.agent.network.to(learner.device)
        self._pool: deque[NetworkAgent] = deque(maxlen=config.pool_size if config.pool_share else 0)
        shares, self._options = [*config.opponents.values(), config.pool_share], config.game
        if _without_games(shares, games)[:-1].any():
            # Such a small share needs a draw in each episode, among all the named agents.
            named = [Seat(Mixture(named, shares[:-1]), "opponents")]
            shares = [sum(shares[:-1]), shares[-1]]
        for group in np.flatnonzero(_without_games(shares, games)):
            name = "pool_share" if group == len(named) else "the sum of opponents"
            raise InputError(
                f"{name} = {shares[group]} comes to none of {games} games: raise either"
            )
        self._named, self._planned = named, _groups(shares, games)  # (N,): an index into `shares`
        self._listeners: list[tuple[Seat, np.ndarray]] | None = (
            None  # once their games have started
        )
        self._first_step = config.opponents_from
        self._learner_seat = torch.arange(games, device=learner.device) % 2
        self._seats: list[tuple[Seat, Tensor]] = []
        self._is_seated = self._learner_seat < 0
        # The games, bool (N,), whose results the value heads learn from.
        self.trains_critic = ~self._is_seated
        self.add_snapshot()

    @property
    def are_seated(self) -> bool:
        """Whether any game is other than self-play."""
        return bool(self._seats)

    def take_seats(self, step: int, seed: int) -> None:
        """Seat the opponents for an update that begins at `step`."""
        # Their random streams restart in each update, so that none has to be saved.
        for index, agent in enumerate([*(seat.agent for seat in self._named), *self._pool]):
            reseed(agent, seed, index)
        planned, device = self._planned, self._learner.device
        if step < self._first_step or (planned == _SELF).all():
            return
        self._seats = [
            (seat, torch.from_numpy(np.flatnonzero(games)).to(device))
            for seat, games in self._seating()
            if games.any()
        ]
        if self._listeners is None:
            self._start_games()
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

    def note_endings(self, done: Tensor) -> None:
        """Tell the agents that ask of the episodes that begin where `done` (N,) is set."""
        for seat, slots in self._listeners or ():
            seat.start(slots[done.cpu().numpy()[slots]], self._options)

    def to_move(self, step: BatchStep[Tensor]) -> Tensor:
        """The games, bool (N,), in which someone other than the learner has the turn."""
        return self._is_seated & (step.player != self._learner_seat)

    def act(self, step: BatchStep[Tensor], turn: Tensor) -> Tensor:
        """Cards (N,), of which those count that are marked in `turn` (N,)."""
        cards = torch.zeros_like(step.player)
        for seat, games in self._seats:
            if self._simulator.fixed_shapes and type(seat.agent) is NetworkAgent:
                cards[games] = _play_on_device(seat.agent, step, games)
            elif len(rows := games[turn[games]]):
                given = step.observation[rows], step.action_mask[rows], rows
                chosen = seat.act(*(each.cpu().numpy() for each in given))
                cards[rows] = self._simulator.tensor(chosen.astype(np.int64))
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

    def memories(self) -> dict[str, Tensor]:
        """What the named agents remember of this rank's games."""
        tensors: dict[str, Tensor] = {}
        for index, (seat, slots) in enumerate(self._listeners or ()):
            arrays = {name: torch.from_numpy(array) for name, array in seat.state(slots).items()}
            tensors |= prefixed(f"{index}/", arrays)
        return tensors

    def load_memories(self, tensors: Mapping[str, Tensor]) -> None:
        for index, (seat, slots) in enumerate(self._start_games() if tensors else ()):
            seat.load_state(slots, {k: t.numpy() for k, t in under(f"{index}/", tensors).items()})

    def _start_games(self) -> list[tuple[Seat, np.ndarray]]:
        # Telling a network of new games would wait for a GPU. Checkpoints store memories by their
        # place in this list, so what belongs to it must not change.
        self._listeners = [
            (seat, np.flatnonzero(self._planned == group))
            for group, seat in enumerate(self._named)
            if hasattr(seat.agent, "start_games")
            and type(seat.agent) not in (NetworkAgent, RandomAgent)
        ]
        for seat, slots in self._listeners:
            seat.start(slots, self._options)
        return self._listeners

    def _add(self, weights: Mapping[str, Tensor]) -> None:
        network = build_network(self._learner.config, weights)
        self._pool.append(NetworkAgent(network.to(self._learner.device)))

    def _seating(self) -> Iterator[tuple[Seat, np.ndarray]]:
        """Each opponent, with its games, bool (N,)."""
        for group, seat in enumerate(self._named):
            yield seat, self._planned == group
        pooled, pairs = self._planned == len(self._named), np.arange(len(self._planned)) // 2
        for index, snapshot in enumerate(self._pool):
            yield Seat(snapshot, "pool"), pooled & (pairs % len(self._pool) == index)


def _groups(shares: Sequence[float], games: int) -> np.ndarray:
    """The index (N,) of the share that each game belongs to, or _SELF."""
    edges = np.round(np.cumsum(shares) * games)
    groups = np.searchsorted(edges, np.arange(games), side="right")
    return np.where(groups < len(shares), groups, _SELF)


def _without_games(shares: Sequence[float], games: int) -> np.ndarray:
    """Whether each of `shares` is above 0, and yet rounds to no game."""
    return (np.array(shares) > 0) & ~np.isin(np.arange(len(shares)), _groups(shares, games))


def _play_on_device(agent: NetworkAgent, step: BatchStep[Tensor], games: Tensor) -> Tensor:
    """A card (K,) in all of `games` (K,), since finding the agent's turns would wait for a GPU."""
    network, legal = agent.network, step.action_mask[games] != 0
    output = network.predict(network.features(step.observation[games]), legal, fixed_shapes=True)
    log_p = log_policy(output.logits, legal)
    return (
        log_p.argmax(dim=1) if agent.deterministic else gumbel_argmax(log_p, torch.rand_like(log_p))
    )
