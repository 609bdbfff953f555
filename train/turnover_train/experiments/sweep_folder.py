"""The folder that holds a sweep. docs/experiments.md lists its files."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from turnover_agents.core.code_files import SWEEP_MANIFEST
from turnover_agents.core.files import write_atomically
from turnover_env.errors import InputError
from turnover_train.config.files import load_config, make_config
from turnover_train.config.keys import Config

FORMAT_VERSION = 1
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
    """A portable name. The number keeps apart groups that differ only in special characters."""
    return f"{number}-" + re.sub(r"[^\w.]+", "-", group, flags=re.ASCII)[:100].strip("-.")


def holds_sweep(out: Path) -> bool:
    return (out / SWEEP_MANIFEST).is_file()


def is_finished(run: Path) -> bool:
    return (run / FINISHED).exists()


def write_groups(out: Path, groups: dict[str, Group]) -> None:
    stored = {
        name: group._asdict() | {"config": group.config.model_dump()}
        for name, group in groups.items()
    }
    text = json.dumps({"format_version": FORMAT_VERSION, "groups": stored}, indent=2)
    write_atomically(out / SWEEP_MANIFEST, f"{text}\n".encode())


def read_groups(out: Path) -> dict[str, Group]:
    """The groups of the sweep in `out`, by name."""
    path = out / SWEEP_MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        if (version := manifest["format_version"]) == FORMAT_VERSION:
            return {name: _checked_group(**group) for name, group in manifest["groups"].items()}
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not the record of a turnover-bridge sweep: {error}") from None
    raise InputError(
        f"{out} has sweep format version {version}, and this release reads version "
        f"{FORMAT_VERSION}: upgrade turnover-bridge"
    )


def _checked_group(folder: str, config: dict[str, object], seeds: list[int]) -> Group:
    if not re.fullmatch(r"\w[\w.-]*", folder):
        raise ValueError(f"{folder!r} is not the name of a folder inside the sweep")
    return Group(folder, make_config(config), [int(seed) for seed in seeds])
