"""The tree of a small game in sequence form, one subgame at a time.

Both players see the two rows that are dealt face up, so each pair of rows is a subgame of its own.
All are equally likely, and only one needs to be in memory.

An infoset (information state) is an observation with more than one legal card. A sequence is a card
at an infoset. It identifies all earlier choices of its player too, since observations have perfect
recall. Sequences 0 and 1 are the empty sequences of the two seats. Seat 0 leads.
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
from turnover_env.size import Size

Rows = tuple[int, int]  # the sets that are dealt face up to seats 0 and 1
_CHUNK = 1024


class Tree(NamedTuple):
    """I infosets, each after the one that leads to it, and the E histories that are not drawn."""

    starts: np.ndarray  # (I + 1,): each infoset's first sequence
    parents: np.ndarray  # (I,): the mover's sequence so far
    seats: np.ndarray  # (I,)
    endings: np.ndarray  # (E, 2): each seat's last sequence
    payoffs: np.ndarray  # int8 (E,): seat 0's
    deals: int


class Subgame(NamedTuple):
    """A tree, with what is needed to ask an agent at each infoset."""

    tree: Tree
    keys: np.ndarray  # (I,): as `locate` gives them
    positions: np.ndarray  # (I,): equal for infosets that differ only in the earlier plays
    deals: Games
    examples: np.ndarray  # (I, 2): a deal, and the plays that lead to the infoset, as digits

    def observations(self, infosets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The observations (K, D) and the masks (K, 52) of `infosets`, a few at a time."""
        cards = np.append(0, self.deals.size.cards)
        for start in range(0, len(infosets), _CHUNK):
            deals, plays = self.examples[infosets[start : start + _CHUNK]].T
            games = self.deals.take(deals)
            while plays.any():
                games.play(cards[plays & 15], np.sign(plays))
                plays = plays >> 4
            yield games.observe(), games.legal()[1]


@register_jitable
def _digit(card: int, deck: int) -> int:
    """A card as 1 to 15. Within the limit, a key has at most 16 such digits, so it is exact."""
    return bits.size(deck & (2 << card) - 1)


@register_jitable
def _extended(events: int, led: int, card: int, beneath: np.ndarray, deck: int) -> int:
    """The public `events` and then `card`. A reply to `led` adds the cards that are turned."""
    events = events << 4 | _digit(card, deck)
    if led != NO_CARD:
        for top in (led, card):
            if beneath[top] != NO_CARD:
                events = events << 4 | _digit(np.int64(beneath[top]), deck)
    return events


@register_jitable
def _key(events: int, hand: int, deck: int) -> int:
    events <<= 4
    while hand:
        events = events << 4 | _digit(bits.lowest(hand), deck)
        hand &= hand - 1
    return events


@register_jitable
def _position_key(p: rules.Position, deck: int) -> int:
    """What the mover sees now: 3 bits for each card's place, the voids, the tricks and the role."""
    hand, rows = p.playable & p.hands & p.owned, p.playable & ~p.hands
    led = (p.count & 1) << p.last
    # Unseen is 0, hand 1, played 2, led 3, own row 4, the other row 6, and covering adds 1.
    sets = hand | led | rows & p.tops, p.played | rows & ~p.owned, rows
    key = p.voids << 8 | p.tricks0 << 4 | p.mover << 1 | (p.uncovered != 0)
    while deck:
        card, deck = bits.lowest(deck), deck & deck - 1
        for cards in sets:
            key = key << 1 | cards >> card & 1
    return key


