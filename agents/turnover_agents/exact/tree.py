"""The full tree of a small game, in sequence form.

An infoset (information set) is an observation with more than one legal card. A sequence is a card
at an infoset. It identifies all earlier choices of its player too, since observations have perfect
recall. Sequences 0 and 1 are the empty sequences of the two seats. Seat 0 leads.
"""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from turnover_env import observation
from turnover_env.cards import CARDS
from turnover_env.engine.games import Games
from turnover_env.errors import InputError
from turnover_env.size import Size

MAX_CARDS = 8


class Layer(NamedTuple):
    """The I infosets that have the same number of cards played, and their S sequences."""

    examples: Games  # a game for each infoset
    parents: np.ndarray  # (I,): the mover's sequence so far
    starts: np.ndarray  # (I,): each infoset's first sequence, counted within the layer
    infoset: np.ndarray  # (S,): each sequence's infoset
    sequences: slice  # their numbers in the whole tree

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` (S,) over each infoset, (I,)."""
        return np.add.reduceat(values, self.starts)


class Tree(NamedTuple):
    """The infosets in the order of play, and the payoff of each pair of sequences."""

    size: Size
    layers: list[Layer]
    seats: np.ndarray  # (sequences,): the seat that plays each sequence
    payoffs: sparse.csr_array  # [own sequence, the other's]: win or loss, times the deal's chance


def _deals(size: Size) -> Games:
    """Every deal once. Decks that only reorder a hand or a row are one deal."""
    decks = np.array(list(permutations(size.cards.tolist())))
    games = Games.empty(len(decks), size)
    games.deal(np.arange(len(decks)), decks, np.ones(len(decks), np.int64))
    return games.take(_group([*games.fields, *games.beneath[:, size.cards].T])[0])


def _group(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For rows that are equal in all `columns` (N,): a row of each group, and each row's group."""
    order = np.lexsort(columns)
    is_first = np.arange(len(order)) == 0
    for column in columns:
        is_first[1:] |= np.diff(column[order]) != 0
    groups = np.empty(len(order), np.int64)
    groups[order] = is_first.cumsum() - 1
    return order[is_first], groups


def _layer(games: Games, own: np.ndarray, first: int) -> tuple[Layer, np.ndarray]:
    """The layer of `games`, whose movers' sequences are `own` (N,), and each game's infoset."""
    p, size = games.position, games.size
    # The flags and the times determine an observation.
    times = games.times[:, [*size.cards, *CARDS + size.cards]]
    rows, infoset = _group([*observation.flags(p, p.mover, 1, size.flags), *times.T])
    examples = games.take(rows)
    counts = examples.legal()[1].sum(axis=1)
    owners = np.arange(len(rows)).repeat(counts)
    numbers = slice(first, first + len(owners))
    return Layer(examples, own[rows], counts.cumsum() - counts, owners, numbers), infoset


@lru_cache(maxsize=1)
def build_tree(size: Size) -> Tree:
    """The tree of all deals and plays. Raises InputError for more than `MAX_CARDS` cards."""
    if len(size.cards) > MAX_CARDS:
        raise InputError(
            f"exact answers are for games of up to {MAX_CARDS} cards, and this has "
            f"{len(size.cards)}: try suits=2, ranks=3, piles=1, hand_cards=1"
        )
    games = _deals(size)
    deals = len(games)
    so_far = np.tile([0, 1], (deals, 1))  # each game's sequences, by seat
    layers: list[Layer] = []
    seats, endings, results = [np.array([0, 1])], [], []
    while len(so_far):
        mover, masks = games.position.mover, games.legal()[1]
        counts = masks.sum(axis=1)
        first = so_far[np.arange(len(mover)), mover]  # a forced card adds nothing to a sequence
        if (free := np.flatnonzero(counts > 1)).size:
            start = sum(map(len, seats))
            layer, infoset = _layer(games.take(free), first[free], start)
            first[free] = start + layer.starts[infoset]
            layers.append(layer)
            seats.append(layer.examples.position.mover[layer.infoset])
        parent, card = np.nonzero(masks)
        branch = np.arange(len(card))
        games, so_far = games.take(parent), so_far[parent]
        so_far[branch, mover[parent]] = first[parent] + branch - (counts.cumsum() - counts)[parent]
        games.play(card)
        p = games.position
        if (over := games.round_over()).any():
            endings.append(so_far[over])
            results.append(np.sign(p.tricks0 - p.tricks1)[over] / deals)
            games, so_far = games.take(np.flatnonzero(~over)), so_far[~over]
    owners = np.concatenate(seats)
    shape = len(owners), len(owners)
    seat0 = sparse.coo_array((np.concatenate(results), np.concatenate(endings).T), shape).tocsr()
    return Tree(size, layers, owners, (seat0 - seat0.T).tocsr())
