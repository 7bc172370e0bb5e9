"""From Arrow columns to rows of features."""

from collections.abc import Generator, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.base import Rows
from peakmeans.sources.layout import piece_rows, pieces, spans
from peakmeans.sources.tables.cells import present
from peakmeans.sources.tables.parts import Implied, TableBatch, is_blank, is_text
from peakmeans.sources.tables.plan import TablePlan
from peakmeans.sources.tables.vectors import elements_of, lengths_of

INT64_DIGITS = 18


def batches_of(table: pa.Table, part: str, implied: Implied, start: int = 0) -> Generator[TableBatch]:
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
        self._values = np.empty((n_rows, plan.n_stored), plan.dtype, order="C" if by_row else "F")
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
                self._values[rows, place.start] = _numbers(
                    batch.numbers(name, name in plan.decimal_commas), plan.missing
                )
            else:
                _copy_vectors(batch, name, plan.missing, self._values[rows, place])
        if self._weights is not None and plan.weights is not None:
            self._weights[rows] = _numbers(batch.numbers(plan.weights, plan.weights in plan.decimal_commas), ())
        if self._carried is not None:
            columns = [_carried(batch, field, plan.origin) for field in plan.carried]
            self._carried.append(pa.record_batch(columns, schema=plan.carried))
        if plan.categories:
            self._categories.append(pa.record_batch({name: _levels(batch.column(name)) for name in plan.categories}))
        self._filled = rows.stop

    def rows(self) -> Rows:
        carried = None if self._carried is None else pa.Table.from_batches(self._carried)
        categories = None
        if self._categories:
            names = self._plan.categories
            categories = pa.table({name: _chunked([batch[name] for batch in self._categories]) for name in names})
        values = self._values if self._plan.picked is None else self._values[:, self._plan.picked]
        return Rows(values, self._weights, carried, disposable=True, categories=categories)


def _carried(batch: TableBatch, field: pa.Field, origin: tuple[str, ...]) -> pa.Array:
    if field.name in origin:
        file, first = batch.origin
        n_rows = len(batch.data)
        return pa.repeat(file, n_rows) if field.name == origin[0] else pa.array(np.arange(first, first + n_rows))
    column = batch.column(field.name)
    if pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(column.type):
        column = column.cast(field.type.value_type).dictionary_encode()
    return (present(column) if is_text(column.type) and not is_text(field.type) else column).cast(field.type)


def _chunked(arrays: list[pa.Array]) -> pa.ChunkedArray:
    """One file may give a dictionary where the next gives plain text."""
    is_mixed = any(array.type != arrays[0].type for array in arrays)
    return pa.chunked_array([array.cast(pa.string()) for array in arrays] if is_mixed else arrays)


def _levels(column: pa.Array) -> pa.Array:
    """As text, so that 7, 7.0 and "7" are one level. Empty text and NaN are missing, as they are in a CSV file."""
    if pa.types.is_dictionary(column.type):
        levels = _levels(column.dictionary)
        # A dictionary is kept only if it is short, and its levels are still distinct and present.
        if len(levels) <= len(column) and len(levels.drop_null().unique()) == len(levels):
            return pa.DictionaryArray.from_arrays(column.indices.cast(pa.int32()), levels, safe=False)
        return levels.take(column.indices)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    text = column.cast(pa.string())
    if pc.ends_with(text, ".0").true_count:
        text = pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")
    if pa.types.is_boolean(column.type):
        # As pandas writes them to a text file.
        text = pc.utf8_capitalize(text)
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
    lengths = lengths_of(vectors)
    if (ragged := np.flatnonzero((lengths < width) | (lengths > width))).size:
        raise InputError(
            f"Row {batch.origin[1] + ragged[0]} (counting from 0) of {batch.origin[0]} has {int(lengths[ragged[0]])} "
            f"values in {name!r}, where other rows have {width}. Give it that length, or make it null."
        )
    try:
        values = _numbers(elements_of(vectors, width), missing).reshape(-1, width)
    except ValueError:
        raise InputError(f"{batch.origin[0]} has a sparse vector in {name!r} whose indices do not fit it.") from None
    if len(values) < len(out):
        absent = np.isnan(lengths)
        out[absent] = np.nan
        out[~absent] = values
    else:
        out[:] = values
