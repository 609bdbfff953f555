"""The settings of a tournament."""

from dataclasses import dataclass, field
from typing import Any

from turnover_agents.evaluation import arena
from turnover_agents.evaluation.conditions import Conditions
from turnover_env.errors import InputError, count

_OWN_SETTINGS = "deals", "seed", "time_limit"  # the fields of `Terms` apart from the game


@dataclass(frozen=True, kw_only=True)
class Terms:
    """The settings that all pairings of a tournament share."""

    deals: int = 500
    seed: int = 0
    time_limit: float | None = None  # seconds for a move; if set, agents run in subprocesses
    conditions: Conditions = field(default_factory=Conditions.of)

    def __post_init__(self) -> None:
        object.__setattr__(self, "deals", count("deals", self.deals, 2, arena.MAX_DEALS))
        arena.evaluation_stream(self.seed)  # refuses an invalid seed
        if self.time_limit is not None and not 0 < self.time_limit <= 3600:
            raise InputError(
                f"the time limit must be above 0 and at most 3600, not {self.time_limit}"
            )

    @classmethod
    def of(cls, **keywords: Any) -> "Terms":
        """The terms for these fields, and for the arguments of `Conditions.of`."""
        own = {key: value for key, value in keywords.items() if key in _OWN_SETTINGS}
        game = {key: value for key, value in keywords.items() if key not in _OWN_SETTINGS}
        return cls(**own, conditions=Conditions.of(**game))

    def keywords(self) -> dict[str, Any]:
        """The arguments for which `of` gives these terms."""
        own = {key: getattr(self, key) for key in _OWN_SETTINGS}
        return own | self.conditions.keywords()
