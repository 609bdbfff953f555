"""The manual, checked against the code. tests/manual runs its code blocks."""

import re
import runpy
from importlib import import_module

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_paths_that_a_page_names_exist(page):
    tops = "turnover_env|agents|train|cli|tests|benchmarks|examples|configs"
    paths = re.findall(rf"`((?:{tops})/[\w./]*)`", page.read_text("utf-8"))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_contributors_page_maps_every_folder_and_links_to_real_definitions():
    page = text("contributing.md")
    packages = [ROOT / "turnover_env", *ROOT.glob("*/turnover_*/")]
    for file in (file for package in packages for file in package.glob("*/__init__.py")):
        assert f"`{file.parent.relative_to(ROOT).as_posix()}/`" in page
    links = re.findall(r"\[`([\w.]+)`\]\(\.\./(\S+?\.py)\)", page)
    assert links
    for name, path in links:
        source = (ROOT / path).read_text("utf-8")
        for part in name.split("."):
            assert re.search(rf"(def|class) {part}\b|^{part} =", source, re.MULTILINE), name


def test_the_api_reference_has_exactly_the_public_names_each_with_a_docstring():
    modules = runpy.run_path(ROOT / "docs/api_reference.py")["public_modules"]()
    assert {"turnover_env", "turnover_agents", "turnover_train"} <= modules.keys()
    for name, module in modules.items():
        assert list(module.members) == import_module(name).__all__
        members = [*module.members.values()]
        members += [m for cls in module.classes for m in cls.own_members if m.kind == "function"]
        public = [member for member in members if not member.name.startswith("_")]
        assert [member.fullname for member in public if not member.docstring] == []
