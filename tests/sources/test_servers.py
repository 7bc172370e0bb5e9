"""Web servers and object stores that do less than a reader might hope, or more."""

import contextlib
import functools
import gc
import http.server
import logging
import os
import threading
import traceback
import types
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
import zarr
from moto.server import ThreadedMotoServer
from numpy.testing import assert_array_equal
from sources.reading import read, read_carried

from peakmeans.errors import InputError, PathNotFoundError, ReadError
from peakmeans.sources import open_source
from peakmeans.sources.storage import location
from peakmeans.sources.storage.secrets import scrub

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")

X = np.random.default_rng(0).normal(size=(6000, 3))
TABLE = pd.DataFrame(X, columns=list("abc"))


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        self.send_content(self.server.habits)

    def do_HEAD(self):
        self.send_content(self.server.habits)

    def send_content(self, habits):
        path = Path(self.translate_path(self.path))
        if path.name in habits.forbidden or (habits.hides_folders and not path.is_file()):
            return self.send_error(403)
        if not path.is_file() or "Range" not in self.headers or habits.ranges == "ignored":
            return getattr(super(), f"do_{self.command}")()
        first, last = self.headers["Range"].removeprefix("bytes=").split("-")
        content = path.read_bytes()
        content = content[int(first) : int(last) + 1] if first else content[-int(last) :]
        content = content[:200] if habits.ranges == "capped" else content
        self.send_response(206)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *args):
        pass


@pytest.fixture
def site(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.habits = types.SimpleNamespace(url=url, ranges="honoured", hides_folders=False, forbidden=())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.habits
        server.shutdown()


@pytest.fixture(scope="module")
def s3_options():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield {
        "key": "AKIADUMMY",
        "secret": "dummy-s3cret",
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
    }
    server.stop()


def write_geotiff(path):
    with rasterio.open(path, "w", "GTiff", 100, 60, 3, transform=rasterio.Affine.scale(30), dtype=X.dtype) as file:
        file.write(X.T.reshape(3, 60, 100))


WRITERS = {
    "x.tif": write_geotiff,
    "x.nc": lambda path: xr.Dataset({"v": (("row", "band"), X)}).to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path: xr.Dataset({"v": (("row", "band"), X)}).to_netcdf(path, engine="scipy"),
    "x.npy": lambda path: np.save(path, X),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(X)),
    "x.parquet": lambda path: TABLE.to_parquet(path, row_group_size=2000),
    "no_suffix": TABLE.to_parquet,
    "x.zarr": lambda path: zarr.create_array(path, data=X, chunks=(1000, 3), shards=(6000, 3), compressors=None),
}


def test_no_garbage_is_collected_while_h5py_waits_for_a_server(site, tmp_path, monkeypatch):
    """Collecting an h5py object on fsspec's thread at that moment is a deadlock."""
    WRITERS["x.nc"](tmp_path / "x.nc")
    collecting, read_range = [], location.RangedFile.read

    def watched(*arguments):
        if any("h5py" in frame.filename for frame in traceback.extract_stack()):
            collecting.append(gc.isenabled())
        return read_range(*arguments)

    monkeypatch.setattr(location.RangedFile, "read", watched)
    assert_array_equal(read(f"{site.url}/x.nc"), X)
    assert set(collecting) == {False} and gc.isenabled()


@pytest.mark.parametrize("ranges", ["ignored", "capped"])
@pytest.mark.parametrize("name", WRITERS)
def test_a_wrong_range_is_refused(name, ranges, site, tmp_path, monkeypatch):
    monkeypatch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)
    WRITERS[name](tmp_path / name)
    assert_array_equal(read(f"{site.url}/{name}"), X)
    site.ranges = ranges
    with pytest.raises(ReadError, match=f"{name}.*honours Range"):
        read(f"{site.url}/{name}")
    if name == "x.zarr":
        with pytest.raises(ReadError, match="honours Range"):
            read(zarr.open_array(f"{site.url}/{name}", mode="r"))


