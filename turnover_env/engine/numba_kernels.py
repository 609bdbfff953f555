"""The functions of `numpy_kernels` in numba, with the same arguments and results.

Writing 2 kB of observation for each game is most of a large step's cost. Here that takes one pass
over memory, while numpy needs several.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS
from turnover_env.engine.bits import lowest
from turnover_env.engine.jit import compiled
from turnover_env.observation import FLAGS, OBSERVATION_SIZE, TIMES

# Lookup tables from four bits to four 0/1 values, packed in one element so that one store suffices.
_NIBBLES = (np.arange(16)[:, None] >> np.arange(4)) & 1
_AS_FLOATS = _NIBBLES.astype(np.float32).view(np.complex128).ravel()
_AS_BYTES = _NIBBLES.astype(np.int8).view(np.uint32).ravel()
# The flags are some planes of 52 cards, and then the other flags. A nibble is four flags.
_PLANE_NIBBLES = CARDS // 4
_PLANES, _OTHER_NIBBLES = divmod(FLAGS // 4, _PLANE_NIBBLES)
_CACHE_BYTES = 8 << 20  # observations of this size would fill a CPU's cache
_TIME_UNIT = np.float32(observation.time_of(1))


@register_jitable
def position_at(f: np.ndarray, g: int) -> rules.Position:
    """The position of game `g` in the fields `f`, int64 (F, N)."""
    return rules.Position(
        f[0, g], f[1, g], f[2, g], f[3, g], f[4, g], f[5, g], f[6, g],
        f[7, g], f[8, g], f[9, g], f[10, g], f[11, g], f[12, g],
    )  # fmt: skip


@register_jitable(inline="always")
def set_position(fields: np.ndarray, game: int, p: rules.Position) -> None:
    """Write `p` as the position of `game` in `fields`, int64 (F, N)."""
    for index in range(len(p)):
        fields[index, game] = p[index]


@register_jitable
def _store(
    fields: np.ndarray, times: np.ndarray, game: int, before: rules.Position, after: rules.Position
) -> None:
    """Write the position `after` a card, and the times of the cards played and turned."""
    times[game, after.last] = after.count
    turned = rules.turned_cards(before, after)
    while turned:
        times[game, CARDS + lowest(turned)] = after.count
        turned &= turned - 1
    set_position(fields, game, after)


@compiled
def play(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
    variant: int,
) -> None:
    for game in range(len(cards)):
        if not playing[game]:
            continue
        before = position_at(fields, game)
        card = cards[game]
        after = rules.play(before, card, np.int64(beneath[game, card]), variant)
        _store(fields, times, game, before, after)


@compiled
def step_all(
    fields: np.ndarray,
    beneath: np.ndarray,
    times: np.ndarray,
    score: np.ndarray,
    cards: np.ndarray,
    playing: np.ndarray,
    *options: int,
) -> np.ndarray:
    named_options = step.StepOptions(*options)
    results = np.zeros((3, len(cards)), np.int64)
    for game in range(len(cards)):
        if not playing[game]:
            continue
        before = position_at(fields, game)
        card = cards[game]
        under = np.int64(beneath[game, card])
        outcome = step.step(before, score[game, 0], score[game, 1], card, under, named_options)
        _store(fields, times, game, before, outcome.position)
        score[game, 0], score[game, 1] = outcome.score0, outcome.score1
        results[0, game] = outcome.reward
        results[1, game] = outcome.round_done
        results[2, game] = outcome.done
    return results


@intrinsic
def _stream(typing_context: Any, target: Any, source: Any) -> Any:
    """Copy one observation between two 16-byte aligned addresses, bypassing the cache."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        four_floats = ir.VectorType(ir.FloatType(), 4).as_pointer()
        to = builder.inttoptr(addresses[0], four_floats)
        start = builder.inttoptr(addresses[1], four_floats)
        hint = builder.module.add_metadata([ir.IntType(32)(1)])
        for index in range(OBSERVATION_SIZE // 4):
            offset = [ir.IntType(64)(index)]
            value = builder.load(builder.gep(start, offset), align=16)
            store = builder.store(value, builder.gep(to, offset), align=16)
            store.set_metadata("nontemporal", hint)

    return types.void(types.uintp, types.uintp), generate


@intrinsic
def _fence(typing_context: Any) -> Any:
    """Make streamed stores visible to other threads."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.fence("seq_cst")

    return types.void(), generate


@register_jitable(inline="always")
def _fill(row: np.ndarray, wide: np.ndarray, flags: Any, scalars: Any) -> None:
    """Write all but the times into an observation `row` (D,).

    `wide` is the same memory as complex128, so each of its elements is four floats of `row`.
    """
    for plane in range(_PLANES):
        for k in range(_PLANE_NIBBLES):
            wide[plane * _PLANE_NIBBLES + k] = _AS_FLOATS[(flags[plane] >> (4 * k)) & 15]
    for k in range(_OTHER_NIBBLES):
        wide[_PLANES * _PLANE_NIBBLES + k] = _AS_FLOATS[(flags[_PLANES] >> (4 * k)) & 15]
    for k in range(len(scalars)):
        row[FLAGS + TIMES + k] = scalars[k]


@compiled
def observe(
    result: np.ndarray,
    fields: np.ndarray,
    times: np.ndarray,
    seat: np.ndarray,
    live: np.ndarray,
    score: np.ndarray,
    target: np.ndarray,
    deck_flags: int,
    length: int,
) -> None:
    row = np.empty(OBSERVATION_SIZE, np.float32)
    wide = row.view(np.complex128)
    # A large result bypasses the CPU cache, so that it does not evict the games' state.
    is_aligned = (result.ctypes.data | row.ctypes.data) % 16 == 0
    streaming = result.nbytes >= _CACHE_BYTES and is_aligned
    for game in range(len(seat)):
        p = position_at(fields, game)
        own = seat[game]
        for k in range(TIMES):
            row[FLAGS + k] = np.float32(times[game, k]) * _TIME_UNIT
        scalars = observation.scalars(
            p, own, score[game, own], score[game, 1 - own], target[game], length
        )
        _fill(row, wide, observation.flags(p, own, live[game], deck_flags), scalars)
        if streaming:
            _stream(result[game].ctypes.data, row.ctypes.data)
        else:
            for k in range(OBSERVATION_SIZE):
                result[game, k] = row[k]
    _fence()


@compiled
def legal(fields: np.ndarray, live: np.ndarray, variant: int) -> tuple[np.ndarray, np.ndarray]:
    sets = np.empty(len(live), np.int64)
    masks = np.empty((len(live), _PLANE_NIBBLES), np.uint32)
    for game in range(len(live)):
        cards = rules.legal_cards(position_at(fields, game), variant) * live[game]
        sets[game] = cards
        for k in range(_PLANE_NIBBLES):
            masks[game, k] = _AS_BYTES[(cards >> (4 * k)) & 15]
    return sets, masks.view(np.int8)


@compiled
def step_one(
    template: np.ndarray, card: int, beneath: int, score0: int, score1: int,
    variant: int, length: int, target: int, reward: int, *fields: int,
) -> tuple[Any, ...]:  # fmt: skip
    before = rules.Position(*fields)
    options = step.StepOptions(variant, length, target, reward)
    outcome = step.step(before, score0, score1, card, beneath, options)
    p = outcome.position
    template[FLAGS + card] = observation.time_of(p.count)
    turned = rules.turned_cards(before, p)
    while turned:
        template[FLAGS + CARDS + lowest(turned)] = observation.time_of(p.count)
        turned &= turned - 1
    # `p[:]` is a plain tuple, which numba returns much faster than a named one.
    return (
        p[:],
        rules.legal_cards(p, variant),
        outcome.reward,
        outcome.round_done,
        outcome.done,
        outcome.score0,
        outcome.score1,
    )


@compiled
def observe_one(
    template: np.ndarray, seat: int, legal: int, deck_flags: int, length: int, score: int,
    other_score: int, target: int, *fields: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    p = rules.Position(*fields)
    result = template.copy()
    scalars = observation.scalars(p, seat, score, other_score, target, length)
    flags = observation.flags(p, seat, np.int64(legal != 0), deck_flags)
    _fill(result, result.view(np.complex128), flags, scalars)
    mask = np.zeros(CARDS, np.int8)
    if seat == p.mover:
        for card in range(CARDS):
            mask[card] = (legal >> card) & 1
    return result, mask
