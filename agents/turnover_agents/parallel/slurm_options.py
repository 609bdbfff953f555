"""Checks a user's Slurm options, so that none fails hours after the jobs were submitted."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from turnover_env.errors import InputError, count

_DEFAULTS = {"job_name": "turnover", "time": 60, "stderr_to_stdout": True, "signal_delay_s": 90}
_COUNTS = "cpus_per_task", "array_parallelism", "signal_delay_s"
_ONE_PROCESS = "each job is one task on one node"
_REQUEUING = "saving and requeuing a run depend on it"
# Options of submitit that must keep one value.
_FIXED = {
    "nodes": (1, _ONE_PROCESS),
    "ntasks_per_node": (1, _ONE_PROCESS),
    "use_srun": (True, _REQUEUING),
    "map_count": (None, "the command makes the job array"),
}
# Flags of sbatch and srun that would replace ours.
_RESERVED = {
    **dict.fromkeys(["time", "t", "time-min"], "give the limit as time"),
    **dict.fromkeys(
        ["nodes", "N", "ntasks", "n", "ntasks-per-node", "ntasks-per-gpu"], _ONE_PROCESS
    ),
    **dict.fromkeys(["cpus-per-task", "c"], "give it as cpus_per_task"),
    **dict.fromkeys(["signal", "no-requeue"], _REQUEUING),
    **dict.fromkeys(
        ["array", "a", "wait", "W", "test-only"], "the command submits and follows the jobs"
    ),
    **dict.fromkeys(["output", "o", "error", "e"], "the command keeps the logs"),
}

# Slurm takes only one flag of each group.
_EXCLUSIVE = (
    ("mem", "mem-per-cpu", "mem-per-gpu"),
    ("cpus-per-task", "cpus-per-gpu"),
    ("exclusive", "oversubscribe"),
    ("gpus-per-node", "num-gpus"),  # the second is submitit's older name for the first
)


def checked_options(given: Mapping[str, Any], cpus: int = 1) -> dict[str, Any]:
    """The parameters for `submitit.SlurmExecutor`, which itself refuses those that it lacks.

    A job gets `cpus` CPUs, unless `given` says how many.
    """
    options: dict[str, Any] = _DEFAULTS | {k.replace("-", "_"): v for k, v in given.items()}
    options["time"] = minutes(options["time"])
    options |= {key: count(key, options[key], 1, 65_535) for key in _COUNTS if key in options}
    if 0 < 60 * options["time"] <= options["signal_delay_s"]:
        raise InputError(
            f"Slurm's time must be longer than signal_delay_s, the {options['signal_delay_s']} "
            "seconds that are kept for saving a run"
        )
    for key, (value, reason) in _FIXED.items():
        if options.get(key, value) != value:
            raise InputError(f"the Slurm option {key} cannot be {options[key]}: {reason}")
    for key in "setup", "teardown", "srun_args":
        if isinstance(text := options.get(key), str):
            options[key] = shlex.split(text) if key == "srun_args" else [text]
        elif not (
            text is None or (isinstance(text, list) and all(isinstance(x, str) for x in text))
        ):
            raise InputError(f"the Slurm option {key} must be text, or a list of texts")
    if not isinstance(more := options.get("additional_parameters", {}), Mapping):
        raise InputError("additional_parameters must be a table, such as {nice = 100}")
    flags = (re.match(r"--([\w-]+)|-(\w)|", word) for word in options.get("srun_args") or ())
    for flag in [*(key.replace("_", "-") for key in more), *(m and (m[1] or m[2]) for m in flags)]:
        if flag in _RESERVED:
            raise InputError(f"the Slurm flag {flag} cannot be set: {_RESERVED[flag]}")
    chosen = [key for key, value in [*options.items(), *more.items()] if value is not False]
    names = [key.replace("_", "-") for key in chosen]
    for group in _EXCLUSIVE:
        if len(both := [name for name in names if name in group]) > 1:
            raise InputError(f"the Slurm options {' and '.join(both)} exclude one another")
    return options if "cpus-per-gpu" in names else {"cpus_per_task": cpus} | options


def cpus_of_job(options: Mapping[str, Any]) -> int:
    """The CPUs that a job with these `checked_options` has at least."""
    merged = {**options, **options.get("additional_parameters", {})}
    keys = "cpus_per_task", "cpus_per_gpu", "cpus-per-gpu"
    return next(count(key, merged[key], 1, 65_535) for key in keys if key in merged)


def minutes(limit: Any) -> int:
    """A time limit in any of Slurm's formats, rounded up to minutes. 0 means no limit."""
    text = str(limit).strip().lower()
    if text in ("infinite", "unlimited"):
        return 0
    if not (found := re.fullmatch(r"(?:(\d{1,5})-)?(\d{1,9}(?::\d{1,9}){0,2})", text, re.ASCII)):
        raise InputError(
            f"Slurm's time cannot be {limit}: write minutes, minutes:seconds, "
            "hours:minutes:seconds, or days-hours with any :minutes:seconds"
        )
    days, parts = found[1], [int(part) for part in found[2].split(":")]
    units = (3600, 60, 1) if days or len(parts) == 3 else (60, 1)
    seconds = 86_400 * int(days or 0) + sum(a * b for a, b in zip(parts, units, strict=False))
    return math.ceil(seconds / 60)
