"""Compares groups of runs across their seeds: the numbers, tables and curves for a paper."""

import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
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
_STRENGTH_PREFIXES = ("winnings/", "match_share/", "margin/", "exact/")
_TEXT_COLUMNS = 2  # A table starts with the name and the way of playing, and the rest is numbers.
_MAX_DECIMALS = 8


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
        baseline: The name of a group to subtract from each other group. The name may leave out the
            game and the value of `across`, as "quick" does. Each group is then compared with the
            baseline's runs in the same game and at the same value.
        across: A key of the config. The table and the plot then show the result against its value,
            with a row and a line for each method.
        statistic: "mean" or "iqm" (interquartile mean), for tables, curves and differences.
        references: Fixed agents, such as "nash". Each is measured by this call, and gets a row in
            the table and a line in the plot.

    Raises:
        ValueError: A run, metric or group is not found, or a run has no measurement by `at`. It is
            also raised if the result would mislead: a group has two runs with the same settings and
            seed, one name stands for different weights or code in runs that would be pooled, or
            runs of different games would be pooled or subtracted.
    """
    one_of("--axis", axis, AXES)
    one_of("--statistic", statistic, STATISTICS)
    if not (at is None or isinstance(at, Real)):
        raise InputError(f"at must be a number, not {at!r}")
    groups = find_groups(_named_patterns(runs))
    layout = Layout(groups, across)
    baselines = {} if baseline is None else layout.baselines(baseline)
    tags = [] if metrics is None else _distinct(metrics)
    if not tags:
        tags = _shared_strength_tags(groups)
    for tag in tags:
        _require_comparable(groups, baselines, tag)
    comparison = Comparison(groups, tags, axis, at, baseline, statistic, layout)

    if agents := _distinct(references):
        from turnover_train.experiments.references import measure_reference  # loads torch

        for agent in agents:
            comparison.references += measure_reference(agent, tags, _all_runs(groups))
        comparison.caption += "; a reference's is across deals"
    return comparison


def _distinct(names: str | Sequence[str]) -> list[str]:
    """One name or several, as a list without repeats."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _all_runs(groups: Mapping[str, Sequence[Run]]) -> list[Run]:
    return [run for runs in groups.values() for run in runs]


def _named_patterns(runs: Patterns | Mapping[str, Patterns]) -> Iterator[tuple[str, str]]:
    """Each pattern after the name of its group, which is "" if the user gave none."""
    by_name = runs if isinstance(runs, Mapping) else {"": runs}
    for name, one_or_more in by_name.items():
        patterns = [one_or_more] if isinstance(one_or_more, str | os.PathLike) else one_or_more
        for pattern in patterns:
            text = os.fspath(pattern)
            # A path may contain "=" too, so NAME=PATTERN is split only if it matches no path.
            if not name and "=" in text and not matches(text):
                group, _, rest = text.partition("=")
                yield group, rest
            else:
                yield str(name), text


def _shared_strength_tags(groups: Mapping[str, Sequence[Run]]) -> list[str]:
    """The measurements of strength that every run has logged against the same opponent."""
    first, *others = [run.tags() for run in _all_runs(groups)]
    strength_tags = [tag for tag in first if tag.startswith(_STRENGTH_PREFIXES)]
    shared = [tag for tag in strength_tags if all(tag in logged for logged in others)]
    if not shared:
        raise InputError("the runs share no measurement of strength: choose a tag with --metric")

    differences = {tag: _opponent_difference(groups, tag) for tag in shared}
    comparable = [tag for tag in shared if not differences[tag]]
    if not comparable:
        return shared  # `_require_comparable` then refuses the first, and gives the reason.
    for tag, difference in differences.items():
        if difference:
            warnings.warn(f"{difference}, so {tag} is left out", stacklevel=3)
    return comparable


