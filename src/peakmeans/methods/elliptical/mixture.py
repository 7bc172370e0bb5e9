"""Gaussian mixtures by expectation-maximisation, with scikit-learn's meanings."""

import contextlib
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import check_choice
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.features.schema import check_array
from peakmeans.features.space import Space, metric_kind
from peakmeans.kernels.ellipsoids import Ellipsoids
from peakmeans.methods.elliptical.covariances import (
    diagonals,
    log_determinants,
    mapped,
    precision_factors,
    precisions,
    too_flat_for_float32,
)
from peakmeans.methods.elliptical.iteration import Clusters, Family
from peakmeans.methods.elliptical.method import EllipticalMethod, EllipticalModel
from peakmeans.methods.elliptical.search import partition
from peakmeans.methods.elliptical.sums import ScattersOf, ScatterSums
from peakmeans.methods.method import Restart
from peakmeans.statistics.sample import Sample

COVARIANCE_TYPES = ("full", "tied", "diag", "spherical")


def _shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    """Of the covariances, as scikit-learn holds them."""
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def _stacked(covariances: NDArray, kind: str, k: int, d: int) -> NDArray:
    """From scikit-learn's shape to a matrix or a diagonal for each component."""
    if kind == "spherical":
        return np.repeat(covariances[:, None], d, axis=1)
    return np.repeat(covariances[None], k, axis=0) if kind == "tied" else covariances


def _unstacked(stack: NDArray, kind: str) -> NDArray:
    return stack[0].copy() if kind == "tied" else stack[:, 0].copy() if kind == "spherical" else stack


def _ellipsoids(clusters: Clusters, space: Space) -> Ellipsoids:
    """The densities are those of the rows before the metric maps them, so that likelihoods compare across metrics."""
    centers, covariances, weights = clusters
    factors, constant = precision_factors(covariances), centers.shape[1] * math.log(2 * math.pi)
    if space.factor is not None:
        constant -= 2 * log_determinants(space.factor[None])[0]
    offsets = constant - 2 * (np.log(weights) + np.log(diagonals(factors)).sum(axis=1))
    return Ellipsoids(centers, factors, offsets, precise=too_flat_for_float32(covariances, factors))


@dataclass(frozen=True, eq=False)
class Mixture(Family):
    kind: str = "full"
    reg_covar: float = 0.0
    space: Space = field(default_factory=Space)

    @property
    def diagonal(self) -> bool:
        return self.kind in ("diag", "spherical")

    def ellipsoids(self, clusters: Clusters) -> Ellipsoids:
        return _ellipsoids(clusters, self.space)

    def has_settled(self, before: Clusters, after: Clusters, gain: float, tol: float) -> bool:
        return abs(gain) < tol

    def constrained(self, covariances: NDArray, weights: NDArray) -> NDArray:
        if self.kind == "tied":
            covariances[:] = np.einsum("k,kij->ij", weights, covariances)
        diagonals(covariances)[:] += self.reg_covar
        if self.kind != "spherical":
            return super().constrained(covariances, weights)
        covariances[:] = super().constrained(covariances, weights).mean(axis=1, keepdims=True)
        return covariances

    def objective(self, sums: ScatterSums) -> float:
        return sums.objective / sums.weight


