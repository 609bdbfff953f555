"""The tree of a small game in sequence form, one subgame at a time.

Both players see the two rows that are dealt face up, so each pair of rows is a subgame of its own.
All are equally likely, and only one needs to be in memory.

An infoset (information state) is an observation with more than one legal card. A sequence is a card
at an infoset. It identifies all earlier choices of its player too, since observations have perfect
recall. Sequences 0 and 1 are the empty sequences of the two seats. Seat 0 leads.

Lists of cards are packed into integers, with a hexadecimal digit from 1 to 15 for each card. In a
game within the size limits, no list has more than 16 digits, so different lists give different
integers.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from turnover_agents.exact.limits import require_small
from turnover_env import rules
from turnover_env.cards import CARDS, NO_CARD, members
from turnover_env.engine import bits
from turnover_env.engine.games import Games
from turnover_env.engine.jit import compiled
from turnover_env.engine.knowledge import read
from turnover_env.engine.numba_kernels import position_at
from turnover_env.observation import TIMES
from turnover_env.options import Setup

Rows = tuple[int, int]  # the sets that are dealt face up to seats 0 and 1
_CHUNK = 1024  # the infosets whose observations are made at once


class Tree(NamedTuple):
    """A subgame's I infosets, each listed after the one that leads to it, and its E endings.

    An ending is a complete history. Drawn rounds pay nothing, so they are left out.
    """

    starts: np.ndarray  # (I + 1,): each infoset's first sequence, and then the number of sequences
    parents: np.ndarray  # (I,): the mover's sequence so far
    seats: np.ndarray  # (I,): the mover
    endings: np.ndarray  # (E, 2): each seat's last sequence
    payoffs: np.ndarray  # int8 (E,): the payoff to seat 0
    deals: int  # the number of equally likely deals


class Subgame(NamedTuple):
    """A tree, with what is needed to ask an agent at each infoset."""

    tree: Tree
    keys: np.ndarray  # (I,): the infosets' keys, as `locate` gives them
    positions: np.ndarray  # (I,): keys that are equal for infosets that differ only in history
    deals: Games
    examples: np.ndarray  # (I, 2): a deal, and the plays that lead to the infoset, first one lowest

    def observations(self, infosets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The observations (K, D) and the masks (K, 52) of `infosets`, a few at a time."""
        card_of_digit = np.append(0, self.deals.setup.cards)
        for start in range(0, len(infosets), _CHUNK):
            deals, plays = self.examples[infosets[start : start + _CHUNK]].T
            games = self.deals.take(deals)
            while plays.any():
                is_playing = np.sign(plays)
                games.play(card_of_digit[plays & 0xF], is_playing)
                plays = plays >> 4
            _, masks = games.legal()
            yield games.observe(), masks


class _Node(NamedTuple):
    """A history that `_walk` has reached."""

    position: rules.Position
    events: int  # the cards that were played or turned, with the last one in the lowest digit
    plays: int  # the cards that were played, with the first one in the lowest digit
    sequence0: int  # seat 0's sequence so far
    sequence1: int


@register_jitable
def _digit(card: int, deck: int) -> int:
    """The digit of a card: its place in the set `deck`, counted from 1."""
    up_to_card = (2 << card) - 1
    return bits.size(deck & up_to_card)


@register_jitable
def _with_play(events: int, led: int, card: int, beneath: np.ndarray, deck: int) -> int:
    """The list `events`, followed by `card` and by any cards that are turned after it.

    `led` is the card that it replies to, or NO_CARD. `beneath` (52,) has the card under each card.
    """
    events = (events << 4) | _digit(card, deck)
    if led != NO_CARD:
        for top in (led, card):
            if beneath[top] != NO_CARD:
                events = (events << 4) | _digit(np.int64(beneath[top]), deck)
    return events


