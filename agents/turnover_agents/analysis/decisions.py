"""The kinds of decision that reviews and exams report."""

ROLES = ("leading", "following")
STAGES = ("early", "middle", "late")  # thirds of the tricks that a round can have
KINDS = ("all", *ROLES, *STAGES)


def role_and_stage(count: int, tricks: int) -> tuple[str, str]:
    """Those of the play that follows `count` cards, in a round of at most `tricks` tricks."""
    return ROLES[count % 2], STAGES[len(STAGES) * (count // 2) // tricks]
