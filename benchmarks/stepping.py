"""Measures the steps per CPU-second of our environments and of other libraries' environments.

A step is a random legal move with the next observation and mask. Dealing is timed; choosing the
move is not. One-game environments choose their moves first, and are timed on a replay.
"""

import random
from collections.abc import Callable
from functools import partial
from time import process_time
from typing import Any, NamedTuple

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
    """A uniformly random legal move (N,) for each of the masks (N, A)."""
    legal_so_far = masks.cumsum(axis=1, dtype=np.int8)
    legal_counts = legal_so_far[:, -1]
    skipped = (rng.random(len(masks)) * legal_counts).astype(np.int8)
    return (legal_so_far > skipped[:, None]).argmax(axis=1)


def batch_env(games: int = BATCH, steps: int = 500, compiled: bool | None = None) -> float:
    env = turnover_env.BatchEnv(games, compiled=compiled)
    rng = np.random.default_rng(0)
    step = env.reset(seed=0)
    seconds = 0.0
    for index in range(_WARM_UP + steps):
        cards = random_moves(step.action_mask, rng)
        start = process_time()
        step = env.step(cards)
        if index >= _WARM_UP:
            seconds += process_time() - start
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
        if index >= _JAX_WARM_UP:
            seconds += process_time() - start
    return games * steps / seconds


def openspiel_spades(games: int = 3000) -> float:
    import pyspiel
    from open_spiel.python.observation import make_observation

    game = pyspiel.load_game("spades")
    rng = random.Random(0)
    observation = make_observation(game)
    steps = 0
    seconds = 0.0
    for _ in range(games):
        state = game.new_initial_state()
        deal: list[int] = []
        moves: list[int] = []
        while not state.is_terminal():
            action = rng.choice(state.legal_actions())
            if state.is_chance_node():
                deal.append(action)
            else:
                moves.append(action)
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
    """The speed of a PettingZoo AEC env, over whole episodes with at least `steps` calls."""
    env = make()
    rng = np.random.default_rng(0)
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
    replay = iter(moves)
    start = process_time()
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


class _Pairing(NamedTuple):
    """A row of the table: one of our environments and a peer, each with its measurement."""

    name: str
    measure: Callable[[], float]
    peer_name: str
    measure_peer: Callable[[], float]


_PAIRINGS = [
    _Pairing("BatchEnv(4096)", batch_env, "Pgx leduc_holdem", pgx_leduc),
    _Pairing("BatchEnv(4096)", batch_env, "OpenSpiel spades", openspiel_spades),
    _Pairing("the same, compiled=False", numpy_batch_env, "Pgx leduc_holdem", pgx_leduc),
    _Pairing("BatchEnv(256)", small_batch_env, "Pgx leduc_holdem, 256", small_pgx_leduc),
    _Pairing("BatchEnv(256)", small_batch_env, "the same, compiled=True", small_compiled_env),
    _Pairing("env()", aec_env, "PettingZoo leduc_holdem_v4", pettingzoo_leduc),
]

_JAX_ROUNDS = partial(pgx_game, "round", BATCH, 200)
_JAX_MATCHES = partial(pgx_game, "match", BATCH, 200)
_SPARROW_MAHJONG = partial(pgx_game, "sparrow_mahjong", BATCH, 50)
_JAX_PAIRINGS = [
    _Pairing("TurnoverBridge, rounds", _JAX_ROUNDS, "Pgx sparrow_mahjong", _SPARROW_MAHJONG),
    _Pairing("TurnoverBridge, rounds", _JAX_ROUNDS, "Pgx leduc_holdem", pgx_leduc),
    _Pairing("TurnoverBridge, matches", _JAX_MATCHES, "Pgx sparrow_mahjong", _SPARROW_MAHJONG),
    _Pairing("TurnoverBridge, matches", _JAX_MATCHES, "Pgx leduc_holdem", pgx_leduc),
]


def report(repeats: int) -> None:
    _compare(_PAIRINGS, repeats)


def report_jax(repeats: int) -> None:
    _compare(_JAX_PAIRINGS, repeats)


def _compare(pairings: list[_Pairing], repeats: int) -> None:
    # A measurement that appears in several rows is made only once in each repeat.
    rates: dict[Callable[[], float], list[float]] = {}
    for pairing in pairings:
        rates[pairing.measure] = []
        rates[pairing.measure_peer] = []
    # The libraries take turns, so that a temporary slowdown of the machine affects all of them.
    for _ in range(repeats):
        for measure, results in rates.items():
            results.append(isolated(measure))

    rows = []
    for pairing in pairings:
        ours = rates[pairing.measure]
        peer = rates[pairing.measure_peer]
        rows.append(
            [pairing.name, spread(ours), pairing.peer_name, spread(peer), ratios(ours, peer)]
        )
    print_table(["ours", "steps per CPU-second", "peer", "steps per CPU-second", "ratio"], rows)
