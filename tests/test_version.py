from importlib import import_module, metadata

import pytest


@pytest.mark.parametrize("package", ["env", "agents", "train", "cli"])
def test_each_package_has_the_version_of_the_distribution(package):
    assert import_module(f"turnover_{package}").__version__ == metadata.version("turnover-bridge")
