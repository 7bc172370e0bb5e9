"""What the first rows of a table show of its columns. Every format is judged here, so all give one result."""

import contextlib
import itertools
import math
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.tables import cells, keys
from peakmeans.sources.tables.parts import Part, TableBatch, is_number, is_text, value_type
from peakmeans.sources.tables.vectors import commonest_length

#: Reads some columns of the part that has this number, from its first row on.
Scan = Callable[[int, Sequence[str]], Generator[TableBatch]]
Role = Literal["key", "number", "text", "other"]

DATE = r"^\d{4}-\d\d(-\d\d([ T]\d\d:\d\d.*)?)?$|^\d\d?[./]\d\d?[./]\d{4}( \d.*)?$|^\d\d:\d\d:\d\d"
FEW_LEVELS = 20
#: How far a text column is searched for a first value, or for a blank among digits.
SEARCHED_ROWS = 2**20
#: A key that only its values gave away is checked on about so many rows, from all over the table, so many at a time.
CHECKED_ROWS, WINDOW_ROWS = 2**24, 2**20


class Head:
    """The first rows of a table's parts.

    `of_files` says that each part is one of the user's files. `untyped` says that they are text files, where digits
    are numbers unless something speaks against it.
    """

    def __init__(self, parts: Sequence[Part], scan: Scan, *, of_files: bool = False, untyped: bool = False) -> None:
        self.parts, self._scan, self.of_files, self.untyped = parts, scan, of_files, untyped
        self._batches: list[tuple[TableBatch, set[str]]] = []
        self._commas: dict[str, bool] = {}

    def read(self, columns: Sequence[str]) -> None:
        """Fetch the first rows of all the columns whose role will be asked for, at one go."""
        room = keys.HEAD_ROWS
        for number, part in enumerate(self.parts if columns else ()):
            own = {name for name, count in Counter(name for name, _ in part.fields).items() if count == 1} & set(
                columns
            )
            for batch in self._first_rows(number, [name for name in columns if name in own], room):
                self._batches.append((batch, own))
            if (room := room - part.n_rows) <= 0:
                return

    def role(self, name: str, has_levels: bool) -> Role:
        """`has_levels` says that text may be a category, which a few flawed numbers such as "3+" then are."""
        values = self._first_values(name)
        if keys.RESERVED.search(name):
            return "key"
        if is_number(values.type):
            return "key" if self._is_numeric_key(name, values) else "number"
        if is_text(values.type) or pa.types.is_null(values.type):
            return self._role_of_text(name, values.cast(cells.TEXT), has_levels)
        is_timeline = pa.types.is_temporal(values.type) and len(values) >= keys.FEWEST_ROWS and keys.is_distinct(values)
        return "key" if is_timeline or keys.IDENTIFIER.search(name) else "other"

    def holds_numbers(self, name: str) -> bool:
        """Whether the first rows are numbers, flawed or not, or are all missing."""
        filled = cells.present(self._first_values(name)).drop_null()
        return cells.as_numbers(filled) is not None or cells.looks_numeric(filled)

    def has_decimal_comma(self, name: str) -> bool:
        """A text file has one decimal mark for all its columns. In any other table, each text column has its own."""
        if name not in self._commas:
            values = pa.nulls(0) if self.untyped else self._first_values(name)
            self._commas[name] = is_text(values.type) and cells.has_decimal_comma(cells.present(values).drop_null())
        return self._commas[name]

    def only_begins_as_key(self, name: str) -> bool:
        """Whether later rows show a measurement in a column whose first rows pass for a key, as sorted ones may."""
        first = self._first_values(name)
        n_rows = sum(part.n_rows for part in self.parts)
        if keys.IDENTIFIER.search(name) or n_rows <= len(first) or (numbers := self._numbers(name, first)) is None:
            return False
        if not keys.is_numeric_key(name, numbers) or (is_text(first.type) and keys.is_code(cells.present(first))):
            return False
        as_key = checked = 0
        for window in self._windows(name, math.ceil(n_rows / CHECKED_ROWS)):
            if window is None:
                return False
            if keys.has_fractions(window):
                return True
            as_key += len(window) * keys.is_numeric_key(name, pa.array(window))
            checked += len(window)
        return 2 * as_key < checked and (self.untyped or is_number(first.type))

    def check_numbers(self, name: str) -> None:
        """Raise now for a flaw in the first rows, and not once a pass is under way."""
        for batch, own in self._batches:
            if name in own:
                batch.numbers(name, self.has_decimal_comma(name))

    def identifies_rows(self, columns: Sequence[str]) -> bool:
        """Whether one of these is distinct over the first rows of the first two parts and the last."""
        numbers = {0, 1, len(self.parts) - 1}
        batches = [batch for number in numbers for batch in self._first_rows(number, columns, keys.HEAD_ROWS)]
        joined = (_joined([batch.column(name) for batch in batches]) for name in columns)
        return any(not pa.types.is_nested(values.type) and keys.is_distinct(values) for values in joined)

    def vector_length(self, name: str, table: str) -> int:
        for batch in self.whole(name):
            if length := commonest_length(batch.column(name)):
                return length
        raise InputError(f"Column {name!r} of {table} holds no vector: every row is null or empty.")

    def whole(self, name: str, step: int = 1) -> Iterator[TableBatch]:
        """One column of every part that has it, for a question that the first rows leave open.

        With a `step`, of parts that far apart, which end with the last.
        """
        for number in range((len(self.parts) - 1) % step, len(self.parts), step):
            if sum(own == name for own, _ in self.parts[number].fields) == 1:
                yield from self._scan(number, [name])

    def _windows(self, name: str, step: int) -> Iterator[NDArray | None]:
        """A column's finite values in long runs, or None on meeting something that is no number."""
        held: list[NDArray] = []
        n_held = 0
        for batch in self.whole(name, step):
            if (numbers := self._numbers(name, _joined([batch.column(name)]))) is None:
                yield None
                return
            held.append(keys.finite(numbers))
            if (n_held := n_held + len(held[-1])) >= WINDOW_ROWS:
                yield np.concatenate(held)
                held, n_held = [], 0
        if held:
            yield np.concatenate(held)

    def _numbers(self, name: str, values: pa.Array) -> pa.Array | None:
        if is_number(values.type):
            return values
        if not is_text(values.type) and not pa.types.is_null(values.type):
            return None
        in_file = any(batch.implied.decimal_comma for batch, _ in self._batches)
        return cells.as_numbers(values, in_file or self.has_decimal_comma(name))

    def _first_values(self, name: str) -> pa.Array:
        return _joined([batch.column(name) for batch, own in self._batches if name in own])

    def _first_rows(self, number: int, columns: Sequence[str], room: int) -> Iterator[TableBatch]:
        if not columns:
            return
        with contextlib.closing(self._scan(number, columns)) as batches:
            room = min(room, self.parts[number].n_rows)
            for batch in batches:
                yield batch.cut(0, room)
                if (room := room - len(batch.data)) <= 0:
                    return

    def _searched(self, name: str) -> Iterator[pa.Array]:
        """A text file has been parsed already, so all of it can be searched."""
        n_rows = 0
        for batch in self.whole(name):
            yield _joined([batch.column(name)]).cast(cells.TEXT)
            if (n_rows := n_rows + len(batch.data)) >= SEARCHED_ROWS and not self.untyped:
                return

    def _is_numeric_key(self, name: str, numbers: pa.Array) -> bool:
        values = keys.finite(numbers)
        if not keys.is_numeric_key(name, numbers) and not self._counts_each_file(values):
            return False
        if len(values) <= 2 or not np.isin(values, (0, 1)).all():
            return True
        # Either a one-hot column, such as state_ID, or an identifier by which the rows are sorted.
        found: set[float] = set()
        for batch in self.whole(name):
            own = batch.column(name)
            if (own := cells.as_numbers(own) if is_text(own.type) else _joined([own])) is None:
                return True
            if not (found := found | set(np.unique(keys.finite(own)).tolist())) <= {0, 1}:
                return True
        return 0 not in found

    def _counts_each_file(self, values: NDArray) -> bool:
        """Whether the values are a row counter that starts anew in every file."""
        if not self.of_files or not len(values) > self.parts[0].n_rows >= keys.FEWEST_ROWS:
            return False
        lengths = (min(part.n_rows, len(values)) for part in self.parts)
        rows = itertools.islice(itertools.chain.from_iterable(map(range, lengths)), len(values))
        return values[0] in (0, 1) and np.array_equal(values, values[0] + np.fromiter(rows, np.int64))

    def _role_of_text(self, name: str, text: pa.Array, has_levels: bool) -> Role:
        is_identifier = keys.IDENTIFIER.search(name)
        if not len(filled := cells.present(text).drop_null()):
            later = (found for own in self._searched(name) if len(found := cells.present(own).drop_null()))
            if is_identifier or not len(filled := next(later, filled)[: keys.HEAD_ROWS]):
                return "key" if is_identifier else "other" if self.untyped else "text"
            text = pa.concat_arrays([text, filled])
        if keys.is_code(filled):
            return "key"
        numbers = self._numbers(name, text)
        if numbers is not None:
            if self._is_numeric_key(name, numbers):
                return "key"
            if self.untyped or (not is_identifier and self._measures(name, text)):
                return "number"
        elif keys.is_named_like_key(name):
            if is_identifier or (len(text) >= keys.FEWEST_ROWS and keys.is_distinct(text, keys.NEARLY_ALL)):
                return "key"
        elif cells.looks_numeric(filled) and (self.untyped or self._measures(name, text)):
            are_levels = has_levels and len(filled.unique()) <= min(FEW_LEVELS, len(filled) / 2)
            return "text" if are_levels else "number"
        if is_identifier or keys.is_short_and_distinct(text):
            return "key"
        return "other" if cells.matching(filled, DATE) == len(filled) else "text"

    def _measures(self, name: str, head: pa.Array) -> bool:
        """A fraction or a blank shows that digits in a text column are numbers that some reader gave up on."""
        return any(
            cells.matching(text, r"\d[.,]\d") or cells.present(text).null_count > text.null_count
            for text in itertools.chain([head], self._searched(name))
        )


def _joined(arrays: Sequence[pa.Array]) -> pa.Array:
    """Files may store one column in several types."""
    kinds = {value_type(array.type) for array in arrays} - {pa.null()}
    if len(kinds) > 1:
        kinds = {pa.float64() if all(map(is_number, kinds)) else cells.TEXT}
    kind = kinds.pop() if kinds else pa.null()
    try:
        return pa.chunked_array([array.cast(kind, safe=False) for array in arrays], kind).combine_chunks()
    except pa.ArrowException:
        return pa.nulls(0)