@dataclass(frozen=True, eq=False)
class MixtureModel(EllipticalModel):
    """The objective is the mean negative log-likelihood of a row."""

    title = "Gaussian mixture"
    per_cluster = ("cluster_centers", "weights")

    weights: NDArray
    covariance_type: str

    @property
    def stack(self) -> NDArray:
        return _stacked(super().stack, self.covariance_type, *self.cluster_centers.shape)

    @cached_property
    def ellipsoids(self) -> Ellipsoids:
        return _ellipsoids(Clusters(self.centers.points, self.shapes, self.weights), self.schema.space)

    @property
    def precisions(self) -> NDArray:
        return _unstacked(precisions(precision_factors(self.stack)), self.covariance_type)

    @property
    def precisions_cholesky(self) -> NDArray:
        return _unstacked(precision_factors(self.stack), self.covariance_type)

    def results(self, values: NDArray, wanted: Collection[str]) -> dict[str, NDArray]:
        """It also knows "log_likelihood"."""
        found = super().results(values, wanted)
        if "log_likelihood" in wanted:
            found["log_likelihood"] = self.ellipsoids.log_likelihoods(values)
        return found

    def likelihood_sums(self, data: Dataset) -> ScatterSums:
        """From one pass over data that the schema has opened."""
        sums = data.through(self.schema.space.view).reduce(ScattersOf(self.ellipsoids, scatter=False))
        if not sums.weight:
            raise InputError(f"Every row of {data.source.name} has a missing value or no weight, so none has a score.")
        return sums

    def objective(self, data: Dataset) -> float:
        sums = self.likelihood_sums(data)
        return sums.objective / sums.weight

    def criteria(self, objective: float, weight: float, n_rows: float) -> dict[str, float]:
        k, d = self.cluster_centers.shape
        matrix = d * (d + 1) // 2
        free = k * d + k - 1 + {"full": k * matrix, "tied": matrix, "diag": k * d, "spherical": k}[self.covariance_type]
        # Weights that may be counts stand for so many rows. Of others only the ratios mean anything.
        n = weight if weight >= n_rows and float(weight).is_integer() else n_rows
        return {"bic": 2 * n * objective + free * math.log(n), "aic": 2 * n * objective + 2 * free}

    def draw(self, count: int, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Rows in the data's units, in order of their components; and those components."""
        labels = np.repeat(np.arange(self.n_clusters), rng.multinomial(count, self.weights / self.weights.sum()))
        rows = rng.standard_normal((count, self.schema.n_features))
        for label, shape in enumerate(self.shapes):
            own = labels == label
            rows[own] = rows[own] * np.sqrt(shape) if shape.ndim == 1 else rows[own] @ np.linalg.cholesky(shape).T
        return self.schema.restore(rows + self.centers.points[labels]), labels

    def renumbered(self, order: NDArray) -> Self:
        return replace(super().renumbered(order), covariances=_unstacked(self.stack[order], self.covariance_type))

    def check(self) -> None:
        check_array("covariances", self.covariances, _shape(self.covariance_type, *self.cluster_centers.shape))
        check_array("weights", self.weights, (self.n_clusters,))
        if not (self.weights > 0).all():
            raise ValueError("unusable weights")
        super().check()


@dataclass(frozen=True, eq=False)
class MixtureMethod(EllipticalMethod):
    model, textbook, rough_tol = MixtureModel, "em", 1e-4

    covariance_type: str = "full"
    reg_covar: float = 1e-6
    weights_init: Any = None
    means_init: Any = None
    precisions_init: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        if not isinstance(self.reg_covar, Real) or not 0 <= float(self.reg_covar) < math.inf:
            raise InputError(f"`reg_covar` must be zero or a positive number, not {self.reg_covar!r}.")

    @property
    def diagonal(self) -> bool:
        return self.covariance_type in ("diag", "spherical")

    @property
    def is_textbook(self) -> bool:
        """Given parameters are followed by scikit-learn's iterates."""
        given = (self.weights_init, self.means_init, self.precisions_init)
        return super().is_textbook or any(part is not None for part in given)

    def check_problem(self, n_features: int, n_clusters: int, metric: Any) -> None:
        super().check_problem(n_features, n_clusters, metric)
        kind, measure = self.covariance_type, metric_kind(metric)
        tilts = measure in ("mahalanobis", "matrix")
        if (kind == "spherical" and measure != "euclidean") or (kind == "diag" and tilts):
            raise InputError(
                f"Covariances that are {kind} under the {measure} metric are not so in the data's units. "
                f"Leave out `metric`, or use `covariance_type='{'full' if tilts else 'diag'}'`."
            )

    def family(self, restart: Restart) -> Mixture:
        survey = restart.survey
        return Mixture(restart.geometry, self.scales(survey), self.covariance_type, self.reg_covar, survey.space)

    def piece_family(self, family: Family) -> Family:
        return Mixture(family.geometry, family.scales, "diag" if self.diagonal else "full", self.reg_covar)

    def beginnings(self, restart: Restart, rows: Sample, family: Family) -> Iterator[Clusters]:
        centers, weights, covariances = restart.initial_centers, None, None
        if self.weights_init is not None:
            weights = _given_weights(self.weights_init, len(centers))
        if self.precisions_init is not None:
            covariances = _given_covariances(self.precisions_init, self.covariance_type, *centers.shape)
            covariances = mapped(covariances, restart.survey.space)
        if weights is None or covariances is None:
            own = family.update(partition(rows, centers, family))
            weights = own.weights if weights is None else weights
            covariances = own.covariances if covariances is None else covariances
        yield Clusters(centers, covariances, weights)

    def parameters(self, restart: Restart) -> dict[str, Any]:
        kind, weights = self.covariance_type, Clusters.of(restart.state).weights
        covariances = _unstacked(super().parameters(restart)["covariances"], kind)
        return {"covariances": covariances, "weights": weights, "covariance_type": kind}


def _given(name: str, value: Any, shape: tuple[int, ...]) -> NDArray:
    try:
        array = np.array(value, np.float64)
    except TypeError, ValueError:
        array = np.array(np.nan)
    if array.shape != shape or not np.isfinite(array).all():
        raise InputError(f"`{name}` must be finite numbers of shape {shape}.")
    return array


def _given_weights(value: Any, k: int) -> NDArray:
    weights = _given("weights_init", value, (k,))
    if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
        raise InputError("`weights_init` must be shares: none below 0, and 1 in all.")
    return np.maximum(weights, np.finfo(float).tiny)


def _given_covariances(value: Any, kind: str, k: int, d: int) -> NDArray:
    stack = _stacked(_given("precisions_init", value, _shape(kind, k, d)), kind, k, d)
    if (variances := diagonals(stack)).min() > 0:
        if stack.ndim == 2:
            return 1 / stack
        if (abs(stack - stack.swapaxes(1, 2)) <= 1e-5 * np.sqrt(variances[:, None] * variances[:, :, None])).all():
            with contextlib.suppress(np.linalg.LinAlgError):
                return precisions(precision_factors(stack))
    raise InputError("`precisions_init` must be positive: each matrix symmetric and positive definite.")
