"""What `scans.py` does, for sparse rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen, kernel
from peakmeans.kernels.sparse import arrays

SOUND, REPEATED, OUT_OF_RANGE = range(3)


@kernel
def check_indices(rows: Any, width: int) -> int:
    """Whether the rows are SOUND, as other kernels trust them to be; or a row has a feature twice; or worse."""
    _, indices, indptr = rows
    last_row, repeated = np.zeros(width, np.int32), False
    for row in range(1, len(indptr)):
        if not 0 <= indptr[row - 1] <= indptr[row] <= len(indices):
            return OUT_OF_RANGE
        for i in range(indptr[row - 1], indptr[row]):
            feature = np.uintp(indices[np.uintp(i)])
            if feature >= np.uintp(width):
                return OUT_OF_RANGE
            repeated |= last_row[feature] == row
            last_row[feature] = row
    return REPEATED if repeated else SOUND


@kernel
def _add_moments(rows: Any, weights: NDArray, table: NDArray) -> None:
    data, indices, indptr = rows
    for row in range(len(indptr) - 1):
        weight = weights[row] if weights.size else 1.0
        for i in range(indptr[row], indptr[row + 1]):
            x, at = np.float64(data[np.uintp(i)]), np.uintp(indices[np.uintp(i)])
            if not table[at, 6]:
                table[at, 0] = table[at, 3] = table[at, 4] = x
            offset = x - table[at, 0]
            table[at, 1] += weight * offset
            table[at, 2] += weight * offset * offset
            table[at, 3], table[at, 4] = min(table[at, 3], x), max(table[at, 4], x)
            table[at, 5] += weight
            table[at, 6] += 1


def shifted_moments(rows: Any, weights: NDArray) -> NDArray:
    """As in `scans.py`."""
    table = np.zeros((rows.width, 8))
    _add_moments(arrays(rows), frozen(weights), table)
    table = np.ascontiguousarray(table[:, :7].T)
    shift, first, second, low, high, stored, counts = table
    whole, has_zeros = weights.sum() if weights.size else len(rows), counts < len(rows)
    # The zeros are added in one go. Where they outweigh the rest they become the shift, which keeps the digits.
    rare = stored < whole / 2
    move, weight = np.where(rare, shift, -shift), np.where(rare, stored, np.maximum(whole - stored, 0) * has_zeros)
    second += move * (weight * move + 2 * first * rare)
    first += weight * move
    shift[rare] = 0
    np.minimum(low, 0, out=low, where=has_zeros)
    np.maximum(high, 0, out=high, where=has_zeros)
    if not len(rows):
        low[:], high[:] = np.inf, -np.inf
    return table


@kernel
def _normalize(rows: Any, out: NDArray, is_zero: NDArray) -> None:
    data, _, indptr = rows
    for row in range(len(is_zero)):
        # A row whose squares vanish is enlarged first.
        for factor in (1.0, 1e180):
            square = 0.0
            for i in range(indptr[row], indptr[row + 1]):
                square += (data[np.uintp(i)] * factor) ** 2
            if square >= 1e-290:
                break
        is_zero[row], scale = square == 0, 1 / np.sqrt(square) if square else 0.0
        for i in range(indptr[row], indptr[row + 1]):
            out[np.uintp(i)] = data[np.uintp(i)] * factor * scale


def normalized(rows: Any) -> Any:
    """Each row scaled to length 1. A zero row becomes missing."""
    data, is_zero = np.empty_like(rows.data), np.empty(len(rows), bool)
    _normalize(arrays(rows), data, is_zero)
    return rows.with_data(data).without(is_zero)


def count_outside(rows: Any, ranges: NDArray) -> int:
    """As in `scans.py`."""
    low, high = ranges
    outside = (rows.data < low[rows.indices]) | (rows.data > high[rows.indices])
    never_zero = (low > 0) | (high < 0)
    lacks_one = rows.row_sums(never_zero[rows.indices].astype(np.int32)) < np.count_nonzero(never_zero)
    return int(np.count_nonzero(rows.row_sums(outside) | lacks_one))
