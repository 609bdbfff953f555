"""Finds the files of a user's code without importing it, for checksums and for trust."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path

from turnover_agents.core.agent_spec import parse
from turnover_agents.core.user_code import IMPORT_NAME, Code, code_name, import_named
from turnover_env.errors import InputError

SWEEP_MANIFEST = "sweep.json"
_OWN_PACKAGES = "turnover_env", "turnover_agents", "turnover_train", "turnover_cli"


def code_checksum(code: Code) -> str:
    """The SHA-256 of the `_sources` of `module:attribute`, or "" if it has none."""
    # Line endings are left out, since a checkout may change them.
    texts = [b"\n".join(source.splitlines()) for source in _sources(code)]
    return hashlib.sha256(b"\0".join(texts)).hexdigest() if texts else ""


def is_running_script(code: str) -> bool:
    """Whether `module:attribute` is in the script that this process runs."""
    module, script = code.partition(":")[0], getattr(sys.modules["__main__"], "__file__", None)
    file = _source_file(module) if IMPORT_NAME.fullmatch(code) else None
    return bool(file and script and file.resolve() == Path(script).resolve())


def _sources(code: Code) -> list[bytes]:
    """The file that `module:attribute` names, and the user's files that it imports.

    This project's own code is left out, so that an upgrade does not count as an edit.
    """
    module = code_name(code).partition(":")[0]
    if module == "__main__":
        # The rest of a script or a notebook changes with every seed and folder.
        with suppress(OSError, TypeError, InputError):
            return [inspect.getsource(import_named(code)).encode()]
        return []
    found: dict[str, bytes] = {}
    waiting, package = [module], module.partition(".")[0]
    while waiting:
        each = waiting.pop()
        root = each.partition(".")[0]
        if each in found or root in _OWN_PACKAGES or not (file := _source_file(each)):
            continue
        if root == package or not _is_library(file):
            found[each] = file.read_bytes()
            waiting += (part for _, *parts in _imports(each, file) for part in parts)
    return [found[each] for each in sorted(found)]


def check_stored_names(
    stored: Iterable[str], folders: Sequence[Path], *, named: Iterable[str], remedy: str
) -> None:
    """Refuse to load the agents or classes that `folders` store, if that would run others' code.

    Code may run if the user has `named` it again. It may also run if it is defined in a file of
    the working directory that cannot have come with those folders.
    """
    trusted = {code for name in named for code in parse(name).code_names()}
    codes = (code for name in stored for code in parse(name).code_names() if code not in trusted)
    received = [_outermost(folder) for folder in folders]
    for code in codes:
        if parse(code).kind.calls_server:
            raise InputError(
                f"{folders[0]} names the server of {code}, and a stored one is not called. If you "
                f"trust it, {remedy}"
            )
        module, _, attribute = code.partition(":")
        if not _is_own(module, attribute.split("."), received, set()):
            raise InputError(
                f"{folders[0]} names the code {code}, which is not in a file of the working "
                f"directory apart from that folder. A stored name is not imported. If you trust "
                f"it, {remedy}"
            )


def _outermost(folder: Path) -> Path:
    """All that may have been received together with `folder`.

    That is its whole sweep, if it is part of one. Below the working directory, it is also every
    folder on the way to it.
    """
    folder, here = folder.resolve(), Path.cwd().resolve()
    sweeps = [parent for parent in folder.parents[:2] if (parent / SWEEP_MANIFEST).is_file()]
    folder = sweeps[-1] if sweeps else folder
    return here / folder.relative_to(here).parts[0] if here in folder.parents else folder


def _is_own(module: str, attributes: list[str], received: list[Path], seen: set[str]) -> bool:
    if module == "__main__":  # the running script or notebook, so nothing is imported
        found = vars(sys.modules[module]).get(attributes[0])
        return isinstance(found, type) and found.__module__ == module and not attributes[1:]
    if module in seen or not (file := _source_file(module)):
        return False
    # By its import path, since a virtual environment may lie in the working directory too.
    place = Path.cwd().joinpath(*module.split("."))
    is_here = file.resolve() in (place.with_suffix(".py").resolve(), (place / file.name).resolve())
    if not is_here or any(map(file.resolve().is_relative_to, received)):
        return False
    # It must be defined there. Otherwise `mine:os.mkdir` would reach what that file imports.
    if _defines(_syntax_tree(file), attributes):
        return True
    return any(
        _is_own(source, [full.rpartition(".")[2], *attributes[1:]], received, seen | {module})
        for alias, source, full in _imports(module, file)
        if alias == attributes[0]
    )


def _defines(scope: ast.AST, attributes: list[str]) -> bool:
    first, *rest = attributes
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, ast.ClassDef) and node.name == first:
            return not rest or _defines(node, rest)
        if isinstance(node, ast.FunctionDef) and node.name == first:
            return not rest
        if isinstance(node, ast.Name) and node.id == first and isinstance(node.ctx, ast.Store):
            return not rest
        if not isinstance(node, ast.ClassDef | ast.FunctionDef) and _defines(node, attributes):
            return True
    return False


def _imports(module: str, file: Path) -> Iterator[tuple[str, str, str]]:
    """For each import in `file`: the name that it binds, its module, and the item's full name."""
    package = module if file.stem == "__init__" else module.rpartition(".")[0]
    for node in ast.walk(_syntax_tree(file)):
        if isinstance(node, ast.Import):
            yield from (("", item.name, item.name) for item in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                source = resolve_name("." * node.level + (node.module or ""), package)
                for item in node.names:
                    yield item.asname or item.name, source, f"{source}.{item.name}"


def _source_file(module: str) -> Path | None:
    """The Python file that `import_named` would take `module` from."""
    if module in sys.modules or module in sys.builtin_module_names:
        origin = getattr(sys.modules.get(module), "__file__", None)
    else:
        folders = [*sys.path, str(Path.cwd())]
        PathFinder.invalidate_caches()
        for part in module.split("."):
            if not (spec := PathFinder.find_spec(part, folders)):
                return None
            origin, folders = spec.origin, list(spec.submodule_search_locations or ())
    return Path(origin) if origin and origin.endswith(".py") and Path(origin).is_file() else None


def _is_library(file: Path) -> bool:
    is_installed = bool({"site-packages", "dist-packages"} & set(file.parts))
    return is_installed or file.is_relative_to(sysconfig.get_path("stdlib"))


def _syntax_tree(file: Path) -> ast.AST:
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):  # the import will say what is wrong
        return ast.Module([], [])
