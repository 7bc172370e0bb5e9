"""The sweep over k: its passes and time against separate fits, and how often it recommends the true k.

python benchmarks/sweep.py cost [FOLDER] [--method fcm]    # FOLDER keeps the data for another run
python benchmarks/sweep.py generated [--sets 140] [--seed 1000]
python benchmarks/sweep.py labelled FOLDER    # CSV files whose last column is the class, such as the SIPU sets
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class

#: The rule was designed on the first five, with seeds under 1000.
FAMILIES = ("round", "uneven sizes", "uneven spreads", "stretched", "grouped", "heavy tails", "boxes")


def generated(seed):
    """A mixture of 3 to 20 clusters in 2 to 32 features, whose nearest two centres are 4 to 8 deviations apart."""
    rng, family = np.random.default_rng(seed), FAMILIES[seed % len(FAMILIES)]
    k, d = int(rng.integers(3, 21)), int(rng.choice([2, 3, 5, 8, 16, 32]))
    # The most even of a few layouts, or one close pair would push all the others far apart.
    centers = max(rng.uniform(size=(30, k, d)), key=lambda layout: pdist(layout).min())
    if family == "grouped":
        centers += rng.normal(size=(3, d))[np.arange(k) % 3]
    centers *= rng.uniform(4, 8) / pdist(centers).min()
    shares = 10 ** rng.uniform(size=k) if family == "uneven sizes" else np.ones(k)
    classes = rng.choice(k, 150 * k, p=shares / shares.sum())
    noise = rng.normal(size=(len(classes), d))
    if family == "uneven spreads":
        noise *= rng.uniform(0.4, 1.3, k)[classes, None]
    elif family == "stretched":
        turns = np.linalg.qr(rng.normal(size=(k, d, d))).Q * rng.uniform(0.4, 1.4, (k, 1, d))
        noise = np.einsum("nij,nj->ni", turns[classes], noise)
    elif family == "heavy tails":
        noise = rng.standard_t(5, noise.shape) * 0.6**0.5
    elif family == "boxes":
        noise = rng.uniform(-(3**0.5), 3**0.5, noise.shape)
    return family, centers[classes] + noise, k


def trial(method, X, k):
    """What is chosen among half to one and a half times the true k."""
    found = pm.sweep(estimator_class(method)(random_state=0), X, range(max(2, (k + 1) // 2), (3 * k + 1) // 2 + 1))
    return {"true": k, "recommended": found.best_k, **found.choices, "inofrep": found.inofrep_estimate}


def report_generated(options):
    sets = map(generated, range(options.seed, options.seed + options.sets))
    trials = pd.DataFrame([{"family": family, **trial(options.method, X, k)} for family, X, k in sets])
    hits = trials.set_index("family").pipe(lambda frame: frame.eq(frame["true"], axis=0))
    print(
        pd.concat([hits.groupby("family").sum(), hits.sum().to_frame("all").T]).T.rename({"true": "sets"}).to_string()
    )


def report_labelled(options):
    trials = {}
    for path in sorted((options.folder or Path()).glob(f"{options.only}.csv*")):
        frame = pd.read_csv(path)
        trials[path.name.split(".")[0]] = trial(options.method, frame.iloc[:, :-1], frame.iloc[:, -1].nunique())
    print(pd.DataFrame(trials).to_string())


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def report_cost(options):
    """Shape F from Zarr, on threads, with no cache."""
    estimator, ks = estimator_class(options.method), range(2, 13)
    with tempfile.TemporaryDirectory() as folder:
        if not (path := (options.folder or Path(folder)) / "f.zarr").exists():
            pm.generate(path, 10_000_000, n_features=16, n_clusters=16, spread=1.5, chunk_rows=250_000)
        data = pm.open_dataset(path, cache=0)
        pm.sweep(estimator(random_state=0), np.random.default_rng(0).random((50_000, 16), np.float32), [2])  # Compile.
        found, seconds = timed(pm.sweep, estimator(random_state=0), data, ks)
        same = {"m": found.best.m_} if options.method == "fcm" else {}
        alone = [timed(estimator(k, random_state=0, **same).fit, data) for k in ks]
    print(f"sweep with all indices: {found.n_passes} passes, {seconds:.1f} s", same or "")
    print(f"passes of each fit alone: {[model.n_passes_ for model, _ in alone]}")
    fits = sum(spent for _, spent in alone)
    print(f"eleven fits, with no indices: {fits:.1f} s, {fits / seconds:.2f}× the sweep")


if __name__ == "__main__":
    reports = {"cost": report_cost, "generated": report_generated, "labelled": report_labelled}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("report", choices=reports)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", default="*", help="a pattern for the names in the folder")
    parser.add_argument("--method", choices=METHODS, default="kmeans")
    parser.add_argument("--sets", type=int, default=140)
    parser.add_argument("--seed", type=int, default=1000)
    options = parser.parse_args()
    reports[options.report](options)
