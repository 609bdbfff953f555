"""The progress bar of a run or a sweep."""

import sys
from collections.abc import Mapping
from typing import Any

from tqdm import tqdm

from turnover_agents.core.text import one_line, printable


def steps_bar(total: int, initial: int, *, disable: bool = False) -> tqdm:
    """A bar that counts training steps, from `initial` to `total`."""
    # This import is late because it gives a warning in a notebook that lacks ipywidgets.
    from tqdm import auto

    # A log file keeps every redraw, so the bar is redrawn rarely there.
    is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
    return auto.tqdm(
        total=total,
        initial=initial,
        unit=" steps",
        unit_scale=True,
        dynamic_ncols=True,
        miniters=0,
        mininterval=0.2 if is_interactive else 30,
        disable=disable,
    )


class TrainingBar:
    """Shows the steps and the margin against `opponent`. It appears after the first update."""

    def __init__(self, opponent: str, heading: str = "") -> None:
        self._opponent = opponent
        self._heading = heading
        self._bar: tqdm | None = None

    def show(self, metrics: Mapping[str, Any], steps: int) -> None:
        """Show an update's row of `metrics`, in a run of `steps` steps."""
        step = min(metrics["step"], steps)
        if self._bar is None:
            if self._heading:
                print(printable(self._heading), file=sys.stderr)
            self._bar = steps_bar(steps, step)
        margin = metrics.get(f"margin/{self._opponent}")
        if margin is not None:
            self._bar.set_postfix_str(f"{margin:+.2f} v {one_line(self._opponent)}", refresh=False)
        self._bar.update(step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
