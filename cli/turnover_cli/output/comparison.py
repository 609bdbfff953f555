"""Saves and prints a comparison of runs, for `turnover compare` and `turnover sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from turnover_cli.output import writer
from turnover_cli.output.tables import print_table
from turnover_cli.output.writer import say
from turnover_train.experiments.comparison import Comparison, decimals

_MAX_SEEDS_SHOWN = 10


def save_comparison(comparison: Comparison, out: Path, formats: Sequence[str]) -> dict[str, Any]:
    """Write the files that docs/experiments.md lists, and return the fields of the JSON."""
    report = comparison.to_dict()
    group_rows, seed_rows = [], []
    for result in comparison.results:
        group_rows.append({key: value for key, value in result.items() if key != "seeds"})
        for seed in result["seeds"]:
            seed_rows.append({"group": result["group"], "metric": result["metric"], **seed})
    writer.save_json(out / "compare.json", report)
    writer.save_csv(out / "compare.csv", group_rows)
    writer.save_csv(out / "compare-seeds.csv", seed_rows)
    writer.save_text(out / "compare.md", comparison.markdown())
    writer.save_text(out / "compare.tex", comparison.latex())
    for file_format in formats:
        comparison.plot(out / f"compare.{file_format}")
    return report


def print_comparison(comparison: Comparison, out: Path) -> None:
    say(comparison.caption)
    print_table(*comparison.table())
    most_runs = max(len(runs) for runs in comparison.groups.values())
    if 1 < most_runs <= _MAX_SEEDS_SHOWN:
        _print_each_run(comparison)
    say(f"\nThe curves, tables and JSON are in {out}")


def _print_each_run(comparison: Comparison) -> None:
    """Print a row for each group. Each metric's cell lists the values of the group's runs."""
    rows: dict[str, list[str]] = {}
    for result in comparison.results:
        group, runs = result["group"], result["seeds"]
        if group not in rows:
            rows[group] = [group, " ".join(str(run["seed"]) for run in runs)]
        values = [run["value"] for run in runs]
        form = f".{decimals(result['metric'], values)}f"
        texts = ["nan" if value is None else f"{value:{form}}" for value in values]
        rows[group].append(" ".join(texts))
    say("\nEach run")
    print_table(["group", "seeds", *comparison.metrics], rows.values())
