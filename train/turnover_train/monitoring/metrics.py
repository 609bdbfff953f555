"""Reads a run's metrics, without importing torch or TensorBoard.

The file has a row for each update: a JSON object on one line. A key that contains a slash, such as
`loss/value`, is the tag of a metric and holds a number. Keys such as `step` are not metrics.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError

METRICS = "metrics.jsonl"


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the offset at which each row's line ends, and the row.

    Blank lines are skipped, and so is a last line that was cut short when the run was killed. Any
    other damage raises an InputError.
    """
    end = 0
    last_step = -math.inf
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            end += len(line)
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                if _is_cut_short(line):
                    return
                row = None
            if problem := _damage(row, last_step):
                raise InputError(f"{path}, line {number} {problem}: repair or remove that line")
            last_step = row["step"]
            yield end, row


def _is_cut_short(line: bytes) -> bool:
    """Whether a line that does not parse is the file's last, and holds at most one row."""
    return not line.endswith(b"\n") and line.count(b'"step"') <= 1


def _damage(row: Any, last_step: float) -> str | None:
    """A phrase that says what is wrong with a row, or None if it is sound."""
    if not (isinstance(row, dict) and isinstance(row.get("step"), int)):
        return "is not a JSON object with a step"
    if row["step"] <= last_step:
        return f"has step {row['step']:,}, which is not after {last_step:,}"
    for key, value in row.items():
        if "/" in key and not isinstance(value, int | float):
            return f"has no number for {key!r}"
    return None
