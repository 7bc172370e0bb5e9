"""Centres, and which kernel to use with them. This is the face that the layers above use."""

import math
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels import (
    adding,
    fuzzy,
    fuzzy_products,
    groups,
    kd_tree,
    layouts,
    nearest,
    pruner,
    ranking,
    screening,
    sparse,
)
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import add_partial_rows, gaps_in
from peakmeans.kernels.scans import suits_float32
from peakmeans.kernels.tiles import scratch
from peakmeans.kernels.typicality import Typical, add_spreads
from peakmeans.kernels.validity import add_membership_sums
from peakmeans.sparse_rows import dense_pieces, is_sparse

NO_WEIGHTS = frozen(np.empty(0))
NO_LABELS = np.empty(0, np.int32)
NO_SUMS = np.empty((0, 0))
#: A row's greatest uᵐ may be as small as k⁻ᵐ. These are the largest m log₂ k at which each dtype can hold that.
FLOAT32_HALVINGS, FLOAT64_HALVINGS = 64, 800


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
    """For each centre, sums over its rows. w is a row's weight, times uᵐ in fuzzy sums."""

    #: Σ w (x − v).
    residuals: NDArray
    weights: NDArray
    #: The number of rows; zeros in fuzzy sums.
    counts: NDArray
    #: Σ w ‖x − v‖², over all centres.
    objective: float
    #: Centres × features, if any row had gaps. Such a row weighs d / |O| times w in the |O| features that it has, here
    #: and in `residuals` and `objective`, and nothing in the others.
    feature_weights: NDArray | None = None

    def plus(self, other: Sums) -> Sums:
        complete = self.feature_weights is None and other.feature_weights is None
        return Sums(
            self.residuals + other.residuals,
            self.weights + other.weights,
            self.counts + other.counts,
            self.objective + other.objective,
            None if complete else weights_by_feature(self) + weights_by_feature(other),
        )


def weights_by_feature(sums: Any) -> NDArray:
    """What to divide the residuals of `Sums` or `Totals` by."""
    return sums.weights[:, None] if sums.feature_weights is None else sums.feature_weights


