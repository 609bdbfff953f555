"""How likely each possible hand of the opponent is, given how the opponent has played."""

import numpy as np

from turnover_agents.search.model import Model
from turnover_env import rules
from turnover_env.cards import ALL_CARDS, CARDS
from turnover_env.engine.bits import lowest, size
from turnover_env.engine.games import FIELDS, Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import any_hand, read
from turnover_env.engine.numba_kernels import position_at
from turnover_env.engine.sampling import sample_worlds
from turnover_env.observation import TIMES

ALL_HANDS = 325  # the most hands of two cards that the opponent could have
_RECENT_PLAYS = 6  # how many of the opponent's latest plays are used
_SMOOTHING = 0.05  # added to each play's probability, since the opponent may differ from the model


@compiled
def possible_hands(observation: np.ndarray) -> np.ndarray:
    """Every possible hand of the opponent, as sets, int64 (K,)."""
    known = read(observation, np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8))
    hands = [0]
    for _ in range(known.secret_size):
        # Adding only cards below those held makes each set once.
        hands = [
            hand | 1 << card
            for hand in hands
            for card in range(lowest(hand | 1 << CARDS))
            if known.maybe_secret >> card & 1
        ]
    return np.array(hands)


@compiled
def _replay(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    variant: int,
    with_leads: bool,
    latest: int,
) -> np.ndarray:
    """Seat 1's latest choices in each game, as rows of (game, card, the position's fields)."""
    found, size = np.empty((len(times) * latest, 2 + FIELDS), np.int64), 0
    order = np.zeros(256, np.int64)  # by time, for any time that a byte can hold
    for game in range(len(times)):
        now = position_at(fields, game)
        for card in range(CARDS):
            order[times[game, card]] = card
        non_dealer_cards = now.owned ^ ALL_CARDS * (now.mover == now.dealer)
        p, choices = rules.opening(now.dealer, non_dealer_cards, now.hands, now.tops), 0
        for card in order[1 : now.count + 1]:
            # Forced plays count too: under another hand they would not have been forced.
            if p.mover == 1 and (with_leads or p.count & 1):
                row = found[size + choices % latest]
                row[0], row[1] = game, card
                for index in range(FIELDS):
                    row[2 + index] = p[index]
                choices += 1
            p = rules.play(p, card, np.int64(beneath[game, card]), variant)
        size += min(choices, latest)
    return found[:size]


def past_choices(
    worlds: Games, *, with_leads: bool = True, latest: int = _RECENT_PLAYS
) -> tuple[np.ndarray, np.ndarray, Games]:
    """Seat 1's latest plays: the world's index (P,), the card (P,) and the game before each."""
    found = _replay(
        worlds.fields, worlds.beneath, worlds.times, worlds.size.variant, with_leads, latest
    )
    then = worlds.take(found[:, 0])
    then.fields[:] = found[:, 2:].T
    then.times[then.times > then.position.count[:, None]] = 0
    return found[:, 0], found[:, 1], then


@compiled
def _some_hands(
    rows: np.ndarray, limit: int, may_repeat: bool | None, rng: np.random.Generator
) -> tuple[np.ndarray, ...]:
    """Up to `limit` possible hands (N, limit) for each of `rows`, and how many there are (N,).

    `may_repeat` is True or None. With None, numba does not compile the code for repeating.
    """
    chosen, counts = np.empty((len(rows), limit), np.int64), np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        known, ways = read(rows[row], np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)), 1
        for held in range(known.secret_size):
            ways = ways * (size(known.maybe_secret) - held) // (held + 1)
        if ways > ALL_HANDS:  # only with more than two hand cards
            hands = np.empty(limit, np.int64)
            for index in range(limit):
                hands[index] = any_hand(known, rng)
        else:
            hands = possible_hands(rows[row])
        is_many = len(hands) > limit and known.secret_size <= rules.HAND_CARDS
        if may_repeat is not None and is_many:
            hands = _spread_hands(hands, limit, rng)
        counts[row] = min(len(hands), limit)
        for index in range(counts[row]):
            other = index + int(rng.random() * (len(hands) - index))
            chosen[row, index], hands[other] = hands[other], hands[index]
        chosen[row, counts[row] :] = chosen[row, 0]
    return chosen, counts


@compiled
def _spread_hands(hands: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` uniform draws from all possible `hands`, which cover the cards evenly.

    Such a sample has the error of two or three times as many independent draws.
    """
    union, held = 0, size(hands[0])
    for hand in hands:
        union |= hand
    cards = np.array([card for card in range(CARDS) if union >> card & 1])
    drawn, at_once = np.zeros(count, np.int64), len(cards) // held
    for first in range(0, count, at_once):
        dealt, offset = min(at_once, count - first) * held, rng.random()
        places = np.arange(dealt) // held
        for index in range(dealt):  # evenly spaced cards go to random places
            other = index + int(rng.random() * (dealt - index))
            card = cards[int((index + offset) * len(cards) / dealt)]
            drawn[first + places[other]] |= 1 << card
            places[other] = places[index]
    return drawn


def listed_hands(
    rows: np.ndarray, limit: int, rng: np.random.Generator, *, may_repeat: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `limit` possible hands (N, K) for each of `rows`, and which entries count (N, K)."""
    hands, counts = _some_hands(rows, limit, True if may_repeat else None, rng)
    hands = np.ascontiguousarray(hands[:, : counts.max()])
    return hands, np.arange(hands.shape[1]) < counts[:, None]


def weigh_hands(
    model: Model | None, rows: np.ndarray, limit: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Up to `limit` possible hands (N, K) for each of the observations `rows`, and their chances.

    The opponent is assumed to play as `model` says. With None, all hands are equally likely.
    Where there are fewer than K hands, the last entries have a chance of 0.
    """
    may_repeat = model is None or model.may_repeat_hands
    hands, is_listed = listed_hands(rows, limit, rng, may_repeat=may_repeat)
    weights, counts = is_listed.astype(np.float64), is_listed.sum(axis=1)
    if model is not None:
        doubtful = np.flatnonzero(weights * (counts > 1)[:, None])
        worlds = sample_worlds(rows, hands, rng).take(doubtful)
        world, card, then = past_choices(worlds, with_leads=model.explains_leads)
        chances, free = np.ones(len(card)), np.flatnonzero(np.bitwise_count(then.legal()[0]) > 1)
        roots = doubtful[world[free]] // hands.shape[1]
        chances[free] = model.play_chances(then.take(free), card[free], roots)
        np.multiply.at(weights.reshape(-1), doubtful[world], chances + _SMOOTHING)
    return hands, weights / weights.sum(axis=1, keepdims=True)


def draw_hands(
    hands: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
) -> np.ndarray:
    """`count` hands (N, count) from each row of `hands` and `weights` (N, K), in random order."""
    # Systematic sampling gives each hand its share of the deals, with little variance.
    draws = (np.arange(count) + rng.random((len(hands), 1))) / count
    places = (weights.cumsum(axis=1)[:, None, :-1] < draws[:, :, None]).sum(axis=2)
    return np.take_along_axis(hands, rng.permuted(places, axis=1), axis=1)
