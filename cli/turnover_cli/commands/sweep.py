"""`turnover sweep`: trains each combination of settings with several seeds, and compares them."""

import re
from pathlib import Path
from typing import Annotated, Any

from turnover_cli import flags
from turnover_cli.output.exit_status import FAILED, fail
from turnover_cli.output.paths import output_folder, shell_line
from turnover_cli.output.writer import note
from turnover_env.errors import InputError

_CONFIGS_HELP = "Presets or TOML files. Write NAME=CONFIG to give one a name in the results."
_GRID_HELP = "The values to try for a config key. May be repeated."
_SEEDS_HELP = "The number of runs of each combination. Their seeds count up from the config's."
_JOBS_HELP = "How many runs train at a time. Default: 1, or all of them on Slurm."
# A token is a whole quoted string, or else a single character.
_TOKEN = re.compile(r"""  "(?:\\.|[^"\\])*"  |  '[^']*'  |  .  """, re.VERBOSE | re.DOTALL)


def command(
    configs: Annotated[list[str] | None, flags.argument("[CONFIG]...", _CONFIGS_HELP)] = None,
    grid: Annotated[list[str] | None, flags.option("KEY=A,B,...", _GRID_HELP)] = None,
    seeds: Annotated[int, flags.count(_SEEDS_HELP)] = 1,
    assignments: flags.Overrides = None,
    jobs: Annotated[int | None, flags.count(_JOBS_HELP)] = None,
    out: flags.Out = None,
    resume: flags.Resume = False,
    slurm: flags.Slurm = False,
    slurm_set: flags.SlurmSet = None,
) -> None:
    """Train a grid of settings over seeds, and compare them."""
    from turnover_train.config.files import parse_overrides
    from turnover_train.experiments.sweep import sweep

    if not configs and not resume:
        raise InputError("name a config, as in `turnover sweep quick --seeds 3`")
    grid_values = _parse_grid(grid)
    slurm_options = flags.slurm_options(slurm, slurm_set)
    out = output_folder(out, "sweep", resume=resume)
    again = f"turnover sweep --out {shell_line(out)} --resume"
    try:
        result = sweep(
            _named_configs(configs) if configs else None,
            out,
            grid=grid_values,
            seeds=seeds,
            overrides=parse_overrides(assignments or []),
            jobs=jobs,
            resume=resume,
            slurm=slurm_options,
            on_failure=lambda run, cause: note(f"{run} failed: {cause}"),
        )
    except KeyboardInterrupt:
        if out.exists():
            note(f"Continue with: {again}, and any --jobs or Slurm flags")
        raise
    if result.groups:
        _compare_groups(result.groups, out)
    if result.failures:
        runs = ", ".join(map(str, result.failures))
        fail(f"these runs failed, and are not compared: {runs}. Retry them with: {again}", FAILED)


def _compare_groups(groups: dict[str, list[Path]], out: Path) -> None:
    """Save and print the comparison. The sweep still succeeds if its runs cannot be compared."""
    from turnover_cli.output.comparison import print_comparison, save_comparison
    from turnover_train.experiments.comparison import compare

    try:
        comparison = compare(groups)
    except InputError as error:
        note(f"The runs are in {out}, but `turnover compare` says: {error}")
        return
    save_comparison(comparison, out, ["png"])
    print_comparison(comparison, out)


def _parse_grid(assignments: list[str] | None) -> dict[str, list[Any]]:
    """The values of each key of `--grid`. Each value is read as `--set` would read it."""
    from turnover_train.config.files import parse_overrides

    grid = {}
    for key, text in flags.key_values("--grid", assignments).items():
        values = _split_values(key, text)
        grid[key] = [parse_overrides([f"{key}={value}"])[key] for value in values]
    return grid


def _split_values(key: str, text: str) -> list[str]:
    """Split `text` at the commas that are outside quotes, brackets and braces."""
    values = [""]
    depth = 0
    for token in _TOKEN.findall(text):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token == "," and depth == 0:
            values.append("")
        else:
            values[-1] += token
    if not all(value.strip() for value in values):
        raise InputError(f'--grid has an empty value for {key}: write "" if that is intended')
    return values


def _named_configs(words: list[str]) -> dict[str, Any]:
    """Each config by its name, which is the NAME of NAME=CONFIG or else the stem of its file."""
    from turnover_train import Config

    named = {}
    for word in words:
        if "=" not in word or Path(word).exists():
            name = Path(word).stem
            source = word
        else:
            name, source = word.split("=", 1)
            top_level_key = name.split(".")[0]
            if top_level_key in Config.model_fields:
                raise InputError(
                    f"{word} is a setting, so it needs its own --grid or --set before it"
                )
        if name in named:
            raise InputError(f"two configs are called {name!r}: name one with NAME=CONFIG")
        named[name] = source
    return named
