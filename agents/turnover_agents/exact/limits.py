"""Which games are small enough for exact answers."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from turnover_env import rules
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games
from turnover_env.errors import InputError
from turnover_env.options import Setup

MAX_INFOSETS = 300_000_000
MAX_ENDINGS = 5_000_000  # A tree with this many takes about 1 GB.
_SAMPLES = 4096  # random rounds for an estimate
_FACTORIALS = np.array([float(math.factorial(n)) for n in range(CARDS + 1)])


def is_quick(setup: Setup) -> bool:
    """Whether an exact answer takes only seconds, so that a run can measure it as it trains."""
    return len(setup.cards) <= 8


class Estimate(NamedTuple):
    """The size of a game's tree."""

    infosets: float  # the information states with a choice, in the whole game
    endings: float  # the complete histories of one subgame, all of which must fit in memory


@cache
def estimate(setup: Setup) -> Estimate:
    """The size of a game's tree, by Knuth's estimator from random rounds.

    A history that random play reaches with probability p counts as 1 / p histories. Dividing by the
    number of histories that the mover cannot tell apart gives a count of information states.
    """
    rng = np.random.default_rng(0)
    games = Games.empty(_SAMPLES, setup)
    decks = rng.permuted(np.tile(setup.cards, (_SAMPLES, 1)), axis=1)
    games.deal(np.arange(_SAMPLES), decks, np.ones(_SAMPLES, np.int64))

    # The order of the cards within a face-up row or within a hand does not matter.
    cards = len(setup.cards)
    deals = _FACTORIALS[cards] / (_FACTORIALS[setup.piles] * _FACTORIALS[setup.hand_cards]) ** 2
    histories = np.full(_SAMPLES, deals)
    infosets = 0.0
    while games.live.any():
        _, masks = games.legal()
        choices = masks.sum(axis=1)
        infosets += np.mean(histories / _hidden_layouts(games.position, setup) * (choices > 1))
        histories *= choices.clip(min=1)
        random_cards = (masks * (1 + rng.random(masks.shape))).argmax(axis=1)
        games.play(random_cards)
        games.live[games.round_over()] = 0
    subgames = math.comb(cards, setup.piles) * math.comb(cards - setup.piles, setup.piles)
    return Estimate(infosets, float(histories.mean()) / subgames)


def _hidden_layouts(p: rules.Position, setup: Setup) -> np.ndarray:
    """The number of ways (N,) to lay out the cards that the mover cannot see."""
    other_hand = p.playable & p.hands & ~p.owned
    face_down = setup.deck & ~(p.playable | p.played)
    may_be_in_hand = (other_hand | face_down) & ~rules.void_cards(p.voids, 1 - p.mover)
    candidates, hand_size = np.bitwise_count(may_be_in_hand), np.bitwise_count(other_hand)
    hands = _FACTORIALS[candidates] / _FACTORIALS[hand_size] / _FACTORIALS[candidates - hand_size]
    return hands * _FACTORIALS[np.bitwise_count(face_down)]


def require_small(setup: Setup) -> None:
    """Raises an InputError that gives the count, if the game is past a limit."""
    if is_quick(setup):
        return
    infosets, endings = estimate(setup)
    if infosets > MAX_INFOSETS:
        raise _too_large(setup, infosets, "information states", MAX_INFOSETS)
    if endings > MAX_ENDINGS:
        raise _too_large(setup, endings, "ways to play from one pair of rows", MAX_ENDINGS)


def _too_large(setup: Setup, count: float, what: str, limit: int) -> InputError:
    return InputError(
        f"a game of {setup} has about {count:.0e} {what}, and exact answers are for up to "
        f"{limit:.0e}: try suits=4, ranks=2, piles=1, hand_cards=2"
    )
