"""What the writers of labels share, whatever the format."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.base import Region, Source
from peakmeans.sources.coordinates import CLUSTER_DIM, taken_dimension
from peakmeans.sources.layout import extent, free_grid, regions

if TYPE_CHECKING:
    import pyarrow as pa

    from peakmeans.outputs.labeller import Labeller, Results
    from peakmeans.sources.storage.location import Location

FORMAT_KEY = "peakmeans_labels"
FORMAT_VERSION = 1
ROW_DIM = "row"


@dataclass(frozen=True)
class Labelled:
    """Consecutive rows' results, with a row for each in every field, and their carried columns."""

    results: Results
    carried: pa.Table | None = None

    def __len__(self) -> int:
        return len(next(iter(self.results.values())))

    def cut(self, piece: slice) -> Labelled:
        results = {name: values[piece] for name, values in self.results.items()}
        return Labelled(results, None if self.carried is None else self.carried[piece])


class Writer(ABC):
    """One format. It is made on the client and pickled to workers, so it must not keep the source.

    It makes a file or a folder at `stage`. `scratch` is a folder that workers share, which is removed afterwards.
    The labeller is there for its `fields` and their `layout`.
    """

    #: The fields that go in files of their own, each at `companion(stage, field)`.
    companions: Sequence[str] = ()

    def __init__(self, stage: Location, scratch: Location, source: Source, labeller: Labeller) -> None:
        self.stage, self.scratch, self.labeller = stage, scratch, labeller

    @abstractmethod
    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        """On a worker: write one partition, whose rows come in C order, with the same effect however often."""

    def final_tasks(self) -> Iterable[Callable[[], None]]:
        """Tasks for the workers, once every partition is written."""
        return ()

    @abstractmethod
    def finish(self, source: Source) -> None:
        """On the client, last."""


class Columns:
    """The results as a table: the carried columns, those that say where each row lies, and the fields."""

    def __init__(self, source: Source, fields: Iterable[str], *, shuffled: bool = False) -> None:
        self.axes = _axes(source, shuffled)
        self.names = output_names([*source.carried_names, *self.axes], fields)

    def tables(self, region: Region, stream: Iterable[Labelled]) -> Iterator[pa.Table]:
        start = 0
        for rows in stream:
            columns = [] if rows.carried is None else rows.carried.columns
            if self.axes:
                indices = np.unravel_index(np.arange(start, start + len(rows)), extent(region))
                for labels, index, axis in zip(self.axes.values(), indices, region, strict=True):
                    columns.append(index + axis.start if labels is None else labels[axis][index])
            start += len(rows)
            yield to_arrow({**dict(zip(self.names, columns, strict=True)), **rows.results})


def _axes(source: Source, shuffled: bool) -> dict[str, Any]:
    """Columns that say where each row came from, if its order cannot: coordinates, or None for positions."""
    if source.coordinates:
        frame = source.coordinates.frame
        labels = {dim: frame[dim].values if dim in frame.coords else None for dim in source.coordinates.dims}
        return {str(dim): v.astype(str) if v is not None and v.dtype == object else v for dim, v in labels.items()}
    return dict.fromkeys(row_dims(source)) if len(source.shape) > 1 or (shuffled and not source.carried_names) else {}


def row_dims(source: Source) -> tuple[str, ...]:
    if source.coordinates:
        return source.coordinates.dims
    return (ROW_DIM,) if len(source.shape) == 1 else tuple(f"dim_{n}" for n in range(len(source.shape)))


def slabs(region: Region, most_rows: int) -> list[Region]:
    """The region as boxes of at most so many rows, which follow each other in C order."""
    return [
        tuple(slice(by.start + axis.start, by.start + axis.stop) for axis, by in zip(box, region, strict=True))
        for box in regions(free_grid(extent(region), most_rows))
    ]


def boxes(region: Region, stream: Iterable[Labelled], most_rows: int) -> Iterator[tuple[Region, Labelled]]:
    return recut(stream, slabs(region, most_rows))


