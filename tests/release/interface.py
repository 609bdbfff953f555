"""The public interface of the importable packages, as JSON-ready values."""

import dataclasses
import importlib
import inspect

import typer

MODULES = ["turnover_env", "turnover_env.openspiel", "turnover_agents", "turnover_train"]
ENTRY_POINTS = [
    "turnover_cli.main:main",
    "turnover_agents.gym_env:TurnoverGymEnv",
    "turnover_agents.gym_vector:TurnoverVectorEnv",
    "turnover_train.config_reference:reference_table",
]
_PLAIN = bool, int, float, str, type(None)


def resolve(name):
    """The object that `module:attribute.attribute` names."""
    module, _, attributes = name.partition(":")
    found = importlib.import_module(module)
    for attribute in attributes.split("."):
        found = getattr(found, attribute)
    return found


def parameters(function):
    """The name, kind and default of each parameter. A required one has no default."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        entry = {"name": parameter.name, "kind": parameter.kind.name}
        if parameter.default is not parameter.empty:
            entry["default"] = parameter.default if isinstance(parameter.default, _PLAIN) else None
        found.append(entry)
    return found


def members(cls):
    """The public methods, properties and fields that this project defines on `cls`."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("turnover_")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    return sorted(name for name in names if not name.startswith(("_", "model_")))


def commands():
    """Each command's flags, and its arguments in order."""
    from turnover_cli.app import app

    root = typer.main.get_command(app)
    return {
        name: {
            "flags": [flag for p in command.params for flag in p.opts if flag.startswith("-")],
            "arguments": [p.required for p in command.params if not p.opts[0].startswith("-")],
        }
        for name, command in {"": root, **root.commands}.items()
    }


def routes():
    """Each route of the card table, as `METHOD path`."""
    from turnover_cli.table.server import make_app

    rules = make_app(None).url_map.iter_rules()
    return sorted(f"{m} {rule.rule}" for rule in rules for m in rule.methods & {"GET", "POST"})


def describe():
    from turnover_env import LAYOUT
    from turnover_train import Config

    names = [f"{m}:{name}" for m in MODULES for name in importlib.import_module(m).__all__]
    names += ENTRY_POINTS
    classes = {name: members(resolve(name)) for name in names if inspect.isclass(resolve(name))}
    methods = [
        f"{name}.{member}"
        for name in classes
        for member in classes[name]
        if inspect.isroutine(getattr(resolve(name), member, None))
    ]
    # The config's keys are listed on their own, since their defaults may be tuned.
    callables = [n for n in names + methods if callable(resolve(n)) and resolve(n) is not Config]
    return {
        "names": names,
        "members": classes,
        "signatures": {name: parameters(resolve(name)) for name in callables},
        "commands": commands(),
        "routes": routes(),
        "config": Config().model_dump(),
        "layout": {name: [part.start, part.stop] for name, part in LAYOUT.items()},
    }
