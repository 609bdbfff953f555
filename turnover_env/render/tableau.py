"""Where the cards lie on the table, as one seat may see them."""

from collections.abc import Sequence
from typing import NamedTuple

from turnover_env import rules
from turnover_env.cards import NO_CARD, has_card
from turnover_env.options import Setup

HIDDEN = NO_CARD  # a card whose face the viewer may not see


class Pile(NamedTuple):
    """One place in a row."""

    up: int | None  # the face-up card, if there is one
    down: int | None  # a card or HIDDEN while one lies face down


class Side(NamedTuple):
    """One player's cards."""

    piles: list[Pile]  # in the order dealt
    hand: list[int]  # cards or HIDDEN


def tableau(
    deck: Sequence[int], p: rules.Position, setup: Setup, viewer: int, *, reveal: bool
) -> list[Side]:
    """Each seat's cards at `p`. Only `reveal` shows a card that `viewer` has not seen."""
    sides = []
    for seat in (0, 1):
        # The cards are dealt in turn, and the non-dealer gets the first.
        first = 1 if seat == p.dealer else 0
        cards = deck[first::2]
        bottoms = cards[: setup.piles]
        tops = cards[setup.piles : 2 * setup.piles]
        piles = [_pile(p, top, bottom, reveal) for top, bottom in zip(tops, bottoms, strict=True)]
        hand = sorted(card for card in cards[2 * setup.piles :] if has_card(p.playable, card))
        if seat != viewer and not reveal:
            hand = [HIDDEN] * len(hand)
        sides.append(Side(piles, hand))
    return sides


def _pile(p: rules.Position, top: int, bottom: int, reveal: bool) -> Pile:
    """What is left at `p` of the pile that was dealt as `top` on `bottom`."""
    up = next((card for card in (top, bottom) if has_card(p.playable, card)), None)
    if has_card(p.playable | p.played, bottom):
        return Pile(up, None)
    return Pile(up, bottom if reveal else HIDDEN)
