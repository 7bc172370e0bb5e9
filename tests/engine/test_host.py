"""A fit as a guest: in a forked process, and under the caller's Dask settings and annotations."""

import gc
import multiprocessing
import os
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from zipfile import ZipFile

import dask
import dask.array as da
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, get_task_stream
from engine.probes import CHUNK_ROWS, RowsByProcess, bits

import peakmeans as pm
from peakmeans.engine.memory import BLOCKS
from peakmeans.errors import ClusterError
from peakmeans.sources.arrays.hdf5 import path_or_stream
from peakmeans.sources.scheduler import map_on_threads, thread_count
from peakmeans.sources.storage.location import Location

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


class RowsByThread(RowsByProcess):
    def summarize(self, block):
        return Counter({threading.current_thread().name: len(block.values)})


def in_forked_child(function):
    context = multiprocessing.get_context("fork")
    answer, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    child.start()
    try:
        sender.close()
        assert answer.poll(40), "the child hangs"
        return answer.recv()
    finally:
        child.kill()
        child.join()


def every_call(probed):
    """Fits from storage and from a Dask frame, and labels in chunks that several partitions share."""
    model = pm.KMeans(6, random_state=0).fit(probed.path)
    written = model.write(probed.path, probed.folder / f"{os.getpid()}.zarr", chunks=50_000)
    frame = dd.from_pandas(pd.DataFrame(probed.rows, columns=list("abcd")), npartitions=4)
    return bits(model), written.n_rows, bits(model.fit(frame))


def test_a_forked_child_works_after_its_parent_has(probed):
    expected = every_call(probed)
    da.ones(4, chunks=1).sum().compute()  # The parent's own use of Dask's pool.
    assert in_forked_child(lambda: every_call(probed)) == expected


def test_a_forked_child_leaves_its_parents_client_alone(cluster, probed):
    expected = every_call(probed)
    assert in_forked_child(lambda: every_call(probed)) == expected
    assert pm.open_dataset(probed.path).reduce(RowsByProcess()).keys() == set(cluster.run(os.getpid).values())


def test_a_fork_while_another_thread_counts_memory(probed):
    with ThreadPoolExecutor(1) as other:
        other.submit(BLOCKS._lock.acquire).result()
        try:
            assert in_forked_child(lambda: pm.open_dataset(probed.path).reduce(RowsByProcess()).total()) == 2**17
        finally:
            other.submit(BLOCKS._lock.release).result()


def test_a_fork_while_a_remote_hdf5_file_is_open_leaves_the_collector_running(tmp_path):
    with ZipFile(tmp_path / "x.zip", "w") as archive:
        archive.writestr("x.nc", b"bytes")
    with path_or_stream(Location(f"zip://x.nc::{tmp_path}/x.zip")):
        assert not gc.isenabled()
        assert in_forked_child(gc.isenabled)


@pytest.mark.parametrize("threads", [1, 3])
def test_brief_calls_on_threads_keep_their_order_and_their_errors(threads):
    together = threading.Barrier(threads, timeout=40)

    def inverse(number):
        together.wait()
        return 1 / number

    with dask.config.set(num_workers=threads):
        with pytest.raises(ZeroDivisionError):
            map_on_threads(inverse, [1, 2, 0])
        assert map_on_threads(inverse, [1, 2, 4, 5, 8, 10]) == [1, 0.5, 0.25, 0.2, 0.125, 0.1]


@pytest.mark.parametrize("scheduler", ["threads", "Threading", "synchronous", "processes", dask.get])
def test_a_local_scheduler_keeps_all_work_off_the_cluster(cluster, probed, scheduler):
    with get_task_stream() as stream, dask.config.set(scheduler=scheduler):
        every_call(probed)
    assert not stream.data


def test_the_synchronous_scheduler_and_a_given_pool_do_the_work(probed):
    data = pm.open_dataset(probed.path)
    with dask.config.set(scheduler="synchronous"):
        assert list(data.reduce(RowsByThread())) == [threading.current_thread().name]
    for setting in ("scheduler", "pool"):
        with ThreadPoolExecutor(1, "given") as pool, dask.config.set({setting: pool}):
            assert list(data.reduce(RowsByThread())) == ["given_0"]


def test_calls_share_their_threads(probed):
    used = {name for _ in range(5) for name in pm.open_dataset(probed.path).reduce(RowsByThread())}
    idle = [thread for thread in threading.enumerate() if thread.name in used]
    for _ in range(5):
        pm.open_dataset(probed.path).reduce(RowsByThread())
    assert len(used) <= thread_count() and any(thread.is_alive() for thread in idle)


def test_a_client_given_as_the_scheduler_is_used(two_workers, probed):
    with Client(two_workers, set_as_default=False) as client, dask.config.set(scheduler=client):
        assert pm.open_dataset(probed.path).reduce(RowsByProcess()).keys() == set(client.run(os.getpid).values())


@pytest.mark.parametrize("by", ["address", "short address", "name", "function", "resource", "preference"])
def test_annotations_choose_the_workers_of_every_task(cluster, probed, by):
    address = max(cluster.nthreads())

    async def equip(dask_worker):
        await dask_worker.set_resources(big=1)

    cluster.run(equip, workers=[address])
    annotations = {
        "address": {"workers": [address]},
        "short address": {"workers": address.removeprefix("tcp://")},
        "name": {"workers": [cluster.scheduler_info()["workers"][address]["name"]]},
        "function": {"workers": lambda key: address},
        "resource": {"resources": {"big": 1}},
        "preference": {"workers": [address], "allow_other_workers": True},
    }[by]
    lazy = da.from_zarr(probed.path, chunks=(CHUNK_ROWS, 2)) * 2
    with get_task_stream() as stream, dask.annotate(**annotations):
        for data in (probed.path, lazy):
            pm.KMeans(6, random_state=0).fit(data)
    assert {task["worker"] for task in stream.data} == {address}


def test_annotations_that_no_worker_meets(cluster, probed):
    data = pm.open_dataset(probed.path)
    with dask.annotate(workers=["absent"], allow_other_workers=True):
        assert len(data.reduce(RowsByProcess())) == 2
    with (
        dask.config.set({"peakmeans.worker-wait": "0.2 s"}),
        dask.annotate(resources={"GPU": 1}),
        pytest.raises(ClusterError, match=r"no running worker that matches .* dask\.annotate"),
    ):
        data.reduce(RowsByProcess())


def test_other_annotations_reach_the_tasks_of_every_round(cluster, probed):
    class Annotated(RowsByProcess):
        def summarize(self, block):
            from distributed import get_worker

            worker = get_worker()
            return Counter([worker.state.tasks[worker.get_current_task()].annotations["team"]])

    with dask.annotate(team="soil", priority=5), pm.open_dataset(probed.path).session() as data:
        assert [list(data.reduce(Annotated())) for _ in range(3)] == [["soil"]] * 3
