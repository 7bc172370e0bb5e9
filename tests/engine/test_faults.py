import os
import signal
import threading

import dask
import pytest
from engine.probes import CHUNKS, RowsByProcess, bits, eventually, is_clean

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.engine.connecting import local_cluster
from peakmeans.errors import ClusterError


def kmeans():
    return pm.KMeans(6, random_state=0, tol=0)


def pids(client):
    return {nanny.pid for nanny in client.cluster.workers.values()} - {None}


def kill_one(client):
    client.wait_for_workers(2)
    before = set(client.nthreads())
    os.kill(min(pids(client)), signal.SIGKILL)
    eventually(lambda: before - set(client.nthreads()))


def striking(*plan):
    """A listener that takes each (round's name, action) in turn, as such a round begins."""
    plan = list(plan)

    def listener(step):
        if plan and step.passes is not None and step.done == 0 and step.name == plan[0][0]:
            plan.pop(0)[1]()

    return listener, plan


def test_one_seed_gives_the_same_bits_on_any_threads_or_workers(forked_workers, probed):
    def both():
        return [bits(model.fit(probed.path)) for model in (kmeans(), pm.FuzzyCMeans(4, random_state=0))]

    with dask.config.set(num_workers=1):
        expected = both()
    with dask.config.set(num_workers=2):
        assert both() == expected
    with local_cluster(1, threads=2) as client:
        assert both() == expected
        client.cluster.scale(2)
        client.wait_for_workers(2)
        assert both() == expected


def test_kills_in_every_phase_and_a_restart_change_no_bit(expendable, probed):
    expected = bits(kmeans().fit(pm.Dataset.of(probed.rows)))
    probed.trap(5, "die")
    listener, plan = striking(
        ("k-means step", lambda: kill_one(expendable)),
        ("boundary step", lambda: None),
        ("boundary step", lambda: kill_one(expendable)),
        ("boundary step", expendable.restart),
    )
    with progress.watch(listener):
        assert bits(kmeans().fit(probed.array)) == expected
    assert not plan
    assert not probed.traps_left()
    eventually(lambda: is_clean(expendable))


def test_a_restart_within_a_pass_loses_no_row(expendable, probed):
    probed.delay(0.1)
    restart = threading.Thread(target=lambda: (eventually(probed.reads), expendable.restart()))
    restart.start()
    assert pm.open_dataset(probed.array).reduce(RowsByProcess()).total() == len(probed.rows)
    restart.join()


def test_a_cluster_that_is_empty_for_a_moment_strands_no_task(forked_workers, probed):
    probed.trap(3, "die")
    with local_cluster(1):
        assert pm.open_dataset(probed.array).reduce(RowsByProcess()).total() == len(probed.rows)
    assert not probed.traps_left()


def test_a_worker_that_dies_under_pinned_tasks_stalls_nothing(expendable, probed):
    victim = min(pids(expendable))
    with pm.open_dataset(probed.array).session() as data:
        data.reduce(RowsByProcess())
        job = RowsByProcess({victim: 60})
        job.name = "another job"
        threading.Timer(0.2, os.kill, (victim, signal.SIGKILL)).start()
        assert data.reduce(job).total() == len(probed.rows)


def test_newcomers_get_work_within_a_pass_and_between_passes(forked_workers, probed):
    with local_cluster(1) as client, pm.open_dataset(probed.array).session() as data:
        probed.delay(5)
        threading.Thread(target=lambda: (eventually(probed.reads), client.cluster.scale(2))).start()
        stop_waiting = lambda step: len(probed.readers()) == 2 and probed.delay(0)  # noqa: E731
        with progress.watch(stop_waiting):
            assert set(data.reduce(RowsByProcess())) == pids(client)
        assert probed.reads().total() == CHUNKS

        client.cluster.scale(3)
        client.wait_for_workers(3)
        eventually(lambda: set(data.reduce(RowsByProcess())) == pids(client))

        client.retire_workers(list(client.nthreads())[:2])
        # Retired workers may still answer for a moment, as they close.
        assert data.reduce(RowsByProcess()).total() == len(probed.rows)
        eventually(lambda: data.reduce(RowsByProcess()) == dict.fromkeys(pids(client), len(probed.rows)))


def test_work_that_kills_every_worker_ends_in_an_error(forked_workers, probed):
    probed.trap(0, "die", 50)
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(1),
        pytest.raises(ClusterError, match="Workers keep dying"),
    ):
        pm.open_dataset(probed.array).reduce(RowsByProcess())


def test_an_adaptive_cluster_starts_for_a_fit(expendable, probed):
    expendable.cluster.scale(0)
    eventually(lambda: not expendable.nthreads())
    with dask.config.set({"peakmeans.worker-wait": "0.2 s"}), pytest.raises(ClusterError, match="no running worker"):
        kmeans().fit(probed.path)
    expendable.cluster.adapt(minimum=0, maximum=1, interval="50ms")
    assert pm.open_dataset(probed.path).reduce(RowsByProcess()).total() == len(probed.rows)


@pytest.mark.parametrize(
    ("tamper", "message"),
    [
        ("import peakmeans._version as v; v.__version__ = '0.0.0'", "has peakmeans 0.0.0. Install peakmeans"),
        ("import sys; sys.modules['peakmeans._version'] = None", "does not have peakmeans. Install peakmeans"),
    ],
)
def test_a_worker_without_this_peakmeans_gives_one_message(expendable, probed, tamper, message, capfd):
    expendable.run(exec, tamper, {}, workers=list(expendable.nthreads())[:1])
    with pytest.raises(ClusterError, match=message):
        kmeans().fit(probed.path)
    assert "Traceback" not in capfd.readouterr().err


def test_losing_the_scheduler_is_an_error(expendable, probed):
    probed.delay(0.3)
    threading.Thread(target=lambda: (eventually(probed.reads), expendable.cluster.close())).start()
    with pytest.raises(ClusterError, match="connection to the Dask scheduler was lost"):
        kmeans().fit(probed.array)
