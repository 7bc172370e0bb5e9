"""Gustafson-Kessel: fuzzy c-means in which each cluster has its own norm, of determinant 1."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

from peakmeans.features.schema import check_array
from peakmeans.kernels.blas import one_thread
from peakmeans.kernels.ellipsoids import Ellipsoids
from peakmeans.methods.elliptical.covariances import (
    bounded,
    diagonals,
    log_determinants,
    precision_factors,
    too_flat_for_float32,
)
from peakmeans.methods.elliptical.iteration import LEAST_VARIANCE, Clusters, Family, settle
from peakmeans.methods.elliptical.method import EllipticalMethod, EllipticalModel
from peakmeans.methods.elliptical.mixture import Mixture
from peakmeans.methods.elliptical.search import joining_costs, partition, search_rows
from peakmeans.methods.elliptical.sums import ScattersOf
from peakmeans.methods.fuzzy.bezdek import converge_on
from peakmeans.methods.fuzzy.fuzziness import LADDER
from peakmeans.methods.fuzzy.method import FuzzyMethod
from peakmeans.methods.fuzzy.sums import FuzzySums
from peakmeans.methods.kmeans.search import best_on_sample
from peakmeans.methods.loop import gain_rule
from peakmeans.methods.method import Restart, best_of_each_k
from peakmeans.statistics.sample import Sample

#: The bound on each covariance's condition number, with the features scaled to equal spread.
MAX_CONDITION = 1e10
#: Clusters have merged when they are more alike than equal ones half a standard deviation apart.
MERGED = 0.5**2 / 4
#: A trial of one m looks at the clusters so many times, so many steps apart, unless they keep this much separation.
TRIAL_LOOKS, TRIAL_STEPS, STEADY_SHARE = 8, 6, 0.99
#: They must keep this share of the separation of K-means' clusters, counted as at most this.
KEPT_SHARE, WELL_APART = 0.3, 3.0
#: The most fits of all rows that m="auto" may take.
MAX_ATTEMPTS = 3
FCM_GAIN, FCM_STEPS = 1e-8, 100


def _ellipsoids(centers: NDArray, covariances: NDArray, m: float) -> Ellipsoids:
    factors = precision_factors(covariances)
    sizes = np.exp(np.log(diagonals(factors)).mean(axis=1))[:, None, None]
    return Ellipsoids(centers, factors / sizes, np.zeros(len(centers)), m, too_flat_for_float32(covariances, factors))


@dataclass(frozen=True, eq=False)
class FuzzyNorms(Family):
    m: float

    def ellipsoids(self, clusters: Clusters) -> Ellipsoids:
        return _ellipsoids(clusters.centers, clusters.covariances, self.m)

    def has_settled(self, before: Clusters, after: Clusters, gain: float, tol: float) -> bool:
        """Covariances count too, since clusters can turn about centres that are at rest."""
        moves = (after.centers - before.centers) / self.scales
        turns = (after.covariances - before.covariances) / np.outer(self.scales, self.scales)
        # A far row's cluster is large, and so is its rounding.
        sizes = np.maximum(diagonals(after.covariances) / self.scales**2, 1).mean(axis=1)
        change = (moves**2).sum() + ((turns**2).sum(axis=(1, 2)) / sizes**2).sum() / len(self.scales)
        return bool(change <= max(tol, (16 * np.finfo(self.geometry.dtype).eps) ** 2))

    def have_merged(self, clusters: Clusters) -> bool:
        return _separation(clusters) < MERGED

    def constrained(self, covariances: NDArray, weights: NDArray) -> NDArray:
        variances = diagonals(covariances)
        np.maximum(variances, LEAST_VARIANCE * self.scales**2, out=variances)
        return bounded(covariances, self.scales, MAX_CONDITION)


@dataclass(frozen=True, eq=False)
class GustafsonKesselModel(EllipticalModel):
    title = "Gustafson-Kessel"
    per_cluster = ("cluster_centers", "covariances")

    m: float

    @cached_property
    def ellipsoids(self) -> Ellipsoids:
        return _ellipsoids(self.centers.points, self.shapes, self.m)

    def check(self) -> None:
        k, d = self.cluster_centers.shape
        check_array("covariances", self.covariances, (k, d, d))
        if not self.m > 1:
            raise ValueError("m is not above 1")
        super().check()


@dataclass(frozen=True)
class GustafsonKesselMethod(EllipticalMethod):
    model, rough_tol = GustafsonKesselModel, 1e-5

    m: float | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        FuzzyMethod(m=self.m)  # It checks m.

    def family(self, restart: Restart) -> FuzzyNorms:
        return FuzzyNorms(restart.geometry, self.scales(restart.survey), self._m(restart))

    def piece_family(self, family: Family) -> Family:
        return Mixture(family.geometry, family.scales, reg_covar=float(family.scales.min()) ** 2 * 1e-6)

    def beginnings(self, restart: Restart, rows: Sample, family: Family) -> Iterator[Clusters]:
        """The solution of fuzzy c-means; and the rows nearest each centre, since that may merge good centres."""
        (k, d), m = restart.initial_centers.shape, self._m(restart)
        centers = converge_on(rows, restart.initial_centers, m, family.geometry, gain_rule(FCM_GAIN), FCM_STEPS).centers
        round_ones = Ellipsoids(centers, np.broadcast_to(np.eye(d), (k, d, d)), np.zeros(k), m, precise=True)
        yield family.update(rows.dataset.reduce(ScattersOf(round_ones)))
        yield family.update(partition(rows, restart.initial_centers, family))

    def solve(self, restarts: Sequence[Restart], run_all: Callable[[], None]) -> None:
        """Use one m for every restart. If it was chosen here and clusters still merge on all rows, lower it."""
        automatic = self.m == "auto"
        m = LADDER[0] if automatic else float(self.m)
        FuzzySums(max((restart.initial_centers for restart in restarts), key=len), m)  # It refuses too large an m.
        for _ in range(MAX_ATTEMPTS if automatic else 1):
            for first in {restart.n_clusters: restart for restart in reversed(restarts)}.values() if automatic else ():
                m = self._workable_m(first, m)
            for restart in restarts:
                restart.chosen = {"m": m}
            run_all()
            if all(_separation(Clusters.of(restart.state)) >= MERGED for restart in best_of_each_k(restarts)):
                return
            if m <= LADDER[-1]:
                break
            m = next(value for value in LADDER if value < m)
        message = f"Some clusters have merged at m={self._m(restarts[0]):g}; try a lower m, or fewer clusters."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)

    def parameters(self, restart: Restart) -> dict[str, Any]:
        return super().parameters(restart) | {"m": self._m(restart)}

    def _m(self, restart: Restart) -> float:
        return float(restart.chosen.get("m", self.m))

    @one_thread()
    def _workable_m(self, restart: Restart, at_most: float) -> float:
        """A value at which, with some margin, the sample's K-means clusters stay distinct."""
        survey, k = restart.survey, restart.n_clusters
        family = FuzzyNorms(restart.geometry, self.scales(survey), at_most)
        rows = search_rows(survey.projected_sample, k)
        centers = restart.initial_centers if restart.automatic else best_on_sample(survey, k, restart.seed)[0]
        start = family.update(partition(rows, centers, family))
        rungs = [m for m in LADDER if m <= at_most]
        for place, m in enumerate(rungs[:-1]):
            if self._stay_apart(rows, start, replace(family, m=m)):
                # Just under an m that fails, all rows may still drift together, and converge only slowly.
                return rungs[place + 1] if place else m
        return rungs[-1]

    def _stay_apart(self, rows: Sample, clusters: Clusters, family: Family) -> bool:
        """Whether the nearest two clusters stop closing in, soon and well apart.

        Near the m at which they merge, clusters drift together for hundreds of steps, and then part again as slabs.
        """
        now = first = _separation(clusters)
        for _ in range(TRIAL_LOOKS):
            clusters, _, steps, _ = settle(rows, clusters, family, self.rough_tol, TRIAL_STEPS)
            before, now = now, _separation(clusters)
            if now < max(MERGED, KEPT_SHARE * min(first, WELL_APART)):
                return False
            if steps <= TRIAL_STEPS or now > STEADY_SHARE * before:
                return True
        return False


def _separation(clusters: Clusters) -> float:
    """Of the two clusters that are most alike. Those that cross share a centre, so their shapes count too."""
    k = len(clusters.centers)
    halves, sizes = clusters._replace(weights=np.full(k, 0.5)), log_determinants(clusters.covariances)
    return min(float(joining_costs(halves, sizes, one)[0].min()) for one in range(k))
