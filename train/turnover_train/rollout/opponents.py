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

_SELF = -1  # the number of the opponent, and of the group, in a game of self-play


class Opponents:
    """The opponents in one rank's N games.

    The games are divided into groups for the whole run: one for each named agent, then one for the
    pool, and the rest for self-play. Against an opponent, the learner always has the same seat in a
    game, and the opponent changes only when an episode begins.

    Each opponent has a number. The named agents come first, so their numbers are also those of
    their groups. The snapshots follow, from the newest to the oldest.
    """

    _playing: Tensor  # (N,): the number of each game's opponent in its current episode
    # (N,): `_playing` as of the last `_set_playing`. Reading the tensor itself would wait for a
    # GPU. Since then, each game has either kept this opponent or moved on to its upcoming one.
    _last_playing: np.ndarray

    def __init__(
        self,
        config: Config,
        simulator: Simulator,
        learner: Network,
        agents: Mapping[str, AgentRecord],
    ) -> None:
        self._simulator = simulator
        self._learner = learner
        self._options = config.game
        self._first_step = config.opponents_from
        self._pool_size = config.pool_size if config.pool_share else 0
        games = simulator.games.num_games
        self._learner_seat = torch.arange(games, device=learner.device) % 2

        named = _load_named_agents(config, agents, learner.device)
        self._named, self._groups = _assign_groups(config, named, games)
        # The named agents that are told when an episode begins, each with its group. Networks are
        # left out, since telling them would wait for a GPU. Checkpoints store the agents' memories
        # by their place in this list, so the rule for what belongs to it must not change.
        self._listeners = [
            (group, seat)
            for group, seat in enumerate(self._named)
            if hasattr(seat.agent, "start_games")
            and type(seat.agent) not in (NetworkAgent, RandomAgent)
        ]
        self._listeners_started = False
        # The snapshots by age, with 0 for the newest. A snapshot that is too old for the pool is
        # retired: it stays here until its episodes have ended, but takes no new ones.
        self._snapshots: dict[int, NetworkAgent] = {}
        # Each opponent of this update: its number, its seat, and the games (K,) that it may play.
        self._seats: list[tuple[int, Seat, Tensor]] = []

        self._set_playing(np.full(games, _SELF))
        self._next = self._playing  # (N,): the number of the opponent in each game's next episode
        # bool (N,): the games from whose results the value heads learn. At first that is all.
        self.trains_critic = torch.ones(games, dtype=torch.bool, device=learner.device)
        self.add_snapshot()
        if self._first_step == 0:
            self._set_playing(self._upcoming())

    @property
    def are_seated(self) -> bool:
        """Whether any game is other than self-play, or will be from its next episode."""
        return bool(self._seats)

    def take_seats(self, step: int, seed: int) -> None:
        """Seat the opponents for an update that begins at `step`."""
        # Their random streams restart in each update, so that none has to be saved.
        named = [seat.agent for seat in self._named]
        for index, agent in enumerate([*named, *self._pool(), *self._retired().values()]):
            reseed(agent, seed, index)
        if step < self._first_step or self._is_all_self_play():
            return
        upcoming = self._upcoming()
        self._next = self._on_device(upcoming)
        self._seats = []
        for number, seat in self._seats_by_number().items():
            games = np.flatnonzero((upcoming == number) | (self._last_playing == number))
            if len(games):
                self._seats.append((number, seat, self._on_device(games)))
        if not self._listeners_started:
            self._start_listeners()
        # A network cannot see which opponent it has. Wins over a weak agent would raise the mover's
        # value in self-play too, which would make keeping the turn look better than it is. So the
        # games of named agents that join late do not train the critic. If they play from the start,
        # the critic is still untrained and needs all the games.
        is_self_play = self._groups == _SELF
        if self._first_step > 0 and is_self_play.any():
            self.trains_critic = self._on_device(is_self_play | self._is_pool_game())

    def add_snapshot(self) -> None:
        """Add the learner, as it is now, to the pool."""
        if not self._pool_size:
            return
        playing = self._playing.cpu().numpy()
        newest = len(self._named)  # the number of the snapshot of age 0
        # Every snapshot gets one older, so its number goes up by one.
        self._set_playing(np.where(playing >= newest, playing + 1, playing))
        aged = {}
        for age, snapshot in self._snapshots.items():
            stays_in_pool = age + 1 < self._pool_size
            if stays_in_pool or (playing == newest + age).any():
                aged[age + 1] = snapshot
        aged[0] = self._snapshot(self._learner.state_dict())
        self._snapshots = aged

    def note_endings(self, done: Tensor) -> None:
        """Seat the next opponent in the games whose episodes are `done` (N,), and tell it so."""
        self._playing = torch.where(done, self._next, self._playing)
        for group, seat in self._listeners:
            begins = done.cpu().numpy() & (self._groups == group)
            seat.start(np.flatnonzero(begins), self._options)

    def to_move(self, step: BatchStep[Tensor]) -> Tensor:
        """The games, bool (N,), in which someone other than the learner has the turn."""
        return (self._playing != _SELF) & (step.player != self._learner_seat)

    def act(self, step: BatchStep[Tensor], to_move: Tensor) -> Tensor:
        """The opponents' cards (N,). Only those in the games of `to_move` (N,) have a meaning."""
        cards = torch.zeros_like(step.player)
        for number, seat, games in self._seats:
            is_playing = self._playing[games] == number
            if self._simulator.fixed_shapes and type(seat.agent) is NetworkAgent:
                chosen = _play_on_device(seat.agent, step, games)
                cards[games] = torch.where(is_playing, chosen, cards[games])
                continue
            own_turns = games[to_move[games] & is_playing]
            if len(own_turns):
                cards[own_turns] = self._simulator.tensor(_play_on_host(seat, step, own_turns))
        return cards

    def state(self) -> dict[str, Tensor]:
        """The pool's weights, oldest first. They are the same on every rank."""
        tensors: dict[str, Tensor] = {}
        for index, agent in enumerate(self._pool()):
            tensors |= prefixed(f"{index}/", agent.network.state_dict())
        return tensors

    def load_state(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the result of `state`."""
        oldest_first = [under(f"{index}/", tensors) for index in range(self._pool_size)]
        newest_first = [weights for weights in reversed(oldest_first) if weights]
        self._snapshots = {age: self._snapshot(weights) for age, weights in enumerate(newest_first)}

    def memories(self) -> dict[str, Tensor]:
        """This rank's own state: who plays each game, retired snapshots, and agents' memories."""
        if self._is_all_self_play():
            return {}
        playing = self._playing.cpu()
        tensors = {"playing": playing}
        for age, snapshot in self._retired().items():
            tensors |= prefixed(f"retired/{age}/", snapshot.network.state_dict())
        if self._listeners_started:
            for index, (group, seat) in enumerate(self._listeners):
                arrays = seat.state(np.flatnonzero(playing.numpy() == group))
                memory = {name: torch.from_numpy(array) for name, array in arrays.items()}
                tensors |= prefixed(f"{index}/", memory)
        return tensors

    def load_memories(self, tensors: Mapping[str, Tensor], step: int) -> None:
        """Restore the result of `memories`, saved at `step`. Call `load_state` first."""
        if "playing" in tensors:
            self._set_playing(tensors["playing"].numpy())
        elif step >= self._first_step:
            # In a checkpoint without this tensor, opponents did not wait for a new episode.
            self._set_playing(self._upcoming())
        retired = under("retired/", tensors)
        for age in sorted({int(name.partition("/")[0]) for name in retired}):
            self._snapshots[age] = self._snapshot(under(f"{age}/", retired))
        memories = [under(f"{index}/", tensors) for index in range(len(self._listeners))]
        if any(memories):
            self._start_listeners()
            for (group, seat), memory in zip(self._listeners, memories, strict=True):
                arrays = {name: tensor.numpy() for name, tensor in memory.items()}
                seat.load_state(np.flatnonzero(self._last_playing == group), arrays)

    def _on_device(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self._learner.device)

    def _is_all_self_play(self) -> bool:
        return bool((self._groups == _SELF).all())

    def _is_pool_game(self) -> np.ndarray:
        """bool (N,): the games in the pool's group."""
        return self._groups == len(self._named)

    def _set_playing(self, numbers: np.ndarray) -> None:
        """Set the opponent of each game's current episode, from `numbers` (N,)."""
        self._playing = self._on_device(numbers.copy())
        self._last_playing = numbers

    def _start_listeners(self) -> None:
        """Tell the listeners about the episodes that they are already seated in."""
        self._listeners_started = True
        for group, seat in self._listeners:
            seat.start(np.flatnonzero(self._last_playing == group), self._options)

    def _seats_by_number(self) -> dict[int, Seat]:
        """Every opponent, in order of play: the named agents, then the snapshots, oldest first."""
        seats = dict(enumerate(self._named))
        for age in sorted(self._snapshots, reverse=True):
            seats[len(self._named) + age] = Seat(self._snapshots[age], "pool")
        return seats

    def _snapshot(self, weights: Mapping[str, Tensor]) -> NetworkAgent:
        network = build_network(self._learner.config, weights)
        return NetworkAgent(network.to(self._learner.device))

    def _pool(self) -> list[NetworkAgent]:
        """The snapshots that take new episodes, oldest first."""
        ages = sorted((age for age in self._snapshots if age < self._pool_size), reverse=True)
        return [self._snapshots[age] for age in ages]

    def _retired(self) -> dict[int, NetworkAgent]:
        """The snapshots that have left the pool but may still be in an episode, by age."""
        ages = sorted(age for age in self._snapshots if age >= self._pool_size)
        return {age: self._snapshots[age] for age in ages}

    def _upcoming(self) -> np.ndarray:
        """The number (N,) of the opponent in each game's next episode, once opponents take part."""
        snapshots = max(len(self._pool()), 1)
        # The snapshots take pairs of games in turn, so that each meets the learner in both seats.
        pairs = np.arange(len(self._groups)) // 2
        ages = snapshots - 1 - pairs % snapshots
        return np.where(self._is_pool_game(), len(self._named) + ages, self._groups)


def _load_named_agents(
    config: Config, agents: Mapping[str, AgentRecord], device: torch.device
) -> list[Seat]:
    """A seat for each of the config's `opponents`, with any network moved to `device`."""
    seats = [
        take_seat(agents.get(name, config.given(name)), config.game, 0) for name in config.opponents
    ]
    for seat in seats:
        seat.require_state()
        if isinstance(seat.agent, NetworkAgent):
            seat.agent.network.to(device)
    return seats


def _assign_groups(config: Config, named: list[Seat], games: int) -> tuple[list[Seat], np.ndarray]:
    """The seat of each group of a named agent, and the group (N,) of each game.

    If an agent's share is too small to get a game, all the named agents form one group, in which
    each episode draws one of them.
    """
    named_shares = list(config.opponents.values())
    shares = [*named_shares, config.pool_share]
    if _gets_no_games(shares, games)[:-1].any():
        named = [Seat(Mixture(named, named_shares), "opponents")]
        shares = [sum(named_shares), config.pool_share]
    empty_groups = np.flatnonzero(_gets_no_games(shares, games))
    if len(empty_groups):
        group = empty_groups[0]
        setting = "pool_share" if group == len(named) else "the sum of opponents"
        raise InputError(
            f"{setting} = {shares[group]} rounds to none of {games} games: "
            "use a larger share or more games"
        )
    return named, _split_games(shares, games)


def _split_games(shares: Sequence[float], games: int) -> np.ndarray:
    """The index (N,) of the share that each game belongs to, or _SELF for the games left over."""
    edges = np.round(np.cumsum(shares) * games)
    groups = np.searchsorted(edges, np.arange(games), side="right")
    return np.where(groups < len(shares), groups, _SELF)


def _gets_no_games(shares: Sequence[float], games: int) -> np.ndarray:
    """Whether each of `shares` is above 0, and yet rounds to no game."""
    has_games = np.isin(np.arange(len(shares)), _split_games(shares, games))
    return (np.array(shares) > 0) & ~has_games


def _play_on_host(seat: Seat, step: BatchStep[Tensor], games: Tensor) -> np.ndarray:
    """The cards, int64 (K,), that an agent plays in `games` (K,), where it has the turn."""
    observations = step.observation[games].cpu().numpy()
    masks = step.action_mask[games].cpu().numpy()
    return seat.act(observations, masks, games.cpu().numpy()).astype(np.int64)


def _play_on_device(agent: NetworkAgent, step: BatchStep[Tensor], games: Tensor) -> Tensor:
    """A network's cards (K,) in all of `games` (K,), whether or not it has the turn.

    Picking out the games in which it has the turn would wait for a GPU.
    """
    network = agent.network
    legal = step.action_mask[games] != 0
    output = network.predict(network.features(step.observation[games]), legal, fixed_shapes=True)
    log_probs = log_policy(output.logits, legal)
    if agent.deterministic:
        return log_probs.argmax(dim=1)
    return gumbel_argmax(log_probs, torch.rand_like(log_probs))
