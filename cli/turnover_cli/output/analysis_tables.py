"""The reports of `turnover analyze` as tables. Each function takes what `--json` would print."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from turnover_agents.core.text import one_line
from turnover_cli.output.tables import print_table
from turnover_cli.output.writer import say

Report = Mapping[str, Any]


class _Column(NamedTuple):
    """How a measure is shown."""

    heading: str
    factor: int  # 100 for a percentage
    decimals: int


_COLUMNS = {
    "margin": _Column("tricks", 1, 2),
    "pot": _Column("pot %", 100, 1),
    "winnings": _Column("stakes", 1, 3),
    "equity": _Column("match %", 100, 1),
}


def figure(measure: str, value: float, spread: float | None = None, *, finer: bool = False) -> str:
    """A value of `measure` in its column's unit. The card table shows the same figures.

    A `spread` is shown after a ±, and `finer` adds one decimal.
    """
    column = _COLUMNS[measure]
    decimals = column.decimals + 1 if finer else column.decimals
    text = f"{column.factor * value:z.{decimals}f}"
    if spread is not None:
        text += f" ±{column.factor * spread:z.{decimals}f}"
    return text


def print_position(report: Report) -> None:
    """Print what each legal card is worth, and which cards the opponent may hold."""
    goal, is_solved = report["measure"], report["is_solved"]
    measures = _shown_measures(set(report["cards"][0]), shows_money=goal == "winnings")

    def cell(card: Report, field: str, measure: str) -> str:
        error = None if is_solved else card[f"{field}_error"]
        return figure(measure, card[field], error)

    rows = []
    for card in report["cards"]:
        values = [cell(card, measure, measure) for measure in measures]
        policy = f"{100 * card['policy']:.1f}"
        rows.append([card["card"], *values, cell(card, "loss", goal), policy])
    method = "with the ending solved" if is_solved else "± one standard error"
    say(f"What each card is worth, by {one_line(report['agent'])}, {method}")
    loss_heading = f"loss in {_COLUMNS[goal].heading}"
    print_table(["card", *_headings(measures), loss_heading, "policy %"], rows)

    chances = {card: f"{chance:.0%}" for card, chance in report["opponent_holds"].items()}
    for chance, cards in groupby(chances, lambda card: chances[card]):
        names = " ".join(cards)
        say(f"\nEach of these is in the opponent's hand with a chance of {chance}: {names}")


def print_review(report: Report, *, is_folder: bool) -> None:
    """Print each player's average losses and the worst plays. One record also shows its rounds."""
    plays = report["plays"]
    if not is_folder:
        for number, of_round in groupby(plays, lambda play: play["round"]):
            _print_round(number, list(of_round))
    if not report["players"]:
        say("No player has had a choice of cards yet.")
        return
    known = {measure for play in plays for measure in play["losses"]}
    shows_money = report["has_stake"] or any(play["measure"] == "winnings" for play in plays)
    measures = _shown_measures(known, shows_money=shows_money)
    _print_players(report, measures)
    if report["worst"]:
        _print_worst(report["worst"], measures, is_folder)


def _shown_measures(known: set[str], *, shows_money: bool) -> list[str]:
    """The measures that get a column. Without a stake, the winnings add little to the pot."""
    shown = known if shows_money else known - {"winnings"}
    return [measure for measure in _COLUMNS if measure in shown]


def _headings(measures: Sequence[str]) -> list[str]:
    return [_COLUMNS[measure].heading for measure in measures]


def _loss_cell(play: Report, measure: str) -> str:
    if measure not in play["losses"]:
        return ""
    return figure(measure, play["losses"][measure], play["errors"][measure])


def _print_round(number: int, plays: Sequence[Report]) -> None:
    tricks = groupby(plays, lambda play: play["trick"])
    rows = [_trick_row(list(trick)) for _, trick in tricks]
    say(f"Round {number}: losses in tricks, ± one standard error. A ? marks a mistake")
    print_table(["trick", "leader", "led", "better", "loss", "reply", "better", "loss"], rows)
    say("")


def _trick_row(plays: Sequence[Report]) -> list[str]:
    first = plays[0]
    row = [str(first["trick"])]
    if first["role"] == "leading":
        row.append(first["player"])
    else:
        # A side game may begin with a reply. The four cells of the lead then stay empty.
        row += ["", "", "", ""]
    for play in plays:
        row += _play_cells(play)
    return row


def _play_cells(play: Report) -> list[str]:
    """The card that was played, any better card, and the loss."""
    if play["best"] == play["card"]:
        return [play["card"], "", ""]
    mark = "?" if play["is_mistake"] else ""
    measure = play["measure"]
    unit = "" if measure == "margin" else f" {_COLUMNS[measure].heading}"
    return [mark + play["card"], play["best"], _loss_cell(play, measure) + unit]


def _print_players(report: Report, measures: Sequence[str]) -> None:
    rows = []
    for player, by_kind in report["players"].items():
        for kind, averages in by_kind.items():
            label = player if kind == "all" else f"  {kind}"
            counts = [f"{averages['decisions']:,}", f"{averages['mistakes']:,}"]
            losses = [_average_cell(averages, measure) for measure in measures]
            rows.append([label, *counts, *losses])
    say(f"Average loss per decision, by {one_line(report['agent'])}. ± is a 95% interval")
    print_table(["player", "decisions", "mistakes", *_headings(measures)], rows)


def _average_cell(averages: Report, measure: str) -> str:
    if measure not in averages:
        return ""
    mean, interval = averages[measure], averages[f"{measure}_ci"]
    half_width = None if interval is None else interval[1] - mean
    return figure(measure, mean, half_width, finer=True)


def _print_worst(plays: Sequence[Report], measures: Sequence[str], is_folder: bool) -> None:
    fields = ["player", "round", "trick", "role", "card", "best"]
    headings = ["player", "round", "trick", "role", "card", "better"]
    if is_folder:
        fields.insert(1, "source")
        headings.insert(1, "record")
    rows = []
    for play in plays:
        facts = [str(play[field]) for field in fields]
        losses = [_loss_cell(play, measure) for measure in measures]
        rows.append([*facts, *losses])
    say("\nThe worst plays, by tricks and then by money or the match, ± one standard error")
    print_table([*headings, *_headings(measures)], rows)
