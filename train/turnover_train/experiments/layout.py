"""Sorts the groups of a study by their game and their method."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from numbers import Real
from typing import Any

from turnover_env.errors import InputError, one_of, suggestion
from turnover_env.size import FULL, Size
from turnover_train.experiments.run_groups import Run, method_label, method_of, value_text


class Layout:
    """For each group, by its name: its game, its method, and its value of the `key`, if any."""

    def __init__(self, groups: Mapping[str, Sequence[Run]], key: str | None = None) -> None:
        self.key = key
        self.games: dict[str, Size] = {name: runs[0].config.size for name, runs in groups.items()}
        self.values = {name: _value(name, runs, key) for name, runs in groups.items()}
        # A name without the game and the key is the same in all of a method's groups.
        varied = [*asdict(FULL), *([key] if key else [])]
        self._labels = {name: method_label(name, varied) for name in groups}
        self.methods = dict(self._labels)
        if key:
            # Any other part of the game gets lines of its own.
            implied = ["piles", "hand_cards"] if key in ("piles", "hand_cards") else [key]
            self.methods = {name: method_label(name, implied) for name in groups}
            self._require_one_group_for_each_point()

    def ordered_values(self) -> list[Any]:
        """The key's values: numbers in ascending order, and others as they came."""
        values = list(dict.fromkeys(self.values.values()))
        return sorted(values) if all(isinstance(value, Real) for value in values) else values

    def baselines(self, baseline: str) -> dict[str, str]:
        """For each group, the group to subtract from it. `baseline` is a group or a method."""
        one_of("--baseline", baseline, list(dict.fromkeys([*self.games, *self._labels.values()])))
        if baseline in self.games:
            return dict.fromkeys(self.games, baseline)
        places = {name: (game, self.values[name]) for name, game in self.games.items()}
        own = {places[name]: name for name in places if self._labels[name] == baseline}
        if lacking := [name for name, place in places.items() if place not in own]:
            raise InputError(
                f"{baseline} has no runs with the game and the settings of {lacking[0]}, so they "
                "cannot be subtracted: train it there too, or leave that group out"
            )
        return {name: own[place] for name, place in places.items()}

    def _require_one_group_for_each_point(self) -> None:
        points: dict[tuple[str, Any], str] = {}
        for name, method in self.methods.items():
            if (other := points.setdefault((method, self.values[name]), name)) != name:
                raise InputError(f"{other} and {name} would be one point against {self.key}")
        # Methods share a column only in one game, unless their names say how the games differ.
        games: dict[Any, str] = {}
        for name in (name for name in self.games if self.methods[name] == self._labels[name]):
            other = games.setdefault(self.values[name], name)
            if self.games[name] != self.games[other]:
                raise InputError(
                    f"{other} and {name} played different games, so they cannot share a column"
                )


def _value(group: str, runs: Sequence[Run], key: str | None) -> Any:
    if key is None:
        return None
    methods = [method_of(run.config) for run in runs]
    if key not in methods[0]:
        hint = suggestion(key, methods[0])
        raise InputError(f"--across needs a setting of every group, and {group} has no {key}{hint}")
    if any(method.get(key) != methods[0][key] for method in methods):
        raise InputError(f"the runs of group {group!r} differ in {key}")
    value = methods[0][key]
    return value if isinstance(value, Real) and not isinstance(value, bool) else value_text(value)
