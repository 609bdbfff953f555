"""The folder that holds a run. docs/training.md lists its files."""

import re
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from turnover_agents.core import store
from turnover_agents.core.checkpoint_files import RUN_AGENT
from turnover_agents.core.files import FileInUseError, write_atomically
from turnover_agents.core.user_code import Code
from turnover_agents.networks import checkpoint
from turnover_agents.networks.network import Network
from turnover_env.errors import InputError
from turnover_train.algorithms.registry import own_agent_name
from turnover_train.config.files import load_config, to_toml
from turnover_train.config.keys import Config
from turnover_train.monitoring.metrics import METRICS, read_rows
from turnover_train.runs.manifest import (
    CONFIG,
    MANIFEST,
    Inputs,
    Manifest,
    read_manifest,
    write_manifest,
)
from turnover_train.runs.provenance import code_version

_CHECKPOINTS = "checkpoints"
_MILESTONES = "milestones"
_STEP_FILE = re.compile(r"step-(\d+)\.safetensors")


def _step_file_name(step: int) -> str:
    return f"step-{step:012d}.safetensors"


def _metadata(config: Config, step: int) -> dict[str, Any]:
    """What each of a run's checkpoint files says of the run."""
    metadata = {"config": config.model_dump(), "step": step}
    if agent := own_agent_name(config):
        metadata["agent"] = agent
    return metadata


class RunFolder:
    """Reads and writes a run's files.

    The writes are ordered so that the run can resume if it is killed between any two of them.
    """

    def __init__(self, path: Path) -> None:
        self.path = path

    def lock(self) -> AbstractContextManager[None]:
        """Create the folder and lock it, or raise an InputError if it is already locked."""
        return store.RUN.lock(self.path)

    def holds_run(self) -> bool:
        """Whether a run was started here. Raises an InputError if one would overwrite files."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, so it cannot hold a run")
        if (self.path / MANIFEST).exists():
            read_manifest(self.path)  # refuses a damaged or newer manifest
            return True
        for name in (CONFIG, RUN_AGENT, METRICS, _CHECKPOINTS, _MILESTONES):
            if (self.path / name).exists():
                raise InputError(
                    f"{self.path} holds no run, but has a {name} that a run would write over: "
                    "choose another folder"
                )
        return False

    def stored_config(self) -> Config | None:
        """The config of the run here, if one got as far as writing it."""
        path = self.path / CONFIG
        return load_config(path.absolute()) if self.holds_run() and path.exists() else None

    def manifest(self) -> Manifest:
        """The run's launches and agents. Both are empty before the first launch."""
        return read_manifest(self.path) if self.holds_run() else Manifest([], {})

    def begin(self, config: Config, launch: Mapping[str, Any], inputs: Inputs) -> None:
        """Record a start or a resumption: its config, code, inputs and the facts in `launch`."""
        launch = {**launch, "code": code_version(), "checksums": inputs.checksums}
        write_manifest(self.path, [*self.manifest().launches, launch], inputs.agents)
        write_atomically(self.path / CONFIG, to_toml(config).encode())
        for folder in ("", _CHECKPOINTS, _MILESTONES):
            for unfinished in (self.path / folder).glob(".*.safetensors.partial"):
                unfinished.unlink()  # left by a kill

    def latest_checkpoint(self, module: Code) -> checkpoint.Checkpoint | None:
        """The state to resume from, or None if training never began. Refuses damaged metrics."""
        log = self.path / METRICS
        updates = sum(1 for _ in read_rows(log)) if log.exists() else 0
        files = self._step_files(_CHECKPOINTS)
        if files:
            try:
                latest = checkpoint.load(files[-1], module)
            except InputError as error:
                advice = "; move it away to resume from the one before" if len(files) > 1 else ""
                raise InputError(f"{error}{advice}") from None
            if "trainer" not in latest.metadata:
                raise InputError(f"{files[-1]} holds an agent, but no state to resume from")
            return latest
        has_weights = (self.path / RUN_AGENT).exists() or self._step_files(_MILESTONES)
        if updates or has_weights:
            advice = "from its weights with start_from" if has_weights else "in another folder"
            raise InputError(
                f"{self.path} has lost its {_CHECKPOINTS}, so it cannot resume: "
                f"put them back, or start a new run {advice}"
            )
        return None

    def snapshots(self) -> list[Path]:
        """The files that show the run's progress, oldest first.

        They are its milestones and its latest checkpoint. If that gives fewer than two files, they
        are all its checkpoints.
        """
        checkpoints = self._step_files(_CHECKPOINTS)
        files = self._step_files(_MILESTONES) + checkpoints[-1:]
        if len(files) < 2:
            files = checkpoints
        # The latest checkpoint may be of the same step as the last milestone.
        by_name = {file.name: file for file in files}
        return list(by_name.values())

    def save_checkpoint(
        self,
        network: Network,
        config: Config,
        counters: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
    ) -> None:
        """Save the whole state and the latest agent, then drop the oldest checkpoints."""
        step = counters["step"]
        metadata = _metadata(config, step)
        path = self.path / _CHECKPOINTS / _step_file_name(step)
        checkpoint.save(path, network, {**metadata, "trainer": counters}, tensors)
        try:
            checkpoint.save(self.path / RUN_AGENT, network, metadata)
        except FileInUseError as error:
            # The final agent is the one that is scored, so an older file must not stand in for it.
            if step >= config.steps:
                raise
            warnings.warn(f"{error.filename} is in use, so it is updated later", stacklevel=1)
        for old in self._step_files(_CHECKPOINTS)[: -config.keep_checkpoints]:
            with suppress(PermissionError):  # on Windows, a later save removes a file in use
                old.unlink()

    def save_milestone(self, network: Network, config: Config, step: int) -> None:
        """Save the network alone, in a file that the run never removes."""
        path = self.path / _MILESTONES / _step_file_name(step)
        checkpoint.save(path, network, _metadata(config, step))

    def _step_files(self, folder: str) -> list[Path]:
        """The checkpoint files in one of the run's subfolders, oldest first."""
        found = []
        for file in (self.path / folder).glob("*"):
            if match := _STEP_FILE.fullmatch(file.name):
                found.append((int(match[1]), file))
        return [file for _, file in sorted(found)]
