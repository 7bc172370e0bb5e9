import os
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from peakmeans.engine.opening import open_dataset
from peakmeans.errors import InputError, OutputExistsError, ReadError, WriteError
from peakmeans.features.schema import Schema
from peakmeans.methods.kmeans.method import KMeansModel
from peakmeans.outputs import labeller
from peakmeans.outputs.labels import write_labels
from peakmeans.sources import base, layout

SAMPLES = Path(__file__).parents[1] / "samples"
X = np.random.default_rng(0).random((60, 3))
X[[0, 17, 59], 1] = np.nan


def make_labeller():
    """A closure, because workers cannot import a test module."""

    def label_rows(values):
        skipped = np.isnan(values).any(1)
        return {
            "label": np.where(skipped, -1, values.argmax(1)).astype(np.int32),
            "membership": np.where(skipped[:, None], np.nan, values),
            "distance": values.max(1),
        }

    return label_rows


EXPECTED = make_labeller()(X)


def write(data, path, label_rows=None, keep=None, **options):
    label_rows = label_rows or make_labeller()

    class Scripted(KMeansModel):
        def results(self, values, wanted):
            return label_rows(values)

    data = open_dataset(data, keep=keep)
    model = Scripted(Schema(data.source.selection), np.eye(3))
    return write_labels(data, labeller.Labeller(model, data.source.dtype, tuple(EXPECTED)), path, **options)


def assert_labelled(found):
    for field, expected in EXPECTED.items():
        assert_array_equal(np.array(found[field].values.tolist()).reshape(expected.shape), expected)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(base, "SMALLEST_PARTITION_BYTES", 1)
    monkeypatch.setattr(layout, "LARGEST_PARTITION_BYTES", 64)
    monkeypatch.setattr(labeller, "LARGEST_RESULT_BYTES", 100)


def raster():
    coords = {"y": np.arange(6.0), "x": list("abcdefghij"), "spatial_ref": ((), 0, {"crs_wkt": "somewhere"})}
    coords["lat"] = ("y", "x"), np.arange(60.0).reshape(6, 10)
    attrs = {"grid_mapping": "spatial_ref", "transform": np.arange(6.0), "units": "1"}
    return xr.DataArray(X.T.reshape(3, 6, 10), coords, ("band", "y", "x"), attrs=attrs).chunk(y=4, x=(3, 2, 5))


def table():
    columns = {"id": [f"n{i}" for i in range(60)], "label": np.arange(60), "day": pd.Timestamp("2024-05-06")}
    return pd.DataFrame(X, columns=list("abc")).assign(**columns)


