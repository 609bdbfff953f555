"""Carries out a training run: prepares it, then updates, logs and saves until it ends."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from turnover_agents.core.interrupts import StopRequest, deferred_signals
from turnover_agents.core.user_code import require_main_guard
from turnover_agents.loading import take_seat
from turnover_agents.networks.torch_state import default_torch_state
from turnover_env.errors import InputError
from turnover_env.text_files import user_path
from turnover_train.algorithms.registry import algorithm_class
from turnover_train.config.files import load_config
from turnover_train.config.keys import Config
from turnover_train.monitoring.progress_bar import TrainingBar
from turnover_train.runs.module_trial import try_module
from turnover_train.runs.plan import Plan, Request, make_plan
from turnover_train.runs.recorder import Recorder
from turnover_train.runs.run_folder import RunFolder
from turnover_train.runtime import hardware
from turnover_train.runtime.cluster import Cluster, join
from turnover_train.runtime.errors import DivergedError, Interrupted
from turnover_train.trainer import Trainer

_TRAINING_LOCK = threading.RLock()  # held by the one thread of the process that is training


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The state of a run after an update.

    Attributes:
        step: The steps made so far.
        steps: The steps that the whole run is to make.
        metrics: The update's row of `metrics.jsonl`.
    """

    step: int
    steps: int
    metrics: dict[str, Any]


def train(
    config: Config | str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    callback: Callable[[Progress], object] | None = None,
    progress: bool = False,
    **keys: Any,
) -> Config:
    """Train in the folder `out`. Ctrl-C and SIGTERM save the run, then raise KeyboardInterrupt.

    Args:
        config: A `Config`, the name of a preset, or a TOML file. With `resume`, None stands for the
            config that the run has stored. Code that a stored config names is imported only if
            `keys` name it again, or if it is in a file of the working directory outside `out`.
        out: The run's folder.
        resume: Continue the run in `out`, or start it if there is none.
        callback: Called after each update, on the rank that writes the folder.
        progress: Show a progress bar, in a terminal or a notebook.
        **keys: Settings that replace those of the config. As in a `Config`, `module` may be a
            class, and `opponents` and `eval_opponents` may hold agents or torch modules. The folder
            stores only the names of such objects, so they must be passed again to resume.

    Returns:
        The config as it was resolved.
    """
    require_main_guard("train")
    if not isinstance(config, Config | str | os.PathLike | None):
        kind = type(config).__name__
        raise InputError(f"config must be a Config, a preset's name or a TOML file, not a {kind}")
    if config is not None and (keys or not isinstance(config, Config)):
        config = load_config(config, **keys)
        keys = {}  # A request needs them only to change a stored config.
    return carry_out(Request(config, resume, keys), user_path(out), callback, progress=progress)


def carry_out(
    request: Request,
    out: Path,
    callback: Callable[[Progress], object] | None = None,
    *,
    progress: bool = False,
) -> Config:
    """Train as `request` asks. This is `train` without the checking of its arguments."""
    with _exclusive_torch_state() as stack:
        cluster = stack.enter_context(join())
        run = _Run(cluster, RunFolder(out), stack, callback)
        run.prepare(request)
        if progress:
            run.add_progress_bar()
        stop_request = stack.enter_context(deferred_signals())
        run.train_until_done(stop_request)
        return run.plan.config


