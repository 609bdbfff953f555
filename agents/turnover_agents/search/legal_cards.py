"""The legal cards of observations, and which of them are equivalent.

Equivalent cards, such as the 7 and 8 of one suit, have the same value, so search tries only one.
`distinct_cards` has the exact definition.
"""

import numpy as np

from turnover_env import LAYOUT, rules
from turnover_env.cards import CARDS, card_masks
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.position_kernels import distinct_cards
from turnover_env.observation import TIMES, variants


def card_sets(masks: np.ndarray) -> np.ndarray:
    """The set (N,) of the cards that are not 0 in each of `masks` (N, 52)."""
    return (masks != 0) @ (1 << np.arange(CARDS))


def legal_masks(rows: np.ndarray) -> np.ndarray:
    """The legal cards, bool (N, 52), of the observers of `rows` (N, D), who are to move."""
    hand = card_sets(rows[:, LAYOUT["hand"]])
    playable = hand | card_sets(rows[:, LAYOUT["row"]])
    led = rows[:, LAYOUT["led"]]
    is_following = led.any(axis=1)
    suit_led = rules.suit_cards(rules.suit_of(led.argmax(axis=1))) * is_following
    legal_by_variant = [
        rules.replies(playable, hand, suit_led, variant) for variant in range(rules.VARIANTS)
    ]
    return card_masks(np.choose(variants(rows), legal_by_variant)) != 0


@compiled
def representatives(rows: np.ndarray, policy: np.ndarray, by_secrecy: bool = False) -> np.ndarray:
    """For each legal card, the likeliest card that is equivalent to it, int64 (N, 52).

    `rows` (N, D) are observations, and `policy` (N, 52) has the probabilities. Of equally likely
    cards, the lowest is chosen. An illegal card represents itself. With `by_secrecy`, a card in the
    hand is never equivalent to one in the row.
    """
    result = np.empty((len(rows), CARDS), np.int64)
    beneath = np.empty(CARDS, np.int8)
    times = np.empty(TIMES, np.uint8)
    # A group of equivalent cards is identified by its lowest card.
    group_of = np.empty(CARDS, np.int64)
    likeliest_in_group = np.empty(CARDS, np.int64)
    for row in range(len(rows)):
        known = read(rows[row], beneath, times)
        p = known.position
        legal = rules.legal_cards(p, known.variant)
        secret = p.hands if by_secrecy else 0
        lowest_cards = distinct_cards(p, secret, known.variant)
        group = 0
        for card in range(CARDS):
            group_of[card] = card
            likeliest_in_group[card] = card
            if (lowest_cards >> card) & 1:
                group = card
            if (legal >> card) & 1:
                group_of[card] = group
                if policy[row, card] > policy[row, likeliest_in_group[group]]:
                    likeliest_in_group[group] = card
        for card in range(CARDS):
            result[row, card] = likeliest_in_group[group_of[card]]
    return result
