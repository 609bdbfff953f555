"""The parts of a `SuitNetwork` whose elementwise work costs most on a CPU, with their gradients.

Suits are laid out by game here, as (N, 4, width).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from turnover_agents.networks.features import DIGIT_VALUES
from turnover_env.cards import CARDS, RANKS, SUITS, TRUMP
from turnover_env.engine.jit import compiled

_DIGITS = len(DIGIT_VALUES)
_LIMITS = np.array(DIGIT_VALUES) - 1
_STARTS = np.cumsum(DIGIT_VALUES) - DIGIT_VALUES


def block(suits: Tensor, table: Tensor, *weights: Tensor) -> tuple[Tensor, ...]:
    """A block's suits and table, then what its gradient needs. Overwrites the suits given."""
    gather, gather_bias, think, think_bias, spread, spread_bias, inner, outer = weights
    clubs, diamonds, hearts, trumps = suits.unbind(1)
    pooled = torch.cat([(clubs + diamonds).add_(hearts), trumps], dim=1)
    thought = (table + gather_bias).addmm_(pooled, gather.T).relu_()
    table = (table + think_bias).addmm_(thought, think.T)
    inside = (suits @ inner.T).add_(torch.addmm(spread_bias, table, spread.T)[:, None]).relu_()
    suits.flatten(0, 1).addmm_(inside.flatten(0, 1), outer.T)
    return suits, table, pooled, thought, inside.flatten(0, 1)


class Block(torch.autograd.Function):
    """`block` with a gradient that works in place, where autograd would fill new tensors."""

    @staticmethod
    def forward(ctx: Any, suits: Tensor, table: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
        new_suits, table, *inner = block(suits.clone(), table, *weights)
        ctx.save_for_backward(suits, table, *inner, *weights)
        return new_suits, table

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_suits: Tensor, d_table: Tensor) -> tuple[Tensor, ...]:
        suits, table, pooled, thought, inside, *weights = ctx.saved_tensors
        gather, _, think, _, spread, _, inner, outer = weights
        d_suits = d_suits.flatten(0, 1)
        d_outer = d_suits.T @ inside
        d_inside = _through_relu(d_suits @ outer, inside)
        d_spread = d_inside.view_as(suits).sum(1)
        d_table = torch.addmm(d_table, d_spread, spread)
        d_thought = _through_relu(d_table @ think, thought)
        d_sides, d_trumps = (d_thought @ gather).chunk(2, dim=1)
        d_suits = torch.addmm(d_suits, d_inside, inner).view_as(suits)
        d_suits[:, :TRUMP].add_(d_sides[:, None])
        d_suits[:, TRUMP].add_(d_trumps)
        return (
            d_suits, d_table + d_thought,
            d_thought.T @ pooled, d_thought.sum(0),
            d_table.T @ thought, d_table.sum(0),
            d_spread.T @ table, d_spread.sum(0),
            d_inside.T @ suits.flatten(0, 1), d_outer,
        )  # fmt: skip


def _through_relu(gradient: Tensor, output: Tensor) -> Tensor:
    return torch.ops.aten.threshold_backward.grad_input(gradient, output, 0, grad_input=gradient)


class CardScorer(torch.autograd.Function):
    """Logits (N, 52) of the legal cards.

    Takes advice (N, 4, W), the weights of `card_in` (CARD_FEATURES, W) and `policy` (W,), each
    card's surroundings (N, 52) and the legal cards (N, 52).
    """

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        advice, card_in, policy, cards, legal = inputs
        places = torch.from_numpy(np.flatnonzero(legal.numpy()))
        units = torch.from_numpy(_units(*_arrays(advice, card_in, cards, places))).relu_()
        ctx.save_for_backward(card_in, policy, cards, places, units)
        with torch.autocast("cpu", enabled=False):
            logits = units.new_zeros(legal.shape)
            logits.view(-1).index_copy_(0, places, units @ policy)
        return logits

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_logits: Tensor) -> tuple[Tensor | None, ...]:
        gradients = _score_gradients(*_arrays(d_logits, *ctx.saved_tensors))
        return *map(torch.from_numpy, gradients), None, None


@compiled
def _feature(surroundings: int, digit: int) -> int:
    """The card feature that is 1 for one digit of a card's surroundings."""
    return _STARTS[digit] + min(surroundings >> 4 * digit & 15, _LIMITS[digit])


@compiled
def _four_features(surroundings: int, first: int) -> tuple[int, int, int, int]:
    """Four digits share a loop over the units, since starting a loop costs more than its sums."""
    return (
        _feature(surroundings, first),
        _feature(surroundings, first + 1),
        _feature(surroundings, first + 2),
        _feature(surroundings, first + 3),
    )


@compiled
def _units(
    advice: np.ndarray,
    card_in: np.ndarray,
    cards: np.ndarray,
    places: np.ndarray,
) -> np.ndarray:
    """The scorer's hidden units (M, W) before the ReLU, for M flat indices of legal cards."""
    width = card_in.shape[1]
    units = np.empty((len(places), width), np.float32)
    for index, place in enumerate(places):
        row, card = divmod(place, CARDS)
        for unit in range(width):
            units[index, unit] = advice[row, card // RANKS, unit]
        for digit in range(0, _DIGITS, 4):
            a, b, c, d = _four_features(cards[row, card], digit)
            for unit in range(width):
                units[index, unit] += (
                    card_in[a, unit] + card_in[b, unit] + (card_in[c, unit] + card_in[d, unit])
                )
    return units


@compiled
def _score_gradients(
    d_logits: np.ndarray,
    card_in: np.ndarray,
    policy: np.ndarray,
    cards: np.ndarray,
    places: np.ndarray,
    units: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The gradients of the advice, `card_in` and `policy`."""
    width = len(policy)
    d_advice = np.zeros((len(cards), SUITS, width), np.float32)
    d_card_in, d_policy = np.zeros_like(card_in), np.zeros_like(policy)
    d_units = np.empty(width, np.float32)
    for index, place in enumerate(places):
        row, card = divmod(place, CARDS)
        for unit in range(width):
            passed = d_logits[row, card] * np.float32(units[index, unit] > 0)
            d_policy[unit] += passed * units[index, unit]
            d_units[unit] = passed * policy[unit]
        for unit in range(width):
            d_advice[row, card // RANKS, unit] += d_units[unit]
        for digit in range(_DIGITS):
            one = _feature(cards[row, card], digit)
            for unit in range(width):
                d_card_in[one, unit] += d_units[unit]
    return d_advice, d_card_in, d_policy


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]
