"""A small game's whole tree, in sequence form.

A choice is an observation with more than one legal card. A sequence is a card at a choice, which
stands for all that its player did up to there, since observations have perfect recall. Sequences 0
and 1 are those of the two seats before their first choice. Seat 0 leads.
"""

from functools import lru_cache
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from turnover_env import OBSERVATION_SIZE, observation, rules
from turnover_env.cards import CARDS
from turnover_env.engine import dealing, numpy_kernels
from turnover_env.errors import InputError
from turnover_env.size import Size

MAX_CARDS = 8


class Games(NamedTuple):
    """N rounds in progress, laid out as in `turnover_env.engine.numpy_kernels`."""

    fields: np.ndarray  # int64 (F, N)
    beneath: np.ndarray  # int8 (N, 52)
    times: np.ndarray  # uint8 (N, 104)

    @property
    def position(self) -> rules.Position:
        return rules.Position(*self.fields)

    def take(self, games: np.ndarray) -> "Games":
        return Games(self.fields.take(games, axis=1), self.beneath[games], self.times[games])

    def masks(self) -> np.ndarray:
        """The movers' legal cards, int8 (N, 52)."""
        return numpy_kernels.legal(self.fields, np.ones(len(self.times), np.int64))[1]

    def observe(self, size: Size) -> np.ndarray:
        """The movers' observations, float32 (N, D)."""
        n = len(self.times)
        seen, live = np.empty((n, OBSERVATION_SIZE), np.float32), np.ones(n, np.int64)
        terms = np.zeros((n, 2)), False, size.flags, size.tricks
        numpy_kernels.observe(seen, self.fields, self.times, self.position.mover, live, *terms)
        return seen


class Layer(NamedTuple):
    """The I choices made with the same number of cards played, and their S sequences."""

    examples: Games  # a game for each choice
    parents: np.ndarray  # (I,): the mover's sequence so far
    starts: np.ndarray  # (I,): each choice's first sequence, counted within the layer
    choice: np.ndarray  # (S,): each sequence's choice
    sequences: slice  # their numbers in the whole tree

    def totals(self, values: np.ndarray) -> np.ndarray:
        """The sum of `values` (S,) over each choice, (I,)."""
        return np.add.reduceat(values, self.starts)


class Tree(NamedTuple):
    size: Size
    layers: list[Layer]
    seats: np.ndarray  # (sequences,): whose each sequence is
    payoffs: sparse.csr_array  # [own sequence, the other's]: win or loss, times the deal's chance


def _deals(size: Size) -> Games:
    """Every deal once. Decks that only reorder a hand or a row are one deal."""
    decks = np.array(list(permutations(size.cards.tolist())))
    opening, beneath = dealing.lay_out(decks, np.ones(len(decks), np.int64), size)
    games = Games(np.array(opening), beneath, np.zeros((len(decks), observation.TIMES), np.uint8))
    return games.take(_group([*games.fields, *beneath[:, size.cards].T])[0])


def _group(columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For rows that are equal in all `columns` (N,): a row of each group, and each row's group."""
    order = np.lexsort(columns)
    is_first = np.arange(len(order)) == 0
    for column in columns:
        is_first[1:] |= np.diff(column[order]) != 0
    groups = np.empty(len(order), np.int64)
    groups[order] = is_first.cumsum() - 1
    return order[is_first], groups


def _choices(games: Games, own: np.ndarray, first: int, size: Size) -> tuple[Layer, np.ndarray]:
    """The layer of `games`, whose movers' sequences are `own` (N,), and each game's choice."""
    p = games.position
    # An observation follows from its flags and times.
    times = games.times[:, [*size.cards, *CARDS + size.cards]]
    rows, choice = _group([*observation.flags(p, p.mover, 1, size.flags), *times.T])
    examples = games.take(rows)
    counts = examples.masks().sum(axis=1)
    owners = np.arange(len(rows)).repeat(counts)
    numbers = slice(first, first + len(owners))
    return Layer(examples, own[rows], counts.cumsum() - counts, owners, numbers), choice


@lru_cache(maxsize=1)
def build_tree(size: Size) -> Tree:
    """Play out every deal in every way, a card at a time."""
    if len(size.cards) > MAX_CARDS:
        raise InputError(
            f"exact answers are for games of up to {MAX_CARDS} cards, and this has "
            f"{len(size.cards)}: try suits=2, ranks=3, piles=1, hand_cards=1"
        )
    games = _deals(size)
    deals = len(games.times)
    so_far = np.tile([0, 1], (deals, 1))  # each game's sequences, by seat
    layers: list[Layer] = []
    seats, endings, results = [np.array([0, 1])], [], []
    while len(so_far):
        mover, masks = games.position.mover, games.masks()
        counts = masks.sum(axis=1)
        first = so_far[np.arange(len(mover)), mover]  # a forced card adds nothing to a sequence
        if (free := np.flatnonzero(counts > 1)).size:
            start = sum(map(len, seats))
            layer, choice = _choices(games.take(free), first[free], start, size)
            first[free] = start + layer.starts[choice]
            layers.append(layer)
            seats.append(layer.examples.position.mover[layer.choice])
        parent, card = np.nonzero(masks)
        branch = np.arange(len(card))
        games, so_far = games.take(parent), so_far[parent]
        so_far[branch, mover[parent]] = first[parent] + branch - (counts.cumsum() - counts)[parent]
        numpy_kernels.play(*games, card, np.ones(len(card), np.int64))
        p = games.position
        if (over := rules.round_over(p.tricks0, p.tricks1, size.tricks)).any():
            endings.append(so_far[over])
            results.append(np.sign(p.tricks0 - p.tricks1)[over] / deals)
            games, so_far = games.take(np.flatnonzero(~over)), so_far[~over]
    owners = np.concatenate(seats)
    shape = len(owners), len(owners)
    seat0 = sparse.coo_array((np.concatenate(results), np.concatenate(endings).T), shape).tocsr()
    return Tree(size, layers, owners, (seat0 - seat0.T).tocsr())
