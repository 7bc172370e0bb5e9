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

from peakmeans.checks import as_seed, check_count
from peakmeans.engine import plans
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import DataWarning
from peakmeans.estimators import METHODS, class_path, method_name
from peakmeans.estimators.starts import open_for_start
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

if TYPE_CHECKING:
    from peakmeans.outputs.labels import Written


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """The base of the estimators. A subclass names its `method`, and takes that method's fields as parameters."""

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
    n_skipped_: int
    n_missing_: NDArray
    feature_variances_: NDArray
    feature_names_in_: NDArray
    n_features_in_: int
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
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    @property
    def model_(self) -> Model:
        """The fitted model as one plain object: the schema, and the parameters as the attributes now have them."""
        if "_schema" not in vars(self):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.method.model.from_tree(self._schema, vars(self))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`: a path, glob or URL, an array, a frame, an Arrow table or an opened dataset."""
        checked_method(self)
        fit_together([self], *open_for_start(self.init, X, sample_weight))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:  # type: ignore[override]
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row; -1 for a row with a missing value."""
        return self._per_row(X, "label")

    def transform(self, X: Any) -> Any:
        """The distance from each row to each centre, in the metric."""
        return self._per_row(X, "distances")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective on `X`."""
        model, data = self._open(X, sample_weight)
        return -model.objective(data)

    def validity(self, X: Any, sample_weight: Any = None) -> dict[str, float]:
        """The validity indices on `X`, in the metric, from two passes. Fuzzy c-means adds those of memberships.

        All are exact except that, on more than a few thousand rows, "silhouette" is an `Estimate`: a kind of float.
        """
        from peakmeans.validity.passes import assess

        model, data = self._open(X, sample_weight)
        return plans.run(data.through(model.schema.space.view), assess([model]))[0]

    def write(
        self,
        X: Any,
        path: str | os.PathLike[str],
        *,
        memberships: bool = False,
        distances: bool = False,
        overwrite: bool = False,
        **options: Any,
    ) -> Written:
        """Stream each row's label, and optionally its memberships and distance, to Zarr or Parquet.

        Further options are `format`, `partition_by_label`, `chunks`, `shards` and `storage_options`.
        """
        from peakmeans.outputs.labels import write_labels

        model, data = self._open(X)
        wanted = ("label", *["membership"] * bool(memberships), *["distance"] * bool(distances))
        return write_labels(data, Labeller(model, data.source.dtype, wanted), path, overwrite=overwrite, **options)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: dict[str, Any] | None = None
    ) -> None:
        """Write the fitted model, less its labels, to a versioned file that `peakmeans.load` reads."""
        schema, kind = self.model_.schema, type(self)
        builtin = class_path(kind) in (f"{__package__}.{path}" for path in METHODS.values())
        parameters = self.get_params(deep=False)
        if hasattr(metric := parameters.get("metric"), "columns"):
            parameters["metric"] = matched_metric(metric, schema.selection)
        fitted = {name: value for name, value in vars(self).items() if is_fitted_name(name)}
        saved = SavedModel(method_name(kind), None if builtin else class_path(kind), parameters, fitted, schema)
        write_model(path, saved, overwrite=overwrite, storage_options=storage_options)

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook: once fitted, the results in place of its diagram."""
        from peakmeans.outputs.html import model_view

        return model_view(self) if hasattr(self, "model_") else super()._html_repr()

    def __getstate__(self) -> dict[str, Any]:
        # Lazy labels are a recipe for reading the data, and for remote storage that holds its credentials.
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

    def _open(self, X: Any, weights: Any = None) -> tuple[Model, Dataset]:
        model = self.model_
        return model, model.schema.open(X, weights, type(self).__name__)

    def _per_row(self, X: Any, field: str) -> Any:
        model, data = self._open(X)
        return Labeller(model, data.source.dtype, (field,)).per_row(data)

    def _restore(self, schema: Schema, fitted: Mapping[str, Any]) -> None:
        """Take the results of a fit, or those that a file holds."""
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted, _schema=schema, n_features_in_=schema.n_features)
        if (names := schema.selection.names) is not None:
            self.feature_names_in_ = np.array(names, object)


def checked_method(estimator: Clusterer) -> Method:
    """The estimator's method with its settings, once all of the estimator's parameters have been checked."""
    check_count("n_clusters", estimator.n_clusters, MAX_CLUSTERS)
    if estimator.n_init != "auto":
        check_count("n_init", estimator.n_init, MAX_RESTARTS)
    metric_kind(estimator.metric)
    return estimator.method(**{field.name: getattr(estimator, field.name) for field in fields(estimator.method)})


def fit_together(estimators: Sequence[Clusterer], data: Dataset, start: Start, extras: Extras = NO_EXTRAS) -> list[Fit]:
    """Fit estimators that differ only in `n_clusters`, from `start` in place of their `init`, in shared passes."""
    lead, source = estimators[0], data.source
    n_clusters = [estimator.n_clusters for estimator in estimators]
    n_restarts = 1 if isinstance(start, Given) else start.restarts if lead.n_init == "auto" else int(lead.n_init)
    settings = Settings(checked_method(lead), start, lead.metric, as_seed(lead.random_state), n_restarts, lead.verbose)
    checkpoint = None
    if lead.checkpoint is not None:
        checkpoint = Checkpoint(CheckpointFile(lead.checkpoint, source), _deciding(lead, start, n_clusters))
    fits = fit(data, settings, n_clusters, checkpoint, extras)
    for estimator, found in zip(estimators, fits, strict=True):
        estimator._restore(found.model.schema, found.model.to_tree() | found.record)
        estimator.labels_ = Labeller(found.model, source.dtype).per_row(data)
        estimator._remote = not source.in_memory and not all(place.is_local for place in source.locations)
    for hint in fits[0].hints:
        if hint.misreading:
            warnings.warn(hint.text, DataWarning, stacklevel=3)
    return fits


def _deciding(estimator: Clusterer, start: Start, n_clusters: list[int]) -> dict[str, Any]:
    """The settings that must be the same for a checkpoint to be resumed."""
    settings = {"the method": type(estimator).__name__, **estimator.get_params(deep=False)}
    # Where the seed is drawn afresh for each fit, the saved one serves.
    seed = estimator.random_state if isinstance(estimator.random_state, Integral) else None
    settings |= {"random_state": seed, "init": start, "n_clusters": n_clusters if n_clusters[1:] else n_clusters[0]}
    return {name: value for name, value in settings.items() if name not in ("checkpoint", "verbose")}
