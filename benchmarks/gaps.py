"""What gaps cost: a fifth of each of 23 features is missing.

python benchmarks/gaps.py [--rows 1000000] [--clusters 8 16 64] [--seed 0]
"""

import argparse
import itertools
import time

import numpy as np
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm

FEATURES, SHARE, REPEATS = 23, 0.2, 7


def make(n_rows, k, dtype, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(k, size=n_rows)
    whole = (1.5 * rng.normal(size=(k, FEATURES)))[classes].astype(dtype)
    whole += rng.standard_normal(whole.shape, dtype)
    return whole, np.where(rng.random(whole.shape, np.float32) < SHARE, np.nan, whole), classes


def measure(estimator, k, X, classes):
    """The default fit's adjusted Rand index and skipped rows, and the seconds of an iteration over cached rows."""
    fitted = estimator(k, random_state=0).fit(X)
    model, seconds = fitted.model_, []
    with model.schema.open(X).through(model.schema.space.view).session() as data:
        for _ in range(REPEATS):
            began = time.perf_counter()
            data.reduce(model.statistic())
            seconds.append(time.perf_counter() - began)
    return adjusted_rand_score(classes, fitted.labels_), fitted.n_skipped_, min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--clusters", type=int, nargs="+", default=[8, 16, 64])
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for k, dtype in itertools.product(options.clusters, ("float32", "float64")):
        whole, holed, classes = make(options.rows, k, dtype, options.seed)
        for estimator in (pm.KMeans, pm.FuzzyCMeans):
            (best, _, plain), (index, skipped, partial) = (measure(estimator, k, X, classes) for X in (whole, holed))
            print(
                f"{estimator.__name__:11} k={k:<3} {dtype}: index {index:.4f} (complete {best:.4f}), "
                f"{skipped} skipped, iteration {1000 * partial:.1f} ms, {partial / plain:.2f} times a complete one"
            )


if __name__ == "__main__":
    main()
