"""Where checkpoints are: the shipped networks by name, files, and run folders."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from turnover_env.errors import InputError
from turnover_env.options import STANDARD_SETUP, Setup
from turnover_env.text_files import user_path

STRONGEST_NETWORK = "champion"  # in the standard game
GENERAL_NETWORK = "expectimax"  # trained for every game
RUN_AGENT = "agent.safetensors"  # the latest network, in a run's folder


def default_network(setup: Setup) -> str:
    """The shipped network that searches and judges in this game, unless another is named."""
    return STRONGEST_NETWORK if setup == STANDARD_SETUP else GENERAL_NETWORK


def shipped_folder(module_file: str, name: str) -> Path:
    """A data folder: inside the package in a wheel, and at the project's root in a checkout.

    `module_file` is the path of a module that lies one folder below its package.
    """
    package = Path(module_file).resolve().parents[1]
    return package / name if (package / name).is_dir() else package.parents[1] / name


def split_number(name: str) -> tuple[str, int]:
    """A numbered name's family and number, such as `("champion", 1)` for `"champion-1"`."""
    family, _, number = name.rpartition("-")
    return family, int(number)


@cache
def numbered_checkpoints() -> Mapping[str, Path]:
    """The shipped networks, by names such as `champion-1`. A name's weights never change."""
    files = shipped_folder(__file__, "checkpoints").glob("*-*.safetensors")
    return {file.stem: file for file in sorted(files, key=lambda file: split_number(file.stem))}


def shipped_checkpoints() -> dict[str, Path]:
    """The shipped networks by every name. A name without a number means the highest number."""
    numbered = numbered_checkpoints()
    latest = {split_number(name)[0]: file for name, file in numbered.items()}
    return latest | dict(numbered)


def is_shipped(file: Path) -> bool:
    """Whether `file` is the checkpoint of a shipped network."""
    return file in numbered_checkpoints().values()


def with_number(name: str) -> str:
    """A shipped network's name with its number. Any other name is returned as it is."""
    shipped = shipped_checkpoints()
    return shipped[name].stem if name in shipped else name


def find_checkpoint(name: str) -> Path | None:
    """The file that a shipped name, a file or a run folder refers to, if there is one."""
    if shipped := shipped_checkpoints().get(name):
        return shipped
    if not is_existing_path(name):
        return None
    path = user_path(name)
    file = path / RUN_AGENT if path.is_dir() else path
    return file if file.exists() else None


def checkpoint_file(name: str) -> Path:
    """The same as `find_checkpoint`, but raises an InputError if there is none."""
    if file := find_checkpoint(name):
        return file
    if is_existing_path(name):
        raise InputError(f"{name} is not a run folder: it has no {RUN_AGENT}")
    raise InputError(f"no checkpoint or run folder at {name}")


def checkpoint_name(file: Path) -> str:
    """A name for which `checkpoint_file` gives `file`."""
    if is_shipped(file):
        return file.stem
    name = str(file.parent if file.name == RUN_AGENT else file)
    if name in shipped_checkpoints():  # a user's folder, which must not pass for that network
        return f"./{name}"
    return name


def is_existing_path(text: str) -> bool:
    """Whether `text` names a file or a folder that exists."""
    # Unlike pathlib, os.path does not raise on text that cannot be a path.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111
