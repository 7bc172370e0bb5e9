"""Metrics. Each is the Euclidean distance after a map of the rows, so the kernels know only that one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.kernels.blas import matmul
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.scans import FLOAT32_RANGE, normalize, rescale
from peakmeans.statistics.moments import STRIP_VALUES, Moments

METRICS = ("euclidean", "standardized", "mahalanobis", "cosine")
#: A correlation matrix whose eigenvalues differ by more than this factor is singular for our purposes.
MAX_CONDITION = 1e12
#: The fractional parts of its multiples never repeat.
GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Space:
    """The map x ↦ (x − shift) · factor; or onto the unit sphere; or none."""

    #: One of METRICS, or "matrix".
    kind: str = "euclidean"
    shift: NDArray | None = None
    #: A scale for each feature, or a square matrix.
    factor: NDArray | None = None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Space)
            and self.kind == other.kind
            and np.array_equal(self.shift, other.shift)  # type: ignore[arg-type]
            and np.array_equal(self.factor, other.factor)  # type: ignore[arg-type]
        )

    def __call__(self, values: NDArray, out: NDArray | None = None) -> NDArray:
        """Map finite, C-contiguous, frozen rows. `out` may be the same memory."""
        if self.kind == "euclidean":
            return values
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
    def view(self) -> Space | None:
        """For `Dataset.through`."""
        return None if self.kind == "euclidean" else self

    @property
    def overflows_float32(self) -> bool:
        if self.factor is None or self.shift is None:
            return False
        farthest = FLOAT32_RANGE[1] + float(np.abs(self.shift).max())
        return farthest * float(np.abs(self.factor).max()) * len(self.factor) > 1e38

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
        return "matrix"
    if metric not in METRICS:
        raise InputError(f"metric={metric!r} is unknown. Choose one of {', '.join(METRICS)}, or give a norm matrix.")
    return metric


def space_for(metric: Any, moments: Moments, names: tuple[str, ...] | None) -> Space:
    kind = metric_kind(metric)
    if kind in ("euclidean", "cosine"):
        return Space(kind)
    if kind == "matrix":
        return Space(kind, moments.mean, _norm_factor(metric, len(moments.mean)))
    constant = moments.low == moments.high
    scale = 1 / np.where(constant, 1, np.sqrt(moments.variance * moments.unbiased))
    if kind == "standardized":
        return Space(kind, moments.mean, scale)
    correlation = moments.scatter * (moments.unbiased / moments.weight) * np.outer(scale, scale)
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


def _norm_factor(metric: Any, d: int) -> NDArray:
    """L with L Lᵀ = A, so that (x − v)ᵀ A (x − v) = ‖(x − v) L‖²."""
    try:
        matrix = np.asarray(metric, np.float64)
        if matrix.shape == (d, d) and np.abs(matrix - matrix.T).max() <= 1e-8 * np.abs(matrix).max():
            return np.linalg.cholesky(matrix)
    except (TypeError, ValueError):
        pass
    raise InputError(f"A norm matrix for this data must be {d} × {d}, symmetric and positive definite.")
