"""The fuzzy c-means estimator."""

from __future__ import annotations

import os
from typing import Any

from sklearn.utils import ClassifierTags

from peakmeans.estimators.base import Clusterer
from peakmeans.methods.fuzzy.method import FuzzyMethod


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means for data of any size, on threads or on the active Dask client.

    It takes the parameters of `KMeans`, with "bezdek" as the textbook `algorithm`, and these:

    Parameters
    ----------
    m
        The fuzziness, above 1. "auto" is 2, or the largest lower value at which the centres stay distinct.
    stop
        "centers" is the K-means rule. "memberships" stops when Σ|ΔU| < `tol`.

    Attributes
    ----------
    objective_
        Σ w uᵐ d² at the final centres.
    m_
        The fuzziness that was used.
    """

    method = FuzzyMethod

    m_: float

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        tol: float = 1e-8,
        stop: str = "centers",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        algorithm: str = "auto",
        metric: Any = "euclidean",
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.m, self.stop = m, stop
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    def predict_proba(self, X: Any) -> Any:
        """Each row's membership of each cluster; NaN for a row with a missing value."""
        return self._per_row(X, "membership")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # scikit-learn reads these wherever it finds predict_proba.
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
