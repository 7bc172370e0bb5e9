"""Data past a limit is refused from its shape alone."""

import tracemalloc

import dask.array as da
import numpy as np
import pytest
import zarr

import peakmeans as pm
from peakmeans.errors import InputError


def assert_refused_in_little_memory(X, message, **settings):
    model = pm.KMeans(2, **settings)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            model.fit(X)
        assert tracemalloc.get_traced_memory()[1] < 2**27
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("shape", "chunks", "message"),
    [
        ((5_000_000 * 2**20, 4), (2**20, 4), "partitions; the limit is 1,000,000"),
        ((10**15, 4), (10**6, 4), "chunks along one axis; the limit"),
        ((10**15, 4), (10**15, 4), "one chunk of the data"),
    ],
)
def test_a_vast_zarr_array(tmp_path, shape, chunks, message):
    zarr.create_array(tmp_path / "vast.zarr", shape=shape, chunks=chunks, dtype="f4")
    assert_refused_in_little_memory(tmp_path / "vast.zarr", message)


def test_vast_arrays_that_take_no_memory():
    assert_refused_in_little_memory(np.broadcast_to(np.float32(1), (10**15, 4)), "partitions; the limit")
    assert_refused_in_little_memory(da.zeros((10**15, 4), chunks=(10**12, 4)), "one chunk of the data")


def test_a_covariance_of_too_many_features():
    assert_refused_in_little_memory(np.eye(4, 30_000), "30,000 features, and the limit", metric="mahalanobis")
