"""The Gustafson-Kessel estimator."""

import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from peakmeans.estimators.docstrings import inherit_docs
from peakmeans.estimators.elliptical import EllipticalClusterer
from peakmeans.methods.elliptical.gustafson_kessel import GustafsonKesselMethod


@inherit_docs
class GustafsonKessel(EllipticalClusterer):
    """Fuzzy c-means with a norm for each cluster, for long or tilted clusters in data of any size.

    Parameters
    ----------
    m : float or "auto", default "auto"
        The fuzziness, above 1. "auto" is 2, or a lower value at which the clusters stay distinct.
    tol : float, default 1e-8
        Stop when the squared changes of the centres and covariances, in units of each feature's spread, are this small.
    algorithm : {"auto", "textbook"}, default "auto"
        With "textbook", each iteration is one pass, from the fuzzy c-means solution of the sample.

    Attributes
    ----------
    covariances_ : ndarray of shape (n_clusters, n_features, n_features)
        Each cluster's fuzzy covariance, of the features after any preparation.
    objective_ : float
        The sum Σ w uᵐ d², where d is in each cluster's norm.
    m_ : float
        The fuzziness that was used.

    References
    ----------
    .. [1] D. E. Gustafson and W. C. Kessel, "Fuzzy Clustering with a Fuzzy Covariance Matrix", IEEE CDC, 1978.
    .. [2] R. Babuška, P. J. van der Veen and U. Kaymak, "Improved Covariance Estimation for Gustafson-Kessel
       Clustering", FUZZ-IEEE, 2002.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from sklearn.datasets import load_iris
    >>> round(pm.GustafsonKessel(3, random_state=0).fit(load_iris().data).objective_, 4)
    31.5267
    """

    method = GustafsonKesselMethod

    covariances_: NDArray
    m_: float

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        tol: float = 1e-8,
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        algorithm: str = "auto",
        metric: Any = "euclidean",
        missing: str = "skip",
        prepare: str | Mapping[Any, str] | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.m = m
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.missing, self.prepare = missing, prepare
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint
