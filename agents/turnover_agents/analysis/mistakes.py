"""What counts as a mistake, and the kinds of decision for which losses are reported.

Hints, reviews and exams share these definitions. This module loads neither torch nor numba.
"""

from turnover_env import Record

# The least loss that is a mistake: in tricks, in stakes, and in the chance of winning the match.
MIN_LOSS = {"margin": 0.25, "winnings": 0.02, "equity": 0.005}

ROLES = ("leading", "following")
STAGES = ("early", "middle", "late")  # thirds of the tricks that a round can have
DECISION_KINDS = ("all", *ROLES, *STAGES)


def measures_at_stake(record: Record) -> list[str]:
    """The measures that matter in a game besides the tricks: the match, and the money."""
    measures = []
    if record.terms.is_match:
        measures.append("equity")
    if record.stake is not None:
        measures.append("winnings")
    return measures


def is_clear(gap: float, error: float, least: float) -> bool:
    """Whether `gap` is at least `least` and at least twice its standard `error`. NaN is neither."""
    return bool(gap >= least and gap >= 2 * error)


def role_and_stage(cards_played: int, tricks: int) -> tuple[str, str]:
    """The role and the stage of the play after `cards_played`, in a round of at most `tricks`."""
    tricks_played, role = divmod(cards_played, 2)
    return ROLES[role], STAGES[len(STAGES) * tricks_played // tricks]
