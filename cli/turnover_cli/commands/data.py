"""`turnover data`."""

from pathlib import Path

from turnover_agents.datasets import write_transitions
from turnover_cli.output.messages import say
from turnover_cli.tasks.scoring import games_bar
from turnover_env.options import GameOptions


def run(agents: list[str], out: Path, *, games: int, episode: GameOptions, seed: int) -> None:
    with games_bar(games) as bar:
        count = write_transitions(
            out, agents, games=games, episode=episode, seed=seed, progress=bar.update
        )
    say(f"{count:,} transitions from {games:,} games are in {out}")
