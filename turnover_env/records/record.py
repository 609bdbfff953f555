"""A game as its decks and the cards played. `record_text` reads and writes the file format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from turnover_env import rules
from turnover_env.cards import card_name, card_names, has_card
from turnover_env.engine import dealing, inputs
from turnover_env.engine.game import Game
from turnover_env.errors import InputError, integer
from turnover_env.options import STANDARD_SETUP, GameOptions, Setup


class RecordError(InputError):
    """A fault in a record. From its `place`, the reader of a file finds the line.

    The place is a heading, ("takeover", index), ("round", index), ("deck", round, index) or
    ("card", round, index).
    """

    def __init__(self, message: str, place: Any = None) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def _under_heading(heading: str) -> Iterator[None]:
    """Raise an InputError of the block as a RecordError whose place is `heading`."""
    try:
        yield
    except InputError as error:
        raise RecordError(str(error), heading) from None


@dataclass(frozen=True)
class Round:
    """One round: its deck in the order of dealing, and the cards played so far."""

    deck: tuple[int, ...]
    cards: tuple[int, ...] = ()  # in the order of play


class Takeover(NamedTuple):
    """A point in a game at which other players took the seats."""

    round: int  # counted from 0
    cards: int  # the number of that round's cards that had been played
    players: tuple[str, str]  # the names of seats 0 and 1 before this point

    @property
    def point(self) -> tuple[int, int]:
        """`round` and `cards`, as a pair that sorts in the order of play."""
        return self.round, self.cards


@dataclass(frozen=True, kw_only=True)
class Record:
    """A legal game, as its decks and the cards played. The last round may be unfinished.

    Attributes:
        rounds: Each round's `deck` and the `cards` played in it.
        dealer: The seat that dealt first.
        players: The names of seats 0 and 1, since the last takeover.
        episode: "match" or "round".
        target: Points that end a match.
        stake: What each player bets on a round, or None if the game was not for money.
        starting_scores: The scores of seats 0 and 1 before the first round of a match.
        setup: The deck, its layout and the rules of play.
        notes: Comments, which are saved with the record.
        seed: The seed that deals the rounds that are still to come, or None for random deals.
        takeovers: The points at which the players changed, in order. Each has the `round`
            (counted from 0), the number of its `cards` that had been played, and the `players`
            before that point.
        checksums: For each of `players`, a checksum of that agent's weights and code, or "".

    Raises:
        ValueError: A deck, a card or an option breaks the rules. The message says where.
    """

    rounds: tuple[Round, ...]
    dealer: int
    players: tuple[str, str] = ("player_0", "player_1")
    episode: str = "match"
    target: int = 100
    stake: float | None = None
    setup: Setup = STANDARD_SETUP
    notes: tuple[str, ...] = ()
    seed: int | None = None
    takeovers: tuple[Takeover, ...] = ()
    starting_scores: tuple[int, int] = (0, 0)
    checksums: tuple[str, str] = ("", "")

    def __post_init__(self) -> None:
        if not self.rounds:
            raise InputError("a record needs at least one round")
        options = self.terms
        with _under_heading("first dealer"):
            integer("the first dealer", self.dealer, 0, 1)
        if self.seed is not None:
            with _under_heading("seed"):
                inputs.checked_seed(self.seed)
        with _under_heading("scores"):
            scores = inputs.starting_scores(self.starting_scores, options)
        object.__setattr__(self, "starting_scores", scores)
        _ = self.positions  # replaying the rounds checks their decks and cards
        for index in range(1, len(self.rounds)):
            self._check_may_follow(index)
        self._check_takeovers()

    def env_options(self) -> dict[str, Any]:
        """The options of an env that plays this kind of game."""
        money = {} if self.stake is None else {"reward": "stake", "stake": self.stake}
        return {"episode": self.episode, "target": self.target, **money, **asdict(self.setup)}

    def reset_options(self) -> dict[str, Any]:
        """The `options` of a reset that deals this game."""
        decks = [list(played.deck) for played in self.rounds]
        scores = {"scores": list(self.starting_scores)} if any(self.starting_scores) else {}
        return {"dealer": self.dealer, "decks": decks, **scores}

    @cached_property
    def terms(self) -> GameOptions:
        """The game's checked options."""
        return GameOptions(**self.env_options())

    @cached_property
    def positions(self) -> list[list[rules.Position]]:
        """For each round, the position after the deal and after each card."""
        return [self._replay(index, played) for index, played in enumerate(self.rounds)]

    @cached_property
    def scores(self) -> list[tuple[int, int]]:
        """The scores before each round, and then after the last if that is finished."""
        scores = [self.starting_scores]
        for positions in self.positions:
            scores += self._scores_after(scores[-1], positions[-1])
        return scores

    @property
    def is_over(self) -> bool:
        """Whether the episode was played to its end."""
        return self.is_finished(-1) and self._ends_after(len(self.rounds) - 1)

    def is_finished(self, index: int) -> bool:
        """Whether round `index`, counted from 0, was played to its end."""
        p = self.positions[index][-1]
        return rules.round_over(p.tricks0, p.tricks1, self.setup.tricks)

    def players_at(self, index: int, count: int) -> tuple[str, str]:
        """The names of seats 0 and 1 for the card that follows `count` cards of round `index`."""
        for takeover in self.takeovers:
            if takeover.point > (index, count):
                return takeover.players
        return self.players

    def game_at(self, index: int, count: int) -> Game:
        """The engine's game after `count` cards of round `index`, counted from 0.

        `count` must leave that round unfinished.
        """
        game = Game(self.terms)
        played = self.rounds[index]
        start = {"dealer": (self.dealer + index) % 2, "scores": self.scores[index]}
        game.reset(0, {**start, "decks": [played.deck]})
        for card in played.cards[:count]:
            game.play(card)
        return game

    def cut(self, index: int, count: int | None = None) -> "Record":
        """The record up to `count` cards of round `index`; with None, up to that round's last."""
        last = Round(self.rounds[index].deck, self.rounds[index].cards[:count])
        index = range(len(self.rounds))[index]  # a negative index counts from the end
        end = index, len(last.cards)
        takeovers = tuple(each for each in self.takeovers if each.point <= end)
        return self._ending_with(
            index,
            last,
            players=self.players_at(*end),
            checksums=self.checksums if takeovers == self.takeovers else ("", ""),
            takeovers=takeovers,
        )

    def with_card(self, card: int) -> "Record":
        """The record with `card` added to its last round.

        Raises:
            ValueError: The card is illegal, or the round has ended.
        """
        last = self.rounds[-1]
        return self._ending_with(len(self.rounds) - 1, Round(last.deck, (*last.cards, card)))

    def with_round(self, dealt: Round) -> "Record":
        """The record with the round `dealt` added.

        Raises:
            ValueError: The last round is unfinished, or the game has ended.
        """
        self._check_may_follow(len(self.rounds))
        return self._ending_with(len(self.rounds), dealt)

    def taken_over(
        self, players: tuple[str, str], checksums: tuple[str, str] = ("", "")
    ) -> "Record":
        """The record in which `players` play on. The cards so far stay with their own players."""
        end = len(self.rounds) - 1, len(self.rounds[-1].cards)
        takeovers = self.takeovers
        start = takeovers[-1].point if takeovers else (0, 0)
        if end > start:  # players who played no card are not recorded
            takeovers += (Takeover(*end, self.players),)
        return replace(self, players=players, checksums=checksums, takeovers=takeovers)

    def _ending_with(self, index: int, last: Round, **changes: Any) -> "Record":
        """The first `index` rounds and then `last`.

        Only `last` is replayed, so that a move in a long match is as fast as in a short one.
        """
        positions = self._replay(index, last)
        record = copy(self)
        # This sets the frozen fields and the cached properties without running the checks again.
        vars(record).update(
            changes,
            rounds=(*self.rounds[:index], last),
            positions=[*self.positions[:index], positions],
            scores=self.scores[: index + 1] + self._scores_after(self.scores[index], positions[-1]),
        )
        return record

    def _scores_after(self, before: tuple[int, int], p: rules.Position) -> list[tuple[int, int]]:
        """The scores after a round that stopped at `p`, in a list that is empty if it goes on."""
        is_finished = rules.round_over(p.tricks0, p.tricks1, self.setup.tricks)
        return [(before[0] + p.tricks0, before[1] + p.tricks1)] if is_finished else []

    def _check_may_follow(self, index: int) -> None:
        """Raise RecordError unless the game goes on to round `index`, counted from 0."""
        place = "round", index
        if not self.is_finished(index - 1):
            raise RecordError(
                f"round {index} is unfinished, but round {index + 1} follows it", place
            )
        if self._ends_after(index - 1):
            raise RecordError(f"the game ended with round {index}, but another follows it", place)

    def _check_takeovers(self) -> None:
        previous = -1, 0
        for number, (index, cards, _) in enumerate(self.takeovers):
            place = "takeover", number
            where = f"the takeover after {cards} cards of round {index + 1}"
            if not (0 <= index < len(self.rounds) and 0 <= cards <= len(self.rounds[index].cards)):
                raise RecordError(f"{where} is not within the cards that were played", place)
            if (index, cards) <= previous:
                raise RecordError(f"{where} must be later than the one before it", place)
            previous = index, cards

    def _ends_after(self, index: int) -> bool:
        """Whether the finished round `index` is the episode's last."""
        return not self.terms.is_match or rules.match_over(*self.scores[index + 1], self.target)

    def _replay(self, index: int, played: Round) -> list[rules.Position]:
        """The positions of `played` as round `index`. Raises RecordError if it breaks a rule."""
        _check_deck(played.deck, index, self.setup)
        p, beneath = dealing.lay_out_one(played.deck, (self.dealer + index) % 2, self.setup)
        positions = [p]
        for card in played.cards:
            _check_card(p, card, index, self.setup)
            p = rules.play(p, card, beneath[card], self.setup.variant)
            positions.append(p)
        return positions


