"""The agents, code and data that a config names: their checksums, and whether to trust them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import AgentRecord, describe
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.code_files import check_stored_code, code_checksum
from turnover_agents.core.user_code import code_name
from turnover_agents.networks.suit_network import SuitNetwork
from turnover_train.algorithms.registry import algorithm_options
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
    return Inputs(agents, checksums)


def check_stored_config(config: Config, folder: Path, named: Any, remedy: str) -> None:
    """Refuse the code in a config from `folder`, unless it is the user's own or is in `named`.

    `named` is what the user gave: texts or classes, in any tables and lists.
    """
    trusted = _SHIPPED_CODE | {code for text in _texts(named) for code in parse(text).code_names()}

    def check(*codes: str) -> None:
        for code in codes:
            if code not in trusted and isinstance(config.given(code), str):
                check_stored_code(code, folder, remedy)

    check(config.algorithm, config.module)  # first, since reading the options imports the algorithm
    for name in (
        *config.opponents,
        *config.eval_opponents,
        *algorithm_options(config).agent_names(),
    ):
        check(*parse(name).code_names())


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, str):
        yield value.removeprefix("opponents.").strip("\"'")
