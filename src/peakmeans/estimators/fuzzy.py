"""The fuzzy c-means estimator."""

import os
from collections.abc import Mapping
from typing import Any

from peakmeans.estimators.docstrings import inherit_docs
from peakmeans.estimators.soft import SoftClusterer
from peakmeans.methods.fuzzy.method import FuzzyMethod


@inherit_docs
class FuzzyCMeans(SoftClusterer):
    """Fuzzy c-means for data of any size, on threads or on the active Dask client.

    Parameters
    ----------
    m : float or "auto", default "auto"
        The fuzziness, above 1. "auto" is 2, or the largest lower value at which the centres stay distinct.
    tol : float, default 1e-8
        The threshold of the rule that `stop` names.
    stop : {"centers", "memberships"}, default "centers"
        With "centers", stop when Σ‖Δcentre‖² is at most `tol` times the mean variance of a feature. With "memberships",
        stop when Σ|ΔU| < `tol`.
    algorithm : {"auto", "bezdek"}, default "auto"
        With "bezdek", each iteration is the textbook's, and one pass; "auto" needs fewer passes.

    Attributes
    ----------
    objective_ : float
        The sum Σ w uᵐ d² at the final centres.
    m_ : float
        The fuzziness that was used.

    References
    ----------
    .. [1] J. C. Bezdek, "Pattern Recognition with Fuzzy Objective Function Algorithms", Plenum Press, 1981.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.FuzzyCMeans(2, m=2, random_state=0).fit(X).cluster_centers_.round(1).tolist()
    [[0.0, 1.0], [8.0, 1.0]]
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
        missing: str = "auto",
        prepare: str | Mapping[Any, str] | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.m, self.stop = m, stop
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.missing, self.prepare = missing, prepare
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint
