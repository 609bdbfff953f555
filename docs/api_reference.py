"""Writes the API reference with pdoc: python docs/api_reference.py FOLDER

pdoc's own command does not find lazy names, and does not show what a public class inherits from a
private module.
"""

import inspect
import sys
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import GenericAlias

from pdoc import doc, render

# Each public module, and the library that it needs.
MODULES = {
    "turnover_env": "pettingzoo",
    "turnover_env.openspiel": "pyspiel",
    "turnover_env.pgx": "pgx",
    "turnover_agents": "gymnasium",
    "turnover_agents.sb3": "stable_baselines3",
    "turnover_train": "torch",
    "turnover_cli": "typer",
}
# Where the public constants and type aliases are defined.
VARIABLE_SOURCES = (
    "turnover_env.observation",
    "turnover_agents.core.protocol",
    "turnover_train.rollout.rollout",
    "turnover_train.algorithms.base",
)


def public_modules() -> dict[str, doc.Module]:
    """pdoc's description of each public module. One whose extra is missing is left out."""
    names = [name for name, library in MODULES.items() if find_spec(library)]
    with warnings.catch_warnings():
        # pdoc cannot find the source of the config keys that are generated from `GameOptions`.
        warnings.filterwarnings("ignore", "Cannot determine where")
        return {name: _describe(name) for name in names}


def _describe(module_name: str) -> doc.Module:
    module = import_module(module_name)
    objects = {name: getattr(module, name) for name in module.__all__}
    vars(module).update(objects)
    page = doc.Module(module)
    for name, value in objects.items():
        if inspect.isclass(value):  # pdoc takes an alias, such as `env`, for a variable
            cls = doc.Class(module_name, name, value, (value.__module__, value.__qualname__))
            cls.own_members = [m for m in cls.members.values() if _is_shown(m)]
            page.members[name] = cls
        elif not callable(value) or isinstance(value, GenericAlias):
            # pdoc does not follow an import to a variable's docstring.
            sources = (doc.Module.from_name(source).members for source in VARIABLE_SOURCES)
            page.members[name].docstring = next(m[name].docstring for m in sources if name in m)
    return page


def _is_shown(member: doc.Doc) -> bool:
    is_ours = member.taken_from[0].startswith("turnover_")
    return is_ours and member.name != "model_config"  # pdoc itself hides the private names


def write_reference(folder: Path) -> None:
    render.configure(docformat="google", show_source=False)
    modules = public_modules()
    pages = {
        f"{name.replace('.', '/')}.html": render.html_module(m, modules)
        for name, m in modules.items()
    }
    pages |= {"index.html": render.html_index(modules), "search.js": render.search_index(modules)}
    for name, text in pages.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    write_reference(Path(sys.argv[1]))
