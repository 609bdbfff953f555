"""Measures a fixed agent as the runs of a comparison measured themselves."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from turnover_agents.core.code_files import check_stored_names
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.responses import exploitability
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_train.experiments.run_groups import Run
from turnover_train.monitoring.strength import EXACT_REWARDS, objective_games

DEALS = 2000
# For the start of each tag that is measured in games: the field of a `Result`.
_MEASURES = {"margin": "margin", "share": "share", "match_share": "share", "winnings": "winnings"}


def measure_reference(agent: str, tags: Sequence[str], runs: Sequence[Run]) -> list[dict[str, Any]]:
    """A dict for each of `tags`. Its `value` is None if only a run has that metric."""
    config, folders = runs[0].config, list(dict.fromkeys(run.root for run in runs))
    for run in runs:
        if run.config.game != config.game:
            raise InputError(
                f"{runs[0].path} and {run.path} trained on different games, so one reference "
                "cannot stand for both"
            )
    rows = []
    for tag in tags:
        kind, _, opponent = tag.partition("/")
        value, interval = None, [None, None]
        if tag in EXACT_REWARDS:
            value = exploitability(agent, reward=EXACT_REWARDS[tag], **asdict(config.size))
        elif kind in _MEASURES:
            check_stored_names([opponent], folders, named=[agent], remedy="choose another --metric")
            game, deals = objective_games(config, DEALS)
            if kind in ("margin", "share"):
                game, deals = Conditions.of(**asdict(config.size)), DEALS
            rival, stream = runs[0].inputs.agents.get(opponent, opponent), derive_seed("reference")
            result = play_pairs(agent, rival, deals=deals, stream=stream, conditions=game)
            value, interval = (getattr(result, _MEASURES[kind] + end) for end in ("", "_ci"))
        rows.append({"agent": agent, "metric": tag, "value": value, "value_ci": list(interval)})
    if all(row["value"] is None for row in rows):
        raise InputError(f"a reference needs a metric of strength, and not only {', '.join(tags)}")
    return rows
