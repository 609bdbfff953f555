"""One game in JAX: dealing it, stepping it and observing it. `jax.vmap` makes a batch.

The rules need 64-bit integers, which JAX has off by default. So every function turns them on for
its own work, and stores each 64-bit number as two uint32 words, which are valid in either mode.
"""

from functools import wraps
from typing import Any, NamedTuple, TypeVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from turnover_env import observation, rules, step
from turnover_env.cards import CARDS, NO_CARD
from turnover_env.engine import dealing
from turnover_env.observation import FLAGS, TIMES
from turnover_env.options import GameOptions, Setup

_Function = TypeVar("_Function")
_NOT_DEALT = 2 * CARDS  # the place of a card that a small deck lacks; nothing lies on or under it


class Game(NamedTuple):
    """The state of one game."""

    fields: Array  # uint32 (F, 2): a `rules.Position`
    places: Array  # int8 (52,): each card's index in the deck that was dealt
    times: Array  # uint8 (104,): `count` when each card was played, then when it was turned
    score: Array  # int32 (2,)
    live: Array  # bool (): True until the episode ends
    stream: Array  # uint32 (2,): the key of the next deck; see `dealing`


def _in_64_bits(function: _Function) -> _Function:
    @wraps(cast(Any, function))
    def wrapped(*arguments: Any) -> Any:
        with jax.enable_x64():
            return cast(Any, function)(*arguments)

    return cast(_Function, wrapped)


def _to_words(numbers: Any) -> Array:
    """A sequence of K 64-bit numbers as uint32 (K, 2), with the low word first."""
    return lax.bitcast_convert_type(jnp.stack(numbers), jnp.uint32)


def _position(game: Game) -> rules.Position:
    return rules.Position(*lax.bitcast_convert_type(game.fields, jnp.int64))


def _masks(sets: Any) -> Array:
    """A sequence of K sets of cards as masks, bool (K, 52)."""
    # Without the barrier, XLA computes each set again for every column.
    words = lax.optimization_barrier(_to_words(sets))
    bits = (words[:, :, None] >> jnp.arange(32, dtype=jnp.uint32)) & 1
    return bits.reshape(-1, 64)[:, :CARDS] != 0


def _set_of(mask: Array) -> Array:
    """A mask, bool (52,), as a set of cards."""
    return jnp.where(mask, 1 << jnp.arange(CARDS, dtype=jnp.int64), 0).sum()


