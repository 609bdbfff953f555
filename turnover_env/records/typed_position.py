"""A position as a player at the table knows it, without the order of the earlier plays."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS, SUIT_NAMES, SUITS, as_set, card_name, card_names, has_card
from turnover_env.engine import inputs
from turnover_env.engine.games import Games
from turnover_env.errors import InputError, integer
from turnover_env.options import GameOptions, Setup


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
    setup: Setup

    def observation(self) -> np.ndarray:
        """The mover's observation (D,). Raises InputError if the position is impossible."""
        self._check_places()
        self._check_tricks()
        self._check_sides()
        self._check_voids()
        games = Games.empty(1, self.setup)
        games.fields[:, 0] = self._with_history(games.times[0])
        if self.scores is not None:
            game = GameOptions(target=self.target, **asdict(self.setup))
            games.score[0] = inputs.starting_scores(self.scores, game)
            games.target[0] = game.target
        return games.observe()[0]

    @property
    def _trick_count(self) -> int:
        return self.own.tricks + self.opponent.tricks

    @property
    def _leads(self) -> tuple[int, ...]:
        """The card led, as a tuple that is empty before the lead."""
        return () if self.led is None else (self.led,)

    @cached_property
    def _places(self) -> dict[str, Sequence[int]]:
        """The cards under each heading.

        The cards that were not listed are unseen, or they are played if `unseen` was given.
        """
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
            rest = [card for card in self.setup.cards.tolist() if card not in listed]
            places["Unseen" if self.unseen is None else "Played"] = rest
        return places

    def _check_places(self) -> None:
        """Check that each card of the game is in exactly one place."""
        found: dict[int, str] = {}
        for place, cards in self._places.items():
            for card in cards:
                if found.get(card) == place:
                    raise InputError(f"{card_name(card)} is twice in {place}")
                if card in found:
                    raise InputError(f"{card_name(card)} is in both {found[card]} and {place}")
                if not has_card(self.setup.deck, card):
                    raise InputError(f"{card_name(card)} is not in a game of {self.setup}")
                found[card] = place
        missing = [card for card in self.setup.cards.tolist() if card not in found]
        if missing:
            raise InputError(f"Played or Unseen must also have {card_names(missing)}")

    def _check_tricks(self) -> None:
        """Check that the tricks fit an unfinished round, its leader and the cards played."""
        own, other = self.own.tricks, self.opponent.tricks
        tricks = self._trick_count
        if max(own, other) >= rules.majority(self.setup.tricks) or tricks >= self.setup.tricks:
            raise InputError(f"the round is over at {own}-{other} in tricks")
        # After the first trick, the leader is the winner of the last one.
        if tricks and self.led is None and not own:
            raise InputError("you lead, but have won no trick")
        if tricks and self.led is not None and not other:
            raise InputError("the opponent led, but has won no trick")
        played = len(self._places["Played"])
        if played != 2 * tricks:
            raise InputError(
                f"{tricks} tricks take {2 * tricks} cards, but {played} have been played: "
                "check Tricks, and Played or Unseen"
            )

    def _check_sides(self) -> None:
        """Check that each player has as many cards as the tricks so far leave."""
        self._check_side("your", self.own, piles=len(self.own.row), in_trick=0)
        piles = len(self.opponent.row)
        in_trick = 0
        if self.led is not None:
            in_trick = 2 if self.led_covers else 1
            # The card led came from a pile if it covered another, or if the hand is still complete.
            if self.led_covers or self.opponent.hand_size == self.setup.hand_cards:
                piles += 1
        self._check_side("the opponent's", self.opponent, piles=piles, in_trick=in_trick)

    def _check_side(self, whose: str, side: Side, *, piles: int, in_trick: int) -> None:
        """Check a side with `piles` piles. `in_trick` counts its lead and the card under it."""
        setup = self.setup
        integer(f"the number of cards in {whose} hand", side.hand_size, 0, setup.hand_cards)
        if piles > setup.piles:
            raise InputError(f"{whose} cards need {piles} piles, and a row has {setup.piles}")
        cards = side.hand_size + len(side.row) + len(side.covering) + in_trick
        expected = setup.tricks - self._trick_count
        if cards != expected:
            raise InputError(
                f"{whose} side has {cards} cards, but must have {expected} after "
                f"{self._trick_count} tricks. A card with a * counts as two, with the one under it"
            )

    def _check_voids(self) -> None:
        """Check that no player holds a card with which it would have had to follow suit."""
        # Hand cards and covering cards have been playable since the deal.
        own_cards = list(self.hand)
        opponent_cards: list[int] = []
        if self.setup.follow == "playable":
            own_cards += self.own.covering
            if self.led_covers:
                opponent_cards += self._leads
            opponent_cards += self.opponent.covering
        _check_void_suits("you", own_cards, self.own.voids)
        _check_void_suits("the opponent", opponent_cards, self.opponent.voids)

        unseen = self._places["Unseen"]
        possible = [card for card in unseen if rules.suit_of(card) not in self.opponent.voids]
        if len(possible) < self.opponent.hand_size:
            raise InputError(
                f"the opponent's voids leave too few of {card_names(unseen)} for its hand"
            )

    def _dealer(self) -> int:
        """The dealer's seat. The mover has seat 0."""
        if not self._trick_count:
            mover_dealt = self.led is not None
            if self.is_dealer is not None and self.is_dealer != mover_dealt:
                raise InputError("the non-dealer leads the first trick: check Dealer and Led")
            return 0 if mover_dealt else 1
        if self.is_dealer is None and self.scores is not None:
            raise InputError(
                "a position in a match needs a line 'Dealer: me' or 'Dealer: opponent'"
            )
        return 0 if self.is_dealer else 1

    def _with_history(self, times: np.ndarray) -> rules.Position:
        """The position after an arbitrary order of play, whose `times` (104,) are filled in."""
        played = self._places["Played"]
        unseen = self._places["Unseen"]
        # The mover cannot see the opponent's hand or an uncovered card, so any unseen ones will do.
        opponent_hand = as_set(unseen[: self.opponent.hand_size])
        uncovered = as_set(unseen[-1:]) if self.led_covers else 0
        own_tops, own_from_hand = self._invent_plays(0, times)
        opponent_tops, opponent_from_hand = self._invent_plays(1, times)
        count = 2 * self._trick_count + len(self._leads)
        if self.led is not None:
            times[self.led] = count
        return rules.Position(
            dealer=self._dealer(),
            hands=as_set([*self.hand, *own_from_hand, *opponent_from_hand]) | opponent_hand,
            tops=as_set([*own_tops, *opponent_tops]),
            mover=0,
            owned=as_set([*self.hand, *self.own.row, *played[::2]]),
            playable=as_set([*self.hand, *self.own.row, *self.opponent.row]) | opponent_hand,
            played=as_set([*played, *self._leads]),
            count=count,
            last=self.led or 0,
            uncovered=uncovered,
            voids=as_set(self.own.voids) | (as_set(self.opponent.voids) << SUITS),
            tricks0=self.own.tricks,
            tricks1=self.opponent.tricks,
        )

    def _invent_plays(self, seat: int, times: np.ndarray) -> tuple[list[int], list[int]]:
        """Give `seat` every second played card, and write its cards' `times` (104,).

        It has played its covering cards first, then turned cards, and then hand cards.

        Returns:
            The cards that it was dealt face up, and those that it has played from its hand.
        """
        side = self.opponent if seat else self.own
        plays = list(self._places["Played"][seat::2])
        times[plays] = 2 * np.arange(self._trick_count) + 1 + seat

        lead = list(self._leads) if seat else []
        covering_lead = lead if self.led_covers else []
        other_lead = [] if self.led_covers else lead
        tops_played = self.setup.piles - len(side.covering) - len(covering_lead)
        tops = [*plays[:tops_played], *side.covering, *covering_lead]

        later_plays = plays[tops_played:] + other_lead
        first_from_hand = len(later_plays) - (self.setup.hand_cards - side.hand_size)
        turned = later_plays[:first_from_hand]
        turned += [card for card in side.row if card not in side.covering]
        times[[CARDS + card for card in turned]] = 2 * np.arange(len(turned)) + 2
        return tops, later_plays[first_from_hand:]


def _check_void_suits(who: str, cards: Sequence[int], voids: frozenset[int]) -> None:
    """Raise InputError if one of the `cards` of the player `who` has a suit in `voids`."""
    impossible = [card for card in cards if rules.suit_of(card) in voids]
    if impossible:
        card = impossible[0]
        suit = SUIT_NAMES[rules.suit_of(card)]
        raise InputError(f"{who} cannot have {card_name(card)} after failing to follow {suit}")
