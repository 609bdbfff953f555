"""The agents that a human plays against, and how a record names them."""

from typing import Any

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core import kinds
from turnover_agents.core.agent_record import (
    AgentRecord,
    describe,
    describe_as_in_release,
    training_config,
)
from turnover_agents.core.agent_spec import AgentSpec, normalized, parse
from turnover_agents.core.checkpoint_files import default_network, with_number
from turnover_agents.core.checkpoint_header import trained_game
from turnover_agents.core.kinds import distinct_names
from turnover_agents.core.seat import ONE_SLOT, Seat
from turnover_agents.loading import take_seat
from turnover_env import Record
from turnover_env.cards import card_mask
from turnover_env.errors import InputError, one_of
from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size

HUMAN = "you"


class Opponent:
    """The agent that the human plays against."""

    def __init__(self, name: str, seed: int | None) -> None:
        self.name, self.spec, self._seed = name, parse(name), seed
        self._records = {FULL: describe(self.spec)}
        self._unused = [load_agent(self._records[FULL], seed=seed)]
        self._seats: dict[GameOptions, Seat] = {}
        # By a game's terms and first deck, and a seat: its slot, and the plays that were shown.
        self._shown: dict[tuple[Any, int], tuple[int, list[tuple[int, int, int]]]] = {}

    def record_for(self, size: Size) -> AgentRecord:
        """What the agent is in this game. Only the default network of `search` depends on that."""
        if size not in self._records:
            is_same = self.spec.networks(size) == self.spec.networks(FULL)
            self._records[size] = self._records[FULL] if is_same else describe(self.spec, size)
        return self._records[size]

    def shown_name(self, size: Size) -> str:
        """Its name on the page. A shipped network has its number, as in a record."""
        return short_name(self.record_for(size).lasting_name, size)

    def seat_for(self, record: Record) -> Seat:
        """Each kind of game has a copy of the agent, since it may keep the latest options."""
        if record.terms not in self._seats:
            player: Any = self.record_for(record.size)
            if self._unused and player is self._records[FULL]:
                player = self._unused.pop()
            seat = take_seat(player, record.terms, self._seed)
            seat.name = self.name
            self._seats[record.terms] = seat
            if not seat.has_memory:
                seat.start(ONE_SLOT, record.terms)
        return self._seats[record.terms]

    def seated(self, record: Record, human_seat: int) -> Record:
        """`record`, played on by the human and this agent."""
        agent = self.record_for(record.size)
        name, checksum = agent.lasting_name, agent.short_checksum
        if human_seat:
            return record.taken_over((name, HUMAN), (checksum, ""))
        return record.taken_over((HUMAN, name), ("", checksum))

    def plays_in(self, record: Record, seat: int) -> bool:
        """Whether this is the agent that `record` has in `seat`."""
        agent = self.record_for(record.size)
        is_named = (
            recorded_name(record.players[seat]).split() == recorded_name(agent.lasting_name).split()
        )
        return is_named and record.checksums[seat] in ("", agent.short_checksum)

    def choose(self, record: Record) -> int:
        """The card that the agent plays at the end of `record`."""
        player, seat = self.seat_for(record), record.positions[-1][-1].mover
        plays = [
            (i, n, c) for i, each in enumerate(record.rounds) for n, c in enumerate(each.cards)
        ]
        key = (record.terms, record.rounds[0].deck), seat
        slot, shown = self._shown.get(key, (len(self._shown), None))
        slots, first = np.array([slot]), 0
        if shown is not None and len(shown) < len(plays) and plays[: len(shown)] == shown:
            first = len(shown) + 1
        else:
            player.start(slots, record.terms)
        self._shown[key] = slot, [(-1, -1, -1)]  # fits no game, in case the agent fails below
        # An agent with a memory is first shown the turns that it missed, as in a resumed game.
        for index, count, _ in plays[first:] if player.has_memory else ():
            if record.positions[index][count].mover == seat:
                player.act(*movers_view(record.cut(index, count)), slots)
        card = int(player.act(*movers_view(record), slots)[0])
        self._shown[key] = slot, plays
        return card

    def likeliest(self, record: Record) -> int:
        """The card that the agent would most probably play at the end of `record`."""
        seen, mask = movers_view(record)
        if (
            hasattr((player := self.seat_for(record)).agent, "probabilities")
            and not player.has_memory
        ):
            return int(np.argmax(player.agent.probabilities(seen, mask)[0] * mask[0]))
        return self.choose(record)


