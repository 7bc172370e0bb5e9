"""InoFrep (Cebeci and Cebeci 2020): the rows nearest the peaks of the frequency polygon that has most."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.job import Statistic
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.init.bins import check_bins, most_bins
from peakmeans.init.peaks import check_threshold
from peakmeans.init.polygons import count_polygons, first_count
from peakmeans.init.random import completed, shuffled
from peakmeans.statistics.distinct import first_distinct
from peakmeans.statistics.histogram import Histogram, HistogramOf


@dataclass(frozen=True)
class InoFrep(Start):
    """The rows nearest the peaks of the frequency polygon that has most peaks.

    It needs no pass of its own: the first pass notes the row nearest each peak, and only those are fetched.

    Parameters
    ----------
    bins : int or str, default 20
        As in `frequency_polygons`.
    threshold : float, default 1
        Bins with fewer rows than this are dropped before peaks are sought.

    References
    ----------
    .. [1] Z. Cebeci and C. Cebeci, "A Fast Algorithm to Initialize Cluster Centroids in Fuzzy Clustering Applications",
       Information 11(9), 446, 2020. doi:10.3390/info11090446

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.InoFrep(bins=30), random_state=0).shape
    (4, 3)
    """

    name = "inofrep"

    bins: int | str = 20
    threshold: float = 1

    def __post_init__(self) -> None:
        check_bins(self.bins)
        check_threshold(self.threshold)

    def first_pass(self, n_rows: int, n_features: int) -> Statistic[Any]:
        return first_count(self.bins, n_rows, n_features, extremes=True)

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        counted = survey.extras["start"]
        polygons = count_polygons(survey.data, self.bins, counted)
        feature = polygons.selected(self.threshold).feature
        peaks = polygons[feature].peaks(self.threshold)
        values, positions = self._extremes(survey, counted[0], feature)
        most = max(request.n_clusters for request in requests)
        highest = peaks.values[np.argsort(-peaks.counts, kind="stable")][:most]
        nearest = np.array([_nearest(values, positions, peak) for peak in highest], np.int64)
        # In order of preference: the rows at the peaks, random rows, and rows whose value the sample missed.
        sample, wanted = survey.sample.without_gaps, []
        for k, seed in requests:
            order = shuffled(sample, seed) if k > len(nearest) else nearest[:0]
            column = np.concatenate([values[nearest], sample.values[order, feature], values])
            rows = np.concatenate([positions[nearest], sample.positions[order], positions])
            wanted.append(rows[first_distinct(column[:, None], k)])
        return [
            InitialCenters(completed(survey, centers, request), self.name)
            for centers, request in zip(survey.rows_at(wanted), requests, strict=True)
        ]

    def _extremes(self, survey: Survey, histogram: Histogram, feature: int) -> tuple[NDArray, NDArray]:
        if histogram.cells.ends.size:
            return histogram.extremes(feature)
        # With this many features, the first pass had no room to note the rows at the ends of each cell.
        limit = most_bins(self.bins, survey.data.source.n_rows)
        alone = survey.data.reduce(HistogramOf(limit, slice(feature, feature + 1), extremes=True))
        assert alone is not None
        return alone.extremes(0)


def _nearest(values: NDArray, positions: NDArray, peak: float) -> int:
    """Distances that differ only by rounding are a tie, which the first row wins."""
    distances = np.abs(values - peak)
    rounding = 4 * np.spacing(abs(peak) + distances.min())
    tied = np.flatnonzero(distances <= distances.min() + rounding)
    return int(tied[positions[tied].argmin()])
