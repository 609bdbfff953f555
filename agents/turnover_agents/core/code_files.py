"""Finds the source files of a user's code without importing it.

The files give the code a checksum. They also decide whether a name that is stored in a folder may
be imported, since the folder may have come from someone else.
"""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

from turnover_agents.core import store
from turnover_agents.core.agent_spec import parse
from turnover_agents.core.user_code import IMPORT_NAME, Code, code_name, import_named
from turnover_env.errors import InputError

_OWN_PACKAGES = "turnover_env", "turnover_agents", "turnover_train", "turnover_cli"


class _Import(NamedTuple):
    """One item of an import statement. The comments are for `from a.b import c as d`."""

    bound_name: str  # "d". It is "" for a plain `import`, which binds only a module.
    module: str  # "a.b"
    full_name: str  # "a.b.c", which may be a module too


def code_checksum(code: Code) -> str:
    """The SHA-256 of the user's source files for `code`, or "" if there are none."""
    # Line endings are left out, since a checkout may change them.
    texts = [b"\n".join(source.splitlines()) for source in _sources(code)]
    return hashlib.sha256(b"\0".join(texts)).hexdigest() if texts else ""


def is_running_script(code: str) -> bool:
    """Whether `module:attribute` is in the script that this process runs."""
    script = getattr(sys.modules["__main__"], "__file__", None)
    if not script or not IMPORT_NAME.fullmatch(code):
        return False
    file = _source_file(code.partition(":")[0])
    return file is not None and file.resolve() == Path(script).resolve()


def check_stored_names(
    stored: Iterable[str], folders: Sequence[Path], *, named: Iterable[str], remedy: str
) -> None:
    """Refuse to load the agents or classes that `folders` store, if that would run others' code.

    Code may run if the user has `named` it again. It may also run if it is defined in a file of
    the working directory that cannot have come with those folders. A server must be named again.
    """
    trusted = {code for name in named for code in parse(name).code_names()}
    needed = [code for name in stored for code in parse(name).code_names()]
    received = [_received_with(folder) for folder in folders]
    for code in needed:
        if code in trusted:
            continue
        if parse(code).kind.calls_server:
            raise InputError(
                f"{folders[0]} names the server of {code}, and a stored one is not called. If you "
                f"trust it, {remedy}"
            )
        module, _, attribute = code.partition(":")
        if not _is_users_own(module, attribute.split("."), received, visited=set()):
            raise InputError(
                f"{folders[0]} names the code {code}, which is not in a file of the working "
                f"directory apart from that folder. A stored name is not imported. If you trust "
                f"it, {remedy}"
            )


def _sources(code: Code) -> list[bytes]:
    """The content of the file that defines `code`, and of the user's files that it imports.

    This project's own code is left out, so that an upgrade does not count as an edit.
    """
    first_module = code_name(code).partition(":")[0]
    if first_module == "__main__":
        # Only the definition counts. The rest of a script changes with every seed and folder.
        try:
            return [inspect.getsource(import_named(code)).encode()]
        except (OSError, TypeError, InputError):
            return []
    users_package = first_module.partition(".")[0]
    sources: dict[str, bytes] = {}
    waiting = [first_module]
    while waiting:
        module = waiting.pop()
        package = module.partition(".")[0]
        if module in sources or package in _OWN_PACKAGES:
            continue
        file = _source_file(module)
        # The package of `code` counts even if it is installed, but other libraries do not.
        if file is None or (package != users_package and _is_library(file)):
            continue
        sources[module] = file.read_bytes()
        for item in _imports(module, file):
            waiting += [item.module, item.full_name]
    return [sources[module] for module in sorted(sources)]