@pytest.mark.parametrize("name", ["x.nc", "classic.nc"])
def test_netcdf_is_read_from_an_object_store(name, s3_options, tmp_path):
    WRITERS[name](tmp_path / name)
    store = fsspec.filesystem("s3", **s3_options)
    store.makedirs("cubes", exist_ok=True)
    store.put_file(str(tmp_path / name), f"cubes/{name}")
    assert_array_equal(read(open_source(f"s3://cubes/{name}", storage_options=s3_options)), X)


def test_text_needs_no_ranges_unless_it_is_zipped(site, tmp_path):
    text = "x,note\n" + "".join(f"{number}.5,{'n' * 3000}\n" for number in range(4000))
    (tmp_path / "long.csv").write_text(text)
    with zipfile.ZipFile(tmp_path / "long.csv.zip", "w") as archive:
        archive.writestr("long.csv", text)
    assert_array_equal(read(f"{site.url}/long.csv.zip")[:, 0], np.arange(4000) + 0.5)
    site.ranges = "ignored"
    assert_array_equal(read(f"{site.url}/long.csv")[:, 0], np.arange(4000) + 0.5)
    with pytest.raises(ReadError, match=r"long\.csv\.zip"):
        read(f"{site.url}/long.csv.zip")


def test_a_truncated_npy_file_is_refused(tmp_path):
    np.save(tmp_path / "x.npy", X)
    os.truncate(tmp_path / "x.npy", 5000)
    with pytest.raises(ReadError, match="cut short"):
        open_source(tmp_path / "x.npy")


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("place", ["disk", "object", "listed", "hidden"])
def test_rows_appended_after_consolidation_are_read(place, zarr_format, site, tmp_path):
    plain = zarr.create_group(tmp_path / "plain.zarr", zarr_format=zarr_format)
    plain.create_group("obsm").create_array("X", data=X[:10], chunks=(10, 3))
    zarr.consolidate_metadata(tmp_path / "plain.zarr", path="obsm")
    zarr.consolidate_metadata(tmp_path / "plain.zarr")
    xr.Dataset({"v": (("row", "band"), X[:10])}).to_zarr(tmp_path / "named.zarr", zarr_format=zarr_format)
    site.hides_folders = place == "hidden"
    for store, variable in ("plain.zarr", "obsm/X"), ("named.zarr", "v"):
        zarr.open_array(tmp_path / store / variable).append(X[10:30])
        source = {"disk": tmp_path / store, "object": zarr.open_group(tmp_path / store)}.get(
            place, f"{site.url}/{store}"
        )
        assert_array_equal(read(source), X[:30])
        assert_array_equal(read(source, variable=variable), X[:30])


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_on_a_server_that_hides_its_folders(zarr_format, site, tmp_path):
    zarr.create_array(tmp_path / "x.zarr", data=X, chunks=(3000, 3), zarr_format=zarr_format)
    site.hides_folders = True
    source = open_source(f"{site.url}/x.zarr")
    assert source.fingerprint() == source.fingerprint()
    assert_array_equal(read(source), X)
    site.forbidden = ("1.0", "0")
    with pytest.raises(ReadError, match="403"):
        read(source)


@pytest.mark.parametrize("dtype", ["i2", "f8"])
@pytest.mark.parametrize("remote", [False, True])
def test_absent_chunks_are_missing_where_there_is_no_fill_value(remote, dtype, site, tmp_path):
    values = np.arange(1, 37).reshape(12, 3).astype(dtype)
    values[:4] = 0
    settings = {"dtype": dtype, "fill_value": None, "config": {"write_empty_chunks": True}}
    group = zarr.create_group(tmp_path / "g", zarr_format=2)
    zarr.create_array(tmp_path / "x", shape=(12, 3), chunks=(4, 2), zarr_format=2, **settings)[:] = values
    for number, name in enumerate("abc"):
        attributes = {"_ARRAY_DIMENSIONS": ["y", "x"]}
        band = group.create_array(name, shape=(3, 4), chunks=(1, 4), attributes=attributes, **settings)
        band[:] = values[:, number].reshape(3, 4)
    (tmp_path / "x/1.1").unlink()
    (tmp_path / "g/c/1.0").unlink()
    expected, root = values.astype(float), site.url if remote else tmp_path
    expected[4:8, 2] = np.nan
    assert_array_equal(read(f"{root}/x"), expected)
    assert_array_equal(read(f"{root}/x", columns=[2, 0]), expected[:, [2, 0]])
    assert_array_equal(read(f"{root}/g"), expected)


