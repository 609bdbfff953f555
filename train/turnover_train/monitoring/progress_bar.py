"""The progress bar of a run or a sweep."""

import sys

from tqdm.auto import tqdm


def steps_bar(total: int, initial: int, *, disable: bool = False) -> tqdm:
    """A bar over training steps. It is redrawn rarely in a log file, which keeps every redraw."""
    return tqdm(
        total=total,
        initial=initial,
        unit=" steps",
        unit_scale=True,
        dynamic_ncols=True,
        miniters=0,
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 30,
        disable=disable,
    )
