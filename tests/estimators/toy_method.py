"""A method in one file, as docs/architecture.md shows: K-means in which a row counts less the farther out it is."""

from dataclasses import dataclass

import numpy as np

from peakmeans.estimators.base import Clusterer
from peakmeans.methods.loop import Iteration, shift_rule
from peakmeans.methods.method import Loop, Method
from peakmeans.methods.model import Model
from peakmeans.statistics.totals import SumsOf, Totals


class CauchySums(SumsOf):
    def __init__(self, centers, radius):
        super().__init__(centers)
        self.radius = radius

    def summarize(self, block):
        labels, squares, _ = self.centers.nearest(block.values)
        ratios = squares.astype(np.float64) / self.radius**2
        weights = np.ones(len(labels)) if block.weights is None else block.weights
        sums = self.centers.hard_sums(block.values, weights / (1 + ratios), labels)
        return sums._replace(objective=float(weights @ np.log1p(ratios)))


@dataclass(frozen=True, eq=False)
class CauchyModel(Model):
    title = "Cauchy means"

    radius: float

    def statistic(self):
        return CauchySums(self.centers.points, self.radius)


class Reweighting(Iteration):
    def __init__(self, geometry, radius):
        super().__init__(geometry)
        self.radius = radius

    def evaluate(self, state, last):
        self.before_pass(state)
        return Totals(state.centers, *(yield CauchySums(state.centers, self.radius)))


@dataclass(frozen=True)
class CauchyMethod(Method):
    model = CauchyModel

    radius: float = 1.0

    def loop(self, restart):
        rule = shift_rule(self.tol * restart.survey.robust_variance, restart.geometry)
        return Loop(Reweighting(restart.geometry, self.radius), rule)

    def parameters(self, restart):
        return {"radius": self.radius}


class CauchyMeans(Clusterer):
    method = CauchyMethod

    def __init__(self, n_clusters=8, *, radius=1.0, init="auto", tol=1e-8, random_state=None, checkpoint=None):
        super().__init__(n_clusters, init=init, tol=tol, random_state=random_state, checkpoint=checkpoint)
        self.radius = radius
