"""A game as its decks and the cards played. `record_text` reads and writes the file format."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from turnover_env import rules
from turnover_env.cards import card_name
from turnover_env.engine import dealing, inputs
from turnover_env.engine.game import Game
from turnover_env.errors import InputError, integer
from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size


@dataclass(frozen=True)
class Round:
    """One round: its deck in the order of dealing, and the cards played so far."""

    deck: tuple[int, ...]
    cards: tuple[int, ...] = ()  # in the order of play


@dataclass(frozen=True, kw_only=True)
class Record:
    """A legal game, as its decks and the cards played. The last round may be unfinished.

    Attributes:
        rounds: Each round's `deck` and the `cards` played in it.
        dealer: The seat that dealt first.
        players: The names of seats 0 and 1.
        episode: "match" or "round".
        target: Points that end a match.
        stake: What each player bets on a round, or None if the game was not for money.
        size: The size of the game.
        notes: Comments, which are saved with the record.

    Raises:
        ValueError: A deck, a card or an option breaks the rules. The message says where.
    """

    rounds: tuple[Round, ...]
    dealer: int
    players: tuple[str, str] = ("player_0", "player_1")
    episode: str = "match"
    target: int = 100
    stake: float | None = None
    size: Size = FULL
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        integer("the first dealer", self.dealer, 0, 1)
        if not self.rounds:
            raise InputError("a record needs at least one round")
        _ = self.terms, self.positions
        for index in range(1, len(self.rounds)):
            if not self.is_finished(index - 1):
                raise InputError(f"round {index} is unfinished, but round {index + 1} follows it")
            if self._ends_after(index - 1):
                raise InputError(f"the game ended with round {index}, but another follows it")

    def env_options(self) -> dict[str, Any]:
        """The options of an env that plays this kind of game."""
        money = {} if self.stake is None else {"reward": "stake", "stake": self.stake}
        return {"episode": self.episode, "target": self.target, **money, **asdict(self.size)}

    def reset_options(self) -> dict[str, Any]:
        """The `options` of a reset that deals this game."""
        return {"dealer": self.dealer, "decks": [list(played.deck) for played in self.rounds]}

    @cached_property
    def terms(self) -> GameOptions:
        """The game's checked options."""
        return GameOptions(**self.env_options())

    @cached_property
    def positions(self) -> list[list[rules.Position]]:
        """For each round, the position after the deal and after each card."""
        return [self._replay(index) for index in range(len(self.rounds))]

    @cached_property
    def scores(self) -> list[tuple[int, int]]:
        """The scores before each round, and then after the last if that is finished."""
        scores = [(0, 0)]
        for index, (*_, p) in enumerate(self.positions):
            if self.is_finished(index):
                scores.append((scores[-1][0] + p.tricks0, scores[-1][1] + p.tricks1))
        return scores

    @property
    def is_over(self) -> bool:
        """Whether the episode was played to its end."""
        return self.is_finished(-1) and self._ends_after(len(self.rounds) - 1)

    def is_finished(self, index: int) -> bool:
        """Whether round `index`, counted from 0, was played to its end."""
        p = self.positions[index][-1]
        return rules.round_over(p.tricks0, p.tricks1, self.size.tricks)

    def game_at(self, index: int, count: int) -> Game:
        """The engine's game after `count` cards of round `index`, counted from 0.

        `count` must leave that round unfinished.
        """
        game, played = Game(self.terms), self.rounds[index]
        start = {"dealer": (self.dealer + index) % 2, "scores": self.scores[index]}
        game.reset(0, {**start, "decks": [played.deck]})
        for card in played.cards[:count]:
            game.play(card)
        return game

    def cut(self, index: int, count: int | None = None) -> "Record":
        """The record up to `count` cards of round `index`; with None, up to that round's last."""
        last = Round(self.rounds[index].deck, self.rounds[index].cards[:count])
        return replace(self, rounds=(*self.rounds[:index], last))

    def with_card(self, card: int) -> "Record":
        """The record with `card` added to its last round.

        Raises:
            ValueError: The card is illegal, or the round has ended.
        """
        *earlier, last = self.rounds
        return replace(self, rounds=(*earlier, Round(last.deck, (*last.cards, card))))

    def _ends_after(self, index: int) -> bool:
        return not self.terms.is_match or rules.match_over(*self.scores[index + 1], self.target)

    def _replay(self, index: int) -> list[rules.Position]:
        deck, cards = self.rounds[index].deck, self.rounds[index].cards
        if fault := _deck_fault(deck, self.size):
            raise InputError(f"round {index + 1}: {fault}")
        p, beneath = dealing.lay_out_one(deck, (self.dealer + index) % 2, self.size)
        positions = [p]
        for card in cards:
            where, name = f"round {index + 1}, trick {p.count // 2 + 1}", card_name(card)
            if rules.round_over(p.tricks0, p.tricks1, self.size.tricks):
                raise InputError(f"{where}: the round had ended, at {p.tricks0}-{p.tricks1}")
            if not rules.legal_cards(p) >> card & 1:
                rule = inputs.rule_against(p, card)
                raise InputError(f"{where}: player {p.mover} cannot play {name}: {rule}")
            positions.append(p := rules.play(p, card, beneath[card]))
        return positions


def _deck_fault(deck: tuple[int, ...], size: Size) -> str:
    wanted = size.cards.tolist()
    if sorted(deck) == wanted:
        return ""
    faults = {
        "repeats": [card for card in wanted if deck.count(card) > 1],
        "lacks": [card for card in wanted if card not in deck],
        "should not have": sorted(set(deck) - set(wanted)),
    }
    listed = (
        f"{verb} {' '.join(map(card_name, cards))}" for verb, cards in faults.items() if cards
    )
    return f"the deck {' and '.join(listed)}"


def seeded_round(seed: int, index: int, size: Size) -> tuple[Round, int]:
    """Round `index` as `env.reset(seed=seed)` deals it, and the first dealer drawn with it."""
    keys = dealing.stream_keys(np.array([seed], np.uint64))
    decks, dealers = dealing.draw(keys, np.array([index]), size)
    return Round(tuple(decks[0].tolist())), int(dealers[0])


def seeded_record(seed: int, rounds: Iterable[Iterable[int]], size: Size, **terms: Any) -> Record:
    """The game of `env.reset(seed=seed)` in which the cards of `rounds` were played."""
    played = tuple(
        Round(seeded_round(seed, index, size)[0].deck, tuple(cards))
        for index, cards in enumerate(rounds)
    )
    return Record(rounds=played, dealer=seeded_round(seed, 0, size)[1], size=size, **terms)
