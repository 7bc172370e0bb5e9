"""Distances and sums for sparse rows, at a cost that follows their non-zeros.

A squared distance is expanded as ‖x‖² − 2 x·v + ‖v‖². The centres are stored feature by feature, so that one non-zero
meets a vector of centres. Where the expansion would lose over four bits, the distance is measured again on differences.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen, inlined, kernel
from peakmeans.kernels.simd.power import exp2, log2
from peakmeans.kernels.simd.vectors import (
    add_to,
    bits,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import scratch

#: An expanded distance under this share of ‖x‖² + ‖v‖² is measured again.
LEAST_SHARE = 1 / 16
#: Σ w x − v Σ w gives way to Σ w (x − v), which is slower, where Σ w ‖x‖² is this many times the objective.
MOST_CANCELLED = 1e6
_NO_TABLE = np.empty((0, 0))


class ByFeature(NamedTuple):
    """Centres, padded to whole vectors with some that are infinitely far."""

    #: Features × centres.
    columns: NDArray
    #: Three rows: ‖v‖², what rounding took from that sum, and the number of non-zeros.
    norms: NDArray
    k: int


def by_feature(points: NDArray) -> ByFeature:
    k, d = points.shape
    columns = feature_table(d, k, points.dtype)
    norms = np.zeros((3, columns.shape[1]))
    _transpose(points, columns, norms)
    norms[0, k:] = np.inf
    return ByFeature(columns, norms, k)


def feature_table(d: int, k: int, dtype: Any) -> NDArray:
    """Zeros, features × centres, with each row in whole vectors."""
    width = 64 // np.dtype(dtype).itemsize
    return scratch.py_func(d * math.ceil(k / width) * width, dtype).reshape(d, -1)


def arrays(rows: Any) -> tuple[NDArray, NDArray, NDArray]:
    """`SparseRows` as kernels take them."""
    return frozen(rows.data), frozen(rows.indices), frozen(rows.indptr)


@inlined
def _two_sum(a: Any, b: Any) -> Any:
    """a + b, and exactly what rounding took from it (Knuth)."""
    rounded = a + b
    share = rounded - a
    return rounded, (a - (rounded - share)) + (b - share)


@kernel
def _transpose(points: NDArray, columns: NDArray, norms: NDArray) -> None:
    (k, d), stride, eight = points.shape, columns.shape[1], fill(norms, 0.0)
    for start in range(0, d, 64):
        stop = min(start + 64, d)
        for centre in range(k):
            for feature in range(start, stop):
                columns[np.uintp(feature), np.uintp(centre)] = item(points, centre * d + feature)
        for at in range(0, k, 8):
            high, low, count = load(norms, at), load(norms, stride + at), load(norms, 2 * stride + at)
            for feature in range(start, stop):
                v = load_as(eight, columns, feature * stride + at)
                high, lost = _two_sum(high, v * v)
                low, count = low + lost, select(v != 0.0, count + 1.0, count)
            store(norms, at, high)
            store(norms, stride + at, low)
            store(norms, 2 * stride + at, count)


@inlined
def products(data: NDArray, indices: NDArray, start: int, stop: int, columns: NDArray, out: NDArray) -> None:
    """Write x·v for every centre to `out`, where x is the stored values from `start` to `stop`."""
    stride, width, at = columns.shape[1], lanes(columns), 0
    while at + 4 * width <= stride:
        a = b = c = d = fill(columns, 0.0)
        for i in range(start, stop):
            keep_rolled()
            x, place = item(data, i), item(indices, i) * stride + at
            a, b = fma(load(columns, place), x, a), fma(load(columns, place + width), x, b)
            c, d = fma(load(columns, place + 2 * width), x, c), fma(load(columns, place + 3 * width), x, d)
        store(out, at, a)
        store(out, at + width, b)
        store(out, at + 2 * width, c)
        store(out, at + 3 * width, d)
        at += 4 * width
    if at + 2 * width <= stride:
        a = b = fill(columns, 0.0)
        for i in range(start, stop):
            keep_rolled()
            x, place = item(data, i), item(indices, i) * stride + at
            a, b = fma(load(columns, place), x, a), fma(load(columns, place + width), x, b)
        store(out, at, a)
        store(out, at + width, b)
        at += 2 * width
    if at < stride:
        a = fill(columns, 0.0)
        for i in range(start, stop):
            keep_rolled()
            a = fma(load(columns, item(indices, i) * stride + at), item(data, i), a)
        store(out, at, a)


@inlined
def square_of(data: NDArray, start: int, stop: int, eight: Any) -> float:
    """‖x‖², in the float64 of the zero vector `eight`."""
    squares = eight
    for i in range(start, stop, 8):
        keep_rolled()
        x = load_some(eight, data, i, stop - i)
        squares = fma(x, x, squares)
    return total(squares)


@inlined
def _on_differences(data: NDArray, indices: NDArray, start: int, stop: int, centres: Any, centre: int) -> float:
    """Σ (x − v)² where x is stored, plus Σ v² elsewhere: ‖v‖² less the rest, with both in twice float64's digits."""
    columns, norms, _ = centres
    stride, square, high, low, met = columns.shape[1], 0.0, 0.0, 0.0, 0
    for i in range(start, stop):
        keep_rolled()
        v = np.float64(item(columns, item(indices, i) * stride + centre))
        square += (item(data, i) - v) ** 2
        high, lost = _two_sum(high, v * v)
        low, met = low + lost, met + (v != 0)
    if met == item(norms, 2 * stride + centre):
        return square
    return square + max((item(norms, centre) - high) + (item(norms, stride + centre) - low), 0.0)


