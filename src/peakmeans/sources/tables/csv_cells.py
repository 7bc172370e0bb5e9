"""Typing the text of a CSV column, with a tally that stops a column of numbers passing for text."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from peakmeans.errors import InputError
from peakmeans.sources.tables.csv_layout import Layout

MISSING = pa.array(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "?"])
TRUTHS = pa.array(["false", "true"])
CURRENCY = r"(\p{Sc}|[A-Z]{3}\s)"
# Numbers as spreadsheets show them: grouped, with a currency or unit, or with an accountant's minus.
DRESSED_NUMBER = (
    rf"^['(<>+\-−–]?\s*{CURRENCY}?[\s\x{{a0}}]*[+\-−]?"
    r"(\d{1,3}([.,'’\s\x{a0}\x{202f}]\d{2,3})*[.,'’\s\x{a0}\x{202f}]\d{3}|\d+|[.,]\d+)([.,]\d*)?([eE][+\-−]?\d+)?"
    r"([\s\x{a0}\x{202f}]*(%|\p{Sc}|-)|[\s\x{a0}]\S{1,3})?\)?$"
)
FEW_WORDS = 3
PROBE_CELLS = 64
TEXT = pa.string()


@dataclass
class Column:
    """One column of one file, converted a batch at a time."""

    name: str
    file: str
    layout: Layout
    #: It goes to the output, so its values must survive as they are.
    carried: bool
    identifier: bool
    kinds: set[pa.DataType] = field(default_factory=set)
    n_values: int = 0
    n_numbers: int = 0
    words: set[str] = field(default_factory=set)
    #: The first cell that is not a number, and its row.
    offender: tuple[int, str] | None = None

    def convert(self, cells: pa.Array, first_row: int) -> pa.Array:
        converted = self._exact(cells) if self.carried else None
        if converted is None:
            converted = self._typed(cells, first_row)
        if converted.null_count == len(converted):
            return pa.nulls(len(converted))
        self.kinds.add(converted.type)
        return converted

    def kind(self, may_be_feature: bool) -> pa.DataType:
        """The type of the whole column."""
        if len(self.kinds) < 2 and TEXT not in self.kinds:
            return next(iter(self.kinds), pa.null())
        if self.kinds == {pa.int64(), pa.float64()}:
            return pa.float64()
        mostly_numbers = 2 * self.n_numbers >= self.n_values or len(self.words) <= FEW_WORDS
        if may_be_feature and self.offender and self.n_numbers and mostly_numbers:
            row, cell = self.offender
            mark = "comma" if self.layout.decimal_comma else "point"
            raise InputError(
                f"Column {self.name!r} of {self.file} looks numeric, but data row {row + 1} holds {cell!r}. "
                f"Write plain numbers with a decimal {mark} and no thousands separator, currency or unit, "
                "and leave missing ones empty; or leave the column out with `columns`."
            )
        return TEXT

    def _exact(self, cells: pa.Array) -> pa.Array | None:
        """Integers if that loses nothing, as it would for "007". None leaves it to the usual rules."""
        cells = pc.utf8_trim_whitespace(cells)
        with contextlib.suppress(pa.ArrowInvalid):
            cells[:PROBE_CELLS].cast(pa.int64())
            integers = cells.cast(pa.int64())
            return integers if integers.cast(TEXT).equals(cells) else cells
        return cells if self.identifier else None

    def _typed(self, cells: pa.Array, first_row: int) -> pa.Array:
        if (numbers := self._numbers(cells)) is not None:
            return numbers
        trimmed = pc.utf8_trim_whitespace(cells)
        lowered = pc.utf8_lower(trimmed)
        present = pc.if_else(pc.is_in(lowered, MISSING), None, trimmed)
        if (numbers := self._numbers(present)) is not None:
            return numbers
        self._tally(present, first_row)
        truths = pc.index_in(lowered, TRUTHS)
        return truths.cast(pa.bool_()) if truths.null_count == present.null_count else cells

    def _numbers(self, cells: pa.Array) -> pa.Array | None:
        try:
            # Arrow composes a message for every bad cell, so text is better found out from a few.
            self._with_point(cells[:PROBE_CELLS]).cast(pa.float64())
            numbers = self._with_point(cells).cast(pa.float64())
        except pa.ArrowInvalid:
            return None
        self.n_values += len(numbers) - numbers.null_count
        self.n_numbers += len(numbers) - numbers.null_count
        return numbers

    def _with_point(self, cells: pa.Array) -> pa.Array:
        if not self.layout.decimal_comma:
            return cells
        # Beside decimal commas a point groups thousands, and must not parse as a fraction.
        return pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".")

    def _tally(self, cells: pa.Array, first_row: int) -> None:
        plain = pc.match_substring_regex(
            self._with_point(cells), r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)$", ignore_case=True
        )
        numeric = pc.or_(plain, pc.match_substring_regex(cells, DRESSED_NUMBER))
        self.n_values += len(cells) - cells.null_count
        self.n_numbers += numeric.true_count
        if len(self.words) <= FEW_WORDS:
            self.words.update(cells.filter(pc.invert(numeric)).unique()[: FEW_WORDS + 1].to_pylist())
        if self.offender is None and (row := pc.index(plain, False).as_py()) >= 0:
            self.offender = first_row + row, cells[row].as_py()
