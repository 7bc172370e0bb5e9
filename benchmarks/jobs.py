"""The raster, table and embeddings jobs from storage: cost of a pass, memory, and many small files.

    python benchmarks/jobs.py pass               # a pass beside zarr or pyarrow alone; predict and write
    python benchmarks/jobs.py memory --jobs table   # five times the workers' memory, with their peak
    python benchmarks/jobs.py small              # 10,000 chunks and 10,000 files

The data is the examples', made big by hard-linking its files, so it is read from the page cache.
"""

import argparse
import contextlib
import math
import os
import runpy
import shutil
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from distributed import Client

import peakmeans as pm

EXAMPLES = Path(__file__).parents[1] / "examples"
THREADS = 2
MODELS = {
    "raster": {"n_clusters": 5},
    "table": {"n_clusters": 4, "metric": "standardized"},
    "embeddings": {"n_clusters": 12, "metric": "cosine"},
}
TABLE_FEATURES = ["spend", "visits", "basket", "tenure", "has_card"]


def example(name):
    """Loaded late, because each worker imports this file and would pay for the examples' libraries."""
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def link(original, copy):
    shutil.copytree(original, copy, copy_function=os.link)


def make_raster(path, size):
    """Returns the bytes of its features, uncompressed, as do the other makers."""
    example("raster")["make_scene"](path, side=2048, chunk=512, times=1)
    array = zarr.open_array(path / "reflectance", mode="r+")
    times = math.ceil(size / array.nbytes)
    for step in range(1, times):
        link(path / "reflectance/c/0", path / f"reflectance/c/{step}")
    array.resize((times, *array.shape[1:]))
    zarr.create_array(path / "time", data=np.arange(times), dimension_names=["time"], overwrite=True)
    return array.nbytes


def make_table(path, size):
    example("table")["make_customers"](path, rows_per_file=400_000, years=[0])
    each = sum(pq.read_table(file, columns=TABLE_FEATURES).nbytes for file in path.rglob("*.parquet"))
    for year in range(1, copies := math.ceil(size / each)):
        link(path / "year=0", path / f"year={year}")
    return each * copies


def make_embeddings(path, size):
    path.mkdir()
    example("embeddings")["make_documents"](path / "batch=0", rows_per_file=10_000, files=2, width=384)
    each = 2 * 10_000 * 384 * 4
    for batch in range(1, copies := math.ceil(size / each)):
        link(path / "batch=0", path / f"batch={batch}")
    return each * copies


MAKERS = {"raster": make_raster, "table": make_table, "embeddings": make_embeddings}


