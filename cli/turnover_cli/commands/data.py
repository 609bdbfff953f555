"""`turnover data`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from turnover_cli import flags
from turnover_cli.output.messages import say
from turnover_cli.output.progress import games_bar
from turnover_env.options import GameOptions

_DEFAULTS: dict[str, Any] = {"episode": "round", "reward": "tricks"}


@flags.game_flags(**_DEFAULTS)
def command(
    agent: flags.Agent,
    opponent: Annotated[str, flags.argument("OPPONENT", "The agent in seat 1.")],
    out: Annotated[Path, flags.path("FILE", "A new HDF5 file.")],
    games: Annotated[int, flags.count("Episodes to play.")] = 1000,
    seed: flags.DealSeed = 0,
    **game: Any,
) -> None:
    """Write games as transitions, for offline RL and imitation."""
    from turnover_agents.datasets import write_transitions  # loads h5py

    agents = [agent, opponent]
    kind = _DEFAULTS | flags.given(episode=game["episode"], reward=game["reward"])
    episode = GameOptions(**kind, **asdict(flags.chosen_size(game, agents)))
    with games_bar(games) as bar:
        count = write_transitions(
            out, agents, games=games, episode=episode, seed=seed, progress=bar.update
        )
    say(f"{count:,} transitions from {games:,} games are in {out}")
