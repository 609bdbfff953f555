"""`turnover repeat`: trains a run or a sweep again, and checks that the weights are the same."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from turnover_cli import flags
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.paths import (
    holds_files,
    output_folder,
    require_empty_unless_resuming,
    shell_line,
)
from turnover_cli.output.writer import note, say
from turnover_env.errors import InputError

if TYPE_CHECKING:
    from turnover_train.experiments.sweep_folder import Group

_JOBS_HELP = "How many runs of a sweep train at a time. Default: 1."
_CHECK_HELP = "Do not train. Only say whether the versions, the code or the hardware differ."


def command(
    source: Annotated[Path, flags.path_argument("FOLDER", "The folder of a run or a sweep.")],
    out: flags.Out = None,
    resume: flags.Resume = False,
    trust: flags.Trust = None,
    jobs: Annotated[int | None, flags.count(_JOBS_HELP)] = None,
    check: Annotated[bool, flags.switch("--check", _CHECK_HELP)] = False,
) -> None:
    """Train a run or a sweep again in a new folder, and compare the weights."""
    from turnover_cli.training import train_with_bar  # loads torch
    from turnover_train.experiments.repetition import plan_repetition, same_weights

    out = output_folder(out, "repeat", resume=resume)
    if out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--out must lie outside {source}, which is left as it is")
    require_empty_unless_resuming(out, resume=resume)
    plan = plan_repetition(source, trust or [])
    _print_differences(plan.differences)
    if check:
        return
    if plan.groups:
        _repeat_sweep(plan.groups, out, jobs)
    else:
        # Runs are keyed by their path within the folder, which is "." for a single run.
        train_with_bar(plan.runs[Path()], out, resume=resume)
    # A verdict is None if one of the two folders lacks that run's weights.
    verdicts = [same_weights(source / run, out / run) for run in plan.runs]
    compared = len(verdicts) - verdicts.count(None)
    say(f"{verdicts.count(True)} of the {compared} runs that both have are the same, bit for bit.")
    say(f"The new results are in {out}")


def _print_differences(differences: Sequence[str]) -> None:
    if not differences:
        say("The versions, the code and the hardware agree, so the weights should be the same.")
        return
    say("The weights may not be the same, since:")
    for difference in differences:
        say(f"- {difference}")


def _repeat_sweep(groups: dict[str, "Group"], out: Path, jobs: int | None) -> None:
    """Write the original's groups of runs into `out`, and then train them as a resumed sweep."""
    from turnover_train.experiments import sweep_folder
    from turnover_train.experiments.sweep import sweep

    if not sweep_folder.holds_sweep(out):
        if holds_files(out):
            raise InputError(f"{out} holds other files: choose a new folder")
        sweep_folder.write_groups(out, groups)
    result = sweep(
        {name: group.config for name, group in groups.items()},
        out,
        jobs=jobs,
        resume=True,
        on_failure=lambda run, cause: note(f"{run} failed: {cause}"),
    )
    if result.failures:
        advice = f"Retry with --out {shell_line(out)} --resume"
        fail(f"{len(result.failures)} runs failed. {advice}", FAILED)
