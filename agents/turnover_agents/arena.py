"""Plays two agents against each other on paired deals."""

import os
from collections.abc import Callable

import numpy as np

from turnover_agents.loading import load_agent
from turnover_agents.protocol import Agent
from turnover_agents.results import GAME, Result, summarize
from turnover_agents.rows import ask
from turnover_env import BatchEnv
from turnover_env.batch import MAX_GAMES
from turnover_env.dealing import MAX_SEED, derive_seed, spread_seed
from turnover_env.episode import EPISODES
from turnover_env.errors import InputError, integer, one_of

MAX_DEALS = 10_000_000

Player = Agent | str | os.PathLike[str]


def evaluate(
    agent: Player,
    opponent: Player,
    *,
    deals: int = 1000,
    episode: str = "round",
    seed: int = 0,
    batch_size: int = 2048,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """Score `agent` against `opponent`. Each is an agent, or a name that `load_agent` takes.

    Every deal is played twice with the seats swapped. The deals follow from `seed` alone, and are
    never those of a training run. `progress` is called with each number of episodes just finished.
    """
    seed = integer("seed", seed, 0, MAX_SEED)
    return play_pairs(
        agent,
        opponent,
        deals=deals,
        episode=episode,
        stream=derive_seed("evaluation", seed),
        batch_size=batch_size,
        progress=progress,
    )


def play_pairs(
    agent: Player,
    opponent: Player,
    *,
    deals: int,
    episode: str,
    stream: int,
    batch_size: int = 2048,
    progress: Callable[[int], object] | None = None,
) -> Result:
    """`evaluate` on the deals of any `stream`, so that monitoring and tuning can have their own."""
    deals = integer("deals", deals, 1, MAX_DEALS)
    batch_size = integer("batch_size", batch_size, 1, MAX_GAMES)
    one_of("episode", episode, EPISODES)
    names = _name(agent), _name(opponent)
    games = np.zeros((deals, 2), GAME)
    for seat in (0, 1):
        # Fresh instances, so that nothing seen of a deal is remembered in the other seat. Their
        # seeds are a one-way hash of the stream.
        sides = [
            (_instance(player, derive_seed("agent", stream, seat, side)), names[side])
            for side, player in enumerate((agent, opponent))
        ]
        for start in range(0, deals, batch_size):
            rows = games[start : start + batch_size, seat]
            rows["deal"], rows["seat"] = np.arange(start, start + len(rows)), seat
            seeds = spread_seed(stream, start, start + len(rows))
            _play(rows, seeds, sides, seat, episode, progress)
    return summarize(games, agent=names[0], opponent=names[1], episode=episode)


def _name(player: Player) -> str:
    return os.fspath(player) if isinstance(player, str | os.PathLike) else type(player).__name__


def _instance(player: Player, seed: int) -> Agent:
    if isinstance(player, str | os.PathLike):
        return load_agent(player, seed=seed % 2**32)  # the range that every library accepts
    if not callable(getattr(player, "act", None)):
        raise InputError(f"{_name(player)} is not an agent: it has no act() method")
    return player


def _play(
    rows: np.ndarray,
    seeds: np.ndarray,
    sides: list[tuple[Agent, str]],
    seat: int,
    episode: str,
    progress: Callable[[int], object] | None,
) -> None:
    """Play out one episode per seed, with the first side in `seat`, and fill in `rows` (N,)."""
    env = BatchEnv(len(rows), episode=episode, reward="win", autoreset=False)
    step = env.reset(seed=seeds)
    rows["dealer"] = 1 - step.player
    live = np.ones(len(rows), bool)
    cards = np.zeros(len(rows), np.int64)
    while live.any():
        for side, (player, name) in enumerate(sides):
            turn = live & (step.player == seat ^ side)
            if turn.any():
                cards[turn] = ask(player, name, step.observation[turn], step.action_mask[turn])
        step = env.step(cards)
        rows["rounds"] += step.round_done
        rows["outcome"][step.done] = step.reward[step.done, seat]
        live &= ~step.done
        if progress and step.done.any():
            progress(int(step.done.sum()))
    rows["tricks"], rows["opponent_tricks"] = step.score[:, seat], step.score[:, 1 - seat]
