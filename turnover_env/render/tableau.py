"""Where the cards lie on the table, as one seat may see them."""

from collections.abc import Sequence
from typing import NamedTuple

from turnover_env import rules
from turnover_env.cards import NO_CARD
from turnover_env.size import Size

HIDDEN = NO_CARD  # a card whose face the viewer may not see


class Pile(NamedTuple):
    up: int | None
    down: int | None  # a card or HIDDEN while one lies face down


class Side(NamedTuple):
    piles: list[Pile]  # in the order dealt
    hand: list[int]  # cards or HIDDEN


def tableau(
    deck: Sequence[int], p: rules.Position, size: Size, viewer: int, *, reveal: bool
) -> list[Side]:
    """Each seat's cards at `p`. Only `reveal` shows a card that `viewer` has not seen."""
    sides = []
    for seat in (0, 1):
        cards = deck[seat == p.dealer :: 2]
        downs, ups, hand = cards[: size.piles], cards[size.piles :], cards[2 * size.piles :]
        piles = []
        for down, up in zip(downs, ups, strict=False):
            showing = next((card for card in (up, down) if p.playable >> card & 1), None)
            is_turned = (p.playable | p.played) >> down & 1
            piles.append(Pile(showing, None if is_turned else down if reveal else HIDDEN))
        held = sorted(card for card in hand if p.playable >> card & 1)
        sides.append(Side(piles, held if reveal or seat == viewer else [HIDDEN] * len(held)))
    return sides
