"""Centres in the forms in which the kernels read them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen, kernel

#: Directions are scaled to this length, so that they fit int16.
LENGTH = 32_000.0
#: The centres in a group of `groups.py`.
GROUP = 16
#: On its grid, the farthest centre is this many steps out. With a row at LENGTH, the squared distance fits int32.
REACH = 12_000.0


def in_fours(rows: NDArray, padding: float) -> NDArray:
    """Interleave the rows four at a time: the order in which the kernels read centres."""
    return _interleaved(rows, 4, padding)


def _interleaved(rows: NDArray, count: int, padding: float) -> NDArray:
    k, d = rows.shape
    padded = np.full((-(-k // count) * count, d), padding, rows.dtype)
    padded[:k] = rows
    return frozen(padded.reshape(-1, count, d).transpose(0, 2, 1).copy())


def table_stride(d: int) -> int:
    """The length of a row in the kernels' table of sums, padded to whole cache lines."""
    return (d + 4 + 7) // 8 * 8


def for_distances(points: NDArray) -> NDArray:
    return in_fours(points, np.inf)


def for_products(points: NDArray) -> tuple[NDArray, ...]:
    """The arguments of `fuzzy_products.add_fuzzy_rows` that describe the centres."""
    origin = _middle(points)
    offsets = points - origin.astype(np.float64)
    squares = np.zeros((len(points) + 3) // 4 * 4, points.dtype)
    with np.errstate(over="ignore"):
        squares[: len(points)] = np.einsum("ij,ij->i", offsets, offsets)
        return origin, offsets, squares, in_fours((-2 * offsets).astype(points.dtype), 0)


def like_table(points: NDArray) -> NDArray:
    k, d = points.shape
    padded = np.zeros((k, table_stride(d)), points.dtype)
    padded[:, :d] = points
    return padded


@kernel
def _quantize(centres: NDArray, origin: NDArray, fours: NDArray, norms: NDArray) -> None:
    """Write the centres' directions, four centres and two features at a time, and their distances from the origin."""
    k, d = centres.shape
    for centre in range(k):
        squares = 0.0
        for feature in range(d):
            squares += (np.float64(centres[centre, feature]) - origin[feature]) ** 2
        norms[centre] = np.sqrt(squares)
        scale = LENGTH / norms[centre] if squares > 0 else 0.0
        for feature in range(d):
            offset = np.float64(centres[centre, feature]) - origin[feature]
            fours[centre // 4, feature // 2, centre % 4, feature % 2] = np.rint(offset * scale)


def _float32_error(d: int) -> float:
    """Relative, in a sum over d features."""
    return 4e-6 + d * 3e-8


def product_slack(d: int) -> float:
    """The greatest error in the product of two unit vectors that were rounded to int16."""
    return d**0.5 / LENGTH * 1.01 + _float32_error(d)


def for_screening(centres: NDArray) -> tuple[Any, ...]:
    """The centres, the origin, a unit of length, the centres' directions, and their terms.

    The terms are, in that unit: the factor that turns an integer product into −2 x·v / ‖x‖; minus that value's
    greatest error; a lower bound of ‖v‖²; and the gap to its upper bound.
    """
    k, d = centres.shape
    origin, fours = np.zeros((d + 3) // 4 * 4, centres.dtype), np.zeros(((k + 3) // 4, (d + 1) // 2, 4, 2), np.int16)
    origin[:d], norms = _middle(centres), np.empty(k)
    _quantize(centres, origin, fours, norms)
    ordered = np.sort(norms)
    unit = float(max(ordered[k // 2], ordered[-1] * 1e-15)) or 1.0  # Squares must fit float32.
    norms /= unit
    slack, squares = product_slack(d), norms * norms
    doubt, terms = _float32_error(d) * squares + 1e-35, np.empty((k, 4), np.float32)
    terms.T[:] = norms * (-2 / LENGTH**2), norms * (-2 * slack), squares - doubt, 2 * doubt
    return centres, origin, unit, fours.view(np.int32)[..., 0], terms


def for_groups(centres: NDArray) -> tuple[Any, ...] | None:
    """The centres, and how they lie on a grid of integers; None if no grid suits them.

    That is: groups × features × GROUP, the grid's origin, its steps to a unit of length, the greatest error of a
    distance in steps, −2 times the centres' places, and their squared lengths.
    """
    k, d = centres.shape
    features, padded = centres.T.astype(np.float64, order="C"), -(-k // GROUP) * GROUP
    origin = np.zeros(d + d % 2, centres.dtype)
    origin[:d] = features.min(axis=1) / 2 + features.max(axis=1) / 2
    offsets = features - origin[:d, None]
    radius = float(np.einsum("ij,ij->j", offsets, offsets).max()) ** 0.5
    if not 1e-9 < radius < 1e14:
        return None
    places = np.zeros((padded, len(origin)), np.int16)
    places[:k, :d] = np.rint(offsets * (REACH / radius)).T
    places[k:] = places[k - 1]
    squares = np.einsum("ij,ij->i", places, places, dtype=np.int32)
    slack = 1.01 * d**0.5 + 0.25  # Half a step in each feature, for the row and the centre; and float32's rounding.
    # A few centres stand in for rows. A far centre can leave the grid too coarse to tell the others apart.
    probes = slice(0, k, k // 7 + 1)
    apart = np.sqrt(
        squares[probes, None] + squares[:k] - 2 * np.einsum("ij,kj->ik", places[probes], places[:k], dtype=np.int32)
    )
    if (apart <= np.partition(apart, 1)[:, 1:2] + 2 * slack).sum(axis=1).mean() > 4 + k / 200:
        return None
    fours = in_fours((-2 * places).view(np.int32), 0)
    return _interleaved(centres, GROUP, np.inf), origin, REACH / radius, slack, fours, squares


def _middle(centres: NDArray) -> NDArray:
    """A median, because one far centre would drag a mean away from the rows."""
    some = np.sort(centres[:: max(1, len(centres) // 16)], axis=0)
    return some[len(some) // 2]
