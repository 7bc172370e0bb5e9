"""Moving the centres that are least missed to where they save most: into a cluster that splits well, or to far rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.directions import split
from peakmeans.kernels.greedy import pick_greedily
from peakmeans.kernels.rounded import Index
from peakmeans.methods.kmeans.many.start import nearest_listed
from peakmeans.statistics.lowest import KeyedRows
from peakmeans.statistics.sample import Sample

#: A cluster may merge with any of this many nearest centres, its own included.
NEIGHBOURS = 4


class Addition(NamedTuple):
    """What one more centre could do."""

    gain: float
    center: NDArray
    #: The cluster that it would split, and that cluster's new centre; or -1 and None.
    cluster: int = -1
    other: NDArray | None = None


def far_additions(means: NDArray, far: KeyedRows) -> list[Addition]:
    """Centres among the far rows, which the sample may not have held. Each saves at least its gain."""
    values, n = frozen(far.values), len(far.values)
    if not n:
        return []
    costs = Centers(means).closest(values)[1] * far.weights
    between = Centers(values.astype(np.float64)).distances(values).astype(np.float64) ** 2 * far.weights[:, None]
    everyone, gains = np.tile(np.arange(n, dtype=np.int32), (n, 1)), np.empty(n)
    picks = pick_greedily(everyone, between, costs, np.empty(n, np.int32), 0, gains)
    return [Addition(gain, values[pick]) for gain, pick in zip(gains, picks, strict=False)]


def split_additions(means: NDArray, weights: NDArray, index: Index, sample: Sample) -> list[Addition]:
    """The splits of clusters, with their gains as the sample suggests them."""
    (k, d), labels = means.shape, nearest_listed(sample.dataset, index)[0][:, 0]
    rows = np.argsort(labels, kind="stable")
    starts, halves, gains = np.searchsorted(labels[rows], np.arange(k + 1)), np.empty((k, 2, d)), np.empty(k)
    split(sample.block.values, frozen(sample.row_weights), rows, starts, frozen(means), halves, gains)
    gains *= weights
    return [Addition(gains[j], halves[j, 0], int(j), halves[j, 1]) for j in np.flatnonzero(gains > 0)]


def relocate(means: NDArray, weights: NDArray, index: Index, additions: list[Addition]) -> tuple[NDArray, float]:
    """Merge clusters to free centres for the additions that gain more. Return the clusters changed, and the gain.

    `means` and `weights` are changed in place. `index` is of the means.
    """
    partners, losses = _mergers(means, weights, index)
    cheapest, changed, saved = np.argsort(-losses, kind="stable").tolist(), set[int](), 0.0
    for gain, center, cluster, other in sorted(additions, key=lambda addition: -addition.gain):
        while cheapest and changed & {cheapest[-1], partners[cheapest[-1]]}:
            cheapest.pop()
        if not cheapest or gain <= losses[freed := cheapest[-1]]:
            break
        partner = int(partners[freed])
        if cluster in changed or cluster in (freed, partner):
            continue
        if partner != freed:
            weights[partner] += weights[freed]
            means[partner] += (means[freed] - means[partner]) * (weights[freed] / weights[partner])
        means[freed], weights[freed] = center, weights.mean()
        changed |= {freed, partner}
        if other is not None:
            means[cluster], weights[[cluster, freed]] = other, weights[cluster] / 2
            changed.add(cluster)
        saved += gain - losses[freed]
    return np.array(sorted(changed), np.int64), float(saved)


def _mergers(means: NDArray, weights: NDArray, index: Index) -> tuple[NDArray, NDArray]:
    """For each cluster, the neighbour with which it merges most cheaply, and Ward's cost. An empty one needs none."""
    clusters = np.arange(len(means))
    neighbours, squares = index.nearest(frozen(means), NEIGHBOURS)
    others = weights[neighbours]
    usable = (neighbours >= 0) & (neighbours != clusters[:, None]) & (others > 0)
    with np.errstate(invalid="ignore"):
        losses = np.where(usable, squares * weights[:, None] * (others / (others + weights[:, None])), np.inf)
    best, empty = losses.argmin(axis=1), weights == 0
    return np.where(empty, clusters, neighbours[clusters, best]), np.where(empty, 0.0, losses[clusters, best])
