"""Other libraries, each behind the same small face, and an objective that trusts none of them."""

import logging
import warnings

import faiss
import numpy as np
import sklearn.cluster
import sklearnex.cluster
from superkmeans import SuperKMeans

logging.getLogger("sklearnex").setLevel(logging.ERROR)
warnings.simplefilter("ignore")


def objective(X, centres, weights=None, m=None):
    """Σ w min d², or FCM's Σ w uᵐ d², in float64."""
    origin = np.asarray(centres, float).mean(axis=0)
    centres, total = centres - origin, 0.0
    step = max(256, 2**20 // (len(centres) + X.shape[1]))
    for start in range(0, len(X), step):
        rows = X[start : start + step] - origin
        squares = rows @ (-2 * centres.T)
        squares += (centres**2).sum(axis=1)
        own = np.einsum("ij,ij->i", rows, rows)
        if m is None:
            costs = squares.min(axis=1) + own
        else:
            costs = (np.maximum(squares + own[:, None], 1e-12) ** (1 / (1 - m))).sum(axis=1) ** (1 - m)
        total += costs.sum() if weights is None else costs @ weights[start : start + step]
    return total


def to_metric(X, metric):
    """What a peer's user must do first, and the same map for centres in the data's units."""
    if metric == "euclidean":
        return X, lambda points: points
    X = X if X.dtype == np.float64 else X.astype(np.float32)
    if metric == "cosine":
        return X / np.linalg.norm(X, axis=1, keepdims=True), lambda points: points
    mean = X.mean(axis=0, dtype=float).astype(X.dtype)
    if metric == "standardized":
        scale = X.std(axis=0, dtype=float).astype(X.dtype)
        return (X - mean) / scale, lambda points: (points - mean) / scale
    factor = np.linalg.cholesky(np.linalg.inv(np.atleast_2d(np.cov(X.T)))).astype(X.dtype)
    return (X - mean) @ factor, lambda points: (points - mean) @ factor


def _float32(X):
    return np.ascontiguousarray(X, np.float32)


def _like_sklearn(module, **fixed):
    def fit(X, k, weights=None, start=None, iterations=None):
        given = {} if start is None else {"init": start, "n_init": 1, "max_iter": iterations, "tol": 0}
        return module.KMeans(k, random_state=0, **given, **fixed).fit(X, sample_weight=weights).cluster_centers_

    return fit


def _faiss(X, k, weights=None, start=None, iterations=None):
    given = {} if start is None else {"niter": iterations, "max_points_per_centroid": len(X)}
    model = faiss.Kmeans(X.shape[1], k, min_points_per_centroid=1, **given)
    model.train(_float32(X), None if weights is None else _float32(weights), start)
    if start is None:
        model.assign(_float32(X))  # A fit labels the rows.
    return model.centroids


def _superkmeans(X, k, weights=None, start=None, iterations=None):
    """It takes no start and no weights, so it runs as many iterations from rows of its own choosing."""
    given = {"iters": iterations, "early_termination": False, "hierarchical": False}
    given |= {"sampling_fraction": 1.0, "max_points_per_cluster": len(X)}
    model = SuperKMeans(k, X.shape[1], **({} if start is None else given))
    centres = model.train(_float32(X))
    if start is None:
        model.assign(_float32(X), centres)
    return centres


def dask_ml(X, k, weights=None, start=None, iterations=None):
    from dask_ml.cluster import KMeans

    given = {} if start is None else {"init": start, "max_iter": iterations, "tol": 0}
    return KMeans(k, random_state=0, **given).fit(X).cluster_centers_


KMEANS = {
    "scikit-learn": _like_sklearn(sklearn.cluster),
    "scikit-learn-intelex": _like_sklearn(sklearnex.cluster),
    "faiss": _faiss,
    "SuperKMeans": _superkmeans,
}
ELKAN = _like_sklearn(sklearn.cluster, algorithm="elkan")


def predictors(X, centres):
    """For each peer, a function from rows to their labels under these centres."""
    found = {}
    for name, module in (("scikit-learn", sklearn.cluster), ("scikit-learn-intelex", sklearnex.cluster)):
        points = centres.astype(np.float32 if X.dtype == np.float32 else np.float64)
        found[name] = (
            module.KMeans(len(points), init=points, n_init=1, max_iter=1).fit(points.repeat(3, axis=0)).predict
        )
    index = faiss.IndexFlatL2(X.shape[1])
    index.add(_float32(centres))
    found["faiss"] = lambda rows: index.search(_float32(rows), 1)[1][:, 0]
    found["SuperKMeans"] = lambda rows: SuperKMeans(*centres.shape).assign(_float32(rows), _float32(centres))
    return found


def fuzzy_c_means(X, centres, m):
    """The library's own two updates, as its `fit` alternates them. It yields the centres after each iteration."""
    from fcmeans import FCM

    model = FCM(n_clusters=len(centres), m=m, trained=True)
    model._centers = centres
    while True:
        model._update_u(X)
        model._update_centers(X)
        yield model._centers


def scikit_fuzzy(X, centres, m):
    from skfuzzy.cluster import _cmeans, cmeans_predict

    memberships = cmeans_predict(X.T, centres, m, error=0, maxiter=1)[0]
    while True:
        centres, memberships, *_ = _cmeans._cmeans0(X.T, memberships, len(centres), m, "euclidean")
        yield centres


FCM = {"fuzzy-c-means": fuzzy_c_means, "scikit-fuzzy": scikit_fuzzy}
