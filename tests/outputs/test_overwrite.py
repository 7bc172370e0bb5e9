"""`overwrite` replaces our own outputs and nothing else, on disk and on S3."""

import contextlib
import errno
import os
import shutil
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.experiments.report import write_csv, write_report
from peakmeans.sources import Location

X = np.random.default_rng(0).normal(size=(60, 2)) + 10 * (np.arange(60) % 2)[:, None]
TABLE = pd.DataFrame(X, columns=["a", "b"])
SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def model():
    return pm.KMeans(2, init=X[:2]).fit(X)


@pytest.fixture(scope="module")
def s3_options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield {"key": "dummy", "secret": "dummy", "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}"}
    server.stop()


@pytest.fixture
def bucket(s3_options):
    place = Location(f"s3://b{uuid.uuid4().hex}", s3_options)
    place.fs.mkdir(place.path)
    return place


@pytest.fixture(params=["disk", "s3"])
def root(request, tmp_path):
    return Location(tmp_path) if request.param == "disk" else request.getfixturevalue("bucket")


def put(place, content=b"precious"):
    if place.is_local:
        Path(place.path).parent.mkdir(parents=True, exist_ok=True)
    place.fs.pipe_file(place.path, content)


def contents(root):
    return {path: root.fs.cat_file(path) for path in root.listing()}


@contextlib.contextmanager
def refused(root, error=OutputExistsError, match="not replaced"):
    before = contents(root)
    with pytest.raises(error, match=match):
        yield
    assert contents(root) == before


def generate(place, **options):
    url = place.fs.unstrip_protocol(place.path)
    return pm.generate(url, 20, storage_options=place.fs.storage_options, **options)


WRITERS = {
    "labels.zarr": lambda model, place, **options: model.write(TABLE.assign(id=range(60)), place, **options),
    "labels.parquet": lambda model, place, **options: model.write(X, place, partition_by_label=True, **options),
    "made.zarr": lambda model, place, **options: generate(place, **options),
    "classes.zarr": lambda model, place, **options: generate(place, classes=True, **options),
    "made.parquet": lambda model, place, **options: generate(place, **options),
    "model.pkm": lambda model, place, **options: model.save(place, **options),
    "table.csv": lambda model, place, **options: write_csv(TABLE, place, **options),
}


@pytest.mark.parametrize("name", WRITERS)
def test_our_own_output_is_replaced_until_it_holds_something_else(root, model, name):
    write, place = WRITERS[name], root / name
    write(model, place)
    written = contents(root).keys()
    write(model, place, overwrite=True)
    assert contents(root).keys() == written
    put(place / "notes.txt" if place.fs.isdir(place.path) else place)
    with refused(root):
        write(model, place, overwrite=True)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("thesis.docx", ["thesis.docx"]),
        ("mine.zarr", ["mine.zarr/notes.txt"]),
        ("mine.zarr", ["mine.zarr/zarr.json", "mine.zarr/c/0"]),
        ("job", ["job/_SUCCESS", "job/results.txt"]),
        ("sales.parquet", ["sales.parquet/_SUCCESS", "sales.parquet/part-00000.parquet"]),
    ],
)
def test_other_peoples_files_are_kept(root, model, name, files):
    for file in files:
        put(root / file, TABLE.to_parquet() if file.endswith(".parquet") else b"" if "_SUCCESS" in file else b"{}")
    for writer in ["labels.zarr", "model.pkm", *["made.zarr"] * name.endswith((".zarr", ".parquet"))]:
        with refused(root):
            WRITERS[writer](model, root / name, overwrite=True)


def test_what_looks_like_a_part_of_an_output_is_kept(tmp_path, model):
    root, table, group = Location(tmp_path), tmp_path / "out.parquet", tmp_path / "out.zarr"
    model.write(X, table)
    TABLE.to_parquet(table / "part-00001.parquet")
    with refused(root, match="part-00001"):
        model.write(X, table, overwrite=True)
    model.write(X, group)
    labels = xr.open_zarr(group)
    with pytest.warns(UserWarning, match="Consolidated"):
        labels.assign(checked=("row", np.ones(60, int))).to_zarr(group, mode="a")
    with refused(root, match="checked"):
        model.write(X, group, overwrite=True)


