"""`turnover analyze`."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from tqdm import tqdm

from turnover_agents.core.agent_record import describe, joined
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.parallel.workers import Report, workers_for
from turnover_cli import flags
from turnover_cli.output import analysis_tables
from turnover_cli.output.formats import json_report
from turnover_cli.output.messages import note
from turnover_cli.output.tables import print_lineups
from turnover_cli.table.side_games import own_start
from turnover_env import Record, card_name, load_record
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import InputError, integer
from turnover_env.records.position_text import is_position, parse_position
from turnover_env.records.record_text import MAX_FILE_BYTES
from turnover_env.size import Size
from turnover_env.text_files import read_text, user_path

if TYPE_CHECKING:
    from turnover_agents.analysis.judges import Judge
    from turnover_agents.analysis.summary import JudgedPlay

MAX_RECORDS = 10_000
_AGENT_HELP = "The judge: search, with any ,key=value, or a trained network."


def command(
    source: Annotated[
        str, flags.argument("PATH", "A game record, a folder of records, or a typed position.")
    ],
    agent: Annotated[str, flags.option("NAME", _AGENT_HELP)] = "search",
    worst: Annotated[int, flags.count("How many of the worst plays to list.")] = 10,
    seed: Annotated[int, flags.count("The seed of the sampled deals.")] = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Show what each play of a game lost, or what each card of a position is worth."""
    worst, seed = integer("--worst", worst, 0, 10**6), integer("seed", seed, 0, MAX_SEED)
    path = user_path(source)
    # What a user's network prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        if path.is_dir():
            report = _review(_load_folder(path), agent, seed, worst, jobs)
        elif is_position(text := read_text(path, "record or position", MAX_FILE_BYTES)):
            report = _analyze_position(path, text, agent, seed)
        else:
            report = _review({path.name: load_record(path)}, agent, seed, worst, jobs)
    report = {"agent": agent, "seed": seed, **report}
    if as_json:
        print(json_report(**report), end="")
        return
    if "cards" in report:
        analysis_tables.print_position(report)
    else:
        analysis_tables.print_review(report, is_folder=path.is_dir())
    print_lineups([Lineup(agent, report["agent_network"])])


def _load_folder(folder: Path) -> dict[str, Record]:
    """Every record by file name. All are read first, so that a bad one is found at once."""
    files = sorted(f for f in folder.iterdir() if f.suffix.lower() == ".txt" and f.name[0] != ".")
    if not files:
        raise InputError(f"{folder} has no records: their names end in .txt")
    if len(files) > MAX_RECORDS:
        raise InputError(f"{folder} has {len(files):,} records, and the limit is {MAX_RECORDS:,}")
    return {file.name: load_record(file) for file in files}


def _judge(agent: str, sizes: list[Size]) -> tuple["Judge", str | None]:
    """The judge for games of these `sizes`, and the shipped networks that it uses in them."""
    from turnover_agents.analysis.judges import Judge  # loads torch and numba

    judge = Judge(agent)
    if not all(judge.searcher.search_for(size).objective.has_outcomes for size in sizes):
        note("Without a trained outcome head, there are no chances of the pot or the match.")
    networks = [describe(agent, size).shipped_networks for size in dict.fromkeys(sizes)]
    return judge, joined(filter(None, networks))


def _analyze_position(path: Path, text: str, agent: str, seed: int) -> dict[str, Any]:
    try:
        seen, size = parse_position(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    from turnover_agents import analyze
    from turnover_agents.search.objectives import MEASURES

    judge, network = _judge(agent, [size])
    # A typed position does not give the opponent's plays in their order.
    found = analyze(seen, judge.searcher, seed=seed, infer_hand=False)
    names = ["policy", *(name + end for name in (*MEASURES, "loss") for end in ("", "_error"))]
    values = {name: getattr(found, name)[0].tolist() for name in names}
    cards = np.flatnonzero(found.legal[0]).tolist()
    cards.sort(key=lambda card: (card != found.best[0], values["loss"][card]))
    holds = found.opponent_holds[0]
    return {
        "agent_network": network,
        "measure": str(found.measure[0]),
        "best": card_name(cards[0]),
        "is_solved": bool(found.is_solved[0]),
        "cards": [
            {"card": card_name(card)}
            | {name: each[card] for name, each in values.items() if not np.isnan(each[card])}
            for card in cards
        ],
        "opponent_holds": {card_name(card): holds[card] for card in np.flatnonzero(holds).tolist()},
    }


def _review(
    records: dict[str, Record], agent: str, seed: int, worst: int, jobs: int | None
) -> dict[str, Any]:
    from turnover_agents.analysis import summary  # loads torch and numba

    judge, network = _judge(agent, [record.size for record in records.values()])
    starts = {name: own_start(record) for name, record in records.items()}
    rounds = [
        (name, index)
        for name, record in records.items()
        for index in range(starts[name][0], len(record.rounds))
    ]
    total = sum(len(records[name].rounds[index].cards) for name, index in rounds)
    pieces = [(records[name], index) for name, index in rounds]
    bar = tqdm(total=total, unit=" plays", desc="judging", leave=False, disable=None)
    reviews: dict[str, dict[int, Any]] = {name: {} for name in records}
    with bar, workers_for(jobs) as workers:
        found = list(judge.map(workers, partial(_review_round, seed), pieces, bar.update))
    for (name, index), reviewed in zip(rounds, found, strict=True):
        reviews[name][index] = reviewed
    plays = [
        play
        for name, record in records.items()
        for play in summary.judge_record(record, name, reviews[name].__getitem__, starts[name])
    ]
    return {
        "agent_network": network,
        "records": len(records),
        "has_stake": any(record.stake is not None for record in records.values()),
        "players": summary.player_losses(plays),
        "worst": [_play_fields(play) for play in summary.worst_plays(plays, worst)],
        "plays": [_play_fields(play) for play in plays],
    }


def _review_round(seed: int, judge: Any, piece: tuple[Record, int], report: Report) -> Any:
    from turnover_agents.analysis.review import review

    return review(judge, *piece, seed=seed, progress=report)


def _play_fields(play: "JudgedPlay") -> dict[str, Any]:
    fields = play._asdict()
    del fields["cards_before"], fields["deck"]
    fields |= fields.pop("review")._asdict()
    del fields["loss"], fields["is_marked"]  # `losses` and `worst` have these
    fields["best_cards"] = {name: card_name(card) for name, card in fields["best_cards"].items()}
    return fields | {name: card_name(fields[name]) for name in ("card", "best")}
