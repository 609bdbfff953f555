"""Plays the shipped players against each other, for the manual's cross tables.

A cell is what `turnover eval ROW COLUMN --seed 2026 --deals N` gives.

Usage: python -m benchmarks.cross_tables OUT
"""

import json
import multiprocessing
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import typer

from turnover_agents import evaluate
from turnover_agents.core.agent_record import describe_agent
from turnover_agents.core.files import write_atomically
from turnover_cli.output.tables import with_interval
from turnover_env import __version__
from turnover_train.runtime import hardware

SEED = 2026
PLAYERS = (
    "search",
    "champion-2",
    "champion-1",
    "quick-2",
    "expert",
    "ismcts",
    "rollout",
    "greedy",
    "random",
)


class Pairing(NamedTuple):
    row: str
    column: str
    episode: str

    @property
    def deals(self) -> int:
        """Slower players get fewer deals."""
        names = {self.row, self.column}
        if "search" in names and self.column.startswith("champion"):
            deals = {"round": 1000, "match": 50}
        elif "search" in names:
            deals = {"round": 200, "match": 15}
        elif names & {"ismcts", "rollout"}:
            deals = {"round": 800, "match": 100}
        else:
            deals = {"round": 5000, "match": 1000}
        return deals[self.episode]


def play(pairing: Pairing, out: Path) -> dict[str, Any]:
    """The result as `Result.to_dict` gives it, from the folder `out` if it is there already."""
    # `search` plays with the latest network, so its results hold only for that one.
    network = [describe_agent("search").network] if pairing.row == "search" else []
    path = out / f"{'_'.join([*pairing, *network, str(pairing.deals)])}.json"
    if not path.exists():
        result = evaluate(
            pairing.row, pairing.column, episode=pairing.episode, deals=pairing.deals, seed=SEED
        )
        stored = {"turnover_version": __version__, **result.to_dict()}
        write_atomically(path, json.dumps(stored).encode())
    return json.loads(path.read_bytes())


def cell(result: Mapping[str, Any], episode: str) -> str:
    """An estimate with its interval, or the count of matches won if the share is lopsided."""
    if episode == "round":
        text = with_interval(result["margin"], result["margin_ci"], "+.2f")
        return text.replace("-", "−")  # noqa: RUF001
    share = result["share"]
    low, high = result["share_ci"]
    distance_to_limit = min(share, 1 - share)
    if distance_to_limit < max(share - low, high - share, 0.01):
        return f"{result['wins']:,} of {2 * result['deals']:,}"
    return with_interval(share, (low, high), ".2f")


def table(players: Sequence[str], episode: str, results: Mapping[Pairing, Any]) -> str:
    """A Markdown table, with a cell for each player against each player after it."""

    def text(pairing: Pairing) -> str:
        return cell(results[pairing], episode) if pairing in results else ""

    rows = [["", *(f"`{name}`" for name in players[1:])], ["---"] * len(players)]
    for row in players[:-1]:
        rows.append([f"`{row}`", *(text(Pairing(row, each, episode)) for each in players[1:])])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main(out: Path) -> None:
    """Play every pairing that the folder OUT does not hold yet, then print the tables."""
    out.mkdir(parents=True, exist_ok=True)
    episodes = ("round", "match")
    pairings = [
        Pairing(row, column, episode)
        for episode in episodes
        for row, column in combinations(PLAYERS, 2)
    ]
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(hardware.allowed_threads(), context, _use_one_thread) as pool:
        jobs = {pairing: pool.submit(play, pairing, out) for pairing in pairings}
    results = {pairing: job.result() for pairing, job in jobs.items()}
    print(*(table(PLAYERS, episode, results) for episode in episodes), sep="\n\n")


def _use_one_thread() -> None:
    import torch

    torch.set_num_threads(1)


if __name__ == "__main__":
    typer.run(main)
