"""Who sits opposite the learner in each game: itself, a past snapshot or a named agent."""

from collections.abc import Mapping, Sequence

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
    """Each of a rank's games has one kind of opponent, and the learner one seat.

    An opponent joins a game only when an episode begins. Opponents have numbers: first the named
    agents, and then the snapshots from the newest to the oldest.
    """

    _playing: Tensor  # (N,): the number of each game's opponent in its current episode, or _SELF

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
        # By age, with 0 for the newest. One that has left the pool stays until its episodes end.
        self._snapshots: dict[int, NetworkAgent] = {}
        self._pool_size = config.pool_size if config.pool_share else 0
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
        # Telling a network of new games would wait for a GPU. Checkpoints store memories by their
        # place in this list, so what belongs to it must not change.
        self._listeners = [
            (group, seat)
            for group, seat in enumerate(named)
            if hasattr(seat.agent, "start_games")
            and type(seat.agent) not in (NetworkAgent, RandomAgent)
        ]
        self._have_started = False
        self._first_step = config.opponents_from
        self._learner_seat = torch.arange(games, device=learner.device) % 2
        self._seats: list[tuple[int, Seat, Tensor]] = []  # each with all the games that it may play
        self._set_playing(np.full(games, _SELF))
        self._next = self._playing  # (N,): who plays each game's next episode
        # The games, bool (N,), whose results the value heads learn from.
        self.trains_critic = self._playing == _SELF
        self.add_snapshot()
        if not self._first_step:
            self._set_playing(self._upcoming())

    @property
    def are_seated(self) -> bool:
        """Whether any game is other than self-play, or will be from its next episode."""
        return bool(self._seats)

    def take_seats(self, step: int, seed: int) -> None:
        """Seat the opponents for an update that begins at `step`."""
        # Their random streams restart in each update, so that none has to be saved.
        snapshots = [*self._pool(), *self._retired().values()]
        for index, agent in enumerate([*(seat.agent for seat in self._named), *snapshots]):
            reseed(agent, seed, index)
        planned, device = self._planned, self._learner.device
        if step < self._first_step or (planned == _SELF).all():
            return
        upcoming, seats = self._upcoming(), dict(enumerate(self._named))
        for age, snapshot in sorted(self._snapshots.items(), reverse=True):
            seats[len(self._named) + age] = Seat(snapshot, "pool")
        self._next, self._seats = torch.from_numpy(upcoming).to(device), []
        for number, seat in seats.items():
            games = np.flatnonzero((upcoming == number) | (self._last_read == number))
            if len(games):
                self._seats.append((number, seat, torch.from_numpy(games).to(device)))
        if not self._have_started:
            self._start_games()
        # A network cannot see which opponent it has. Wins over a weak agent would raise the mover's
        # value in self-play too, which would make keeping the turn look better than it is. So the
        # games of agents that join late do not train the critic. An untrained one needs all games.
        if self._first_step and (planned == _SELF).any():
            named = (planned != _SELF) & (planned < len(self._named))
            self.trains_critic = torch.from_numpy(~named).to(device)

    def add_snapshot(self) -> None:
        """Add the learner, as it is now, to the pool."""
        if not self._pool_size:
            return
        playing, first = self._playing.cpu().numpy(), len(self._named)
        self._set_playing(playing + (playing >= first))
        self._snapshots = {
            age + 1: snapshot
            for age, snapshot in self._snapshots.items()
            if age + 1 < self._pool_size or (playing == first + age).any()
        }
        self._snapshots[0] = self._snapshot(self._learner.state_dict())

    def note_endings(self, done: Tensor) -> None:
        """Seat the next opponent where `done` (N,) is set, and tell those that ask."""
        self._playing = torch.where(done, self._next, self._playing)
        for group, seat in self._listeners:
            begins = done.cpu().numpy() & (self._planned == group)
            seat.start(np.flatnonzero(begins), self._options)

    def to_move(self, step: BatchStep[Tensor]) -> Tensor:
        """The games, bool (N,), in which someone other than the learner has the turn."""
        return (self._playing != _SELF) & (step.player != self._learner_seat)

    def act(self, step: BatchStep[Tensor], turn: Tensor) -> Tensor:
        """Cards (N,), of which those count that are marked in `turn` (N,)."""
        cards = torch.zeros_like(step.player)
        for number, seat, games in self._seats:
            is_own = self._playing[games] == number
            if self._simulator.fixed_shapes and type(seat.agent) is NetworkAgent:
                chosen_cards = _play_on_device(seat.agent, step, games)
                cards[games] = torch.where(is_own, chosen_cards, cards[games])
            elif len(rows := games[turn[games] & is_own]):
                given = step.observation[rows], step.action_mask[rows], rows
                chosen = seat.act(*(each.cpu().numpy() for each in given))
                cards[rows] = self._simulator.tensor(chosen.astype(np.int64))
        return cards

    def state(self) -> dict[str, Tensor]:
        """The pool's weights, oldest first. They are the same on every rank."""
        tensors: dict[str, Tensor] = {}
        for index, agent in enumerate(self._pool()):
            tensors |= prefixed(f"{index}/", agent.network.state_dict())
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        pool = [under(f"{index}/", tensors) for index in range(self._pool_size)]
        newest_first = [weights for weights in reversed(pool) if weights]
        self._snapshots = dict(enumerate(map(self._snapshot, newest_first)))

    def memories(self) -> dict[str, Tensor]:
        """Who plays each of this rank's games, and what the named agents remember of them."""
        if (self._planned == _SELF).all():
            return {}
        tensors = {"playing": self._playing.cpu()}
        for age, snapshot in self._retired().items():
            tensors |= prefixed(f"retired/{age}/", snapshot.network.state_dict())
        for index, (group, seat) in enumerate(self._listeners if self._have_started else ()):
            state = seat.state(np.flatnonzero(tensors["playing"].numpy() == group))
            tensors |= prefixed(f"{index}/", {k: torch.from_numpy(v) for k, v in state.items()})
        return tensors

    def load_memories(self, tensors: Mapping[str, Tensor], step: int) -> None:
        """Take what `memories` gave at `step`, after `load_state`."""
        if "playing" in tensors:
            self._set_playing(tensors["playing"].numpy())
        elif step >= self._first_step:  # until release 3, opponents took their seats at once
            self._set_playing(self._upcoming())
        retired = under("retired/", tensors)
        for age in sorted({int(name.partition("/")[0]) for name in retired}):
            self._snapshots[age] = self._snapshot(under(f"{age}/", retired))
        states = [under(f"{index}/", tensors) for index in range(len(self._listeners))]
        if any(states):
            self._start_games()
            for (group, seat), state in zip(self._listeners, states, strict=True):
                arrays = {name: tensor.numpy() for name, tensor in state.items()}
                seat.load_state(np.flatnonzero(self._last_read == group), arrays)

    def _set_playing(self, numbers: np.ndarray) -> None:
        """Set who plays each game now, from `numbers` (N,)."""
        self._playing = torch.from_numpy(numbers.copy()).to(self._learner.device)
        # Reading `_playing` would wait for a GPU. Until the next call, each game has either this
        # opponent or its upcoming one.
        self._last_read = numbers

    def _start_games(self) -> None:
        self._have_started = True
        for group, seat in self._listeners:
            seat.start(np.flatnonzero(self._last_read == group), self._options)

    def _snapshot(self, weights: Mapping[str, Tensor]) -> NetworkAgent:
        return NetworkAgent(build_network(self._learner.config, weights).to(self._learner.device))

    def _pool(self) -> list[NetworkAgent]:
        """The snapshots that take new episodes, oldest first."""
        ages = sorted((age for age in self._snapshots if age < self._pool_size), reverse=True)
        return [self._snapshots[age] for age in ages]

    def _retired(self) -> dict[int, NetworkAgent]:
        ages = sorted(age for age in self._snapshots if age >= self._pool_size)
        return {age: self._snapshots[age] for age in ages}

    def _upcoming(self) -> np.ndarray:
        """The number (N,) of the opponent in each game's next episode, once opponents take part."""
        size, pairs = max(len(self._pool()), 1), np.arange(len(self._planned)) // 2
        ages = size - 1 - pairs % size
        return self._planned + ages * (self._planned == len(self._named))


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
