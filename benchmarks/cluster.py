"""Fits on local clusters: efficiency, data far larger than the workers' memory, many clusters, and leaks.

    python benchmarks/cluster.py efficiency   # shape F on one and on two pinned workers, beside a plain scan
    python benchmarks/cluster.py chunks       # a pass over 10,000 small cached chunks
    python benchmarks/cluster.py zarr         # 10 GB on two 1 GB workers; likewise `parquet`
    python benchmarks/cluster.py kmeans       # 100 million and a billion rows of bytes; likewise `fcm`
    python benchmarks/cluster.py clusters     # k = 10,000
    python benchmarks/cluster.py totals       # the workers' memory under large centres and totals
    python benchmarks/cluster.py leaks        # fifty fits in a row

`--shrink 100` divides the rows, for a trial. Big data is a few dozen distinct chunks or files, hard-linked many
times over: each is decoded anew, but all come from the page cache, for us and for the plain scan alike. Linux only.
"""

import argparse
import multiprocessing
import os
import re
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import numpy as np
import psutil

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.engine.connecting import local_cluster
from peakmeans.statistics.totals import HardSums

DISTINCT = 24
SHAPE_F = {"n_features": 16, "n_clusters": 16, "spread": 1.5}
BANDS = {"n_features": 4, "n_clusters": 8, "spread": 2.5, "dtype": "uint8"}


def stored(path, chunks, chunk_rows, settings):
    import zarr

    distinct = min(DISTINCT, chunks)
    pm.generate(path, distinct * chunk_rows, chunk_rows=chunk_rows, **settings)
    if path.suffix == ".parquet":
        files = sorted(path.glob("*.parquet"))
        for number in range(distinct, chunks):
            os.link(files[number % distinct], path / f"more-{number}.parquet")
        return path
    for number in range(distinct, chunks):
        (path / f"c/{number}").mkdir()
        os.link(path / f"c/{number % distinct}/0", path / f"c/{number}/0")
    zarr.open_array(path).resize((chunks * chunk_rows, settings["n_features"]))
    return path


def timed(action, *arguments):
    started = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - started


def scan(path, **options):
    import dask.array
    import dask.dataframe

    (dask.array.from_zarr if path.suffix == ".zarr" else dask.dataframe.read_parquet)(path).sum().compute(**options)


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def spills(client):
    return sum(client.run(lambda dask_worker: dask_worker.data.cumulative_metrics["disk-write", "count"]).values())


@contextmanager
def small_workers(limit="1GB"):
    """Two workers with little memory, and afterwards a line on how they fared."""
    with local_cluster(2, limit) as client:
        before = client.run(os.getpid)
        yield client
        peak, restarts = max(client.run(peak_megabytes).values()), before.items() - client.run(os.getpid).items()
        print(f"  workers: peak {peak:.0f} MB, {len(restarts)} restarts, {spills(client):.0f} spills")


def pin(core):
    for thread in psutil.Process().threads():
        os.sched_setaffinity(thread.id, {core})


