"""Time default fuzzy c-means beside the textbook iteration at the same m, with too many centres or no clusters at all.

    python benchmarks/spare_centres.py shapes --seed 7     # 20 drawn shapes
    python benchmarks/spare_centres.py named sweep         # two hard cases, and k = 2..14 on the first

The default should take no longer than the textbook, or than half a second, and end within 0.01% of its objective.
"""

import argparse
import warnings

import numpy as np
from ratios import Ratio, report, timed
from workloads import blobs

import peakmeans as pm

FLOOR_SECONDS, OBJECTIVE_MARGIN = 0.5, 1e-4


def rows(n, d, clusters, rng):
    """Gaussian clusters whose centres have deviation 5. One cluster is data with no structure."""
    return blobs(n, d, clusters, 5.0, rng)[0]


def drawn(seed, count, budget):
    """Every fourth shape has no clusters. The others have k from 2 to five times the true number."""
    rng = np.random.default_rng(seed)
    while count:
        n, d = (int(np.exp(rng.uniform(np.log(a), np.log(b)))) for a, b in ((5_000, 1_000_000), (2, 65)))
        clusters = 1 if count % 4 == 0 else int(rng.integers(2, 9))
        k = int(rng.integers(2, 26 if clusters == 1 else 5 * clusters + 1))
        if n * k * (d + 16) <= budget:
            count -= 1
            yield rows(n, d, clusters, rng), clusters, k


def named():
    yield rows(60_000, 5, 3, np.random.default_rng(0)), 3, 14
    yield rows(50_000, 22, 1, np.random.default_rng(0)), 1, 22


def textbook(X, k, m):
    return pm.FuzzyCMeans(k, m=m, algorithm="bezdek", random_state=0).fit(X)


def one_fit(X, clusters, k):
    ours, fast = timed(lambda: pm.FuzzyCMeans(k, random_state=0).fit(X), most=1)
    theirs, plain = timed(lambda: textbook(X, k, fast.m_), most=1)
    excess = fast.objective_ / plain.objective_ - 1
    note = f"m={fast.m_:g}, {fast.n_passes_} passes for {plain.n_passes_}, objective {excess:+.4%}"
    note += " **missed**" * (excess > OBJECTIVE_MARGIN)
    data = f"{len(X):,} × {X.shape[1]} in {clusters}, k={k}"
    return Ratio("default FCM", data, ours, "textbook or floor", max(theirs, FLOOR_SECONDS), 1, note)


def sweep():
    X, ks = next(named())[0], range(2, 15)
    ours, found = timed(lambda: pm.sweep(pm.FuzzyCMeans(random_state=0), X, ks), most=1)
    theirs, plain = timed(lambda: [textbook(X, k, found.best.m_) for k in ks], most=1)
    excess = max(found.models[model.n_clusters].objective_ / model.objective_ - 1 for model in plain)
    note = f"m={found.best.m_:g}, {found.n_passes} passes, worst objective {excess:+.4%}"
    return Ratio("FCM sweep", "60,000 × 5 in 3, k=2..14", ours, "13 textbook fits", theirs, 1, note)


def ratios(arguments):
    if "named" in arguments.parts:
        yield from (one_fit(*case) for case in named())
    if "shapes" in arguments.parts:
        yield from (one_fit(*case) for case in drawn(arguments.seed, arguments.count, arguments.budget))
    if "sweep" in arguments.parts:
        yield sweep()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["named", "shapes", "sweep"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=20, help="how many shapes to draw")
    parser.add_argument("--budget", type=float, default=1.5e8, help="the most rows × clusters × (features + 16)")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The textbook seldom converges here.
    for n_features in (2, 40):  # Compile or load the kernels.
        pm.sweep(pm.FuzzyCMeans(m=1.3, max_iter=1), rows(40_000, n_features, 40, np.random.default_rng(0)), [2, 40])
    report(ratios(arguments))