def _ranks(values: Array) -> Array:
    """The index, int8 (K,), that each of the distinct `values` (K,) would have if they were sorted.

    On a CPU, comparing all pairs is several times faster than XLA's sort of so few values.
    """

    def count(index: Array, ranks: Array) -> Array:
        return ranks + (lax.dynamic_index_in_dim(values, index) < values)

    # Without a loop, XLA would repeat the comparisons for each use of the result.
    length = len(values)
    return lax.fori_loop(0, length, count, jnp.zeros(length, jnp.int8), unroll=length // 2)


def _select(condition: Array, if_true: Game, if_false: Game) -> Game:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def _stream_of(key: Array) -> Array:
    """The stream, uint64 (), of the seed that `key` holds: `jax.random.key(7)` holds 7."""
    high, low = jax.random.key_data(key)[:2].astype(jnp.uint64)
    return dealing.stream_keys((high << 32) | low)


def _shuffle(stream: Array, setup: Setup) -> tuple[Array, Array]:
    """The places, int8 (52,), and the dealer that `dealing.draw` gives for a stream's next deck."""
    keys, dealer = dealing.sort_keys(stream, setup)
    places = jnp.full(CARDS, _NOT_DEALT, jnp.int8)
    ranks = _ranks(keys)
    return ranks if len(setup.cards) == CARDS else places.at[setup.cards].set(ranks), dealer


def _lay_out(places: Array, dealer: Array, score: Array, stream: Array, setup: Setup) -> Game:
    """A new round, dealt with the next deck of `stream` or in its place."""
    is_dealt = places != _NOT_DEALT
    first_top, first_hand_card = 2 * setup.piles, 4 * setup.piles
    position = rules.opening(
        dealer.astype(jnp.int64),
        _set_of(is_dealt & (places % 2 == 0)),
        _set_of(is_dealt & (places >= first_hand_card)),
        _set_of((places >= first_top) & (places < first_hand_card)),
    )
    return Game(
        fields=_to_words(position),
        places=places,
        times=jnp.zeros(TIMES, jnp.uint8),
        score=score.astype(jnp.int32),
        live=jnp.bool_(True),
        stream=_to_words([stream + dealing.GAMMA])[0],
    )


@_in_64_bits
def deal(key: Array, setup: Setup) -> Game:
    """A new episode, with the decks and the dealer that the other envs draw from this seed."""
    stream = _stream_of(key)
    places, dealer = _shuffle(stream, setup)
    return _lay_out(places, dealer, jnp.zeros(2, jnp.int32), stream, setup)


@_in_64_bits
def deal_deck(deck: Array, dealer: Array, score: Array, key: Array, setup: Setup) -> Game:
    """A new episode from `deck` (C,), at `score` (2,). Later decks come from `key`."""
    order = jnp.arange(len(setup.cards), dtype=jnp.int8)
    places = jnp.full(CARDS, _NOT_DEALT, jnp.int8).at[deck].set(order)
    return _lay_out(places, dealer, score, _stream_of(key), setup)


def _beneath(places: Array, card: Array, setup: Setup) -> Array:
    """The card that was dealt under `card`, or NO_CARD."""
    place = places[card] - 2 * setup.piles
    is_under = (places == place) & (place < 2 * setup.piles)
    return jnp.where(is_under, jnp.arange(CARDS, dtype=jnp.int8), NO_CARD).min().astype(jnp.int64)


@_in_64_bits
def play(game: Game, action: Array, options: GameOptions) -> tuple[Game, Array]:
    """The game after `action`, and both rewards, float32 (2,). An illegal action forfeits."""
    before, setup = _position(game), options.setup
    score0, score1 = game.score.astype(jnp.int64)
    card = jnp.clip(action.astype(jnp.int64), 0, CARDS - 1)
    is_legal = (card == action) & (((rules.legal_cards(before, setup.variant) >> card) & 1) != 0)

    beneath = _beneath(game.places, card, setup)
    outcome = step.step(before, score0, score1, card, beneath, options.for_step)
    after = outcome.position
    # The card played and the cards turned, in the order of `times`.
    events = _masks([after.played ^ before.played, rules.turned_cards(before, after)]).ravel()
    played = game._replace(
        fields=_to_words(after),
        times=jnp.where(events, after.count.astype(jnp.uint8), game.times),
        score=jnp.stack([outcome.score0, outcome.score1]).astype(jnp.int32),
        live=outcome.done == 0,
    )
    if options.is_match:
        stream = lax.bitcast_convert_type(game.stream, jnp.uint64)
        places, _ = _shuffle(stream, setup)
        next_round = _lay_out(places, 1 - before.dealer, played.score, stream, setup)
        played = _select((outcome.round_done != 0) & played.live, next_round, played)

    penalty = step.forfeit(before, score0, score1, options.for_step)
    units = jnp.where(is_legal, outcome.reward, penalty)
    # This uses float64, as numpy does, so that a stake is rounded in the same way.
    rewards = jnp.stack([units, -units]).astype(jnp.float64) * options.reward_unit
    forfeited = game._replace(live=jnp.bool_(False))
    return _select(is_legal, played, forfeited), rewards.astype(jnp.float32)


@_in_64_bits
def mover(game: Game) -> Array:
    """The seat to move, int32 ()."""
    return _position(game).mover.astype(jnp.int32)


@_in_64_bits
def legal_mask(game: Game, setup: Setup) -> Array:
    """The mover's legal cards, bool (52,)."""
    return _masks([rules.legal_cards(_position(game), setup.variant)])[0]


@_in_64_bits
def observe(game: Game, seat: Array, options: GameOptions) -> Array:
    """What `seat` sees, float32 (D,)."""
    p, setup, seat = _position(game), options.setup, seat.astype(jnp.int64)
    sets = observation.flags(p, seat, game.live.astype(jnp.int64), setup.flags)
    flags = _masks(sets).ravel()[:FLAGS]
    score0, score1 = game.score.astype(jnp.int64)
    score, other_score = step.own_first(score0, score1, seat)
    target = np.int64(options.for_step.target)
    scalars = observation.scalars(p, seat, score, other_score, target, setup.tricks)
    times = observation.time_of(game.times.astype(jnp.float32))
    return jnp.concatenate([flags, times, jnp.stack(scalars)], dtype=jnp.float32)


@_in_64_bits
def redraw(game: Game, key: Array, setup: Setup) -> Game:
    """The game with the cards that the mover cannot see, and the later decks, drawn again."""
    p = _position(game)
    hand, *face_down = observation.hidden_sets(p, p.mover, setup.deck)
    unseen = hand | face_down[0] | face_down[1]
    allowed_in_hand = unseen & ~rules.void_cards(p.voids, 1 - p.mover)
    in_hand, is_unseen, is_allowed = _masks([hand, unseen, allowed_in_hand])
    hand_key, order_key, decks_key = jax.random.split(key, 3)

    # The new hand is a uniform choice among the cards that it can hold.
    draws = jax.random.permutation(hand_key, CARDS) + CARDS * ~is_allowed
    in_new_hand = _ranks(draws) < in_hand.sum()
    # Both lists of cards start with the hand, go on with the face-down cards, and end with the
    # others in ascending order. Each card of the new list takes over from one of the old.
    cards = jnp.arange(CARDS)
    shuffled = jax.random.permutation(order_key, CARDS)
    old = jnp.argsort(jnp.where(is_unseen, game.places + CARDS * ~in_hand, 2 * CARDS + cards))
    new = jnp.argsort(jnp.where(is_unseen, shuffled + CARDS * ~in_new_hand, 2 * CARDS + cards))
    replaces = cards.at[new].set(old)

    names = "hands", "owned", "playable", "uncovered"
    masks = _masks([getattr(p, name) for name in names])[:, replaces]
    redrawn = p._replace(**{name: _set_of(mask) for name, mask in zip(names, masks, strict=True)})
    return game._replace(
        fields=_to_words(redrawn),
        places=game.places[replaces],
        stream=_to_words([_stream_of(decks_key)])[0],
    )