@inlined
def _measure(data: NDArray, indices: NDArray, start: int, stop: int, centres: Any, out: NDArray) -> None:
    """Write one row's squared distances to `out`, which is float64."""
    columns, norms, k = centres
    products(data, indices, start, stop, columns, out)
    own = square_of(data, start, stop, fill(out, 0.0))
    for at in range(0, k, 8):
        keep_rolled()
        both = load(norms, at) + own
        squares = fma(load(out, at), -2.0, both)
        store(out, at, squares)
        if bits(squares < both * LEAST_SHARE):
            for centre in range(at, min(at + 8, k)):
                if item(out, centre) < (item(norms, centre) + own) * LEAST_SHARE:
                    out[np.uintp(centre)] = _on_differences(data, indices, start, stop, centres, centre)


@kernel
def _find_nearest(rows: Any, centres: Any, labels: NDArray, best: NDArray, second: NDArray) -> None:
    data, indices, indptr = rows
    squares = scratch(centres.columns.shape[1], np.float64)
    for row in range(len(labels)):
        _measure(data, indices, np.intp(indptr[row]), np.intp(indptr[row + 1]), centres, squares)
        label, least, next_least = 0, np.inf, np.inf
        for centre in range(centres.k):
            square = item(squares, centre)
            next_least = min(next_least, max(square, least))
            label, least = centre if square < least else label, min(square, least)
        labels[row], best[row], second[row] = label, least, next_least


def nearest(rows: Any, centres: ByFeature) -> tuple[NDArray, NDArray, NDArray]:
    """Each row's label, and its two least squared distances in float64."""
    found = np.empty(len(rows), np.int32), np.empty(len(rows)), np.empty(len(rows))
    _find_nearest(arrays(rows), centres, *found)
    return found


@kernel
def _rank(rows: Any, centres: Any, labels: NDArray, least: NDArray) -> None:
    data, indices, indptr = rows
    squares, last = scratch(centres.columns.shape[1], np.float64), labels.shape[1] - 1
    kept = np.empty(last + 1)
    for row in range(len(labels)):
        _measure(data, indices, np.intp(indptr[row]), np.intp(indptr[row + 1]), centres, squares)
        for centre in range(centres.k):
            square, place = squares[centre], min(centre, last)
            if centre <= last or square < kept[last]:
                while place and square < kept[place - 1]:
                    kept[place], labels[row, place] = kept[place - 1], labels[row, place - 1]
                    place -= 1
                kept[place], labels[row, place] = square, centre
        for place in range(last + 1):
            least[row, place] = kept[place]


