"""`turnover data`: games as transitions for offline RL, or as prompts for a language model."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from turnover_cli import flags
from turnover_cli.output import writer
from turnover_env.errors import InputError
from turnover_env.options import GameOptions

_DEFAULTS: dict[str, Any] = {"episode": "round", "reward": "tricks"}
_OUT_HELP = "The new file to write. It is HDF5, or JSON Lines with --prompts."
_PROMPTS_HELP = (
    "Write one prompt from each game, with the value of each legal card. "
    "AGENT and OPPONENT are then optional."
)
_JUDGE_HELP = "The agent that values the cards for --prompts. Default: search."


@flags.game_flags(**_DEFAULTS)
def command(
    out: Annotated[Path, flags.path("FILE", _OUT_HELP)],
    agent: Annotated[str | None, flags.argument("[AGENT]", flags.AGENT_HELP)] = None,
    opponent: Annotated[str | None, flags.argument("[OPPONENT]", "The agent in seat 1.")] = None,
    games: Annotated[int, flags.count("The number of episodes to play.")] = 1000,
    seed: flags.DealSeed = 0,
    prompts: Annotated[bool, flags.switch("--prompts", _PROMPTS_HELP)] = False,
    judge: Annotated[str | None, flags.option("AGENT", _JUDGE_HELP)] = None,
    jobs: flags.Jobs = None,
    **game_flags: Any,
) -> None:
    """Write games as transitions for offline RL, or as prompts for a language model."""
    named_agents = [name for name in (agent, opponent, judge) if name]
    setup = flags.chosen_setup(game_flags, named_agents)
    changes = flags.given(episode=game_flags["episode"], reward=game_flags["reward"])
    options = GameOptions(**(_DEFAULTS | changes), **asdict(setup))
    write: Callable[..., int]
    if prompts:
        from turnover_agents.prompt_rows import DEFAULT_PLAYER, write_prompts  # loads torch

        agent = agent or DEFAULT_PLAYER
        opponent = opponent or agent
        write = partial(write_prompts, judge=judge or "search")
    elif judge:
        raise InputError("--judge values the cards of prompts: add --prompts")
    elif agent and opponent:
        from turnover_agents.datasets import write_transitions  # loads h5py

        write = write_transitions
    else:
        raise InputError("name AGENT and OPPONENT, as in: turnover data expert greedy --out FILE")
    agents = [agent, opponent]
    with writer.games_progress(games) as advance:
        count = write(
            out, agents, games=games, options=options, seed=seed, progress=advance, jobs=jobs
        )
    rows = "model-labelled prompts" if prompts else "transitions"
    writer.say(f"{count:,} {rows} from {games:,} games are in {out}")
