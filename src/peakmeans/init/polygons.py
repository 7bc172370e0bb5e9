"""Frequency polygons of every feature, from one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Together
from peakmeans.errors import InputError
from peakmeans.features.learning import open_prepared
from peakmeans.init.bins import check_bins, most_bins, requested_bins, round_edges, rule_spread, spread_statistic
from peakmeans.init.peaks import Peaks, find_peaks
from peakmeans.sources.options import listed
from peakmeans.statistics.histogram import CELLS_PER_BIN, Cells, HistogramOf

#: The most bytes in a summary. Wider data is taken in groups of columns, a pass for each.
SUMMARY_BYTES = 2**26


@dataclass(frozen=True, eq=False)
class Polygon:
    """One feature's histogram.

    Attributes
    ----------
    name : str
        The feature's name.
    edges : ndarray of shape (n_bins + 1,)
        Bins are (a, b], and the first is [a, b].
    mids : ndarray of shape (n_bins,)
        The middle of each bin.
    counts : ndarray of shape (n_bins,)
        The rows in each bin.

    Examples
    --------
    >>> import peakmeans as pm
    >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
    >>> polygons[0].name
    'feature 0'
    """

    name: str
    edges: NDArray
    mids: NDArray
    counts: NDArray

    def peaks(self, threshold: float = 1) -> Peaks:
        """The peaks, from left to right, among the bins that hold at least `threshold` rows.

        Parameters
        ----------
        threshold : float, default 1
            Bins with fewer rows than this are dropped before peaks are sought.

        Returns
        -------
        Peaks
            The peaks' `values` and `counts`.

        Examples
        --------
        >>> import peakmeans as pm
        >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
        >>> polygons[0].peaks().counts.tolist()
        [2, 2]
        """
        return find_peaks(self.mids, self.counts, threshold)

    def __repr__(self) -> str:
        return (
            f"<Polygon {self.name}: {len(self.counts)} bins from {self.edges[0]:g} to {self.edges[-1]:g}, "
            f"{len(self.peaks().values)} peaks>"
        )


class SelectedFeature(NamedTuple):
    """The feature that InoFrep takes.

    Attributes
    ----------
    feature : int
        Its number.
    name : str
        Its name.
    n_peaks : int
        InoFrep's estimate of the number of clusters.

    Examples
    --------
    >>> import peakmeans as pm
    >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
    >>> polygons.selected().n_peaks
    2
    """

    feature: int
    name: str
    n_peaks: int


class Polygons(tuple[Polygon, ...]):
    """A polygon for each feature, by number or by name.

    Examples
    --------
    >>> import peakmeans as pm
    >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
    >>> polygons["feature 0"] is polygons[0]
    True
    """

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        names = [polygon.name for polygon in self]
        if key not in names:
            raise KeyError(f"No feature is named {key!r}. There are {listed(names)}.")
        return self[names.index(key)]

    def selected(self, threshold: float = 1) -> SelectedFeature:
        """The first of the features that have most peaks.

        Parameters
        ----------
        threshold : float, default 1
            Bins with fewer rows than this are dropped before peaks are sought.

        Returns
        -------
        SelectedFeature
            Its number, name and number of peaks.

        Examples
        --------
        >>> import peakmeans as pm
        >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
        >>> polygons.selected().feature
        0
        """
        counts = [len(polygon.peaks(threshold).values) for polygon in self]
        feature = int(np.argmax(counts))
        return SelectedFeature(feature, self[feature].name, counts[feature])


def frequency_polygons(X: Any, bins: int | str = 20) -> Polygons:
    """The histogram of each feature, with round edges, from one pass over `X`.

    Parameters
    ----------
    X : array-like, frame, path or Dataset
        Anything that `fit` takes. Rows of positive weight count once each; rows with a missing value are skipped.
    bins : int or str, default 20
        About how many bins, up to 10,000; or a rule: "sqrt", "sturges", "scott" or "fd".

    Returns
    -------
    Polygons
        A `Polygon` for each feature, by number or by name.

    References
    ----------
    .. [1] Z. Cebeci and C. Cebeci, "A Fast Algorithm to Initialize Cluster Centroids in Fuzzy Clustering Applications",
       Information 11(9), 446, 2020. doi:10.3390/info11090446

    Examples
    --------
    >>> import peakmeans as pm
    >>> polygons = pm.frequency_polygons([[1.0], [1.0], [5.0], [9.0], [9.0]])
    >>> int(polygons[0].counts.sum())
    5
    """
    check_bins(bins)
    with open_prepared(X).session() as data:
        return count_polygons(data, bins, data.reduce(first_count(bins, data.source.n_rows, data.source.n_features)))


def first_count(bins: int | str, n_rows: int, n_features: int, extremes: bool = False) -> Together:
    """The statistic for the first group of columns, which is usually all. It tracks extremes only if they fit."""
    limit = most_bins(bins, n_rows)
    fits = n_features <= _group_size(limit, cell_bytes=40)
    histogram = HistogramOf(limit, slice(0, _group_size(limit)), extremes and fits)
    spread = spread_statistic(bins, n_features)
    return Together([histogram] if spread is None else [histogram, spread])


def count_polygons(data: Dataset, bins: int | str, counted: Sequence[Any]) -> Polygons:
    """The polygons, given the total of `first_count`."""
    source, histogram = data.source, counted[0]
    if histogram is None:
        raise InputError(f"{source.name} has no row to count: each has a missing value or weight zero.")
    spread = rule_spread(bins, source.n_features, counted[-1])
    limit, polygons = most_bins(bins, source.n_rows), []
    for start in range(0, source.n_features, _group_size(limit)):
        columns = slice(start, start + _group_size(limit))
        histogram = data.reduce(HistogramOf(limit, columns)) if start else histogram
        assert histogram is not None
        low, high = histogram.low, histogram.high
        hints = requested_bins(bins, histogram.n_rows, high - low, spread[columns])
        lines = round_edges(low, high, hints)
        binned = Cells.empty(lines.first + 1, lines.last)
        binned.add(histogram.cells, 2 * lines.digit * histogram.ratio_to(lines.exponent))
        for i in range(len(low)):
            name = source.feature_names[start + i] if source.feature_names else f"feature {start + i}"
            edges, mids = lines.edges_and_mids(i) if low[i] < high[i] else _around(low[i])
            polygons.append(Polygon(name, edges, mids, binned.counts[binned.of(i)]))
    return Polygons(polygons)


def _around(constant: float) -> tuple[NDArray, NDArray]:
    half = max(0.5, abs(constant) * 1e-9)
    return np.array([constant - half, constant + half]), np.array([constant])


def _group_size(bins: int, cell_bytes: int = 8) -> int:
    return SUMMARY_BYTES // (cell_bytes * (CELLS_PER_BIN * bins + 2))
