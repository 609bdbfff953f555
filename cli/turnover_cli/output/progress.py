"""Progress bars."""

from pathlib import Path
from typing import TYPE_CHECKING

from tqdm import tqdm

from turnover_agents.core.text import one_line
from turnover_cli.output.messages import note

if TYPE_CHECKING:
    from turnover_train import Progress


def games_bar(total: int | None) -> tqdm:
    """A progress bar over episodes, shown only on a terminal."""
    return tqdm(total=total, unit=" games", desc="playing", leave=False, disable=None)


class TrainingBar:
    """Shows the steps and the margin against `opponent`. It appears after the first update."""

    def __init__(self, out: Path, opponent: str) -> None:
        self._out, self._opponent = out, opponent
        self._bar: tqdm | None = None

    def show(self, progress: "Progress") -> None:
        step = min(progress.step, progress.steps)
        if self._bar is None:
            from turnover_train.monitoring.progress_bar import steps_bar

            note(f"Training in {self._out}")
            self._bar = steps_bar(progress.steps, step)
        if (margin := progress.metrics.get(f"margin/{self._opponent}")) is not None:
            self._bar.set_postfix_str(f"{margin:+.2f} v {one_line(self._opponent)}", refresh=False)
        self._bar.update(step - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
