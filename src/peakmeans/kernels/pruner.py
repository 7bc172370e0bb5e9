"""Centres as `pruning.py` reads them, and the choice of how many principal components it uses."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.blas import matmul
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.directions import principal_basis, projected
from peakmeans.kernels.layouts import LENGTH, in_fours, product_slack
from peakmeans.kernels.pruning import TERMS, rank_pruned
from peakmeans.kernels.quads import Quads

COMPONENTS = (128, 192, 256, 384, 512)
#: A basis is found from at most this many centres, and only after this many rows, which then cost about as much.
BASIS_CENTERS, BASIS_ROWS = 1024, 5000
#: Fewer rows than this do not repay rounding the centres.
LEAST_ROWS = 1024
#: A byte of a row that is measured takes as long as this many multiply-adds of bytes.
MEASURING_COST = 3.0
#: A row this many times as far from the origin as two centres is left to screening. Its measured distances to them may
#: tie where screening's bounds do not, and its label must not depend on which of the two it met.
FARTHEST = 100


def suits(k: int, d: int) -> bool:
    """With fewer centres or features, screening is as quick. With more features, bytes are too rough."""
    return k >= 256 and 48 <= d <= 8192 and k * d >= 2**15


class Pruner:
    """Ranks centres for rows, in the fewest components that prove enough for them. Only its speed depends on that.

    `described` is what `layouts.for_screening` gives for the centres. Threads may share it.
    """

    def __init__(self, described: tuple[Any, ...]) -> None:
        k, d = described[0].shape
        #: For each count of components, where 0 stands for all the features: a row's multiply-adds of bytes.
        self._costs = {count: count * (k + 2 * d) for count in COMPONENTS if count * (k + 2 * d) < 0.7 * k * d}
        self._costs[0] = k * d
        self._described, self._lock, self._rows_seen = described, threading.Lock(), 0
        self._reduced: dict[int, tuple[Any, ...]] = {}
        #: The lengths of list and the counts that have proved too rough for them.
        self._failed: set[tuple[int, int]] = set()

    def rank(self, values: NDArray, labels: NDArray, squares: NDArray) -> int:
        """Fill the first rows of `labels` and `squares`, and return their count. The others are quicker screened."""
        (k, d), n, done = self._described[0].shape, labels.shape[1], 0
        self._rows_seen += len(values)
        if self._rows_seen < LEAST_ROWS or 32 * n > k:
            return 0
        for count, cost in self._costs.items():
            if (n, count) in self._failed or (count and self._rows_seen < BASIS_ROWS):
                continue
            # Measuring may take what the next way would add. The last is screening in int16.
            spare = min(other for other in (*self._costs.values(), 2 * k * d) if other > cost) - cost
            most = 3 * n + 4 + spare / (MEASURING_COST * d * values.itemsize)
            more, too_rough = rank_pruned(
                values[done:], self._in_components(count), most, labels[done:], squares[done:]
            )
            done += more
            if not too_rough:
                break
            self._failed.add((n, count))
        return done

    def _in_components(self, count: int) -> tuple[Any, ...]:
        with self._lock:
            if count not in self._reduced:
                self._reduced[count] = for_pruning(self._described, count)
            return self._reduced[count]


def for_pruning(described: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """The centres, origin and unit; the longest row; the basis; a bound of a direction's square; the bytes; the terms.

    For directions u and w with parts a and b, u·w is at most a·b plus the product of the lengths of their rests.
    """
    centres, origin, unit, fours, screening_terms = described
    (k, d), n_pairs = centres.shape, fours.shape[1]
    directions = np.zeros((k, 2 * (-(-n_pairs // 4) * 4)), np.int16)
    directions.view(np.int32)[:, :n_pairs] = fours.transpose(0, 2, 1).reshape(-1, n_pairs)[:k]
    basis, parts, stretch = directions[:0], np.ascontiguousarray(directions[:, : len(origin)]), 0.0
    if count:
        basis = principal_basis(directions[:: -(-k // BASIS_CENTERS)], count)
        parts = projected(directions, basis).astype(np.int16)
        # The rounded basis is not quite orthonormal. By Gershgorin's theorem, it stretches a square by at most this.
        stretch = max(np.abs(matmul(basis.astype(float), basis.T.astype(float))).sum(axis=1).max() / LENGTH**2 - 1, 0)
    slack = product_slack(d)
    whole, (quads, scales, errors) = (1 + stretch + 2.1 * slack) * LENGTH**2, Quads.of(parts)
    squares = np.einsum("ij,ij->i", parts, parts, dtype=np.int64)
    terms = np.zeros((-(-k // 4) * 4, TERMS), np.float32)
    # A row's rounding error meets the centre as it was rounded, and the centre's error meets the whole row.
    fixed = errors * whole**0.5 + (3 * slack + stretch) * LENGTH**2
    factors = 1 / scales, np.sqrt(squares) + errors, fixed, np.sqrt(np.maximum(whole - squares, 0))
    terms[:k, :-1] = np.column_stack(factors) * screening_terms[:, :1]
    terms[:k, -1], terms[k:, -1] = screening_terms[:, 2], np.inf
    basis_fours = in_fours(np.ascontiguousarray(basis.view(np.int32)[:, :n_pairs]), 0) if count else fours[:0]
    longest = min(FARTHEST * float(np.partition(screening_terms[:, 2].clip(0), 1)[1]) ** 0.5, 1e15)
    return centres, origin, unit, longest, frozen(np.ascontiguousarray(basis_fours)), whole, in_fours(quads, 0), terms
