"""What the methods with covariances, and their models, have in common."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from peakmeans.engine.block import Block
from peakmeans.errors import InputError
from peakmeans.features.space import metric_kind
from peakmeans.features.survey import Survey, sparsest
from peakmeans.kernels.blas import one_thread
from peakmeans.kernels.ellipsoids import Ellipsoids
from peakmeans.methods.budget import Budget
from peakmeans.methods.elliptical.covariances import diagonals, mapped, precision_factors
from peakmeans.methods.elliptical.iteration import (
    MAX_SAMPLE_STEPS,
    SAMPLE_TIGHTNESS,
    Alternation,
    Clusters,
    Corrected,
    Family,
    settle,
)
from peakmeans.methods.elliptical.search import CANDIDATE_STEPS, rivals, search_rows
from peakmeans.methods.elliptical.sums import ScattersOf
from peakmeans.methods.method import Loop, Method, Restart
from peakmeans.methods.model import Model
from peakmeans.statistics.sample import Sample
from peakmeans.statistics.totals import STRIP_CELLS

#: Clusters × features × features, over all restarts: every task returns that many float64 sums.
MAX_COVARIANCE_VALUES = 2**24
#: Steps on the sample take at most one in so many of the rows, but at least this many.
ROWS_PER_SAMPLED, LEAST_SAMPLED = 32, 16_384
#: Candidates are judged on this many times the rows that they were fitted to.
JUDGED_ROWS = 4


@dataclass(frozen=True, eq=False)
class EllipticalModel(Model):
    """A row belongs to the cluster in which it costs least, which need not have the nearest centre."""

    soft, takes_gaps = True, False

    #: Of the features after any preparation.
    covariances: NDArray

    @property
    def stack(self) -> NDArray:
        """A covariance matrix for each cluster, or its diagonal."""
        return np.asarray(self.covariances, np.float64)

    @cached_property
    def shapes(self) -> NDArray:
        return mapped(self.stack, self.schema.space)

    @property
    @abstractmethod
    def ellipsoids(self) -> Ellipsoids: ...

    def statistic(self) -> ScattersOf:
        return ScattersOf(self.ellipsoids)

    def labels(self, values: NDArray) -> NDArray:
        return self.ellipsoids.labels(values)

    def memberships(self, values: NDArray) -> NDArray:
        return self.ellipsoids.memberships(values)

    def results(self, values: NDArray, wanted: Collection[str]) -> dict[str, NDArray]:
        """Distances are in each cluster's own norm."""
        found = {}
        if "distance" in wanted:
            found["label"], found["distance"] = self.ellipsoids.nearest(values)
        if "distances" in wanted:
            found["distances"] = self.ellipsoids.distances(values)
        return super().results(values, set(wanted) - set(found)) | found

    def membership_sums(self, block: Block) -> NDArray:
        """The indices set distances against those between centres, so these are in the metric too."""
        sums, step = np.zeros(4), max(256, STRIP_CELLS // self.n_clusters)
        for start in range(0, len(block.values), step):
            rows = block.values[start : start + step]
            shares, distances = self.memberships(rows).astype(np.float64), self.centers.distances(rows)
            pulls = shares ** (self.ellipsoids.m or 1) * distances
            terms = np.array([part.sum(axis=1) for part in (shares**2, entr(shares), pulls * distances, pulls)])
            sums += (terms if block.weights is None else terms * block.weights[start : start + step]).sum(axis=1)
        return sums

    def check(self) -> None:
        super().check()
        if self.schema.space.spherical or self.schema.space.partial or not (diagonals(self.stack) > 0).all():
            raise ValueError("unusable covariances")
        precision_factors(self.shapes)  # NumPy's LinAlgError is a ValueError.


@dataclass(frozen=True)
class EllipticalMethod(Method):
    #: The `tol` at which candidates have gone far enough to be compared.
    rough_tol: ClassVar[float]

    @property
    def diagonal(self) -> bool:
        """Whether the covariances are only diagonals."""
        return False

    @property
    def is_textbook(self) -> bool:
        return self.algorithm == self.textbook

    @abstractmethod
    def family(self, restart: Restart) -> Family: ...

    @abstractmethod
    def piece_family(self, family: Family) -> Family:
        """The mixture whose components the search joins."""

    @abstractmethod
    def beginnings(self, restart: Restart, rows: Sample, family: Family) -> Iterator[Clusters]:
        """Clusters from the initial centres. The textbook loop takes the first."""

    def check_problem(self, n_features: int, n_clusters: int, metric: Any) -> None:
        if metric_kind(metric) == "cosine":
            raise InputError(
                f"Covariances have no meaning under the cosine metric, so {self.model.title} cannot use it. "
                "Leave out `metric`, or use K-means or fuzzy c-means."
            )
        if not self.diagonal and (size := n_clusters * n_features**2) > MAX_COVARIANCE_VALUES:
            raise InputError(
                f"{n_clusters:,} covariances of {n_features:,} features are {size:,} values; the limit is "
                f"{MAX_COVARIANCE_VALUES:,}. Use fewer clusters, restarts or features, or a Gaussian mixture with "
                "`covariance_type='diag'`."
            )

    @one_thread()
    def first_centers(self, restart: Restart, sample: Sample) -> NDArray:
        survey, k, family = restart.survey, restart.n_clusters, self.family(restart)
        # A sample that has gained the far rows is no longer in random order, and its head would lose them.
        shuffled = sample is survey.projected_sample
        rows = search_rows(sample, k) if shuffled else sample
        if self.is_textbook:
            return next(self.beginnings(restart, sample, family)).put(restart.state).centers
        tol = max(self.rough_tol, self.tol * SAMPLE_TIGHTNESS)
        found = [settle(rows, c, family, tol, CANDIDATE_STEPS).clusters for c in self.beginnings(restart, rows, family)]
        if restart.automatic:
            head = search_rows(survey.projected_sample, k)
            for centers, covariances, weights in rivals(survey, head, k, self.piece_family(family), restart.seed):
                rival = Clusters(family.geometry.snap(centers), family.constrained(covariances, weights), weights)
                rival = settle(rows, rival, family, tol, CANDIDATE_STEPS).clusters
                # A cluster of a few rows is flat by chance, and its objective is then as good as it is meaningless.
                if rival.weights.min() * len(head) >= 2 * (2 if self.diagonal else centers.shape[1] + 1):
                    found.append(rival)
        found = [clusters for clusters in found if not family.have_merged(clusters)] or found
        best = _best(found, sample.head(JUDGED_ROWS * len(rows)), family) if found[1:] else found[0]
        rows = self._sample(restart) if shuffled else sample
        # Leave most of the budget for the corrected steps: these ones also follow the sample's noise.
        allowed = min(self._budget(restart).steps_left(0) // (1 if rows.complete else 3), MAX_SAMPLE_STEPS)
        restart.state.variables["steps"] = 0
        if allowed:
            tol = self.tol * SAMPLE_TIGHTNESS if rows.complete else tol
            best, _, restart.state.variables["steps"], _ = settle(rows, best, family, tol, allowed)
        return best.put(restart.state).centers

    def loop(self, restart: Restart) -> Loop:
        if self.is_textbook:
            plain = Alternation(self.family(restart), self.tol)
            return Loop(plain, plain.rule)
        corrected = Corrected(self.family(restart), self.tol, self._sample(restart), self._budget(restart))
        return Loop(corrected, corrected.rule, look_ahead=True)

    def parameters(self, restart: Restart) -> dict[str, Any]:
        return {"covariances": mapped(Clusters.of(restart.state).covariances, restart.survey.space, back=True)}

    def scales(self, survey: Survey) -> NDArray:
        """Each feature's spread in the metric's space, which a few far rows cannot inflate. Gaps are refused here."""
        if survey.space.partial:
            moments = survey.moments
            cause = f"{moments.n_incomplete:,} of the {moments.n_rows:,} rows of {survey.data.source.name} have gaps"
            cause = f"{cause} ({sparsest(survey.data, moments)})" if moments.n_incomplete else "Rows may have gaps"
            raise InputError(
                f"{cause}, and {self.model.title} needs whole rows: partial distances have no meaning with "
                "covariances. Leave such features out with `columns`, or skip the rows with `missing='skip'`."
            )
        rows = survey.projected_sample.values
        values = np.sort(np.asarray(rows[: min(1024, 2**22 // rows.shape[1])], np.float64), axis=0)
        tail = len(values) // 20
        scales = values[-1 - tail] - values[tail]
        scales = np.where(scales > 0, scales, values[-1] - values[0]) / 4
        return np.where(scales > 0, scales, scales.max() or 1.0)

    def _sample(self, restart: Restart) -> Sample:
        sample, n_rows = restart.survey.projected_sample, restart.survey.moments.n_rows
        least = max(LEAST_SAMPLED, JUDGED_ROWS * len(search_rows(sample, restart.n_clusters)))
        return sample.head(max(least, n_rows // ROWS_PER_SAMPLED))

    def _budget(self, restart: Restart) -> Budget:
        k, d = restart.initial_centers.shape
        per_cluster = 2 * d if self.diagonal else d * d
        return Budget.of(restart.survey.moments.n_rows, len(self._sample(restart)), per_cluster, k, self.max_iter)


def _best(candidates: list[Clusters], rows: Sample, family: Family) -> Clusters:
    statistics = (ScattersOf(family.ellipsoids(clusters), scatter=False) for clusters in candidates)
    return candidates[int(np.argmin([rows.dataset.reduce(statistic).objective for statistic in statistics]))]
