"""Masked rows are skipped, and a model remembers its mask."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import InputError
from peakmeans.sources import masks

rng = np.random.default_rng(0)
VALUES = rng.normal(size=(6, 7, 8)) + 9 * rng.integers(3, size=(6, 7, 8))
KEEP = rng.random(VALUES.shape) < 0.7
COORDS = {"z": np.arange(6.0), "y": np.arange(7.0), "x": np.arange(8.0)}
VOLUME, MASK = (xr.DataArray(values, COORDS, name=name) for values, name in ((VALUES, "t1"), (KEEP, "brain")))


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(name, values):
    np.save(name, values) if name.endswith(".npy") else values.to_zarr(name, consolidated=False)
    return name


def group():
    root = zarr.open_group("plain.zarr")
    root.create_array("t1", data=VALUES)
    root.create_array("brain", data=KEEP)
    return "plain.zarr"


def table():
    return pd.DataFrame({"t1": VALUES.ravel(), "brain": KEEP.ravel().astype(int)})


CELLS = {"feature_dim": ()}
CASES = {
    "array": lambda: (VALUES, KEEP, CELLS),
    "numbers with gaps": lambda: (VALUES, np.where(KEEP, 0.5, np.nan), CELLS),
    "Dask": lambda: (da.from_array(VALUES, 4), da.from_array(KEEP, 3), CELLS),
    "path": lambda: (saved("t1.npy", VALUES), saved("brain.npy", KEEP), CELLS),
    "in another order": lambda: (VOLUME, MASK.T[::-1], CELLS),
    "path in another order": lambda: (VOLUME, saved("m.zarr", MASK.T[::-1]), CELLS),
    "variable": lambda: (xr.merge([VOLUME, MASK]), "brain", CELLS),
    "stored variable": lambda: (saved("both.zarr", xr.merge([VOLUME, MASK])), "brain", CELLS),
    "neighbour": lambda: (group(), "brain", CELLS | {"variable": "t1"}),
    "column": lambda: (table(), "brain", {}),
    "stored column": lambda: (table().to_csv("t.csv", index=False) or "t.csv", "brain", {}),
    "series": lambda: (table()[["t1"]], table().brain[::-1], {}),
}


def expected(model):
    return np.where(KEEP, abs(VALUES[..., None] - model.cluster_centers_[:, 0]).argmin(-1), -1).ravel()


def fit(X, **options):
    return pm.KMeans(3, init=[[0], [9], [18]]).fit(pm.open_dataset(X, **options))


@pytest.mark.parametrize("case", CASES)
def test_a_mask_skips_rows_and_is_remembered(case):
    X, mask, options = CASES[case]()
    model = fit(X, mask=mask, **options)
    np.testing.assert_allclose(model.cluster_centers_, fit(VALUES[KEEP][:, None]).cluster_centers_)
    model.save("model.pkm")
    for labels in (model.labels_, pm.load("model.pkm").predict(X)):
        np.testing.assert_array_equal(np.ravel(np.asarray(labels)), expected(model))


def test_a_remembered_mask_goes_by_coordinate_and_can_be_lifted():
    model = fit(VOLUME, mask=MASK, **CELLS)
    window = {"x": slice(5, 1, -1)}
    xr.testing.assert_equal(model.predict(VOLUME[window].T), model.labels_[window].T)
    assert model.predict(pm.open_dataset(VOLUME, mask=True, **CELLS)).min() == 0
    with pytest.warns(pm.DataWarning, match="another grid"):
        assert model.predict(VOLUME.assign_coords(x=VOLUME.x + 100)).min() == 0


def test_a_mask_of_rows_is_not_put_on_other_rows():
    rows = VALUES.reshape(-1, 1)
    assert fit(rows, mask=KEEP.ravel()).predict(rows[::-1]).min() == 0


def test_a_large_mask_is_remembered_by_path_or_asked_for(monkeypatch):
    monkeypatch.setattr(masks, "MOST_HELD_CELLS", 10)
    X = saved("t1.npy", VALUES)
    model = fit(X, mask=saved("brain.npy", KEEP), **CELLS)
    np.testing.assert_array_equal(np.asarray(model.predict(X)).ravel(), expected(model))
    with pytest.raises(InputError, match="again with `mask`"):
        fit(X, mask=da.from_array(KEEP), **CELLS).predict(X)


@pytest.mark.parametrize(
    ("mask", "message"),
    [("brian", "'brian' is no column"), (KEEP[0], "shape"), (KEEP & False, "no row"), (KEEP.astype(str), "True")],
)
def test_a_bad_mask_is_named(mask, message):
    with pytest.raises(pm.PeakmeansError, match=message):
        pm.open_dataset(VALUES, mask=mask, **CELLS)


def test_the_command_line_takes_a_mask_and_no_feature_dimension():
    X, mask = saved("t1.npy", VALUES), saved("brain.npy", KEEP)
    assert run(["fit", X, "-k3", "--feature-dim=none", f"--mask={mask}", "--format=zarr", "--out=result"]) == 0
    np.testing.assert_array_equal(zarr.open_group("result/labels.zarr")["label"][:] >= 0, KEEP)
