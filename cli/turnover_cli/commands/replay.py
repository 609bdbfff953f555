"""`turnover replay`."""

from pathlib import Path
from typing import Annotated

import typer

from turnover_agents.core.checkpoint_files import default_network
from turnover_cli import flags
from turnover_cli.table.opponents import Opponent
from turnover_cli.table.page_state import PageState
from turnover_env import load_record


def command(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", parser=flags.parse_path, help="A game record.")
    ],
    agent: Annotated[
        str | None,
        flags.option("NAME", f"Reviews the moves, and is your opponent. {flags.STRONGEST_HELP}"),
    ] = None,
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
) -> None:
    """Step through a game record in the browser."""
    from turnover_cli.table import server  # loads flask

    record = load_record(file)  # refuses a bad record before anything is served
    with server.listen(port) as listener:
        opponent = Opponent(agent or default_network(record.size), None)
        restart = server.restart_flags(listener, browser=not no_browser)
        server.serve(PageState(opponent, file, restart), listener, browser=not no_browser)