def test_a_file_that_arrives_during_the_work_is_kept(tmp_path, model):
    model.write(X, out := tmp_path / "out.zarr")

    def slip_in(block):
        (out / "notes.txt").write_text("precious")
        return block

    with pytest.raises(OutputExistsError, match="notes"):
        model.write(da.from_array(X).map_blocks(slip_in, meta=X[:0]), out, overwrite=True)
    assert (out / "notes.txt").exists() and os.listdir(tmp_path) == ["out.zarr"]


def test_one_kind_of_output_never_replaces_another(tmp_path, model):
    pm.generate(data := tmp_path / "made.parquet", 20)
    shutil.copy(SAMPLES / "checkpoint_v1.pkc", checkpoint := tmp_path / "fit")
    with refused(Location(tmp_path)):
        model.write(pd.read_parquet(data).to_numpy(), data, overwrite=True)
    with refused(Location(tmp_path)):
        model.save(checkpoint, overwrite=True)


def test_a_model_never_replaces_its_training_file(tmp_path):
    TABLE.to_csv(path := tmp_path / "rows.csv", index=False)
    model = pm.KMeans(2).fit(path)
    with refused(Location(tmp_path)):
        model.save(path, overwrite=True)


def test_a_report_replaces_only_a_report(tmp_path, model):
    write_report(model, page := tmp_path / "page.html")
    write_report(model, page, overwrite=True)
    page.write_text("<html>My own</html>")
    with refused(Location(tmp_path)):
        write_report(model, page, overwrite=True)


def test_a_receipt_replaces_no_other_file(tmp_path):
    (tmp_path / ".table.csv.peakmeans").write_text("precious")
    with refused(Location(tmp_path)):
        write_csv(TABLE, tmp_path / "table.csv")


@pytest.mark.parametrize("name", ["labels_v1.zarr", "labels_v1.parquet", "model_v1.pkm"])
def test_the_first_versions_outputs_are_still_ours(tmp_path, model, name):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    before = contents(Location(tmp_path / name))
    WRITERS[name.replace("_v1", "")](model, tmp_path / name, overwrite=True)
    assert contents(Location(tmp_path / name)) != before


@pytest.mark.parametrize(
    ("command", "stray"),
    [
        ("fit rows.csv -k 2", "labels.parquet/notes.txt"),
        ("fit rows.csv -k 2", "table.csv"),
        ("fit rows.csv -k 2", "scaling.png"),
        ("fit rows.csv -k 2 --format zarr --report out/page.html", "model.pkm"),
        ("sweep rows.csv -k 2..3", "table.csv"),
        ("compare rows.csv -k 2 --starts random --repeats 2", "summary.json"),
    ],
)
def test_a_commands_folder_is_checked_file_by_file(tmp_path, monkeypatch, command, stray):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("rows.csv", index=False)
    line = f"{command} --out out --overwrite".split()
    assert (run(line), run(line)) == (0, 0)
    Path("out", stray).write_text("precious")
    before = contents(Location(tmp_path))
    assert run(line) == 1
    assert contents(Location(tmp_path)) == before


def links_to_the_files(path):
    (folder := path.with_name("links")).mkdir()
    for file in path.glob("*.parquet"):
        (folder / file.name).symlink_to(file)
    return folder


