import os
import subprocess
import sys

import pytest

from helpers import file_size_limit, needs_size_limit

pytestmark = pytest.mark.slow

KERNEL = """
from turnover_env.engine.jit import compiled
from package.constants import ANSWER

exec("def sourceless(): pass")

@compiled
def answer():
    'A function that only a docstring names, such as sourceless, is no part of the kernel.'
    return ANSWER
"""


def answer(folder, constant, **options):
    """What a new process gets from a kernel whose constant lies in another folder."""
    (folder / "package/search").mkdir(parents=True, exist_ok=True)
    for name, text in (("__init__", ""), ("constants", f"ANSWER = {constant}")):
        (folder / f"package/{name}.py").write_text(text)
    kernel = folder / "package/search/kernel.py"
    if not kernel.exists():
        kernel.write_text(KERNEL)
    command = [sys.executable, "-B", "-c", "from package.search.kernel import *; print(answer())"]
    variables = {**os.environ, "NUMBA_CACHE_DIR": str(folder / "cache")}
    return int(subprocess.check_output(command, cwd=folder, env=variables, **options))


def test_only_an_edit_to_what_a_kernel_uses_compiles_it_again(tmp_path):
    assert answer(tmp_path, 1) == 1 and list(tmp_path.rglob("*.nbc"))
    assert answer(tmp_path, "1\nUNUSED = 7") == 1 and len(list(tmp_path.rglob("*.nbc"))) == 1
    assert answer(tmp_path, 2) == 2


@needs_size_limit
def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    full_disk = file_size_limit(100)
    assert answer(tmp_path, 1, preexec_fn=full_disk) == 1 and not list(tmp_path.rglob("*.nbc"))


@needs_size_limit
def test_an_upgrade_and_a_failed_write_never_bring_back_the_old_code(tmp_path):
    room_for_the_index_only = file_size_limit(3000)
    answer(tmp_path, 1)
    kernel = tmp_path / "package/search/kernel.py"
    kernel.write_text(f"{KERNEL}\n# A later release.")
    assert answer(tmp_path, 2, preexec_fn=room_for_the_index_only) == 2
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    assert answer(tmp_path, 2) == 2


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_cache_file_that_a_crash_left_empty_is_written_again(tmp_path, pattern):
    answer(tmp_path, 1)
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(b"")
    assert answer(tmp_path, 1) == 1 and file.stat().st_size


def test_compiling_is_announced_and_loading_from_the_cache_is_not(tmp_path, capfd):
    for expected in 1, 0:
        answer(tmp_path, 1)
        assert capfd.readouterr().err.count("Compiling") == expected
