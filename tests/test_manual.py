"""The manual's examples run, page by page; its links lead somewhere; and its reference is current."""

import re
import shlex
from pathlib import Path

import pytest

from docs import reference
from peakmeans.cli.app import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def commands(page):
    """Those that need no placeholder, browser or remote cluster."""
    text = page.read_text("utf-8")
    lines = re.findall(
        r"(?:^|command line: `)peakmeans ((?:generate|fit|predict|describe|sweep|compare|polygons) [^`#\n]+)",
        text,
        re.M,
    )
    return [shlex.split(line) for line in lines if not re.search("DATA|--scheduler", line)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples(page) or commands(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
    for arguments in commands(page):
        assert run(arguments) == 0, arguments


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_is_current():
    stale = [path.name for path, text in reference.pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `python3 run docs`."
