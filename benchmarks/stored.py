"""Work on data in storage: through the estimator, the command line and a cluster, and beside distributed peers."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from ratios import Ratio, timed

import peakmeans as pm
from peakmeans.engine.connecting import local_cluster


@contextmanager
def as_zarr(w):
    """The workload as a Zarr array of 40 zstd chunks, in a folder that also takes the outputs."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.zarr"
        zarr.create_array(path, data=w.X, chunks=(max(1000, -(-len(w.X) // 40)), w.X.shape[1]))
        yield path


def scan(path):
    return timed(lambda: da.from_zarr(str(path)).sum().compute(), 3, 3)[0]


def _calls(w, path, where):
    floor, model = scan(path), pm.KMeans(w.k, metric=w.metric, random_state=0)
    fuzzy = pm.FuzzyCMeans(w.k, metric=w.metric, random_state=0)
    calls = {
        "fit": lambda: model.fit(path),
        "FCM fit": lambda: fuzzy.fit(path),
        "predict": lambda: model.predict(path).max().compute(),
        "predict_proba": lambda: fuzzy.predict_proba(path).max().compute(),
        "transform": lambda: model.transform(path).max().compute(),
        "write": lambda: model.write(path, path.with_name("labels.zarr"), overwrite=True),
        "polygons": lambda: pm.frequency_polygons(path),
        "validity": lambda: model.validity(path),
        "sweep k=2..6": lambda: pm.sweep(model, path, range(2, 7)),
    }
    for name, call in calls.items():
        yield Ratio(f"{name}, {where}", str(w), timed(call, 1, 2)[0], "one Dask scan", floor, None)


def interfaces(w):
    with as_zarr(w) as path:
        yield from _calls(w, path, "Zarr on threads")
        floor, out = scan(path), path.with_name("out")
        commands = {
            "fit": ["-k", w.k, "--metric", w.metric, "--out", out],
            "polygons": [],
            "sweep": ["-k", "2..6", "--metric", w.metric],
        }
        for name, options in commands.items():
            line = [sys.executable, "-m", "peakmeans", name, path, *options, "--json"]
            seconds, done = timed(
                lambda line=line: subprocess.run(map(str, line), capture_output=True, check=True), 9, 1
            )
            json.loads(done.stdout)
            yield Ratio(f"{name}, command line", str(w), seconds, "one Dask scan", floor, None)
        with local_cluster(2):
            yield from _calls(w, path, "Zarr on two workers")


def _against_truth(w, centres):
    import peers

    return f"{peers.objective(w.X, centres) / peers.objective(w.X, w.truth) - 1:+.3%} on the true centres' objective"


def _our_fits(w, path):
    for kind, most in ((pm.KMeans, 3), (pm.FuzzyCMeans, 6)):
        for cache in ("auto", 0):
            data = pm.open_dataset(path, cache=cache)
            seconds, model = timed(lambda kind=kind, data=data: kind(w.k, random_state=0).fit(data), 6, 3)
            note = f"{model.n_passes_} passes; {_against_truth(w, model.cluster_centers_)}"
            target = 1 / most if cache else None
            yield Ratio(
                f"default {kind.__name__}, cache={cache}", str(w), seconds, "one Dask scan", scan(path), target, note
            )


def out_of_core(w):
    """Default fits from Zarr on two one-thread workers."""
    with as_zarr(w) as path, local_cluster(2):
        yield from _our_fits(w, path)


def _our_default(w, path):
    return timed(lambda: pm.KMeans(w.k, random_state=0).fit(path), 6, 3)[0]


def dask_ml(w):
    import peers

    with as_zarr(w) as path, local_cluster(2):
        ours = _our_default(w, path)
        theirs, centres = timed(lambda: peers.dask_ml(da.from_zarr(str(path)), w.k), most=1)
    yield Ratio("default fit from Zarr", str(w), ours, "dask-ml", theirs, 100, _against_truth(w, centres))


@contextmanager
def as_parquet(w):
    """The workload as a folder of 40 zstd files."""
    names = [f"x{j}" for j in range(w.X.shape[1])]
    with tempfile.TemporaryDirectory() as folder:
        for number, part in enumerate(np.array_split(w.X, 40)):
            table = pa.table(dict(zip(names, part.T.copy(), strict=True)))
            pq.write_table(table, f"{folder}/{number}.parquet", compression="zstd", use_dictionary=False)
        yield folder


@contextmanager
def spark_rows(folder):
    """A Spark session on two cores, and the folder's rows as its feature vectors."""
    from pyspark.ml.feature import VectorAssembler
    from pyspark.sql import SparkSession

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    builder = SparkSession.builder.master("local[2]")
    settings = {"driver.memory": "8g", "ui.enabled": "false", "driver.bindAddress": "127.0.0.1"}
    for key, value in (settings | {"driver.host": "127.0.0.1"}).items():
        builder = builder.config(f"spark.{key}", value)
    with builder.getOrCreate() as session:
        table = session.read.parquet(folder)
        yield session, VectorAssembler(inputCols=table.columns, outputCol="features").transform(table)


def spark(w):
    from pyspark.ml.clustering import KMeans

    with as_parquet(w) as folder:
        with local_cluster(2):
            ours = _our_default(w, folder)
        with spark_rows(folder) as (_, rows):
            theirs, model = timed(lambda: KMeans(k=w.k, seed=0).fit(rows), most=1)
            centres = np.array(model.clusterCenters())
    yield Ratio("default fit from Parquet", str(w), ours, "Spark ML", theirs, 30, _against_truth(w, centres))
