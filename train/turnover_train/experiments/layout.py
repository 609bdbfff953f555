"""Arranges groups of runs by their game and their method, for tables, plots and baselines.

A group's method is its name without the settings that a study varies. For example, the groups
`quick hand_cards=2` and `quick hand_cards=4` both have the method `quick`.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from turnover_env.errors import InputError, one_of, suggestion
from turnover_env.options import SETUP_OPTIONS, Setup
from turnover_train.experiments.run_groups import Run, method_label, method_of, value_text

_DEAL_KEYS = ("piles", "hand_cards")  # with a given deck, each of these decides the other


class Layout:
    """The place of each group in a comparison. Its dicts are keyed by the groups' names.

    Attributes:
        key: The setting that results are shown against, which is `across` in `compare`, or None.
        games: Each group's game.
        values: Each group's value of `key`, or None if there is no key.
        methods: Each group's method. Groups of one method share a row and a line.
    """

    def __init__(self, groups: Mapping[str, Sequence[Run]], key: str | None = None) -> None:
        self.key = key
        self.games: dict[str, Setup] = {name: runs[0].config.setup for name, runs in groups.items()}
        self.values = {name: _value_of_key(name, runs, key) for name, runs in groups.items()}

        # A bare method mentions neither the game nor the key, so it is the same in every game.
        varied_keys = list(SETUP_OPTIONS)
        if key:
            varied_keys.append(key)
        self._bare_methods = {name: method_label(name, varied_keys) for name in groups}

        if key:
            # Other settings of the game stay in the method, so each such game has its own line.
            axis_keys = _DEAL_KEYS if key in _DEAL_KEYS else (key,)
            self.methods = {name: method_label(name, axis_keys) for name in groups}
            self._require_one_group_for_each_point()
            self._require_one_game_for_each_column()
        else:
            self.methods = dict(self._bare_methods)

    def ordered_values(self) -> list[Any]:
        """The key's distinct values. Numbers are sorted, and other values keep their order."""
        values = list(dict.fromkeys(self.values.values()))
        return sorted(values) if all(isinstance(value, Real) for value in values) else values

    def baselines(self, baseline: str) -> dict[str, str]:
        """For each group, the group to subtract from it.

        If `baseline` names a group, that is the answer for all. If it names a method, the answer is
        the group of that method which has the same game and the same value of the key.
        """
        choices = list(dict.fromkeys([*self.games, *self._bare_methods.values()]))
        one_of("--baseline", baseline, choices)
        if baseline in self.games:
            return dict.fromkeys(self.games, baseline)

        settings = {name: (game, self.values[name]) for name, game in self.games.items()}
        baseline_by_settings = {
            settings[name]: name
            for name, method in self._bare_methods.items()
            if method == baseline
        }
        unmatched = [name for name in settings if settings[name] not in baseline_by_settings]
        if unmatched:
            raise InputError(
                f"{baseline} has no runs with the game and the settings of {unmatched[0]}, so they "
                "cannot be subtracted: train it there too, or leave that group out"
            )
        return {name: baseline_by_settings[settings[name]] for name in settings}

    def _require_one_group_for_each_point(self) -> None:
        first_at_point: dict[tuple[str, Any], str] = {}
        for name, method in self.methods.items():
            first = first_at_point.setdefault((method, self.values[name]), name)
            if first != name:
                raise InputError(
                    f"{first} and {name} have the same method and the same {self.key}, so they "
                    "would share one point: leave one of them out"
                )

    def _require_one_game_for_each_column(self) -> None:
        first_in_column: dict[Any, str] = {}
        for name, game in self.games.items():
            if self.methods[name] != self._bare_methods[name]:
                continue  # The name of this row states its game, so it cannot mislead.
            first = first_in_column.setdefault(self.values[name], name)
            if game != self.games[first]:
                raise InputError(
                    f"{first} and {name} played different games, so they cannot share a column"
                )


def _value_of_key(group: str, runs: Sequence[Run], key: str | None) -> Any:
    """The value of `key` that all of a group's runs have: a number, or else text."""
    if key is None:
        return None
    first, *others = [method_of(run.config) for run in runs]
    if key not in first:
        hint = suggestion(key, first)
        raise InputError(f"--across needs a setting of every group, and {group} has no {key}{hint}")
    value = first[key]
    if any(other.get(key) != value for other in others):
        raise InputError(f"the runs of group {group!r} differ in {key}")
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    return value if is_number else value_text(value)
