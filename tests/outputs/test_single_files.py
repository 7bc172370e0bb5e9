import csv
import datetime
import decimal
import os

import dask.array as da
import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError, WriteError
from peakmeans.outputs import ownership, staging
from peakmeans.sources import base
from peakmeans.sources.storage.location import Location

X = np.random.default_rng(0).normal(size=(300, 2))
X[7] = np.nan
FRAME = pd.DataFrame(X, columns=["a", "b"])


@pytest.fixture(scope="module")
def model():
    return pm.FuzzyCMeans(3, random_state=0).fit(FRAME)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(base, "SMALLEST_PARTITION_BYTES", 1)
    monkeypatch.setattr(base, "PREFERRED_PARTITIONS", 12)


def carrying(**columns):
    n = len(next(iter(columns.values())))
    return pm.open_dataset(pa.table({"a": X[:n, 0], "b": X[:n, 1], **columns}), keep=list(columns))


def cells(path):
    with open(path, newline="", encoding="utf-8") as file:
        return {column[0]: list(column[1:]) for column in zip(*csv.reader(file), strict=True)}


def test_csv_is_one_file_in_order_with_a_column_for_each_membership(tmp_path, model):
    frame = FRAME.assign(id=[f"{n:04}" for n in range(300)], membership_1="mine")
    model.write(pm.open_dataset(frame, keep=["membership_1"]), tmp_path / "out.csv", memberships=True)
    found = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert found.id.tolist() == frame.id.tolist() and set(found.input_membership_1) == {"mine"}
    assert_array_equal(found.label, model.labels_)
    assert_array_equal(found[[f"membership_{n}" for n in range(3)]], model.predict_proba(FRAME))
    assert cells(tmp_path / "out.csv")["membership_0"][7] == ""


def test_csv_keeps_text_and_disarms_formulas(tmp_path, model):
    safe, risky = (
        ["007", 'a,"b"\r\nc', " é ", "-1.50", "+44", "NA", ""],
        ["=1+1", " @a", "-1+2", "+a", "\tx", "\n=a", "-1\n"],
    )
    text = pa.array(safe + risky)
    model.write(carrying(**{"=x": text, "kind": text.dictionary_encode()}), tmp_path / "out.csv")
    found = cells(tmp_path / "out.csv")
    assert found["'=x"] == found["kind"] == safe + [f"'{cell}" for cell in risky]


def test_csv_keeps_other_types(tmp_path, model):
    columns = {
        "big": [2**63 - 1, None],
        "price": [decimal.Decimal("-1.10"), None],
        "day": [datetime.date(2020, 1, 2), None],
        "wait": [datetime.timedelta(hours=1), None],
    }
    model.write(carrying(**columns), tmp_path / "out.csv")
    found = cells(tmp_path / "out.csv")
    assert [found[name] for name in columns] == [
        [c, ""] for c in (str(2**63 - 1), "-1.10", "2020-01-02", "0 days 01:00:00")
    ]


@pytest.mark.parametrize("column", [[[1], [2]], [b"\xff", b"a"]])
def test_a_column_that_is_not_text_is_named(tmp_path, model, column):
    with pytest.raises(InputError, match=r"'odd'.*Write Parquet"):
        model.write(carrying(odd=column), tmp_path / "out.csv")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("name", ["out.csv", "out.nc"])
@pytest.mark.parametrize("remote", [False, True])
def test_only_our_own_file_is_replaced(tmp_path, model, name, remote):
    url = f"memory:/{tmp_path}/{name}" if remote else str(tmp_path / name)
    fs, path = fsspec.url_to_fs(url)
    model.write(FRAME, url)
    before = fs.cat_file(path)
    model.write(FRAME, url, overwrite=True, distances=True)
    assert fs.cat_file(path) != before
    assert not [found for found in fs.find(os.path.dirname(path)) if "partial" in found]
    fs.pipe_file(path, b"label\n1\n")
    with pytest.raises(OutputExistsError, match="no labels file"):
        model.write(FRAME, url, overwrite=True)