@settings(derandomize=True, deadline=None, max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_zarr_holds_every_row_whatever_its_chunks_or_shards(tmp_path, data):
    source, shape = data.draw(st.sampled_from([(da.from_array(X, ((7, 30, 1, 22), 3)), (60,)), (raster(), (6, 10))]))
    chunks = [data.draw(st.integers(length // 3, length + 3)) for length in shape]
    shards = data.draw(st.sampled_from([None, [2 * side for side in chunks]]))
    write(source, tmp_path / "out.zarr", chunks=chunks, shards=shards, overwrite=True)
    assert_labelled(xr.open_zarr(tmp_path / "out.zarr", chunks=None))
    assert zarr.open_array(tmp_path / "out.zarr/label").chunks == tuple(chunks)


@pytest.mark.filterwarnings("error")
def test_a_raster_keeps_its_grid_and_crs(tmp_path):
    written = write(raster(), tmp_path / "out")
    assert (written.format, written.n_rows, written.n_skipped) == ("zarr", 60, 3)
    assert_array_equal(written.cluster_sizes, np.bincount(EXPECTED["label"] + 1)[1:])
    found = xr.open_zarr(tmp_path / "out")
    assert_labelled(found)
    assert (found.label.dtype, found.membership.dims) == (np.int32, ("y", "x", "cluster"))
    xr.testing.assert_identical(found.label.coords.to_dataset(), raster().coords.to_dataset())
    assert found.distance.attrs == {"grid_mapping": "spatial_ref", "transform": list(range(6))}
    assert not [path for path in (tmp_path / "out").iterdir() if path.name.startswith("_")]


def test_a_raster_as_parquet_has_its_coordinates(tmp_path):
    write(raster(), tmp_path / "out.parquet")
    assert_labelled(pd.read_parquet(tmp_path / "out.parquet").sort_values(["y", "x"]))


@pytest.mark.parametrize("name", ["out", "out.zarr"])
def test_each_row_keeps_its_own_columns(tmp_path, name):
    options = {"chunks": 13} if name.endswith(".zarr") else {}
    write(dd.from_pandas(table(), npartitions=12), tmp_path / name, keep=["label", "day"], **options)
    found = xr.open_zarr(tmp_path / name) if options else pd.read_parquet(tmp_path / name)
    assert_labelled(found)
    assert_array_equal(found["id"], table().id)
    assert_array_equal(found["input_label"], table().label)
    assert str(found["day"].values[0]).startswith("2024-05-06")


@pytest.mark.parametrize(("data", "key"), [(X, "row"), (table().rename(columns={"label": "row_id"}), "row_id")])
def test_a_folder_for_each_label(tmp_path, data, key):
    write(data, tmp_path / "out", partition_by_label=True)
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", "label=-1", "label=0", "label=1", "label=2"]
    assert os.listdir(tmp_path / "out/label=1") == ["part-00000.parquet"]
    assert pd.read_parquet(tmp_path / "out/label=1")[key].is_monotonic_increasing
    assert_labelled(pd.read_parquet(tmp_path / "out").sort_values(key))


@pytest.mark.parametrize("name", ["out.zarr", "out.parquet"])
def test_memberships_are_made_in_bounded_pieces_and_a_repeated_visit_changes_nothing(tmp_path, name):
    sizes = []

    def label_rows(values):
        sizes.append(len(values))
        if len(sizes) == 4:
            raise ReadError("a passing fault")
        return make_labeller()(values)

    assert write(X, tmp_path / name, label_rows).n_skipped == 3
    assert max(sizes) <= 4
    assert_labelled((xr.open_zarr if name.endswith("zarr") else pd.read_parquet)(tmp_path / name))


def test_workers_write_shared_shards_and_folders(tmp_path, cluster):
    write(raster(), tmp_path / "out.zarr", chunks=2, shards=(6, 4))
    assert_labelled(xr.open_zarr(tmp_path / "out.zarr"))
    write(da.from_array(X, 9), tmp_path / "out", partition_by_label=True)
    assert_labelled(pd.read_parquet(tmp_path / "out").sort_values("row"))
    with pytest.raises(WriteError, match="A worker cannot see"):
        write(raster(), "memory://only/here.zarr")


@pytest.mark.parametrize("name", ["out.zarr", "out.parquet"])
def test_a_failure_leaves_nothing_even_from_a_slower_task(tmp_path, name):

    def label_rows(values):
        if np.array_equal(values[0], X[1]):
            time.sleep(0.3)
            return make_labeller()(values)
        time.sleep(0.1)
        raise InputError("a bad row")

    with pytest.raises(InputError, match="a bad row"):
        write(da.from_array(X, 30), tmp_path / name, label_rows)
    time.sleep(0.3)
    assert not os.listdir(tmp_path)


def test_what_may_be_replaced(tmp_path):
    zarr.create_array(tmp_path / "in.zarr", data=X)
    table().to_parquet(tmp_path / "in.parquet")
    raster().drop_attrs().to_dataset(name="v").drop_vars("x").chunk(-1).to_zarr(
        tmp_path / "scene.zarr", consolidated=False
    )
    own_inputs = [
        ("in.zarr", tmp_path / "in.zarr"),
        ("in.zarr", zarr.open_array(tmp_path / "in.zarr")),
        ("in.zarr", da.from_zarr(tmp_path / "in.zarr") * 2),
        ("in.parquet", tmp_path / "*.parquet"),
        ("in.parquet", dd.read_parquet(tmp_path / "in.parquet")[["a", "b", "c"]]),
        ("scene.zarr", xr.open_zarr(tmp_path / "scene.zarr", consolidated=False).v + 1),
        ("scene.zarr", xr.open_zarr(tmp_path / "scene.zarr", consolidated=False, chunks=None).v),
    ]
    for name, data in own_inputs:
        with pytest.raises(InputError, match="would touch the input"):
            write(data, tmp_path / name, overwrite=True)

    write(X, tmp_path / "out")
    with pytest.raises(OutputExistsError):
        write(X, tmp_path / "out")
    write(X, tmp_path / "out", format="parquet", overwrite=True)
    assert_labelled(pd.read_parquet(tmp_path / "out"))

    (tmp_path / "thesis").mkdir()
    (tmp_path / "thesis/draft.tex").touch()
    with pytest.raises(OutputExistsError, match="holds draft"):
        write(X, tmp_path / "thesis", overwrite=True)


@pytest.mark.parametrize(
    ("data", "name", "options", "message"),
    [
        (X, "out.xlsx", {}, "End the name"),
        (X, "out", {"format": "hdf5"}, "'zarr' or 'parquet'"),
        (X, "out.zarr", {"partition_by_label": True}, "needs a Parquet"),
        (X, "out.parquet", {"chunks": 5}, "need a Zarr"),
        (X, "out.zarr", {"chunks": 0}, "positive whole"),
        (X, "out.zarr", {"chunks": 4, "shards": 6}, "multiples"),
        (
            table().drop(columns="label").assign(id=pd.array([None, *range(59)])),
            "out.zarr",
            {},
            "'id' has nulls",
        ),
    ],
)
def test_mistakes_write_nothing(tmp_path, data, name, options, message):
    with pytest.raises(InputError, match=message):
        write(data, tmp_path / name, **options)
    assert not os.listdir(tmp_path)


def test_the_layout_is_still_that_of_the_saved_version_1(tmp_path):
    data = table()[:4].drop(columns="label")
    for name in ("labels_v1.zarr", "labels_v1.parquet"):
        write(data, tmp_path / name, **({"chunks": 4} if name.endswith("zarr") else {}))
    saved = xr.open_zarr(SAMPLES / "labels_v1.zarr").load()
    xr.testing.assert_identical(xr.open_zarr(tmp_path / "labels_v1.zarr"), saved)
    assert saved.attrs == {"peakmeans_labels": 1}
    now, saved = (pq.read_table(folder / "labels_v1.parquet") for folder in (tmp_path, SAMPLES))
    pd.testing.assert_frame_equal(now.to_pandas(), saved.to_pandas())
    assert now.schema.metadata == saved.schema.metadata == {b"peakmeans_labels": b"1"}
