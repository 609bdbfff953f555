"""The agents, code and data that a config names: their checksums, and whether to trust them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import AgentRecord, describe
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.checkpoint_files import is_existing_path
from turnover_agents.core.code_files import check_stored_names, code_checksum
from turnover_agents.core.files import file_digest
from turnover_agents.core.user_code import code_name
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_env.text_files import user_path
from turnover_train.algorithms.registry import algorithm_options
from turnover_train.config.files import load_config
from turnover_train.config.keys import ALGORITHMS, Config
from turnover_train.runs.manifest import Inputs

_SHIPPED_CODE = {
    "",
    code_name(SuitNetwork),
    *ALGORITHMS,
    *(f"turnover_train.algorithms.{name}:{kind}" for name, kind in ALGORITHMS.items()),
}


def find_inputs(config: Config, earlier: Mapping[str, AgentRecord], *, is_new: bool) -> Inputs:
    """The inputs of `config` as they are now. An agent in `earlier` must have the same weights.

    `start_from` counts only if the run `is_new`.
    """
    options = algorithm_options(config)
    names = [*config.opponents, *config.eval_opponents, *options.agent_names()]
    names += [config.start_from] if config.start_from and is_new else []
    agents = {}
    for name in names:
        spec = replace(parse(config.given(name)), text=name)
        if name in earlier:
            agents[name] = replace(earlier[name], spec=spec).located()
        else:
            agents[name] = describe(spec, config.size)
    checksums = {key: value for each in agents.values() for key, value in each.checksums().items()}
    for name in (config.algorithm, config.module):
        if name not in _SHIPPED_CODE and (code := code_checksum(config.given(name))):
            checksums[f"the code of {name!r}"] = code
    for name, value in options.input_checksums().items():
        checksums[f"the content of {name!r}"] = value
        if is_existing_path(name) and (file := user_path(name)).is_file():
            checksums[f"the bytes of {name!r}"] = file_digest(file)
    return Inputs(agents, checksums)


def with_lasting_names(config: Config, lasting: Callable[[str], str]) -> Config:
    """`config` with `lasting(name)` for each agent that decides what is learned.

    A stored config then means the same networks in a later release. The `eval_opponents` keep their
    names, which are also those of metrics.
    """
    opponents: dict[Any, float] = {}
    for name, share in config.opponents.items():
        agent = config.given(lasting(name))
        opponents[agent] = opponents.get(agent, 0) + share
    changes: dict[str, Any] = {"opponents": opponents}
    if config.start_from:
        changes["start_from"] = lasting(config.start_from)
    teacher = config.algorithm_options.get("teacher")
    if isinstance(teacher, str) and teacher in algorithm_options(config).agent_names():
        changes["algorithm_options.teacher"] = lasting(teacher)
    return load_config(config, **changes)


def check_stored_config(config: Config, folder: Path, named: Any, remedy: str) -> None:
    """Refuse the code in a config from `folder`, unless it is the user's own or is in `named`.

    `named` is what the user gave: texts or classes, in any tables and lists.
    """
    trusted = [*_SHIPPED_CODE, *_texts(named)]

    def check(*names: str) -> None:
        stored = [name for name in names if isinstance(config.given(name), str)]
        check_stored_names(stored, [folder], named=trusted, remedy=remedy)

    check(config.algorithm, config.module)  # first, since reading the options imports the algorithm
    check(*config.opponents, *config.eval_opponents, *algorithm_options(config).agent_names())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value.removeprefix("opponents.").strip("\"'")
