"""`turnover repeat`."""

from pathlib import Path
from typing import Annotated

import typer

from turnover_cli import flags
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.messages import note, say
from turnover_cli.output.paths import output_folder
from turnover_cli.output.shell import shell_line
from turnover_env.errors import InputError


def command(
    source: Annotated[
        Path, typer.Argument(metavar="FOLDER", parser=flags.parse_path, help="A run or a sweep.")
    ],
    out: flags.Out = None,
    resume: flags.Resume = False,
    trust: flags.Trust = None,
    jobs: Annotated[int | None, flags.count("A sweep's runs at a time. Default: 1.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what differs.")] = False,
) -> None:
    """Train a run or a sweep again in a new folder, and compare the weights."""
    from turnover_cli.training import train_with_bar  # loads torch
    from turnover_train.experiments import sweep_folder
    from turnover_train.experiments.repetition import plan_repetition, same_weights
    from turnover_train.experiments.sweep import sweep

    out = output_folder(out, "repeat", resume=resume)
    if out.resolve().is_relative_to(source.resolve()):
        raise InputError(f"--out must lie outside {source}, which is left as it is")
    if out.exists() and any(out.iterdir()) and not resume:
        raise InputError(f"{out} is not empty: continue in it with --resume, or choose another")
    plan = plan_repetition(source, trust or [])
    if plan.differences:
        say("The weights may not be the same, since:")
        say("\n".join(f"- {difference}" for difference in plan.differences))
    else:
        say("The versions, the code and the hardware agree, so the weights should be the same.")
    if check:
        return
    if plan.groups:
        if not sweep_folder.holds_sweep(out):
            if out.exists() and any(out.iterdir()):
                raise InputError(f"{out} holds other files: choose a new folder")
            sweep_folder.write_groups(out, plan.groups)
        configs = {name: group.config for name, group in plan.groups.items()}
        result = sweep(
            configs,
            out,
            jobs=jobs,
            resume=True,
            on_failure=lambda run, cause: note(f"{run} failed: {cause}"),
        )
        if result.failures:
            fail(
                f"{len(result.failures)} runs failed. Retry with --out {shell_line(out)} --resume",
                FAILED,
            )
    else:
        train_with_bar(plan.runs[Path()], out, resume, "greedy", {})
    verdicts = [same_weights(source / run, out / run) for run in plan.runs]
    compared = len(verdicts) - verdicts.count(None)
    say(f"{verdicts.count(True)} of the {compared} runs that both have are the same, bit for bit.")
    say(f"The new results are in {out}")
