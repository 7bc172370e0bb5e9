"""The files or frames that make up a table, and the columns that they imply without storing."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from peakmeans.sources.tables.cells import parse_numbers

UNNAMED_INDEX = "__index_level_0__"
SPARK_VECTOR = ["type", "size", "indices", "values"]


@dataclass(frozen=True)
class Implied:
    """Partition keys, which are in the folders' names, and a range index, which is in pandas' metadata."""

    keys: Mapping[str, int | str | None] = field(default_factory=dict)
    ranges: Mapping[str, range] = field(default_factory=dict)
    #: For the parsed copy of some rows: where they come from, how many came before, and how its numbers are written.
    name: str | None = None
    first_row: int = 0
    decimal_comma: bool = False

    def column(self, name: str, start: int, length: int) -> pa.Array:
        if name in self.keys:
            return pa.repeat(self.keys[name], length)
        rows = self.ranges[name][start : start + length]
        return pa.array(np.arange(rows.start, rows.stop, rows.step, dtype=np.int64))


class TableBatch(NamedTuple):
    """Some rows of a part, and where they begin in it."""

    data: pa.RecordBatch
    part: str
    start: int
    implied: Implied

    def cut(self, start: int, stop: int) -> TableBatch:
        return TableBatch(self.data[start:stop], self.part, self.start + start, self.implied)

    def column(self, name: str) -> pa.Array:
        index = self.data.schema.get_field_index(name)
        return self.data.column(index) if index >= 0 else self.implied.column(name, self.start, len(self.data))

    @property
    def origin(self) -> tuple[str, int]:
        """The user's own file, and the number that the first of these rows has in it."""
        return self.implied.name or self.part, self.implied.first_row + self.start

    def numbers(self, name: str, decimal_comma: bool) -> pa.Array:
        """The column, parsed if it is text. It has decimal commas if the caller says so, or if its text file has."""
        column, decimal_comma = self.column(name), decimal_comma or self.implied.decimal_comma
        return parse_numbers(column, decimal_comma, name, *self.origin) if is_text(column.type) else column


@dataclass(frozen=True)
class Part:
    name: str
    n_rows: int
    #: Stored and implied columns. A name stands twice where the file has it twice.
    fields: tuple[tuple[str, pa.DataType], ...]
    #: The index, the partition keys and numbered categories.
    labels: tuple[str, ...] = ()
    implied: Implied = field(default_factory=Implied)
    #: Months, quarters and the like, which Parquet stores as integers.
    periods: tuple[str, ...] = ()
    #: The numbered categories that are neither the index nor partition keys.
    categories: tuple[str, ...] = ()


def describe(name: str, n_rows: int, schema: pa.Schema, keys: Mapping[str, Any] | None = None) -> Part:
    keys = keys or {}
    # pandas and Dask give a partition key back as a category, and a category's number measures nothing.
    categories = [f.name for f in schema if pa.types.is_dictionary(f.type) and is_number(f.type)]
    metadata = schema.pandas_metadata or {}
    # Parquet stores such categories, and periods, as plain numbers. Only pandas' metadata tells.
    numbers = {f.name for f in schema if is_number(f.type)}
    in_pandas = [column for column in metadata.get("columns", []) if column.get("field_name") in numbers]
    categories += [column["field_name"] for column in in_pandas if column["pandas_type"] == "categorical"]
    periods = tuple(column["field_name"] for column in in_pandas if str(column["numpy_type"]).startswith("period"))
    labels, ranges = [*keys, *categories], {}
    for index in metadata.get("index_columns", []):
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
    others = [*keys, *metadata.get("index_columns", [])]
    numbered = tuple(column for column in categories if column not in others)
    return Part(name, n_rows, fields, tuple(labels), Implied(keys, ranges), periods, numbered)


def value_type(kind: pa.DataType) -> pa.DataType:
    """Without its encoding. Arrow can do little with text that is stored as views, as polars stores it."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if pa.types.is_string_view(kind) else kind


def is_number(kind: pa.DataType) -> bool:
    """Booleans count, as 0 and 1, because one-hot columns are stored so."""
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(value_type(kind)) for test in tests)


def is_vector(kind: pa.DataType) -> bool:
    return (element := _element_type(kind)) is not None and is_number(element)


def _element_type(kind: pa.DataType) -> pa.DataType | None:
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.value_type
    if pa.types.is_struct(kind) and kind.names == SPARK_VECTOR:
        kind = kind.field("values").type
    lists = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    return kind.value_type if isinstance(kind, lists) and not pa.types.is_map(kind) else None


def is_text(kind: pa.DataType) -> bool:
    tests = (pa.types.is_string, pa.types.is_large_string)
    return any(test(value_type(kind)) for test in tests)


def is_blank(kind: pa.DataType) -> bool:
    """The type that a writer gives a column with no value in it."""
    return pa.types.is_null(kind)


def stored_dtype(kind: pa.DataType) -> np.dtype:
    kind = value_type(_element_type(kind) if is_vector(kind) else kind)
    return np.dtype(np.float64 if pa.types.is_decimal(kind) or is_text(kind) else kind.to_pandas_dtype())