def test_netcdf_that_gained_a_variable_is_kept(tmp_path, model):
    model.write(FRAME, tmp_path / "out.nc")
    xr.Dataset({"mine": ("row", X[:, 0])}).to_netcdf(tmp_path / "out.nc", mode="a", engine="h5netcdf")
    with pytest.raises(OutputExistsError):
        model.write(FRAME, tmp_path / "out.nc", overwrite=True)


def test_netcdf_carries_columns(tmp_path, model):
    model.write(carrying(**{"a/b": ["é", ""], "flag": [True, False], "row": [5, 6]}), tmp_path / "out.nc")
    found = xr.load_dataset(tmp_path / "out.nc")
    assert [found[name].values.tolist() for name in ("a_b", "flag", "input_row")] == [["é", ""], [True, False], [5, 6]]


def test_netcdf_keeps_the_coordinates_of_a_cube(tmp_path, cluster):
    values = da.from_array(X.reshape(3, 10, 10, 2), chunks=((2, 1), (3, 7), (4, 1, 5), 2))
    coords = {"time": pd.date_range("2020", periods=3), "lat": (("y", "x"), np.eye(10), {"about": {"a": None}})}
    cube = xr.DataArray(values, coords, ["time", "y", "x", "band"])
    fitted = pm.FuzzyCMeans(3, random_state=0).fit(cube)
    fitted.write(cube, tmp_path / "out.nc", memberships=True)
    found = xr.load_dataset(tmp_path / "out.nc")
    xr.testing.assert_equal(found.label.fillna(-1), fitted.labels_)
    xr.testing.assert_equal(found.membership, fitted.predict_proba(cube).transpose("cluster", ...))


def test_gdal_finds_the_georeference_and_nodata(tmp_path):
    pytest.importorskip("rioxarray")
    import rasterio

    coords = {"y": 500 - 30.0 * np.arange(15), "x": 30.0 * np.arange(20)}
    image = xr.DataArray(X.reshape(15, 20, 2), coords, ["y", "x", "band"]).rio.write_crs(32617)
    image = image.rio.write_coordinate_system()
    fitted = pm.KMeans(3, random_state=0).fit(image)
    fitted.write(image, tmp_path / "out.nc")
    fitted.labels_.rio.to_raster(tmp_path / "out.tif")
    for name in ("out.nc", "out.tif"):
        with rasterio.open(tmp_path / name) as file:
            assert (file.crs.to_epsg(), file.transform, file.nodata) == (32617, image.rio.transform(), -1)
            assert_array_equal(file.read(1), fitted.labels_)


@pytest.mark.parametrize("remote", [False, True])
def test_companions_appear_together_or_not_at_all(tmp_path, monkeypatch, remote):
    target = Location(f"memory:/{tmp_path}/map.nc" if remote else tmp_path / "map.nc")
    monkeypatch.setattr(
        ownership, "_field_in", lambda file: file.fs.cat_file(file.path).decode().partition(":")[0] or None
    )

    def write(run, *fields):
        with staging.staged_with_companions(target, "labels", overwrite=True) as (stage, _):
            stage.fs.pipe_file(stage.path, f"label:{run}".encode())
            for field in fields:
                stage.fs.pipe_file(ownership.companion(stage, field).path, f"{field}:{run}".encode())

    def held():
        return sorted(target.fs.cat_file(path).decode() for path in target.fs.find(os.path.dirname(target.path)))

    def failing(stage, place, *args, publish=staging._publish, **options):
        if place.path == target.path:
            raise OSError("full")
        publish(stage, place, *args, **options)

    write(1, "membership")
    with monkeypatch.context() as patch, pytest.raises(WriteError, match="full"):
        patch.setattr(staging, "_publish", failing)
        write(2, "membership", "distance")
    assert held() == ["label:1", "membership:1"]
    target.fs.pipe_file(ownership.companion(target, "distance").path, b":mine")
    with pytest.raises(OutputExistsError, match="map_distance"):
        write(3, "distance")
    write(4)
    assert held() == [":mine", "label:4"]
