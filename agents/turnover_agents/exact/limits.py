"""Which games are small enough for exact answers."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from turnover_env import rules
from turnover_env.cards import SUITS
from turnover_env.engine.games import Games
from turnover_env.errors import InputError
from turnover_env.size import Size

MAX_INFOSETS = 300_000_000
MAX_ENDINGS = 5_000_000  # which take about 1 GB
_SAMPLES = 4096


def is_quick(size: Size) -> bool:
    """Whether an exact answer takes only seconds, so that a run can measure it as it trains."""
    return len(size.cards) <= 8


class Estimate(NamedTuple):
    infosets: float  # the information states with a choice, in the whole game
    endings: float  # the complete histories for one pair of face-up rows, which are in memory


@cache
def estimate(size: Size) -> Estimate:
    """The size of a game's tree, by Knuth's estimate from random rounds.

    A history stands for as many as its chance implies. An information state is shared by all the
    histories that differ only in where the unseen cards lie.
    """
    rng, games = np.random.default_rng(0), Games.empty(_SAMPLES, size)
    decks = rng.permuted(np.tile(size.cards, (_SAMPLES, 1)), axis=1)
    games.deal(np.arange(_SAMPLES), decks, np.ones(_SAMPLES, np.int64))
    factorial = np.array([float(math.factorial(n)) for n in range(len(size.cards) + 1)])
    deals = factorial[-1] / (factorial[size.piles] * factorial[size.hand_cards]) ** 2
    histories, total = np.full(_SAMPLES, deals), 0.0
    while games.live.any():
        p, masks = games.position, games.legal()[1]
        hand = p.playable & p.hands & ~p.owned
        candidates = hand | (face_down := size.deck & ~(p.playable | p.played))
        for suit in range(SUITS):
            candidates &= ~(rules.suit_cards(suit) * (p.voids >> SUITS * (1 - p.mover) + suit & 1))
        n, k, down = (np.bitwise_count(cards) for cards in (candidates, hand, face_down))
        alike = factorial[n] / factorial[k] / factorial[n - k] * factorial[down]
        total += np.mean(histories / alike * (masks.sum(axis=1) > 1))
        histories *= masks.sum(axis=1).clip(min=1)
        games.play((masks * (1 + rng.random(masks.shape))).argmax(axis=1))
        games.live[games.round_over()] = 0
    cards = len(size.cards)
    subgames = math.comb(cards, size.piles) * math.comb(cards - size.piles, size.piles)
    return Estimate(total, float(histories.mean()) / subgames)


def require_small(size: Size) -> None:
    """Raises an InputError that gives the count, if the game is past the limit."""
    if is_quick(size):
        return
    infosets, endings = estimate(size)
    for count, limit, what in (
        (infosets, MAX_INFOSETS, "information states"),
        (endings, MAX_ENDINGS, "ways to play from one pair of rows"),
    ):
        if count > limit:
            raise InputError(
                f"a game of {size} has about {count:.0e} {what}, and exact answers are for up to "
                f"{limit:.0e}: try suits=4, ranks=2, piles=1, hand_cards=2"
            )
