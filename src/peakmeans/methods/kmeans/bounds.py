"""K-means sums that skip distances with bounds from the pass before."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.kernels.centers import Centers, Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.totals import SumsOf

#: With more rows than this in doubt, gathering them costs more than it saves.
MAX_DOUBTFUL_SHARE = 0.65
#: The overhead of one more scan of the rows, as a number of centres whose distances would cost as much.
SCAN_COST = 24
#: The share in doubt is estimated from every so many rows.
PROBE_STEP = 61


class _Bounds(NamedTuple):
    """Hamerly's bounds: each row is at most `upper` from its centre, and at least `lower` from any other."""

    centers: NDArray
    labels: NDArray
    upper: NDArray
    lower: NDArray


class _Drift(NamedTuple):
    """How far each centre has come, and the few that came farthest.

    One centre that jumps would loosen every row's lower bound. So the distances to these `movers` are computed anew,
    and the bounds loosen only by `calm_lengths`, the drift of the others.
    """

    since: NDArray
    lengths: NDArray
    movers: NDArray
    moved: Centers
    calm_lengths: NDArray


class BoundedSums(SumsOf):
    """Sums under the labels that `Centers.nearest` would give, with distances only for the rows in doubt."""

    name = "k-means step"

    def __init__(self, centers: NDArray, slot: Hashable) -> None:
        super().__init__(centers)
        self.slot = slot  # Shared with the boundary rows, so that old bounds never crowd those out.
        self._drift: _Drift | None = None

    def summarize(self, block: Block) -> Sums:
        assert block.memo is not None
        old = block.memo.get(self.slot)
        usable = isinstance(old, _Bounds) and len(old.labels) and len(old.centers) == self.centers.k
        if not usable or (bounds := self._update(block.values, old)) is None:
            found = self.centers.nearest(block.values, scaled=False)
            bounds = _Bounds(self.centers.points, found.labels, *found.bounds(self.centers.d))
        block.memo.put(self.slot, bounds, bounds.labels.nbytes + 2 * bounds.upper.nbytes)
        return self.centers.hard_sums(block.values, block.weights, bounds.labels)

    def _update(self, values: NDArray, old: _Bounds) -> _Bounds | None:
        """The bounds at the new centres, or None if computing every distance would be about as fast."""
        drift, d = self._drift_since(old.centers), self.centers.d
        gaps, probed = old.lower[::PROBE_STEP] - old.upper[::PROBE_STEP], old.labels[::PROBE_STEP]
        plain, split = ((gaps <= by[probed] + by.max()).mean() for by in (drift.lengths, drift.calm_lengths))
        split += (len(drift.movers) + SCAN_COST) / self.centers.k
        if min(plain, split) > MAX_DOUBTFUL_SHARE:
            return None
        upper = (old.upper + drift.lengths.astype(values.dtype).take(old.labels)) * (1 + 3e-7)
        lower = (old.lower - float((drift.lengths if plain <= split else drift.calm_lengths).max())) * (1 - 3e-7)
        if split < plain:
            found = drift.moved.nearest(values, scaled=False)
            nearest, next_nearest = found.bounds(d)
            own = drift.movers[found.labels] == old.labels
            upper = np.where(own, nearest, upper)
            lower = np.minimum(lower, np.where(own, next_nearest, found._replace(second=found.best).bounds(d)[1]))
        doubtful, labels = np.flatnonzero(~(upper < lower)), old.labels.copy()
        found = self.centers.nearest(frozen(values.take(doubtful, axis=0)), scaled=False)
        labels[doubtful] = found.labels
        upper[doubtful], lower[doubtful] = found.bounds(d)
        return _Bounds(self.centers.points, labels, upper, lower)

    def _drift_since(self, before: NDArray) -> _Drift:
        if (drift := self._drift) is None or drift.since is not before:
            points = self.centers.points
            moves = points - before
            lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves)) * (1 + 1e-6)
            count = np.count_nonzero(lengths)
            movers = np.argsort(-lengths)[: max(1, count if 2 * count <= len(points) else len(points) // 4)]
            calm_lengths = lengths.copy()
            calm_lengths[movers] = 0
            drift = self._drift = _Drift(before, lengths, movers, Centers(points[movers]), calm_lengths)
        return drift
