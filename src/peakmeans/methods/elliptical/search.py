"""Where to begin. K-means cuts long clusters across, and iterating from its centres may never mend that.

So the default start also cuts the sample into many small pieces, lets them take their own shapes, and joins those that
one ellipsoid fits best. It does so in the metric, and also after whitening, which shortens parallel clusters.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.survey import Survey
from peakmeans.kernels.blas import matmul
from peakmeans.kernels.ellipsoids import Ellipsoids
from peakmeans.methods.budget import FREE_WORK, MEMBERSHIP_COST
from peakmeans.methods.elliptical.covariances import MAX_CONDITION, diagonals, log_determinants, precision_factors
from peakmeans.methods.elliptical.iteration import Clusters, Family, settle
from peakmeans.methods.elliptical.sums import ScattersOf, ScatterSums, each, products
from peakmeans.methods.kmeans.seeding import greedy_seeds
from peakmeans.statistics.sample import Sample

SEARCH_ROWS, SEARCH_ROWS_PER_VALUE = 2048, 12
#: The pieces for each cluster, the steps that they take, and the most steps that a candidate takes.
PIECES, PIECE_STEPS, CANDIDATE_STEPS = 3, 8, 25
#: The search may cost as much as this many passes. A small determinant costs this many multiply-adds beyond its own.
SEARCH_PASSES, DETERMINANT_COST = 4, 2000
#: Distances are multiplied by this to make responsibilities 0 or 1.
SHARPNESS = 1e6


def search_rows(sample: Sample, k: int) -> Sample:
    """Enough of the sample to give each of k clusters a covariance."""
    return sample.head(max(SEARCH_ROWS, SEARCH_ROWS_PER_VALUE * k * sample.values.shape[1]), distinct=k)


def partition(sample: Sample, centers: NDArray, family: Family, factor: NDArray | None = None) -> ScatterSums:
    """The sums of the rows nearest each centre, in the metric or under a precision's factor.

    Each cluster gains one row's worth of the pooled covariance, so that none begins flat for want of rows.
    """
    k, d = centers.shape
    if factor is None:
        factor = (np.ones(d) if family.diagonal else np.eye(d)) / family.scales.max()
    factors = np.broadcast_to(SHARPNESS * factor, (k, *factor.shape))
    sums = sample.dataset.reduce(ScattersOf(Ellipsoids(centers, factors, np.zeros(k), precise=True)))
    means, covariances = sums.moments()
    pooled, row = np.einsum("k,k...->...", sums.weights / sums.weight, covariances), sums.weight / sums.n_rows
    if sample.weights is not None:
        row = float(sample.weights.min())
    sums = sums.about(means)
    return replace(sums, weights=sums.weights + row, scatters=sums.scatters + row * pooled)


def joining_costs(clusters: Clusters, sizes: NDArray, one: int) -> tuple[NDArray, Clusters]:
    """Twice the log-likelihood that a cluster loses by joining each other one, and the clusters that would result.

    `sizes` are the covariances' log-determinants.
    """
    centers, covariances, weights = clusters
    joint, gaps = weights + weights[one], centers - centers[one]
    share = weights / joint
    spread = covariances[one] + each(share, covariances) * (covariances - covariances[one])
    spread += each(share * (1 - share), covariances) * products(gaps, gaps, covariances)
    diagonals(spread)[:] *= 1 + 1 / MAX_CONDITION  # Between far, tiny clusters, rounding would leave no width.
    costs = joint * log_determinants(spread) - weights * sizes - weights[one] * sizes[one]
    costs[one] = np.inf
    return costs, Clusters(centers[one] + share[:, None] * gaps, spread, joint)


def _joined(pieces: Clusters, k: int) -> Clusters:
    """Join the cheapest pair until k are left."""
    sizes = log_determinants(pieces.covariances)
    costs = np.array([joining_costs(pieces, sizes, one)[0] for one in range(len(sizes))])
    while len(costs) > k:
        one, other = sorted(divmod(int(costs.argmin()), len(costs)))
        pair = Clusters(*(part[[one, other]] for part in pieces))
        kept = np.arange(len(costs)) != other
        pieces, sizes, costs = Clusters(*(part[kept] for part in pieces)), sizes[kept], costs[kept][:, kept]
        for part, joint in zip(pieces, joining_costs(pair, np.zeros(2), 0)[1], strict=True):
            part[one] = joint[1]
        sizes[one] = log_determinants(pieces.covariances[one : one + 1])[0]
        costs[one] = costs[:, one] = joining_costs(pieces, sizes, one)[0]
    return pieces


def rivals(survey: Survey, rows: Sample, k: int, mixture: Family, seed: int) -> Iterator[Clusters]:
    """Other places to begin than K-means' clusters, as many as the work allows. The pieces are of `mixture`."""
    d, rng = rows.values.shape[1], np.random.default_rng(seed)
    width = 1 if mixture.diagonal else d
    count = min(PIECES * k + 2, len(rows) // (3 * (width + 1)))
    per_row = d * width + MEMBERSHIP_COST
    work = (count * PIECE_STEPS + k * CANDIDATE_STEPS) * len(rows) * per_row
    work += 2 * count**2 * (d * width**2 + DETERMINANT_COST)
    tries = int(max(2 * FREE_WORK, SEARCH_PASSES * survey.moments.n_rows * k * per_row) // work)
    if k == 1 or count < k or not tries:
        return
    whole = mixture.update(partition(rows, np.asarray(rows.values[:1], np.float64), mixture))
    white = precision_factors(whole.covariances)[0]
    for factor in (white, None, white)[:tries]:
        points = np.asarray(rows.values) - whole.centers
        if factor is not None:
            points = points * factor if mixture.diagonal else matmul(points, factor)
        seeds = greedy_seeds(replace(rows, values=points), count, rng)
        if len(seeds) < k:
            return
        if factor is not None:
            seeds = seeds / factor if mixture.diagonal else np.linalg.solve(factor.T, seeds.T).T
        pieces = mixture.update(partition(rows, seeds + whole.centers, mixture, factor))
        sums = settle(rows, pieces, mixture, 0, PIECE_STEPS).sums
        yield _joined(mixture.update(sums), k)
