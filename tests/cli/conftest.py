import sys

import pytest
from typer.testing import CliRunner

from turnover_cli.main import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
