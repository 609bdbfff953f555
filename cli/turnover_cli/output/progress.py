"""Progress bars."""

from tqdm import tqdm


def games_bar(total: int | None) -> tqdm:
    """A progress bar over episodes, shown only on a terminal."""
    return tqdm(total=total, unit=" games", desc="playing", leave=False, disable=None)
