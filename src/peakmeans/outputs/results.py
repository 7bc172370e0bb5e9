"""What is written for each row, whatever the format."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.base import Rows
from peakmeans.sources.layout import pieces

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_KEY = "peakmeans_labels"
FORMAT_VERSION = 1
LARGEST_RESULT_BYTES = 2**24

Results = dict[str, NDArray]


@dataclass(frozen=True)
class Labeller:
    label_rows: Callable[[NDArray], Results]
    fields: tuple[str, ...]
    n_clusters: int
    dtype: np.dtype

    @property
    def most_rows(self) -> int:
        """How many rows' results may be held at once."""
        width = self.n_clusters if "membership" in self.fields else 1
        return max(1, LARGEST_RESULT_BYTES // (width * self.dtype.itemsize))

    def layout(self, field: str) -> tuple[np.dtype, tuple[int, ...]]:
        """The type and shape of one row's value."""
        dtype = np.dtype(np.int32) if field == "label" else self.dtype
        return dtype, (self.n_clusters,) if field == "membership" else ()

    def __call__(self, values: NDArray, counts: NDArray) -> Results:
        """Also adds to `counts`: the skipped rows, and then the rows of each label."""
        found = self.label_rows(values)
        if "label" in found:
            counts += np.bincount(found["label"] + 1, minlength=len(counts))
        return {field: np.asarray(found[field], self.layout(field)[0]) for field in self.fields}

    def no_counts(self) -> NDArray:
        return np.zeros(self.n_clusters + 1, np.int64)

    def bounded(self, stream: Iterable[Rows]) -> Iterator[Rows]:
        for rows in stream:
            yield from (_cut(rows, piece) for piece in pieces(len(rows.values), self.most_rows))


def recut(stream: Iterable[Rows], lengths: Iterable[int]) -> Iterator[Rows]:
    """The same rows in pieces of other lengths."""
    source, rest = iter(stream), None
    for length in lengths:
        taken = []
        while length:
            rows = rest or next(source)
            taken.append(_cut(rows, slice(0, length)))
            rest = _cut(rows, slice(length, None)) if len(rows.values) > length else None
            length -= len(taken[-1].values)
        yield taken[0] if len(taken) == 1 else _join(taken)


def _cut(rows: Rows, piece: slice) -> Rows:
    return Rows(rows.values[piece], None, None if rows.carried is None else rows.carried[piece])


def _join(taken: list[Rows]) -> Rows:
    values = np.concatenate([rows.values for rows in taken])
    if taken[0].carried is None:
        return Rows(values)
    import pyarrow as pa

    return Rows(values, None, pa.concat_tables(rows.carried for rows in taken))


def output_names(inputs: Iterable[str], reserved: Iterable[str]) -> list[str]:
    """An input column called "label", say, is written as "input_label"."""
    names, reserved = list(inputs), set(reserved)
    for place, name in enumerate(names):
        if name in reserved:
            while name in reserved or name in names:
                name = f"input_{name}"
            names[place] = name
    return names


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


def from_arrow(table: pa.Table) -> Results:
    """Lists come back flat."""
    columns = (column.combine_chunks() for column in table.columns)
    flat = (column.flatten() if hasattr(column.type, "list_size") else column for column in columns)
    return {name: column.to_numpy(zero_copy_only=False) for name, column in zip(table.column_names, flat, strict=True)}
