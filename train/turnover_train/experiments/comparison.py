"""Compares groups of runs across their seeds: the numbers, tables and curves for a paper."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from turnover_env.errors import InputError, one_of
from turnover_env.text_files import user_path
from turnover_train.experiments import estimates, markup
from turnover_train.experiments.estimates import STATISTICS, Estimate, Samples
from turnover_train.experiments.layout import Layout
from turnover_train.experiments.run_groups import AXES, Run, find_groups, first_difference, matches
from turnover_train.runs.run_agent import way_of_playing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Patterns = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
_AXIS_NAMES = {"steps": "cards played", "cpu": "CPU seconds"}
_STATISTIC_NAMES = {"mean": "Mean", "iqm": "Interquartile mean"}


def compare(
    runs: Patterns | Mapping[str, Patterns],
    *,
    metrics: str | Sequence[str] | None = None,
    axis: str = "steps",
    at: float | None = None,
    baseline: str | None = None,
    across: str | None = None,
    statistic: str = "mean",
    references: str | Sequence[str] = (),
) -> "Comparison":
    """Compare groups of runs, with 95% intervals across the runs of each group.

    Args:
        runs: Run folders, sweeps, folders with those at any depth, or glob patterns. Runs that
            differ only in their seed form a group. A dict, or `NAME=PATTERN`, names them.
        metrics: Tags of `metrics.jsonl`. Default: the measurements of strength that runs share.
        axis: "steps" or "cpu" (CPU seconds): the x axis of the curves, and the unit of `at`.
        at: Where on the axis to compare. Each run gives its latest measurement up to there.
            Default: the last step that a group's runs share.
        baseline: The name of a group to subtract from each other group. It may leave out the game
            and `across`, as in "quick", and then applies within each game and value.
        across: A key of the config. The table and the plot then show the result against its value,
            with a row and a line for each method.
        statistic: "mean" or "iqm" (interquartile mean), for tables, curves and differences.
        references: Fixed agents, such as "nash". Each is measured now, for a line and a row.

    Raises:
        ValueError: A run, metric or group is not found, a run has no measurement by `at`, a group
            has two runs with the same settings and seed, or a name stands for different weights or
            code among the runs that would be pooled, or runs of different games would be pooled or
            subtracted.
    """
    one_of("--axis", axis, AXES)
    one_of("--statistic", statistic, STATISTICS)
    if not (at is None or isinstance(at, Real)):
        raise InputError(f"at must be a number, not {at!r}")
    groups = find_groups(_named_patterns(runs))
    layout = Layout(groups, across)
    baselines = {} if baseline is None else layout.baselines(baseline)
    tags = [metrics] if isinstance(metrics, str) else metrics or _shared_strength_tags(groups)
    for tag in tags:
        if difference := _opponents_difference(groups, tag):
            raise InputError(f"{difference}, so {tag} cannot be compared")
        for name, members in groups.items():
            _require_one_game(members, tag, f"both be in group {name!r}")
            if baseline is not None:
                both = [groups[baselines[name]][0], members[0]]
                _require_one_game(both, tag, "be subtracted: compare the runs of one game")
    found = Comparison(groups, list(dict.fromkeys(tags)), axis, at, baseline, statistic, layout)
    for agent in dict.fromkeys([references] if isinstance(references, str) else references):
        from turnover_train.experiments.references import measure_reference  # loads torch

        every = [run for runs in groups.values() for run in runs]
        found.references += measure_reference(agent, found.metrics, every)
        found.caption = f"{found.caption.partition(';')[0]}; a reference's is across deals"
    return found


def _named_patterns(runs: Patterns | Mapping[str, Patterns]) -> Iterator[tuple[str, str]]:
    for name, patterns in runs.items() if isinstance(runs, Mapping) else [("", runs)]:
        for pattern in [patterns] if isinstance(patterns, str | os.PathLike) else patterns:
            text = os.fspath(pattern)
            if name or "=" not in text or matches(text):
                yield str(name), text
            else:
                group, _, rest = text.partition("=")
                yield group, rest


def _shared_strength_tags(groups: Mapping[str, Sequence[Run]]) -> list[str]:
    logged = [run.tags() for runs in groups.values() for run in runs]
    kinds = "winnings/", "match_share/", "margin/", "exact/"
    tags = [tag for tag in logged[0] if tag.startswith(kinds)]
    shared = {
        t: _opponents_difference(groups, t) for t in tags if all(t in each for each in logged)
    }
    if not shared:
        raise InputError("the runs share no measurement of strength: choose a tag with --metric")
    if not (kept := [tag for tag, difference in shared.items() if not difference]):
        return list(shared)  # for the caller to refuse
    for tag in (tag for tag in shared if tag not in kept):
        warnings.warn(f"{shared[tag]}, so {tag} is left out", stacklevel=3)
    return kept


def _require_one_game(runs: Sequence[Run], tag: str, consequence: str) -> None:
    first = runs[0].measured_game(tag)
    for run in runs[1:]:
        game = run.measured_game(tag)
        if differing := [key for key in first if first[key] != game[key]]:
            raise InputError(
                f"{runs[0].path} and {run.path} measured {tag} in games with different "
                f"{' and '.join(differing)}, so they cannot {consequence}"
            )


def _opponents_difference(groups: Mapping[str, Sequence[Run]], tag: str) -> str | None:
    """How the opponent that `tag` names differs between two runs, if it does."""
    opponent = tag.partition("/")[2]
    checksums = {
        run.path: run.inputs.checksums_of(opponent) for runs in groups.values() for run in runs
    }
    return first_difference(checksums)


class Comparison:
    """What `compare` returns. A notebook shows it as a table.

    Attributes:
        groups: The run folders of each group.
        metrics: The tags that are compared.
        results: A dict for each group and metric, as `turnover_cli` describes it.
        references: A dict for each fixed agent and metric, with its `value` and `value_ci`.
        caption: One sentence that says what the table's numbers are.
    """

    def __init__(
        self,
        groups: dict[str, list[Run]],
        metrics: list[str],
        axis: str,
        at: float | None,
        baseline: str | None,
        statistic: str,
        layout: Layout,
    ) -> None:
        self._layout = layout
        self._baselines = {} if baseline is None else layout.baselines(baseline)
        self.groups = {name: [run.path for run in runs] for name, runs in groups.items()}
        self.metrics = metrics
        self.references: list[dict[str, Any]] = []
        self._axis, self._at, self._baseline, self._statistic = axis, at, baseline, statistic
        self._curves = {
            tag: {name: estimates.curve(runs, tag, axis) for name, runs in groups.items()}
            for tag in metrics
        }
        self._rows = {
            name: estimates.measurements(runs, metrics, axis, at) for name, runs in groups.items()
        }
        points = {
            (name, tag): estimates.point(
                runs, tag, "steps", [row["step"] for row in self._rows[name]]
            )
            for name, runs in groups.items()
            for tag in metrics
        }
        self.results = [self._result(name, tag, groups[name], points) for name, tag in points]
        where = "the last step that a group's runs share"
        where = (
            where if at is None else f"the last measurement up to {at:,.10g} {_AXIS_NAMES[axis]}"
        )
        self.caption = f"{_STATISTIC_NAMES[statistic]}s at {where}, with 95% intervals across runs"

    def _result(
        self, name: str, tag: str, runs: list[Run], points: Mapping[tuple[str, str], Samples]
    ) -> dict[str, Any]:
        samples, statistic = points[name, tag], self._statistic
        rows = self._rows[name]
        steps, seconds = np.mean([[row[key] for key in AXES.values()] for row in rows], axis=0)
        result = {"group": name, "runs": len(runs), "metric": tag, "step": round(steps)}
        ways = (way_of_playing(run.path, run.config) for run in runs)
        result["played"] = ", ".join(dict.fromkeys(ways))
        if self._layout.key:
            result |= {"method": self._layout.methods[name], "across": self._layout.values[name]}
        for key in STATISTICS:
            result |= _fields(key, samples.estimate(key))
        result["cpu_seconds"] = float(seconds)
        if self._baseline is not None:
            baseline = points[self._baselines[name], tag].estimate(statistic)
            difference = samples.estimate(statistic).minus(baseline)
            result |= _fields("difference", None if name == self._baselines[name] else difference)
        result["seeds"] = [
            {"seed": run.config.seed, "run": str(run.path), "value": value, "step": row["step"]}
            for run, row, value in zip(runs, rows, _numbers(samples.values[:, 0]), strict=True)
        ]
        return result

    def to_dict(self) -> dict[str, Any]:
        """The settings, `groups`, `results` and `curves`, as in `compare.json`."""
        curves = []
        for tag, groups in self._curves.items():
            for name, samples in groups.items():
                estimate = samples.estimate(self._statistic)
                columns = {"x": samples.positions, "value": estimate.value}
                columns |= {"low": estimate.value - estimate.half}
                columns |= {"high": estimate.value + estimate.half}
                curve = {"group": name, "metric": tag} | {
                    k: _numbers(v) for k, v in columns.items()
                }
                curves.append(curve | {"seeds": list(map(_numbers, samples.values))})
        return {
            "groups": {name: list(map(str, paths)) for name, paths in self.groups.items()},
            "axis": self._axis,
            "at": self._at,
            "baseline": self._baseline,
            "across": self._layout.key,
            "statistic": self._statistic,
            "results": self.results,
            "references": self.references,
            "curves": curves,
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headings, and a row of text for each group and each reference.

        With `across`, a row is a method, and a column is a value of that key.
        """
        if self._layout.key:
            return self._table_across()
        headings, count = ["group", "played", "runs", "step", "CPU seconds"], len(self.metrics)
        rows = [
            [
                first["group"],
                first["played"],
                str(first["runs"]),
                f"{first['step']:,}",
                f"{first['cpu_seconds']:,.0f}",
            ]
            for first in self.results[::count]
        ]
        fixed = [
            [f"{each['agent']} (reference)", "", "", "", ""] for each in self.references[::count]
        ]
        for index, tag in enumerate(self.metrics):
            results = self.results[index::count]
            form = f".{decimals(tag, [result[self._statistic] for result in results])}f"
            headings += [tag] if self._baseline is None else [tag, f"minus {self._baseline}"]
            for row, result in zip(rows, results, strict=True):
                row.append(_cell(result, self._statistic, form))
                if self._baseline is not None:
                    row.append(_cell(result, "difference", f"+{form}"))
            for row, result in zip(fixed, self.references[index::count], strict=True):
                row += [_cell(result, "value", form)] + [""] * (self._baseline is not None)
        return headings, rows + fixed

    def _table_across(self) -> tuple[list[str], list[list[str]]]:
        values = self._layout.ordered_values()
        headings = ["method", "played", *(f"{self._layout.key}={value}" for value in values)]
        rows = []
        for tag in self.metrics:
            results = [result for result in self.results if result["metric"] == tag]
            digits = decimals(tag, [result[self._statistic] for result in results])
            kinds = [(self._statistic, f".{digits}f", "")]
            if self._baseline is not None:
                kinds.append(("difference", f"+.{digits}f", f" minus {self._baseline}"))
            for (key, form, ending), (method, own) in product(kinds, _by_method(results).items()):
                by_value = {result["across"]: _cell(result, key, form) for result in own}
                played = ", ".join(dict.fromkeys(result["played"] for result in own))
                cells = [by_value.get(value, "") for value in values]
                if any(cells):
                    rows.append([f"{tag}: {method}{ending}", played, *cells])
            for fixed in (each for each in self.references if each["metric"] == tag):
                cells = [_cell(fixed, "value", f".{digits}f")] * len(values)
                rows.append([f"{tag}: {fixed['agent']} (reference)", "", *cells])
        return headings, rows

    def markdown(self) -> str:
        """The table in Markdown."""
        return markup.markdown_table(*self.table(), texts=2)

    def latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs the package booktabs."""
        return markup.latex_table(*self.table(), texts=2)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the curves, or the results against `across`.

        They are saved if there is a `path`: a .png, .pdf or .svg file.
        """
        from turnover_train.experiments import figures  # loads matplotlib

        caption = f"{_STATISTIC_NAMES[self._statistic]} and 95% interval"
        if all(len(runs) == 1 for runs in self.groups.values()):
            caption = ""
        if self._layout.key:
            panels = {
                tag: _by_method([result for result in self.results if result["metric"] == tag])
                for tag in self.metrics
            }
            values, key = self._layout.ordered_values(), self._layout.key
            figure = figures.draw_across(
                panels, self.references, self._statistic, key, values, caption
            )
        else:
            figure = figures.draw_curves(
                self._curves,
                self._layout.games,
                self.references,
                self._statistic,
                _AXIS_NAMES[self._axis],
                caption and f"{caption}; thin lines are runs",
            )
        if path is not None:
            figures.save_figure(figure, user_path(path))
        return figure

    def __repr__(self) -> str:
        return f"{self.caption}\n\n{self.markdown()}"

    _repr_markdown_ = __repr__


def _by_method(results: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    found: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        found.setdefault(result["method"], []).append(result)
    return found


def decimals(tag: str, values: Sequence[float | None]) -> int:
    """Two for margins. Otherwise, enough for three significant digits of the smallest value."""
    smallest = min((abs(value) for value in values if value), default=1.0)
    return 2 if tag.startswith("margin") else min(max(2 - math.floor(math.log10(smallest)), 0), 8)


def _numbers(values: np.ndarray) -> list[float | None]:
    """JSON has no NaN or infinity, so those become None."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _fields(key: str, estimate: Estimate | None) -> dict[str, Any]:
    """An estimate at one position, as `key` and `key_ci`."""
    if estimate is None:
        return {key: None, f"{key}_ci": [None, None]}
    interval = estimate.value + estimate.half * [-1, 1]
    return {key: _numbers(estimate.value)[0], f"{key}_ci": _numbers(interval)}


def _cell(result: Mapping[str, Any], key: str, form: str) -> str:
    value, (_, high) = result[key], result[f"{key}_ci"]
    if value is None:
        return ""
    return f"{value:{form}}" + ("" if high is None else f" ±{high - value:{form.lstrip('+')}}")
