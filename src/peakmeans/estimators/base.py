"""What every method's estimator shares."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from peakmeans.checks import as_seed, check_choice, check_count
from peakmeans.engine import plans
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.estimators import METHODS, class_path, method_name
from peakmeans.estimators.starts import open_for_start
from peakmeans.features.hints import MisreadingWarning
from peakmeans.features.learning import checked_steps
from peakmeans.features.limits import MAX_CLUSTERS, MAX_RESTARTS
from peakmeans.features.matching import matched_metric
from peakmeans.features.schema import Schema
from peakmeans.features.space import metric_kind
from peakmeans.features.survey import NO_EXTRAS, Extras
from peakmeans.fitting.checkpoint import Checkpoint
from peakmeans.fitting.fit import Settings, fit
from peakmeans.fitting.result import Fit
from peakmeans.init import Given
from peakmeans.init.base import Start
from peakmeans.methods.method import Method
from peakmeans.methods.model import Model
from peakmeans.outputs.checkpoint_file import CheckpointFile
from peakmeans.outputs.labeller import Labeller
from peakmeans.outputs.model_file import SavedModel, is_fitted_name, write_model
from peakmeans.outputs.smoothing import per_row
from peakmeans.sources.grids.cells import unstack

if TYPE_CHECKING:
    from peakmeans.outputs.description.result import Description
    from peakmeans.outputs.labels import Written


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """The base of the estimators.

    A subclass names its `method`, and takes that method's fields as parameters. With `inherit_docs`, its docstring
    gains the entries below.

    Parameters
    ----------
    n_clusters : int, default 8
        How many clusters to find.
    init : str, array-like, frame, Start, fitted estimator or path, default "auto"
        Where to start: "auto", "inofrep", "elagha", "al-daoud", "k-means++", "k-means||", "random", "subtractive",
        "mountain", "grid-block", an object from `peakmeans.init`, or the centres themselves. A frame's columns are
        matched by name. So are the features of a fitted model, or of the one saved at a path, whose cluster numbers are
        kept.
    n_init : int or "auto", default "auto"
        Restarts, which share their passes. "auto" is 10 for "random" and "elagha", and otherwise 1.
    max_iter : int, default 300
        The most centre updates, not counting work on the sample.
    tol : float, default 1e-4
        Stop when Σ‖Δcentre‖² is at most this times the mean variance of a feature.
    metric : str, array-like or frame, default "euclidean"
        One of "euclidean", "standardized", "mahalanobis" and "cosine"; a weight for each feature; or a norm matrix.
        A Series, a DataArray or a frame is matched by name.
    missing : {"auto", "skip", "partial"}, default "auto"
        What becomes of a row that lacks some values. "skip" leaves it out, and "partial" measures its distances on the
        values that it has. "auto" skips while that costs at most a tenth of the rows that have any value.
    prepare : None, "auto" or dict, default None
        Make the columns comparable. "auto" standardises numbers, logs skewed ones, clips wild values, and encodes text
        of few levels. A dict gives "raw", "standardize", "log", "clip" or "onehot" for some columns, and the rest get
        "auto". None takes the numbers as they are, unless `init` is a model that was prepared.
    random_state : int, RandomState or None, default None
        A seed gives the same bits on any number of threads or workers.
    verbose : int, default 0
        Above 0, print each iteration.
    checkpoint : str or path-like, optional
        A file in which to keep the fit's progress, and from which to resume it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in the data's units. Each level of an encoded category is a feature, and holds its share.
    initial_centers_ : ndarray of shape (n_clusters, n_features)
        The centres from which the best restart began.
    labels_ : ndarray, Dask array or DataArray
        Each training row's cluster, as `predict` gives it. A saved model leaves it out.
    inertia_ : float
        The weighted sum of squared distances to the nearest centre; of 1 − cos for the cosine metric.
    cluster_sizes_ : ndarray of shape (n_clusters,)
        The rows in each cluster.
    init_ : str
        The start's name; for "auto", that of the start which won.
    n_iter_ : int
        Centre updates on all rows.
    n_passes_ : int
        Passes over all rows.
    converged_ : bool
        Whether the stopping rule was met.
    history_ : list of dict
        For each update: "iteration", "objective" before it, "exact", "shift", "passes" so far, and the new "centers" if
        they are at most 4,096 values.
    missing_ : {"skip", "partial"}
        How rows with gaps were treated, and how `predict` treats them.
    n_skipped_ : int
        Rows left out of the fit, such as those with a missing value.
    n_missing_ : ndarray of shape (n_features,)
        How many rows lack each feature.
    feature_variances_ : ndarray of shape (n_features,)
        The variances of the training data, after any preparation.
    feature_names_in_ : ndarray of shape (n_features,)
        The features' names, such as "income" or "plan=basic". Defined only if the data names them.
    n_features_in_ : int
        The number of features.
    prepare_ : dict or None
        The step that each column was given, in the form that `prepare` takes.
    hints_ : list of str
        Advice on the data and the fit. A hint that means a probable misreading is also a `DataWarning`.
    model_ : Model
        The fitted parameters and the schema, which says how later inputs are read, as one plain object.
    """

    #: The method that it fits.
    method: ClassVar[type[Method]]

    cluster_centers_: NDArray
    initial_centers_: NDArray
    labels_: Any
    objective_: float
    inertia_: float
    cluster_sizes_: NDArray
    init_: str
    n_iter_: int
    n_passes_: int
    converged_: bool
    history_: list[dict[str, Any]]
    missing_: str
    n_skipped_: int
    n_missing_: NDArray
    feature_variances_: NDArray
    feature_names_in_: NDArray
    n_features_in_: int
    prepare_: dict[Any, str] | None
    hints_: list[str]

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
        missing: str = "auto",
        prepare: str | Mapping[Any, str] | None = None,
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.missing, self.prepare = missing, prepare
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    @property
    def model_(self) -> Model:
        """The fitted model as one plain object: the schema, and the parameters as the attributes now have them."""
        if "_schema" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.method.model.from_tree(self._schema, vars(self))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of `X`.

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
        >>> pm.KMeans(2, random_state=0).fit(X, sample_weight=[3, 1, 1, 1]).cluster_centers_.tolist()
        [[0.0, 0.5], [8.0, 1.0]]
        """
        checked_method(self)
        fit_together([self], *open_for_fit(self, X, sample_weight))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:  # type: ignore[override]
        """Find the clusters of `X`, and return `labels_`.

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
        ndarray, Dask array or DataArray
            Each row's cluster. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> pm.KMeans(2, random_state=0).fit_predict(X).tolist()
        [0, 0, 1, 1]
        """
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any, *, smooth: int = 0) -> Any:
        """Label each row with its nearest centre.

        `X` is read as the training data was: the same columns, matched by name, and the same `nodata`.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        smooth : int, default 0
            On a grid, first weigh each cell by its neighbours within this many cells, at most 10.

        Returns
        -------
        ndarray, Dask array or DataArray
            Each row's cluster, or -1 if it is skipped. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> model.predict([[7.0, 1.0], [float("nan"), 1.0]]).tolist()
        [1, -1]
        """
        return self._per_row(X, "label", smooth)

    def transform(self, X: Any) -> Any:
        """The distance from each row to each centre, in the metric.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.

        Returns
        -------
        ndarray, Dask array or DataArray
            Rows × clusters, not squared. It is lazy unless the data is in memory.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> model.transform([[3.0, 1.0]]).tolist()
        [[3.0, 5.0]]
        """
        return self._per_row(X, "distances")

    def nearest(self, X: Any, n: int) -> tuple[Any, Any]:
        """Each row's n nearest centres, nearest first. It is exact, and makes no rows × clusters matrix.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        n : int
            How many centres to give for each row: at most `n_clusters`, and at most 1,024.

        Returns
        -------
        labels : ndarray, Dask array or DataArray
            Rows × n, with -1 for a row that is skipped. It is lazy unless the data is in memory.
        distances : ndarray, Dask array or DataArray
            To those centres, in the metric and not squared, with NaN for a row that is skipped.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0], [10.0], [20.0]]
        >>> labels, distances = pm.KMeans(3, init=X).fit(X).nearest([[13.0]], 2)
        >>> labels.tolist(), distances.tolist()
        ([[1, 2]], [[3.0, 7.0]])
        """
        model, data = self._open(X)
        labels, distances = Labeller(model, data.source.dtype, ()).with_nearest(n, "n").each_per_row(data)
        return labels, distances

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The negative of the objective on `X`.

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
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> round(float(model.score(X)), 6)
        -4.0
        """
        model, data = self._open(X, sample_weight)
        return -model.objective(data)

    def validity(self, X: Any, sample_weight: Any = None) -> dict[str, float]:
        """The validity indices on `X`, in the metric, from two passes. Fuzzy c-means adds those of memberships.

        All are exact except that, on more than a few thousand rows, "silhouette" is an `Estimate`: a kind of float.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.

        Returns
        -------
        dict of str to float
            Each index, by name.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> round(float(model.validity(X)["silhouette"]), 2)
        0.75
        """
        from peakmeans.validity.passes import assess

        model, data = self._open(X, sample_weight)
        return plans.run(data.through(model.schema.space.view), assess([model]))[0]

    def describe(self, X: Any, sample_weight: Any = None, *, n_examples: int = 5) -> Description:
        """Say what sets each cluster apart in `X`, and what has moved since the fit, from one pass.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        sample_weight : array-like or str, optional
            A weight for each row, or the name of the column or variable that holds them.
        n_examples : int, default 5
            How many typical rows, and how many outlying ones, to give for each cluster.

        Returns
        -------
        Description
            The frames `clusters`, `features`, `categories`, `typical`, `outliers` and `drift`. It prints as words.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> print(pm.KMeans(2, random_state=0).fit(X).describe(X))
        Cluster 0 (50%): low feature 0 (0 against 4).
        Cluster 1 (50%): high feature 0 (8 against 4).
        """
        from peakmeans.outputs.description import describe, open_with_categories

        model = self.model_
        data = open_with_categories(model, X, sample_weight, type(self).__name__)
        return describe(model, data, self.cluster_sizes_, self.feature_variances_, n_examples)

    def write(
        self,
        X: Any,
        path: str | os.PathLike[str],
        *,
        memberships: bool = False,
        typicalities: bool = False,
        distances: bool = False,
        nearest: int | None = None,
        smooth: int = 0,
        overwrite: bool = False,
        **options: Any,
    ) -> Written:
        """Stream each row's label, and optionally its memberships and distance, to storage.

        Parameters
        ----------
        X : array-like, frame, path or Dataset
            The rows: anything that `open_dataset` reads, or what it returned.
        path : str or path-like
            A path or URL. Its suffix, such as .zarr, .parquet, .csv, .nc or .tif, chooses the format.
        memberships : bool, default False
            Also write each row's membership of each cluster.
        typicalities : bool, default False
            Also write how typical each row is of each cluster. Only `PossibilisticCMeans` has these.
        distances : bool, default False
            Also write each row's distance to its centre.
        nearest : int, optional
            Also write the labels of each row's n nearest centres and the distances to them, nearest first.
        smooth : int, default 0
            On a grid, first weigh each cell by its neighbours within this many cells, at most 10.
        overwrite : bool, default False
            Replace an earlier output of peakmeans at that place.
        **options : dict
            Any of `format`, `partition_by_label` (Parquet), `chunks` and `shards` (Zarr), and `storage_options`.

        Returns
        -------
        Written
            Where the labels are, and counts of the rows.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> model.write(X, "labels.parquet", distances=True).n_rows
        4
        """
        from peakmeans.outputs.labels import write_labels

        model, data = self._open(X)
        if typicalities and not model.has_typicalities:
            raise InputError(f"{model.title} has no `typicalities`. Leave them out, or fit possibilistic c-means.")
        asked = {"label": True, "membership": memberships, "typicality": typicalities, "distance": distances}
        wanted = tuple(field for field in asked if asked[field])
        labeller = Labeller(model, data.source.dtype, wanted)
        labeller = labeller if nearest is None else labeller.with_nearest(nearest, "nearest")
        return write_labels(data, labeller, path, smooth=smooth, overwrite=overwrite, **options)

    def unstack_centers(self) -> Any:
        """The centres on the dimensions that held the features, such as a map for each weather regime.

        Returns
        -------
        DataArray
            With the dimension "cluster" first, and NaN in the cells that were always missing.

        Examples
        --------
        >>> import numpy as np
        >>> import peakmeans as pm
        >>> maps = np.arange(60.0).reshape(10, 2, 3)
        >>> model = pm.KMeans(4, random_state=0).fit(pm.open_dataset(maps, feature_dim=[1, 2]))
        >>> model.unstack_centers().shape
        (4, 2, 3)
        """
        selection = self.model_.schema.selection
        return unstack(self.cluster_centers_, selection)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: dict[str, Any] | None = None
    ) -> None:
        """Write the fitted model, less its labels, to a versioned file that `peakmeans.load` reads.

        Parameters
        ----------
        path : str or path-like
            A path or URL.
        overwrite : bool, default False
            Replace an earlier output of peakmeans at that place.
        storage_options : dict, optional
            Passed to fsspec.

        Examples
        --------
        >>> import peakmeans as pm
        >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
        >>> model = pm.KMeans(2, random_state=0).fit(X)
        >>> model.save("model.pkm")
        """
        schema, kind = self.model_.schema, type(self)
        builtin = class_path(kind) in (f"{__package__}.{path}" for path in METHODS.values())
        parameters = self.get_params(deep=False)
        if "metric" in parameters:
            parameters["metric"] = matched_metric(parameters["metric"], schema.selection)
        fitted = {name: value for name, value in vars(self).items() if is_fitted_name(name)}
        saved = SavedModel(method_name(kind), None if builtin else class_path(kind), parameters, fitted, schema)
        write_model(path, saved, overwrite=overwrite, storage_options=storage_options)

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook: once fitted, the results in place of its diagram."""
        from peakmeans.outputs.html import model_view

        return model_view(self) if hasattr(self, "model_") else super()._html_repr()

    def __getstate__(self) -> dict[str, Any]:
        # Lazy labels are a graph that reads the data, and for remote storage that holds its credentials.
        state = super().__getstate__()
        return {key: value for key, value in state.items() if key != "labels_" or not state.get("_remote")}

    def __sklearn_clone__(self) -> Self:
        twin = super().__sklearn_clone__()
        if isinstance(self.init, Clusterer):
            twin.init = self.init  # A clone of it would have lost the centres.
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _start(self) -> Any:
        """A value of `init`. A subclass may have other parameters that say where to start."""
        return self.init

    def _open(self, X: Any, weights: Any = None) -> tuple[Model, Dataset]:
        model = self.model_
        return model, model.schema.open(X, weights, type(self).__name__)

    def _per_row(self, X: Any, field: str, smooth: int = 0) -> Any:
        model, data = self._open(X)
        return per_row(Labeller(model, data.source.dtype, (field,)), data, smooth)

    def _restore(self, schema: Schema, fitted: Mapping[str, Any]) -> None:
        """Take the results of a fit, or those that a file holds."""
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted, _schema=schema, n_features_in_=schema.n_features)
        self.missing_ = "partial" if schema.space.partial else "skip"
        self.prepare_ = None if schema.preparation is None else schema.preparation.steps
        if (names := schema.selection.names) is not None:
            self.feature_names_in_ = np.array(names, object)


