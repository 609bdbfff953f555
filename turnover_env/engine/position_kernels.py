"""The loops behind `Positions`. `fields` is int64 (F, N): a `rules.Position` for each game."""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, NO_CARD
from turnover_env.engine.bits import any_one, lowest, size
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at


@register_jitable
def distinct_cards(p: rules.Position, secret: int, variant: int) -> int:
    """The legal cards, with only the lowest of each group of equivalent cards.

    Two cards are equivalent if they have the same suit, no card still in play ranks between them,
    both or neither cover a face-down card, and both or neither are in the set `secret`. Where
    only the hand follows suit, a hand card always differs from a row card.
    """
    if variant & rules.HAND_FOLLOWS:
        secret = p.hands
    cards = rest = rules.legal_cards(p, variant)
    in_play = ALL_CARDS ^ p.played | (p.count & 1) << p.last
    while rest:
        card = lowest(rest)
        rest ^= 1 << card
        above = in_play & rules.suit_cards(rules.suit_of(card)) & -2 << card
        next_up = above & -above & rest
        pair = next_up | 1 << card
        if next_up and pair & p.tops in (0, pair) and pair & secret in (0, pair):
            cards ^= next_up
    return cards


@register_jitable
def waiting_to_turn(p: rules.Position, deck: int, cards: int) -> int:
    """How many cards are uncovered but face down, for the player who was dealt the set `cards`."""
    return size(cards & deck & ~(p.playable | p.played)) - size(cards & p.tops & p.playable)


@compiled
def children(
    fields: np.ndarray, length: int, variant: int, distinct: bool
) -> tuple[np.ndarray, ...]:
    """Each child's parent (M,) and card (M,), and the children's fields (F, M)."""
    options, total = np.zeros(fields.shape[1], np.int64), 0
    for game in range(len(options)):
        p = position_at(fields, game)
        if not rules.round_over(p.tricks0, p.tricks1, length):
            options[game] = (
                distinct_cards(p, p.hands, variant) if distinct else rules.legal_cards(p, variant)
            )
            total += size(options[game])
    parents, cards = np.empty(total, np.int64), np.empty(total, np.int64)
    after, child = np.empty((len(fields), total), np.int64), 0
    for game, rest in enumerate(options):
        p = position_at(fields, game)
        while rest:
            parents[child], cards[child] = game, lowest(rest)
            q = rules.play(p, cards[child], NO_CARD, variant)
            for index in range(len(q)):
                after[index, child] = q[index]
            rest, child = rest & rest - 1, child + 1
    return parents, cards, after


@compiled
def turn(fields: np.ndarray, deck: int, rng: np.random.Generator) -> np.ndarray:
    """The fields after a random face-down card is turned wherever one is uncovered."""
    after = np.empty(fields.shape, np.int64)
    for game in range(fields.shape[1]):
        p = position_at(fields, game)
        for is_mover in range(0 if p.count & 1 else 2):
            own = p.owned ^ ALL_CARDS * (1 - is_mover)
            for _ in range(waiting_to_turn(p, deck, own)):
                face_down = deck & ~(p.playable | p.played)
                p = rules.turn_up(p, any_one(face_down, rng), lowest(face_down & own))
                own = p.owned ^ ALL_CARDS * (1 - is_mover)
        for index in range(len(p)):
            after[index, game] = p[index]
    return after


@compiled
def every_turn(
    fields: np.ndarray, deck: int, length: int, is_mover: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every card that one player's uncovered card can be: parents (M,), chances (M,) and fields.

    A position in which that player has nothing to turn is its own only result.
    """
    options, total = np.zeros(fields.shape[1], np.int64), 0
    for game in range(len(options)):
        p = position_at(fields, game)
        is_between = p.count & 1 == 0 and not rules.round_over(p.tricks0, p.tricks1, length)
        if is_between and waiting_to_turn(p, deck, p.owned ^ ALL_CARDS * (1 - is_mover)):
            options[game] = deck & ~(p.playable | p.played)
        total += max(size(options[game]), 1)
    parents, chances = np.empty(total, np.int64), np.empty(total)
    after, row = np.empty((len(fields), total), np.int64), 0
    for game, face_down in enumerate(options):
        p, rest, ways = position_at(fields, game), face_down, max(size(face_down), 1)
        own = p.owned ^ ALL_CARDS * (1 - is_mover)
        for _ in range(ways):
            turned = rules.turn_up(p, lowest(rest), lowest(face_down & own)) if rest else p
            parents[row], chances[row] = game, 1 / ways
            for index in range(len(turned)):
                after[index, row] = turned[index]
            rest, row = rest & rest - 1, row + 1
    return parents, chances, after