def test_parquet_folders_on_a_site_and_a_delta_table_in_a_bucket(site, tmp_path, s3_options):
    (tmp_path / "t").mkdir()
    TABLE.to_parquet(tmp_path / "t/0.parquet")
    assert_array_equal(read(f"{site.url}/t/*.parquet"), X)
    s3 = fsspec.filesystem("s3", **s3_options)
    s3.mkdir("lake")
    s3.pipe({"lake/t/day=1/0.parquet": TABLE.to_parquet(), "lake/t/_delta_log/0.json": b"{}"})
    with pytest.raises(InputError, match="lake/t is a Delta table"):
        open_source("s3://lake/t/day=1", storage_options=s3_options)


def test_empty_keys_that_mark_folders_are_not_data(s3_options):
    s3 = fsspec.filesystem("s3", **s3_options)
    s3.mkdir("marks")
    s3.pipe_file("marks/t.parquet/day=1.csv/0.parquet", TABLE.to_parquet())
    s3.pipe_file("marks/t.csv/0.csv", TABLE.to_csv(index=False).encode())
    for key in ("t.parquet/", "t.parquet/day=1.csv/", "t.parquet/old.parquet/", "t.csv/", "t.csv"):
        s3.call_s3("put_object", Bucket="marks", Key=key, Body=b"")
    for path in ("t.parquet", "t.parquet/", "t.parquet/*", "t.parquet/**", "t.csv", "t.csv/*"):
        assert_array_equal(read(f"s3://marks/{path}", storage_options=s3_options), X)


@pytest.mark.parametrize("name", ["x.parquet", "x.npy"])
@pytest.mark.parametrize("cache", ["blockcache", "simplecache"])
def test_threads_read_through_a_cache(cache, name, site, tmp_path, monkeypatch):
    monkeypatch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)
    WRITERS[name](tmp_path / name)
    options = {cache: {"cache_storage": str(tmp_path / "cache")}, "http": {"block_size": 5000}}
    source = open_source(f"{cache}::{site.url}/{name}", storage_options=options)
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda partition: next(partition.read()).values, source.partitions)
    assert_array_equal(np.concatenate(list(found)), X)
    assert_array_equal(read(source), X)


def test_hive_keys_where_the_system_joins_paths_with_backslashes(tmp_path, monkeypatch):
    TABLE[:4].assign(year=2024, month=[1, 1, 2, 2]).to_parquet(tmp_path, partition_cols=["year", "month"])

    def walk(top, **settings):
        for folder, *rest in os.walk(top, **settings):
            yield top + folder.removeprefix(top).replace("/", "\\"), *rest

    windows = {"sep": "\\", "walk": walk, "stat": lambda path: os.stat(path.replace("\\", "/"))}
    monkeypatch.setattr(location, "os", types.SimpleNamespace(**{**vars(os), **windows}))
    carried = read_carried(open_source(tmp_path))
    assert (carried["year"], carried["month"]) == ([2024] * 4, [1, 1, 2, 2])


def test_logging_is_left_as_it_was(site, tmp_path, caplog):
    np.save(tmp_path / "x.npy", X)
    factory = logging.getLogRecordFactory()
    with caplog.at_level(logging.DEBUG):
        read(f"{site.url}/x.npy?signature=not-for-any-log")
        with contextlib.suppress(PathNotFoundError):
            open_source("memory://absent", storage_options={"username": "data", "password": "loaded the"})
        logging.getLogger("host").info("loaded the database")
    assert "x.npy?***" in caplog.text and "not-for-any-log" not in caplog.text
    assert caplog.messages[-1] == "loaded the database"
    assert logging.getLogRecordFactory() is factory
    assert not caplog.handler.filters


def test_only_secrets_are_masked_in_errors():
    location.Location("memory://x", {"username": "ware", "token": "anon", "password": "hunter-2"})
    assert scrub("a canonical warehouse refused hunter-2") == "a canonical warehouse refused ***"
