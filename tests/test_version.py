from importlib import import_module, metadata

import pytest

import turnover_env
from helpers import ROOT


@pytest.mark.parametrize("package", ["env", "agents", "train", "cli"])
def test_each_package_has_the_version_of_the_distribution(package):
    assert import_module(f"turnover_{package}").__version__ == metadata.version("turnover-bridge")


def test_the_citation_names_this_version():
    lines = (ROOT / "CITATION.cff").read_text().splitlines()
    assert f"version: {turnover_env.__version__}" in lines
