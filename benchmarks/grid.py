"""Time peakmeans beside its peers, and print the worst ratios first. Run it on a quiet machine.

    python benchmarks/grid.py                          # everything: about an hour on two cores
    python benchmarks/grid.py lloyd fcm --on A B       # some contests, on some data
    python benchmarks/grid.py --on drawn --seed 7      # every contest that takes shapes drawn from a seed

The data sets are the shapes A to F, `photographs`, `skin`, `embeddings`, `drawn`, `corners`, and the folders `uci`,
`large` and `sipu` of $PEAKMEANS_SHARED/data; or the path of a .npy file. The peers are listed in
benchmarks/requirements.txt.
"""

import argparse
import os
import statistics
from importlib import import_module

import numpy as np
import workloads
from ratios import report

import peakmeans as pm

SHAPES, DRAWN, FOLDERS = list("ABCDEF"), ["drawn", "corners"], ["uci", "large", "sipu"]
#: Each contest's module, and the data that it runs on unless told otherwise.
CONTESTS = {
    "lloyd": ("contests", [*"ABCDE", "embeddings"]),
    "fcm": ("contests", [*"ABCDE", *DRAWN]),
    "default_fit": ("contests", [*SHAPES, "photographs", "skin", "embeddings", *DRAWN]),
    "predict": ("contests", [*"ABCDE", "photographs", "embeddings", *DRAWN]),
    "per_row": ("contests", [*"ABCDE", "photographs", "embeddings", *DRAWN]),
    "polygons": ("contests", [*SHAPES, *DRAWN]),
    "the_rest": ("contests", ["B", "photographs", "drawn"]),
    "ten_starts": ("contests", FOLDERS),
    "fcm_to_convergence": ("contests", ["F"]),
    "merged_rows": ("contests", ["photographs"]),
    "interfaces": ("stored", ["B", "photographs"]),
    "out_of_core": ("stored", ["F"]),
    "dask_ml": ("stored", ["F"]),
    "spark": ("stored", ["F"]),
}


def load(name, arguments):
    if name == "drawn":
        return workloads.drawn(arguments.seed, arguments.count, arguments.budget)
    if name.endswith(".npy"):
        return [workloads.Workload(os.path.basename(name), np.load(name), k) for k in arguments.k]
    if name == "corners":
        return workloads.corners(arguments.seed)
    if name in (*FOLDERS, "skin") and "PEAKMEANS_SHARED" not in os.environ:
        print(f"Skipping {name}: PEAKMEANS_SHARED is not set.")
        return []
    return workloads.public_sets(name) if name in FOLDERS else [workloads.named(name)]


def warm_up():
    """Compile or load every kernel, so that no timing includes that."""
    for dtype in ("float32", "float64"):
        X = np.random.default_rng(0).random((2000, 100)).astype(dtype, order="F")
        X[0] = np.nan
        for metric in ("standardized", "cosine"):
            pm.KMeans(70, init="inofrep", max_iter=2, metric=metric).fit(X).transform(X)
            pm.FuzzyCMeans(70, m=1.01, init="random", n_init=1, max_iter=1, metric=metric).fit(X)
            pm.FuzzyCMeans(2, m=1.01, metric=metric).fit(X).validity(X)
        pm.frequency_polygons(X)


def ratios(arguments):
    chosen = {name: CONTESTS[name] for name in arguments.contests or CONTESTS}
    for data in arguments.on or dict.fromkeys(name for _, usual in chosen.values() for name in usual):
        for workload in load(data, arguments):
            for name, (module, usual) in chosen.items():
                if data in usual or (arguments.on and arguments.contests):
                    # Imported late, since Dask's workers import this file and must not load the peers.
                    yield from getattr(import_module(module), name)(workload)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("contests", nargs="*", help=", ".join(CONTESTS))
    parser.add_argument("--on", nargs="+", metavar="DATA")
    parser.add_argument("-k", type=int, nargs="+", default=[1024, 4096], help="for data in a .npy file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="how many shapes to draw")
    parser.add_argument("--budget", type=float, default=1e10, help="the most rows × (features + 4) × (clusters + 8)")
    arguments = parser.parse_args()
    warm_up()
    found = report(ratios(arguments))
    if large := [r.ratio for r in found if r.work == "default fit, from 100,000 rows"]:
        mean = statistics.geometric_mean(large)
        print(f"\nDefault fit over scikit-learn's, geometric mean of {len(large)}: {mean:.3g}×")
