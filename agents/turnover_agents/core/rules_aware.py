"""The base class of the shipped agents that reason by the rules."""

import numpy as np

from turnover_env.options import GameOptions
from turnover_env.size import FULL, Size


class RulesAware:
    """An observation does not show `follow` or `trump`. They are standard until a game starts."""

    _rules_of: Size = FULL

    def start_games(self, games: np.ndarray, options: GameOptions) -> None:
        """Learn the rules."""
        self._rules_of = options.size
