"""Reads a run's metrics. It needs neither torch nor TensorBoard."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from turnover_env.errors import InputError

METRICS = "metrics.jsonl"


def read_rows(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row, with the offset at which its line ends.

    Blank lines are passed over, as is a last line that a kill cut short. Other damage is an error.
    """
    end, last_step = 0, -math.inf
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            end += len(line)
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                if not line.endswith(b"\n") and line.count(b'"step"') <= 1:
                    return
                row = None
            if problem := _damage(row, last_step):
                raise InputError(f"{path}, line {number} {problem}: mend or remove that line")
            last_step = row["step"]
            yield end, row


def _damage(row: Any, last_step: float) -> str | None:
    if not (isinstance(row, dict) and isinstance(row.get("step"), int)):
        return "is not a JSON object with a step"
    if row["step"] <= last_step:
        return f"has step {row['step']:,}, which is not after {last_step:,}"
    wrong = (tag for tag in row if "/" in tag and not isinstance(row[tag], int | float))
    return next((f"has no number for {tag!r}" for tag in wrong), None)
