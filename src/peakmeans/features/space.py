"""Metrics. Each is the Euclidean distance after a map of the rows, so the kernels know only that one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import View, unmapped
from peakmeans.errors import InputError
from peakmeans.kernels.blas import matmul
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.scans import FLOAT32_RANGE, normalize, rescale
from peakmeans.kernels.sparse_scans import normalized
from peakmeans.sparse_rows import SparseRows
from peakmeans.statistics.moments import STRIP_VALUES, Moments

METRICS = ("euclidean", "standardized", "mahalanobis", "cosine")
#: A correlation matrix whose eigenvalues differ by more than this factor is singular for our purposes.
MAX_CONDITION = 1e12
#: The fractional parts of its multiples never repeat.
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Space:
    """The map x ↦ (x − shift) · factor; or onto the unit sphere; or none."""

    #: One of METRICS, or "diagonal" for a weight for each feature, or "matrix".
    kind: str = "euclidean"
    shift: NDArray | None = None
    #: A scale for each feature, or a square matrix.
    factor: NDArray | None = None
    #: Whether rows with gaps get partial distances. Otherwise they are skipped.
    partial: bool = False

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Space)
            and (self.kind, self.partial) == (other.kind, other.partial)
            and np.array_equal(self.shift, other.shift)  # type: ignore[arg-type]
            and np.array_equal(self.factor, other.factor)  # type: ignore[arg-type]
        )

    def __call__(self, values: NDArray, out: NDArray | None = None) -> NDArray:
        """Map C-contiguous, frozen rows. `out` may be the same memory."""
        if self.kind == "euclidean":
            return values
        if isinstance(values, SparseRows):
            if self.factor is None:
                return normalized(values)
            return values.with_data((values.data * self.factor[values.indices]).astype(values.dtype))
        out = np.empty_like(values) if out is None else out
        if self.factor is None:
            normalize(values, out)
        elif self.factor.ndim == 1:
            rescale(values, frozen(self.shift), frozen(self.factor), out)  # type: ignore[arg-type]
        else:
            step = max(256, STRIP_VALUES // values.shape[1])
            for start in range(0, len(values), step):
                out[start : start + step] = matmul(values[start : start + step] - self.shift, self.factor)
        return out

    @property
    def view(self) -> View | None:
        """For `Dataset.through`."""
        return unmapped(self) if self.kind == "euclidean" else self

    @property
    def overflows_float32(self) -> bool:
        if self.factor is None or self.shift is None:
            return False
        farthest = FLOAT32_RANGE[1] + float(np.abs(self.shift).max())
        return farthest * float(np.abs(self.factor).max()) * len(self.factor) > 1e38

    @property
    def keeps_zeros(self) -> bool:
        return not self.partial and (self.factor is None or (self.factor.ndim == 1 and not np.any(self.shift)))

    @property
    def spherical(self) -> bool:
        return self.kind == "cosine"

    @property
    def objective_scale(self) -> float:
        """1 − cos is half the squared distance between unit vectors."""
        return 0.5 if self.spherical else 1.0

    def project(self, points: NDArray) -> NDArray:
        """Points in the data's units, as float64 points of this space."""
        return np.array(self(frozen(np.ascontiguousarray(points, np.float64))))

    def restore(self, points: NDArray) -> NDArray:
        """Points of this space in the data's units."""
        if self.factor is None:
            return points
        plain = points / self.factor if self.factor.ndim == 1 else np.linalg.solve(self.factor.T, points.T).T
        return plain + self.shift

    def order_of(self, centers: NDArray) -> NDArray:
        """An order that centres in the data's units decide: ascending in a weighted sum of their features.

        Sorting by one feature would let rounding decide among centres that share its value. The weights differ a
        little so that mirrored centres, and rows of shares that add up to 1, do not tie either.
        """
        weights = 1 + (np.arange(centers.shape[1]) * GOLDEN_RATIO % 1) / 4
        if self.factor is not None:
            weights *= self.factor if self.factor.ndim == 1 else np.linalg.norm(self.factor, axis=1)
        return np.argsort(np.einsum("ij,j->i", centers - centers[0].astype(np.float64), weights), kind="stable")

    def distance(self, lengths: NDArray) -> NDArray:
        """Euclidean lengths in this space as the distances that users see."""
        return lengths * lengths / 2 if self.spherical else lengths

    def variance(self, moments: Moments) -> float:
        """The mean variance of a feature in this space."""
        if self.factor is None:
            return float(moments.variance.mean())
        if self.factor.ndim == 1:
            return float((moments.variance * self.factor**2).mean())
        return float((matmul(moments.scatter, self.factor) * self.factor).sum() / moments.weight / len(self.factor))


def metric_kind(metric: Any) -> str:
    if not isinstance(metric, str):
        listed = isinstance(metric, list | tuple) and all(map(np.isscalar, metric))
        return "diagonal" if listed or getattr(metric, "ndim", 2) == 1 else "matrix"
    if metric not in METRICS:
        raise InputError(
            f"metric={metric!r} is unknown. Choose one of {', '.join(METRICS)}, "
            "or give a weight for each feature or a norm matrix."
        )
    return metric


def partial_form(metric: Any, n_features: int) -> Any:
    """The metric as one that measures each feature alone, as partial distances need; None if it cannot."""
    if (kind := metric_kind(metric)) == "matrix":
        _norm_factor(metric, n_features)
        matrix = np.asarray(metric, np.float64)
        return matrix.diagonal() if np.count_nonzero(matrix) == n_features else None
    return None if kind in ("mahalanobis", "cosine") else metric


def space_for(
    metric: Any,
    moments: Moments,
    names: tuple[str, ...] | None,
    partial: bool = False,
    sparse: bool = False,
    categories: Sequence[slice] = (),
) -> Space:
    """For `sparse` rows it only scales the features: a shift changes no distance, and would fill in the zeros.

    Each of `categories` is the features that stand for the levels of one column.
    """
    space = replace(_space_for(metric, moments, names, categories), partial=partial)
    return replace(space, shift=np.zeros_like(space.shift)) if sparse and space.shift is not None else space


def _space_for(metric: Any, moments: Moments, names: tuple[str, ...] | None, categories: Sequence[slice]) -> Space:
    kind = metric_kind(metric)
    if kind == "diagonal":
        return Space(kind, moments.mean, np.sqrt(feature_weights(metric, len(moments.mean), names)))
    if kind in ("euclidean", "cosine"):
        return Space(kind)
    if kind == "matrix":
        return Space(kind, moments.mean, _norm_factor(metric, len(moments.mean)))
    constant = moments.low == moments.high
    scale = 1 / np.where(constant, 1, np.sqrt(moments.variance * moments.unbiased))
    if kind == "standardized":
        return Space(kind, moments.mean, scale)
    correlation = moments.scatter * (moments.unbiased / moments.weight) * np.outer(scale, scale)
    for levels in categories:
        # The levels add up to a constant. No two rows differ in that direction, so any variance will do for it.
        direction = 1 / scale[levels]
        correlation[levels, levels] += np.outer(direction, direction) / (direction @ direction)
    strengths, directions = np.linalg.eigh(correlation)
    if constant.any() or strengths[0] * MAX_CONDITION <= strengths[-1]:
        tied = np.flatnonzero(constant if constant.any() else np.abs(directions[:, 0]) > 0.01)
        listed = ", ".join(names[i] if names else f"feature {i}" for i in tied[:8])
        raise InputError(
            f"The covariance is singular, so there is no Mahalanobis distance: {listed} "
            f"{'never varies' if constant.any() else 'depend linearly on one another'}. "
            "Leave one out, or use metric='standardized'."
        )
    return Space(kind, moments.mean, scale[:, None] * directions / np.sqrt(strengths))


def feature_weights(metric: Any, d: int, names: tuple[str, ...] | None) -> NDArray:
    """A vector given as the metric, once checked."""
    try:
        weights = np.asarray(metric, np.float64)
    except TypeError, ValueError:
        raise InputError("The weights in `metric` must be numbers, one for each feature.") from None
    if len(weights) != d:
        raise InputError(f"`metric` has {len(weights):,} weights, and the data has {d:,} features. Give one for each.")
    if len(unfit := np.flatnonzero(~((weights > 0) & (weights < np.inf)))):
        raise InputError(
            f"`metric` gives {names[unfit[0]] if names else f'feature {unfit[0]}'} the weight {weights[unfit[0]]:g}. "
            "Weights must be positive and finite; leave a feature out with `columns`."
        )
    return weights


def _norm_factor(metric: Any, d: int) -> NDArray:
    """L with L Lᵀ = A, so that (x − v)ᵀ A (x − v) = ‖(x − v) L‖²."""
    try:
        matrix = np.asarray(metric, np.float64)
        if matrix.shape == (d, d) and np.abs(matrix - matrix.T).max() <= 1e-8 * np.abs(matrix).max():
            return np.linalg.cholesky(matrix)
    except TypeError, ValueError:
        pass
    raise InputError(f"A norm matrix for this data must be {d} × {d}, symmetric and positive definite.")
