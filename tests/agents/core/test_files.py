import os

import pytest

from turnover_agents.core.files import atomic_file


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
    assert synced == [False, True] and (tmp_path / "a").read_bytes() == b"data"
