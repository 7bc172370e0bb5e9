"""The Gaussian mixture estimator."""

import os
from collections.abc import Mapping
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from peakmeans.checks import as_seed, check_choice, check_count
from peakmeans.errors import InputError
from peakmeans.estimators.base import checked_method
from peakmeans.estimators.docstrings import inherit_docs
from peakmeans.estimators.elliptical import EllipticalClusterer
from peakmeans.features.limits import MAX_CLUSTERS
from peakmeans.methods.elliptical.mixture import MixtureMethod, MixtureModel

#: The start that each of scikit-learn's `init_params` stands for.
STARTS = {"kmeans": "auto", "k-means++": "k-means++", "random_from_data": "random", "random": "random"}


@inherit_docs
class GaussianMixture(EllipticalClusterer):
    """A Gaussian mixture for data of any size, with scikit-learn's parameters and attributes.

    Beside the attributes below it has `means_`, `precisions_`, `precisions_cholesky_`, `lower_bound_` and
    `lower_bounds_`, which follow from them. `n_clusters` is another name for `n_components`.

    Parameters
    ----------
    n_components : int, default 1
        How many Gaussians to mix.
    covariance_type : {"full", "tied", "diag", "spherical"}, default "full"
        A matrix for each component, one matrix for all, a variance for each feature and component, or one for each
        component.
    tol : float, default 1e-3
        Stop when an update changes the mean log-likelihood by less than this.
    reg_covar : float, default 1e-6
        Added to every variance, in the metric's units.
    max_iter : int, default 100
        The most updates, not counting work on the sample.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}, default "kmeans"
        The start, where `init` is "auto". "kmeans" is the default search; the last two both take random rows.
    weights_init : array-like of shape (n_components,), optional
        The first weights. With this or either of the next two, each iteration is the textbook's.
    means_init : array-like or frame of shape (n_components, n_features), optional
        The first means, in place of `init`.
    precisions_init : array-like, optional
        The first inverse covariances, shaped like `covariances_`.
    warm_start : bool, default False
        Go on from the parameters of the last fit, if there was one.
    verbose_interval : int, default 10
        Ignored, since `verbose` prints every iteration. It is there for programs written for scikit-learn.
    algorithm : {"auto", "em"}, default "auto"
        With "em", each iteration is the textbook's, and one pass; "auto" needs fewer passes.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
        Each component's share.
    covariances_ : ndarray
        Of the features after any preparation. For k components and d features, its shape is (k, d, d) if full,
        (d, d) if tied, (k, d) if diag and (k,) if spherical.
    covariance_type_ : str
        The `covariance_type` of the fit.
    objective_ : float
        The mean negative log-likelihood of a row at the final parameters. It may be below 0.

    References
    ----------
    .. [1] A. P. Dempster, N. M. Laird and D. B. Rubin, "Maximum Likelihood from Incomplete Data via the EM Algorithm",
       Journal of the Royal Statistical Society B 39(1), 1977.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.GaussianMixture(2, random_state=0).fit(X).means_.round(1).tolist()
    [[0.0, 1.0], [8.0, 1.0]]
    """

    method = MixtureMethod

    weights_: NDArray
    covariances_: NDArray
    covariance_type_: str

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int | str = "auto",
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        init: Any = "auto",
        algorithm: str = "auto",
        metric: Any = "euclidean",
        missing: str = "skip",
        prepare: str | Mapping[Any, str] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_components, self.covariance_type, self.reg_covar = n_components, covariance_type, reg_covar
        self.weights_init, self.means_init, self.precisions_init = weights_init, means_init, precisions_init
        self.init, self.n_init, self.init_params, self.warm_start = init, n_init, init_params, warm_start
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.missing, self.prepare, self.verbose_interval = missing, prepare, verbose_interval
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    @property
    def n_clusters(self) -> int:
        """The same as `n_components`."""
        return self.n_components

    @n_clusters.setter
    def n_clusters(self, count: int) -> None:
        self.n_components = count

    @property
    def means_(self) -> NDArray:
        """The same as `cluster_centers_`."""
        return self._mixture.cluster_centers

    @property
    def precisions_(self) -> NDArray:
        """The inverses of `covariances_`, in their shape."""
        return self._mixture.precisions

    @property
    def precisions_cholesky_(self) -> NDArray:
        """Upper triangular U such that U Uᵀ is a precision, in the shape of `covariances_`."""
        return self._mixture.precisions_cholesky

    @property
    def lower_bounds_(self) -> list[float]:
        """The mean log-likelihood before each update; with `algorithm="auto"`, after the last one too."""
        plain = cast(MixtureMethod, checked_method(self)).is_textbook or self.init_ == "warm start"
        return [-entry["objective"] for entry in self.history_] + [-self.objective_] * (not plain)

    @property
    def lower_bound_(self) -> float:
        """The last of `lower_bounds_`."""
        return self.lower_bounds_[-1]

    def set_params(self, **params: Any) -> Self:
        """Set parameters, as for any scikit-learn estimator.

        Parameters
        ----------
        **params : dict
            New values by name. `n_clusters` stands for `n_components`.

        Returns
        -------
        self
            The estimator.

        Examples
        --------
        >>> import peakmeans as pm
        >>> pm.GaussianMixture().set_params(n_clusters=3).n_components
        3
        """
        return super().set_params(**{"n_components" if key == "n_clusters" else key: params[key] for key in params})

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Estimate the mixture's parameters from `X`.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.

        Returns
        -------
        self
            The estimator, now fitted.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> pm.GaussianMixture(2, random_state=0).fit(X).weights_.round(2).tolist()
        [0.5, 0.5]
        """
        check_count("n_components", self.n_components, MAX_CLUSTERS)
        if not (self.warm_start and hasattr(self, "model_")):
            return super().fit(X, y, sample_weight)
        if (self.n_components, self.covariance_type) != (len(self.weights_), self.covariance_type_):
            raise InputError("With `warm_start`, `n_components` and `covariance_type` must be those of the last fit.")
        # With no `prepare` of its own it keeps the last fit's, in whose units the precisions are.
        again = clone(self).set_params(init=self, means_init=None, prepare=None, warm_start=False)
        again.set_params(weights_init=self.weights_, precisions_init=self.precisions_).fit(X, y, sample_weight)
        parameters = self.get_params(deep=False)
        self.__dict__.update({name: value for name, value in vars(again).items() if name not in parameters})
        self.init_ = "warm start"
        return self

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows of `X`.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        y : None
            Ignored. It is there for scikit-learn's pipelines.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> import peakmeans as pm
        >>> round(pm.GaussianMixture().fit([[-1.0], [1.0]]).score([[0.0]]), 3)
        -0.919
        """
        return super().score(X, y, sample_weight)

    def score_samples(self, X: Any) -> Any:
        """Each row's log-likelihood; NaN for a row that is skipped.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.

        Returns
        -------
        ndarray, Dask array or DataArray
            A number for each row. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> pm.GaussianMixture().fit([[-1.0], [1.0]]).score_samples([[0.0], [2.0]]).round(3).tolist()
        [-0.919, -2.919]
        """
        return self._per_row(X, "log_likelihood")

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on `X`, from one pass.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[-1.0], [1.0]]
        >>> round(pm.GaussianMixture().fit(X).bic(X), 2)
        7.06
        """
        return self._criteria(X, sample_weight)["bic"]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """The Akaike information criterion on `X`, from one pass.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[-1.0], [1.0]]
        >>> round(pm.GaussianMixture().fit(X).aic(X), 2)
        9.68
        """
        return self._criteria(X, sample_weight)["aic"]

    def sample(self, n_samples: int = 1) -> tuple[NDArray, NDArray]:
        """Draw rows from the mixture, with `random_state` as the seed.

        Parameters
        ----------
        n_samples : int, default 1
            How many rows to draw.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The rows, in the data's units and in order of their components.
        y : ndarray of shape (n_samples,)
            Each row's component.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X, y = pm.GaussianMixture(random_state=0).fit([[-1.0], [1.0]]).sample(5)
        >>> X.shape
        (5, 1)
        """
        return self._mixture.draw(
            check_count("n_samples", n_samples), np.random.default_rng(as_seed(self.random_state))
        )

    @property
    def _mixture(self) -> MixtureModel:
        return cast(MixtureModel, self.model_)

    def _criteria(self, X: Any, weights: Any) -> dict[str, float]:
        model = self._mixture
        sums = model.likelihood_sums(self._open(X, weights)[1])
        return model.criteria(sums.objective / sums.weight, sums.weight, sums.n_rows)

    def _start(self) -> Any:
        check_choice("init_params", self.init_params, STARTS)
        automatic = isinstance(self.init, str) and self.init == "auto"
        if not automatic and self.means_init is not None:
            raise InputError("`means_init` and `init` both say where to start. Give only one.")
        if self.means_init is not None:
            return self.means_init
        return STARTS[self.init_params] if automatic else self.init
