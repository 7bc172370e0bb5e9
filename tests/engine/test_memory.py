"""Workers with little memory, or with much of it taken."""

import os
import sys

import dask
import pytest
import zarr
from distributed import Client, LocalCluster, get_worker
from engine.probes import RowsByProcess, cached_bytes, eventually, fill_to

import peakmeans as pm
from peakmeans.engine.connecting import local_cluster
from peakmeans.errors import ClusterError

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the sizes are those of Linux")


@pytest.fixture(autouse=True)
def short_wait():
    with dask.config.set({"peakmeans.worker-wait": "20 s"}):
        yield


def stored(folder, chunks):
    """One chunk of 17 MB, linked many times."""
    path, chunk_rows = folder / "large.zarr", 2**18
    pm.generate(path, chunk_rows, n_features=16, n_clusters=8, chunk_rows=chunk_rows)
    for number in range(1, chunks):
        (path / f"c/{number}").mkdir()
        os.link(path / "c/0/0", path / f"c/{number}/0")
    zarr.open_array(path).resize((chunks * chunk_rows, 16))
    return path


def statuses(client):
    return sorted(worker["status"] for worker in client.scheduler_info()["workers"].values())


def test_a_small_worker_fits_a_large_input(tmp_path, probed):
    large = stored(tmp_path, 90)
    pm.KMeans(8, random_state=0).fit(probed.path)  # The kernels are compiled here, as on any later use.
    with local_cluster(1, "600MB") as client:
        client.run(exec, "import dask.dataframe, peakmeans.estimators.kmeans, xarray, zarr", {})
        client.run(fill_to, 276e6)
        before = client.run(os.getpid)
        assert pm.KMeans(8, random_state=0).fit(large).cluster_sizes_.sum() == zarr.open_array(large).shape[0]
        assert client.run(os.getpid) == before


def test_the_cache_takes_only_free_memory_and_gives_way(forked_workers, tmp_path):
    large = stored(tmp_path, 20)
    with local_cluster(1, "2GB") as client:
        client.run(fill_to, 1.1e9)
        with pm.open_dataset(large).session() as data:
            n_rows = data.reduce(RowsByProcess()).total()
            assert 0 < sum(client.run(cached_bytes).values()) < 0.2e9
        client.run(fill_to, 0)
        with pm.open_dataset(large).session() as data:
            data.reduce(RowsByProcess())
            assert sum(client.run(cached_bytes).values()) > 0.3e9
            client.run(fill_to, 1.7e9)
            eventually(lambda: not any(client.run(cached_bytes).values()))
            assert data.reduce(RowsByProcess()).total() == n_rows


def test_a_worker_too_small_for_the_imports_is_refused_or_left_out(probed):
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=1, memory_limit="250MB", **loopback) as local,
        Client(local) as client,
    ):
        with pytest.raises(ClusterError, match=r"^No worker has enough free memory.*limit of 250 MB"):
            pm.KMeans(3).fit(probed.path)
        [small] = client.nthreads()
        local.new_spec = {**local.new_spec, "options": local.new_spec["options"] | {"memory_limit": "1GB"}}
        local.scale(2)
        client.wait_for_workers(2)
        assert len(pm.open_dataset(probed.path).reduce(RowsByProcess())) == 1
        assert client.run(lambda: "numba" in sys.modules, workers=[small]) == {small: False}


def test_workers_that_stay_paused_are_left_and_then_named(forked_workers, probed):
    class Filling(RowsByProcess):
        def summarize(self, block):
            if os.getpid() == victim and not hasattr(worker := get_worker(), "ballast"):
                fill_to(0.85e9, worker)
                eventually(lambda: worker.status.name == "paused")
            return super().summarize(block)

    with local_cluster(2, "1GB") as client:
        victim, data = min(client.run(os.getpid).values()), pm.open_dataset(probed.path)
        assert data.reduce(Filling()).total() == len(probed.rows)
        client.run(fill_to, 0.85e9)
        eventually(lambda: statuses(client) == ["paused", "paused"])
        with pytest.raises(ClusterError, match=r"^No worker has enough free memory.*paused.*limit of 1,000 MB"):
            data.reduce(RowsByProcess())
