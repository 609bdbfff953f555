"""A position as a player at the table knows it, without the order of the earlier plays."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS, SUIT_NAMES, SUITS, card_name
from turnover_env.engine import inputs
from turnover_env.engine.games import Games
from turnover_env.errors import InputError, integer
from turnover_env.options import GameOptions
from turnover_env.records.spelling import card_names
from turnover_env.size import Size


@dataclass(frozen=True, kw_only=True)
class Side:
    """What both players know of one player's cards."""

    row: tuple[int, ...]  # face up
    covering: frozenset[int]  # those of `row` that lie on a face-down card
    hand_size: int
    voids: frozenset[int]  # the suits that the hand is known to lack
    tricks: int


@dataclass(frozen=True, kw_only=True)
class TypedPosition:
    """The player to move has `hand` and the side `own`. None stands for what was not given."""

    hand: tuple[int, ...]
    own: Side
    opponent: Side
    led: int | None
    led_covers: bool  # the card led lay on a face-down card
    played: Sequence[int] | None
    unseen: Sequence[int] | None
    is_dealer: bool | None
    scores: tuple[int, int] | None  # None in a single round
    target: int
    size: Size

    def observation(self) -> np.ndarray:
        """The mover's observation (D,). Raises InputError if the position is impossible."""
        self._check_places()
        self._check_counts()
        self._check_voids()
        games = Games.empty(1, self.size)
        games.fields[:, 0] = self._with_history(games.times[0])
        if self.scores is not None:
            game = GameOptions(target=self.target, **asdict(self.size))
            games.score[0] = inputs.starting_scores(self.scores, game)
            games.target[0] = game.target
        return games.observe()[0]

    @property
    def _trick_count(self) -> int:
        return self.own.tricks + self.opponent.tricks

    @property
    def _leads(self) -> tuple[int, ...]:
        return () if self.led is None else (self.led,)

    @cached_property
    def _places(self) -> dict[str, Sequence[int]]:
        """The cards under each heading. Those not listed are unseen, or else played."""
        places: dict[str, Sequence[int]] = {
            "Hand": self.hand,
            "Row": self.own.row,
            "Opponent row": self.opponent.row,
            "Led": self._leads,
            "Played": [card for card in self.played or () if card != self.led],
            "Unseen": self.unseen or (),
        }
        if self.played is None or self.unseen is None:
            listed = {card for cards in places.values() for card in cards}
            rest = [card for card in self.size.cards.tolist() if card not in listed]
            places["Unseen" if self.unseen is None else "Played"] = rest
        return places

    def _check_places(self) -> None:
        found: dict[int, str] = {}
        for place, cards in self._places.items():
            for card in cards:
                if card in found:
                    where = (
                        f"twice in {place}"
                        if found[card] == place
                        else f"in both {found[card]} and {place}"
                    )
                    raise InputError(f"{card_name(card)} is {where}")
                if not self.size.deck >> card & 1:
                    raise InputError(f"{card_name(card)} is not in a game of {self.size}")
                found[card] = place
        if missing := [card for card in self.size.cards.tolist() if card not in found]:
            raise InputError(f"Played or Unseen must also have {card_names(missing)}")

    def _check_counts(self) -> None:
        size, tricks, own, other = self.size, self._trick_count, self.own, self.opponent
        if max(own.tricks, other.tricks) >= rules.majority(size.tricks) or tricks >= size.tricks:
            raise InputError(f"the round is over at {own.tricks}-{other.tricks} in tricks")
        if tricks and not (own if self.led is None else other).tricks:
            leader = "you lead, but have" if self.led is None else "the opponent led, but has"
            raise InputError(f"{leader} won no trick")
        if (played := len(self._places["Played"])) != 2 * tricks:
            raise InputError(
                f"{tricks} tricks take {2 * tricks} cards, but {played} have been played: "
                "check Tricks, and Played or Unseen"
            )
        # The card led came from a pile if it covered another, or if the hand is still complete.
        led_piles = self.led_covers or bool(self._leads and other.hand_size == size.hand_cards)
        for whose, side, piles, led in (
            ("your", own, len(own.row), 0),
            (
                "the opponent's",
                other,
                len(other.row) + led_piles,
                len(self._leads) + self.led_covers,
            ),
        ):
            integer(f"the number of cards in {whose} hand", side.hand_size, 0, size.hand_cards)
            if piles > size.piles:
                raise InputError(f"{whose} cards need {piles} piles, and a row has {size.piles}")
            left = side.hand_size + len(side.row) + len(side.covering) + led
            if left != size.tricks - tricks:
                raise InputError(
                    f"{whose} side has {left} cards, but must have {size.tricks - tricks} after "
                    f"{tricks} tricks. A card with a * counts as two, with the one under it"
                )

    def _check_voids(self) -> None:
        # These cards were playable from the start, so their owner could have followed with them.
        led = self._leads if self.led_covers else ()
        sides = (
            ("you", self.own, self.hand, self.own.covering),
            ("the opponent", self.opponent, (), (*led, *self.opponent.covering)),
        )
        for who, side, hand, row in sides:
            for card in *hand, *(row if self.size.follow == "playable" else ()):
                if (suit := rules.suit_of(card)) in side.voids:
                    raise InputError(
                        f"{who} cannot have {card_name(card)} after failing to follow "
                        f"{SUIT_NAMES[suit]}"
                    )
        unseen = self._places["Unseen"]
        if (
            sum(rules.suit_of(c) not in self.opponent.voids for c in unseen)
            < self.opponent.hand_size
        ):
            raise InputError(
                f"the opponent's voids leave too few of {card_names(unseen)} for its hand"
            )

    def _dealer(self) -> int:
        """The dealer's seat. The mover has seat 0."""
        if not self._trick_count:
            if self.is_dealer is not None and self.is_dealer != bool(self._leads):
                raise InputError("the non-dealer leads the first trick: check Dealer and Led")
            return 1 - len(self._leads)
        if self.is_dealer is None and self.scores is not None:
            raise InputError(
                "a position in a match needs a line 'Dealer: me' or 'Dealer: opponent'"
            )
        return 0 if self.is_dealer else 1

    def _with_history(self, times: np.ndarray) -> rules.Position:
        """The position after an arbitrary order of play, whose `times` (104,) are filled in.

        Each player has played its covering cards first, then turned cards, and then hand cards.
        """
        tricks, played, unseen = self._trick_count, self._places["Played"], self._places["Unseen"]
        secret = _as_set(unseen[: self.opponent.hand_size])
        hands, tops = _as_set(self.hand) | secret, 0
        for seat, side in enumerate((self.own, self.opponent)):
            plays = list(played[seat::2])
            times[plays] = 2 * np.arange(tricks) + 1 + seat
            covers = self.led_covers and seat == 1
            uncovered = self.size.piles - len(side.covering) - covers
            tops |= _as_set([*plays[:uncovered], *side.covering, *self._leads * covers])
            rest = plays[uncovered:] + list(self._leads if seat and not covers else ())
            split = len(rest) - (self.size.hand_cards - side.hand_size)
            hands |= _as_set(rest[split:])
            turned = [*rest[:split], *(card for card in side.row if card not in side.covering)]
            times[[CARDS + card for card in turned]] = 2 * np.arange(len(turned)) + 2
        times[list(self._leads)] = 2 * tricks + 1
        return rules.Position(
            dealer=self._dealer(),
            hands=hands,
            tops=tops,
            mover=0,
            owned=_as_set([*self.hand, *self.own.row, *played[::2]]),
            playable=_as_set([*self.hand, *self.own.row, *self.opponent.row]) | secret,
            played=_as_set([*played, *self._leads]),
            count=2 * tricks + len(self._leads),
            last=self.led or 0,
            uncovered=_as_set(unseen[-1:]) * self.led_covers,
            voids=_as_set(self.own.voids) | _as_set(self.opponent.voids) << SUITS,
            tricks0=self.own.tricks,
            tricks1=self.opponent.tricks,
        )


def _as_set(members: Iterable[int]) -> int:
    return sum(1 << member for member in members)
