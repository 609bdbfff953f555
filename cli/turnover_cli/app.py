"""The commands and their flags. Each imports its work when it runs, so `--help` is quick."""

from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer

from turnover_cli.output.exit_status import exit_statuses

app = typer.Typer(
    help="Train, score and play agents for the card game Turnover Bridge.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def _parse_count(text: Any) -> int:
    from turnover_env.errors import whole_number

    if isinstance(number := whole_number(str(text)), int):
        return number
    raise typer.BadParameter(f"{text!r} is not a whole number such as 1000, 1_000 or 1e3")


def _count(text: str) -> Any:
    """An integer flag, which reads as a count in a config does."""
    return typer.Option(metavar="N", help=text, parser=_parse_count)


def _parse_path(text: Any) -> Path:
    from turnover_env.text_files import user_path

    with exit_statuses():
        return user_path(text)


def _path(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, parser=_parse_path)


AGENT_HELP = "A shipped name, a checkpoint, a run folder or module:factory, then any ,key=value."
STRONGEST_HELP = "Default: the strongest shipped network."
Agent = Annotated[str, typer.Argument(metavar="AGENT", help=AGENT_HELP)]
Out = Annotated[Path | None, _path("DIR", "Where to write. Default: new, under runs/.")]
Resume = Annotated[
    bool, typer.Option("--resume", help="Continue in DIR, or start there if it holds nothing.")
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Replaces a config key. May be repeated."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Suits = Annotated[int, _count("Suits in the deck.")]
Ranks = Annotated[int, _count("Ranks in each suit.")]
Piles = Annotated[int, _count("Piles in each row.")]
HandCards = Annotated[int, _count("Cards in each hand.")]
Port = Annotated[int | None, _count("The port on 127.0.0.1. Default: the usual one, if free.")]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the address.")]


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"turnover-bridge {metadata.version('turnover-bridge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_show_version)
    ] = False,
) -> None:
    """Holds the flags that come before a command."""


@app.command("train", context_settings={"allow_extra_args": True})
def _train(
    context: typer.Context,
    config: Annotated[
        str | None,
        typer.Argument(
            metavar="[CONFIG]", help="A preset, such as smoke or quick, or a TOML file."
        ),
    ] = None,
    out: Out = None,
    seed: Annotated[int | None, _count("Replaces the config's seed.")] = None,
    overrides: Overrides = None,
    resume: Resume = False,
) -> None:
    """Train an agent by self-play PPO, and score it."""
    with exit_statuses():
        from turnover_cli.tasks import training

        training.run(config, context.args, out, seed, overrides or [], resume)


@app.command("eval")
def _eval(
    agent: Agent,
    opponents: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OPPONENT]...", help="Default: random, greedy and expert."),
    ] = None,
    deals: Annotated[
        int | None,
        _count("Deals, each played from both seats. Default: 1000, or 100000 with --sprt."),
    ] = None,
    episode: Annotated[str, _option("round|match", "What is played.")] = "round",
    seed: Annotated[int, _count("Chooses the deals.")] = 0,
    sprt: Annotated[
        bool, typer.Option("--sprt", help="Stop once it is known whether AGENT is stronger.")
    ] = False,
    sprt_margin: Annotated[
        float | None, _option("TRICKS", "The margin that counts as stronger. Default: 0.2.")
    ] = None,
    sprt_share: Annotated[
        float | None, _option("SHARE", "Tests a share of 0.5 against this one, not the margin.")
    ] = None,
    sprt_error: Annotated[
        float | None, _option("RATE", "The rate of each wrong verdict. Default: 0.05.")
    ] = None,
    save_games: Annotated[Path | None, _path("DIR", "Writes a record of each game.")] = None,
    suits: Suits = 4,
    ranks: Ranks = 13,
    piles: Piles = 12,
    hand_cards: HandCards = 2,
    as_json: Json = False,
) -> None:
    """Score an agent on paired deals, with 95% intervals."""
    with exit_statuses():
        from turnover_cli.tasks import scoring
        from turnover_env.size import Size

        given = {"margin": sprt_margin, "share": sprt_share, "error": sprt_error}
        test = {name: value for name, value in given.items() if value is not None}
        scoring.run(
            agent,
            opponents or [],
            deals=deals,
            episode=episode,
            seed=seed,
            sprt=test if sprt or test else None,
            size=Size(suits, ranks, piles, hand_cards),
            save_games=save_games,
            as_json=as_json,
        )


@app.command("tournament")
def _tournament(
    agents: Annotated[
        list[str] | None, typer.Argument(metavar="[AGENT]...", help=AGENT_HELP)
    ] = None,
    snapshots: Annotated[
        list[str] | None, _option("RUN", "Enters a run's saved agents. May be repeated.")
    ] = None,
    deals: Annotated[int | None, _count("Paired deals per pairing. Default: 500.")] = None,
    episode: Annotated[str | None, _option("round|match", "Default: round.")] = None,
    seed: Annotated[int | None, _count("Chooses the deals. Default: 0.")] = None,
    isolate: Annotated[
        bool,
        typer.Option(
            "--isolate", help="Run each agent in its own process, with a time limit. No sandbox."
        ),
    ] = False,
    time_limit: Annotated[
        float | None, _option("SECONDS", "For one move; implies --isolate. Default: 2.")
    ] = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the pairings as CSV.")] = False,
) -> None:
    """Play a round robin, for a cross table and ratings."""
    with exit_statuses():
        from turnover_cli.commands import tournament

        tournament.run(
            agents or [],
            snapshots=snapshots or [],
            flags={"deals": deals, "episode": episode, "seed": seed, "time_limit": time_limit},
            isolate=isolate,
            out=out,
            resume=resume,
            as_json=as_json,
            as_csv=as_csv,
        )


