"""K-means as a method and a model."""

from __future__ import annotations

from dataclasses import dataclass

from peakmeans.methods.kmeans.lloyd import BoundaryLloyd, Lloyd, boundary_share
from peakmeans.methods.loop import shift_rule
from peakmeans.methods.method import Loop, Method, Restart
from peakmeans.methods.model import Model
from peakmeans.statistics.totals import HardSums


@dataclass(frozen=True, eq=False)
class KMeansModel(Model):
    title = "K-means"

    def statistic(self) -> HardSums:
        return HardSums(self.centers.points)


@dataclass(frozen=True)
class KMeansMethod(Method):
    model, textbook, hard = KMeansModel, "lloyd", True

    def loop(self, restart: Restart) -> Loop:
        survey, geometry, automatic = restart.survey, restart.geometry, restart.automatic
        # Given centres keep scikit-learn's exact rule, under which one far row can stop the fit early.
        variance = survey.variance if restart.start_name == "given" else survey.robust_variance
        rule = shift_rule(self.tol * variance, geometry)
        if self.algorithm == self.textbook:
            return Loop(Lloyd(geometry), rule, automatic)
        share = boundary_share(survey.moments.n_rows, survey.data.source.n_features, restart.slot[1])
        return Loop(BoundaryLloyd(geometry, survey.projected_sample, share, restart.slot, automatic), rule, automatic)
