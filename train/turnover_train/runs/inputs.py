"""The agents, code and data that a config names: their checksums, and whether to trust them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from turnover_agents.core.agent_record import AgentRecord, describe_agent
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

# These names need neither a checksum nor the user's trust, since their code is this package's.
_SHIPPED_CODE = {
    "",  # the default module
    code_name(SuitNetwork),
    *ALGORITHMS,
    *(f"turnover_train.algorithms.{name}:{kind}" for name, kind in ALGORITHMS.items()),
}


def find_inputs(config: Config, earlier: Mapping[str, AgentRecord], *, is_new: bool) -> Inputs:
    """Record the agents, code and data that `config` names, as they are at present.

    An agent that has a record in `earlier` must still have the same weights. `start_from` is an
    input only if the run `is_new`, since a resumed run has weights of its own.
    """
    options = algorithm_options(config)
    names = [*config.opponents, *config.eval_opponents, *options.agent_names()]
    if config.start_from and is_new:
        names.append(config.start_from)

    agents = {}
    for name in names:
        spec = replace(parse(config.given(name)), text=name)
        if name in earlier:
            agents[name] = replace(earlier[name], spec=spec).located()
        else:
            agents[name] = describe_agent(spec, config.setup)

    checksums: dict[str, str] = {}
    for record in agents.values():
        checksums.update(record.checksums())
    checksums.update(_code_checksums(config))
    checksums.update(_data_checksums(options.input_checksums()))
    return Inputs(agents, checksums)


def _code_checksums(config: Config) -> dict[str, str]:
    """The checksums of the algorithm and of the module, where the user wrote them."""
    checksums = {}
    for name in (config.algorithm, config.module):
        if name in _SHIPPED_CODE:
            continue
        if checksum := code_checksum(config.given(name)):
            checksums[f"the code of {name!r}"] = checksum
    return checksums


def _data_checksums(declared: Mapping[str, str]) -> dict[str, str]:
    """The checksums that an algorithm has `declared` for its data, and those of the files."""
    checksums = {}
    for name, checksum in declared.items():
        checksums[f"the content of {name!r}"] = checksum
        if is_existing_path(name) and user_path(name).is_file():
            checksums[f"the bytes of {name!r}"] = file_digest(user_path(name))
    return checksums


def with_lasting_names(config: Config, lasting: Callable[[str], str]) -> Config:
    """Rename each agent that affects learning from `name` to `lasting(name)`.

    For example, `quick` becomes `quick-2`, so that a stored config means the same networks in a
    later release. The `eval_opponents` keep their names, because the tags of metrics contain them.
    """
    opponents: dict[Any, float] = {}
    for name, share in config.opponents.items():
        agent = config.given(lasting(name))
        # Two names may turn out to mean the same agent.
        opponents[agent] = opponents.get(agent, 0) + share
    changes: dict[str, Any] = {"opponents": opponents}
    if config.start_from:
        changes["start_from"] = lasting(config.start_from)
    teacher = config.algorithm_options.get("teacher")
    if isinstance(teacher, str) and teacher in algorithm_options(config).agent_names():
        changes["algorithm_options.teacher"] = lasting(teacher)
    return load_config(config, **changes)


def check_stored_config(config: Config, folder: Path, named: Any, remedy: str) -> None:
    """Refuse a config that was read from `folder` if it would run code that is not trusted.

    Code is trusted if it is the user's own, or if its name is in `named`, which holds what the user
    passed: strings or classes, in any nesting of dicts and lists. The error suggests `remedy`.
    """
    trusted = [*_SHIPPED_CODE, *_strings_in(named)]

    def check(*names: str) -> None:
        # A name that stands for a Python object came from the caller, and not from the folder.
        stored = [name for name in names if isinstance(config.given(name), str)]
        check_stored_names(stored, [folder], named=trusted, remedy=remedy)

    # The algorithm is checked first, because reading its options imports it.
    check(config.algorithm, config.module)
    check(*config.opponents, *config.eval_opponents, *algorithm_options(config).agent_names())


def _strings_in(value: Any) -> Iterator[str]:
    """Every string among the keys and items of nested dicts, lists and tuples."""
    if isinstance(value, Mapping):
        yield from _strings_in([*value.keys(), *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings_in(item)
    elif isinstance(value, str):
        # The dotted key `opponents."NAME"` names the agent NAME.
        yield value.removeprefix("opponents.").strip("\"'")
