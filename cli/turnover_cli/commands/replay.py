"""`turnover replay`: a game record in the browser, one card at a time."""

from pathlib import Path
from typing import Annotated

from turnover_agents.core.checkpoint_files import default_network
from turnover_cli import flags
from turnover_cli.table.coach import DEFAULT_JUDGE, Coach
from turnover_cli.table.opponents import Opponent
from turnover_cli.table.page_state import PageState
from turnover_env import load_record

_AGENT_HELP = f"Your opponent, if you play on from a position. {flags.DEFAULT_OPPONENT_HELP}"


def command(
    file: Annotated[Path, flags.path_argument("FILE", "A game record.")],
    agent: Annotated[str | None, flags.option("NAME", _AGENT_HELP)] = None,
    judge: flags.Judge = DEFAULT_JUDGE,
    port: flags.Port = None,
    no_browser: flags.NoBrowser = False,
) -> None:
    """Step through a game record in the browser."""
    from turnover_cli.table import server  # loads flask

    record = load_record(file)  # refuses a bad record before anything is served
    coach = Coach(judge)
    with server.listen(port) as listener:
        opponent = Opponent(agent or default_network(record.setup), seed=None)
        restart_flags = server.restart_flags(listener, browser=not no_browser)
        page_state = PageState(opponent, coach, file, [*coach.flags, *restart_flags])
        server.serve(page_state, listener, browser=not no_browser)
