"""The manual, checked against the code. tests/manual runs its code blocks."""

import re

import pytest

from helpers import PAGES, ROOT
from turnover_env import LAYOUT, OBSERVATION_SIZE, STATE_SIZE
from turnover_train.config_reference import reference_table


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


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
