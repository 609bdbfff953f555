"""A comparison of runs, in files and on the terminal."""

from collections.abc import Sequence
from pathlib import Path

from turnover_agents.core.files import write_atomically
from turnover_cli.output.formats import csv_text, json_report
from turnover_cli.output.messages import say
from turnover_cli.output.tables import print_table
from turnover_train.experiments.comparison import Comparison, decimals

_MAX_SEEDS_SHOWN = 10


def save_comparison(comparison: Comparison, out: Path, formats: Sequence[str]) -> str:
    """Write the files that docs/experiments.md lists. Returns the JSON."""
    report, results = comparison.to_dict(), comparison.results
    seeds = [
        {"group": result["group"], "metric": result["metric"], **seed}
        for result in results
        for seed in result["seeds"]
    ]
    texts = {
        "compare.json": json_report(**report),
        "compare.csv": csv_text([{k: v for k, v in r.items() if k != "seeds"} for r in results]),
        "compare-seeds.csv": csv_text(seeds),
        "compare.md": comparison.markdown(),
        "compare.tex": comparison.latex(),
    }
    for name, text in texts.items():
        write_atomically(out / name, text.encode(errors="backslashreplace"))
    for file_format in formats:
        comparison.plot(out / f"compare.{file_format}")
    return texts["compare.json"]


def print_comparison(comparison: Comparison, out: Path) -> None:
    say(comparison.caption)
    print_table(*comparison.table())
    if 1 < max(map(len, comparison.groups.values())) <= _MAX_SEEDS_SHOWN:
        rows: dict[str, list[str]] = {}
        for result in comparison.results:
            values = [seed["value"] for seed in result["seeds"]]
            form = f".{decimals(result['metric'], values)}f"
            seeds = " ".join(str(seed["seed"]) for seed in result["seeds"])
            cell = " ".join("nan" if value is None else f"{value:{form}}" for value in values)
            rows.setdefault(result["group"], [result["group"], seeds]).append(cell)
        say("\nEach run")
        print_table(["group", "seeds", *comparison.metrics], rows.values())
    say(f"\nThe curves, tables and JSON are in {out}")
