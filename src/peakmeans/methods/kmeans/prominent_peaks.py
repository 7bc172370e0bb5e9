"""InoFrep for the default start: on the sample, blind to outliers and to peaks that noise could make."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.statistics.sample import Sample

BINS, MAX_FEATURES = 32, 32
#: A peak must rise above the saddle to higher ground by this many standard errors.
STANDARD_ERRORS = 3.5
TAIL = 0.01


def prominent_peaks(counts: NDArray) -> NDArray:
    """For rows of bin counts, a mask of the peaks that stand out from sampling noise."""
    bins = np.arange(counts.shape[1])
    saddle = np.zeros(counts.shape)
    for side, higher in ((1, np.greater), (-1, np.greater_equal)):
        # [feature, peak, bin], walking away from the peak. Of two equal peaks the left one is the higher.
        ahead = bins[::side] * side > bins[:, None] * side
        path = counts[:, None, ::side]
        lowest = np.minimum.accumulate(np.where(ahead, path, counts[:, :, None]), axis=2)
        saddle = np.maximum(saddle, np.where(ahead & higher(path, counts[:, :, None]), lowest, 0).max(axis=2))
    return counts - saddle > STANDARD_ERRORS * np.sqrt(counts + saddle)


def peak_rows(sample: Sample, k: int) -> NDArray:
    """Up to `k` rows: those nearest the highest prominent peaks of the feature that has most."""
    rows, n = sample.without_gaps.values, len(sample)
    features: slice | NDArray = slice(None)
    if rows.shape[1] > MAX_FEATURES:
        features = np.argsort(-rows[:256].var(axis=0, dtype=np.float64), kind="stable")[:MAX_FEATURES]
    columns = np.array(rows[:, features].T, np.float64, order="C")
    tail = int(TAIL * min(n, 1024))
    low, high = np.sort(columns[:, :1024], axis=1)[:, [tail, -1 - tail]].T[:, :, None]
    places = (columns - low) * ((BINS - 1) / np.where(high > low, high - low, 1)) + 1.5
    if sample.fill is not None:
        places[np.isnan(sample.values[:, features].T)] = -np.inf
    # The first and last cell take what lies outside, and are dropped.
    cells = places.clip(0, BINS + 1).astype(np.intp) + (BINS + 2) * np.arange(len(columns))[:, None]
    counts = np.bincount(cells.ravel(), minlength=(BINS + 2) * len(columns)).reshape(-1, BINS + 2)[:, 1:-1]
    peaks = prominent_peaks(counts)
    feature = peaks.sum(axis=1).argmax()
    found = np.flatnonzero(peaks[feature])
    found = found[np.argsort(-counts[feature, found], kind="stable")][:k]
    return rows[np.abs(places[feature] - (found[:, None] + 1.5)).argmin(axis=1)]