def checked_method(estimator: Clusterer) -> Method:
    """The estimator's method with its settings, once all of the estimator's parameters have been checked."""
    check_count("n_clusters", estimator.n_clusters, MAX_CLUSTERS)
    if estimator.n_init != "auto":
        check_count("n_init", estimator.n_init, MAX_RESTARTS)
    metric_kind(estimator.metric)
    checked_steps(estimator.prepare)
    check_choice("missing", estimator.missing, ("auto", "skip", "partial"))
    return estimator.method(**{field.name: getattr(estimator, field.name) for field in fields(estimator.method)})


def open_for_fit(estimator: Clusterer, X: Any, weights: Any = None) -> tuple[Dataset, Start]:
    """The prepared data, and the start that the estimator's parameters ask for."""
    return open_for_start(estimator._start(), X, weights, estimator.prepare)


def fit_together(estimators: Sequence[Clusterer], data: Dataset, start: Start, extras: Extras = NO_EXTRAS) -> list[Fit]:
    """Fit estimators that differ only in `n_clusters`, from `start` in place of their `init`, in shared passes."""
    lead, source = estimators[0], data.source
    n_clusters = [estimator.n_clusters for estimator in estimators]
    n_restarts = 1 if isinstance(start, Given) else start.restarts if lead.n_init == "auto" else int(lead.n_init)
    seed = as_seed(lead.random_state)
    settings = Settings(checked_method(lead), start, lead.metric, seed, n_restarts, lead.verbose, lead.missing)
    settings.method.check_problem(source.n_features, sum(n_clusters) * n_restarts, lead.metric)
    checkpoint = None
    if lead.checkpoint is not None:
        checkpoint = Checkpoint(CheckpointFile(lead.checkpoint, source), _deciding(lead, start, n_clusters))
    fits = fit(data, settings, n_clusters, checkpoint, extras)
    for estimator, found in zip(estimators, fits, strict=True):
        estimator._restore(found.model.schema, found.model.to_tree() | found.record)
        if found.labels is None:
            estimator.labels_ = Labeller(found.model, source.dtype).per_row(data)
        else:
            estimator.labels_ = source.wrap(found.labels.reshape(source.shape), "label")
        estimator._remote = not source.in_memory and not all(place.is_local for place in source.locations)
    for hint in fits[0].hints:
        if hint.misreading:
            warnings.warn(hint.text, MisreadingWarning, stacklevel=3)
    return fits


def _deciding(estimator: Clusterer, start: Start, n_clusters: list[int]) -> dict[str, Any]:
    """The settings that must be the same for a checkpoint to be resumed."""
    settings = {"the method": type(estimator).__name__, **estimator.get_params(deep=False)}
    # Where the seed is drawn afresh for each fit, the saved one serves.
    seed = estimator.random_state if isinstance(estimator.random_state, Integral) else None
    settings |= {"random_state": seed, "init": start, "n_clusters": n_clusters if n_clusters[1:] else n_clusters[0]}
    if isinstance(estimator.prepare, Mapping):
        settings["prepare"] = sorted((str(column), step) for column, step in estimator.prepare.items())
    return {name: value for name, value in settings.items() if name not in ("checkpoint", "verbose")}
