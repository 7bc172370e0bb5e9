"""Clusters that each have their own norm. This is the face of `elliptical.py` that the layers above use."""

import math
import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels import elliptical
from peakmeans.kernels.centers import FLOAT32_HALVINGS, NO_LABELS, made_dense, or_no_weights
from peakmeans.kernels.compiling import frozen

#: The most lanes of a vector, for which per-row outputs leave room.
LANES = 16


class Scatters(NamedTuple):
    """For each cluster, sums over the rows, where w is a row's weight times its responsibility or uᵐ."""

    #: Σ w (x − v).
    residuals: NDArray
    weights: NDArray
    #: Σ w (x − v)(x − v)ᵀ, or only the diagonals.
    scatters: NDArray
    #: The weighted negative log-likelihood, or Σ w d².
    objective: float


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """A row's cost in a cluster is ‖(x − centre) · factor‖² + offset.

    Rows must be finite, and either sparse or C-contiguous and `frozen`.
    """

    centers: NDArray
    #: Clusters × features × features and upper triangular, or clusters × features for diagonals.
    factors: NDArray
    offsets: NDArray
    #: The fuzziness; or 0 for a mixture, whose costs are −2 ln of the weighted densities.
    m: float = 0.0
    #: Work float32 rows in float64, because some cluster is too flat for them.
    precise: bool = False
    _layouts: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Ellipsoids, (self.centers, self.factors, self.offsets, self.m, self.precise)

    def sums(
        self, values: NDArray, weights: NDArray | None, scatter: bool = True, label: bool = False
    ) -> tuple[Scatters, NDArray]:
        """The sums, which without `scatter` are only the weights and the objective; and the labels, if asked for."""
        if not isinstance(values, np.ndarray):
            found, labels = self.sums(np.empty((0, values.shape[1])), None, scatter, label)
            # Every feature counts in a covariance, so sparse rows have no short cut.
            for piece in made_dense(values, weights):
                more, theirs = self.sums(*piece, scatter, label)
                found, labels = Scatters(*map(operator.add, found, more, strict=True)), np.append(labels, theirs)
            return found, labels
        values, (k, d) = self._widened(frozen(values)), self.centers.shape
        # Scaled to at most 1, weights of any size suit float32.
        unit = 1.0 if weights is None else float(weights.max(initial=0)) or 1.0
        scaled = or_no_weights(None if weights is None else frozen(weights / unit))
        layout = self._layout(values.dtype)
        table, scatters = np.zeros((k, layout[0].shape[1] + 4)), np.zeros(layout[1].size * scatter)
        labels = np.empty(len(values) + LANES, np.int32) if label else NO_LABELS
        objective = elliptical.add_scatters(values, scaled, layout, float(self.m), table, scatters, labels)
        if values.itemsize == 4 and not math.isfinite(objective + table.sum() + scatters.sum()):
            return self.sums(frozen(values.astype(np.float64)), weights, scatter, label)
        if scatter and self.factors.ndim == 2:
            scatters = scatters.reshape(k, -1)[:, :d]
        elif scatter:
            upper = scatters.reshape(k, -1, layout[0].shape[1])[:, :d, :d]
            scatters = np.where(np.tri(d, dtype=bool), upper.swapaxes(1, 2), upper)
        found = Scatters(table[:, :d] * unit, table[:, -4] * unit, scatters * unit, objective * unit)
        return found, labels[: len(values)]

    def nearest(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """Each row's cluster of least cost, and its distance in that cluster's norm."""
        labels, lowest, _, _ = self._tabulate(values, self.m)
        return labels, np.sqrt(np.maximum(lowest - self.offsets.astype(lowest.dtype)[labels], 0))

    def labels(self, values: NDArray) -> NDArray:
        return self._tabulate(values, self.m)[0]

    def log_likelihoods(self, values: NDArray) -> NDArray:
        return -self._tabulate(values, -1)[1]

    def costs(self, values: NDArray) -> NDArray:
        return self._tabulate(values, self.m, costs=True)[2]

    def distances(self, values: NDArray) -> NDArray:
        """Unsquared, from every row to every centre, in that cluster's norm."""
        plain = Ellipsoids(self.centers, self.factors, 0 * self.offsets, self.m, self.precise)
        return np.sqrt(plain.costs(values))

    def memberships(self, values: NDArray) -> NDArray:
        return self._tabulate(values, self.m, memberships=True)[3]

    def _tabulate(self, values: NDArray, m: float, costs: bool = False, memberships: bool = False) -> Any:
        if not isinstance(values, np.ndarray):
            parts = [self._tabulate(dense, m, costs, memberships) for dense, _ in made_dense(values, None)]
            return tuple(map(np.concatenate, zip(*parts, strict=True)))
        values, n = self._widened(values), len(values)
        labels, lowest = np.empty(n + LANES, np.int32), np.empty(n + LANES, values.dtype)
        tables = [np.empty((n * wanted, len(self.centers)), values.dtype) for wanted in (costs, memberships)]
        elliptical.tabulate(values, self._layout(values.dtype), float(m), labels, lowest, *tables)
        if values.itemsize == 4 and not (np.isfinite(lowest[:n]).all() and np.isfinite(tables[0]).all()):
            return self._tabulate(frozen(values.astype(np.float64)), m, costs, memberships)
        return labels[:n], lowest[:n], *tables

    def _widened(self, values: NDArray) -> NDArray:
        wide = self.precise or self.m * math.log2(len(self.centers)) > FLOAT32_HALVINGS
        return frozen(values.astype(np.float64)) if wide and values.itemsize == 4 else values

    @np.errstate(over="ignore")  # What overflows float32 shows in the results, which are then found in float64.
    def _layout(self, dtype: np.dtype) -> tuple[NDArray, ...]:
        if dtype not in self._layouts:
            k, d = self.centers.shape
            padded, axes = d + -d % 4, self.factors.ndim - 1
            centers, factors = np.zeros((k, padded), dtype), np.zeros((k, *[padded] * axes), dtype)
            centers[:, :d], factors[:, *[slice(d)] * axes] = self.centers, self.factors
            self._layouts[dtype] = frozen(centers), frozen(factors.ravel()), frozen(self.offsets.astype(dtype))
        return self._layouts[dtype]
