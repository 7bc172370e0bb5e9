"""Gaussian mixtures and Gustafson-Kessel beside scikit-learn and Spark ML.

python benchmarks/mixtures.py [iterations] [defaults] [passes] [spark]
"""

import sys
import threading
import time
import warnings

import numpy as np
from ratios import Ratio, iteration_seconds, report, timed
from sklearn import mixture
from stored import as_parquet, as_zarr, spark_rows
from workloads import Workload, named

import peakmeans as pm

#: Rows, features, components, and the least ratio to scikit-learn's iteration.
SHAPES = [(1_000_000, 4, 8, 25), (500_000, 16, 16, 12), (100_000, 48, 16, 4)]
SPARK_TARGET = 30


def tilted(n, d, k, dtype, seed=20):
    """Gaussians with random covariances, which overlap a little."""
    rng = np.random.default_rng(seed)
    centres, classes = rng.normal(size=(k, d)) * 7 / d**0.5, rng.integers(k, size=n)
    X = rng.standard_normal((n, d), dtype)
    for j in range(k):
        X[classes == j] = X[classes == j] @ (np.eye(d) + rng.normal(size=(d, d)) * 0.6 / d**0.5) + centres[j]
    return Workload("tilted", X, k, centres)


def iterations():
    for n, d, k, target in SHAPES:
        for dtype in (np.float32, np.float64):
            w = tilted(n, d, k, dtype)
            given = {"weights_init": [1 / k] * k, "means_init": w.truth, "precisions_init": [np.eye(d)] * k}
            ours = iteration_seconds(pm.GaussianMixture(k, tol=0, max_iter=8, **given), w.X)
            peer = mixture.GaussianMixture(k, tol=0, max_iter=1, **given).fit(w.X[:1000])
            theirs = timed(lambda peer=peer, w=w: peer._m_step(w.X, peer._e_step(w.X)[1]), 1, 2)[0]  # noqa: SLF001
            yield Ratio("mixture iteration", str(w), ours, "scikit-learn", theirs, target)
            for m in (2, 1.3):
                model = pm.GustafsonKessel(k, m=m, init=w.truth, algorithm="textbook", tol=0, max_iter=8)
                yield Ratio(f"GK iteration, m={m}", str(w), iteration_seconds(model, w.X), "our mixture", ours, 0.8)


def defaults():
    for d, k, dtype in ((4, 8, np.float32), (4, 8, np.float64), (16, 16, np.float32)):
        w = tilted(1_000_000, d, k, dtype)
        ours, model = timed(lambda w=w: pm.GaussianMixture(w.k, random_state=0).fit(w.X), 2, 3)
        theirs, peer = timed(lambda w=w: mixture.GaussianMixture(w.k, random_state=0).fit(w.X), most=1)
        note = f"mean log-likelihood {model.score(w.X):.5f} against {peer.score(w.X):.5f}"
        yield Ratio("default mixture", str(w), ours, "scikit-learn", theirs, 10, note)


def passes():
    with as_zarr(w := named("F")) as path:
        for kind in (pm.GaussianMixture, pm.GustafsonKessel):
            model = kind(w.k, random_state=0).fit(pm.open_dataset(path, cache=0))
            print(f"{kind.__name__} on F, cache=0: {model.n_passes_} passes", model.converged_, model.model_.scalars)
    yield from ()


def spark():
    """Spark is stopped a little after it has taken the target's multiple of our time."""
    from py4j.protocol import Py4JJavaError
    from pyspark.ml.clustering import GaussianMixture

    with as_parquet(w := named("F")) as folder:
        ours = timed(lambda: pm.GaussianMixture(w.k, random_state=0).fit(folder), 3, 2)[0]
        with spark_rows(folder) as (session, rows):
            timer = threading.Timer(1.1 * SPARK_TARGET * ours, session.sparkContext.cancelAllJobs)
            started, note = time.perf_counter(), ""
            timer.start()
            try:
                GaussianMixture(k=w.k, seed=0).fit(rows)
            except Py4JJavaError:
                if time.perf_counter() - started < timer.interval:
                    raise
                note = "Spark was stopped unfinished"
            timer.cancel()
            theirs = time.perf_counter() - started
    yield Ratio("default mixture from Parquet", str(w), ours, "Spark ML", theirs, SPARK_TARGET, note)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (iterations, defaults, passes, spark)}
    report(ratio for name in sys.argv[1:] or parts for ratio in parts[name]())
