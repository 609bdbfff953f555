"""The folder that holds a run. docs/training.md lists its files."""

import re
import warnings
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

from torch import Tensor

from turnover_agents.core.checkpoint_files import RUN_AGENT
from turnover_agents.core.files import FileInUseError, locked, write_atomically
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

_CHECKPOINTS, _MILESTONES = "checkpoints", "milestones"
_STEP_FILE = re.compile(r"step-(\d+)\.safetensors")


def _step_file(step: int) -> str:
    return f"step-{step:012d}.safetensors"


class RunFolder:
    """Writes are ordered so that a kill between any two leaves a folder that resumes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def lock(self) -> AbstractContextManager[None]:
        return locked(self.path, "another process is training")

    def holds_run(self) -> bool:
        """Whether a run was started here. Other files under our names are an error."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, so it cannot hold a run")
        if (self.path / MANIFEST).exists():
            read_manifest(self.path)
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
        """The run's launches and agents. It has none before the first."""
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
        if files := self._step_files(_CHECKPOINTS):
            try:
                latest = checkpoint.load(files[-1], module)
            except InputError as error:
                advice = "; move it away to resume from the one before" if files[:-1] else ""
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
        """The run's milestones and latest checkpoint, or else its checkpoints. Oldest first."""
        checkpoints = self._step_files(_CHECKPOINTS)
        files = self._step_files(_MILESTONES) + checkpoints[-1:]
        return list({file.name: file for file in (files if files[1:] else checkpoints)}.values())

    def save_checkpoint(
        self,
        network: Network,
        config: Config,
        counters: Mapping[str, Any],
        tensors: Mapping[str, Tensor],
    ) -> None:
        """Save the whole state and the latest agent, then drop the oldest checkpoints."""
        step = counters["step"]
        metadata = {**self._about(config, step), "trainer": counters}
        checkpoint.save(self.path / _CHECKPOINTS / _step_file(step), network, metadata, tensors)
        try:
            checkpoint.save(self.path / RUN_AGENT, network, self._about(config, step))
        except FileInUseError as error:
            # The last agent is what gets scored, so an older one must not pass for it.
            if step >= config.steps:
                raise
            warnings.warn(f"{error.filename} is in use, so it is updated later", stacklevel=1)
        for old in self._step_files(_CHECKPOINTS)[: -config.keep_checkpoints]:
            with suppress(PermissionError):  # Windows keeps an open file, until a later save
                old.unlink()

    def save_milestone(self, network: Network, config: Config, step: int) -> None:
        path = self.path / _MILESTONES / _step_file(step)
        checkpoint.save(path, network, self._about(config, step))

    @staticmethod
    def _about(config: Config, step: int) -> dict[str, Any]:
        about = {"config": config.model_dump(), "step": step}
        agent = own_agent_name(config)
        return about | {"agent": agent} if agent else about

    def _step_files(self, folder: str) -> list[Path]:
        """Oldest first."""
        found = ((_STEP_FILE.fullmatch(f.name), f) for f in (self.path / folder).glob("*"))
        return [file for _, file in sorted((int(name[1]), file) for name, file in found if name)]