def rank(rows: Any, centres: ByFeature, labels: NDArray, least: NDArray) -> None:
    """Write each row's nearest centres, nearest first, and its squared distances to them."""
    _rank(arrays(rows), centres, labels, least)


@kernel
def _measure_own(rows: Any, centres: Any, labels: NDArray, out: NDArray) -> None:
    data, indices, indptr = rows
    for row in range(len(out)):
        start, stop = np.intp(indptr[row]), np.intp(indptr[row + 1])
        out[row] = _on_differences(data, indices, start, stop, centres, np.intp(labels[row]))


def squares_to(rows: Any, centres: ByFeature, labels: NDArray) -> NDArray:
    """Each row's squared distance to the centre of its label."""
    out = np.empty(len(rows))
    _measure_own(arrays(rows), centres, frozen(labels), out)
    return out


@kernel
def _add_rows(
    rows: Any, weights: NDArray, labels: NDArray, points: NDArray, sums: NDArray, present: NDArray, sizes: NDArray
) -> float:
    """Add w x to `sums`; or, given `present`, add w (x − v) to `sums` and w to that. Return Σ |w| ‖x‖²."""
    data, indices, indptr = rows
    size = 0.0
    for row in range(len(labels)):
        label, weight = np.uintp(labels[row]), weights[row] if weights.size else 1.0
        start, stop = np.intp(indptr[row]), np.intp(indptr[row + 1])
        sizes[label] += weight
        size += abs(weight) * square_of(data, start, stop, fill(sums, 0.0))
        for i in range(start, stop):
            feature = np.uintp(item(indices, i))
            if present.size:
                sums[label, feature] += weight * (item(data, i) - points[label, feature])
                present[label, feature] += weight
            else:
                sums[label, feature] += weight * item(data, i)
    for centre in range(len(sums)):
        for column in range(sums.shape[1]):
            lacking = sizes[centre] - present[centre, column] if present.size else sizes[centre]
            sums[centre, column] -= lacking * points[centre, column]
    return size


def hard_sums(
    rows: Any, weights: NDArray, labels: NDArray | None, centres: ByFeature, points: NDArray
) -> tuple[NDArray, NDArray, NDArray, float]:
    """The fields of `Sums`. `points` are the centres in float64."""
    labels, squares = nearest(rows, centres)[:2] if labels is None else (labels, squares_to(rows, centres, labels))
    objective = float((squares * weights if weights.size else squares).sum())
    for careful in (False, True):
        sums, sizes, present = np.zeros(points.shape), np.zeros(len(points)), _table_if(careful, points.shape)
        size = _add_rows(arrays(rows), frozen(weights), frozen(labels), points, sums, present, sizes)
        if size <= MOST_CANCELLED * abs(objective):
            break
    return sums, sizes, np.bincount(labels, minlength=len(points)).astype(np.float64), objective


def _table_if(wanted: bool, shape: tuple[int, ...]) -> NDArray:
    return np.zeros(shape) if wanted else _NO_TABLE


@inlined
def _to_shares(squares: NDArray, k: int, m: float, shares: NDArray) -> Any:
    """In the terms of `shares.py`: write the tᵢ to `shares`, turn the dᵢ into rᵢ, and return d and S."""
    least, whole = np.inf, fill(shares, 0.0)
    for centre in range(k):
        least = min(least, item(squares, centre))
    for at in range(0, k, 8):
        keep_rolled()
        square = load(squares, at)
        ratio = select(square > least, fill(square, least) / square, 1.0)
        share = ratio if m == 2 else select(ratio > 0.0, exp2(log2(ratio) * (1 / (m - 1))), 0.0)
        store(squares, at, ratio)
        store(shares, at, share)
        whole = whole + share
    return least, total(whole)


