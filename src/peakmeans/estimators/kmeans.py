"""The K-means estimator."""

from __future__ import annotations

from peakmeans.estimators.base import Clusterer
from peakmeans.methods.kmeans.method import KMeansMethod


class KMeans(Clusterer):
    """K-means for data of any size, on threads or on the active Dask client.

    Parameters
    ----------
    n_clusters
        How many clusters to find.
    init
        "auto", "inofrep", "elagha", "al-daoud", "k-means++", "k-means||", "random", the centres themselves, or an
        object from `peakmeans.init`.
    n_init
        Restarts, which share their passes. "auto" is 10 for "random" and "elagha", and otherwise 1.
    max_iter
        The most centre updates, not counting work on the sample.
    tol
        Stop when Σ‖Δcentre‖² is at most this times the mean variance of a feature.
    algorithm
        "lloyd" makes one pass for each iteration; "auto" gets the same iterates from far fewer.
    metric
        "euclidean", "standardized", "mahalanobis", "cosine", or a norm matrix.
    random_state
        A seed gives the same bits on any number of threads or workers.
    verbose
        Print each iteration.
    checkpoint
        A file in which to keep the fit's progress, and from which to resume it.
    """

    method = KMeansMethod
