"""The K-means estimator."""

from __future__ import annotations

import os
from typing import Any

from peakmeans.algorithms.kmeans import BoundaryLloyd, Lloyd, boundary_share
from peakmeans.algorithms.loop import Method, Rule, shift_rule
from peakmeans.estimators.attempt import Attempt
from peakmeans.estimators.base import Clusterer
from peakmeans.init import Given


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

    _textbook = "lloyd"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        algorithm: str = "auto",
        metric: Any = "euclidean",
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    def _method(self, attempt: Attempt) -> tuple[Method, Rule, bool]:
        survey, geometry, automatic = attempt.survey, attempt.geometry, attempt.automatic
        # Given centres keep scikit-learn's exact rule, under which one far row can stop the fit early.
        variance = survey.variance if attempt.start_name == Given.name else survey.robust_variance
        rule = shift_rule(self.tol * variance, geometry)
        if self.algorithm == "lloyd":
            return Lloyd(geometry), rule, automatic
        share = boundary_share(survey.moments.n_rows, survey.data.source.n_features, attempt.slot[1])
        return (
            BoundaryLloyd(geometry, survey.projected_sample, share, attempt.slot, automatic),
            rule,
            automatic,
        )
