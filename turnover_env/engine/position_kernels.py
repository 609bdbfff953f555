"""The loops behind `Positions`. `fields` is int64 (F, N): a `rules.Position` for each game."""

import numpy as np
from numba.extending import register_jitable

from turnover_env import rules
from turnover_env.cards import ALL_CARDS, NO_CARD
from turnover_env.engine.bits import any_one, lowest, size
from turnover_env.engine.jit import compiled
from turnover_env.engine.numba_kernels import position_at, set_position


@register_jitable
def distinct_cards(p: rules.Position, secret: int, variant: int) -> int:
    """The legal cards, with only the lowest of each group of equivalent cards.

    Two cards are equivalent if they have the same suit, no card still in play ranks between them,
    both or neither cover a face-down card, and both or neither are in the set `secret`. Where
    only the hand follows suit, a hand card always differs from a row card.
    """
    if variant & rules.HAND_FOLLOWS:
        secret = p.hands
    cards = rules.legal_cards(p, variant)
    led = (p.count & 1) << p.last
    in_play = (ALL_CARDS ^ p.played) | led
    rest = cards
    while rest:
        card = lowest(rest)
        rest ^= 1 << card
        higher = in_play & rules.suit_cards(rules.suit_of(card)) & (-2 << card)
        # The set of the next higher card in play, which is empty unless that card is legal too.
        next_up = (higher & -higher) & rest
        pair = next_up | (1 << card)
        if next_up and (pair & p.tops) in (0, pair) and (pair & secret) in (0, pair):
            cards ^= next_up
    return cards


@register_jitable
def waiting_to_turn(p: rules.Position, deck: int, cards: int) -> int:
    """How many cards are uncovered but face down, for the player who was dealt the set `cards`."""
    face_down = cards & rules.face_down_cards(p, deck)
    covering = cards & p.tops & p.playable
    return size(face_down) - size(covering)


@register_jitable
def _cards_of(p: rules.Position, is_mover: int) -> int:
    """The set of cards dealt to the mover if `is_mover` is 1, and else to the waiting player."""
    return p.owned ^ (ALL_CARDS * (1 - is_mover))


@compiled
def children(
    fields: np.ndarray, length: int, variant: int, distinct: bool
) -> tuple[np.ndarray, ...]:
    """Each child's parent (M,) and card (M,), and the children's fields (F, M)."""
    # The first pass finds the cards to try, so that the results can be allocated.
    to_try = np.zeros(fields.shape[1], np.int64)
    total = 0
    for game in range(len(to_try)):
        p = position_at(fields, game)
        if rules.round_over(p.tricks0, p.tricks1, length):
            continue
        if distinct:
            to_try[game] = distinct_cards(p, p.hands, variant)
        else:
            to_try[game] = rules.legal_cards(p, variant)
        total += size(to_try[game])

    parents = np.empty(total, np.int64)
    cards = np.empty(total, np.int64)
    after = np.empty((len(fields), total), np.int64)
    child = 0
    for game, rest in enumerate(to_try):
        p = position_at(fields, game)
        while rest:
            card = lowest(rest)
            rest &= rest - 1
            parents[child] = game
            cards[child] = card
            set_position(after, child, rules.play(p, card, NO_CARD, variant))
            child += 1
    return parents, cards, after


@compiled
def turn(fields: np.ndarray, deck: int, rng: np.random.Generator) -> np.ndarray:
    """The fields after a random face-down card is turned wherever one is uncovered."""
    after = np.empty(fields.shape, np.int64)
    for game in range(fields.shape[1]):
        p = position_at(fields, game)
        is_leading = (p.count & 1) == 0
        if is_leading:
            for is_mover in range(2):
                for _ in range(waiting_to_turn(p, deck, _cards_of(p, is_mover))):
                    face_down = rules.face_down_cards(p, deck)
                    place = lowest(face_down & _cards_of(p, is_mover))
                    p = rules.turn_up(p, any_one(face_down, rng), place)
        set_position(after, game, p)
    return after


@compiled
def every_turn(
    fields: np.ndarray, deck: int, length: int, is_mover: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every way to turn the uncovered card of the mover, or with `is_mover` 0, of the other player.

    A position in which that player has nothing to turn is its own only result.

    Returns:
        Each result's parent (M,) and chance (M,), and the results' fields (F, M).
    """
    # The first pass finds the cards that can turn up, so that the results can be allocated.
    candidates = np.zeros(fields.shape[1], np.int64)
    total = 0
    for game in range(len(candidates)):
        p = position_at(fields, game)
        is_before_lead = (p.count & 1) == 0 and not rules.round_over(p.tricks0, p.tricks1, length)
        if is_before_lead and waiting_to_turn(p, deck, _cards_of(p, is_mover)):
            candidates[game] = rules.face_down_cards(p, deck)
        total += max(size(candidates[game]), 1)

    parents = np.empty(total, np.int64)
    chances = np.empty(total)
    after = np.empty((len(fields), total), np.int64)
    result = 0
    for game, face_down in enumerate(candidates):
        p = position_at(fields, game)
        own_face_down = face_down & _cards_of(p, is_mover)
        ways = max(size(face_down), 1)
        rest = face_down
        for _ in range(ways):
            turned = rules.turn_up(p, lowest(rest), lowest(own_face_down)) if rest else p
            rest &= rest - 1
            parents[result] = game
            chances[result] = 1 / ways
            set_position(after, result, turned)
            result += 1
    return parents, chances, after