def _require_comparable(
    groups: Mapping[str, Sequence[Run]], baselines: Mapping[str, str], tag: str
) -> None:
    """Refuse to pool or subtract values of `tag` from different opponents or different games."""
    if difference := _opponent_difference(groups, tag):
        raise InputError(f"{difference}, so {tag} cannot be compared")
    for name, runs in groups.items():
        _require_one_game(runs, tag, f"both be in group {name!r}")
        if name in baselines:
            pair = [groups[baselines[name]][0], runs[0]]
            _require_one_game(pair, tag, "be subtracted: compare the runs of one game")


def _require_one_game(runs: Sequence[Run], tag: str, consequence: str) -> None:
    first = runs[0].measured_game(tag)
    for run in runs[1:]:
        game = run.measured_game(tag)
        differing = [key for key in first if first[key] != game[key]]
        if differing:
            raise InputError(
                f"{runs[0].path} and {run.path} measured {tag} in games with different "
                f"{' and '.join(differing)}, so they cannot {consequence}"
            )


def _opponent_difference(groups: Mapping[str, Sequence[Run]], tag: str) -> str | None:
    """A phrase that says how the opponent in `tag` differs between two runs, or else None."""
    opponent = tag.partition("/")[2]
    checksums = {run.path: run.inputs.checksums_of(opponent) for run in _all_runs(groups)}
    return first_difference(checksums)