def recut(stream: Iterable[Labelled], consecutive: Iterable[Region]) -> Iterator[tuple[Region, Labelled]]:
    """The same rows, cut into boxes that follow each other in C order."""
    source, rest = iter(stream), None
    for box in consecutive:
        taken, length = [], math.prod(extent(box))
        while length:
            rows = rest or next(source)
            taken.append(rows.cut(slice(0, length)))
            rest = rows.cut(slice(length, None)) if len(rows) > length else None
            length -= len(taken[-1])
        yield box, taken[0] if len(taken) == 1 else _join(taken)


def _join(taken: list[Labelled]) -> Labelled:
    results = {name: np.concatenate([rows.results[name] for rows in taken]) for name in taken[0].results}
    if taken[0].carried is None:
        return Labelled(results)
    import pyarrow as pa

    return Labelled(results, pa.concat_tables(rows.carried for rows in taken))


def output_names(inputs: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """An input column called "label", say, is written as "input_label"."""
    names, reserved = list(inputs), set(reserved)
    for place, name in enumerate(names):
        if name in reserved:
            while name in reserved or name in names:
                name = f"input_{name}"
            names[place] = name
    return names


def reserved_names(labeller: Labeller) -> list[str]:
    """In a format of arrays."""
    return [*labeller.fields, CLUSTER_DIM, *labeller.last_dims]


def output_coordinates(source: Source, labeller: Labeller) -> tuple[Any, dict[str, Any]]:
    """An xarray Dataset of the coordinates to write, and the attributes that tie a variable to them."""
    import xarray as xr

    if source.coordinates is None:
        return xr.Dataset(), {}
    for dim in labeller.last_dims.keys() & source.coordinates.dims:
        raise taken_dimension(dim)
    # The input's codecs may be of another format.
    frame = source.coordinates.frame.drop_encoding()
    frame = frame.reset_index([dim for dim in frame.dims if dim in frame.xindexes and frame.xindexes.is_multi(dim)])
    frame = frame.rename({name: f"input_{name}" for name in frame.coords if name in reserved_names(labeller)})
    big = {name: coord.variable.chunk("auto") for name, coord in frame.coords.items() if coord.ndim > 1}
    others = " ".join(str(name) for name in frame.coords if name not in frame.dims)
    return frame.assign_coords(big), source.coordinates.attrs | ({"coordinates": others} if others else {})


def plain_dtype(field: pa.Field, format: str) -> Any:
    """For a carried column in a format of arrays. Dates, decimals and the like are kept as text."""
    import pyarrow as pa

    kind = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if any(test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)):
        return kind.to_pandas_dtype()
    if pa.types.is_nested(kind):
        raise InputError(f"Column {field.name!r} holds {field.type}, which {format} cannot. Write Parquet.")
    return str


def with_carried(rows: Labelled, names: Sequence[str], format: str) -> Labelled:
    """The carried columns as further fields of these names, in their `plain_dtype`."""
    if rows.carried is None:
        return rows
    results = dict(rows.results)
    for name, field, column in zip(names, rows.carried.schema, rows.carried.columns, strict=True):
        dtype = plain_dtype(field, format)
        if hasattr(field.type, "index_type"):
            column = column.cast(field.type.value_type)
        if np.dtype(dtype).kind in "biu" and column.null_count:
            raise InputError(
                f"Column {field.name!r} has nulls, which {format}'s {field.type} cannot hold. Write Parquet."
            )
        results[name] = (column.cast("string").fill_null("") if dtype is str else column).to_numpy()
    return Labelled(results)


def to_arrow(results: Mapping[str, Any]) -> pa.Table:
    import pyarrow as pa

    return pa.table(
        {
            name: pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
            if getattr(values, "ndim", 1) == 2
            else values
            for name, values in results.items()
        }
    )


def from_arrow(table: pa.Table) -> dict[str, NDArray]:
    results = {}
    for name, chunked in zip(table.column_names, table.columns, strict=True):
        column = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
        tail = (column.type.list_size,) if hasattr(column.type, "list_size") else ()
        results[name] = (column.flatten() if tail else column).to_numpy(zero_copy_only=False).reshape(-1, *tail)
    return results
