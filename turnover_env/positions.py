"""Positions without their history, for methods that try many cards. Using them loads numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turnover_env import rules
from turnover_env.cards import CARDS, NO_CARD, card_masks
from turnover_env.engine import inputs
from turnover_env.engine.games import Games
from turnover_env.errors import InputError, one_of
from turnover_env.options import Setup


class Children(NamedTuple):
    """Every way to play one card in N positions: M in all, ordered by parent and then by card."""

    parents: np.ndarray
    """int64 (M,): the index of the position in which each card was played."""
    cards: np.ndarray
    """int64 (M,): that card."""
    positions: "Positions"
    """The positions after it."""


class Turns(NamedTuple):
    """Every way to turn the uncovered cards of N positions: M in all, ordered by parent."""

    parents: np.ndarray
    """int64 (M,): the index of the position in which the cards were turned."""
    chances: np.ndarray
    """float64 (M,): the chance of each way. Those of one parent add up to 1."""
    positions: "Positions"
    """The positions afterwards."""


class Positions:
    """N positions of a round, with the cards of both hands. They come from `BatchEnv.positions()`.

    A face-down card has no identity here: playing leaves an uncovered card face down, and `turn`
    draws it by chance. Nothing changes a `Positions`. Indexing one copies the chosen positions, as
    for a numpy array (N,), and an index may repeat.
    """

    def __init__(self, fields: np.ndarray, setup: Setup) -> None:
        self.fields = fields  # int64 (F, N): a `rules.Position` for each game
        self.setup = setup

    def __len__(self) -> int:
        return self.fields.shape[1]

    def __getitem__(self, index: Any) -> "Positions":
        chosen = np.arange(len(self))[index].ravel()
        return Positions(self.fields.take(chosen, axis=1), self.setup)

    @property
    def player(self) -> np.ndarray:
        """int64 (N,): the seat that is to move."""
        return self._position.mover.copy()

    @property
    def is_leading(self) -> np.ndarray:
        """bool (N,): no card has been led to this trick yet."""
        return (self._position.count & 1) == 0

    @property
    def tricks(self) -> np.ndarray:
        """int64 (N, 2): each seat's tricks."""
        return np.stack([self._position.tricks0, self._position.tricks1], axis=1)

    @property
    def is_over(self) -> np.ndarray:
        """bool (N,): the round has ended."""
        return rules.round_over(self._position.tricks0, self._position.tricks1, self.setup.tricks)

    @property
    def must_turn(self) -> np.ndarray:
        """bool (N,): the trick has uncovered a card, so `turn` comes before the next lead."""
        p = self._position
        face_down = rules.face_down_cards(p, self.setup.deck)
        covering = p.tops & p.playable
        is_uncovered = np.bitwise_count(face_down) > np.bitwise_count(covering)
        return is_uncovered & self.is_leading & ~self.is_over

    def cards(self, seat: Any, place: str) -> np.ndarray:
        """The cards that a seat has in one place, as masks, int8 (N, 52).

        Args:
            seat: 0 or 1, or an array (N,) of them.
            place: "hand", "row", "covering" for row cards on a face-down card, or "played".
        """
        p = self._position
        places = {
            "hand": p.playable & p.hands,
            "row": p.playable & ~p.hands,
            "covering": p.playable & p.tops,
            "played": p.played,
        }
        one_of("place", place, places)
        own = rules.dealt_to(p, inputs.seats(seat, len(self)))
        return card_masks(own & places[place])

    def children(self, *, distinct: bool = False) -> Children:
        """The position after each legal card. A round that has ended has none.

        Args:
            distinct: Try only the lowest of cards that are equivalent: they have the same suit and
                kind of place, and no card still in play ranks between them.

        Raises:
            ValueError: A position `must_turn`.
        """
        from turnover_env.engine import position_kernels

        self._require_turned()
        parents, cards, fields = position_kernels.children(
            self.fields, self.setup.tricks, self.setup.variant, distinct
        )
        return Children(parents, cards, Positions(fields, self.setup))

    def play(self, cards: ArrayLike) -> "Positions":
        """The positions after `cards` (N,).

        Raises:
            ValueError: A card is not legal, a round has ended, or a position `must_turn`.
        """
        chosen = inputs.per_game("cards", cards, len(self))
        self._require_turned()
        p = self._position
        variant = self.setup.variant
        is_card = (chosen >= 0) & (chosen < CARDS)
        chosen = np.where(is_card, chosen, 0).astype(np.int64)
        breaks_rules = ((rules.legal_cards(p, variant) >> chosen) & 1) == 0
        refused = np.flatnonzero(~is_card | self.is_over | breaks_rules)
        if refused.size:
            raise InputError(f"the card for position {refused[0]} is not legal")
        return Positions(np.stack(rules.play(p, chosen, NO_CARD, variant)), self.setup)

    def turn(self, rng: np.random.Generator) -> "Positions":
        """The positions after each card that a finished trick uncovered is drawn from `rng`."""
        from turnover_env.engine import position_kernels

        return Positions(position_kernels.turn(self.fields, self.setup.deck, rng), self.setup)

    def turns(self) -> Turns:
        """Every result that `turn` can have, with its chance: up to 650 for each position.

        A position that has nothing to turn, or whose round has ended, is its own only result.
        """
        from turnover_env.engine.position_kernels import every_turn

        deck, length = self.setup.deck, self.setup.tricks
        # The waiting player's card is turned first, and then the mover's in each of the results.
        first_parents, first_chances, halfway = every_turn(self.fields, deck, length, 0)
        parents, chances, fields = every_turn(halfway, deck, length, 1)
        chances *= first_chances[parents]
        return Turns(first_parents[parents], chances, Positions(fields, self.setup))

    def shown(self) -> "Positions":
        """The positions with both hands laid face up, as row cards that cover nothing.

        Raises:
            ValueError: `follow` is "hand", under which that would change the legal cards.
        """
        if self.setup.variant & rules.HAND_FOLLOWS:
            raise InputError("with follow = hand, a hand cannot be shown as row cards")
        position = self._position._replace(hands=np.zeros(len(self), np.int64))
        return Positions(np.stack(position), self.setup)

    def _require_turned(self) -> None:
        if self.must_turn.any():
            raise InputError("a position has a card to turn: call turn() before the next lead")

    @property
    def _position(self) -> rules.Position:
        return rules.Position(*self.fields)


def positions_of(games: Games) -> Positions:
    """The positions of `games`. A card that a lead has uncovered loses its identity."""
    position = games.position._replace(uncovered=np.zeros(len(games), np.int64))
    return Positions(np.stack(position), games.setup)