@register_jitable
def _with_set(digits: int, cards: int, deck: int) -> int:
    """The list `digits`, followed by a 0 as a separator and by the set `cards` in order."""
    digits <<= 4
    while cards:
        digits = (digits << 4) | _digit(bits.lowest(cards), deck)
        cards &= cards - 1
    return digits


@register_jitable
def _position_key(p: rules.Position, deck: int) -> int:
    """A key for what the mover sees now, without the order of the earlier plays."""
    hand = p.playable & p.hands & p.owned
    rows = p.playable & ~p.hands
    led = (p.count & 1) << p.last
    # Each card gets three bits: 0 if unseen, 1 in the hand, 2 if played, 3 if led, 4 in the mover's
    # row and 6 in the other row. A card that covers another adds 1.
    ones = hand | led | (rows & p.tops)
    twos = p.played | (rows & ~p.owned)
    fours = rows
    key = (p.voids << 8) | (p.tricks0 << 4) | (p.mover << 1) | (p.uncovered != 0)
    remaining = deck
    while remaining:
        card = bits.lowest(remaining)
        remaining &= remaining - 1
        for cards in (ones, twos, fours):
            key = (key << 1) | ((cards >> card) & 1)
    return key


@register_jitable
def _child(
    node: _Node, card: int, sequence: int, beneath: np.ndarray, deck: int, variant: int
) -> _Node:
    """The node after `card`, which makes `sequence` the mover's sequence."""
    p = node.position
    led = p.last if p.count & 1 else NO_CARD
    return _Node(
        position=rules.play(p, card, np.int64(beneath[card]), variant),
        events=_with_play(node.events, led, card, beneath, deck),
        plays=node.plays | (_digit(card, deck) << (4 * p.count)),
        sequence0=node.sequence0 if p.mover else sequence,
        sequence1=sequence if p.mover else node.sequence1,
    )


