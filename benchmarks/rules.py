"""Three studies of the game's rule options.

`transfer` measures how a network that was trained under one set of rules plays under another.
`general` compares one network for all rules with networks that were trained for each. `secrecy`
measures what it is worth to see the opponent's hand.

Usage: python -m benchmarks.rules --help
"""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import typer

from benchmarks.harness import mean_with_interval
from turnover_agents import evaluate, load_agent
from turnover_agents.evaluation.arena import evaluation_stream
from turnover_cli.output.tables import measured, print_table
from turnover_env import BatchEnv
from turnover_train import load_config, sweep
from turnover_train.runtime import hardware

GAMES: dict[str, dict[str, Any]] = {
    "standard": {},
    "follow-hand": {"follow": "hand"},
    "no-trump": {"trump": "none"},
    "hands-0": {"piles": 13, "hand_cards": 0},
    "hands-12": {"piles": 7, "hand_cards": 12},
}
KEYS = {"device": "cpu", "threads": 1, "eval_every": 0, "report_deals": 0}
SEED = 2026
SEEDS = 3
DEALS = 1000
app = typer.Typer(add_completion=False)


def train_quick(out: Path, games: Iterable[str], jobs: int) -> dict[str, list[Path]]:
    """The runs of `quick` under each of `games`. Those that `out` already holds are reused."""
    configs = {name: load_config("quick", **KEYS, **GAMES[name]) for name in games}
    trained = sweep(configs, out, seeds=SEEDS, jobs=jobs or hardware.allowed_threads(), resume=True)
    return {name: trained.groups[name] for name in configs}


@app.command()
def general(out: Path, agent: str = "expectimax-2", seed: int = 2029, jobs: int = 0) -> None:
    """Score AGENT in three other games, against `expert` and against `quick` trained for each."""
    rows = []
    for name, runs in train_quick(out, ["follow-hand", "no-trump", "hands-12"], jobs).items():
        game = GAMES[name]
        expert = evaluate(agent, "expert", deals=2 * DEALS, seed=seed, **game)
        margins = [
            evaluate(agent, run, deals=DEALS, seed=seed + 1 + n, **game).margin
            for n, run in enumerate(runs)
        ]
        rows.append([name, measured(expert, "margin"), mean_with_interval(margins)])
    print_table(["game", "against expert", "against quick"], rows)


@app.command()
def transfer(out: Path, jobs: int = 0) -> None:
    """Train `quick` under each game in the folder OUT, and score it against `expert` under each."""
    groups = train_quick(out, GAMES, jobs)
    warnings.filterwarnings("ignore", ".* was trained on")

    def cell(runs: list[Path], game: dict[str, Any]) -> str:
        # Each run has its own deals, so that the interval includes their luck.
        results = (
            evaluate(run, "expert", deals=DEALS, seed=SEED + n, **game)
            for n, run in enumerate(runs)
        )
        return mean_with_interval([result.margin for result in results])

    rows = []
    for name, runs in groups.items():
        rows.append([name, *(cell(runs, game) for game in GAMES.values())])
    print_table(["trained under", *GAMES], rows)


def margins_of_seeing(agent: Any, seat: int, layout: dict[str, Any], deals: int) -> np.ndarray:
    """The margins (deals,) of `agent` against itself, when only `seat` sees the other's hand."""
    env = BatchEnv(deals, episode="round", autoreset=False, **layout)
    step = env.reset(seed=evaluation_stream(SEED))
    while step.action_mask.any():
        live = step.action_mask.any(axis=1)
        sees = live & (step.player == seat)
        blind = live & ~sees
        cards = np.zeros(deals, np.int64)
        if sees.any():
            cards[sees] = np.nanargmax(agent.network.card_values(env.positions()[sees]), axis=1)
        if blind.any():
            cards[blind] = agent.act(step.observation[blind], step.action_mask[blind])
        step = env.step(cards)
    return step.tricks[:, seat] - step.tricks[:, 1 - seat]


@app.command()
def secrecy(out: Path, jobs: int = 0) -> None:
    """Train `td` for each size of hand in the folder OUT, and let one side see the other's."""
    layouts = {f"hands-{n}": {"piles": 13 - n // 2, "hand_cards": n} for n in (2, 6, 12)}
    configs = {name: load_config("td", **KEYS, **game) for name, game in layouts.items()}
    trained = sweep(configs, out, jobs=jobs or hardware.allowed_threads(), resume=True)

    def cell(source: str | Path, layout: dict[str, Any]) -> str:
        agent = load_agent(source, seed=SEED)
        pairs = [margins_of_seeing(agent, seat, layout, DEALS) for seat in (0, 1)]
        return mean_with_interval(np.mean(pairs, axis=0))

    rows = [[name, cell(run, layouts[name])] for name, (run,) in trained.groups.items()]
    rows.append(["hands-2, by expectimax-1", cell("expectimax-1", {})])
    print_table(["game", "margin of the side that sees"], rows)


if __name__ == "__main__":
    app()
