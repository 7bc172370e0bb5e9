import os
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr

import peakmeans as pm
from peakmeans.cli.options import Reading
from peakmeans.errors import WriteError

FIT = "fit customers.parquet -k 3"


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def clutter(cli, customers):
    Path("words.csv").write_text("a,b\nx,y\n")
    Path("few.csv").write_text("a,b\n1,2\n1,2\n3,4\n")
    Path("mine").mkdir()
    Path("mine/summary.json").write_text("{}")
    Path("mine/thesis.txt").write_text("years of work")
    zarr.create_array("broken.zarr", data=np.random.default_rng(0).random((100, 2)), chunks=(50, 2))
    Path("broken.zarr/c/1/0").write_bytes(b"rubbish")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.zarr -k 3", "nothing at absent.zarr"),
        ("fit words.csv -k 1", "no numeric column"),
        ("fit few.csv -k 3 --out out", "distinct"),
        ("fit broken.zarr -k 2 --out new/out", "c/1/0"),
        ("fit customers.parquet", "-k"),
        ("fit a.csv b.csv -k 2", "Quote a glob"),
        ("fit customers.parquet -k three", "-k"),
        ("fit customers.parquet -k 0", "n_clusters"),
        ("fitt", "fitt"),
        (f"{FIT} --method fcm -m 1", "above 1"),
        (f"{FIT} -m 2", "--method fcm"),
        (f"{FIT} --method dbscan", "kmeans"),
        (f"{FIT} --init best", "inofrep"),
        (f"{FIT} --init inofrep:size=3", "bins, threshold"),
        (f"{FIT} --init [[1,2],[3]]", "JSON"),
        (f"{FIT} --init few.csv", "the given centres have only"),
        (f"{FIT} --init [[1,2],[3,4]]", "shape"),
        (f"{FIT} --metric manhattan", "cosine"),
        (f"{FIT} --columns spend,age", "age"),
        (f"{FIT} --cache lots", "size"),
        (f"{FIT} --memberships", "--out"),
        (f"{FIT} --out out --format zarr --partition-by-label", "parquet"),
        (f"{FIT} --out mine", "replace it with --overwrite"),
        (f"{FIT} --out mine --overwrite", "thesis.txt"),
        (f"{FIT} --out few.csv --overwrite", "few.csv"),
        (f"{FIT} --out few.csv/out", "Cannot write"),
        (f"{FIT} --out customers.parquet --overwrite", "input"),
        (f"{FIT} --out out --checkpoint out/progress", "apart"),
        (f"{FIT} --report few.csv --overwrite", ".html"),
        (f"{FIT} --workers 0", "workers"),
        (f"{FIT} --memory-limit 1GB", "workers"),
        ("predict few.csv customers.parquet --out out", "not a peakmeans model"),
        ("polygons customers.parquet --bins many", "bins"),
        ("sweep customers.parquet -k 5..2", "2..6"),
        ("sweep customers.parquet -k 2..99999999999", "1,000"),
        ("compare customers.parquet -k 2 --classes age", "age"),
        ("generate x.zarr -n 1.5", "rows"),
        ("scale customers.parquet --rows 5M", "synthetic"),
        ("demo --out mine", "thesis.txt"),
        ("explore --columns a", "DATA"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(cli, clutter, line, message):
    before = everything()
    ending = cli(line)
    [error] = [line for line in ending.err.splitlines() if not line.startswith(("Compiling", "["))]
    assert (ending.status > 0, ending.out) == (True, "")
    assert error.startswith("error: ") and message in error
    assert everything() == before


def test_an_output_is_refused_before_the_fit(cli, clutter, monkeypatch):
    monkeypatch.setattr(pm.KMeans, "fit", lambda *_: pytest.fail("fitted"))
    assert [cli(f"{FIT} --out {out}").status for out in ("mine", "few.csv/out")] == [1, 1]


def test_a_result_is_replaced_whole_or_not_at_all(cli, customers, monkeypatch):
    cli(f"{FIT} --out out --format zarr")
    assert cli(f"{FIT} --out out --overwrite").status == 0
    assert sorted(os.listdir("out")) == ["labels.parquet", "model.pkm", "summary.json"]
    before = everything()

    def full_disk(*_):
        raise WriteError("No space left on device")

    monkeypatch.setattr(pm.KMeans, "save", full_disk)
    assert "No space" in cli(f"{FIT} -k 2 --out out --overwrite").err
    assert everything() == before


def test_a_missing_extra_is_named(cli, customers, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setitem(sys.modules, "bokeh", None)
    monkeypatch.delitem(sys.modules, "peakmeans.plots", raising=False)
    for line, package in ((f"{FIT} --report page.html", "matplotlib"), ("explore --no-browser", "bokeh")):
        [error] = cli(line).err.lower().splitlines()
        assert package in error and "install" in error


@pytest.mark.parametrize(
    "words", ["--storage-options hunter2", "--storage-options a=b secret=hunter2", "-k x://a:hunter2@b"]
)
def test_a_secret_is_not_repeated(cli, words):
    ending = cli(f"{FIT} {words}")
    assert ending.status and "hunter2" not in ending.err


def test_storage_options_reach_only_the_service_of_the_data():
    reading = Reading(storage_options=["key=0123", "anon=False", '{"headers": {"a": "b=c"}}'])
    options = {"key": "0123", "anon": False, "headers": {"a": "b=c"}}
    assert reading.storage_for("s3://out/x", "s3://in/x") == reading.storage_for("s3://out/x", "local.csv") == options
    assert reading.storage_for("https://b.test/m", "https://a.test/x") == reading.storage_for("gs://o", "s3://i") == {}
