"""Directions of most spread: an orthogonal basis, and the best cut through each cluster.

Vectors are the rows of float64 arrays, padded with zeros to a multiple of eight features.
"""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.blas import matmul
from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.layouts import LENGTH
from peakmeans.kernels.simd.vectors import add_to, fill, fma, keep_rolled, lanes, load, total

#: A cut is found from at most this many of a cluster's rows, in this many steps of 2-means.
CUT_ROWS, CUT_STEPS = 128, 3
#: A basis takes this many steps of subspace iteration.
BASIS_STEPS = 2


@inlined
def _dot(left: NDArray, i: int, right: NDArray, j: int) -> float:
    d, sums = left.shape[1], fill(left, 0.0)
    for at in range(0, d, lanes(left)):
        keep_rolled()
        sums = fma(load(left, i * d + at), load(right, j * d + at), sums)
    return total(sums)


@inlined
def _add(target: NDArray, i: int, source: NDArray, j: int, times: float) -> None:
    d = target.shape[1]
    for at in range(0, d, lanes(target)):
        keep_rolled()
        add_to(target, i * d + at, load(source, j * d + at) * times)


@kernel
def orthonormalize(vectors: NDArray) -> None:
    """Gram and Schmidt's process. A vector that depends on those before it becomes zero."""
    for row in range(len(vectors)):
        before = _dot(vectors, row, vectors, row)
        for other in range(row):
            _add(vectors, row, vectors, other, -_dot(vectors, row, vectors, other))
        after = _dot(vectors, row, vectors, row)
        _add(vectors, row, vectors, row, (1 / np.sqrt(after) if after > 1e-12 * before else 0.0) - 1)


def principal_basis(directions: NDArray, count: int, guess: NDArray | None = None) -> NDArray:
    """`count` orthogonal int16 directions that span about the same space as the first principal components."""
    some = directions.astype(np.float64)
    basis = some[np.arange(count) * len(some) // count] if guess is None else guess.astype(np.float64)
    # Every product is of integers and fits float64, so BLAS gives the same bits on any CPU.
    for _ in range(BASIS_STEPS if guess is None else 1):
        basis = matmul(np.rint(matmul(basis, some.T) / LENGTH), some)
        orthonormalize(basis)
        basis = np.rint(basis * LENGTH)
    return basis.astype(np.int16)


def projected(directions: NDArray, basis: NDArray) -> NDArray:
    """The components of int16 directions, as whole numbers in float64."""
    parts, columns = np.array_split(directions, -(-directions.size // 2**20)), basis.T.astype(np.float64)
    return np.rint(np.concatenate([matmul(part.astype(np.float64), columns) for part in parts]) / LENGTH)


@inlined
def _halves(
    offsets: NDArray, weights: NDArray, start: int, stop: int, cut: NDArray, level: float, means: NDArray
) -> float:
    """Write the means of these rows on each side of a plane, and return the product of the sides' shares."""
    low = high = 0.0
    for at in range(means.size):
        means.flat[at] = 0.0
    for row in range(start, stop):
        above = _dot(offsets, row, cut, np.intp(0)) > level
        _add(means, np.intp(above), offsets, row, weights[row])
        low, high = low + weights[row] * (not above), high + weights[row] * above
    if low == 0 or high == 0:
        return 0.0
    for feature in range(means.shape[1]):
        means[0, feature] *= 1 / low
        means[1, feature] *= 1 / high
    return low * high / (low + high) ** 2


@kernel
def split(
    values: NDArray, weights: NDArray, rows: NDArray, starts: NDArray, centres: NDArray, halves: NDArray, gains: NDArray
) -> None:
    """Write two centres for each cluster, whose `rows` begin at its start; and what they save for each unit of weight.

    In many dimensions any few rows can be cut well, so the cut is found from half of them and judged on the others.
    """
    d = values.shape[1]
    width = (d + 7) // 8 * 8
    offsets, own = np.zeros((CUT_ROWS, width)), np.empty(CUT_ROWS)
    cut, means, checks, zero = np.zeros((1, width)), np.zeros((2, width)), np.zeros((2, width)), np.intp(0)
    for cluster in range(len(centres)):
        count, centre = min(starts[cluster + 1] - starts[cluster], CUT_ROWS), centres[cluster]
        gains[cluster], half, level, longest = 0.0, count // 2, 0.0, -1.0
        if count < 8:
            continue
        for i in range(count):
            row, offset, own[i] = values[rows[starts[cluster] + i]], offsets[i], weights[rows[starts[cluster] + i]]
            for feature in range(d):
                offset[feature] = row[feature] - centre[feature]
        for feature in range(width):
            cut[0, feature] = 0.0
        first = zero
        for i in range(half):
            if _dot(offsets, i, offsets, i) > longest:
                first, longest = i, _dot(offsets, i, offsets, i)  # type: ignore[assignment]
        for i in range(half):  # One step of power iteration from the farthest row, less that row's own part.
            _add(cut, zero, offsets, i, own[i] * _dot(offsets, i, offsets, first) * (i != first))
        for _ in range(CUT_STEPS):
            if _halves(offsets, own, zero, half, cut, level, means) == 0:
                break
            for feature in range(width):
                cut[0, feature] = means[1, feature] - means[0, feature]
            level = (_dot(means, zero, cut, zero) + _dot(means, zero + 1, cut, zero)) / 2
        else:
            shares = _halves(offsets, own, half, count, cut, level, checks)
            gains[cluster] = shares * (_dot(checks, zero + 1, cut, zero) - _dot(checks, zero, cut, zero))
            for side in range(2):
                for feature in range(d):
                    halves[cluster, side, feature] = (
                        centre[feature] + (means[side, feature] + checks[side, feature]) / 2
                    )