def efficiency(folder, shrink):
    path = stored(folder / "f.zarr", 40, 250_000 // shrink, SHAPE_F)
    job = HardSums(pm.open_dataset(path).take(range(16)).astype(float))
    with local_cluster(2) as client:
        workers = list(client.nthreads())
        for worker, core in zip(workers, sorted(os.sched_getaffinity(0)), strict=False):
            client.run(pin, core, workers=[worker])

        def report(name, one, two, repeats):
            turns = np.array([[timed(one), timed(two)] for _ in range(repeats + 2)])[2:]
            alone, both = np.median(turns, axis=0)
            print(
                f"{name}: {alone * 1e3:.0f} ms on one worker, {both * 1e3:.0f} on two, {alone / both / 2:.0%} efficient"
            )

        for name, cache, repeats in (("cached", "1GB", 25), ("from storage", 0, 3)):
            with ExitStack() as stack:
                passes = []
                for chosen in (workers[:1], workers):
                    with dask.annotate(workers=chosen):
                        data = stack.enter_context(pm.open_dataset(path, cache=cache).session())
                    passes.append(lambda data=data: data.reduce(job))
                report(name, *passes, repeats)
        report("plain scan", lambda: scan(path, workers=workers[:1]), lambda: scan(path), 3)


def chunks(folder, shrink):
    path = stored(folder / "small.zarr", 10_000 // shrink, 100, SHAPE_F)
    job = HardSums(pm.open_dataset(path).take(range(16)).astype(float))
    with local_cluster(2), pm.open_dataset(path).session() as data:
        whole = np.median([timed(data.reduce, job) for _ in range(22)][2:])
    print(f"{10_000 // shrink:,} cached chunks: {whole * 1e3:.1f} ms a pass, the kernels' own time included")


def ten_gigabytes(path, shrink):
    stored(path, 1193 // shrink, 2**17, SHAPE_F)
    with small_workers():
        data, model = pm.open_dataset(path), pm.KMeans(16, random_state=0)
        print(f"{path.name}: {data.source.n_rows:,} rows, {data.source.n_rows * 64 / 1e9:.2f} GB")
        print(f"  fit {timed(model.fit, data):.1f} s in {model.n_passes_} passes", flush=True)
        print(f"  labels {timed(model.write, data, path.with_stem('labels')):.1f} s", flush=True)
        marks = {}
        lloyd = pm.KMeans(16, init=model.cluster_centers_ + 0.1, algorithm="lloyd", max_iter=1)
        with progress.watch(lambda step: marks.setdefault(step.passes, time.perf_counter())):
            lloyd.fit(pm.open_dataset(path, cache=0))
        iteration = (time.perf_counter() - marks[1]) / (lloyd.n_passes_ - 1)
    with local_cluster(2, "1GB"):
        scan(stored(path.with_stem("warm"), 4, 2**10, SHAPE_F))
        plain = timed(scan, path)
    print(f"  an iteration {iteration:.1f} s, a plain scan {plain:.1f} s: {iteration / plain:.2f} times")


def fit_and_label(method, path):
    model = getattr(pm, method)(8, random_state=0)
    with small_workers():
        model.fit(path.with_stem("warm"))
        with pm.open_dataset(path, cache=0).session() as data:
            seconds, n_rows = timed(model.fit, data), data.source.n_rows
            rate = data.costs.wall_seconds / data.costs.passes / n_rows * 1e9
        writing = timed(model.write, path, path.with_stem(f"{path.stem}-labels"))
        assert model.cluster_sizes_.sum() == n_rows
        print(f"{method}, {n_rows:,} rows: fit {seconds:.1f} s in {model.n_passes_} passes, labels {writing:.1f} s")
    print(f"  {rate:.2f} ns a row a pass; the client's peak {peak_megabytes():.0f} MB", flush=True)
    return rate, peak_megabytes()


def billion(method, folder, shrink):
    stored(folder / "warm.zarr", 8, 2**15, BANDS)
    found = []
    for n_chunks in (100, 1000):
        path = stored(folder / f"{n_chunks}.zarr", max(n_chunks // shrink, 2), 10**6, BANDS)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:  # For a peak of its own.
            found.append(fresh.submit(fit_and_label, method, path).result())
    print(
        "ten times the rows: {:.2f} times the time for each, {:.2f} times the memory".format(*np.divide(*found[::-1]))
    )


def clusters(folder, shrink):
    pm.generate(path := folder / "plane.zarr", 250_000 // shrink, n_features=2, n_clusters=100)
    model, marks = pm.KMeans(10_000 // shrink, random_state=0), [time.perf_counter()]
    with small_workers(), progress.watch(lambda _: marks.append(time.perf_counter())):
        marks[0] = time.perf_counter()
        seconds = timed(model.fit, path)
        print(f"k = {model.n_clusters:,}: {seconds:.1f} s, {model.n_iter_} iterations, converged: {model.converged_}")
        print(f"  {len(marks) - 1} progress reports, at most {np.diff(marks).max():.1f} s apart")
    print(f"  the client's peak {peak_megabytes():.0f} MB")


def totals(folder, shrink):
    settings = {"n_features": 1024, "n_clusters": 8}
    job = HardSums(np.random.default_rng(0).normal(size=(2048, 1024)))
    for n_chunks in (8, max(8, 64 // shrink)):
        print(f"16 MB of centres and of totals, {n_chunks} partitions")
        with small_workers():
            pm.open_dataset(stored(folder / f"{n_chunks}.zarr", n_chunks, 4096, settings), cache=0).reduce(job)


def leaks(folder, shrink):
    path, here, sizes = stored(folder / "rows.zarr", 16, 2**16 // shrink, SHAPE_F), psutil.Process(), []
    with small_workers() as client:
        processes = [here, *map(psutil.Process, client.run(os.getpid).values())]
        for seed in range(50):
            pm.KMeans(16, init="k-means++", random_state=seed).fit(path)
            sizes.append([process.memory_info().rss / 1e6 for process in processes])
        for name, column in zip(("client and scheduler", "worker", "worker"), np.transpose(sizes), strict=True):
            print(f"{name}: MB after fits 5, 10, … 50:", *column[4::5].round().astype(int))
        print("sockets on", {end.laddr.ip for process in processes for end in process.net_connections()})


TASKS = {
    **{task.__name__: task for task in (efficiency, chunks, clusters, totals, leaks)},
    "zarr": lambda folder, shrink: ten_gigabytes(folder / "rows.zarr", shrink),
    "parquet": lambda folder, shrink: ten_gigabytes(folder / "rows.parquet", shrink),
    "kmeans": lambda folder, shrink: billion("KMeans", folder, shrink),
    "fcm": lambda folder, shrink: billion("FuzzyCMeans", folder, shrink),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--shrink", type=int, default=1)
    arguments = parser.parse_args()
    for name in arguments.tasks:
        with tempfile.TemporaryDirectory() as scratch:
            TASKS[name](Path(scratch), arguments.shrink)
