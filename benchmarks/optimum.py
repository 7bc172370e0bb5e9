"""How near the default fits come to the best optimum known.

python benchmarks/optimum.py kmeans --clusters 8 --first-seed 100
python benchmarks/optimum.py fcm --soil meuse.txt

The data is in $PEAKMEANS_SHARED/data. The Meuse soil samples come with the scikit-gstat package.
"""

import argparse
import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import workloads

import peakmeans as pm

TARGET = 1e-3
SOIL_COLUMNS = ["cadmium", "copper", "lead", "zinc", "elev", "dist", "om"]


def landsat_pixels():
    import rasterio

    bands = []
    for path in sorted((Path(os.environ["PEAKMEANS_SHARED"]) / "data/rasters").glob("lsat7_*.tif")):
        with rasterio.open(path) as raster:
            bands.append(raster.read(1, masked=True).astype(np.float32).filled(np.nan).ravel())
    pixels = np.column_stack(bands)
    return pixels[np.isfinite(pixels).all(axis=1)]


def report(name, make, X, seeds, reference, with_own):
    """Fit for each seed. `reference(model)` gives the objective to reach, which may be `with_own` fits' too."""
    make(seeds[0]).fit(X)
    started = time.perf_counter()
    fits = [make(seed).fit(X) for seed in seeds]
    milliseconds = 1e3 * (time.perf_counter() - started) / len(fits)
    lowest = min(fit.objective_ for fit in fits) if with_own else np.inf
    excess = np.array([fit.objective_ / min(reference(fit), lowest) - 1 for fit in fits])
    passes = "".join(str(min(fit.n_passes_, 9)) for fit in fits)
    print(
        f"{name:28} worst {excess.max():+.3%}, {(excess > TARGET).sum()} of {len(fits)} miss, "
        f"{milliseconds:.0f} ms, passes {passes}",
        flush=True,
    )


def kmeans(options, seeds):
    """Beside the best of these fits and of many from k-means++."""
    sets = {"skin": workloads.skin().X, "photographs": workloads.photographs().X, "Landsat": landsat_pixels()}
    for name, X in sets.items():
        for k in options.clusters:
            best = pm.KMeans(k, init="k-means++", n_init=options.starts, tol=1e-5, random_state=0).fit(X).objective_
            report(f"{name}, k={k}", lambda s, k=k: pm.KMeans(k, random_state=s), X, seeds, lambda _, b=best: b, True)


def fcm(options, seeds):
    """Beside the best of the random starts at the same m."""
    sets = [(w.name, w.X, w.k, {}) for folder in ("uci", "large") for w in workloads.public_sets(folder)]
    if options.soil:
        soil = pd.read_csv(options.soil)[SOIL_COLUMNS].dropna().to_numpy()
        sets.append(("Meuse", soil, 6, {"m": 1.3, "metric": "mahalanobis"}))
    for name, X, classes, settings in sets:
        _fuzzy_case(name, X, classes + options.extra_clusters, settings, options.starts, seeds)


def _fuzzy_case(name, X, k, settings, starts, seeds):
    found = {}

    def random_starts(fit):
        if fit.m_ not in found:
            model = pm.FuzzyCMeans(k, init="random", n_init=starts, random_state=seeds[0], **settings | {"m": fit.m_})
            found[fit.m_] = model.fit(X).objective_
        return found[fit.m_]

    report(f"{name}, k={k}", lambda s: pm.FuzzyCMeans(k, random_state=s, **settings), X, seeds, random_starts, False)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=["kmeans", "fcm"])
    parser.add_argument("--clusters", type=int, nargs="+", default=[8], help="for K-means")
    parser.add_argument("--extra-clusters", type=int, default=0, help="for FCM, beyond the number of classes")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--soil", help="the path of meuse.txt")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Some centres have merged")
    {"kmeans": kmeans, "fcm": fcm}[options.method](options, range(options.first_seed, options.first_seed + 10))


if __name__ == "__main__":
    main()
