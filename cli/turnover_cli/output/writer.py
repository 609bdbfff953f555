"""The one writer of a command's messages, progress, JSON, CSV and plots.

Results go to standard output and everything else to standard error, so that another program can
read what `--json` or `--csv` prints. Files are written atomically.
"""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

import turnover_env
from turnover_agents.core.files import write_atomically
from turnover_agents.core.text import printable

if TYPE_CHECKING:
    from turnover_agents.evaluation.standings import Entry
    from turnover_train.experiments.exploiter import Point

JSON_VERSION = 1
# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
_BAR_WITHOUT_COUNT = "{l_bar}{bar}| {remaining} left"

Fields = Mapping[str, Any]
Advance = Callable[[float], object]  # takes the amount of work done since its last call


def say(text: str) -> None:
    """Print to standard output, with control characters escaped."""
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print to standard error, with control characters escaped."""
    print(printable(text), file=sys.stderr)


def prints_to_stderr() -> AbstractContextManager[object]:
    """Send what a block prints to standard error, so that a user's agent cannot spoil a result."""
    return redirect_stdout(sys.stderr)


@contextmanager
def progress(activity: str, total: int | None, unit: str | None = None) -> Iterator[Advance]:
    """Run a block under `prints_to_stderr`, and show a progress bar if that is a terminal.

    Args:
        activity: The bar's label, such as "playing".
        total: The amount of work, or None if it is not known in advance.
        unit: What is counted, such as "games". Without it, the bar shows no count.
    """
    style = {"unit": f" {unit}"} if unit else {"bar_format": _BAR_WITHOUT_COUNT}
    bar = tqdm(total=total, desc=activity, leave=False, disable=None, **style)
    with prints_to_stderr(), bar:
        yield bar.update


def games_progress(total: int | None) -> AbstractContextManager[Advance]:
    """`progress` for a block that plays `total` games."""
    return progress("playing", total, "games")


@contextmanager
def training_progress(out: Path, opponent: str) -> Iterator[Callable[[Any], None]]:
    """A training callback that shows the steps of the run in `out`, and its margin over `opponent`.

    Unlike `progress`, it also writes to a log file, since a run may take hours.
    """
    from turnover_train.monitoring.progress_bar import TrainingBar

    with closing(TrainingBar(opponent, f"Training in {out}")) as bar:
        yield lambda update: bar.show(update.metrics, update.steps)


def print_json(report: Fields) -> None:
    print(_json_text(report), end="")


def print_csv(records: Sequence[Fields]) -> None:
    """Control characters are escaped only on a terminal, so that a pipe gets the exact names."""
    text = _csv_text(records)
    print(printable(text) if sys.stdout.isatty() else text, end="")


def save_json(path: Path, report: Fields) -> None:
    save_text(path, _json_text(report))


def save_csv(path: Path, records: Sequence[Fields]) -> None:
    save_text(path, _csv_text(records))


def save_text(path: Path, text: str) -> None:
    """Write UTF-8. Bytes of a file name that could not be decoded are written as escapes."""
    write_atomically(path, text.encode(errors="backslashreplace"))


def save_ratings_plot(path: Path, entries: Sequence["Entry"], title: str) -> None:
    from turnover_cli.output.plots import plot_ratings  # loads matplotlib

    plot_ratings(entries, title, path)


def save_curve_plot(path: Path, curve: Sequence["Point"], title: str) -> None:
    from turnover_cli.output.plots import plot_curve  # loads matplotlib

    plot_curve(curve, title, path)


def _json_text(report: Fields) -> str:
    """One JSON object, which opens with the versions of its format and of the package."""
    versions = {"format_version": JSON_VERSION, "turnover_version": turnover_env.__version__}
    return json.dumps({**versions, **report}, indent=2) + "\n"


def _csv_text(records: Sequence[Fields]) -> str:
    rows = [_flat_row(record) for record in records]
    # A record may lack a field, as a pairing without forfeits does. Its cell is then empty.
    columns = list(dict.fromkeys(name for row in rows for name in row))
    text = io.StringIO()
    table = csv.DictWriter(text, columns, lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _flat_row(record: Fields, prefix: str = "") -> dict[str, Any]:
    """A nested record as one row. An interval `x_ci` becomes the columns `x_low` and `x_high`."""
    row: dict[str, Any] = {}
    for key, value in record.items():
        name = prefix + key
        if isinstance(value, dict):
            row |= _flat_row(value, f"{name}_")
        elif name.endswith("_ci"):
            measure = name.removesuffix("_ci")
            row[f"{measure}_low"], row[f"{measure}_high"] = value
        else:
            row[name] = _cell(value)
    return row


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        value = "+".join(map(str, value))
    if isinstance(value, str) and value.startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
