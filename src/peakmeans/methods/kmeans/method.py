"""K-means as a method and a model."""

from dataclasses import dataclass

from numpy.typing import NDArray

from peakmeans.features.limits import MAX_CENTER_VALUES, MAX_HARD_CENTER_VALUES
from peakmeans.features.survey import Survey
from peakmeans.methods.kmeans.lloyd import BoundaryLloyd, Lloyd, boundary_share
from peakmeans.methods.kmeans.many import start
from peakmeans.methods.kmeans.many.hartigan import Hartigan
from peakmeans.methods.kmeans.sparse_search import sparse_rule
from peakmeans.methods.loop import shift_rule
from peakmeans.methods.method import Loop, Method, Restart
from peakmeans.methods.model import Model
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.totals import HardSums


@dataclass(frozen=True, eq=False)
class KMeansModel(Model):
    title = "K-means"

    def statistic(self) -> HardSums:
        return HardSums(self.centers.points)


@dataclass(frozen=True)
class KMeansMethod(Method):
    model, textbook, hard = KMeansModel, "lloyd", True
    max_center_values = MAX_HARD_CENTER_VALUES

    def own_start(self, survey: Survey, n_clusters: int, seed: int) -> tuple[NDArray, str] | None:
        centers = None if self.algorithm == self.textbook else start.batched_seeds(survey, n_clusters, seed)
        return None if centers is None else (centers, start.NAME)

    def chose_start(self, restart: Restart) -> bool:
        return restart.start_name == start.NAME

    def loop(self, restart: Restart) -> Loop:
        if self.chose_start(restart):
            iteration = Hartigan(restart, self.tol)
            return Loop(iteration, iteration.is_settled, True)
        survey, geometry, automatic = restart.survey, restart.geometry, restart.automatic
        # Given centres keep scikit-learn's exact rule, under which one far row can stop the fit early.
        variance = survey.variance if restart.start_name == "given" else survey.robust_variance
        rule = shift_rule(self.tol * variance, geometry)
        if automatic and is_sparse(survey.sample.values):
            rule = sparse_rule(rule, self.tol)
        # Boundary steps return sums for every cluster, which past this size no task should.
        if self.algorithm == self.textbook or restart.initial_centers.size > MAX_CENTER_VALUES:
            return Loop(Lloyd(geometry), rule, automatic)
        share = boundary_share(survey.moments.n_rows, survey.data.source.row_size, restart.slot[1])
        return Loop(BoundaryLloyd(geometry, survey.projected_sample, share, restart.slot, automatic), rule, automatic)
