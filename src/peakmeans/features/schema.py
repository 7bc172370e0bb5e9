"""The schema: what a model knows of its data, and by which it reads every later input."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.features.preparation import Preparation, PreparedSource, open_stored, preparation_of
from peakmeans.features.space import METRICS, Space
from peakmeans.sources.options import Selection


@dataclass(frozen=True, eq=False)
class Schema:
    """The features by name and order, how they were found, and how they are prepared and measured."""

    #: It names the columns of the centres. With a preparation, each level of a category is a feature.
    selection: Selection
    space: Space = field(default_factory=Space)
    #: Each feature's lowest and highest training value, as two rows: once prepared, and of unit vectors for cosine.
    ranges: NDArray | None = None

    @property
    def n_features(self) -> int:
        return self.selection.n_features

    @property
    def preparation(self) -> Preparation | None:
        return preparation_of(self.selection)

    def prepared(self, points: NDArray) -> NDArray:
        """Points in the data's units, in those of the rows that `open` gives."""
        return points if self.preparation is None else self.preparation.apply(points)

    def project(self, points: NDArray) -> NDArray:
        """Points in the data's units, as points of the metric's space."""
        return self.space.project(self.prepared(points))

    def restore(self, points: NDArray) -> NDArray:
        """Points of the metric's space in the data's units."""
        points = self.space.restore(points)
        return points if self.preparation is None else self.preparation.undo(points)

    def open(self, X: Any, weights: Any = None, reader: str = "the model") -> Dataset:
        """`X` with the training data's features, in their order. Options that `X` was opened with win."""
        if (preparation := self.preparation) is None:
            return self.open_stored(X, weights, reader)
        source = X.source if isinstance(X, Dataset) else None
        if isinstance(source, PreparedSource) and source.preparation is preparation and weights is None:
            return X
        return preparation.of(self.open_stored(X, weights, reader))

    def open_stored(
        self, X: Any, weights: Any = None, reader: str = "the model", categories: Sequence[str] | bool = False
    ) -> Dataset:
        """The same rows before any preparation. `categories` are further ones to read, or True for all."""
        data = open_stored(X, weights, self.selection, categories)
        expected = (self.selection if self.preparation is None else self.preparation.stored).n_features
        if data.source.n_features != expected:
            raise InputError(
                f"X has {data.source.n_features} features, but {reader} is expecting {expected} features as input."
            )
        return data

    def to_tree(self) -> dict[str, Any]:
        """As JSON values and arrays."""
        preparation = self.preparation
        return {
            "selection": asdict(self.selection if preparation is None else preparation.stored),
            "preparation": preparation and preparation.to_tree(),
            "space": asdict(self.space),
            "ranges": self.ranges,
        }

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Schema:
        """Raises LookupError, TypeError or ValueError unless the tree is whole, since the kernels trust its shapes."""
        parts: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in tree["selection"].items()}
        selection, space, ranges = Selection(**parts), Space(**tree["space"]), tree["ranges"]
        if tree.get("preparation") is not None:
            selection = Preparation.from_tree(selection, tree["preparation"]).selection
        d = selection.n_features
        if not 0 < d == len(selection.labels or range(d)) or space.kind not in (*METRICS, "diagonal", "matrix"):
            raise ValueError("no features, or an unknown metric")
        if space.factor is not None or space.kind not in ("euclidean", "cosine"):
            check_array("shift", space.shift, (d,))
            check_array("factor", space.factor, (d,) if space.kind in ("standardized", "diagonal") else (d, d))
        if space.partial and space.kind not in ("euclidean", "standardized", "diagonal"):
            raise ValueError("partial distances in a metric that has none")
        if ranges is not None:
            check_array("ranges", ranges, (2, d))
        return cls(selection, space, ranges)


def check_array(what: str, array: Any, shape: tuple[int, ...]) -> None:
    """For arrays that come from a file."""
    if not isinstance(array, np.ndarray) or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"unusable {what}")