class Comparison:
    """What `compare` returns. A notebook shows it as a table.

    Attributes:
        groups: The run folders of each group.
        metrics: The tags that are compared.
        results: A dict for each group and metric, as in the JSON of `turnover compare`.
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
        self._axis = axis
        self._at = at
        self._baseline = baseline
        self._statistic = statistic
        self._layout = layout
        self._baselines = {} if baseline is None else layout.baselines(baseline)

        self._curves: dict[str, dict[str, Samples]] = {}  # by tag, and then by group
        for tag in metrics:
            self._curves[tag] = {
                name: estimates.curve(runs, tag, axis) for name, runs in groups.items()
            }

        # For each group, the row of metrics at which each of its runs is compared.
        self._compared_rows = {
            name: estimates.measurements(runs, metrics, axis, at) for name, runs in groups.items()
        }
        self._points: dict[tuple[str, str], Samples] = {}  # by group and tag
        for name, runs in groups.items():
            steps = [row["step"] for row in self._compared_rows[name]]
            for tag in metrics:
                self._points[name, tag] = estimates.point(runs, tag, "steps", steps)

        self.groups = {name: [run.path for run in runs] for name, runs in groups.items()}
        self.metrics = metrics
        self.results = [self._result(name, tag, groups[name]) for name, tag in self._points]
        self.references: list[dict[str, Any]] = []
        if at is None:
            where = "the last step that a group's runs share"
        else:
            where = f"the last measurement up to {at:,.10g} {_AXIS_NAMES[axis]}"
        self.caption = f"{_STATISTIC_NAMES[statistic]}s at {where}, with 95% intervals across runs"

    def _result(self, name: str, tag: str, runs: list[Run]) -> dict[str, Any]:
        """The entry of `results` for one group and one metric."""
        samples = self._points[name, tag]
        rows = self._compared_rows[name]
        positions = [[row[AXES["steps"]], row[AXES["cpu"]]] for row in rows]
        mean_step, mean_cpu_seconds = np.mean(positions, axis=0)
        result = {
            "group": name,
            "runs": len(runs),
            "metric": tag,
            "step": round(mean_step),
            "played": _join_distinct([way_of_playing(run.path, run.config) for run in runs]),
        }
        if self._layout.key:
            result["method"] = self._layout.methods[name]
            result["across"] = self._layout.values[name]
        for statistic in STATISTICS:
            result |= _estimate_fields(statistic, samples.estimate(statistic))
        result["cpu_seconds"] = float(mean_cpu_seconds)
        if self._baseline is not None:
            result |= _estimate_fields("difference", self._difference(name, tag))
        values = _json_numbers(samples.values[:, 0])
        result["seeds"] = [
            {"seed": run.config.seed, "run": str(run.path), "value": value, "step": row["step"]}
            for run, row, value in zip(runs, rows, values, strict=True)
        ]
        return result

    def _difference(self, name: str, tag: str) -> Estimate | None:
        """A group's statistic minus its baseline's, or None if it is its own baseline."""
        baseline = self._baselines[name]
        if name == baseline:
            return None
        estimate = self._points[name, tag].estimate(self._statistic)
        return estimate.minus(self._points[baseline, tag].estimate(self._statistic))

    def to_dict(self) -> dict[str, Any]:
        """The settings, `groups`, `results` and `curves`, as in `compare.json`."""
        curves = [self._curve_dict(name, tag) for tag in self._curves for name in self._curves[tag]]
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

    def _curve_dict(self, name: str, tag: str) -> dict[str, Any]:
        samples = self._curves[tag][name]
        estimate = samples.estimate(self._statistic)
        return {
            "group": name,
            "metric": tag,
            "x": _json_numbers(samples.positions),
            "value": _json_numbers(estimate.value),
            "low": _json_numbers(estimate.value - estimate.half),
            "high": _json_numbers(estimate.value + estimate.half),
            "seeds": [_json_numbers(run_values) for run_values in samples.values],
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The headings, and a row of text for each group and each reference.

        With `across`, a row is a method, and a column is a value of that key.
        """
        return self._table_across() if self._layout.key else self._table_of_groups()

    def _table_of_groups(self) -> tuple[list[str], list[list[str]]]:
        headings = ["group", "played", "runs", "step", "CPU seconds"]
        # These columns are the same for every metric, so they are read from the first.
        group_rows = [
            [
                result["group"],
                result["played"],
                str(result["runs"]),
                f"{result['step']:,}",
                f"{result['cpu_seconds']:,.0f}",
            ]
            for result in _of_metric(self.results, self.metrics[0])
        ]
        reference_rows = [
            [f"{reference['agent']} (reference)", "", "", "", ""]
            for reference in _of_metric(self.references, self.metrics[0])
        ]

        for tag in self.metrics:
            results = _of_metric(self.results, tag)
            references = _of_metric(self.references, tag)
            form = self._number_format(tag)
            headings.append(tag)
            for row, result in zip(group_rows, results, strict=True):
                row.append(_cell(result, self._statistic, form))
            for row, reference in zip(reference_rows, references, strict=True):
                row.append(_cell(reference, "value", form))
            if self._baseline is not None:
                headings.append(f"minus {self._baseline}")
                for row, result in zip(group_rows, results, strict=True):
                    row.append(_cell(result, "difference", f"+{form}"))
                for row in reference_rows:
                    row.append("")
        return headings, group_rows + reference_rows

    def _table_across(self) -> tuple[list[str], list[list[str]]]:
        values = self._layout.ordered_values()
        headings = ["method", "played", *(f"{self._layout.key}={value}" for value in values)]
        rows = []
        for tag in self.metrics:
            form = self._number_format(tag)
            rows += self._method_rows(tag, self._statistic, form)
            if self._baseline is not None:
                rows += self._method_rows(tag, "difference", f"+{form}", f" minus {self._baseline}")
            for reference in _of_metric(self.references, tag):
                cells = [_cell(reference, "value", form)] * len(values)
                rows.append([f"{tag}: {reference['agent']} (reference)", "", *cells])
        return headings, rows

    def _method_rows(self, tag: str, field: str, form: str, suffix: str = "") -> list[list[str]]:
        """A row for each method, with this `field` of its results at each value of `across`."""
        rows = []
        for method, results in _by_method(_of_metric(self.results, tag)).items():
            cell_by_value = {result["across"]: _cell(result, field, form) for result in results}
            cells = [cell_by_value.get(value, "") for value in self._layout.ordered_values()]
            played = _join_distinct([result["played"] for result in results])
            if any(cells):  # The baseline has no difference from itself.
                rows.append([f"{tag}: {method}{suffix}", played, *cells])
        return rows

    def _number_format(self, tag: str) -> str:
        """The format of all of a metric's numbers in a table, such as `.2f`."""
        values = [result[self._statistic] for result in _of_metric(self.results, tag)]
        return f".{decimals(tag, values)}f"

    def markdown(self) -> str:
        """The table in Markdown."""
        return markup.markdown_table(*self.table(), text_columns=_TEXT_COLUMNS)

    def latex(self) -> str:
        """The table as a LaTeX `tabular`, which needs the package booktabs."""
        return markup.latex_table(*self.table(), text_columns=_TEXT_COLUMNS)

    def plot(self, path: str | os.PathLike[str] | None = None) -> "Figure":
        """Draw the curves, or the results against `across`.

        If `path` is given, the figure is also saved there, as a .png, .pdf or .svg file.
        """
        from turnover_train.experiments import figures  # loads matplotlib

        layout = self._layout
        has_intervals = any(len(runs) > 1 for runs in self.groups.values())
        caption = f"{_STATISTIC_NAMES[self._statistic]} and 95% interval"
        if layout.key:
            figure = figures.draw_across(
                {tag: _by_method(_of_metric(self.results, tag)) for tag in self.metrics},
                self.references,
                self._statistic,
                key=layout.key,
                values=layout.ordered_values(),
                caption=caption if has_intervals else "",
            )
        else:
            figure = figures.draw_curves(
                self._curves,
                layout.games,
                self.references,
                self._statistic,
                x_label=_AXIS_NAMES[self._axis],
                caption=f"{caption}; thin lines are runs" if has_intervals else "",
            )
        if path is not None:
            figures.save_figure(figure, user_path(path))
        return figure

    def __repr__(self) -> str:
        return f"{self.caption}\n\n{self.markdown()}"

    _repr_markdown_ = __repr__


