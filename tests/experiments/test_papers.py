import re
import runpy
import shutil
from pathlib import Path

import pandas as pd
import pytest

import peakmeans as pm

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def papers():
    return runpy.run_path(str(ROOT / "examples" / "papers.py"))


def test_one_command_replaces_every_table_of_the_page(papers, tmp_path):
    page = Path(shutil.copy(ROOT / "docs" / "papers.md", tmp_path))
    before = page.read_text("utf-8")
    tables = papers["main"](page=page, repeats=1, samples=1)
    after = page.read_text("utf-8")
    assert all(table in after for table in tables.values())
    assert "| wine | 178 (178) | 13 (13) |" in tables["inofrep-5"]
    prose = [re.split(r"(?s)<!--.*?<!-- end -->", text) for text in (before, after)]
    assert prose[0] == prose[1]
    assert len(prose[1]) == len(tables) + 1


def test_inofrep_takes_the_papers_iterations_on_glass(papers, shared):
    X = pd.read_csv(shared / "data" / "uci" / "glass.csv")
    found = pm.compare(pm.FuzzyCMeans(**papers["FCM"]), X, range(2, 7), "inofrep", 1, classes="class")
    assert found.runs.iterations.tolist() == papers["TABLES_6_TO_8"]["glass"][0]
