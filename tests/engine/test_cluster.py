import os
import platform
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.utils import key_split
from distributed import get_task_stream
from engine.probes import (
    CHUNK_ROWS,
    CHUNKS,
    Bulky,
    RowsByProcess,
    bits,
    eventually,
    fresh_pages_for_buffers,
    is_clean,
    keeps_a_freed_buffer,
    overlapping_rows,
)

import peakmeans as pm
from peakmeans.engine import progress, session
from peakmeans.errors import InputError, PathNotFoundError


def fit(data, seed=0):
    return bits(pm.KMeans(6, random_state=seed).fit(data))


def task_names(stream):
    return [key_split(task["key"]) for task in stream.data]


def test_a_cached_fit_reads_each_chunk_once_under_readable_names_and_leaves_nothing(cluster, probed):
    with get_task_stream() as stream:
        model = pm.KMeans(6, algorithm="lloyd", init="k-means++", tol=0, max_iter=25, random_state=0).fit(probed.array)
    assert model.n_passes_ > 20
    assert list(probed.reads().values()) == [1] * CHUNKS
    assert probed.readers() == set(cluster.run(os.getpid).values())
    assert "peakmeans-k-means-step" in task_names(stream)
    assert all(name.startswith("peakmeans-") for name in task_names(stream))
    # Every pass is in the scheduler's sight, as a task on each worker.
    assert len(stream.data) >= 2 * model.n_passes_
    eventually(lambda: is_clean(cluster))


def test_cached_work_is_not_stolen_from_a_slow_worker(cluster, probed):
    slow = min(cluster.run(os.getpid).values())
    probed.delay(0.1)
    with pm.open_dataset(probed.array).session() as data:
        data.reduce(RowsByProcess())
        # Several tasks for each worker, of which one stands idle for longer than Dask's stealing interval.
        data._session._placement._read = 1.0
        shares = data.reduce(RowsByProcess({slow: 0.45}, cost=10**5))
    assert len(shares) == 2
    assert list(probed.reads().values()) == [1] * CHUNKS


@pytest.mark.parametrize("kind", ["lazy", "persisted", "frame"])
def test_dask_collections_give_the_bits_of_the_array(cluster, kind):
    rows = overlapping_rows()
    if kind == "frame":
        collection = dd.from_pandas(pd.DataFrame(rows, columns=list("abcd")), npartitions=CHUNKS)
    else:
        collection = da.from_array(rows / 2, chunks=(CHUNK_ROWS, 2)) * 2
        collection = collection.persist() if kind == "persisted" else collection
    assert fit(collection) == fit(pm.Dataset.of(rows))


def test_rows_in_memory_travel_once_in_waves_with_no_warning(cluster, monkeypatch):
    rows = overlapping_rows(2**20)
    monkeypatch.setattr(session, "WAVE_BYTES", 2**23)
    sent, get = [], cluster.get
    monkeypatch.setattr(cluster, "get", lambda graph, *rest, **more: sent.append(graph) or get(graph, *rest, **more))
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2MB"}), warnings.catch_warnings():
        warnings.simplefilter("error")
        assert fit(rows) == fit(pm.Dataset.of(rows))
    sizes = [sum(len(arg) for task in g.values() for arg in task.args if isinstance(arg, bytes)) for g in sent]
    assert max(sizes) < 0.6 * rows.nbytes
    assert rows.nbytes < sum(sizes) < 1.1 * rows.nbytes


def test_large_centres_travel_once_and_large_totals_merge_on_the_workers(cluster, probed, monkeypatch):
    sent, get = [], cluster.get
    monkeypatch.setattr(cluster, "get", lambda graph, *rest, **more: sent.append(graph) or get(graph, *rest, **more))
    with get_task_stream() as stream:
        totals = pm.open_dataset(probed.path).reduce(Bulky())
    np.testing.assert_array_equal(totals, Bulky().centers * len(probed.rows))
    assert len(cloudpickle.dumps(dict(sent[0]))) < 1.1 * totals.nbytes
    merges = [task for task in stream.data if "merge" in key_split(task["key"])]
    assert len(merges) == CHUNKS - 2
    assert all(totals.nbytes < task["nbytes"] < 2.1 * totals.nbytes for task in merges)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this setting")
