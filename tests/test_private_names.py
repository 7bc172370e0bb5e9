"""Each test fails when a library changes a private name that we use. Its name says which library."""

import os

import dask.array
import dask.dataframe
import distributed
import numba
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import xarray as xr
import zarr
from sklearn.base import BaseEstimator

from peakmeans.kernels import compiling
from peakmeans.kernels.scans import suits_float32
from peakmeans.sources.internals import dask as of_dask
from peakmeans.sources.internals.arrow import filtered_fragments
from peakmeans.sources.internals.xarray import is_loaded
from peakmeans.sources.internals.zarr import Wrapper, has_key, unwrapped
from peakmeans.sources.storage.origins import array_origins


def test_numba_uses_our_cache_and_tells_its_target():
    suits_float32(compiling.frozen(np.ones((2, 2))))
    assert compiling._SOURCES in suits_float32._cache._impl.filename_base
    assert hasattr(numba.njit(lambda: 0), "_cache")
    assert all(feature[0] in "+-" for feature in compiling.target_features().split(",") if feature)
    assert numba.njit(lambda x: compiling.trailing_zeros(x))(40) == 3


def test_zarr_finds_keys_and_shows_wrapped_stores(tmp_path):
    store = zarr.storage.LocalStore(tmp_path)
    wrapper = Wrapper(zarr.storage.WrapperStore(store))
    wrapper.extra = 1
    array = zarr.create_array(wrapper, data=np.ones(2))
    assert has_key(array, "c/0") and not has_key(array, "c/1")
    assert unwrapped(wrapper) is store
    copy = wrapper.with_read_only(True)
    assert copy.extra == 1 and copy.read_only and not wrapper.read_only


def test_xarray_tells_whether_values_are_loaded(tmp_path):
    xr.Dataset({"a": ("x", np.ones(3))}).to_zarr(tmp_path / "a.zarr", consolidated=False)
    array = xr.open_zarr(tmp_path / "a.zarr", chunks=None, consolidated=False)["a"]
    assert not is_loaded(array)
    assert is_loaded(array.load())


def test_pyarrow_shows_the_filter_of_a_dataset():
    wanted = ds.field("a") > 1
    [(fragment, found)] = filtered_fragments(ds.dataset(pa.table({"a": [1, 2]})).filter(wanted), None)
    assert found.equals(wanted)
    assert fragment.count_rows() == 2


def test_dask_shows_what_its_collections_read(tmp_path):
    table, store = str(tmp_path / "a.parquet"), str(tmp_path / "a.zarr")
    pd.DataFrame({"a": [1.0, 2.0]}).to_parquet(table)
    zarr.create_array(store, data=np.ones((2, 2)))
    frame = dask.dataframe.read_parquet(table)
    assert [path for path, _ in of_dask.parquet_paths(frame[frame.a > 0])] == [table]
    for array, path in ((frame.to_dask_array(), table), (dask.array.from_zarr(store), store)):
        assert {place.path for place in array_origins(dict(array.dask).values())} == {path}


def test_distributed_tells_of_its_workers_tasks_and_clients(monkeypatch):
    async def knows(key, dask_worker):
        return await of_dask.scheduler_knows(dask_worker, key)

    with distributed.Client(processes=False, n_workers=1, threads_per_worker=2, dashboard_address=None) as client:
        [address] = of_dask.all_workers(client)
        assert of_dask.running_threads(client) == {address: 2}
        task = client.submit(of_dask.is_in_task, key="known")
        assert task.result() and not of_dask.is_in_task()
        assert of_dask.task_states(client, ["known", "other"]) == {"known": "memory", "other": None}
        assert [client.run(knows, key)[address] for key in ("known", "other")] == [True, False]
        assert of_dask.worker_pid(client.cluster.workers[0]) == os.getpid()
        assert not of_dask.is_inherited(client)
        with monkeypatch.context() as child:
            child.setattr(os, "getpid", lambda pid=os.getpid(): pid + 1)  # noqa: B008
            assert of_dask.is_inherited(client)


def test_scikit_learn_shows_an_estimator_through_html_repr():
    class Shown(BaseEstimator):
        def _html_repr(self):
            return "<p>ours</p>"

    assert Shown()._repr_html_() == "<p>ours</p>"
