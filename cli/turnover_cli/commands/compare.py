"""`turnover compare`."""

import glob
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from turnover_agents.core.files import write_atomically
from turnover_cli import flags
from turnover_cli.output.formats import csv_text, json_report
from turnover_cli.output.messages import say
from turnover_cli.output.paths import output_folder
from turnover_cli.output.tables import print_table
from turnover_env.errors import InputError, one_of
from turnover_env.text_files import user_path

if TYPE_CHECKING:
    from turnover_train.experiments.comparison import Run

MAX_RUNS = 1000
_RUNS_HELP = "Run folders, which are grouped by their settings, or groups as NAME=PATTERN."


def command(
    words: Annotated[list[str], flags.argument("RUNS...", _RUNS_HELP)],
    metric: Annotated[
        list[str] | None, flags.option("TAG", "May be repeated. Default: the measures of strength.")
    ] = None,
    axis: Annotated[str, flags.option("steps|cpu", "The x axis of the curves.")] = "steps",
    out: flags.Out = None,
    as_json: flags.Json = False,
) -> None:
    """Compare groups of runs, with intervals across seeds."""
    from turnover_cli.output.plots import plot_groups  # loads matplotlib
    from turnover_train.experiments import comparison

    one_of("--axis", axis, comparison.AXES)
    groups = _groups(words)
    tags = metric or _common_strength_tags([each for runs in groups.values() for each in runs])
    results = [_result(name, runs, tag) for name, runs in groups.items() for tag in tags]
    curves = {
        tag: {name: comparison.curve(runs, tag, axis) for name, runs in groups.items()}
        for tag in tags
    }
    members = {name: [str(each.path) for each in runs] for name, runs in groups.items()}
    text = json_report(groups=members, results=results)
    out = output_folder(out, "compare", resume=False)
    write_atomically(out / "compare.json", text.encode())
    write_atomically(out / "compare.csv", csv_text(results).encode())
    plot_groups(curves, "cards played" if axis == "steps" else "CPU seconds", out / "compare.png")
    if as_json:
        print(text, end="")
        return
    say("Means at the last step that a group's runs share, with 95% intervals across runs")
    rows = (results[start : start + len(tags)] for start in range(0, len(results), len(tags)))
    print_table(
        ["group", "runs", "step", *tags],
        (
            [row[0]["group"], str(row[0]["runs"]), f"{row[0]['step']:,}", *map(_cell, row)]
            for row in rows
        ),
    )
    say(f"\nThe curves, JSON and CSV are in {out}")


def _groups(words: list[str]) -> dict[str, list["Run"]]:
    """`NAME=PATTERN` joins a named group. Other runs are grouped by their settings."""
    from turnover_train.experiments import comparison

    paths: dict[str, dict[Path, Path]] = {}
    for word in words:
        name, _, pattern = (
            ("", "", word) if _matches(word) or "=" not in word else word.partition("=")
        )
        if not (found := _runs_in(pattern)):
            raise InputError(f"no run folder matches {pattern!r}")
        paths.setdefault(name, {}).update({path.resolve(): path for path in found})
    if sum(map(len, paths.values())) > MAX_RUNS:
        raise InputError(f"at most {MAX_RUNS:,} runs can be compared")
    groups = {name: list(map(comparison.load_run, found.values())) for name, found in paths.items()}
    for name, runs in (comparison.by_method(groups.pop("")) if "" in groups else {}).items():
        groups[f"{name} (unnamed)" if name in groups else name] = runs
    for name, runs in groups.items():
        comparison.check_seeds(name, runs)
    return groups


def _matches(pattern: str) -> list[Path]:
    path = user_path(pattern)
    return [path] if path.exists() else sorted(map(Path, glob.glob(str(path))))  # noqa: PTH207


def _runs_in(pattern: str) -> list[Path]:
    """The run folders that match `pattern`, or lie directly inside a folder that matches."""
    from turnover_train.monitoring.metrics import METRICS

    folders = [path for path in _matches(pattern) if path.is_dir()]
    return [
        file.parent
        for folder in folders
        for file in list(folder.glob(METRICS)) or sorted(folder.glob(f"*/{METRICS}"))
    ]


def _common_strength_tags(runs: list["Run"]) -> list[str]:
    logged = [each.tags() for each in runs]
    tags = [tag for tag in logged[0] if tag.startswith(("margin/", "exact/"))]
    if shared := [tag for tag in tags if all(tag in others for others in logged)]:
        return shared
    raise InputError("the runs share no measurement of strength: choose a tag with --metric")


def _result(name: str, runs: list["Run"], tag: str) -> dict[str, Any]:
    from turnover_train.experiments import comparison

    step, estimate = comparison.final(runs, tag)
    mean, half = float(estimate.mean), float(estimate.half)
    interval = [None, None] if math.isnan(half) else [mean - half, mean + half]
    about = {"group": name, "runs": len(runs), "metric": tag, "step": step}
    return {**about, "mean": mean, "mean_ci": interval}


def _cell(result: dict[str, Any]) -> str:
    mean, (_, high) = result["mean"], result["mean_ci"]
    form = ".2f" if result["metric"].startswith("margin") else ".4g"
    return f"{mean:{form}}" + ("" if high is None else f" ±{high - mean:{form.replace('4', '2')}}")
