"""A fitted model: a schema and a method's parameters. Everything after the fit works from this alone."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Statistic
from peakmeans.features.schema import Schema, check_array
from peakmeans.kernels.centers import Centers, Sums
from peakmeans.statistics.totals import SumsOf

STRIP_DISTANCES = 2**18


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """A method adds its own parameters as fields. Each is an attribute of the estimator, with `_` after its name.

    The methods that take `values` expect those of a block: finite rows in the metric's space. By default a row
    belongs wholly to its nearest centre.
    """

    #: The method's name in sentences.
    title: ClassVar[str]
    #: Whether memberships lie between 0 and 1, rather than at one or the other.
    soft: ClassVar[bool] = False
    #: Whether `results` can also give a "typicality" for each cluster.
    has_typicalities: ClassVar[bool] = False
    #: Whether it can measure rows with gaps.
    takes_gaps: ClassVar[bool] = True
    #: The parameters that have an entry for each cluster.
    per_cluster: ClassVar[tuple[str, ...]] = ("cluster_centers",)

    schema: Schema
    #: In the data's units.
    cluster_centers: NDArray

    @property
    def n_clusters(self) -> int:
        return len(self.cluster_centers)

    @cached_property
    def centers(self) -> Centers:
        """In the metric's space."""
        points, space = self.schema.prepared(np.asarray(self.cluster_centers, np.float64)), self.schema.space
        return Centers(points if space.factor is None else space.project(points))

    @property
    def shapes(self) -> NDArray | None:
        """If the method has them, each cluster's covariance in the metric's space: a matrix, or its diagonal."""
        return None

    @abstractmethod
    def statistic(self) -> Statistic[Any]:
        """What the next update needs from the rows. Its total has the `objective`."""

    def labels(self, values: NDArray) -> NDArray:
        return self.centers.labels(values)

    def unchecked_labels(self, rows: NDArray) -> NDArray | None:
        """A short cut for rows that may hold anything; None if they must be checked first.

        A model that overrides `labels` gets no short cut unless it overrides this too.
        """
        return self.centers.unchecked_labels(rows) if self.labels_by_nearest else None

    def memberships(self, values: NDArray) -> NDArray:
        return self.labels(values)[:, None] == np.arange(self.n_clusters)

    def results(self, values: NDArray, wanted: Collection[str]) -> dict[str, NDArray]:
        """At least the wanted ones of "label", "distance" (to that centre), "membership" and "distances" (to all)."""
        found, space = {}, self.schema.space
        if "distance" in wanted:
            found["label"], best = self.centers.closest(values)
            found["distance"] = space.distance(np.sqrt(best))
        elif "label" in wanted:
            found["label"] = self.labels(values)
        if "membership" in wanted:
            found["membership"] = self.memberships(values)
        if "distances" in wanted:
            found["distances"] = space.distance(self.centers.distances(values))
        return found

    def nearest(self, values: NDArray, n: int) -> dict[str, NDArray]:
        """The labels of each row's n nearest centres and the distances to them, nearest first."""
        if self.labels_by_nearest:
            labels, squares = self.centers.ranked(values, n)
            return {"nearest_label": labels, "nearest_distance": self.schema.space.distance(np.sqrt(squares))}
        # A method that labels in its own way may measure in its own way too.
        found, step = [], max(1, STRIP_DISTANCES // self.n_clusters)
        for start in range(0, max(len(values), 1), step):
            every = self.results(values[start : start + step], ["distances"])["distances"]
            order = np.argsort(every, kind="stable")[:, :n]
            found.append((order.astype(np.int32), np.take_along_axis(every, order, axis=1)))
        labels, distances = map(np.concatenate, zip(*found, strict=True))
        return {"nearest_label": labels, "nearest_distance": distances}

    @property
    def labels_by_nearest(self) -> bool:
        return type(self).labels is Model.labels

    def membership_sums(self, block: Block) -> NDArray:
        """For the fuzzy validity indices of a soft model: Σ w u², −Σ w u ln u, Σ w uᵐ d² and Σ w uᵐ d."""
        return np.zeros(4)

    def objective(self, data: Dataset) -> float:
        """From one pass over data that the schema has opened."""
        space = self.schema.space
        return data.through(space.view).reduce(self.statistic()).objective * space.objective_scale

    def criteria(self, objective: float, weight: float, n_rows: float) -> dict[str, float]:
        """For a model with a likelihood, "bic" and "aic" from its objective on so many rows of so much weight."""
        return {}

    def renumbered(self, order: NDArray) -> Self:
        """With cluster `order[i]` as cluster i."""
        return replace(self, **{name: getattr(self, name)[order] for name in self.per_cluster})

    @property
    def scalars(self) -> dict[str, float]:
        """The parameters that are single numbers, such as m, for summaries."""
        return {name[:-1]: value for name, value in self.to_tree().items() if isinstance(value, int | float)}

    def to_tree(self) -> dict[str, Any]:
        """The parameters, named as the estimator's attributes and the model file name them."""
        return {f"{field.name}_": getattr(self, field.name) for field in fields(self)[1:]}

    @classmethod
    def from_tree(cls, schema: Schema, tree: Mapping[str, Any]) -> Self:
        return cls(schema, **{field.name: tree[f"{field.name}_"] for field in fields(cls)[1:]})

    def check(self) -> None:
        """Raise ValueError if parameters that came from a file are unusable."""
        check_array("centres", self.cluster_centers, (max(self.n_clusters, 1), self.schema.n_features))


class LabelSums(SumsOf):
    """The sums of the rows of each label, about its centre."""

    name = "cluster sizes"

    def __init__(self, model: Model) -> None:
        super().__init__(model.centers.points)
        self.model = model

    def summarize(self, block: Block) -> Sums:
        return self.centers.hard_sums(block.values, block.weights, self.model.labels(block.values))
