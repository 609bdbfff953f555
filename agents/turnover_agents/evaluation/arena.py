"""Plays two agents against each other on paired deals."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from turnover_agents.core.identity import warn_of_other_game
from turnover_agents.core.validation import checked_act
from turnover_agents.evaluation.results import GAME, Result, summarize
from turnover_agents.loading import Player, as_agent, name_of
from turnover_env import BatchEnv, BatchStep, Record, rules
from turnover_env.engine.batch_state import MAX_GAMES
from turnover_env.engine.dealing import MAX_SEED, derive_seed, spread_seed
from turnover_env.errors import count, integer
from turnover_env.options import GameOptions
from turnover_env.records.record import seeded_record
from turnover_env.size import FULL, Size, checked_size

MAX_DEALS = 10_000_000
BATCH = 2048

# From observations and masks to a legal card, or a negated `faults.Fault`, for each row.
Side = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Given the number of a deal, the first agent's seat, and the game.
OnGame = Callable[[int, int, Record], object]


def evaluate(
    agent: Player,
    opponent: Player,
    *,
    deals: int = 1000,
    episode: str = "round",
    target: int = 100,
    seed: int = 0,
    batch_size: int = BATCH,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    **size: int,
) -> Result:
    """Score `agent` against `opponent`. Each is an agent, or a name that `load_agent` takes.

    Every deal is played twice with the seats swapped. The deals follow from `seed` alone, and are
    never those of a training run. `progress` is called with each number of episodes just finished.
    `on_game(deal, seat, record)` is called for each episode, with `agent`'s seat in it. `target`
    ends a match, and `size` takes the env's `suits`, `ranks`, `piles` and `hand_cards`.
    """
    return play_pairs(
        agent,
        opponent,
        deals=deals,
        episode=episode,
        stream=evaluation_stream(seed),
        batch_size=batch_size,
        progress=progress,
        on_game=on_game,
        target=target,
        size=checked_size(size),
    )


def play_pairs(
    agent: Player,
    opponent: Player,
    *,
    deals: int,
    episode: str,
    stream: int,
    target: int = 100,
    batch_size: int = BATCH,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    size: Size = FULL,
) -> Result:
    """`evaluate` on the deals of any `stream`, so that monitoring and tuning can have their own."""
    counts = even_counts(checked_deals(deals), count("batch_size", batch_size, 1, MAX_GAMES))
    players = agent, opponent
    batches = pair_batches(
        players,
        counts=counts,
        episode=episode,
        stream=stream,
        target=target,
        progress=progress,
        on_game=on_game,
        size=size,
    )
    games = np.concatenate(list(batches))
    names = {"agent": name_of(agent), "opponent": name_of(opponent)}
    return summarize(games, episode=episode, size=size, **names)


def evaluation_stream(seed: int) -> int:
    """The stream of deals that a user's seed stands for."""
    return derive_seed("evaluation", integer("seed", seed, 0, MAX_SEED))


def checked_deals(deals: int) -> int:
    return count("deals", deals, 1, MAX_DEALS)


def even_counts(deals: int, batch_size: int) -> Iterator[int]:
    return (min(batch_size, deals - start) for start in range(0, deals, batch_size))


def strict_side(player: Player, seed: int) -> Side:
    """A side whose faults are errors."""
    return partial(checked_act, as_agent(player, seed), name_of(player))


def choose_cards(step: BatchStep, live: np.ndarray, sides: Sequence[Side]) -> np.ndarray:
    """The cards (N,) that the `sides`, by seat, play in the games marked `live` (N,)."""
    cards = np.zeros(len(live), np.int64)
    for seat, side in enumerate(sides):
        if (turn := live & (step.player == seat)).any():
            cards[turn] = side(step.observation[turn], step.action_mask[turn])
    return cards


def pair_batches(
    players: tuple[Player, Player],
    *,
    counts: Iterable[int],
    episode: str,
    stream: int,
    target: int = 100,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    make_side: Callable[[Player, int], Side] = strict_side,
    size: Size = FULL,
) -> Iterator[np.ndarray]:
    """The games, GAME (count, 2), of each next few deals of `stream`, from the first's side."""
    terms = GameOptions(
        episode=episode, reward="tricks", target=target, illegal="forfeit", **asdict(size)
    )
    # An instance for each seat, so that nothing seen of a deal is remembered in the other. Their
    # seeds are a one-way hash of the stream, in the range that every library accepts.
    halves = [
        [make_side(p, derive_seed("agent", stream, seat, i) % 2**32) for i, p in enumerate(players)]
        for seat in (0, 1)
    ]
    warn_of_other_game(players, size)
    start = 0
    for deals in counts:
        games = np.zeros((deals, 2), GAME)
        games["deal"], games["seat"] = np.arange(start, start + deals)[:, None], (0, 1)
        seeds = spread_seed(stream, start, start + deals)
        for seat, sides in enumerate(halves):
            moves = _play(games[:, seat], seeds, sides, seat, terms, progress)
            names = name_of(players[seat]), name_of(players[1 - seat])
            if on_game is None:
                continue
            for game in range(deals):
                cards, ends = moves[:, :, game].T
                rounds = [part.tolist() for part in np.split(cards, np.flatnonzero(ends) + 1)[:-1]]
                record = seeded_record(
                    int(seeds[game]),
                    rounds,
                    size,
                    episode=episode,
                    target=terms.target,
                    players=names,
                )
                on_game(start + game, seat, record)
        start += deals
        yield games


def _play(
    rows: np.ndarray,
    seeds: np.ndarray,
    sides: list[Side],
    seat: int,
    terms: GameOptions,
    progress: Callable[[int], object] | None,
) -> np.ndarray:
    """Play out one episode per seed, with the first side in `seat`, and fill in `rows` (N,).

    Returns, for each of T steps, each game's card and whether that ended a round: int8 (T, 2, N).
    """
    env = BatchEnv(len(rows), autoreset=False, **asdict(terms))
    step = env.reset(seed=seeds)
    rows["dealer"] = 1 - step.player
    live, moves = np.ones(len(rows), bool), []
    while live.any():
        cards = choose_cards(step, live, sides[::-1] if seat else sides)
        faults = np.flatnonzero(cards < 0)
        causes = -cards[faults]
        cards[faults] = step.action_mask[faults].argmin(axis=1)
        step = env.step(cards)
        moves.append(np.array([cards, step.round_done], np.int8))
        rows["rounds"] += step.round_done
        finished = step.done & step.round_done
        rows["tricks"][finished] = step.score[finished, seat]
        rows["opponent_tricks"][finished] = step.score[finished, 1 - seat]
        rows["outcome"][finished] = np.sign(rows["tricks"] - rows["opponent_tricks"])[finished]
        for game, cause in zip(faults.tolist(), causes, strict=True):
            _charge(rows[game], step, game, seat, cause, terms.size)
        live &= ~step.done
        if progress and step.done.any():
            progress(int(step.done.sum()))
    return np.stack(moves)


def _charge(row: np.void, step: BatchStep, game: int, seat: int, cause: int, size: Size) -> None:
    """Fill in the row of a forfeited game: the offender loses it, and every trick still to come."""
    offender = int(step.reward[game].argmin())
    lost = int(-step.reward[game, offender])
    totals = step.score[game] + step.tricks[game]
    totals[1 - offender] += lost
    row["tricks"], row["opponent_tricks"] = totals[seat], totals[1 - seat]
    row["rounds"] += -(-(step.tricks[game, 1 - offender] + lost) // rules.majority(size.tricks))
    row["outcome"] = -1 if offender == seat else 1
    row["fault" if offender == seat else "opponent_fault"] = cause
