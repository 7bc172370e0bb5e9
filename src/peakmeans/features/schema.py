"""The schema: what a model knows of its data, and by which it reads every later input."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.features.space import METRICS, Space
from peakmeans.sources.options import Selection


@dataclass(frozen=True, eq=False)
class Schema:
    """The features by name and order, how they were found, and how they are measured."""

    selection: Selection
    space: Space = field(default_factory=Space)
    #: The lowest and the highest training value of each feature, as two rows; of unit vectors for the cosine metric.
    ranges: NDArray | None = None

    @property
    def n_features(self) -> int:
        return self.selection.n_features

    def open(self, X: Any, weights: Any = None, reader: str = "the model") -> Dataset:
        """`X` with the training data's features, in their order. Options that `X` was opened with win."""
        data = as_dataset(X, weights, self.selection)
        if data.source.n_features != self.n_features:
            raise InputError(
                f"X has {data.source.n_features} features, but {reader} is expecting "
                f"{self.n_features} features as input."
            )
        return data

    def to_tree(self) -> dict[str, Any]:
        """As JSON values and arrays."""
        return asdict(self)

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Schema:
        """Raises LookupError, TypeError or ValueError unless the tree is whole, since the kernels trust its shapes."""
        parts: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in tree["selection"].items()}
        selection, space, ranges = Selection(**parts), Space(**tree["space"]), tree["ranges"]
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
