"""What every format gives the engine: a source, cut into partitions that read rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from peakmeans.sparse_rows import dense_pieces, is_sparse

if TYPE_CHECKING:
    import pyarrow as pa

    from peakmeans.sources.coordinates import Coordinates
    from peakmeans.sources.options import Selection
    from peakmeans.sources.storage.location import Location

Region = tuple[slice, ...]
Grid = tuple[tuple[int, ...], ...]

SMALLEST_PARTITION_BYTES = 2**18
LARGEST_PARTITION_BYTES = 2**24
PREFERRED_PARTITIONS = 8


def working_dtype(stored: DTypeLike) -> np.dtype:
    """float32 where it holds every stored value exactly, otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(stored, np.float32) else np.float64)


def rows_per_partition(n_rows: int, n_features: int, dtype: np.dtype) -> int:
    """The size to aim for. It depends on the data alone, so results never depend on the machine."""
    row_bytes = n_features * dtype.itemsize
    # An even number of equal parts keeps small thread counts balanced.
    parts = max(PREFERRED_PARTITIONS, 2 * math.ceil(n_rows * row_bytes / LARGEST_PARTITION_BYTES / 2))
    return max(math.ceil(n_rows / parts), SMALLEST_PARTITION_BYTES // row_bytes, 1)


def cells_holding(grid: Grid, positions: Sequence[int]) -> list[int]:
    """The numbers, in C order, of the cells that hold these flat positions."""
    indices = np.unravel_index(np.asarray(positions, np.int64), [sum(lengths) for lengths in grid])
    cells = [
        np.searchsorted(np.cumsum(lengths), index, side="right") for lengths, index in zip(grid, indices, strict=True)
    ]
    return np.unique(np.ravel_multi_index(cells, [len(lengths) for lengths in grid])).tolist()


@dataclass(frozen=True)
class Rows:
    """Consecutive rows as stored: any real dtype and memory order, with NaN for a missing value.

    The `values` of a source that has `nonzeros` are `SparseRows`.
    """

    values: NDArray
    weights: NDArray | None = None
    carried: pa.Table | None = None
    #: `values` was made for this reading alone, so the engine may overwrite it.
    disposable: bool = False
    #: The source's `categorical_names`, as text or dictionaries of text.
    categories: pa.Table | None = None

    def cut(self, piece: slice) -> Rows:
        """Some of the rows, as a view."""
        parts = self.weights, self.carried, self.categories
        weights, carried, categories = (None if part is None else part[piece] for part in parts)
        return Rows(self.values[piece], weights, carried, categories=categories)

    def dense(self) -> Iterator[Rows]:
        """The same rows. Sparse ones are made dense, a piece at a time."""
        if not is_sparse(self.values):
            yield self
            return
        for rows in map(self.cut, dense_pieces(self.values.shape, working_dtype(self.values.dtype))):
            yield replace(rows, values=np.asarray(rows.values), disposable=True)


class Partition(ABC):
    """A small picklable object that reads one region of a source."""

    #: Where its rows lie in `Source.shape`, as slices with explicit start and stop.
    region: Region
    #: Keys of `Source.graph()` whose values `read` takes as arguments.
    inputs: tuple[Hashable, ...] = ()

    @property
    def n_rows(self) -> int:
        return math.prod(axis.stop - axis.start for axis in self.region)

    @abstractmethod
    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        """Yield the region's rows in C order: in one piece, or in several where one would be too big.

        The cuts must be the same on every call. `carried` also reads the columns kept for the output.
        """


class Source(ABC):
    """Opened data. Only its partitions travel to workers."""

    #: For messages; free of credentials.
    name: str
    #: Partition lengths along each row axis, as in `dask.array`: one axis for a table, more for a raster.
    grid: Grid
    #: One for each cell of `grid`, in C order. None is empty.
    partitions: Sequence[Partition]
    selection: Selection
    #: float32 or float64: see `working_dtype`.
    dtype: np.dtype
    carried_names: tuple[str, ...] = ()
    #: The columns that every read gives as `Rows.categories`, if `Options.categories` asked for any.
    categorical_names: tuple[str, ...] = ()
    #: The partitions hold the rows themselves: reading is free, and pickling is not.
    in_memory: bool = False
    #: Made of named columns, so its labels go to Parquet unless the output's name says otherwise.
    tabular: bool = False
    #: The format of the files that were named, where labels should take it too.
    stored_as: str | None = None
    #: The types of `Rows.carried`, for a table.
    carried_schema: pa.Schema | None = None
    #: Columns of a table that are neither features nor carried.
    ignored_names: tuple[str, ...] = ()
    #: What it reads from storage, as far as is known. An output may not touch these.
    locations: tuple[Location, ...] = ()
    #: The row axes' names and coordinates, for labelled arrays.
    coordinates: Coordinates | None = None
    #: The variable that `Options.mask` names, as an array, if the reader found it. `open_source` applies it.
    named_mask: Any = None
    #: About how many values a row stores, if the rows are read as `SparseRows`.
    nonzeros: float | None = None

    @property
    def row_size(self) -> int:
        """How many numbers a row takes, for sizing memory and work. A sparse row has an index for each value."""
        return self.n_features if self.nonzeros is None else 2 * math.ceil(self.nonzeros) + 1

    @property
    def n_features(self) -> int:
        return self.selection.n_features

    @property
    def feature_names(self) -> tuple[str, ...] | None:
        return self.selection.names

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(lengths) for lengths in self.grid)

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    def graph(self) -> Mapping[Hashable, Any]:
        """The Dask tasks that make the partitions' inputs."""
        return {}

    def fingerprint(self) -> str:
        """A digest of the storage's metadata, read anew. It changes when the data visibly does."""
        return "".join(location.fingerprint() for location in self.locations)

    def wrap(self, result: Any, name: str) -> Any:
        """Give a per-row result, with or without a last axis of clusters, the input's coordinates."""
        return result if self.coordinates is None else self.coordinates.wrap(result, name)

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        """Disjoint partitions that hold the rows at these flat positions, and as little else as is cheap."""
        return [self.partitions[number] for number in cells_holding(self.grid, positions)]


class WrappedSource(Source):
    """Another source's rows, with something added by partitions of its own."""

    def __init__(self, inner: Source) -> None:
        for field in Source.__annotations__:
            setattr(self, field, getattr(inner, field))
        self._inner = inner

    def graph(self) -> Mapping[Hashable, Any]:
        return self._inner.graph()

    def fingerprint(self) -> str:
        return self._inner.fingerprint()