def test_workers_reuse_freed_memory_during_a_fit_only(cluster, probed):
    with pm.open_dataset(probed.path).session() as data:
        data.reduce(RowsByProcess())
        assert max(cluster.run(fresh_pages_for_buffers).values()) < 1000
    eventually(lambda: is_clean(cluster))
    assert cluster.run(keeps_a_freed_buffer) == dict.fromkeys(cluster.nthreads(), False)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has this setting")
def test_workers_in_the_callers_process_leave_its_allocator_alone(probed):
    script = f"""
import os, distributed, peakmeans
from engine.probes import RowsByProcess, keeps_a_freed_buffer
os.environ["MALLOC_TRIM_THRESHOLD_"] = "65536"  # As any earlier LocalCluster leaves it.
with distributed.Client(processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"):
    peakmeans.open_dataset({str(probed.path)!r}).reduce(RowsByProcess())
assert keeps_a_freed_buffer()
"""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MALLOC_")}
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[1], env=environment)


def test_fits_share_a_cluster_from_threads_and_from_inside_tasks(cluster, probed):
    seeds, path = range(2), probed.path
    alone = [fit(pm.Dataset.of(probed.rows), seed) for seed in seeds]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda seed: fit(path, seed), seeds)) == alone
    # As many fits as the cluster has threads.
    inside = cluster.map(lambda seed: bits(pm.KMeans(6, random_state=seed).fit(path)), seeds)
    assert cluster.gather(inside) == alone
    del inside
    eventually(lambda: is_clean(cluster))


def test_a_listener_can_cancel_while_nothing_finishes(cluster, probed):
    steps = []

    def impatient(step):
        steps.append(step.done)
        if len(steps) == 3:
            raise TimeoutError

    probed.delay(5)
    with progress.watch(impatient), pytest.raises(TimeoutError):
        fit(probed.array)
    assert steps == [0, 0, 0]
    probed.delay(0)
    eventually(lambda: is_clean(cluster))
    assert probed.reads().total() < CHUNKS


def test_progress_rises_to_one_within_a_pass(cluster, probed):
    steps = []
    probed.delay(0.08)
    with progress.watch(lambda step: steps.append(step.done)):
        pm.open_dataset(probed.array).reduce(RowsByProcess())
    assert steps == sorted(steps)
    assert (steps[0], steps[-1]) == (0, 1)


def test_ctrl_c_does_not_wait_for_running_tasks(cluster, probed):
    def interrupt():
        eventually(probed.reads)
        os.kill(os.getpid(), signal.SIGINT)

    probed.delay(5)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        fit(probed.array)
    assert any(cluster.run(lambda dask_worker: len(dask_worker.active_threads)).values())
    probed.delay(0)
    eventually(lambda: is_clean(cluster))
    assert probed.reads().total() < CHUNKS


def test_an_error_on_a_worker_arrives_as_itself_and_leaves_nothing(cluster, probed):
    weights = np.ones(len(probed.rows))
    weights[-1] = -1
    with pytest.raises(InputError, match="weight is negative"):
        pm.KMeans(3).fit(probed.rows, sample_weight=weights)
    data = pm.open_dataset(probed.path)
    probed.path.rename(probed.folder / "elsewhere")
    with pytest.raises(PathNotFoundError, match="every worker must reach the data"):
        data.reduce(RowsByProcess())
    with pytest.raises(AttributeError):
        pm.open_dataset(probed.rows).reduce(RowsByProcess(naps="a bug"))
    eventually(lambda: is_clean(cluster))


def test_workers_free_what_a_killed_client_held(cluster, probed):
    script = f"""
import os, signal, distributed, peakmeans
from peakmeans.statistics.moments import MomentsOf
with distributed.Client({cluster.scheduler.address!r}), peakmeans.open_dataset({str(probed.path)!r}).session() as data:
    data.reduce(MomentsOf(False))
    os.kill(os.getpid(), signal.SIGKILL)
"""
    with get_task_stream() as stream:
        assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    assert len(stream.data) > CHUNKS
    eventually(lambda: is_clean(cluster))