class Opponents:
    """The agents that the page may choose. It can name no other file or module."""

    def __init__(self, first: Opponent) -> None:
        self.first, self._loaded = first, {first.name: first}

    def names(self, size: Size) -> list[str]:
        """The agents that can play this game, but for networks that were trained for another."""
        return [name for name in self._every_name(size) if _suits(parse(name), size)]

    def named(self, name: Any, size: Size) -> Opponent:
        """The agent that the page calls `name` in this game."""
        one_of("the opponent", name, self._every_name(size))
        for opponent in self._loaded.values():
            if opponent.shown_name(size) == name:
                return opponent
        self._loaded[name] = Opponent(name, None)
        return self._loaded[name]

    def _every_name(self, size: Size) -> list[str]:
        shipped = map(with_number, [*distinct_names(), kinds.NASH.name])
        loaded = (opponent.shown_name(size) for opponent in self._loaded.values())
        return list(dict.fromkeys([*shipped, *loaded]))

    def recorded(self, record: Record, seat: int) -> Opponent:
        """The agent that `record` has in `seat`."""
        for opponent in self._loaded.values():
            if opponent.plays_in(record, seat):
                return opponent
        name = recorded_agent(record, seat)
        self._loaded[name] = Opponent(name, None)
        return self._loaded[name]


def _suits(spec: AgentSpec, size: Size) -> bool:
    if any(leaf.kind == kinds.NASH for leaf in spec.leaves()):
        from turnover_agents.exact.limits import is_quick  # loads numba

        # In a larger game it would be refused, or take minutes over its first card.
        if not is_quick(size):
            return False
    trained = (trained_game(training_config(network)) for network in spec.networks(size))
    return all(game in (None, size) for game in trained)


def short_name(name: str, size: Size) -> str:
    """`name` without the network that `search` has by default in this game."""
    if not name.startswith(f"{kinds.SEARCH.name},"):
        return name
    return name.removesuffix(f",network={with_number(default_network(size))}")


def recorded_agent(record: Record, seat: int) -> str:
    """The name that loads the agent in `seat`. Refuses one that imports code, or has changed."""
    name = normalized(record.players[seat])
    if parse(name).code_names():
        raise InputError(
            f"the game was against {name!r}, and a record imports nothing by itself. "
            "If you trust that code, name it as AGENT of turnover play"
        )
    name = recorded_name(name)
    if (now := describe(name).short_checksum) and record.checksums[seat] not in ("", now):
        raise InputError(
            f"the weights of {name!r} have changed since this game was last played. To play on "
            "against the new ones, name it as AGENT of turnover play"
        )
    return name


def recorded_name(name: str) -> str:
    """The agent that a record means. Release 2 was the last to leave out a network's number."""
    return describe_as_in_release(normalized(name), 2).lasting_name


def own_plays(record: Record, seat: int) -> list[int]:
    """The places, in the last round, of the cards that the human played from `seat`."""
    index = len(record.rounds) - 1
    return [
        count
        for count, p in enumerate(record.positions[index][:-1])
        if p.mover == seat and record.players_at(index, count)[seat].lower() == HUMAN
    ]


def movers_view(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The observation (1, D) and mask (1, 52) at the end of `record`."""
    game = record.game_at(len(record.rounds) - 1, len(record.rounds[-1].cards))
    return game.observe(game.position.mover)[None], card_mask(game.legal)[None]
