"""The folder that holds a sweep. docs/experiments.md lists its files."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from turnover_agents.core import store
from turnover_train.config.files import load_config, make_config
from turnover_train.config.keys import Config

FINISHED = "finished"  # an empty file in a run's folder, made after its last checkpoint


class Group(NamedTuple):
    """One combination of settings, which is run once for each seed."""

    folder: str
    config: Config
    seeds: list[int]

    def runs(self, out: Path) -> dict[Path, Config]:
        """The folder and the config of each run, in the sweep folder `out`."""
        folder = out / self.folder
        return {folder / f"seed-{seed}": load_config(self.config, seed=seed) for seed in self.seeds}


def folder_name(number: int, group: str) -> str:
    """A name for a group's folder that is valid on every operating system.

    The number keeps apart groups whose names differ only in special characters.
    """
    plain = re.sub(r"[^\w.]+", "-", group, flags=re.ASCII)[:100].strip("-.")
    return f"{number}-{plain}"


def holds_sweep(out: Path) -> bool:
    """Whether a sweep was started in `out`."""
    return store.SWEEP.is_in(out)


def is_finished(run: Path) -> bool:
    """Whether the sweep's run in the folder `run` has trained to its end."""
    return (run / FINISHED).exists()


def write_groups(out: Path, groups: dict[str, Group]) -> None:
    """Replace the manifest of the sweep in `out`."""
    stored = {
        name: {"folder": group.folder, "config": group.config.model_dump(), "seeds": group.seeds}
        for name, group in groups.items()
    }
    store.SWEEP.write(out, {"groups": stored})


def read_groups(out: Path) -> dict[str, Group]:
    """The groups of the sweep in `out`, by name."""
    return store.SWEEP.read(out, _parse_groups)


def _parse_groups(manifest: dict[str, Any]) -> dict[str, Group]:
    return {name: _checked_group(**group) for name, group in manifest["groups"].items()}


def _checked_group(folder: str, config: dict[str, object], seeds: list[int]) -> Group:
    if not re.fullmatch(r"\w[\w.-]*", folder):
        raise ValueError(f"{folder!r} is not the name of a folder inside the sweep")
    return Group(folder, make_config(config), [int(seed) for seed in seeds])
