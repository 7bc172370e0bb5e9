"""Possibilistic fuzzy c-means beside fuzzy c-means: python benchmarks/possibilistic.py iteration|passes|noise"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import roc_auc_score
from workloads import blobs, named

import peakmeans as pm

SHAPES = [(1_000_000, 4, 8), (500_000, 16, 16), (100_000, 48, 16), (200_000, 32, 64)]


def iteration():
    """The pass that one update needs, on rows in memory. The two methods take turns."""
    for n, d, k in SHAPES:
        for dtype in ("float32", "float64"):
            X = blobs(n, d, k, 4, np.random.default_rng(0))[0].astype(dtype)
            settings = {"m": 2, "init": X[:k], "max_iter": 1, "algorithm": "bezdek"}
            models = [kind(k, **settings).fit(X[:5000]).model_ for kind in (pm.FuzzyCMeans, pm.PossibilisticCMeans)]
            seconds = np.empty((9, 2))
            with pm.open_dataset(X).session() as data:
                for repeat, method in np.ndindex(seconds.shape):
                    began = time.perf_counter()
                    data.reduce(models[method].statistic())
                    seconds[repeat, method] = time.perf_counter() - began
            fcm, pfcm = np.median(seconds[2:], axis=0) * 1e3
            print(f"{n:,} × {d}, k={k}, {dtype}: FCM {fcm:.1f} ms, possibilistic {pfcm:.1f} ms, {pfcm / fcm:.2f}×")


def passes():
    """The default fits of shape F, from Zarr with no cache."""
    work = named("F")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.zarr"
        zarr.create_array(path, data=work.X, chunks=(len(work.X) // 40, work.X.shape[1]))
        for seed in range(2):
            for kind in (pm.FuzzyCMeans, pm.PossibilisticCMeans):
                model = kind(work.k, random_state=seed).fit(pm.open_dataset(path, cache=0))
                print(f"seed {seed}, {kind.__name__}: {model.n_passes_} passes, m={model.m_}, {model.converged_=}")


def noisy(n, d, k, margin, rng):
    """Unit clusters at least eight apart, and a tenth of uniform noise that reaches `margin` past their centres."""
    while pdist(truth := rng.uniform(0, 30, (k, d))).min() < 8:
        pass
    is_noise = np.arange(n) < n // 10
    X = truth[rng.integers(k, size=n)] + rng.normal(size=(n, d))
    X[is_noise] = rng.uniform(truth.min(axis=0) - margin, truth.max(axis=0) + margin, (n // 10, d))
    return X, truth, is_noise


def noise():
    """The mean distance from a true centre to the nearest one found, and how well low typicality marks the noise."""
    for n, d, k, margin in [(5_000, 2, 4, 5), (5_000, 2, 4, 15), (100_000, 2, 5, 10), (20_000, 8, 6, 10)]:
        rows = []
        for seed in range(100, 110):
            X, truth, is_noise = noisy(n, d, k, margin, np.random.default_rng(seed))
            fcm, pfcm = (kind(k, random_state=seed).fit(X) for kind in (pm.FuzzyCMeans, pm.PossibilisticCMeans))
            errors = [cdist(truth, model.cluster_centers_).min(axis=1).mean() for model in (fcm, pfcm)]
            rows.append([*errors, roc_auc_score(~is_noise, pfcm.typicality(X).max(axis=1))])
        fcm, pfcm, auc = np.transpose(rows)
        print(
            f"{n:,} × {d}, k={k}, margin {margin}: FCM {fcm.mean():.3f}, possibilistic {pfcm.mean():.3f}, nearer for "
            f"{(pfcm < fcm).sum()} of 10 seeds; AUC {auc.mean():.3f}, at least {auc.min():.3f}"
        )


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (iteration, passes, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    tasks[parser.parse_args().task]()
