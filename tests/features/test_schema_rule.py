"""For any input and options, a model labels the bare input as it labelled the opened one."""

import json
import os
import zlib
from collections.abc import Callable
from typing import NamedTuple

import anndata
import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pytest
import rasterio
import scipy.sparse
import xarray as xr
import zarr

import peakmeans as pm
from peakmeans.cli.app import run

pytestmark = pytest.mark.filterwarnings("ignore::peakmeans.errors.DataWarning")

NAMES, NUMBERS, GRID = ["a", "b", "c", "d"], [0, 1, 2, 3], (10, 12)
NODATA = -999.0


def frame(values):
    return pd.DataFrame(values, columns=NAMES)


def bands(values):
    """Nothing but `feature_dim` tells which dimension holds the features."""
    return xr.DataArray(values.T.reshape(4, *GRID), dims=("p", "q", "r"), name="cube")


def variables(values):
    return xr.Dataset({name: (("y", "x"), values[:, i].reshape(GRID)) for i, name in enumerate(NAMES)})


def two_cubes(values):
    return xr.Dataset({"cube": bands(values), "other": -bands(values)}, {"p": NAMES})


def group(values, name="cells.zarr", **others):
    root = zarr.open_group(name, mode="w")
    for path, array in {"obsm/pca": values, **others}.items():
        root.create_array(path, data=array)
    return name


def hdf5(values, path):
    with h5py.File(path, "w") as file:
        file["obsm/pca"], file["X"] = values, -values


def geotiff(values, path, names=None):
    transform = rasterio.Affine(30, 0, 0, 0, -30, 0)
    with rasterio.open(path, "w", "GTiff", *GRID[::-1], 4, transform=transform, dtype=values.dtype) as file:
        file.write(bands(values).values)
        file.descriptions = names or file.descriptions


def stored(name, write):
    def make(values):
        write(values, name)
        return name

    return make


class Kind(NamedTuple):
    #: From rows × 4 values to an object, or to the name of a file that it wrote.
    make: Callable
    #: What `columns` calls the four features; None if it cannot choose among them.
    columns: list | None
    #: The options without which it cannot be read.
    needs: tuple = ()
    is_table: bool = False


CUBE = (("variable", "cube"), ("feature_dim", "p"))
PARQUET = stored("x.parquet", lambda v, path: frame(v).to_parquet(path, row_group_size=50))
NPY = stored("x.npy", lambda v, path: np.save(path, v))
KINDS = {
    "array": Kind(np.array, NUMBERS),
    "lists": Kind(np.ndarray.tolist, NUMBERS),
    "masked array": Kind(np.ma.masked_invalid, NUMBERS),
    "array, features first": Kind(lambda v: bands(v).values, NUMBERS, (("feature_dim", 0),)),
    "transposed array": Kind(np.transpose, NUMBERS, (("feature_dim", 0),)),
    "memory map": Kind(lambda v: np.load(NPY(v), mmap_mode="r"), NUMBERS),
    "sparse matrix": Kind(scipy.sparse.csr_array, NUMBERS),
    "Dask array": Kind(lambda v: da.from_array(v, chunks=(50, 2)), NUMBERS),
    ".npy": Kind(NPY, NUMBERS),
    "Zarr": Kind(stored("x.zarr", lambda v, path: zarr.create_array(path, data=v, overwrite=True)), NUMBERS),
    "Zarr object": Kind(lambda v: zarr.create_array({}, data=v, chunks=(50, 2)), NUMBERS),
    "Zarr group": Kind(lambda v: group(v, X=-v), NUMBERS, (("variable", "obsm/pca"),)),
    "frame": Kind(frame, NAMES, is_table=True),
    "frame of numbered columns": Kind(lambda v: pd.DataFrame(v, columns=[3, 1, 0, 7]), [3, 1, 0, 7], is_table=True),
    "Dask frame": Kind(lambda v: dd.from_pandas(frame(v), 2), NAMES, is_table=True),
    "Arrow table": Kind(lambda v: pa.table(frame(v)), NAMES, is_table=True),
    "Arrow vectors": Kind(lambda v: pa.table({"v": list(v), "n": v[:, 0]}), None, (("columns", ["v"]),)),
    "Arrow dataset": Kind(lambda v: pyarrow.dataset.dataset(PARQUET(v)), NAMES, is_table=True),
    "Parquet": Kind(PARQUET, NAMES, is_table=True),
    "CSV": Kind(stored("x.csv", lambda v, path: frame(v).to_csv(path, index=False)), NAMES, is_table=True),
    "DataArray": Kind(bands, NUMBERS, CUBE[1:]),
    "DataArray of named bands": Kind(lambda v: two_cubes(v).cube, NAMES, CUBE[1:]),
    "DataArray of numbered bands": Kind(lambda v: bands(v).assign_coords(p=[1, 2, 3, 4]), [1, 2, 3, 4], CUBE[1:]),
    "GeoTIFF": Kind(stored("x.tif", geotiff), [1, 2, 3, 4]),
    "GeoTIFF of described bands": Kind(stored("x.tif", lambda v, path: geotiff(v, path, NAMES)), NAMES),
    "Dataset of features": Kind(variables, NAMES),
    "Dataset of cubes": Kind(two_cubes, NAMES, CUBE),
    "xarray store of features": Kind(stored("f.zarr", lambda v, path: variables(v).to_zarr(path, mode="w")), NAMES),
    "NetCDF": Kind(stored("c.nc", lambda v, path: two_cubes(v).to_netcdf(path)), NAMES, CUBE),
    "HDF5": Kind(stored("x.h5", hdf5), NUMBERS, (("variable", "obsm/pca"),)),
    "AnnData": Kind(lambda v: anndata.AnnData(frame(v).rename(str)), NAMES),
    ".h5ad": Kind(stored("x.h5ad", lambda v, path: anndata.AnnData(frame(v).rename(str)).write_h5ad(path)), NAMES),
    "xarray store of cubes": Kind(stored("c.zarr", lambda v, path: two_cubes(v).to_zarr(path, mode="w")), NAMES, CUBE),
}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def draw_values(rng):
    values = (rng.normal(size=(120, 4)) + 6 * rng.integers(3, size=(120, 4))).round(2)
    values[rng.choice(120, 12, replace=False), np.arange(12) % 4] = NODATA
    return values