def seconds(action, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return min(times)


def on_threads(read, items):
    with ThreadPoolExecutor(THREADS) as pool:
        for _ in pool.map(lambda item: read(item) is None, items):
            pass


def read_zarr(path, selections):
    on_threads(zarr.open_array(path, mode="r").__getitem__, selections)


def read_parquet(path, columns):
    on_threads(lambda file: pq.ParquetFile(file).read(columns, use_threads=False), path.rglob("*.parquet"))


def read_alone(job, path):
    """The same bytes, on as many threads, in pieces like our partitions, and thrown away."""
    if job == "raster":
        times, _, height, width = zarr.open_array(path / "reflectance", mode="r").shape
        corners = [(t, y, x) for t in range(times) for y in range(0, height, 512) for x in range(0, width, 1024)]
        read_zarr(path / "reflectance", [np.s_[t, :, y : y + 512, x : x + 1024] for t, y, x in corners])
    else:
        read_parquet(path, TABLE_FEATURES if job == "table" else ["embedding"])


def report_pass(name, path, settings, alone, out):
    opening = seconds(lambda: pm.open_dataset(path))
    data = pm.open_dataset(path, cache=0)
    model = pm.KMeans(**settings, random_state=0).fit(data)
    # `score` is one pass of the same kernel as an iteration. Alternating shares out the machine's noise.
    plain, ours = np.min([(seconds(alone), seconds(lambda: model.score(data))) for _ in range(3)], axis=0)
    predict = seconds(lambda: np.asarray(model.predict(data)))
    write = seconds(lambda: model.write(data, out, overwrite=True))
    print(
        f"{name}: read alone {plain:.2f} s, pass {ours:.2f} s ({ours / plain:.2f}x); "
        f"open {opening:.2f} s, predict {predict:.2f} s, write {write:.2f} s"
    )


def passes(folder, arguments):
    for job in arguments.jobs:
        size = MAKERS[job](folder / job, arguments.megabytes * 10**6)
        name = f"{job}, {size / 1e6:.0f} MB"
        report_pass(name, folder / job, MODELS[job], lambda job=job: read_alone(job, folder / job), folder / "out")


def small(folder, arguments):
    count, rows = 10_000, 200
    rng = np.random.default_rng(0)
    block = (rng.normal(size=(rows, 8)) + 5 * rng.integers(4, size=(rows, 1))).astype(np.float32)
    array = zarr.create_array(folder / "chunks", shape=(count * rows, 8), chunks=block.shape, dtype=block.dtype)
    array[:rows] = block
    (folder / "files").mkdir()
    pq.write_table(pa.table({f"x{n}": column for n, column in enumerate(block.T)}), folder / "files/0.parquet")
    for number in range(1, count):
        link(folder / "chunks/c/0", folder / f"chunks/c/{number}")
        os.link(folder / "files/0.parquet", folder / f"files/{number}.parquet")
    eighths = [slice(start, start + count * rows // 8) for start in range(0, count * rows, count * rows // 8)]
    readers = {
        "chunks": lambda: read_zarr(folder / "chunks", eighths),
        "files": lambda: read_parquet(folder / "files", None),
    }
    for name, alone in readers.items():
        report_pass(f"{count} {name}", folder / name, {"n_clusters": 4}, alone, folder / "out")


def watch(processes, samples, done):
    with contextlib.suppress(psutil.NoSuchProcess):  # A restart is reported by itself.
        while not done.wait(0.05):
            samples.append([process.memory_info().rss / 1e6 for process in processes])


def memory(folder, arguments):
    limit = arguments.memory_limit * 10**6
    for job in arguments.jobs:
        size = MAKERS[job](folder / job, arguments.times * THREADS * limit)
        settings = {"n_workers": THREADS, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
        with Client(memory_limit=limit, host="127.0.0.1", **settings) as client:
            workers = client.run(os.getpid)
            samples, done = [], threading.Event()
            processes = [psutil.Process(), *map(psutil.Process, workers.values())]
            threading.Thread(target=watch, args=(processes, samples, done), daemon=True).start()
            model, start = pm.KMeans(**MODELS[job], random_state=0), time.perf_counter()
            model.fit(folder / job)
            fitted = time.perf_counter()
            written = model.write(folder / job, folder / "out", overwrite=True)
            finished = time.perf_counter()
            done.set()
            restarted = client.run(os.getpid) != workers
            spilled = client.run(
                lambda dask_worker: dask_worker.data.cumulative_metrics.get(("disk-write", "count"), 0)
            )
        peaks = [round(quarter[:, 1:].max()) for quarter in np.array_split(np.array(samples), 4)]
        print(
            f"{job}, {size / 1e9:.1f} GB, {written.n_rows:,} rows: fit {fitted - start:.1f} s in {model.n_passes_} "
            f"passes, write {finished - fitted:.1f} s; worker peak by quarter {peaks} MB, client peak "
            f"{max(sample[0] for sample in samples):.0f} MB; restarted: {restarted}; spills: {sum(spilled.values())}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["pass", "memory", "small"])
    parser.add_argument("--jobs", nargs="+", choices=MAKERS, default=list(MAKERS))
    parser.add_argument("--megabytes", type=int, default=400, help="size of the data for `pass`")
    parser.add_argument("--memory-limit", type=int, default=1000, help="megabytes for each worker")
    parser.add_argument("--times", type=float, default=5, help="the data's size over the workers' memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"pass": passes, "memory": memory, "small": small}[arguments.measure](Path(scratch), arguments)