@kernel
def _tabulate(rows: Any, centres: Any, m: float, out: NDArray) -> None:
    data, indices, indptr = rows
    squares, shares = scratch(centres.columns.shape[1], np.float64), scratch(centres.columns.shape[1], np.float64)
    for row in range(len(out)):
        _measure(data, indices, np.intp(indptr[row]), np.intp(indptr[row + 1]), centres, squares)
        whole = _to_shares(squares, centres.k, m, shares)[1] if m else 1.0
        for centre in range(centres.k):
            out[row, centre] = item(shares, centre) / whole if m else math.sqrt(item(squares, centre))


def tabulate(rows: Any, centres: ByFeature, m: float, out: NDArray) -> NDArray:
    """Write the memberships to `out`; for m = 0, the distances."""
    _tabulate(arrays(rows), centres, float(m), out)
    return out


@kernel
def _add_fuzzy_rows(
    rows: Any, weights: NDArray, centres: Any, m: float, sums: NDArray, present: NDArray, sizes: NDArray
) -> tuple[float, float]:
    """`_add_rows` with w uᵐ for every centre, to tables of features × centres. Return the objective and Σ w uᵐ ‖x‖²."""
    data, indices, indptr = rows
    columns, _, k = centres
    stride, eight, objective, size = sums.shape[1], fill(sums, 0.0), 0.0, 0.0
    ratios, pulls = scratch(columns.shape[1], np.float64), scratch(columns.shape[1], np.float64)
    for row in range(len(indptr) - 1):
        start, stop = np.intp(indptr[row]), np.intp(indptr[row + 1])
        _measure(data, indices, start, stop, centres, ratios)
        least, whole = _to_shares(ratios, k, m, pulls)
        scale, pulled = (weights[row] if weights.size else 1.0) * whole**-m, eight
        for at in range(0, k, 8):
            pull = load(pulls, at) * load(ratios, at) * scale
            store(pulls, at, pull)
            add_to(sizes, at, pull)
            pulled = pulled + pull
        objective += least * whole * scale
        size += total(pulled) * square_of(data, start, stop, eight)
        for i in range(start, stop):
            x, feature = fill(eight, item(data, i)), item(indices, i)
            for at in range(0, k, 8):
                keep_rolled()
                offset = x
                if present.size:
                    offset = x - load_as(eight, columns, feature * columns.shape[1] + at)
                    add_to(present, feature * stride + at, load(pulls, at))
                add_to(sums, feature * stride + at, load(pulls, at) * offset)
    for feature in range(len(sums)):
        for at in range(0, k, 8):
            excess = (load(present, feature * stride + at) if present.size else eight) - load(sizes, at)
            add_to(sums, feature * stride + at, excess * load_as(eight, columns, feature * columns.shape[1] + at))
    return objective, size


def fuzzy_sums(rows: Any, weights: NDArray, centres: ByFeature, m: float) -> tuple[NDArray, NDArray, NDArray, float]:
    """The fields of `Sums`."""
    k = centres.k
    for careful in (False, True):
        sums = feature_table(rows.width, k, np.float64)
        sizes, present = np.zeros(sums.shape[1]), _table_if(careful, sums.shape)
        objective, size = _add_fuzzy_rows(arrays(rows), frozen(weights), centres, float(m), sums, present, sizes)
        if size <= MOST_CANCELLED * objective:
            break
    return np.ascontiguousarray(sums[:, :k].T), sizes[:k], np.zeros(k), objective


def membership_sums(rows: Any, weights: NDArray, centres: ByFeature, m: float) -> NDArray:
    """Σ w u², −Σ w u ln u, Σ w uᵐ d² and Σ w uᵐ d."""
    from scipy.special import entr

    sums, step = np.zeros(4), max(1, 2**16 // centres.k)
    for start in range(0, len(rows), step):
        strip = rows[start : start + step]
        u, lengths = (tabulate(strip, centres, power, np.empty((len(strip), centres.k))) for power in (m, 0))
        pulls = u**m * lengths
        by_row = np.array([term.sum(axis=1) for term in (u * u, entr(u), pulls * lengths, pulls)])
        sums += (by_row * weights[start : start + step] if weights.size else by_row).sum(axis=1)
    return sums
