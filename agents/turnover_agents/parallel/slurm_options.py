"""Checks a user's Slurm options, so that none fails hours after the jobs were submitted."""

import math
import re
import shlex
from collections.abc import Mapping
from typing import Any

from turnover_env.errors import InputError, count

_DEFAULTS = {"job_name": "turnover", "time": 60, "stderr_to_stdout": True, "signal_delay_s": 90}
_MAX_COUNT = 65_535
_COUNTS = "cpus_per_task", "array_parallelism", "signal_delay_s"
_ONE_PROCESS = "each job is one task on one node"
_REQUEUING = "saving and requeuing a run depend on it"
# Options of submitit that must keep one value, each with that value and the reason.
_FIXED = {
    "nodes": (1, _ONE_PROCESS),
    "ntasks_per_node": (1, _ONE_PROCESS),
    "use_srun": (True, _REQUEUING),
    "map_count": (None, "the command makes the job array"),
}
# Flags of sbatch and srun that would override ours, each with the reason for refusing it.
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
    """The parameters for `submitit.SlurmExecutor`, which itself refuses any unknown ones.

    A job gets `cpus` CPUs, unless `given` says how many.
    """
    options: dict[str, Any] = dict(_DEFAULTS)
    options |= {key.replace("-", "_"): value for key, value in given.items()}
    options["time"] = _minutes(options["time"])
    options |= {key: count(key, options[key], 1, _MAX_COUNT) for key in _COUNTS if key in options}
    if 0 < 60 * options["time"] <= options["signal_delay_s"]:
        raise InputError(
            f"Slurm's time must be longer than signal_delay_s, the {options['signal_delay_s']} "
            "seconds that are kept for saving a run"
        )
    _check_fixed_options(options)
    for key in "setup", "teardown", "srun_args":
        if options.get(key) is not None:
            options[key] = _as_string_list(key, options[key])
    additional = options.get("additional_parameters", {})
    if not isinstance(additional, Mapping):
        raise InputError("additional_parameters must be a table, such as {nice = 100}")
    _check_reserved_flags(additional, options.get("srun_args") or [])

    settings = [*options.items(), *additional.items()]
    flags = [_flag_name(key) for key, value in settings if value is not False]
    _check_exclusive_flags(flags)
    if "cpus-per-gpu" in flags:
        return options
    return {"cpus_per_task": cpus} | options


def cpus_of_job(options: Mapping[str, Any]) -> int:
    """The least number of CPUs that a job has, given the result of `checked_options`."""
    merged = {**options, **options.get("additional_parameters", {})}
    key = next(key for key in ("cpus_per_task", "cpus_per_gpu", "cpus-per-gpu") if key in merged)
    return count(key, merged[key], 1, _MAX_COUNT)


def _flag_name(key: str) -> str:
    """Slurm's spelling of one of submitit's parameters."""
    return key.replace("_", "-")


def _as_string_list(key: str, value: Any) -> list[str]:
    """The value of an option that submitit takes as a list of strings. A user may give just one."""
    if isinstance(value, str):
        return shlex.split(value) if key == "srun_args" else [value]
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return value
    raise InputError(f"the Slurm option {key} must be a string or a list of strings")


def _check_fixed_options(options: Mapping[str, Any]) -> None:
    for key, (required, reason) in _FIXED.items():
        if options.get(key, required) != required:
            raise InputError(f"the Slurm option {key} cannot be {options[key]}: {reason}")


def _check_reserved_flags(sbatch_parameters: Mapping[str, Any], srun_args: list[str]) -> None:
    flags = [_flag_name(key) for key in sbatch_parameters]
    for word in srun_args:
        if found := re.match(r"--(?P<long>[\w-]+)|-(?P<short>\w)", word):
            flags.append(found["long"] or found["short"])
    reserved = [flag for flag in flags if flag in _RESERVED]
    if reserved:
        raise InputError(f"the Slurm flag {reserved[0]} cannot be set: {_RESERVED[reserved[0]]}")


def _check_exclusive_flags(flags: list[str]) -> None:
    for group in _EXCLUSIVE:
        chosen = [flag for flag in flags if flag in group]
        if len(chosen) > 1:
            raise InputError(f"the Slurm options {' and '.join(chosen)} exclude one another")


def _minutes(limit: Any) -> int:
    """A time limit in any of Slurm's formats, rounded up to minutes. 0 means no limit."""
    text = str(limit).strip().lower()
    if text in ("infinite", "unlimited"):
        return 0
    found = re.fullmatch(
        r"(?:(?P<days>\d{1,5})-)?(?P<clock>\d{1,9}(?::\d{1,9}){0,2})", text, re.ASCII
    )
    if not found:
        raise InputError(
            f"Slurm's time cannot be {limit}: write minutes, minutes:seconds, "
            "hours:minutes:seconds, or days-hours with any :minutes:seconds"
        )
    parts = [int(part) for part in found["clock"].split(":")]
    # The first part is hours if there are days or three parts, and minutes otherwise.
    starts_with_hours = found["days"] or len(parts) == 3
    units = (3600, 60, 1) if starts_with_hours else (60, 1)
    seconds = sum(part * unit for part, unit in zip(parts, units, strict=False))
    seconds += 86_400 * int(found["days"] or 0)
    return math.ceil(seconds / 60)
