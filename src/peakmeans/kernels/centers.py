"""Centres, laid out for the kernels. This is the face that the layers above use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels import fuzzy, nearest, screening
from peakmeans.kernels.compiling import frozen

NO_WEIGHTS = frozen(np.empty(0))
#: Of the sums, where they are small and the rows many: see `add_to_nearest`.
COPIES = 8


class Nearest(NamedTuple):
    """For each row: its label, the squared distance to that centre, and a lower bound of the next one."""

    labels: NDArray
    best: NDArray
    second: NDArray

    def bounds(self, n_features: int) -> tuple[NDArray, NDArray]:
        """The two unsquared, the second lowered by as much as rounding can have changed either."""
        lower = np.sqrt(self.second)
        lower *= 1 - (n_features + 16) * np.finfo(lower.dtype).eps
        return np.sqrt(self.best), lower


class Sums(NamedTuple):
    """A row for each centre: Σ w (x − v), padding, then Σ w, the row count and two spare columns."""

    table: NDArray
    objective: float


def in_fours(rows: NDArray, padding: float) -> NDArray:
    """Interleave the rows four at a time: the order in which the kernels read centres."""
    k, d = rows.shape
    padded = np.full(((k + 3) // 4 * 4, d), padding, rows.dtype)
    padded[:k] = rows
    return frozen(padded.reshape(-1, 4, d).transpose(0, 2, 1).copy())


class Centers:
    """Fixed centres. Rows must be finite, C-contiguous and `frozen`; weights are float64 or None."""

    def __init__(self, points: NDArray) -> None:
        self.points = points
        self.k, self.d = points.shape
        self._layouts: dict[tuple[Any, ...], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.points,)

    def screens(self, dtype: np.dtype) -> bool:
        """Below these sizes, rounding the rows to int16 costs more than it saves."""
        row_bytes = self.d * dtype.itemsize
        return row_bytes >= 64 and self.k >= 48 and self.k * row_bytes >= 12_288

    def unchecked_labels(self, values: NDArray) -> NDArray | None:
        """The labels of rows that may be anything; None unless all prove finite and of a size that squares well."""
        if self.screens(values.dtype):
            return None
        labels = np.empty((len(values) + 15) // 16 * 16, np.int32)
        error = nearest.find_labels(values, self._layout(_fours, values.dtype), self.k, labels)
        return labels[: len(values)] if 1e-18 * len(values) < error < 1e30 else None

    def nearest(self, values: NDArray) -> Nearest:
        n = len(values)
        found = self._outputs(n, values.dtype)
        if self.screens(values.dtype):
            screening.screen_nearest(values, *self._layout(_screen, values.dtype), *found)
        else:
            nearest.find_nearest(values, self._layout(_fours, values.dtype), self.k, *found)
        return Nearest(found.labels[:n], found.best[:n], found.second[:n])

    def hard_sums(self, values: NDArray, weights: NDArray | None, labels: NDArray | None = None) -> Sums:
        """Sum the rows under the given labels, or under their nearest centres."""
        table, padded, weights = self._table(), self._layout(_padded, np.float64), or_no_weights(weights)
        if labels is not None or self.screens(values.dtype):
            labels = self.nearest(values).labels if labels is None else labels
            return Sums(table, nearest.add_rows(values, weights, labels, padded, table))
        fours = self._layout(_fours, values.dtype)
        if table.size > 256 or len(values) < 16_384:
            return Sums(table, nearest.add_to_nearest(values, weights, fours, self.k, padded, table))
        copies = np.tile(table, (COPIES, 1))
        objective = nearest.add_to_nearest(values, weights, fours, self.k, np.tile(padded, (COPIES, 1)), copies)
        return Sums(copies.reshape(COPIES, *table.shape).sum(axis=0), objective)

    def fuzzy_sums(self, values: NDArray, weights: NDArray | None, m: float) -> Sums:
        table = self._table()
        fours, padded = self._layout(_fours, values.dtype), self._layout(_padded, values.dtype)
        room = fuzzy.make_room(values, self.k)
        return Sums(table, fuzzy.add_fuzzy_rows(values, or_no_weights(weights), fours, padded, float(m), table, room))

    def memberships(self, values: NDArray, m: float, out: NDArray | None = None) -> NDArray:
        out = np.empty((len(values), self.k), values.dtype) if out is None else out
        fuzzy.tabulate(values, self._layout(_fours, values.dtype), float(m), out, fuzzy.make_room(values, self.k))
        return out

    def distances(self, values: NDArray, out: NDArray | None = None) -> NDArray:
        """Unsquared, from every row to every centre."""
        return self.memberships(values, 0, out)

    def _table(self) -> NDArray:
        return np.zeros((self.k, _stride(self.d)))

    @staticmethod
    def _outputs(n: int, dtype: np.dtype) -> Nearest:
        room = (n + 15) // 16 * 16  # Kernels write whole vectors.
        return Nearest(np.empty(room, np.int32), np.empty(room, dtype), np.empty(room, dtype))

    def _layout(self, make: Callable[[NDArray], Any], dtype: Any) -> Any:
        if (layout := self._layouts.get((make, dtype))) is None:
            layout = self._layouts[make, dtype] = make(np.asarray(self.points, dtype, order="C"))
        return layout


def or_no_weights(weights: NDArray | None) -> NDArray:
    return NO_WEIGHTS if weights is None else weights


def _stride(d: int) -> int:
    return (d + 3) // 4 * 4 + 4


def _fours(points: NDArray) -> NDArray:
    return in_fours(points, np.inf)


def _padded(points: NDArray) -> NDArray:
    k, d = points.shape
    padded = np.zeros((k, _stride(d)), points.dtype)
    padded[:, :d] = points
    return padded


def _screen(points: NDArray) -> tuple[Any, ...]:
    """The arguments of `screen_nearest` that describe the centres."""
    k, d = points.shape
    # A median, because one far centre would drag a mean away from the rows and loosen every bound.
    origin = frozen(np.median(points[:: max(1, k // 16)], axis=0, keepdims=True))
    directions, norms = np.zeros((k, (d + 15) // 16 * 16), np.int16), np.empty(k)
    screening.quantize(frozen(points), origin, directions, norms)
    unit = max(float(np.median(norms)), float(norms.max()) * 1e-15) or 1.0  # Squares must fit float32.
    norms /= unit
    rounding = 4e-6 + d * 1e-8  # Of float32 arithmetic, relative.
    slack = np.sqrt(d) / screening.LENGTH * 1.01 + rounding
    terms = np.zeros(((k + 3) // 4 * 4, 4), np.float32)
    squares, doubt = norms**2, rounding * norms**2 + 1e-35
    terms[:k] = np.column_stack([-2 * norms / screening.LENGTH**2, -2 * slack * norms, squares - doubt, 2 * doubt])
    fours = in_fours(directions.view(np.int32)[:, : (d + 1) // 2], 0)
    return frozen(points), origin, unit, fours, terms
