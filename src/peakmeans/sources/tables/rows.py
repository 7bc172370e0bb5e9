"""From Arrow columns to rows of features."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.base import Rows
from peakmeans.sources.layout import piece_rows, pieces, spans
from peakmeans.sources.tables.parts import Implied, is_blank, is_vector
from peakmeans.sources.tables.plan import TablePlan

INT64_DIGITS = 18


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


def batches_of(table: pa.Table, part: str, implied: Implied) -> Iterator[TableBatch]:
    start = 0
    for data in table.to_batches():
        yield TableBatch(data, part, start, implied)
        start += len(data)


def table_rows(plan: TablePlan, batches: Iterable[TableBatch], n_rows: int, carried: bool) -> Iterator[Rows]:
    """Cut by `n_rows` alone, so that the pieces are the same however the batches come."""
    stream = (batch for batch in batches if len(batch.data))
    batch = None
    for piece in pieces(n_rows, piece_rows(plan.width, plan.dtype, converted=True)):
        buffer = RowBuffer(plan, piece.stop - piece.start, carried)
        while room := buffer.room:
            if batch is None and (batch := next(stream, None)) is None:
                raise InputError("The table has lost rows since it was opened. Open it again.")
            length = len(batch.data)
            buffer.add(batch if length <= room else batch.cut(0, room))
            batch = None if length <= room else batch.cut(room, length)
        yield buffer.rows()


class RowBuffer:
    def __init__(self, plan: TablePlan, n_rows: int, carried: bool) -> None:
        self._plan, self._filled = plan, 0
        # Each column is then one straight copy, and the engine's kernel transposes faster than NumPy.
        by_row = any(plan.features.values())
        self._values = np.empty((n_rows, plan.n_features), plan.dtype, order="C" if by_row else "F")
        self._places = spans(width or 1 for width in plan.features.values())
        self._weights = None if plan.weights is None else np.empty(n_rows)
        self._carried: list[pa.RecordBatch] | None = [] if carried and len(plan.carried) else None
        self._categories: list[pa.RecordBatch] = []

    @property
    def room(self) -> int:
        return len(self._values) - self._filled

    def add(self, batch: TableBatch) -> None:
        plan, rows = self._plan, slice(self._filled, self._filled + len(batch.data))
        for (name, width), place in zip(plan.features.items(), self._places, strict=True):
            if width is None:
                self._values[rows, place.start] = _numbers(batch.column(name), plan.missing)
            else:
                _copy_vectors(batch, name, plan.missing, self._values[rows, place])
        if self._weights is not None and plan.weights is not None:
            self._weights[rows] = _numbers(batch.column(plan.weights), ())
        if self._carried is not None:
            columns = [batch.column(field.name).cast(field.type) for field in plan.carried]
            self._carried.append(pa.record_batch(columns, schema=plan.carried))
        if plan.categories:
            self._categories.append(pa.record_batch({name: _levels(batch.column(name)) for name in plan.categories}))
        self._filled = rows.stop

    def rows(self) -> Rows:
        carried = None if self._carried is None else pa.Table.from_batches(self._carried)
        categories = pa.Table.from_batches(self._categories) if self._categories else None
        return Rows(self._values, self._weights, carried, disposable=True, categories=categories)


def commonest_length(vectors: pa.Array | pa.ChunkedArray) -> int:
    """0 where there is no vector. The commonest, so that an odd first row is the one to be blamed."""
    import pyarrow.compute as pc

    if not is_vector(vectors.type):
        return 0
    counts = np.bincount(pc.list_value_length(vectors).drop_null().to_numpy(), minlength=1)
    counts[0] = 0
    return int(counts.argmax())


def first_length(lengths: Iterable[int], column: str, table: str) -> int:
    for length in lengths:
        if length:
            return length
    raise InputError(f"Column {column!r} of {table} holds no vector: every row is null or empty.")


def _levels(column: pa.Array) -> pa.Array:
    """As text, so that 7, 7.0 and "7" are one level. Empty text and NaN are missing, as they are in a CSV file."""
    import pyarrow.compute as pc

    if pa.types.is_dictionary(column.type):
        return _levels(column.dictionary).take(column.indices)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = column.cast(pa.string())
    empty = pc.equal(text, "")
    return pc.if_else(empty, None, text) if empty.true_count else text


def _numbers(column: pa.Array, missing: tuple[float, ...]) -> NDArray:
    """Arrow's casts of decimals and booleans cost as much as reading them, so NumPy takes the usual cases."""
    kind = column.type
    if pa.types.is_decimal128(kind) and kind.precision <= INT64_DIGITS and kind.scale >= 0:
        # The low half of each number is all of it.
        values = np.frombuffer(column.buffers()[1], np.int64)[2 * column.offset :: 2][: len(column)] / 10**kind.scale
        if column.null_count:
            values[column.is_null().to_numpy(zero_copy_only=False)] = np.nan
    elif pa.types.is_boolean(kind) and not column.null_count:
        bits = np.unpackbits(
            np.frombuffer(column.buffers()[1], np.uint8)[column.offset // 8 :],
            count=column.offset % 8 + len(column),
            bitorder="little",
        )
        values = bits[column.offset % 8 :]
    else:
        plain = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        values = (column if plain else column.cast(pa.float64(), safe=False)).to_numpy(zero_copy_only=False)
    for sentinel in missing:
        with np.errstate(over="ignore"):
            values = np.where(values == sentinel, np.nan, values)
    return values


def _copy_vectors(batch: TableBatch, name: str, missing: tuple[float, ...], out: NDArray) -> None:
    vectors, width = batch.column(name), out.shape[1]
    if is_blank(vectors.type):
        out[:] = np.nan
        return
    # A null's length is NaN, which is neither more nor less.
    lengths = vectors.value_lengths().to_numpy(zero_copy_only=False)
    if (ragged := np.flatnonzero((lengths < width) | (lengths > width))).size:
        raise InputError(
            f"Row {batch.start + ragged[0]} (counting from 0) of {batch.part} has {int(lengths[ragged[0]])} "
            f"values in {name!r}, where other rows have {width}. Give it that length, or make it null."
        )
    # `flatten` respects slicing, and leaves out the null rows.
    values = _numbers(vectors.flatten(), missing).reshape(-1, width)
    if vectors.null_count:
        absent = np.isnan(lengths)
        out[absent] = np.nan
        out[~absent] = values
    else:
        out[:] = values