@contextmanager
def _exclusive_torch_state() -> Iterator[ExitStack]:
    """Reserve torch's global state for one run, and restore it afterwards.

    The run adds its own resources to the stack that is yielded.
    """
    if not _TRAINING_LOCK.acquire(blocking=False):
        raise InputError(
            "another thread of this process is training, and threads share torch's random numbers "
            "and settings: give each run its own process, as sweep() does"
        )
    with ExitStack() as stack:
        stack.callback(_TRAINING_LOCK.release)
        stack.enter_context(default_torch_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        yield stack


def check_config(config: Config) -> None:
    """Raise the error that `train` would raise before a new run starts. Uses only the CPU."""
    on_cpu = config.model_copy(update={"device": "cpu", "compile": False})
    with _exclusive_torch_state() as stack, TemporaryDirectory() as empty:
        run = _Run(Cluster(), RunFolder(Path(empty)), stack, callback=None)
        run.prepare(Request(on_cpu, is_checked=True))


class _Run:
    """One rank's part in a run. All ranks call the same methods in the same order.

    Only the leader, which is rank 0, reads or writes the run's folder.
    """

    trainer: Trainer
    plan: Plan
    _recorder: Recorder

    def __init__(
        self,
        cluster: Cluster,
        folder: RunFolder,
        stack: ExitStack,
        callback: Callable[[Progress], object] | None,
    ) -> None:
        self._cluster = cluster
        self._folder = folder
        self._stack = stack
        self._callback = callback
        self._locked = False
        self._bar: TrainingBar | None = None
        self._saved_step: int | None = None

    def prepare(self, request: Request) -> None:
        """Make the plan and the trainer. A bad request fails here, before anything is written."""
        self.plan = self._cluster.on_leader(lambda: self._make_plan(request))
        # The folder stores the config as it was asked for, in which precision may be "auto".
        config = self.plan.config.model_copy(update={"precision": self._precision(self.plan)})
        plan = replace(self.plan, config=config)
        self._cluster.on_all(lambda: self._build_trainer(plan, request.cores))

    def add_progress_bar(self) -> None:
        """Show the steps, and the margin against the last of the `eval_opponents`."""
        opponents = self.trainer.config.eval_opponents
        bar = TrainingBar(opponents[-1] if opponents else "")
        self._bar = self._stack.enter_context(closing(bar))

    def train_until_done(self, stop_request: StopRequest) -> None:
        """Update until the last step. After a signal, save and raise `Interrupted` instead."""
        trainer = self.trainer
        self._cluster.on_leader(self._record_launch)
        # A resumed run saves too. It may have been killed after it wrote its checkpoint, but before
        # it wrote the agent's file.
        self._save()
        while True:
            # A signal to any one rank stops all of them after the same update.
            signal_number = int(self._cluster.all_gather([stop_request.signal_number]).max())
            if signal_number:
                self._save()
                raise Interrupted(signal_number, trainer.step)
            if trainer.finished:
                return
            self._update()
            if trainer.just_passed(trainer.config.checkpoint_every) or trainer.finished:
                self._save()

    def _make_plan(self, request: Request) -> Plan:
        # A folder without a run is locked later, so that a refusal leaves nothing behind.
        if self._folder.holds_run():
            self._lock()
        return make_plan(request, self._folder)

    def _precision(self, plan: Plan) -> str:
        """The precision that all ranks use."""
        config = plan.config
        if config.precision != "auto":
            return config.precision
        # A user's module may have operations that autocast breaks, so it must ask for bfloat16.
        if config.module or plan.last_precision == "float32":
            return "float32"
        has_varying_shapes = algorithm_class(config).network_class.kind == "value"
        is_new_run = not plan.last_precision

        def prefers_bfloat16() -> bool:
            device = hardware.pick_device(config.device)
            # A value network's input has another shape in every call, and a CPU compiles a bfloat16
            # kernel for each shape. A run that began in bfloat16 keeps it nevertheless.
            if has_varying_shapes and device.type == "cpu" and is_new_run:
                return False
            return hardware.has_bfloat16(device)

        return "bfloat16" if all(self._cluster.on_all(prefers_bfloat16)) else "float32"

    def _build_trainer(self, plan: Plan, cores: int | None) -> None:
        config = plan.config
        torch.set_num_threads(config.threads or 1)
        hardware.keep_freed_memory()
        device = hardware.pick_device(config.device)
        if device.type == "cuda":
            self._stack.enter_context(torch.cuda.device(device))
        # An opponent that cannot play this game should fail here, and not at the first evaluation.
        for opponent in config.eval_opponents:
            take_seat(plan.inputs.agents[opponent], config.game, 0)
        if config.module:
            try_module(plan, self._cluster.size, device)
        self.trainer = Trainer(config, self._cluster, device, plan.start, plan.inputs.agents)
        if plan.counters:
            self.trainer.load_state(plan.counters, plan.tensors)
        torch.set_num_threads(config.threads or self._default_threads(plan, cores))

    def _default_threads(self, plan: Plan, cores: int | None) -> int:
        """As many threads as the network can use, within the cores that the run may have.

        A resumed run keeps its earlier number where it can, because the number affects rounding.
        """
        weights = sum(weight.numel() for weight in self.trainer.network.parameters())
        useful = hardware.useful_threads(weights, plan.config.minibatch // self._cluster.size)
        return min(plan.last_threads or useful, cores or hardware.allowed_threads())

    def _lock(self) -> None:
        self._stack.enter_context(self._folder.lock())
        self._locked = True

    def _record_launch(self) -> None:
        """Note in the folder that the run starts or resumes, and open its log."""
        if not self._locked:
            self._lock()
            if self._folder.holds_run():
                raise InputError(f"another process has just started a run in {self._folder.path}")
        launch = {
            "step": self.trainer.step,
            "ranks": self._cluster.size,
            "threads": torch.get_num_threads(),
            "precision": self.trainer.config.precision,
            "device": self.trainer.network.device.type,
            "processor": hardware.processor(),
            "steps": self.trainer.config.steps,
        }
        self._folder.begin(self.plan.config, launch, self.plan.inputs)
        recorder = Recorder(self._folder, self.trainer, self.plan)
        self._recorder = self._stack.enter_context(closing(recorder))

    @default_torch_state()  # The user's callback may have changed torch's state.
    def _update(self) -> None:
        trainer = self.trainer
        try:
            metrics, cost = trainer.update()
        except DivergedError as error:
            raise DivergedError(
                f"{error} in update {trainer.updates + 1}. The last good state, at step "
                f"{self._saved_step:,}, is kept in {self._folder.path}; to go on from its weights "
                "with a lower learning_rate, start a new run with start_from"
            ) from None

        def record() -> None:
            row = self._recorder.record(metrics, cost)
            if self._bar:
                self._bar.show(row, trainer.config.steps)
            if self._callback:
                self._callback(Progress(step=trainer.step, steps=trainer.config.steps, metrics=row))

        self._cluster.on_leader(record)

    @default_torch_state()
    def _save(self) -> None:
        """Write a checkpoint, unless this step has one already."""
        if self._saved_step != self.trainer.step:
            counters, tensors = self.trainer.state()
            self._cluster.on_leader(lambda: self._recorder.save(counters, tensors))
            self._saved_step = self.trainer.step
