"""Preparation: the map from stored columns to comparable features, and the source that applies it as it is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import contiguous
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset, open_with, reopened
from peakmeans.errors import InputError
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.preparing import prepare_levels, prepare_numbers
from peakmeans.sources.base import Partition, Rows, Source, WrappedSource
from peakmeans.sources.layout import piece_rows, pieces, spans
from peakmeans.sources.options import Selection

if TYPE_CHECKING:
    import pyarrow as pa

STEPS = ("raw", "standardize", "log", "clip", "onehot")
#: The name of the pooled levels.
OTHER = "(other)"
NO_LIMIT = float(np.finfo(np.float64).max)


class Number(NamedTuple):
    """A column that is clipped to its limits, then goes to ±ln(1 + |x| / unit) if it has a unit, and is then scaled."""

    column: str
    step: str
    low: float = -NO_LIMIT
    high: float = NO_LIMIT
    unit: float = 0.0
    shift: float = 0.0
    scale: float = 1.0


class Category(NamedTuple):
    """A column that gives a feature for each level: `scale` in the rows of that level, and 0 in the others."""

    column: str
    levels: Sequence[str]
    #: Whether a last feature stands for all other levels. Without one, they are 0 in every feature.
    pooled: bool
    scale: float
    #: Of each feature, among the training rows.
    shares: Sequence[float]

    @property
    def labels(self) -> list[str]:
        return [f"{self.column}={level}" for level in (*self.levels, *[OTHER] * self.pooled)]

    def codes(self, text: pa.Array | pa.ChunkedArray) -> NDArray:
        """Each row's place among the levels; one past the last for any other level, and -1 for a missing value."""
        import pyarrow as pa
        import pyarrow.compute as pc

        places = pc.index_in(text, pa.array([None, *self.levels], pa.string()))
        return places.fill_null(len(self.levels) + 1).to_numpy() - 1


@dataclass(frozen=True, eq=False)
class Preparation:
    """The features are the numbers, followed by the levels of each category."""

    #: The numeric columns as they are read. A category may be among them.
    stored: Selection
    numbers: tuple[Number, ...]
    categories: tuple[Category, ...]

    @cached_property
    def selection(self) -> PreparedSelection:
        own: dict[str, Any] = {"preparation": self}
        if self.categories:
            labels = [number.column for number in self.numbers]
            labels += [label for category in self.categories for label in category.labels]
            own |= {"n_features": len(labels), "labels": tuple(labels), "naming": "names"}
        return PreparedSelection(**(vars(self.stored) | own))

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The categories that are read as `Rows.categories`."""
        return tuple(category.column for category in self.categories if category.column not in self._places)

    @property
    def levels(self) -> list[slice]:
        """Where each category's features lie."""
        return spans([len(self.numbers), *(len(category.shares) for category in self.categories)])[1:]

    @property
    def steps(self) -> dict[Any, str]:
        """As `prepare` takes them: by name, or by number where the columns have no names."""
        steps = {number.column: number.step for number in self.numbers}
        steps |= {category.column: "onehot" for category in self.categories}
        numbered = self.stored.naming != "names"
        return {int(column) if numbered and column.isdecimal() else column: step for column, step in steps.items()}

    def __call__(self, rows: Rows, dtype: np.dtype) -> Rows:
        """Stored rows as features. A missing value stays NaN, in every feature that comes from it."""
        out = np.empty((len(rows.values), self.selection.n_features), dtype)
        if self.numbers:
            prepare_numbers(frozen(contiguous(rows.values, dtype)), self._columns, self._constants, out)
        first = len(self.numbers)
        for category in self.categories:
            codes = category.codes(levels_in(rows, category.column, self._places))
            prepare_levels(codes, first, len(category.shares), category.scale, out)
            first += len(category.shares)
        return replace(rows, values=out, disposable=True)

    def apply(self, points: NDArray, clip: bool = False) -> NDArray:
        """Points in the data's units, with shares for the levels, as float64 features."""
        out, count = np.array(points, np.float64), len(self.numbers)
        low, high, unit, shift, scale = self._constants.T
        numbers = np.clip(out[:, :count], low, high) if clip else out[:, :count]
        numbers[:, unit > 0] = signed_log(numbers[:, unit > 0], unit[unit > 0])
        return np.hstack([(numbers - shift) * scale, out[:, count:] * self._level_scales])

    def undo(self, points: NDArray) -> NDArray:
        """The inverse of `apply`."""
        _, _, unit, shift, scale = self._constants.T
        numbers = points[:, : len(self.numbers)] / scale + shift
        logs = numbers[:, unit > 0]
        numbers[:, unit > 0] = np.sign(logs) * np.expm1(np.abs(logs)) * unit[unit > 0]
        return np.hstack([numbers, points[:, len(self.numbers) :] / self._level_scales])

    def of(self, data: Dataset) -> Dataset:
        """The stored rows of `data`, seen as features."""
        source = data.source
        if absent := [column for column in self.text_columns if column not in source.categorical_names]:
            raise InputError(f"{source.name} has no column {absent[0]!r}, which the model needs. Give a table with it.")
        return Dataset(PreparedSource(source, self), data.cache, local=data.local, opened_as=data.opened_as)

    def to_tree(self) -> dict[str, Any]:
        """All but `stored`."""
        return {name: [part._asdict() for part in getattr(self, name)] for name in ("numbers", "categories")}

    @classmethod
    def from_tree(cls, stored: Selection, tree: Mapping[str, Any]) -> Preparation:
        """Raises LookupError, TypeError or ValueError unless the tree is whole, since the kernels trust its shapes."""
        numbers = tuple(Number(**number) for number in tree["numbers"])
        found = cls(stored, numbers, tuple(Category(**category) for category in tree["categories"]))
        scales = np.concatenate([found._constants[:, -1], found._level_scales])
        whole = len(found._columns) + len(found._level_scales) == found.selection.n_features
        texts = all(isinstance(level, str) for category in found.categories for level in category.levels)
        whole &= len(stored.keys) == stored.n_features
        if not (whole and texts and np.isfinite(found._constants).all() and ((scales > 0) & (scales < np.inf)).all()):
            raise ValueError("unusable preparation")
        return found

    @cached_property
    def _places(self) -> dict[str, int]:
        return places_of(self.stored)

    @cached_property
    def _columns(self) -> NDArray:
        return np.array([self._places[number.column] for number in self.numbers], np.int64)

    @cached_property
    def _constants(self) -> NDArray:
        return np.array([number[2:] for number in self.numbers], np.float64).reshape(-1, 5)

    @cached_property
    def _level_scales(self) -> NDArray:
        return np.array([category.scale for category in self.categories for _ in category.shares], np.float64)


