"""Steps per CPU-second, for our environments and the peers'.

A step is a random legal move with the next observation and mask. Dealing is timed; choosing the
move is not. One-game environments choose their moves first, and are timed on a replay.
"""

import random
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any

import numpy as np

import turnover_env
from benchmarks.harness import isolated, ratios, spread
from turnover_cli.output.tables import print_table
from turnover_env.options import EPISODES

BATCH = 4096
SMALL_BATCH = 256
_WARM_UP = 1100  # steps, after which numba has taken over, and the games are at different stages
_JAX_WARM_UP = 10  # under vmap, a step does the same work at every stage of a game


def random_moves(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    so_far = masks.cumsum(axis=1, dtype=np.int8)
    return (so_far > (rng.random(len(masks)) * so_far[:, -1]).astype(np.int8)[:, None]).argmax(1)


def batch_env(games: int = BATCH, steps: int = 500, compiled: bool | None = None) -> float:
    env, rng = turnover_env.BatchEnv(games, compiled=compiled), np.random.default_rng(0)
    step, seconds = env.reset(seed=0), 0.0
    for index in range(_WARM_UP + steps):
        cards = random_moves(step.action_mask, rng)
        start = process_time()
        step = env.step(cards)
        seconds += (process_time() - start) * (index >= _WARM_UP)
    return games * steps / seconds


def numpy_batch_env() -> float:
    return batch_env(compiled=False)


def small_batch_env() -> float:
    return batch_env(SMALL_BATCH, 4000)


def small_compiled_env() -> float:
    return batch_env(SMALL_BATCH, 4000, compiled=True)


def small_pgx_leduc() -> float:
    return pgx_game("leduc_holdem", SMALL_BATCH, 2000)


def pgx_leduc() -> float:
    return pgx_game("leduc_holdem", BATCH, 500)


def pgx_game(name: str, games: int, steps: int) -> float:
    """One of Pgx's games, or ours if `name` is "round" or "match", under Pgx's `auto_reset`."""
    import jax
    import pgx
    from pgx.experimental import auto_reset

    from turnover_env.pgx import TurnoverBridge

    env = TurnoverBridge(episode=name) if name in EPISODES else pgx.make(name)
    rng = np.random.default_rng(0)
    advance = jax.jit(jax.vmap(auto_reset(env.step, env.init)))
    state = jax.jit(jax.vmap(env.init))(jax.random.split(jax.random.PRNGKey(0), games))
    seconds = 0.0
    for index in range(_JAX_WARM_UP + steps):
        moves = random_moves(np.asarray(state.legal_action_mask), rng).astype(np.int32)
        keys = jax.random.split(jax.random.PRNGKey(index + 1), games)
        inputs = jax.block_until_ready((jax.device_put(moves), keys))
        start = process_time()
        state = jax.block_until_ready(advance(state, *inputs))
        seconds += (process_time() - start) * (index >= _JAX_WARM_UP)
    return games * steps / seconds


def openspiel_spades(games: int = 3000) -> float:
    import pyspiel
    from open_spiel.python.observation import make_observation

    game, rng = pyspiel.load_game("spades"), random.Random(0)
    observation = make_observation(game)
    steps, seconds = 0, 0.0
    for _ in range(games):
        state, deal, moves = game.new_initial_state(), list[int](), list[int]()
        while not state.is_terminal():
            action = rng.choice(state.legal_actions())
            (deal if state.is_chance_node() else moves).append(action)
            state.apply_action(action)
        start = process_time()
        state = game.new_initial_state()
        for card in deal:
            state.apply_action(card)
        for action in moves:
            observation.set_from(state, state.current_player())
            state.legal_actions_mask()
            state.apply_action(action)
        seconds += process_time() - start
        steps += len(moves)
    return steps / seconds


def _aec(make: Callable[[], Any], steps: int) -> float:
    env, rng = make(), np.random.default_rng(0)
    moves: list[int | None] = []
    episodes = 0
    env.reset(seed=0)
    while len(moves) < steps:
        for _ in env.agent_iter():
            seen, _, terminated, truncated, _ = env.last()
            over = terminated or truncated
            moves.append(None if over else int(rng.choice(np.flatnonzero(seen["action_mask"]))))
            env.step(moves[-1])
        env.reset()
        episodes += 1
    env.reset(seed=0)
    replay, start = iter(moves), process_time()
    for _ in range(episodes):
        for _ in env.agent_iter():
            env.last()
            env.step(next(replay))
        env.reset()
    return sum(move is not None for move in moves) / (process_time() - start)


def aec_env() -> float:
    return _aec(turnover_env.env, 60_000)


def pettingzoo_leduc() -> float:
    import pettingzoo

    return _aec(partial(pettingzoo.make, "aec", "classic/leduc_holdem-v4"), 12_000)


_PAIRINGS = [
    ("BatchEnv(4096)", batch_env, "Pgx leduc_holdem", pgx_leduc),
    ("BatchEnv(4096)", batch_env, "OpenSpiel spades", openspiel_spades),
    ("the same, compiled=False", numpy_batch_env, "Pgx leduc_holdem", pgx_leduc),
    ("BatchEnv(256)", small_batch_env, "Pgx leduc_holdem, 256", small_pgx_leduc),
    ("BatchEnv(256)", small_batch_env, "the same, compiled=True", small_compiled_env),
    ("env()", aec_env, "PettingZoo leduc_holdem_v4", pettingzoo_leduc),
]

_JAX_ROUNDS = partial(pgx_game, "round", BATCH, 200)
_JAX_MATCHES = partial(pgx_game, "match", BATCH, 200)
_SPARROW_MAHJONG = partial(pgx_game, "sparrow_mahjong", BATCH, 50)
_JAX_PAIRINGS = [
    ("TurnoverBridge, rounds", _JAX_ROUNDS, "Pgx sparrow_mahjong", _SPARROW_MAHJONG),
    ("TurnoverBridge, rounds", _JAX_ROUNDS, "Pgx leduc_holdem", pgx_leduc),
    ("TurnoverBridge, matches", _JAX_MATCHES, "Pgx sparrow_mahjong", _SPARROW_MAHJONG),
    ("TurnoverBridge, matches", _JAX_MATCHES, "Pgx leduc_holdem", pgx_leduc),
]


def report(repeats: int) -> None:
    _compare(_PAIRINGS, repeats)


def report_jax(repeats: int) -> None:
    _compare(_JAX_PAIRINGS, repeats)


def _compare(pairings: list[Any], repeats: int) -> None:
    rates: dict[Callable[..., float], list[float]] = {
        measure: [] for _, ours, _, peer in pairings for measure in (ours, peer)
    }
    # Interleaved, so that a temporary slowdown of the machine affects every library.
    for _ in range(repeats):
        for measure, found in rates.items():
            found.append(isolated(measure))
    print_table(
        ["ours", "steps per CPU-second", "peer", "steps per CPU-second", "ratio"],
        (
            [
                name,
                spread(rates[ours]),
                other,
                spread(rates[peer]),
                ratios(rates[ours], rates[peer]),
            ]
            for name, ours, other, peer in pairings
        ),
    )
