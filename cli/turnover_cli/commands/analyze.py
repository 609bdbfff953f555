"""`turnover analyze`: what each play of a game lost, or what each card of a position is worth."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from turnover_agents.core.agent_record import describe_agent, joined
from turnover_agents.evaluation.lineups import Lineup
from turnover_agents.parallel.workers import Report, workers_for
from turnover_cli import flags
from turnover_cli.output import analysis_tables, writer
from turnover_cli.output.tables import print_lineups
from turnover_cli.table.side_games import own_start
from turnover_env import Record, card_name, load_record
from turnover_env.engine.dealing import MAX_SEED
from turnover_env.errors import InputError, integer
from turnover_env.options import Setup
from turnover_env.records.position_text import is_position, parse_position
from turnover_env.records.record_text import MAX_FILE_BYTES
from turnover_env.text_files import read_text, user_path

if TYPE_CHECKING:
    from turnover_agents import Analysis
    from turnover_agents.analysis.judges import Judge
    from turnover_agents.analysis.review import PlayReview
    from turnover_agents.analysis.summary import JudgedPlay

MAX_RECORDS = 10_000
_PATH_HELP = "A game record, a folder of records, or a file that describes one position."
_AGENT_HELP = "The agent that judges the plays: search, with any ,key=value, or a trained network."


def command(
    source: Annotated[str, flags.argument("PATH", _PATH_HELP)],
    agent: Annotated[str, flags.option("NAME", _AGENT_HELP)] = "search",
    worst: Annotated[int, flags.count("How many of the worst plays to list.")] = 10,
    seed: Annotated[int, flags.count("The seed with which hidden cards are sampled.")] = 0,
    jobs: flags.Jobs = None,
    as_json: flags.Json = False,
) -> None:
    """Show what each play of a game lost, or what each card of a position is worth."""
    worst = integer("--worst", worst, 0, 10**6)
    seed = integer("seed", seed, 0, MAX_SEED)
    path = user_path(source)
    with writer.prints_to_stderr():
        findings = _analyze_path(path, agent, seed, worst, jobs)
    report = {"agent": agent, "seed": seed, **findings}
    if as_json:
        writer.print_json(report)
        return
    if "cards" in report:
        analysis_tables.print_position(report)
    else:
        analysis_tables.print_review(report, is_folder=path.is_dir())
    print_lineups([Lineup(agent, findings["agent_network"])])


def _analyze_path(
    path: Path, agent: str, seed: int, worst: int, jobs: int | None
) -> dict[str, Any]:
    if path.is_dir():
        return _review_records(_load_folder(path), agent, seed, worst, jobs)
    text = read_text(path, "record or position", MAX_FILE_BYTES)
    if is_position(text):
        return _analyze_position(path, text, agent, seed)
    return _review_records({path.name: load_record(path)}, agent, seed, worst, jobs)


def _load_folder(folder: Path) -> dict[str, Record]:
    """The records by file name. All are read before any is judged, to find a bad one early."""
    visible = [file for file in folder.iterdir() if not file.name.startswith(".")]
    files = sorted(file for file in visible if file.suffix.lower() == ".txt")
    if not files:
        raise InputError(f"{folder} has no records, which are files whose names end in .txt")
    if len(files) > MAX_RECORDS:
        raise InputError(f"{folder} has {len(files):,} records, and the limit is {MAX_RECORDS:,}")
    return {file.name: load_record(file) for file in files}


def _load_judge(agent: str, setups: list[Setup]) -> tuple["Judge", str | None]:
    """The judge for games of these `setups`, and the shipped networks that it uses in them."""
    from turnover_agents.analysis.judges import Judge  # loads torch and numba

    judge = Judge(agent)
    if not all(judge.searcher.search_for(setup).objective.has_outcomes for setup in setups):
        writer.note("Without a trained outcome head, there are no chances of the pot or the match.")
    networks = [describe_agent(agent, setup).shipped_networks for setup in dict.fromkeys(setups)]
    return judge, joined(network for network in networks if network)


def _analyze_position(path: Path, text: str, agent: str, seed: int) -> dict[str, Any]:
    try:
        observation, setup = parse_position(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    from turnover_agents import analyze  # loads torch and numba

    judge, network = _load_judge(agent, [setup])
    # Inferring the opponent's hand needs the order of their plays, which a position does not give.
    analysis = analyze(observation, judge.searcher, seed=seed, infer_hand=False)
    cards = _card_fields(analysis)
    chances = analysis.opponent_holds[0]
    possible_cards = np.flatnonzero(chances).tolist()
    return {
        "agent_network": network,
        "measure": str(analysis.measure[0]),
        "best": cards[0]["card"],
        "is_solved": bool(analysis.is_solved[0]),
        "cards": cards,
        "opponent_holds": {card_name(card): chances[card] for card in possible_cards},
    }


def _card_fields(analysis: "Analysis") -> list[dict[str, Any]]:
    """The JSON fields of each legal card of the first position, with the best card first."""
    from turnover_agents.search.objectives import MEASURES

    names = ["policy"]
    for measure in (*MEASURES, "loss"):
        names += [measure, f"{measure}_error"]
    values = {name: getattr(analysis, name)[0].tolist() for name in names}  # each is (52,)
    legal = np.flatnonzero(analysis.legal[0]).tolist()
    legal.sort(key=lambda card: (card != analysis.best[0], values["loss"][card]))
    rows = []
    for card in legal:
        # A measure that does not apply is NaN.
        known = {name: values[name][card] for name in names if not np.isnan(values[name][card])}
        rows.append({"card": card_name(card), **known})
    return rows


def _review_records(
    records: dict[str, Record], agent: str, seed: int, worst: int, jobs: int | None
) -> dict[str, Any]:
    from turnover_agents.analysis import summary  # loads torch and numba

    judge, network = _load_judge(agent, [record.setup for record in records.values()])
    reviews = _review_rounds(records, judge, seed, jobs)
    plays: list[JudgedPlay] = []
    for name, record in records.items():
        review_of_round = reviews[name].__getitem__
        plays += summary.judge_record(record, name, review_of_round, own_start(record))
    return {
        "agent_network": network,
        "records": len(records),
        "has_stake": any(record.stake is not None for record in records.values()),
        "players": summary.player_losses(plays),
        "worst": [_play_fields(play) for play in summary.worst_plays(plays, worst)],
        "plays": [_play_fields(play) for play in plays],
    }


def _review_rounds(
    records: dict[str, Record], judge: "Judge", seed: int, jobs: int | None
) -> dict[str, dict[int, list["PlayReview"]]]:
    """The review of each round, by the record's name and the round's index.

    The rounds that a side game has copied whole from another record are left out.
    """
    rounds = []
    for name, record in records.items():
        first_round, _ = own_start(record)
        rounds += [(name, index) for index in range(first_round, len(record.rounds))]
    pieces = [(records[name], index) for name, index in rounds]
    total = sum(len(record.rounds[index].cards) for record, index in pieces)
    with writer.progress("judging", total, "plays") as advance, workers_for(jobs) as workers:
        reviewed = list(judge.map(workers, partial(_review_round, seed), pieces, advance))
    reviews: dict[str, dict[int, list[PlayReview]]] = {name: {} for name in records}
    for (name, index), plays in zip(rounds, reviewed, strict=True):
        reviews[name][index] = plays
    return reviews


def _review_round(
    seed: int, searcher: Any, piece: tuple[Record, int], report: Report
) -> list["PlayReview"]:
    """Review one round of a record. This may run in a worker process."""
    from turnover_agents.analysis.review import review

    record, index = piece
    return review(searcher, record, index, seed=seed, progress=report)


def _play_fields(play: "JudgedPlay") -> dict[str, Any]:
    """The JSON fields of a play, with cards as their names."""
    fields = play._asdict() | play.review._asdict()
    # `losses` and `worst` already say what `loss` and `is_marked` do.
    for name in "review", "cards_before", "deck", "loss", "is_marked":
        del fields[name]
    fields["card"] = card_name(fields["card"])
    fields["best"] = card_name(fields["best"])
    best_cards = play.review.best_cards
    fields["best_cards"] = {measure: card_name(card) for measure, card in best_cards.items()}
    return fields