@compiled
def _walk(
    fields: np.ndarray, beneath: np.ndarray, deck: int, variant: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """A row for each infoset and for each ending of these deals, and the number of sequences."""
    firsts, sequences, length = {-1: -1}, 2, bits.size(deck) // 2
    infosets, endings = [(0, 0, 0, 0, 0, 0, 0)][:0], [(0, 0, 0)][:0]
    for deal in range(len(beneath)):
        stack, under = [(position_at(fields, deal), 0, 0, 0, 1)], beneath[deal]
        while stack:
            p, events, plays, last0, last1 = stack.pop()
            if rules.round_over(p.tricks0, p.tricks1, length):
                if p.tricks0 != p.tricks1:
                    endings.append((last0, last1, p.tricks0 - p.tricks1))
                continue
            cards, own = rules.legal_cards(p, variant), last1 if p.mover else last0
            if cards & cards - 1:  # a forced card adds nothing to a sequence
                key = _key(events, p.playable & p.hands & p.owned, deck)
                if key not in firsts:
                    position = _position_key(p, deck)
                    infosets.append((sequences, own, p.mover, key, position, deal, plays))
                    firsts[key], sequences = sequences, sequences + bits.size(cards)
                own = firsts[key]
            while cards:
                card, led = bits.lowest(cards), p.last if p.count & 1 else NO_CARD
                stack.append(
                    (
                        rules.play(p, card, np.int64(under[card]), variant),
                        _extended(events, led, card, under, deck),
                        plays | _digit(card, deck) << 4 * p.count,
                        last0 if p.mover else own,
                        own if p.mover else last1,
                    )
                )
                cards, own = cards & cards - 1, own + 1
    return np.array(infosets).reshape(-1, 7), np.array(endings).reshape(-1, 3), sequences


@compiled
def locate(observations: np.ndarray, deck: int) -> np.ndarray:
    """For movers' `observations` (N, D): the subgame's rows and key, and the infoset's (N, 4)."""
    found = np.empty((len(observations), 4), np.int64)
    beneath, times = np.empty(CARDS, np.int8), np.empty(TIMES, np.uint8)
    for row, seen in enumerate(observations):
        p, events, led = read(seen, beneath, times).position, 0, NO_CARD
        for card in np.argsort(times[:CARDS])[CARDS - p.count :]:
            events = _extended(events, led, card, beneath, deck)
            led = card if led == NO_CARD else NO_CARD
        leaders = p.tops & (p.owned if p.dealer else ~p.owned)
        dealers, key = p.tops ^ leaders, _key(events, p.playable & p.hands, deck)
        found[row] = leaders, dealers, _key(_key(0, leaders, deck), dealers, deck), key
    return found


def all_rows(size: Size) -> list[Rows]:
    """Every subgame. Raises an InputError if the game is too large."""
    require_small(size)
    rows = [sum(1 << c for c in row) for row in combinations(size.cards.tolist(), size.piles)]
    return [(first, second) for first in rows for second in rows if not first & second]


@cache
def _hidden_orders(size: Size) -> np.ndarray:
    """Each way (D, H) to deal H cards face down and then to the hands, whose order is nothing."""
    places, orders = {*range(len(size.cards) - 2 * size.piles)}, []
    for first in combinations(sorted(places), size.hand_cards):
        for second in combinations(sorted(places - {*first}), size.hand_cards):
            hands = [place for pair in zip(first, second, strict=True) for place in pair]
            orders += [(*down, *hands) for down in permutations(sorted(places - {*hands}))]
    return np.array(orders)


def build_subgame(size: Size, rows: Rows, reward: str) -> Subgame:
    """The subgame with these `rows`, for the `reward` "win" or "tricks"."""
    hidden = np.array(members(size.deck ^ rows[0] ^ rows[1]))[_hidden_orders(size)]
    tops = np.array([members(row) for row in rows], np.int64).T.ravel()
    decks = np.insert(hidden, [2 * size.piles] * len(tops), tops, axis=1)
    deals = Games.empty(len(decks), size, compiled=True)
    deals.deal(np.arange(len(decks)), decks, np.ones(len(decks), np.int64))
    infosets, endings, sequences = _walk(deals.fields, deals.beneath, size.deck, size.variant)
    tree = Tree(
        np.append(infosets[:, 0], sequences).astype(np.int32),
        infosets[:, 1].astype(np.int32),
        infosets[:, 2].astype(np.int8),
        endings[:, :2].astype(np.int32),
        (np.sign(endings[:, 2]) if reward == "win" else endings[:, 2]).astype(np.int8),
        len(decks),
    )
    return Subgame(tree, infosets[:, 3], infosets[:, 4], deals, infosets[:, 5:])
