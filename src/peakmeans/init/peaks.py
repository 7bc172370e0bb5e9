"""The peak finder of the InoFrep paper (Cebeci and Cebeci 2020, algorithm 1)."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError


class Peaks(NamedTuple):
    """The bins that are peaks, from left to right.

    Attributes
    ----------
    values : ndarray
        Their middles.
    counts : ndarray
        The rows in each.

    Examples
    --------
    >>> import peakmeans as pm
    >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
    >>> len(polygons[0].peaks().values)
    2
    """

    values: NDArray
    counts: NDArray


def check_threshold(threshold: Any) -> None:
    if not isinstance(threshold, Real) or not float(threshold) >= 0:
        raise InputError(f"threshold is a count of rows, so it must be zero or more, not {threshold!r}.")


def find_peaks(mids: NDArray, counts: NDArray, threshold: float = 1) -> Peaks:
    """Among bins with at least `threshold` rows: those above their left neighbour and not below their right."""
    check_threshold(threshold)
    kept = counts >= threshold
    mids, counts = mids[kept], counts[kept]
    peak = np.ones(len(counts), bool)
    if len(counts) > 1:
        peak[1:] = counts[1:] > counts[:-1]
        peak[1:-1] &= counts[1:-1] >= counts[2:]
        peak[0] = counts[0] > counts[1]
    return Peaks(mids[peak], counts[peak])
