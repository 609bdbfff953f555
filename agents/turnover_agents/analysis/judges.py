"""Loads the agent that judges cards, in this process or in workers."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

from turnover_agents.core.agent_record import AgentRecord
from turnover_agents.evaluation.lineups import pinned
from turnover_agents.loading import Player, as_agent, name_of
from turnover_agents.networks.network_agent import NetworkAgent
from turnover_agents.parallel.pieces import can_run_in_worker
from turnover_agents.parallel.workers import Outcome, Piece, Report, Workers
from turnover_agents.search.expectimax import ExpectimaxAgent
from turnover_agents.search.guided import SearchAgent
from turnover_env.errors import InputError
from turnover_env.options import GameOptions

# The judges that this worker process has loaded, by name and checksum of the weights.
_LOADED: dict[tuple[str, str], "Judge"] = {}


def as_searcher(agent: Player) -> SearchAgent:
    """`agent` as a loaded `search` agent. A network gets the default options of `search`.

    Loading takes a few tenths of a second, so keep the result for repeated calls.
    """
    loaded = as_agent(agent, 0)
    if isinstance(loaded, SearchAgent):
        return loaded
    if not isinstance(loaded, NetworkAgent | ExpectimaxAgent):
        raise InputError(f"{name_of(agent)} cannot analyze: name `search` or a trained network")
    return SearchAgent(0, loaded.only_network())


class Judge:
    """A loaded judge that can spread its work over worker processes.

    It is pickled by name, and each worker loads it once.
    """

    def __init__(self, agent: Player) -> None:
        self._agent = agent
        self._record = pinned(agent, GameOptions())
        self.searcher = as_searcher(agent)

    def __reduce__(self) -> tuple[Any, ...]:
        # The worker loads `_agent`, since loading `_record` would give `search` the default network
        # of the standard game in every game.
        return _load_in_worker, (self._agent, self._record)

    def map(
        self,
        workers: Workers,
        function: Callable[[SearchAgent, Piece, Report], Outcome],
        pieces: Sequence[Piece],
        progress: Report | None = None,
    ) -> Generator[Outcome, None, None]:
        """As `Workers.map`. `function` also gets the searcher, and must seed it for each piece."""
        if can_run_in_worker(self._record, self.searcher):
            return workers.map(partial(_work_on, self, function), pieces, progress)
        report = progress or _ignore_progress
        return (function(self.searcher, piece, report) for piece in pieces)


def _ignore_progress(amount: int) -> None:
    pass


def _work_on(judge: Judge, function: Callable[..., Outcome], piece: Any, report: Report) -> Outcome:
    return function(judge.searcher, piece, report)


def _load_in_worker(agent: Player, record: AgentRecord) -> Judge:
    key = record.lasting_name, record.weights
    if key not in _LOADED:
        _LOADED[key] = Judge(agent)
        # This raises an error if the weights have changed since the parent process loaded them.
        record.located()
    return _LOADED[key]
