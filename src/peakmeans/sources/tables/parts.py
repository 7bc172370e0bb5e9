"""The files or frames that make up a table, and the columns that they imply without storing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

UNNAMED_INDEX = "__index_level_0__"


@dataclass(frozen=True)
class Implied:
    """Partition keys, which are in the folders' names, and a range index, which is in pandas' metadata."""

    keys: Mapping[str, int | str | None] = field(default_factory=dict)
    ranges: Mapping[str, range] = field(default_factory=dict)

    def column(self, name: str, start: int, length: int) -> pa.Array:
        if name in self.keys:
            return pa.repeat(self.keys[name], length)
        rows = self.ranges[name][start : start + length]
        return pa.array(np.arange(rows.start, rows.stop, rows.step, dtype=np.int64))


@dataclass(frozen=True)
class Part:
    name: str
    n_rows: int
    #: Stored and implied columns. A name stands twice where the file has it twice.
    fields: tuple[tuple[str, pa.DataType], ...]
    #: The index, the partition keys and numbered categories.
    labels: tuple[str, ...] = ()
    implied: Implied = field(default_factory=Implied)


def describe(name: str, n_rows: int, schema: pa.Schema, keys: Mapping[str, Any] | None = None) -> Part:
    keys = keys or {}
    # pandas and Dask give a partition key back as a category, and a category's number measures nothing.
    categories = [f.name for f in schema if pa.types.is_dictionary(f.type) and is_number(f.type)]
    labels, ranges = [*keys, *categories], {}
    for index in (schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, str):
            labels.append(index)
            continue
        rows = range(index["start"], index["stop"], index["step"])
        index_name = UNNAMED_INDEX if index["name"] is None else str(index["name"])
        # A writer that splits a frame into files leaves the whole frame's range in each.
        if len(rows) == n_rows:
            ranges[index_name] = rows
            if index_name != UNNAMED_INDEX or rows != range(n_rows):
                labels.append(index_name)
    stored = dict.fromkeys(schema.names)
    implied = {
        **{key: pa.scalar(value).type for key, value in keys.items()},
        **dict.fromkeys(ranges, pa.int64()),
    }
    fields = (
        *zip(schema.names, schema.types, strict=True),
        *(f for f in implied.items() if f[0] not in stored),
    )
    return Part(name, n_rows, fields, tuple(labels), Implied(keys, ranges))


def value_type(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def is_number(kind: pa.DataType) -> bool:
    """Booleans count, as 0 and 1, because one-hot columns are stored so."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(value_type(kind)) for test in tests)


def is_vector(kind: pa.DataType) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests) and is_number(kind.value_type)


def is_text(kind: pa.DataType) -> bool:
    tests = (pa.types.is_string, pa.types.is_large_string, pa.types.is_string_view)
    return any(test(value_type(kind)) for test in tests)


def is_blank(kind: pa.DataType) -> bool:
    """The type that a writer gives a column with no value in it."""
    return pa.types.is_null(kind)


def stored_dtype(kind: pa.DataType) -> np.dtype:
    kind = kind.value_type if is_vector(kind) else value_type(kind)
    return np.dtype(np.float64 if pa.types.is_decimal(kind) else kind.to_pandas_dtype())