@app.command("exploit")
def _exploit(
    agent: Agent,
    steps: Annotated[int | None, _count("Cards played in training. Default: 4e6.")] = None,
    reward: Annotated[str | None, _option("tricks|win|stake", "Default: tricks.")] = None,
    start_from: Annotated[
        str | None,
        _option("NAME", "A trained network, or scratch. Default: AGENT's weights, else quick's."),
    ] = None,
    deals: Annotated[int | None, _count("Fresh paired deals. Default: 5000.")] = None,
    seed: Annotated[int | None, _count("Default: 0.")] = None,
    overrides: Overrides = None,
    out: Out = None,
    resume: Resume = False,
    as_json: Json = False,
) -> None:
    """Train a best response, to bound an agent's exploitability."""
    with exit_statuses():
        from turnover_cli.commands import exploit

        exploit.run(
            agent,
            start_from=start_from,
            flags={"steps": steps, "reward": reward, "report_deals": deals, "seed": seed},
            assignments=overrides or [],
            out=out,
            resume=resume,
            as_json=as_json,
        )


@app.command("exploitability")
def _exploitability(
    agent: Agent,
    suits: Suits = 2,
    ranks: Ranks = 3,
    piles: Piles = 1,
    hand_cards: HandCards = 1,
    samples: Annotated[int, _count("Answers taken from an agent with no probabilities.")] = 1,
    seed: Annotated[int, _count("The agent's seed.")] = 0,
    as_json: Json = False,
) -> None:
    """Work out exact exploitability, in a game of up to 8 cards."""
    with exit_statuses():
        from turnover_cli.commands import exploitability
        from turnover_env.size import Size

        size = Size(suits, ranks, piles, hand_cards)
        exploitability.run(agent, size, samples=samples, seed=seed, as_json=as_json)


@app.command("compare")
def _compare(
    runs: Annotated[
        list[str],
        typer.Argument(
            metavar="RUNS...",
            help="Run folders, which are grouped by their settings, or groups as NAME=PATTERN.",
        ),
    ],
    metric: Annotated[
        list[str] | None, _option("TAG", "May be repeated. Default: the measures of strength.")
    ] = None,
    axis: Annotated[str, _option("steps|cpu", "What the curves run along.")] = "steps",
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Compare groups of runs, with intervals across seeds."""
    with exit_statuses():
        from turnover_cli.commands import compare

        compare.run(runs, tags=metric or [], axis=axis, out=out, as_json=as_json)


@app.command("dashboard")
def _dashboard(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", parser=_parse_path, help="A run, or runs.")
    ] = Path("runs"),
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Open TensorBoard on an overview of runs."""
    with exit_statuses():
        from turnover_cli.commands import dashboard

        dashboard.run(folder, port=port, browser=not no_browser)


@app.command("data")
def _data(
    agent: Agent,
    opponent: Annotated[str, typer.Argument(metavar="OPPONENT", help="The agent in seat 1.")],
    out: Annotated[Path, _path("FILE", "A new HDF5 file.")],
    games: Annotated[int, _count("Episodes to play.")] = 1000,
    episode: Annotated[str, _option("round|match", "What is played.")] = "round",
    reward: Annotated[str, _option("tricks|win|stake", "What is paid.")] = "tricks",
    seed: Annotated[int, _count("Chooses the deals.")] = 0,
    suits: Suits = 4,
    ranks: Ranks = 13,
    piles: Piles = 12,
    hand_cards: HandCards = 2,
) -> None:
    """Write games as transitions, for offline RL and imitation."""
    with exit_statuses():
        from turnover_cli.commands import data
        from turnover_env.options import GameOptions

        terms = GameOptions(
            episode=episode,
            reward=reward,
            suits=suits,
            ranks=ranks,
            piles=piles,
            hand_cards=hand_cards,
        )
        data.run([agent, opponent], out, games=games, episode=terms, seed=seed)


@app.command("play")
def _play(
    agent: Annotated[
        str | None, typer.Argument(metavar="[AGENT]", help=f"{AGENT_HELP} {STRONGEST_HELP}")
    ] = None,
    terminal: Annotated[bool, typer.Option("--terminal", help="Play here, by typing.")] = False,
    episode: Annotated[str | None, _option("round|match", "Default: match.")] = None,
    target: Annotated[int | None, _count("Points that end a match. Default: 100.")] = None,
    stake: Annotated[float | None, _option("AMOUNT", "What each puts in a round's pot.")] = None,
    seed: Annotated[int | None, _count("Chooses the deals. Default: at random.")] = None,
    out: Annotated[Path | None, _path("FILE", "The record. Default: new, under games/.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Continue FILE, or else the latest under games/.")
    ] = False,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Play against an agent, in the browser or the terminal."""
    with exit_statuses():
        from turnover_cli.commands import play

        play.play(
            agent,
            flags={"episode": episode, "target": target, "stake": stake},
            seed=seed,
            out=out,
            resume=resume,
            terminal=terminal,
            port=port,
            browser=not no_browser,
        )


@app.command("replay")
def _replay(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", parser=_parse_path, help="A game record.")
    ],
    agent: Annotated[
        str | None, _option("NAME", f"Judges the plays, and plays on. {STRONGEST_HELP}")
    ] = None,
    port: Port = None,
    no_browser: NoBrowser = False,
) -> None:
    """Step through a game record in the browser."""
    with exit_statuses():
        from turnover_cli.commands import play

        play.replay(file, agent=agent, port=port, browser=not no_browser)