def _check_card(p: rules.Position, card: int, index: int, setup: Setup) -> None:
    """Raise RecordError unless `card` may be played at the position `p` of round `index`."""
    name = card_name(card)  # also refuses a number that is no card
    if rules.round_over(p.tricks0, p.tricks1, setup.tricks):
        fault = f"the round had ended, at {p.tricks0}-{p.tricks1}"
    elif not has_card(rules.legal_cards(p, setup.variant), card):
        fault = (
            f"player {p.mover} cannot play {name}: {inputs.rule_against(p, card, setup.variant)}"
        )
    else:
        return
    where = f"round {index + 1}, trick {p.count // 2 + 1}"
    raise RecordError(f"{where}: {fault}", ("card", index, p.count))


def _check_deck(deck: tuple[int, ...], index: int, setup: Setup) -> None:
    """Raise RecordError unless the `deck` of round `index` has each of the game's cards once."""
    wanted = setup.cards.tolist()
    if sorted(deck) == wanted:
        return
    faults = {
        "repeats": [card for card in wanted if deck.count(card) > 1],
        "lacks": [card for card in wanted if card not in deck],
        "should not have": sorted(set(deck) - set(wanted)),
    }
    listed = " and ".join(f"{verb} {card_names(cards)}" for verb, cards in faults.items() if cards)
    message = f"round {index + 1}: the deck {listed}"
    if not deck:
        raise RecordError(message, ("round", index))
    # The error points at the first wrong card, or at the last card of a deck that is too short.
    wrong = (n for n, card in enumerate(deck) if card in deck[:n] or card not in wanted)
    raise RecordError(message, ("deck", index, next(wrong, len(deck) - 1)))


def seeded_round(seed: int, index: int, setup: Setup) -> tuple[Round, int]:
    """Round `index` as `env.reset(seed=seed)` deals it, and the first dealer drawn with it."""
    keys = dealing.stream_keys(np.array([seed], np.uint64))
    decks, dealers = dealing.draw(keys, np.array([index]), setup)
    return Round(tuple(decks[0].tolist())), int(dealers[0])


def seeded_record(seed: int, rounds: Iterable[Iterable[int]], setup: Setup, **terms: Any) -> Record:
    """The game of `env.reset(seed=seed)` in which the cards of `rounds` were played."""
    played = []
    for index, cards in enumerate(rounds):
        dealt, _ = seeded_round(seed, index, setup)
        played.append(Round(dealt.deck, tuple(cards)))
    _, dealer = seeded_round(seed, 0, setup)
    return Record(rounds=tuple(played), dealer=dealer, setup=setup, **terms)
