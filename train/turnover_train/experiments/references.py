"""Measures a reference: a fixed agent that is scored in the same way as a comparison's runs."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from turnover_agents import Result
from turnover_agents.core.code_files import check_stored_names
from turnover_agents.evaluation.arena import play_pairs
from turnover_agents.evaluation.conditions import Conditions
from turnover_agents.evaluation.responses import exploitability
from turnover_env.engine.dealing import derive_seed
from turnover_env.errors import InputError
from turnover_train.experiments.run_groups import Run
from turnover_train.monitoring.strength import EXACT_REWARDS, objective_games

DEALS = 2000
# The kinds of tag that are measured by playing an opponent, and the field of a `Result` for each.
_RESULT_FIELDS = {
    "margin": "margin",
    "share": "share",
    "match_share": "share",
    "winnings": "winnings",
}


def measure_reference(agent: str, tags: Sequence[str], runs: Sequence[Run]) -> list[dict[str, Any]]:
    """The `agent`, `metric`, `value` and `value_ci` for each of `tags`.

    The value is None for a metric that only a training run has, such as a loss.
    """
    config = runs[0].config
    other_games = [run for run in runs if run.config.game != config.game]
    if other_games:
        raise InputError(
            f"{runs[0].path} and {other_games[0].path} trained on different games, so one "
            "reference cannot stand for both"
        )
    rows = []
    for tag in tags:
        kind, _, opponent = tag.partition("/")
        value = None
        interval = [None, None]
        if tag in EXACT_REWARDS:
            value = exploitability(agent, reward=EXACT_REWARDS[tag], **asdict(config.setup))
        elif kind in _RESULT_FIELDS:
            result = _play(agent, opponent, kind, runs)
            value = getattr(result, _RESULT_FIELDS[kind])
            interval = list(getattr(result, f"{_RESULT_FIELDS[kind]}_ci"))
        rows.append({"agent": agent, "metric": tag, "value": value, "value_ci": interval})
    if all(row["value"] is None for row in rows):
        raise InputError(f"a reference needs a metric of strength, and not only {', '.join(tags)}")
    return rows


def _play(agent: str, opponent: str, kind: str, runs: Sequence[Run]) -> Result:
    """Play the games in which the runs measured this `kind` of metric against `opponent`."""
    # The opponent's name was read from the runs' folders, so any code in it must be trusted.
    folders = list(dict.fromkeys(run.root for run in runs))
    check_stored_names([opponent], folders, named=[agent], remedy="choose another --metric")
    config = runs[0].config
    if kind in ("margin", "share"):  # These always come from single rounds.
        conditions = Conditions.of(**asdict(config.setup))
        deals = DEALS
    else:
        conditions, deals = objective_games(config, DEALS)
    # The record fixes the weights that the runs played against.
    recorded_opponent = runs[0].inputs.agents.get(opponent, opponent)
    stream = derive_seed("reference")
    return play_pairs(agent, recorded_opponent, deals=deals, stream=stream, conditions=conditions)
