import os
import threading
import warnings
from contextlib import ExitStack

import pytest

from helpers import TINY
from turnover_agents.core import files
from turnover_agents.core.checkpoint_header import read_header
from turnover_agents.core.files import atomic_file, write_atomically
from turnover_train import Config, train


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(ValueError, match="already exists"), atomic_file(tmp_path / "a") as file:
        file.write(b"ours")
        (tmp_path / "a").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]


def test_a_new_file_is_on_disk_before_it_has_its_name(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((tmp_path / "a").exists()))
    with atomic_file(tmp_path / "a") as file:
        file.write(b"data")
    # Windows cannot flush a folder.
    assert synced == ([False] if os.name == "nt" else [False, True])
    assert (tmp_path / "a").read_bytes() == b"data"


def test_a_write_waits_for_a_reader_to_close_the_file(tmp_path):
    write_atomically(path := tmp_path / "a", b"old")
    reader = path.open("rb")
    threading.Timer(0.3, reader.close).start()
    write_atomically(path, b"new")
    assert path.read_bytes() == b"new"


def test_a_run_goes_on_while_a_reader_keeps_its_files_open(tmp_path, monkeypatch):
    def read(progress):
        if progress.step == 128:
            for file in [tmp_path / "agent.safetensors", *tmp_path.glob("checkpoints/*")]:
                readers.enter_context(file.open("rb"))
        elif progress.step == progress.steps:
            readers.close()

    monkeypatch.setattr(files, "READER_SECONDS", 0.1)
    with ExitStack() as readers, warnings.catch_warnings(action="ignore"):
        train(Config(**TINY, keep_checkpoints=1), tmp_path, callback=read)
    assert read_header(tmp_path / "agent.safetensors")["step"] == TINY["steps"]
    assert len(list(tmp_path.glob("checkpoints/*"))) == 1
