"""Scores two agents against each other on paired deals."""

from collections.abc import Callable
from typing import Any

from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.pairing import OnGame, Pairing
from turnover_agents.evaluation.results import Result
from turnover_agents.loading import Player
from turnover_agents.parallel.workers import Jobs
from turnover_env.engine.dealing import MAX_SEED, derive_seed
from turnover_env.engine.episodes import MAX_GAMES
from turnover_env.errors import count, integer

MAX_DEALS = 10_000_000
BATCH = 2048  # the games that are played at once, by default


def evaluate(
    agent: Player,
    opponent: Player,
    *,
    deals: int = 1000,
    episode: str = "round",
    target: int = 100,
    stake: float | None = None,
    scores: tuple[int, int] = (0, 0),
    seed: int = 0,
    batch_size: int = BATCH,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    jobs: Jobs = 1,
    **setup: Any,
) -> Result:
    """Score `agent` against `opponent`. Each deal is played twice, with the seats swapped.

    Args:
        agent: An agent, or a name or a torch module that `load_agent` accepts. A name or a module
            is loaded for each seat. A name is loaded again for each piece of the work, unless its
            agent has a memory or calls a server.
        opponent: The same, for the other player.
        deals: The number of deals, up to 10,000,000. Twice as many episodes are played.
        episode: `"round"` or `"match"`.
        target: The points that end a match.
        stake: What each player bets on a round. With it, the result has `winnings`. The shipped
            agents ignore it: name `search,objective=stake` to play for the money.
        scores: The scores of seats 0 and 1 at the start of a match. The seats are swapped, so each
            agent starts from each score once.
        seed: Determines the deals, and seeds the agents that are given by name. No seed gives the
            deals of a training run.
        batch_size: The most games that are played at once. It does not change the deals.
        progress: Called with the number of episodes that have just finished.
        on_game: Called as `on_game(deal, seat, record)` for each episode, with the index of the
            deal, the seat of `agent`, and the `turnover_env.Record` of the game.
        jobs: The processes that play, or None for all cores if the work is long. The result is the
            same for any number. With an agent that is not loaded for each piece, only this process
            plays.
        **setup: `suits`, `ranks`, `piles`, `hand_cards`, `follow` and `trump`.

    Returns:
        The result from the point of view of `agent`.

    Raises:
        ValueError: If an argument is invalid, an agent cannot be loaded, or an agent returns
            anything but legal cards or `FORFEIT`.
    """
    stream = evaluation_stream(seed)
    conditions = Conditions.of(episode=episode, target=target, stake=stake, scores=scores, **setup)
    return play_pairs(
        agent,
        opponent,
        deals=deals,
        stream=stream,
        batch_size=batch_size,
        progress=progress,
        on_game=on_game,
        jobs=jobs,
        conditions=conditions,
    )


def play_pairs(
    agent: Player,
    opponent: Player,
    *,
    deals: int,
    stream: int,
    batch_size: int = BATCH,
    progress: Callable[[int], object] | None = None,
    on_game: OnGame | None = None,
    jobs: Jobs = 1,
    conditions: Conditions,
) -> Result:
    """Like `evaluate`, on the deals of `stream`. Monitoring and tuning use separate streams."""
    deals = checked_deals(deals)
    batch_size = count("batch_size", batch_size, 1, MAX_GAMES)
    pairing = Pairing(agent, opponent, conditions, stream)
    (games,) = pairing.play([deals], batch_size, jobs, progress, on_game)
    return pairing.result(games)


def evaluation_stream(seed: int) -> int:
    """The internal seed of the deals that `evaluate` plays for a user's `seed`."""
    return derive_seed("evaluation", integer("seed", seed, 0, MAX_SEED))


def checked_deals(deals: int) -> int:
    """`deals` as an int. Raises an InputError if it is outside its limits."""
    return count("deals", deals, 1, MAX_DEALS)
