"""The result depends on the rows alone, and what is written is what is predicted."""

import itertools
import tempfile
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import xarray as xr
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.sources import base, layout

N = 120
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3)) + 2.5 * RNG.integers(3, size=(N, 1))
X[[0, 50, 51], [0, 1, 2]] = np.nan
FRAME = pd.DataFrame(X, columns=list("abc")).assign(id=np.arange(N))
CUBE = xr.DataArray(X.T.reshape(3, 10, 12), dims=("band", "y", "x"), name="v")


def as_zarr(path, draw):
    chunks = draw(st.integers(15, N)), draw(st.integers(1, 3))
    zarr.create_array(path, data=X, chunks=chunks, shards=draw(st.sampled_from([None, (2 * chunks[0], chunks[1])])))
    return path


def as_raster(path, draw):
    chunks = {dim: draw(st.integers(size // 3, size)) for dim, size in CUBE.sizes.items()}
    CUBE.chunk(chunks).to_zarr(path, consolidated=False)
    return path


def as_files(path, draw, table=None):
    table = pa.table(FRAME) if table is None else table
    path.mkdir()
    ends = [0, *sorted(draw(st.lists(st.integers(0, N), max_size=11))), N]
    for number, (start, stop) in enumerate(itertools.pairwise(ends)):
        pq.write_table(table[start:stop], path / f"{number}.parquet", row_group_size=draw(st.integers(5, N)))
    return path


def as_csv(path, draw):
    FRAME.to_csv(path.with_suffix(".csv"), index=False, **draw(st.sampled_from([{}, {"sep": ";", "decimal": ","}])))
    return path.with_suffix(".csv")


CONTAINERS = {
    "zarr": as_zarr,
    "raster": as_raster,
    "parquet": as_files,
    "vectors": lambda path, draw: as_files(path, draw, pa.table({"v": list(X)})),
    "csv": as_csv,
    "sparse": lambda path, draw: scipy.sparse.csr_array(X),
    "dask array": lambda path, draw: da.from_array(X, (draw(st.integers(10, N)), 2)),
    "dask frame": lambda path, draw: dd.from_pandas(FRAME, npartitions=draw(st.integers(1, 6))),
}


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(base, "SMALLEST_PARTITION_BYTES", 1)
    monkeypatch.setattr(layout, "LARGEST_PARTITION_BYTES", 512)


@pytest.mark.parametrize("container", CONTAINERS)
@settings(derandomize=True, deadline=None, max_examples=3, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_the_container_and_its_cuts_change_nothing(container, data):
    estimator = data.draw(st.sampled_from([pm.KMeans, pm.FuzzyCMeans]))
    expected = estimator(3, random_state=0).fit(X)
    with tempfile.TemporaryDirectory() as folder:
        source = CONTAINERS[container](Path(folder) / "in", data.draw)
        model = estimator(3, random_state=0).fit(source)
        assert model.n_skipped_ == 3
        assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-6)
        assert_array_equal(np.ravel(np.asarray(model.predict(source))), expected.labels_)

        side = data.draw(st.integers(5, 11) if container == "raster" else st.integers(30, N))
        shards = data.draw(st.sampled_from([None, 2 * side]))
        model.write(source, f"{folder}/out.zarr", chunks=side, shards=shards)
        assert_array_equal(zarr.open_array(f"{folder}/out.zarr/label")[:].ravel(), expected.labels_)


def test_written_memberships_and_distances_are_the_models(tmp_path):
    model = pm.FuzzyCMeans(3, random_state=0).fit(FRAME)
    model.write(FRAME, tmp_path / "out", memberships=True, distances=True)
    found = pd.read_parquet(tmp_path / "out")
    assert_allclose(np.stack(found.membership), model.predict_proba(FRAME))
    assert_allclose(found.distance, np.linalg.norm(X[:, None] - model.cluster_centers_, axis=2).min(1))


def test_a_saved_model_matches_columns_by_name(tmp_path):
    pm.KMeans(3, metric="standardized", random_state=0).fit(FRAME).save(tmp_path / "model")
    model = pm.load(tmp_path / "model")
    assert_array_equal(model.predict(FRAME.assign(extra=1.0).iloc[:, ::-1]), model.predict(FRAME))
    with pytest.raises(InputError, match="no column 'b'"):
        model.predict(FRAME.drop(columns="b"))


def test_a_data_array_gives_a_data_array():
    cube = CUBE.assign_coords(x=np.arange(12) * 30.0)
    model = pm.FuzzyCMeans(3, random_state=0).fit(cube)
    assert model.predict(cube).x.equals(cube.x)
    assert model.predict_proba(cube.chunk(y=4)).sizes == {"y": 10, "x": 12, "cluster": 3}