def flat(labels):
    return np.asarray(labels).ravel()


def written(path):
    return flat(zarr.open_group(path, mode="r")["label"][:])


def nearest(rows, centers, nodata=None):
    labels = ((rows[:, None] - centers) ** 2).sum(axis=2).argmin(axis=1)
    return np.where((rows == nodata).any(axis=1), -1, labels)


def arguments(options):
    for name, value in options.items():
        yield f"--{name.replace('_', '-')}={json.dumps(value) if isinstance(value, list) else value}"


@pytest.mark.parametrize("n_chosen", [None, 2, 4])
@pytest.mark.parametrize("name", KINDS)
def test_the_bare_input_gets_the_labels_of_the_fit(name, n_chosen):
    kind, rng = KINDS[name], np.random.default_rng([zlib.crc32(name.encode()), n_chosen or 0])
    values, options, used = draw_values(rng), dict(kind.needs), NUMBERS
    if n_chosen and kind.columns:
        used = rng.permutation(4)[:n_chosen]
        options["columns"] = [kind.columns[i] for i in used]
    elif kind.is_table:
        used = NUMBERS[:3]
        options["keep"] = [kind.columns[3]]
    if n_chosen != 4 or rng.integers(2):
        options["nodata"] = NODATA
    if n_chosen == 2 and kind.is_table:
        unused = np.setdiff1d(NUMBERS, used)[0]
        values[:, unused] = rng.integers(3, size=120)
        options["weights"] = str(kind.columns[unused])
    X = kind.make(values)
    estimator = (pm.KMeans, pm.FuzzyCMeans)[rng.integers(2)]
    model = estimator(3, init="k-means++", max_iter=5, random_state=0).fit(pm.open_dataset(X, **options))
    labels = nearest(values[:, used], model.cluster_centers_, options.get("nodata"))
    model.save("model.pkm")
    loaded = pm.load("model.pkm")
    loaded.write(X, "labels.zarr")
    found = [model.labels_, model.predict(X), loaded.predict(X), loaded.predict(pm.open_dataset(X, **options))]
    np.testing.assert_array_equal([*map(flat, found), written("labels.zarr")], [labels] * 5)
    assert all(os.path.exists(f"labels.zarr/{column}") for column in options.get("keep", ()))

    # Options given anew win, and the others are still remembered.
    other = float(values[0, used[0]])
    anew = pm.open_dataset(X, **dict(kind.needs), nodata=other)
    np.testing.assert_array_equal(flat(loaded.predict(anew)), nearest(values[:, used], model.cluster_centers_, other))
    if n_chosen == 2 and kind.columns:
        rest = np.setdiff1d(NUMBERS, used)
        anew = pm.open_dataset(X, **dict(kind.needs), columns=[kind.columns[i] for i in rest])
        expected = nearest(values[:, rest], model.cluster_centers_, NODATA)
        np.testing.assert_array_equal(flat(loaded.predict(anew)), expected)

    # What does not apply to a plain array of just the features is no error.
    if n_chosen != 4 or loaded.model_.schema.selection.names:
        np.testing.assert_array_equal(loaded.predict(values[:, used]), labels)

    if isinstance(X, str):
        assert run(["fit", X, "-k3", "--format=zarr", "--out=result", *arguments(options)]) == 0
        for source, expected in (("model.pkm", labels), ("result", written("result/labels.zarr"))):
            assert run(["predict", source, X, "--out=again.zarr", "--overwrite"]) == 0
            np.testing.assert_array_equal(written("again.zarr"), expected)


def test_the_only_array_of_a_group_is_found_again_once_it_has_company():
    values = draw_values(np.random.default_rng(0))
    model = pm.KMeans(3, random_state=0).fit(group(values))
    np.testing.assert_array_equal(model.predict(group(values, "later.zarr", X=-values)), model.labels_)


@pytest.mark.parametrize("name", [name for name, kind in KINDS.items() if kind.columns == NAMES])
def test_named_features_are_found_in_every_other_kind_of_input(name):
    values, kind = draw_values(np.random.default_rng(0)), KINDS[name]
    data = pm.open_dataset(kind.make(values), **dict(kind.needs), columns=["c", "a"], nodata=NODATA)
    model = pm.KMeans(3, random_state=0).fit(data)
    for X in (frame(values), variables(values), two_cubes(values).cube.rename(p="band")):
        np.testing.assert_array_equal(
            flat(model.predict(X)), nearest(values[:, [2, 0]], model.cluster_centers_, NODATA)
        )