def link_to_the_folder(path):
    (folder := path.with_name("links")).mkdir()
    (folder / "all").symlink_to(path)
    return folder


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("in.parquet", links_to_the_files),
        ("in.parquet", link_to_the_folder),
        ("in.parquet", lambda path: f"simplecache::file://{path}"),
        ("in.parquet", lambda path: f"filecache::file://{path}/*.parquet"),
        ("in.parquet", lambda path: dd.read_parquet(path).to_dask_array()),
        ("in.parquet", lambda path: dd.read_parquet(path, columns=["label", "distance"]).to_dask_array(True) * 2),
        ("in.parquet", lambda path: dd.read_parquet(f"simplecache::file://{path}").to_dask_array()),
        ("in.parquet", lambda path: dd.read_parquet(f"{path}/part-00000.parquet", filesystem="arrow").values),
        ("in.parquet", lambda path: dd.read_parquet(f"{links_to_the_files(path)}/*.parquet")),
        ("in.parquet", lambda path: dd.read_parquet(links_to_the_files(path))),
        ("in.parquet", lambda path: da.from_delayed(dask.delayed(pd.read_parquet)(path).values, (60, 2), float)),
        ("in.zarr", lambda path: da.from_zarr(f"simplecache::file://{path}", "membership")),
        ("in.zarr", lambda path: zarr.open_array(path / "membership", mode="r")),
    ],
)
def test_labels_never_replace_the_labels_that_they_are_computed_from(tmp_path, model, name, read):
    model.write(X, path := tmp_path / name, distances=True, memberships=name == "in.zarr")
    data = read(path)
    if isinstance(data, str | Path):
        data = pm.open_dataset(data, columns=["label", "distance"])
    with refused(Location(tmp_path), InputError, "would touch the input"):
        model.write(data, path, overwrite=True)


def test_nor_behind_a_cache_of_s3(bucket, s3_options, model):
    url, chained = f"s3://{bucket.path}/in.parquet", {"s3": s3_options}
    model.write(X, url, distances=True, storage_options=s3_options)
    data = pm.open_dataset(f"simplecache::{url}", columns=["label", "distance"], storage_options=chained)
    for source in (data, dd.read_parquet(url, storage_options=s3_options).to_dask_array()):
        with refused(bucket, InputError, "would touch the input"):
            model.write(source, url, overwrite=True, storage_options=s3_options)
        with refused(bucket, InputError, "would touch the input"):
            model.write(source, f"simplecache::{url}", overwrite=True, storage_options=chained)


def test_keys_below_a_file_of_ours_are_kept(bucket, model):
    model.save(bucket / "model")
    put(bucket / "model/notes.txt")
    model_before = bucket.fs.cat_file(f"{bucket.path}/model")
    with pytest.raises(OutputExistsError, match="not replaced"):
        pm.KMeans(3).fit(X).save(bucket / "model", overwrite=True)
    assert bucket.fs.cat_file(f"{bucket.path}/model") == model_before


@pytest.mark.parametrize("name", ["labels.parquet", "model.pkm"])
def test_of_two_writers_only_one_succeeds(root, model, monkeypatch, name):
    both = threading.Barrier(2)

    def once_both_are_ready(move):
        def wait_and_move(*arguments, **options):
            with contextlib.suppress(threading.BrokenBarrierError):
                both.wait(0.5)
            both.abort()
            return move(*arguments, **options)

        return wait_and_move

    for owner, move in [(os, "replace"), (os, "rename")] if root.is_local else [(root.fs, "copy")]:
        monkeypatch.setattr(owner, move, once_both_are_ready(getattr(owner, move)))
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(WRITERS[name], model, root / name) for _ in range(2)]
    assert {type(writer.exception()) for writer in writers} == {type(None), OutputExistsError}
    assert all(path.startswith((root / name).path) for path in root.listing())


def test_a_store_without_conditional_writes_is_written_too(bucket, model, monkeypatch):
    call = S3FileSystem._call_s3

    async def without_conditions(self, *arguments, **options):
        if "IfNoneMatch" in options:
            raise OSError(errno.ENOSYS, "Not implemented")
        return await call(self, *arguments, **options)

    monkeypatch.setattr(S3FileSystem, "_call_s3", without_conditions)
    model.save(bucket / "model")
    assert list(bucket.listing()) == [f"{bucket.path}/model"]


def test_a_missing_drive_is_an_error(tmp_path):
    """As on Windows, no folder on the way to the path exists, nor can be made."""
    script = """
import os, unittest.mock as mock
from peakmeans.outputs.archive import write_archive
from peakmeans.sources import Location
target = Location("model")
target.path = "Z:/results/model"
with mock.patch("os.makedirs", side_effect=FileNotFoundError("The system cannot find the path specified")):
    write_archive(target, "model", 1, {}, overwrite=False)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=30)
    assert "WriteError: Cannot write model: The system cannot find" in done.stderr
