"""A training run from start to end."""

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

_TRAINING = threading.RLock()


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Where a run stands after an update."""

    step: int
    steps: int
    metrics: dict[str, Any]  # the update's row of metrics.jsonl


def train(
    config: Config | str | os.PathLike[str] | None,
    out: str | os.PathLike[str],
    *,
    resume: bool = False,
    callback: Callable[[Progress], object] | None = None,
    progress: bool = False,
    **keys: Any,
) -> Config:
    """Train in the folder `out`, and return the config as resolved.

    `config` may be the name of a preset or a TOML file. With `resume`, go on with the run there, or
    start it if there is none; `config` may then be None for the run's own. `callback` is called
    after each update, on the rank that writes. Ctrl-C and SIGTERM save the run and then raise a
    KeyboardInterrupt. `progress` shows a progress bar, in a terminal or a notebook.

    `keys` replace those of the config. As in a `Config`, `module` may be a class, and `opponents`
    and `eval_opponents` may hold agents or torch modules. The folder stores only their names, so
    resuming needs them again. Code that the run's own config names is imported only if `keys` name
    it again, or if it is in a file of the working directory outside `out`.
    """
    require_main_guard("train")
    if not isinstance(config, Config | str | os.PathLike | None):
        kind = type(config).__name__
        raise InputError(f"config must be a Config, a preset's name or a TOML file, not a {kind}")
    if config is not None and (keys or not isinstance(config, Config)):
        config, keys = load_config(config, **keys), {}
    return carry_out(Request(config, resume, keys), user_path(out), callback, progress=progress)


def carry_out(
    request: Request,
    out: Path,
    callback: Callable[[Progress], object] | None = None,
    *,
    progress: bool = False,
) -> Config:
    """What `train` does, for a `request`."""
    with _whole_process() as stack:
        run = _Run(stack.enter_context(join()), RunFolder(out), stack, callback)
        run.prepare(request)
        if progress:
            run.add_progress_bar()
        run.go(stack.enter_context(deferred_signals()))
        return run.plan.config


@contextmanager
def _whole_process() -> Iterator[ExitStack]:
    """Take torch's global state for one run, and put it back afterwards."""
    if not _TRAINING.acquire(blocking=False):
        raise InputError(
            "another thread of this process is training, and threads share torch's random numbers "
            "and settings: give each run its own process, as sweep() does"
        )
    with ExitStack() as stack:
        stack.callback(_TRAINING.release)
        stack.enter_context(default_torch_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        yield stack


def check_config(config: Config) -> None:
    """Raise the error that `train` would raise before a new run starts. Uses only the CPU."""
    on_cpu = config.model_copy(update={"device": "cpu", "compile": False})
    with _whole_process() as stack, TemporaryDirectory() as empty:
        _Run(Cluster(), RunFolder(Path(empty)), stack, None).prepare(
            Request(on_cpu, is_checked=True)
        )


class _Run:
    """Every rank takes these steps together. Only the leader touches the disk."""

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
        self._cluster, self._folder, self._stack, self._callback = cluster, folder, stack, callback
        self._locked = False
        self._bar: TrainingBar | None = None
        self._saved_step: int | None = None

    def prepare(self, request: Request) -> None:
        """Refuse whatever is wrong before anything is written."""
        self.plan = plan = self._cluster.on_leader(lambda: self._plan(request))
        used = plan.config.model_copy(update={"precision": self._precision(plan)})
        self._cluster.on_all(lambda: self._build(replace(plan, config=used), request.cores))

    def add_progress_bar(self) -> None:
        """The bar also shows the margin against the last of the `eval_opponents`."""
        opponent = "".join(self.trainer.config.eval_opponents[-1:])
        self._bar = self._stack.enter_context(closing(TrainingBar(opponent)))

    def go(self, request: StopRequest) -> None:
        trainer, cluster = self.trainer, self._cluster
        cluster.on_leader(self._begin)
        # On a resumption too, in case a kill came between the checkpoint and the agent.
        self._save()
        while True:
            # A signal to any one rank stops them all after the same update.
            if signal_number := int(cluster.all_gather([request.signal_number]).max()):
                self._save()
                raise Interrupted(signal_number, trainer.step)
            if trainer.finished:
                return
            self._update()
            if trainer.just_passed(trainer.config.checkpoint_every) or trainer.finished:
                self._save()

    def _plan(self, request: Request) -> Plan:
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
        # A value network's shapes differ in every call, and a CPU compiles a kernel for each.
        has_varying_shapes = algorithm_class(config).network_class.kind == "value"

        def is_able() -> bool:
            device = hardware.pick_device(config.device)
            is_slower = has_varying_shapes and device.type == "cpu" and not plan.last_precision
            return hardware.has_bfloat16(device) and not is_slower

        able = self._cluster.on_all(is_able)
        return "bfloat16" if all(able) else "float32"

    def _build(self, plan: Plan, cores: int | None) -> None:
        config = plan.config
        torch.set_num_threads(config.threads or 1)
        hardware.keep_freed_memory()
        device = hardware.pick_device(config.device)
        if device.type == "cuda":
            self._stack.enter_context(torch.cuda.device(device))
        for opponent in config.eval_opponents:
            take_seat(plan.inputs.agents[opponent], config.game, 0)
        if config.module:
            try_module(plan, self._cluster.size, device)
        self.trainer = Trainer(config, self._cluster, device, plan.start, plan.inputs.agents)
        if plan.counters:
            self.trainer.load_state(plan.counters, plan.tensors)
        torch.set_num_threads(config.threads or self._threads(plan, cores))

    def _threads(self, plan: Plan, cores: int | None) -> int:
        """A resumed run keeps its threads where it can, since its weights depend on them."""
        weights = sum(weight.numel() for weight in self.trainer.network.parameters())
        useful = hardware.useful_threads(weights, plan.config.minibatch // self._cluster.size)
        return min(plan.last_threads or useful, cores or hardware.allowed_threads())

    def _lock(self) -> None:
        self._stack.enter_context(self._folder.lock())
        self._locked = True

    def _begin(self) -> None:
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

    @default_torch_state()  # the callback may have changed it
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
        if self._saved_step != self.trainer.step:
            state = self.trainer.state()
            self._cluster.on_leader(lambda: self._recorder.save(*state))
            self._saved_step = self.trainer.step
