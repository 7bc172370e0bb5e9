"""What K-means and fuzzy c-means share as estimators."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import NotFittedError

from peakmeans.algorithms.loop import Method, Rule
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.estimators import settings
from peakmeans.estimators.attempt import Attempt
from peakmeans.estimators.fitting import fit_together
from peakmeans.estimators.labeller import Labeller
from peakmeans.kernels.centers import Centers
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.space import Space, metric_kind
from peakmeans.statistics.totals import FuzzySums, HardSums

if TYPE_CHECKING:
    from peakmeans.outputs import Written


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, ABC):
    """Fitted attributes
    -----------------
    cluster_centers_, initial_centers_
        In the data's units; unit vectors for the cosine metric.
    labels_
        -1 for a skipped row. NumPy for data in memory, otherwise a lazy Dask array.
    inertia_, cluster_sizes_
        The weighted sum of squared distances to the nearest centre (of 1 − cos for cosine), and the rows of each.
    init_
        The name of the start; for "auto", of the one that won.
    n_iter_, n_passes_, converged_, history_
        Centre updates, and sweeps over all rows. The history has a dict for each update.
    n_skipped_, n_missing_
        Rows left out, and how many of them lack each feature.
    feature_variances_
        In the data's units.
    """

    _textbook: ClassVar[str]

    n_clusters: int
    init: Any
    n_init: int | str
    max_iter: int
    tol: float
    algorithm: str
    metric: Any
    random_state: Any
    verbose: int
    checkpoint: str | os.PathLike[str] | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster `X`: a path, glob or URL, an array, a frame, an Arrow table or an opened dataset."""
        fit_together([self], as_dataset(X, sample_weight))
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:  # type: ignore[override]
        return self.fit(X, sample_weight=sample_weight).labels_

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row; -1 for a row with a missing value."""
        return self._per_row(self._open(X), "label")

    def transform(self, X: Any) -> Any:
        """The distance from each row to each centre, in the metric."""
        return self._per_row(self._open(X), "distances")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective on `X`."""
        data = self._open(X, sample_weight).through(self._space.view)
        sums = HardSums(self._points) if self._m is None else FuzzySums(self._points, self._m)
        return -data.reduce(sums).objective * self._space.objective_scale

    def validity(self, X: Any, sample_weight: Any = None) -> dict[str, float]:
        """The validity indices on `X`, in the metric, from two passes. Fuzzy c-means adds those of memberships.

        All are exact except that, on more than a few thousand rows, "silhouette" is an `Estimate`: a kind of float.
        """
        from peakmeans.engine.plans import run
        from peakmeans.validity.passes import Solution, assess

        data = self._open(X, sample_weight).through(self._space.view)
        return run(data, assess([Solution(self._points, self._m)], self._space.spherical))[0]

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
        from peakmeans.outputs import write_labels

        data = self._open(X)
        fields = ("label", *["membership"] * bool(memberships), *["distance"] * bool(distances))
        labeller = self._labeller(data, fields)
        k = labeller.centers.k
        return write_labels(data, labeller, path, n_clusters=k, fields=fields, overwrite=overwrite, **options)

    def save(
        self, path: str | os.PathLike[str], *, overwrite: bool = False, storage_options: dict[str, Any] | None = None
    ) -> None:
        """Write the fitted model, less its labels, to a versioned file that `peakmeans.load` reads."""
        from peakmeans.estimators.loading import save

        save(self, path, overwrite=overwrite, storage_options=storage_options)

    def _html_repr(self) -> str:
        """What scikit-learn shows in a notebook: once fitted, the results in place of its diagram."""
        from peakmeans.estimators.notebook import model_view

        return model_view(self) if hasattr(self, "cluster_centers_") else super()._html_repr()

    def __getstate__(self) -> dict[str, Any]:
        # Lazy labels are a recipe for reading the data, and for remote storage that holds its credentials.
        state = super().__getstate__()
        return {key: value for key, value in state.items() if key != "labels_" or not state.get("_remote")}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _m(self) -> float | None:
        return getattr(self, "m_", None)

    @property
    def _points(self) -> NDArray:
        """The centres in the metric's space."""
        centers = np.asarray(self.cluster_centers_, np.float64)
        return centers if self._space.factor is None else self._space.project(centers)

    def _open(self, X: Any, weights: Any = None) -> Dataset:
        """`X` with the columns that the model was fitted on."""
        if not hasattr(self, "cluster_centers_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        expected = tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        data = as_dataset(X, weights, expected)
        if data.source.n_features != self.n_features_in_:
            raise InputError(
                f"X has {data.source.n_features} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return data

    def _labeller(self, data: Dataset, fields: tuple[str, ...]) -> Labeller:
        return Labeller(Centers(self._points), self._space, self._m, data.source.dtype, fields)

    def _per_row(self, data: Dataset, field: str) -> Any:
        return data.source.wrap(self._labeller(data, (field,)).per_row(data), field)

    def _check_settings(self) -> None:
        settings.check_count("n_clusters", self.n_clusters, settings.MAX_CLUSTERS)
        settings.check_count("max_iter", self.max_iter)
        if self.n_init != "auto":
            settings.check_count("n_init", self.n_init, settings.MAX_RESTARTS)
        settings.check_tolerance(self.tol)
        settings.check_choice("algorithm", self.algorithm, ("auto", self._textbook))
        metric_kind(self.metric)

    @abstractmethod
    def _method(self, attempt: Attempt) -> tuple[Method, Rule, bool]:
        """The method, its stopping rule, and whether the loop looks ahead."""

    def _first_centers(self, attempt: Attempt, rows: Sample) -> NDArray:
        """Where the first pass is made."""
        return attempt.start_centers

    def _solve(self, attempts: Sequence[Attempt], run_all: Callable[[], Any]) -> None:
        run_all()

    def _adopt(self, attempt: Attempt, data: Dataset) -> None:
        """Take the results of the best attempt."""
        run, survey, source = attempt.run, attempt.survey, data.source
        hard, space = run.hard_totals or run.totals, survey.space
        assert hard is not None
        self._space: Space = space
        self._label_totals = hard  # With these, validity on the same rows needs one pass fewer.
        # Centres that went through a map stay float64, so that mapping them back loses nothing.
        dtype = source.dtype if space.factor is None else np.float64
        self.cluster_centers_: NDArray = space.restore(run.centers).astype(dtype)
        self.initial_centers_: NDArray = space.restore(attempt.start_centers).astype(dtype)
        self.init_ = attempt.start_name
        self.history_ = [
            entry | {"centers": space.restore(entry["centers"])} if "centers" in entry else entry
            for entry in run.history
        ]
        self.inertia_ = hard.objective * space.objective_scale
        self.cluster_sizes_ = hard.counts.astype(np.int64)
        self.n_iter_, self.converged_ = run.n_iter, run.converged
        self.n_skipped_, self.n_missing_ = survey.moments.n_skipped, survey.moments.missing
        self.feature_variances_ = survey.moments.variance
        self.n_features_in_: int = source.n_features
        self.__dict__.pop("feature_names_in_", None)
        if source.feature_names is not None:
            self.feature_names_in_: NDArray = np.array(source.feature_names, object)
        self.labels_ = self._per_row(data, "label")
        self._remote = not source.in_memory and not all(place.is_local for place in source.locations)
        self.n_passes_ = survey.data.passes + source.in_memory
