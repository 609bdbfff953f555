"""What counts as a mistake. Reviews and hints share these rules."""

from turnover_env import Record

# The least loss that is a mistake: in tricks, in stakes, and in the chance of winning the match.
MIN_LOSS = {"margin": 0.25, "winnings": 0.02, "equity": 0.005}


def measures_at_stake(record: Record) -> list[str]:
    """What counts in a game beside the tricks: the match, and the money."""
    return ["equity"] * record.terms.is_match + ["winnings"] * (record.stake is not None)


def is_clear(gap: float, error: float, least: float) -> bool:
    """Whether `gap` is at least `least`, and two standard errors. It is not if either is NaN."""
    return bool(gap >= least and gap >= 2 * error)
