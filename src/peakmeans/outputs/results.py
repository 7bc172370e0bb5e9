"""What the writers of labels share, whatever the format."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.base import Rows

if TYPE_CHECKING:
    import pyarrow as pa

FORMAT_KEY = "peakmeans_labels"
FORMAT_VERSION = 1


def recut(stream: Iterable[Rows], lengths: Iterable[int]) -> Iterator[Rows]:
    """The same rows in pieces of other lengths."""
    source, rest = iter(stream), None
    for length in lengths:
        taken = []
        while length:
            rows = rest or next(source)
            taken.append(rows.cut(slice(0, length)))
            rest = rows.cut(slice(length, None)) if len(rows.values) > length else None
            length -= len(taken[-1].values)
        yield taken[0] if len(taken) == 1 else _join(taken)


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


def from_arrow(table: pa.Table) -> dict[str, NDArray]:
    """Lists come back flat."""
    columns = (column.combine_chunks() for column in table.columns)
    flat = (column.flatten() if hasattr(column.type, "list_size") else column for column in columns)
    return {name: column.to_numpy(zero_copy_only=False) for name, column in zip(table.column_names, flat, strict=True)}
