"""Finds a config's algorithm, and checks its options."""

from pydantic import ValidationError

from turnover_agents.core import kinds
from turnover_agents.core.user_code import code_name, import_named
from turnover_env.errors import InputError
from turnover_train.algorithms.base import Algorithm, AlgorithmOptions
from turnover_train.config.files import explain, make_config
from turnover_train.config.keys import ALGORITHMS, Config


def algorithm_class(config: Config) -> type[Algorithm]:
    """The class that `config.algorithm` names. This imports it."""
    name = config.algorithm
    if name in ALGORITHMS:
        found = import_named(f"turnover_train.algorithms.{name}:{ALGORITHMS[name]}")
    else:
        found = import_named(config.given(name))
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise InputError(f"{name} is not a subclass of turnover_train.Algorithm")
    if not issubclass(found.Options, AlgorithmOptions):
        raise InputError(f"{name}'s Options is not a subclass of turnover_train.AlgorithmOptions")
    return found


def own_agent_name(config: Config) -> str:
    """The `module:name` of the algorithm's `agent_class`, which is needed to load its agent.

    The result is "" if there is no such class, or if a value network loads as it by default.
    """
    name = code_name(algorithm_class(config).agent_class) or ""
    is_default = name == f"turnover_agents.{kinds.VALUE.factory}"
    return "" if is_default else name


def algorithm_options(config: Config) -> AlgorithmOptions:
    """The config's `algorithm_options`, checked. The error names every one that is wrong."""
    model = algorithm_class(config).Options
    try:
        return model.model_validate(config.algorithm_options)
    except ValidationError as error:
        raise InputError(explain(error, model, "algorithm_options")) from None


def with_default_options(config: Config) -> Config:
    """`config` with every option of its algorithm spelled out, as a run stores it."""
    options = algorithm_options(config).model_dump(mode="json", exclude_none=True)
    return make_config({**config.settings(), "algorithm_options": options})
