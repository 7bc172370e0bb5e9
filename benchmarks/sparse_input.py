"""The default fit on sparse rows beside scikit-learn's: python benchmarks/sparse_input.py [CASE ...]

The TF-IDF is of the Python files that are installed here, in documents of 40 or 200 lines.
"""

import itertools
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.cluster import KMeans
from sklearn.feature_extraction.text import TfidfVectorizer

import peakmeans as pm

SEEDS = range(100, 112)


def tfidf(lines: int, count: int, words: int) -> Any:
    paths = sorted(Path(sysconfig.get_path("purelib")).rglob("*.py"))
    texts = (paths[i].read_text(errors="ignore").splitlines() for i in np.random.default_rng(0).permutation(len(paths)))
    documents = ("\n".join(text[at : at + lines]) for text in texts for at in range(0, len(text), lines))
    return TfidfVectorizer(max_features=words).fit_transform(itertools.islice(documents, count))


def uniform(n: int, d: int, density: float) -> Any:
    return scipy.sparse.random_array((n, d), density=density, format="csr", dtype=np.float32, rng=0)


#: How to make the rows, and k.
CASES = {
    "uniform": (lambda: uniform(50_000, 20_000, 0.003), 20),
    "short": (lambda: tfidf(40, 50_000, 40_000), 20),
    "long": (lambda: tfidf(200, 12_000, 8_000), 50),
}


def rows_of(case: str) -> Any:
    path = Path(tempfile.gettempdir()) / f"peakmeans-sparse-{case}.npz"
    if not path.exists():
        scipy.sparse.save_npz(path, CASES[case][0](), compressed=False)
    return scipy.sparse.load_npz(path)


def objective(X: Any, centers: Any) -> float:
    X, centers = X.astype(np.float64), centers.astype(np.float64)
    return float((X.data**2).sum() + ((centers**2).sum(axis=1) - 2 * (X @ centers.T)).min(axis=1).sum())


def mean_fit(estimator: Any, X: Any, k: int) -> Any:
    """The mean seconds and objective over the seeds."""
    estimator(k, random_state=0).fit(X)
    runs = []
    for seed in SEEDS:
        started = time.perf_counter()
        model = estimator(k, random_state=seed).fit(X)
        runs.append((time.perf_counter() - started, objective(X, model.cluster_centers_)))
    return np.mean(runs, axis=0)


def compare(case: str) -> None:
    X, k = rows_of(case), CASES[case][1]
    print(f"{case}: {X.shape[0]:,} × {X.shape[1]:,} at {X.nnz / np.prod(X.shape):.2%}, {X.dtype}, k = {k}")
    (seconds, own), (their_seconds, theirs) = (mean_fit(estimator, X, k) for estimator in (pm.KMeans, KMeans))
    print(f"  {seconds:.3f} s, {their_seconds / seconds:.1f}× scikit-learn, objective {own / theirs - 1:+.2%}")


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        compare(case)
