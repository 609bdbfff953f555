"""`turnover data`."""

from pathlib import Path

from turnover_agents.files import user_path
from turnover_agents.transitions import write_transitions
from turnover_cli.scoring import games_bar
from turnover_env.episode import Episode


def run(agents: list[str], out: Path, *, games: int, episode: Episode, seed: int) -> None:
    with games_bar(games) as bar:
        count = write_transitions(
            user_path(out), agents, games=games, episode=episode, seed=seed, progress=bar.update
        )
    print(f"{count:,} transitions from {games:,} games are in {out}")
