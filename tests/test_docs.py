"""The manual, checked against the code."""

import re

import pytest

from helpers import ROOT
from turnover_env import LAYOUT, OBSERVATION_SIZE, STATE_SIZE
from turnover_train.config_reference import reference_table

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_observation_table_is_the_layout():
    page = text("environment.md")
    rows = re.findall(r"^\| `(\w+)` \| (\d+):(\d+) \|", page, re.MULTILINE)
    assert {name: slice(int(start), int(stop)) for name, start, stop in rows} == dict(LAYOUT)
    assert f"has {OBSERVATION_SIZE} values" in page and f"Its {STATE_SIZE} values" in page


def test_the_config_table_is_the_one_that_the_code_gives():
    assert reference_table() in text("configuration.md"), (
        "paste in the output of `python -m turnover_train.config_reference`"
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text("utf-8")], ids=lambda page: page.name
)
def test_the_python_examples_run(page, tmp_path, monkeypatch):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks), {"__name__": "example"})