@dataclass(frozen=True)
class PreparedSelection(Selection):
    """Features that a preparation makes. It goes wherever they do: into the survey, the schema and the model."""

    preparation: Preparation | None = None

    @cached_property
    def columns(self) -> list[str]:
        """The column that each feature comes from."""
        assert self.preparation is not None
        levels = [category.column for category in self.preparation.categories for _ in category.shares]
        return [*(number.column for number in self.preparation.numbers), *levels]

    def mention(self, feature: int) -> str:
        """What a level lacks, its column lacks."""
        return repr(self.columns[feature]) if self.naming == "names" else super().mention(feature)


def preparation_of(selection: Selection | None) -> Preparation | None:
    return selection.preparation if isinstance(selection, PreparedSelection) else None


def signed_log(values: NDArray, unit: Any) -> NDArray:
    return np.sign(values) * np.log1p(np.abs(values) / unit)


def places_of(selection: Selection) -> dict[str, int]:
    return {key: place for place, key in enumerate(selection.keys)}


def levels_in(rows: Rows, column: str, places: Mapping[str, int]) -> pa.Array | pa.ChunkedArray:
    """A column as text. `places` says where the numeric ones lie."""
    import pyarrow as pa

    if column not in places:
        assert rows.categories is not None
        return rows.categories[column].cast(pa.string())
    values = rows.values[:, places[column]].astype(np.float64) + 0.0  # Adding 0 turns -0 into 0.
    distinct = pa.array(values, mask=~np.isfinite(values)).dictionary_encode()
    return distinct.dictionary.cast(pa.string()).take(distinct.indices)


class PreparedPartition(Partition):
    def __init__(self, inner: Partition, preparation: Preparation, dtype: np.dtype) -> None:
        self.inner, self.preparation, self.dtype = inner, preparation, dtype
        self.region, self.inputs = inner.region, inner.inputs

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        # Levels can make the rows many times wider than those for which the reader sized its pieces.
        most = piece_rows(self.preparation.selection.n_features, self.dtype, converted=True)
        for rows in self.inner.read(*inputs, carried=carried):
            for piece in pieces(len(rows.values), most):
                yield self.preparation(rows.cut(piece), self.dtype)


class PreparedSource(WrappedSource):
    def __init__(self, inner: Source, preparation: Preparation) -> None:
        super().__init__(inner)
        self.inner, self.preparation, self.selection = inner, preparation, preparation.selection
        unused = [name for name in inner.categorical_names if name not in preparation.text_columns]
        self.ignored_names += tuple(name for name in unused if name not in inner.carried_names)
        self.partitions, self.nonzeros = self._prepared(inner.partitions), None
        #: If the preparation was learnt from these rows: the numeric columns' ranges and a sample of them, as stored.
        self.seen: tuple[NDArray, NDArray] | None = None

    def _prepared(self, partitions: Sequence[Partition]) -> list[Partition]:
        return [PreparedPartition(partition, self.preparation, self.dtype) for partition in partitions]

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        return self._prepared(self.inner.covering(positions))


def reading_options(remembered: Selection | None, every_category: bool = False) -> dict[str, Any]:
    """The options of `open_source` that give the columns behind a model's features, or all categories too."""
    if (preparation := preparation_of(remembered)) is None:
        return {"remembered": remembered, "categories": every_category}
    return {"remembered": preparation.stored, "categories": every_category or preparation.text_columns}


def open_stored(
    X: Any, weights: Any = None, remembered: Selection | None = None, categories: Sequence[str] | bool = False
) -> Dataset:
    """`X` with the columns behind a model's features, unprepared. `categories` are further ones, or True for all."""
    options = reading_options(remembered, categories is True)
    needed = [*(reading_options(remembered)["categories"] or ()), *(() if isinstance(categories, bool) else categories)]
    if not isinstance(X, Dataset):
        X, weights = open_with(X, options | {"weights": weights}), None
    elif isinstance(X.source, PreparedSource):
        X = Dataset(X.source.inner, X.cache, local=X.local, opened_as=X.opened_as)
    if X.opened_as is not None and X.source.tabular:
        # Opening a text file parses it, so the changes are made together, and only if they are needed.
        given = X.opened_as[1]
        unread = given.get("categories") is not True and given.get("columns") is None and X.source.ignored_names
        if categories is True and unread:
            X = reopened(X, **(options if remembered else {"categories": True}))
        if not set(needed) <= set(X.source.categorical_names):
            wanted = tuple(dict.fromkeys([*X.source.categorical_names, *needed]))
            X = reopened(X, **(options if remembered else {}) | {"categories": wanted})
    return as_dataset(X, weights, options["remembered"])