def _received_with(folder: Path) -> Path:
    """The outermost folder that the user may have received together with `folder`.

    That is the whole sweep, if `folder` is part of one. Below the working directory, it is the
    first folder on the way down to it.
    """
    folder = folder.resolve()
    # A sweep's runs lie two levels below it.
    sweeps = [parent for parent in folder.parents[:2] if store.SWEEP.is_in(parent)]
    if sweeps:
        folder = sweeps[-1]
    here = Path.cwd().resolve()
    if here in folder.parents:
        return here / folder.relative_to(here).parts[0]
    return folder


def _is_users_own(
    module: str, attributes: list[str], received: list[Path], visited: set[str]
) -> bool:
    """Whether a file of the working directory, outside the `received` folders, defines this name.

    `attributes` is the dotted name within `module`. Imports among the user's files are followed,
    and `visited` holds the modules on the way, in case they form a cycle.
    """
    first, *rest = attributes
    if module == "__main__":  # the running script or notebook, so nothing is imported
        found = vars(sys.modules[module]).get(first)
        return isinstance(found, type) and found.__module__ == module and not rest
    file = None if module in visited else _source_file(module)
    if file is None or not _is_in_working_directory(module, file):
        return False
    if any(file.resolve().is_relative_to(folder) for folder in received):
        return False
    # The file must define the name. Otherwise `mine:os.mkdir` would reach what that file imports.
    if _defines(_syntax_tree(file), attributes):
        return True
    for item in _imports(module, file):
        if item.bound_name == first:
            original_name = item.full_name.rpartition(".")[2]
            if _is_users_own(item.module, [original_name, *rest], received, visited | {module}):
                return True
    return False


def _is_in_working_directory(module: str, file: Path) -> bool:
    """Whether `file` lies where an import of `module` from the working directory would find it.

    Lying anywhere below that directory is not enough, since a virtual environment may be there.
    """
    place = Path.cwd().joinpath(*module.split("."))
    as_module = place.with_suffix(".py")
    as_package = place / file.name
    return file.resolve() in (as_module.resolve(), as_package.resolve())


def _defines(scope: ast.AST, attributes: list[str]) -> bool:
    """Whether `scope` defines the dotted name `attributes` by `class`, `def` or an assignment."""
    first, *rest = attributes
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.ClassDef):
            if node.name == first:
                return not rest or _defines(node, rest)
        elif isinstance(node, ast.FunctionDef):
            if node.name == first:
                return not rest
        elif isinstance(node, ast.Name) and node.id == first and isinstance(node.ctx, ast.Store):
            return not rest
        elif _defines(node, attributes):  # such as the body of an `if`, which is the same scope
            return True
    return False


def _imports(module: str, file: Path) -> Iterator[_Import]:
    """Everything that `file`, the source of `module`, imports."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(_syntax_tree(file)):
        if isinstance(node, ast.Import):
            for item in node.names:
                yield _Import("", item.name, item.name)
        elif isinstance(node, ast.ImportFrom):
            try:
                source = resolve_name("." * node.level + (node.module or ""), package)
            except ImportError:  # a relative import that leaves its package
                continue
            for item in node.names:
                yield _Import(item.asname or item.name, source, f"{source}.{item.name}")


def _source_file(module: str) -> Path | None:
    """The Python file that `import_named` would take `module` from."""
    if module in sys.modules or module in sys.builtin_module_names:
        origin = getattr(sys.modules.get(module), "__file__", None)
    else:
        folders = [*sys.path, str(Path.cwd())]
        PathFinder.invalidate_caches()
        for part in module.split("."):
            spec = PathFinder.find_spec(part, folders)
            if spec is None:
                return None
            origin = spec.origin
            folders = list(spec.submodule_search_locations or ())
    if origin and origin.endswith(".py") and Path(origin).is_file():
        return Path(origin)
    return None


def _is_library(file: Path) -> bool:
    is_installed = "site-packages" in file.parts or "dist-packages" in file.parts
    return is_installed or file.is_relative_to(sysconfig.get_path("stdlib"))


def _syntax_tree(file: Path) -> ast.AST:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # the import will say what is wrong
        return ast.Module([], [])
