"""The possibilistic fuzzy c-means estimator."""

import os
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from peakmeans.estimators.docstrings import inherit_docs
from peakmeans.estimators.fuzzy import FuzzyCMeans
from peakmeans.methods.possibilistic.method import PossibilisticMethod


@inherit_docs
class PossibilisticCMeans(FuzzyCMeans):
    """Possibilistic fuzzy c-means, which also tells how typical each row is of each cluster.

    It first fits fuzzy c-means, which fixes each cluster's spread γ. From there it minimises
    Σ w [(a uᵐ + b t^η) d² + γ (1 − t)^η] over the centres, the memberships u and the typicalities t.

    Parameters
    ----------
    eta : float, default 2
        The exponent η of the typicalities, above 1. The nearer to 1, the more sharply they fall with distance.
    a : float, default 1
        The weight of the memberships, which keep the centres apart. 0 gives pure possibilistic c-means.
    b : float, default 1
        The weight of the typicalities, above 0. A row at a squared distance of γ / b has a typicality of one half.
    max_iter : int, default 300
        The most centre updates in each of the two stages, not counting work on the sample.

    Attributes
    ----------
    objective_ : float
        The sum above, at the final centres.
    n_iter_ : int
        Centre updates on all rows in the second stage, which is also the one that `history_` records.
    spreads_ : ndarray of shape (n_clusters,)
        Each cluster's γ = Σ w uᵐ d² / Σ w uᵐ at the solution of fuzzy c-means, with d in the metric.
    eta_ : float
        The exponent that was used.
    a_ : float
        The weight of the memberships that was used.
    b_ : float
        The weight of the typicalities that was used.

    References
    ----------
    .. [1] N. R. Pal, K. Pal, J. M. Keller and J. C. Bezdek, "A Possibilistic Fuzzy c-Means Clustering Algorithm",
       IEEE Transactions on Fuzzy Systems 13(4), 2005.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.PossibilisticCMeans(2, random_state=0).fit(X).spreads_.round(1).tolist()
    [1.0, 1.0]
    """

    method = PossibilisticMethod

    spreads_: NDArray
    eta_: float
    a_: float
    b_: float

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        eta: float = 2,
        a: float = 1,
        b: float = 1,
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
        self.m, self.eta, self.a, self.b, self.stop = m, eta, a, b, stop
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.missing, self.prepare = missing, prepare
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    def typicality(self, X: Any) -> Any:
        """How typical each row is of each cluster, from 0 to 1; NaN for a row that is skipped.

        Unlike memberships, a row's typicalities need not add up to 1. Those of an outlier are all low.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.

        Returns
        -------
        ndarray, Dask array or DataArray
            Rows × clusters. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.PossibilisticCMeans(2, random_state=0).fit(X)
        >>> model.typicality([[0.0, 1.0], [4.0, 30.0]]).round(1).tolist()
        [[1.0, 0.0], [0.0, 0.0]]
        """
        return self._per_row(X, "typicality")
