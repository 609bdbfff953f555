"""The agents that a human plays against, and how a record names them."""

from typing import Any, NamedTuple

import numpy as np

from turnover_agents import load_agent
from turnover_agents.core import kinds
from turnover_agents.core.agent_record import AgentRecord, describe_agent, training_config
from turnover_agents.core.agent_spec import AgentSpec, normalized, parse
from turnover_agents.core.checkpoint_files import default_network, with_number
from turnover_agents.core.checkpoint_header import trained_game
from turnover_agents.core.kinds import distinct_names
from turnover_agents.core.older_formats.manifests import describe_as_in_release
from turnover_agents.core.seat import ONE_SLOT, Seat
from turnover_agents.loading import take_seat
from turnover_env import Record
from turnover_env.cards import card_mask
from turnover_env.errors import InputError, one_of
from turnover_env.options import STANDARD_SETUP, GameOptions, Setup

HUMAN = "you"

_Play = tuple[int, int, int]  # the round's index, the count of its earlier cards, and the card


class _Memory(NamedTuple):
    """What an agent has been shown of one game, from one seat."""

    slot: int  # where the agent keeps its state for this game
    plays: list[_Play] | None  # the plays before its last turn, or None if it must start afresh


class Opponent:
    """The agent that the human plays against."""

    def __init__(self, name: str, seed: int | None) -> None:
        self.name = name
        self.spec = parse(name)
        self._seed = seed
        self._records = {STANDARD_SETUP: describe_agent(self.spec)}
        # Loading at once refuses a bad name early. The first seat that can use this copy takes it.
        self._spare_agent: Any = load_agent(self._records[STANDARD_SETUP], seed=seed)
        self._seats: dict[GameOptions, Seat] = {}
        # The key is a game's options, its first deck, and the agent's seat.
        self._memories: dict[tuple[GameOptions, Any, int], _Memory] = {}

    def record_for(self, setup: Setup) -> AgentRecord:
        """What the agent is in this game. Only the default network of `search` depends on that."""
        if setup not in self._records:
            if self.spec.networks(setup) == self.spec.networks(STANDARD_SETUP):
                self._records[setup] = self._records[STANDARD_SETUP]
            else:
                self._records[setup] = describe_agent(self.spec, setup)
        return self._records[setup]

    def shown_name(self, setup: Setup) -> str:
        """Its name on the page. A shipped network has its number, as in a record."""
        return short_name(self.record_for(setup).lasting_name, setup)

    def seat_for(self, record: Record) -> Seat:
        """The agent's seat for games with the options of `record`.

        Each set of options has its own copy of the agent, since an agent may keep the last it saw.
        """
        if record.terms not in self._seats:
            player: Any = self.record_for(record.setup)
            if self._spare_agent is not None and player is self._records[STANDARD_SETUP]:
                player = self._spare_agent
                self._spare_agent = None
            seat = take_seat(player, record.terms, self._seed)
            seat.name = self.name
            self._seats[record.terms] = seat
            if not seat.has_memory:
                seat.start(ONE_SLOT, record.terms)
        return self._seats[record.terms]

    def seated(self, record: Record, human_seat: int) -> Record:
        """`record`, played on by the human and this agent."""
        agent = self.record_for(record.setup)
        name, checksum = agent.lasting_name, agent.short_checksum
        if human_seat == 1:
            return record.taken_over((name, HUMAN), (checksum, ""))
        return record.taken_over((HUMAN, name), ("", checksum))

    def plays_in(self, record: Record, seat: int) -> bool:
        """Whether this is the agent that `record` has in `seat`."""
        agent = self.record_for(record.setup)
        # The names are compared word by word, so that their spacing does not matter.
        words_in_record = recorded_name(record.players[seat]).split()
        has_same_name = words_in_record == recorded_name(agent.lasting_name).split()
        return has_same_name and record.checksums[seat] in ("", agent.short_checksum)

    def choose(self, record: Record) -> int:
        """The card that the agent plays at the end of `record`."""
        player = self.seat_for(record)
        seat = record.positions[-1][-1].mover
        plays = _all_plays(record)
        key = record.terms, record.rounds[0].deck, seat
        slot, shown = self._memories.get(key, _Memory(len(self._memories), None))
        slots = np.array([slot])
        if shown is not None and len(shown) < len(plays) and plays[: len(shown)] == shown:
            missed = plays[len(shown) + 1 :]  # the play after `shown` was its last turn
        else:
            missed = plays
            player.start(slots, record.terms)
        self._memories[key] = _Memory(slot, None)  # it starts afresh if it fails below
        if player.has_memory:
            # It is first shown the turns that it missed, as in a resumed game.
            for index, count, _ in missed:
                if record.positions[index][count].mover == seat:
                    player.act(*movers_view(record.cut(index, count)), slots)
        card = int(player.act(*movers_view(record), slots)[0])
        self._memories[key] = _Memory(slot, plays)
        return card

    def likeliest(self, record: Record) -> int:
        """The card that the agent would most probably play at the end of `record`."""
        player = self.seat_for(record)
        if player.has_memory or not hasattr(player.agent, "probabilities"):
            return self.choose(record)
        observation, mask = movers_view(record)
        probabilities = player.agent.probabilities(observation, mask)[0]
        return int(np.argmax(probabilities * mask[0]))


def _all_plays(record: Record) -> list[_Play]:
    plays = []
    for index, played in enumerate(record.rounds):
        plays += [(index, count, card) for count, card in enumerate(played.cards)]
    return plays


class Opponents:
    """The agents that the page may choose. It can name no other file or module."""

    def __init__(self, first: Opponent) -> None:
        self.first = first  # the agent of the command line
        self._loaded = {first.name: first}

    def names(self, setup: Setup) -> list[str]:
        """The agents to offer for this game. Networks trained for another game are left out."""
        return [name for name in self._every_name(setup) if _suits_game(parse(name), setup)]

    def named(self, name: Any, setup: Setup) -> Opponent:
        """The agent that the page calls `name` in this game."""
        one_of("the opponent", name, self._every_name(setup))
        for opponent in self._loaded.values():
            if opponent.shown_name(setup) == name:
                return opponent
        self._loaded[name] = Opponent(name, None)
        return self._loaded[name]

    def _every_name(self, setup: Setup) -> list[str]:
        shipped = map(with_number, [*distinct_names(), kinds.NASH.name])
        loaded = (opponent.shown_name(setup) for opponent in self._loaded.values())
        return list(dict.fromkeys([*shipped, *loaded]))

    def recorded(self, record: Record, seat: int) -> Opponent:
        """The agent that `record` has in `seat`."""
        for opponent in self._loaded.values():
            if opponent.plays_in(record, seat):
                return opponent
        name = recorded_agent(record, seat)
        self._loaded[name] = Opponent(name, None)
        return self._loaded[name]


def _suits_game(spec: AgentSpec, setup: Setup) -> bool:
    """Whether the agent is quick enough in this game, and none of its networks is for another."""
    if any(leaf.kind == kinds.NASH for leaf in spec.leaves()):
        from turnover_agents.exact.limits import is_quick  # loads numba

        # In a larger game it would be refused, or take minutes over its first card.
        if not is_quick(setup):
            return False
    trained = (trained_game(training_config(network)) for network in spec.networks(setup))
    return all(game in (None, setup) for game in trained)


def short_name(name: str, setup: Setup) -> str:
    """`name` without the network that `search` has by default in this game."""
    if not name.startswith(f"{kinds.SEARCH.name},"):
        return name
    return name.removesuffix(f",network={with_number(default_network(setup))}")


def recorded_agent(record: Record, seat: int) -> str:
    """The name that loads the agent in `seat`. Refuses one that imports code, or has changed."""
    name = normalized(record.players[seat])
    if parse(name).code_names():
        raise InputError(
            f"the game was against {name!r}, and a record imports nothing by itself. "
            "If you trust that code, name it as AGENT of turnover play"
        )
    name = recorded_name(name)
    checksum = describe_agent(name).short_checksum
    if checksum and record.checksums[seat] not in ("", checksum):
        raise InputError(
            f"the weights of {name!r} have changed since this game was last played. To play on "
            "against the new ones, name it as AGENT of turnover play"
        )
    return name


def recorded_name(name: str) -> str:
    """The agent that `name` means in a record.

    Release 2 was the last to write a shipped network without its number, so such a name means the
    network of that release.
    """
    return describe_as_in_release(normalized(name), 2).lasting_name


def own_plays(record: Record, seat: int) -> list[int]:
    """For each card that the human played from `seat` in the last round, the count before it."""
    index = len(record.rounds) - 1
    counts = []
    for count, position in enumerate(record.positions[index][:-1]):
        if position.mover == seat and record.players_at(index, count)[seat].lower() == HUMAN:
            counts.append(count)
    return counts


def movers_view(record: Record) -> tuple[np.ndarray, np.ndarray]:
    """The observation (1, D) and the mask (1, 52) of the player to move at the end of `record`."""
    game = record.game_at(len(record.rounds) - 1, len(record.rounds[-1].cards))
    return game.observe(game.position.mover)[None], card_mask(game.legal)[None]
