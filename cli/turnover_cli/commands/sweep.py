"""`turnover sweep`."""

import re
from pathlib import Path
from typing import Annotated, Any

from turnover_cli import flags
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.messages import note
from turnover_cli.output.paths import output_folder
from turnover_cli.output.shell import shell_line
from turnover_env.errors import InputError

_CONFIGS_HELP = "Presets or TOML files. NAME=CONFIG names one."
_GRID_HELP = "Values to try for a config key. May be repeated."
_TOKEN = re.compile(r"""  "(?:\\.|[^"\\])*"  |  '[^']*'  |  .  """, re.VERBOSE | re.DOTALL)


def command(
    configs: Annotated[list[str] | None, flags.argument("[CONFIG]...", _CONFIGS_HELP)] = None,
    grid: Annotated[list[str] | None, flags.option("KEY=A,B,...", _GRID_HELP)] = None,
    seeds: Annotated[int, flags.count("Runs of each combination, from the config's seed up.")] = 1,
    assignments: flags.Overrides = None,
    jobs: Annotated[int | None, flags.count("Runs at a time. Default: 1, or on Slurm all.")] = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    slurm: flags.Slurm = False,
    slurm_set: flags.SlurmSet = None,
) -> None:
    """Train a grid of settings over seeds, and compare them."""
    from turnover_cli.output.comparison import print_comparison, save_comparison
    from turnover_train.config.files import parse_overrides
    from turnover_train.experiments.comparison import compare
    from turnover_train.experiments.sweep import sweep

    if not (configs or resume):
        raise InputError("name a config, as in `turnover sweep quick --seeds 3`")
    values = {
        key: [parse_overrides([f"{key}={value}"])[key] for value in _split_values(key, text)]
        for key, text in flags.pairs("--grid", grid).items()
    }
    options = flags.slurm_options(slurm, slurm_set)
    out = output_folder(out, "sweep", resume=resume)
    again = f"turnover sweep --out {shell_line(out)} --resume"
    try:
        result = sweep(
            _named_configs(configs) if configs else None,
            out,
            grid=values,
            seeds=seeds,
            overrides=parse_overrides(assignments or []),
            jobs=jobs,
            resume=resume,
            slurm=options,
            on_failure=lambda run, cause: note(f"{run} failed: {cause}"),
        )
    except KeyboardInterrupt:
        if out.exists():
            note(f"Continue with: {again}, and any --jobs or Slurm flags")
        raise
    if result.groups:
        try:
            comparison = compare(result.groups)
        except InputError as error:
            note(f"The runs are in {out}, but `turnover compare` says: {error}")
        else:
            save_comparison(comparison, out, ["png"])
            print_comparison(comparison, out)
    if result.failures:
        runs = ", ".join(map(str, result.failures))
        fail(f"these runs failed, and are not compared: {runs}. Retry them with: {again}", FAILED)


def _split_values(key: str, text: str) -> list[str]:
    """Split `text` at the commas that are outside quotes, brackets and braces."""
    values, depth = [""], 0
    for token in _TOKEN.findall(text):
        depth += (token in ("[", "{")) - (token in ("]", "}"))
        if token == "," and not depth:
            values.append("")
        else:
            values[-1] += token
    if not all(map(str.strip, values)):
        raise InputError(f'--grid has an empty value for {key}: write "" if that is intended')
    return values


def _named_configs(words: list[str]) -> dict[str, Any]:
    from turnover_train import Config

    named = {}
    for word in words:
        name, equals, source = word.partition("=")
        if not equals or Path(word).exists():
            name, source = Path(word).stem, word
        elif name.partition(".")[0] in Config.model_fields:
            raise InputError(f"{word} is a setting, so it needs its own --grid or --set before it")
        if name in named:
            raise InputError(f"two configs are called {name!r}: name one with NAME=CONFIG")
        named[name] = source
    return named
