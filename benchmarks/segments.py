"""`prepare="auto"` on an untidy customer table: how right it is, and a large folder on small workers.

python benchmarks/segments.py quality
python benchmarks/segments.py large --gigabytes 5
"""

import argparse
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm
from peakmeans.engine.connecting import connect

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from customers import customers

FILE_ROWS, DISTINCT_FILES = 1_000_000, 4


def quality(seeds):
    runs = []
    for seed in seeds:
        (table, segment), (later, later_segment) = customers(20_000, seed), customers(20_000, seed + 1000, prices=1.05)
        model = pm.KMeans(5, prepare="auto", random_state=seed).fit(table)
        refit = pm.KMeans(5, prepare="auto", init=model).fit(later)
        numbers = pd.crosstab(segment, model.labels_).to_numpy().argmax(axis=1)
        others = {"FCM": pm.FuzzyCMeans(5, prepare="auto"), "standardized": pm.KMeans(5, metric="standardized")}
        labels = {name: other.set_params(random_state=seed).fit_predict(table) for name, other in others.items()}
        runs.append(
            {
                "index": adjusted_rand_score(segment, model.labels_),
                **{f"index, {name}": adjusted_rand_score(segment, found) for name, found in labels.items()},
                "refit agrees with the model": (refit.labels_ == model.predict(later)).mean(),
                "refit has the segment's number": (refit.labels_ == numbers[later_segment]).mean(),
            }
        )
    print(pd.DataFrame(runs).agg(["min", "median"]).T.round(4))


def write_folder(folder, gigabytes):
    """A few files' rows recur under new keys, since making rows is slower than clustering them."""
    made = [customers(FILE_ROWS, seed) for seed in range(DISTINCT_FILES)]
    tables = [pa.Table.from_pandas(table, preserve_index=False) for table, _ in made]
    size = number = 0
    while size < gigabytes * 1e9:
        table, path = tables[number % DISTINCT_FILES], folder / f"part-{number}.parquet"
        keys = pa.array(table["customer_id"].to_numpy() + number * FILE_ROWS)
        table = table.set_column(0, "customer_id", keys)
        pq.write_table(table, path, 250_000, compression="none", use_dictionary=["plan", "channel"])
        size, number = size + path.stat().st_size, number + 1
    print(f"{size / 1e9:.2f} GB, {number * FILE_ROWS:,} rows", flush=True)
    return made[0][1]


def watch_memory(peaks, done):
    while not done.wait(0.2):
        for process in psutil.Process().children(recursive=True):
            peaks[process.pid] = max(peaks.get(process.pid, 0), process.memory_info().rss)


def large(gigabytes, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        data, labels = Path(folder, "customers"), Path(folder, "labels.parquet")
        data.mkdir()
        segment, model = write_folder(data, gigabytes), pm.KMeans(5, prepare="auto", random_state=0)
        steps = {
            "fit": lambda: f"{model.fit(data).n_passes_} passes, missing_={model.missing_}",
            "describe": lambda: model.describe(data),
            "write": lambda: model.write(data, labels),
        }
        with connect(workers=2, memory_limit="1GB") as client:
            before, peaks, done = set(client.nthreads()), {}, threading.Event()
            watcher = threading.Thread(target=watch_memory, args=(peaks, done), daemon=True)
            watcher.start()
            for name, step in steps.items():
                began, found = time.perf_counter(), step()
                print(f"{name}: {time.perf_counter() - began:.1f} s\n{found}", flush=True)
            done.set()
            watcher.join()
            lost = len(before - set(client.nthreads()))
        print(f"peak memory of a worker {max(peaks.values()) / 1e6:.0f} MB; workers lost: {lost}")
        first = pd.read_parquet(labels, filters=[("customer_id", "<", FILE_ROWS)])
        keys = pq.read_table(data / "part-0.parquet", columns=["customer_id"])["customer_id"]
        found = first.set_index("customer_id")["label"].loc[np.asarray(keys)]
        print(f"index on the first file's rows: {adjusted_rand_score(segment, found):.4f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["quality", "large"])
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--scratch", help="Where to put the large folder.")
    given = parser.parse_args()
    quality(range(100, 120)) if given.what == "quality" else large(given.gigabytes, given.scratch)