def _of_metric(results: Sequence[dict[str, Any]], tag: str) -> list[dict[str, Any]]:
    return [result for result in results if result["metric"] == tag]


def _by_method(results: Sequence[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    by_method: dict[str, list[dict[str, Any]]] = {}
    for result in results:
        by_method.setdefault(result["method"], []).append(result)
    return by_method


def _join_distinct(texts: Sequence[str]) -> str:
    return ", ".join(_distinct(texts))


def decimals(tag: str, values: Sequence[float | None]) -> int:
    """How many decimals to show of a metric's `values`.

    Margins get two. Other metrics get enough for three significant digits of the smallest value.
    """
    if tag.startswith("margin"):
        return 2
    smallest = min((abs(value) for value in values if value), default=1.0)
    exponent = math.floor(math.log10(smallest))
    return min(max(2 - exponent, 0), _MAX_DECIMALS)


def _json_numbers(values: np.ndarray) -> list[float | None]:
    """The array (K,) as a list. JSON has no NaN or infinity, so those become None."""
    return [value if math.isfinite(value) else None for value in values.tolist()]


def _estimate_fields(field: str, estimate: Estimate | None) -> dict[str, Any]:
    """An estimate at one position, as the entries `field` and `field_ci` of a result."""
    if estimate is None:
        return {field: None, f"{field}_ci": [None, None]}
    (value,) = _json_numbers(estimate.value)
    (low,) = _json_numbers(estimate.value - estimate.half)
    (high,) = _json_numbers(estimate.value + estimate.half)
    return {field: value, f"{field}_ci": [low, high]}


def _cell(result: Mapping[str, Any], field: str, form: str) -> str:
    """A field of a result as text, such as `2.33 ±3.79`, or as much of that as is known."""
    value = result[field]
    _, high = result[f"{field}_ci"]
    if value is None:
        return ""
    if high is None:
        return f"{value:{form}}"
    unsigned_form = form.lstrip("+")
    return f"{value:{form}} ±{high - value:{unsigned_form}}"
