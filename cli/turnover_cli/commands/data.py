"""`turnover data`."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_cli import flags
from turnover_cli.output.messages import say
from turnover_cli.output.progress import games_bar
from turnover_env.errors import InputError
from turnover_env.options import GameOptions

_DEFAULTS: dict[str, Any] = {"episode": "round", "reward": "tricks"}
_PROMPTS_HELP = "Write one prompt from each game, with its cards' values. The agents are optional."


@flags.game_flags(**_DEFAULTS)
def command(
    out: Annotated[Path, flags.path("FILE", "A new HDF5 file, or JSON Lines with --prompts.")],
    agent: Annotated[str | None, flags.argument("[AGENT]", flags.AGENT_HELP)] = None,
    opponent: Annotated[str | None, flags.argument("[OPPONENT]", "The agent in seat 1.")] = None,
    games: Annotated[int, flags.count("Episodes to play.")] = 1000,
    seed: flags.DealSeed = 0,
    prompts: Annotated[bool, typer.Option("--prompts", help=_PROMPTS_HELP)] = False,
    judge: Annotated[
        str | None, flags.option("AGENT", "Values the cards of --prompts. Default: search.")
    ] = None,
    jobs: flags.Jobs = None,
    **game: Any,
) -> None:
    """Write games as transitions for offline RL, or as prompts for a language model."""
    named = [name for name in (agent, opponent, judge) if name]
    kind = _DEFAULTS | flags.given(episode=game["episode"], reward=game["reward"])
    options = GameOptions(**kind, **asdict(flags.chosen_size(game, named)))
    if prompts:
        from turnover_agents.prompt_rows import DEFAULT_PLAYER, write_prompts  # loads torch

        agents = [agent or DEFAULT_PLAYER, opponent or agent or DEFAULT_PLAYER]
        write: Callable[..., int] = partial(write_prompts, judge=judge or "search")
    elif judge:
        raise InputError("--judge values the cards of prompts: add --prompts")
    elif agent and opponent:
        from turnover_agents.datasets import write_transitions  # loads h5py

        agents, write = [agent, opponent], write_transitions
    else:
        raise InputError("name AGENT and OPPONENT, as in: turnover data expert greedy --out FILE")
    with games_bar(games) as bar:
        count = write(
            out, agents, games=games, options=options, seed=seed, progress=bar.update, jobs=jobs
        )
    rows = "model-labelled prompts" if prompts else "transitions"
    say(f"{count:,} {rows} from {games:,} games are in {out}")