@compiled
def _walk(
    fields: np.ndarray, beneath: np.ndarray, deck: int, variant: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Visit every history of the deals `fields` (F, N) and `beneath` (N, 52), depth first.

    Returns:
        The infosets (I, 7), each as its first sequence, parent, seat, key, position key, and an
        example's deal and plays. The endings (E, 3), each as both seats' sequences and seat 0's
        margin. The number of sequences.
    """
    length = bits.size(deck) // 2
    sequences = 2
    # numba infers the type of a container from an item, so these are made with a dummy item.
    first_sequences = {-1: -1}  # by the infoset's key
    infosets = [(0, 0, 0, 0, 0, 0, 0)][:0]
    endings = [(0, 0, 0)][:0]
    for deal in range(len(beneath)):
        deal_beneath = beneath[deal]
        stack = [_Node(position_at(fields, deal), events=0, plays=0, sequence0=0, sequence1=1)]
        while stack:
            node = stack.pop()
            p = node.position
            if rules.round_over(p.tricks0, p.tricks1, length):
                if p.tricks0 != p.tricks1:
                    endings.append((node.sequence0, node.sequence1, p.tricks0 - p.tricks1))
                continue
            legal = rules.legal_cards(p, variant)
            sequence = node.sequence1 if p.mover else node.sequence0
            if bits.size(legal) > 1:  # A forced card leaves the mover's sequence as it is.
                hand = p.playable & p.hands & p.owned
                key = _with_set(node.events, hand, deck)
                if key not in first_sequences:
                    position = _position_key(p, deck)
                    infosets.append((sequences, sequence, p.mover, key, position, deal, node.plays))
                    first_sequences[key] = sequences
                    sequences += bits.size(legal)
                sequence = first_sequences[key]
            while legal:
                card = bits.lowest(legal)
                legal &= legal - 1
                stack.append(_child(node, card, sequence, deal_beneath, deck, variant))
                sequence += 1
    return np.array(infosets).reshape(-1, 7), np.array(endings).reshape(-1, 3), sequences


@compiled
def locate(observations: np.ndarray, deck: int) -> np.ndarray:
    """Find the subgame and the infoset of each of the movers' `observations` (N, D).

    Returns:
        int64 (N, 4): the sets dealt face up to the first leader and to the dealer, a key for that
        subgame, and the infoset's key.
    """
    found = np.empty((len(observations), 4), np.int64)
    beneath = np.empty(CARDS, np.int8)
    times = np.empty(TIMES, np.uint8)
    for index, seen in enumerate(observations):
        p = read(seen, beneath, times).position
        # A card that has not been played has the time 0, so the plays are sorted to the end.
        plays = np.argsort(times[:CARDS])[CARDS - p.count :]
        events = 0
        led = NO_CARD
        for card in plays:
            events = _with_play(events, led, card, beneath, deck)
            led = card if led == NO_CARD else NO_CARD
        # `read` puts the observer in seat 0.
        leader_row = p.tops & (p.owned if p.dealer else ~p.owned)
        dealer_row = p.tops ^ leader_row
        subgame_key = _with_set(_with_set(0, leader_row, deck), dealer_row, deck)
        infoset_key = _with_set(events, p.playable & p.hands, deck)
        found[index] = leader_row, dealer_row, subgame_key, infoset_key
    return found


def all_rows(setup: Setup) -> list[Rows]:
    """The rows of every subgame. Raises an InputError if the game is too large."""
    require_small(setup)
    choices = combinations(setup.cards.tolist(), setup.piles)
    rows = [sum(1 << card for card in cards) for cards in choices]
    return [(first, second) for first in rows for second in rows if not first & second]


@cache
def _hidden_orders(setup: Setup) -> np.ndarray:
    """All N ways to deal the H cards that are not face up, as permutations (N, H).

    Each has the face-down cards first, and then the cards of the two hands in turn. The order
    within a hand does not matter, so each hand appears only in ascending order.
    """
    indices = set(range(len(setup.cards) - 2 * setup.piles))
    orders = []
    for first_hand in combinations(sorted(indices), setup.hand_cards):
        for second_hand in combinations(sorted(indices - set(first_hand)), setup.hand_cards):
            hands = [index for pair in zip(first_hand, second_hand, strict=True) for index in pair]
            for face_down in permutations(sorted(indices - set(hands))):
                orders.append((*face_down, *hands))
    return np.array(orders)


def _all_deals(setup: Setup, rows: Rows) -> Games:
    """A game for each deal that has these `rows` face up, with seat 1 as the dealer."""
    other_cards = np.array(members(setup.deck ^ rows[0] ^ rows[1]))
    hidden = other_cards[_hidden_orders(setup)]
    # In a deck, the face-up cards come after the face-down ones, and go to the two seats in turn.
    face_up = np.array([members(row) for row in rows], np.int64).T.ravel()
    decks = np.insert(hidden, [2 * setup.piles] * len(face_up), face_up, axis=1)
    games = Games.empty(len(decks), setup, compiled=True)
    games.deal(np.arange(len(decks)), decks, np.ones(len(decks), np.int64))
    return games


def build_subgame(setup: Setup, rows: Rows, reward: str) -> Subgame:
    """The subgame with these `rows`, for the `reward` "win" or "tricks"."""
    deals = _all_deals(setup, rows)
    infosets, endings, sequences = _walk(deals.fields, deals.beneath, setup.deck, setup.variant)
    starts, parents, seats, keys, positions = infosets[:, :5].T
    examples = infosets[:, 5:]
    last_sequences, margins = endings[:, :2], endings[:, 2]
    payoffs = np.sign(margins) if reward == "win" else margins
    tree = Tree(
        starts=np.append(starts, sequences).astype(np.int32),
        parents=parents.astype(np.int32),
        seats=seats.astype(np.int8),
        endings=last_sequences.astype(np.int32),
        payoffs=payoffs.astype(np.int8),
        deals=len(deals),
    )
    return Subgame(tree, keys, positions, deals, examples)