class Centers:
    """Fixed centres. Rows must be C-contiguous and `frozen`; weights are float64 or None.

    Rows are finite, or else `RowsWithGaps`, which get partial distances. They may be `SparseRows`.
    float32 rows are worked in float64 wherever float32 would overflow or vanish.
    """

    def __init__(self, points: NDArray) -> None:
        self.points = points
        self.k, self.d = points.shape
        self._layouts: dict[tuple[Any, ...], Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Centers, (self.points,)

    def screens(self, dtype: np.dtype) -> bool:
        """Below these sizes, rounding the rows to int16 costs more than it saves."""
        row_bytes = self.d * dtype.itemsize
        return row_bytes >= 48 and self.k >= 24 and self.k * row_bytes >= 3072

    def in_groups(self, values: NDArray) -> bool:
        """At these sizes, measuring one group of centres costs less than tracking the nearest of them all."""
        pays = self.d <= 32 and self.k >= 96 + 8 * self.d and self._repays_layout(values)
        return pays and self._layout(layouts.for_groups, values.dtype) is not None

    def in_tree(self, values: NDArray) -> bool:
        """At these sizes, most centres need not be looked at."""
        return kd_tree.suits(self.k, self.d, values.itemsize) and self._repays_layout(values) and not gaps_in(values)

    def _repays_layout(self, values: NDArray) -> bool:
        # Few rows do not. But the screen rounds otherwise, so their number must not decide for it.
        return len(values) >= 2048 or self.screens(values.dtype)

    def prunes(self, values: NDArray) -> bool:
        """At these sizes, rough products may rule out most centres at half the cost of screening."""
        return pruner.suits(self.k, self.d) and not is_sparse(values) and not gaps_in(values)

    def multiplies(self, dtype: np.dtype) -> bool:
        """From these sizes, fuzzy sums are quicker as matrix products."""
        return self.d * dtype.itemsize >= 64 and self.k >= 32

    def unchecked_labels(self, values: NDArray) -> NDArray | None:
        """The labels of rows that may be anything; None unless all prove finite and of a size that squares well."""
        if is_sparse(values):
            return None
        values = self._widened(values)
        if self.in_tree(values):
            labels, squares = _ranks(values, 1)
            sound = self._search_tree(values, labels, squares) and _squares_well(squares.sum(dtype=float), len(values))
            return labels[:, 0] if sound else None
        if not self.prunes(values):
            return self._unchecked_labels(values)
        labels, squares = _ranks(values, 1)
        if (done := self._prune(values, labels, squares)) == len(values):
            return labels[:, 0]
        rest = self._unchecked_labels(values[done:])
        return None if rest is None else np.concatenate([labels[:done, 0], rest])

    def _unchecked_labels(self, values: NDArray) -> NDArray | None:
        found = _outputs(len(values), 0, values.dtype)
        grouped = self.in_groups(values)
        if grouped and self._search_groups(values, found):
            sound = True
        elif self.screens(values.dtype) and not grouped:
            unit = self._layout(layouts.for_screening, values.dtype)[2]
            sound = 1e-9 < unit < 1e14 and self._screen(values, NO_WEIGHTS, found, NO_SUMS) == 0
        else:
            error = nearest.find_labels(values, self._layout(layouts.for_distances, values.dtype), found.labels)
            sound = _squares_well(error, len(values))
        return found.labels[: len(values)] if sound else None

    def labels(self, values: NDArray) -> NDArray:
        labels = None if gaps_in(values) else self.unchecked_labels(values)
        return self.nearest(values).labels if labels is None else labels

    def nearest(self, values: NDArray, scaled: bool = True) -> Nearest:
        """Partial distances that are not `scaled` change by no more than the centres move, as bounds need."""
        values, n, gaps = self._widened(values), len(values), gaps_in(values)
        if is_sparse(values):
            labels, best, second = sparse.nearest(values, self._by_feature(values))
            return Nearest(labels, best.astype(values.dtype, copy=False), second.astype(values.dtype, copy=False))
        if self.in_tree(values):
            labels, squares = (np.ascontiguousarray(table.T) for table in self.ranked(values, 2))
            return Nearest(labels[0], *squares)
        found = _outputs(n, n, values.dtype)
        if gaps:
            done = False
        elif self.in_groups(values):
            done = self._search_groups(values, found)
        else:
            done = self.screens(values.dtype) and not math.isnan(self._screen(values, NO_WEIGHTS, found, NO_SUMS))
        if not done:
            nearest.find_nearest(values, self._layout(layouts.for_distances, values.dtype), *found, gaps, scaled)
        return Nearest(found.labels[:n], found.best[:n], found.second[:n])

    def closest(self, values: NDArray) -> tuple[NDArray, NDArray]:
        """`nearest` without the bound, which can be far quicker."""
        if not (self.prunes(values) or self.in_tree(values)):
            return self.nearest(values)[:2]
        labels, squares = self.ranked(values, 1)
        return labels[:, 0], squares[:, 0]

    def ranked(self, values: NDArray, n: int) -> tuple[NDArray, NDArray]:
        """The labels of each row's n nearest centres, nearest first, and the squared distances: rows × n of each."""
        values, gaps = self._widened(values), gaps_in(values)
        found = _ranks(values, n)
        if is_sparse(values):
            sparse.rank(values, self._by_feature(values), *found)
            return found
        first = self._prune(values, *found) if self.prunes(values) else 0
        values, rest = values[first:], (found[0][first:], found[1][first:])
        if gaps:
            done = False
        elif self.in_tree(values):
            done = self._search_tree(values, *rest)
        elif self.in_groups(values):
            described = self._layout(layouts.for_groups, values.dtype)
            done = self.k >= 2 * n * layouts.GROUP and ranking.rank_in_groups(values, described, *rest)
        else:
            screens = self.screens(values.dtype)
            done = screens and ranking.rank_screened(values, self._layout(layouts.for_screening, values.dtype), *rest)
        if not done:
            ranking.rank_all(values, self._layout(layouts.for_distances, values.dtype), *rest, gaps)
        return found

    def hard_sums(self, values: NDArray, weights: NDArray | None, labels: NDArray | None = None) -> Sums:
        """Sum the rows under the given labels, or under their nearest centres."""
        if is_sparse(values):
            values, points = self._widened(values), self._layout(frozen, np.float64)
            return Sums(*sparse.hard_sums(values, or_no_weights(weights), labels, self._by_feature(values), points))
        table, padded = self._table(values), self._layout(layouts.like_table, np.float64)
        weights = or_no_weights(weights)
        if gaps_in(values):
            values, by_feature = self._widened(values), self._table(values)
            fours, given = self._layout(layouts.for_distances, values.dtype), NO_LABELS if labels is None else labels
            objective = add_partial_rows(values, weights, given, fours, padded, table, by_feature)
            return self._sums(table, objective, by_feature)
        if labels is None and (self.prunes(values) or self.in_tree(values) or self.in_groups(self._widened(values))):
            labels = self.labels(values)
        if labels is not None:
            return self._sums(table, adding.add_rows(values, weights, labels, padded, table))
        values = self._widened(values)
        if self.screens(values.dtype):
            if not math.isnan(objective := self._screen(values, weights, _outputs(0, 0, values.dtype), table)):
                return self._sums(table, objective)
            table[:] = 0
        fours = self._layout(layouts.for_distances, values.dtype)
        return self._sums(table, nearest.add_to_nearest(values, weights, fours, padded, table))

    def fuzzy_sums(self, values: NDArray, weights: NDArray | None, m: float, typical: Typical | None = None) -> Sums:
        values = self._widened(values, m)
        if is_sparse(values) and typical is None:
            return Sums(*sparse.fuzzy_sums(values, or_no_weights(weights), self._by_feature(values), m))
        if is_sparse(values):
            return reduce(Sums.plus, (self.fuzzy_sums(*piece, m, typical) for piece in made_dense(values, weights)))
        sums = self._fuzzy_sums(values, weights, m, typical)
        if values.dtype == np.float64 or _within_float32(sums, len(values)) or not (weights is None or weights.any()):
            return sums
        return self._fuzzy_sums(frozen(values.astype(np.float64)), weights, m, typical)

    def _fuzzy_sums(self, values: NDArray, weights: NDArray | None, m: float, typical: Typical | None) -> Sums:
        table, by_feature = self._table(values), self._table(values) if gaps_in(values) else None
        weights, objective = or_no_weights(weights), 0.0
        if by_feature is None and self.multiplies(values.dtype):
            described, left = self._layout(layouts.for_products, values.dtype), np.ones(len(values), bool)
            objective = fuzzy_products.add_fuzzy_rows(values, weights, *described, float(m), table, left, typical)
            if not left.all():
                values, weights = frozen(values[left]), frozen(weights[left]) if weights.size else weights
        if len(values):
            fours, padded = (self._layout(make, values.dtype) for make in (layouts.for_distances, layouts.like_table))
            objective += fuzzy.add_fuzzy_rows(values, weights, fours, padded, float(m), table, by_feature, typical)
        if typical is not None:
            table[:, -4] = table[:, -2]
        return self._sums(table, objective, by_feature)

    def spread_sums(self, values: NDArray, weights: NDArray | None, m: float) -> NDArray:
        """For each centre, Σ w uᵐ and Σ w uᵐ ‖x − v‖²."""
        if is_sparse(values):
            return reduce(np.add, (self.spread_sums(*piece, m) for piece in made_dense(values, weights)))
        values, sums = self._widened(values, m), np.zeros((self.k, 4))
        fours = self._layout(layouts.for_distances, values.dtype)
        add_spreads(values, or_no_weights(weights), fours, float(m), sums, gaps_in(values))
        if values.itemsize == 4 and not _within_float32(
            Sums(NO_SUMS, sums[:, 0], NO_SUMS, sums[:, 1].sum()), len(values)
        ):
            return self.spread_sums(frozen(values.astype(np.float64)), weights, m)
        return sums[:, :2]

    def membership_sums(self, values: NDArray, weights: NDArray | None, m: float) -> NDArray:
        """Σ w u², −Σ w u ln u, Σ w uᵐ d² and Σ w uᵐ d, over rows and centres."""
        values, sums = self._widened(values, m), np.zeros(4)
        if is_sparse(values):
            return sparse.membership_sums(values, or_no_weights(weights), self._by_feature(values), m)
        fours = self._layout(layouts.for_distances, values.dtype)
        add_membership_sums(values, or_no_weights(weights), fours, self.k, float(m), sums, gaps_in(values))
        return sums

    def memberships(self, values: NDArray, m: float, out: NDArray | None = None) -> NDArray:
        values = self._widened(values)
        out = np.empty((len(values), self.k), values.dtype) if out is None else out
        if is_sparse(values):
            return sparse.tabulate(values, self._by_feature(values), m, out)
        fuzzy.tabulate(values, self._layout(layouts.for_distances, values.dtype), float(m), out, gaps_in(values))
        return out

    def distances(self, values: NDArray, out: NDArray | None = None) -> NDArray:
        """Unsquared, from every row to every centre."""
        return self.memberships(values, 0, out)

    def filled(self, values: NDArray) -> NDArray:
        """The rows, with their nearest centre's values in their gaps."""
        if not gaps_in(values):
            return values
        return np.where(np.isnan(values), self.points.astype(values.dtype)[self.labels(values)], values)

    def _widened(self, values: NDArray, m: float = 0.0) -> NDArray:
        """The rows in a dtype that holds their squared distances to these centres, and uᵐ if m is given."""
        if values.itemsize == 8 or (m * math.log2(self.k) <= FLOAT32_HALVINGS and self._layout(suits_float32, float)):
            return values
        return frozen(values.astype(np.float64))

    def _search_groups(self, values: NDArray, found: Nearest) -> bool:
        return groups.find_nearest(values, self._layout(layouts.for_groups, values.dtype), *found)

    def _search_tree(self, values: NDArray, labels: NDArray, squares: NDArray) -> bool:
        return kd_tree.rank_in_tree(values, self._layout(kd_tree.build, values.dtype), labels, squares)

    def _prune(self, values: NDArray, labels: NDArray, squares: NDArray) -> int:
        key, described = (pruner.Pruner, values.dtype), self._layout(layouts.for_screening, values.dtype)
        if not 1e-9 < described[2] < 1e14:
            return 0
        if key not in self._layouts:
            self._layouts.setdefault(key, pruner.Pruner(described))
        return self._layouts[key].rank(values, labels, squares)

    def _screen(self, values: NDArray, weights: NDArray, found: Nearest, sums: NDArray) -> float:
        described = self._layout(layouts.for_screening, values.dtype)
        padded = self._layout(layouts.like_table, np.float64) if sums.size else NO_SUMS
        return screening.screen(values, weights, described, tuple(found), padded, sums)

    def _by_feature(self, values: NDArray) -> sparse.ByFeature:
        return self._layout(sparse.by_feature, values.dtype)

    def _table(self, values: NDArray) -> NDArray:
        zeros = scratch.py_func if values.size > 2**16 else np.zeros  # For few rows, aligning costs more than it saves.
        return zeros(self.k * layouts.table_stride(self.d), np.float64).reshape(self.k, -1)

    def _sums(self, table: NDArray, objective: float, by_feature: NDArray | None = None) -> Sums:
        """A row of the kernels' table has the residuals, padding, and then a quad of the weight and the count."""
        by_feature = None if by_feature is None else by_feature[:, : self.d]
        return Sums(table[:, : self.d], table[:, -4], table[:, -3], objective, by_feature)

    def _layout(self, make: Callable[[NDArray], Any], dtype: Any) -> Any:
        if (make, dtype) not in self._layouts:
            self._layouts[make, dtype] = make(frozen(np.asarray(self.points, dtype, order="C")))
        return self._layouts[make, dtype]


def made_dense(values: NDArray, weights: NDArray | None) -> Iterator[tuple[NDArray, NDArray | None]]:
    """Sparse rows and their weights a piece at a time, for a kernel that has no sparse form."""
    for rows in dense_pieces(values.shape, values.dtype):
        yield frozen(np.asarray(values[rows])), None if weights is None else weights[rows]


def _within_float32(sums: Sums, n_rows: int) -> bool:
    """Whether the terms of fuzzy sums kept clear of both ends of float32, as very large or small weights may not."""
    weight = sum(sums.weights.tolist())
    # Each w uᵐ |x − v| is at most the larger of w uᵐ and w uᵐ ‖x − v‖², so these two bound the rest.
    return 1e-24 * n_rows <= weight < 1e37 and 1e-30 * n_rows <= sums.objective < 1e37


def or_no_weights(weights: NDArray | None) -> NDArray:
    return NO_WEIGHTS if weights is None else weights


def _squares_well(sum_of_squares: float, n_rows: int) -> bool:
    return 1e-18 * n_rows < sum_of_squares < 1e30


def _ranks(values: NDArray, n: int) -> tuple[NDArray, NDArray]:
    return np.empty((len(values), n), np.int32), np.empty((len(values), n), values.dtype)


def _outputs(n_labels: int, n_distances: int, dtype: np.dtype) -> Nearest:
    labels, distances = (-(-n // screening.ROWS) * screening.ROWS for n in (n_labels, n_distances))  # Whole vectors.
    return Nearest(np.empty(labels, np.int32), np.empty(distances, dtype), np.empty(distances, dtype))
