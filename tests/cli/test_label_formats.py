import os
import shutil

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import peakmeans as pm

IMAGE = xr.DataArray(np.random.default_rng(0).normal(size=(2, 20, 30)), dims=["band", "y", "x"], name="a")


@pytest.mark.parametrize(("format", "name"), [("csv", "labels.csv"), ("netcdf", "labels.nc")])
def test_a_result_folder_with_a_single_file_can_be_replaced(cli, customers, format, name):
    assert (
        cli(f"fit customers.parquet -k 3 --out out --format {format} --json").json["outputs"]["labels"].endswith(name)
    )
    assert cli("fit customers.parquet -k 3 --out out --overwrite").status == 0
    assert sorted(os.listdir("out")) == ["labels.parquet", "model.pkm", "summary.json"]


def test_a_copy_of_the_labels_keeps_the_folder_from_being_replaced(cli, customers):
    cli("fit customers.parquet -k 3 --out out --format netcdf")
    shutil.copy("out/labels.nc", "out/labels_first.nc")
    assert "holds labels_first.nc" in cli("fit customers.parquet -k 3 --out out --overwrite").err


def test_netcdf_files_give_netcdf_and_an_opened_array_zarr(cli):
    os.mkdir("in")
    IMAGE.assign_coords(mask=IMAGE[0] > 0).to_netcdf("in/a.nc", engine="h5netcdf")
    assert cli("fit in -k 3 --mask mask --out out").status == 0
    assert_array_equal(xr.load_dataset("out/labels.nc").label.notnull(), IMAGE[0] > 0)
    with xr.open_dataset("in/a.nc", engine="h5netcdf") as opened:
        assert pm.KMeans(2).fit(IMAGE).write(opened.a, "labels").format == "zarr"


def test_smooth_reaches_the_labels(cli):
    IMAGE.to_zarr("in.zarr", consolidated=False)
    assert cli("fit in.zarr -k 3 --method fcm --smooth 2 --out out").status == 0
    assert cli("predict out in.zarr --smooth 2 --out again.nc").status == 0
    expected = pm.load("out/model.pkm").predict(IMAGE, smooth=2)
    for path in ("out/labels.zarr", "again.nc"):
        assert_array_equal(xr.load_dataset(path).label, expected)


def test_smoothing_a_table_is_refused_before_the_fit(cli, customers, monkeypatch):
    monkeypatch.setattr(pm.KMeans, "fit", lambda *_: pytest.fail("It began to fit."))
    ending = cli("fit customers.parquet -k 3 --smooth 1 --out out")
    assert ending.status and "--smooth needs one grid" in ending.err


def test_nearest_reaches_the_labels(cli):
    IMAGE.to_zarr("in.zarr", consolidated=False)
    assert cli("fit in.zarr -k 3 --nearest 2 --out out").status == 0
    assert cli("predict out in.zarr --nearest 2 --out again.nc").status == 0
    expected, _ = pm.load("out/model.pkm").nearest(IMAGE, 2)
    for path in ("out/labels.zarr", "again.nc"):
        assert_array_equal(xr.load_dataset(path).nearest_label.transpose(..., "rank"), expected)


@pytest.mark.parametrize("command", ["fit -k 3", "sweep -k 3..6"])
def test_too_many_nearest_centres_are_refused_before_the_fit(cli, customers, monkeypatch, command):
    monkeypatch.setattr("peakmeans.estimators.base.fit", lambda *_: pytest.fail("It began to fit."))
    ending = cli(f"{command} customers.parquet --nearest 4 --out out")
    assert ending.status and "--nearest counts centres: a whole number from 1 to 3" in ending.err
