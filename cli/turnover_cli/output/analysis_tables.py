"""The reports of `turnover analyze` as tables. Each function takes what `--json` would print."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from turnover_agents.core.text import one_line
from turnover_cli.output.tables import print_table

Report = Mapping[str, Any]

# For each measure: its heading, the factor by which it is shown, and its decimals.
_COLUMNS = {
    "margin": ("tricks", 1, 2),
    "pot": ("pot %", 100, 1),
    "winnings": ("stakes", 1, 3),
    "equity": ("match %", 100, 1),
}


def figure(measure: str, value: float, spread: float | None = None, *, finer: bool = False) -> str:
    """A value of `measure` in its column's unit. The card table shows the same figures."""
    _, factor, decimals = _COLUMNS[measure]
    form = f"z.{decimals + finer}f"
    return f"{factor * value:{form}}" + ("" if spread is None else f" ±{factor * spread:{form}}")


def _shown(known: set[str], judged_by: set[str]) -> list[str]:
    """The measures to show. The money says little beside the pot, unless it is played for."""
    return [m for m in _COLUMNS if m in known and (m != "winnings" or m in judged_by)]


def print_position(report: Report) -> None:
    cards, goal = report["cards"], report["measure"]
    measures, is_solved = _shown(set(cards[0]), {goal}), report["is_solved"]

    def cell(card: Report, name: str, measure: str) -> str:
        return figure(measure, card[name], None if is_solved else card[f"{name}_error"])

    method = "with the ending solved" if is_solved else "± one standard error"
    print(f"What each card is worth, by {one_line(report['agent'])}, {method}")
    print_table(
        ["card", *(_COLUMNS[m][0] for m in measures), f"loss in {_COLUMNS[goal][0]}", "policy %"],
        (
            [
                card["card"],
                *(cell(card, measure, measure) for measure in measures),
                cell(card, "loss", goal),
                f"{100 * card['policy']:.1f}",
            ]
            for card in cards
        ),
    )
    for chance, group in groupby(report["opponent_holds"].items(), lambda item: f"{item[1]:.0%}"):
        names = " ".join(card for card, _ in group)
        print(f"\nEach of these is in the opponent's hand with a chance of {chance}: {names}")


def print_review(report: Report, *, is_folder: bool) -> None:
    plays = report["plays"]
    if not is_folder:
        for number, group in groupby(plays, lambda play: play["round"]):
            _print_round(number, list(group))
    if not report["players"]:
        print("No player has had a choice of cards yet.")
        return
    known = {measure for play in plays for measure in play["losses"]}
    judged_by = {play["measure"] for play in plays}
    measures = _shown(known, judged_by | {"winnings"} if report["has_stake"] else judged_by)
    _print_players(report, measures)
    if report["worst"]:
        _print_worst(report["worst"], measures, is_folder)


def _loss(play: Report, measure: str) -> str:
    if measure not in play["losses"]:
        return ""
    return figure(measure, play["losses"][measure], play["errors"][measure])


def _print_round(number: int, plays: Sequence[Report]) -> None:
    def cells(play: Report) -> list[str]:
        if play["best"] == play["card"]:
            return [play["card"], "", ""]
        mark = "?" if play["is_mistake"] else ""
        unit = "" if play["measure"] == "margin" else f" {_COLUMNS[play['measure']][0]}"
        return [mark + play["card"], play["best"], _loss(play, play["measure"]) + unit]

    def row(trick: list[Report]) -> list[str]:
        first = trick[0]
        # A side game may begin with a reply.
        start = [first["player"]] if first["role"] == "leading" else [""] * 4
        return [str(first["trick"]), *start, *(cell for play in trick for cell in cells(play))]

    print(f"Round {number}: losses in tricks, ± one standard error. A ? marks a mistake")
    print_table(
        ["trick", "leader", "led", "better", "loss", "reply", "better", "loss"],
        (row(list(trick)) for _, trick in groupby(plays, lambda play: play["trick"])),
    )
    print()


def _print_players(report: Report, measures: Sequence[str]) -> None:
    def cell(averages: Report, measure: str) -> str:
        if measure not in averages:
            return ""
        mean, interval = averages[measure], averages[f"{measure}_ci"]
        return figure(measure, mean, interval and interval[1] - mean, finer=True)

    print(f"Average loss per decision, by {one_line(report['agent'])}. ± is a 95% interval")
    print_table(
        ["player", "decisions", "mistakes", *(_COLUMNS[measure][0] for measure in measures)],
        (
            [
                player if kind == "all" else f"  {kind}",
                *(f"{averages[name]:,}" for name in ("decisions", "mistakes")),
                *(cell(averages, measure) for measure in measures),
            ]
            for player, kinds in report["players"].items()
            for kind, averages in kinds.items()
        ),
    )


def _print_worst(plays: Sequence[Report], measures: Sequence[str], is_folder: bool) -> None:
    places = ["player", *["source"] * is_folder, "round", "trick", "role", "card", "best"]
    headings = [{"source": "record", "best": "better"}.get(name, name) for name in places]
    print("\nThe worst plays, by tricks and then by money or the match, ± one standard error")
    print_table(
        [*headings, *(_COLUMNS[measure][0] for measure in measures)],
        (
            [*(str(play[name]) for name in places), *(_loss(play, m) for m in measures)]
            for play in plays
        ),
    )
