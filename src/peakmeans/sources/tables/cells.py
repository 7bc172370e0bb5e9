"""Numbers that are written as text: in a CSV file, or in a text column of any other table."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from peakmeans.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", "-", "?")
TRUTHS = ("false", "true")
PLAIN_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?|nan)$"
CURRENCY = r"(\p{Sc}|[A-Z]{3}\s)"
# Numbers as spreadsheets show them: grouped, with a currency or unit, or with an accountant's minus.
DRESSED_NUMBER = (
    rf"^['(<>+\-−–]?\s*{CURRENCY}?[\s\x{{a0}}]*[+\-−]?"
    r"(\d{1,3}([.,'’\s\x{a0}\x{202f}]\d{2,3})*[.,'’\s\x{a0}\x{202f}]\d{3}|\d+|[.,]\d+)([.,]\d*)?([eE][+\-−]?\d+)?"
    r"([\s\x{a0}\x{202f}]*(%|\p{Sc}|-)|[\s\x{a0}]\S{1,3})?\)?$"
)
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
FEW_WORDS = 3
PROBE_CELLS = 64
TEXT = pa.string()


def present(cells: pa.Array) -> pa.Array:
    """Trimmed, and null where a cell is blank or a word for "missing"."""
    trimmed = pc.utf8_trim_whitespace(cells.cast(TEXT))
    return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(MISSING)), None, trimmed)


def matching(cells: pa.Array, pattern: str) -> int:
    return pc.match_substring_regex(cells, pattern).true_count


def decimal_marks(numbers: Iterable[str]) -> Counter[str]:
    """How often a point, and a comma, stands where it cannot be grouping thousands."""
    return Counter(mark for cell in numbers for mark in ".," if mark in cell and not MAYBE_THOUSANDS.fullmatch(cell))


def has_decimal_comma(cells: pa.Array) -> bool:
    """Whether these cells, none of them missing, are numbers that show a comma to be their decimal mark."""
    if not pc.match_substring(cells, ",").true_count:
        return False
    return decimal_marks(cells.filter(pc.match_substring_regex(cells, r"^[+-]?\d*,\d+$")).to_pylist())[","] > 0


def as_numbers(cells: pa.Array, decimal_comma: bool = False) -> pa.Array | None:
    """As floats, with true and false as 1 and 0. None if a cell is neither a number nor missing."""
    if (numbers := _cast(_with_point(cells.cast(TEXT), decimal_comma), pa.float64())) is not None:
        return numbers
    cells = present(cells)
    if (numbers := _cast(_with_point(cells, decimal_comma), pa.float64())) is not None:
        return numbers
    truths = pc.index_in(pc.utf8_lower(cells), pa.array(TRUTHS))
    return truths.cast(pa.float64()) if truths.null_count == cells.null_count else None


def parse_numbers(cells: pa.Array, decimal_comma: bool, column: str, table: str, first_row: int) -> pa.Array:
    """Like `as_numbers`, but a cell that is no number is an error."""
    if (numbers := as_numbers(cells, decimal_comma)) is not None:
        return numbers
    cells = present(cells)
    row = max(pc.index(pc.match_substring_regex(_with_point(cells, decimal_comma), PLAIN_NUMBER), False).as_py(), 0)
    raise InputError(
        f"Column {column!r} of {table} looks numeric, but data row {first_row + row + 1} holds "
        f"{str(cells[row])[:80]!r}. Write plain numbers with a decimal {'comma' if decimal_comma else 'point'} and no "
        "thousands separator, currency or unit, and leave missing ones empty; or leave the column out with `columns`."
    )


def looks_numeric(cells: pa.Array) -> bool:
    """Whether these cells, none of them missing, are numbers with a flaw. Such a column must not pass for text."""
    words = cells.filter(pc.invert(pc.match_substring_regex(cells, f"{DRESSED_NUMBER}|{PLAIN_NUMBER}")))
    return len(words) < len(cells) and (2 * len(words) <= len(cells) or len(words.unique()) <= FEW_WORDS)


def exact_integers(cells: pa.Array) -> pa.Array | None:
    """None if that would lose something, as it would of "007"."""
    integers = _cast(cells, pa.int64())
    return integers if integers is not None and integers.cast(TEXT).equals(cells) else None


def exact_type(columns: Iterable[pa.Array]) -> pa.DataType:
    """The type in which these parts of a column keep every value as it was typed. For "1.10" that is text."""
    kinds = [pa.int64(), pa.float64(), pa.bool_()]
    is_empty = True
    for column in columns:
        cells = present(column).drop_null()
        kinds = [kind for kind in kinds if _survives(cells, kind)]
        if not kinds:
            return TEXT
        is_empty &= not len(cells)
    return TEXT if is_empty else kinds[0]


def _survives(cells: pa.Array, kind: pa.DataType) -> bool:
    if (typed := _cast(cells, kind)) is None:
        return False
    if kind == pa.float64():
        # Python writes 2.0 where Arrow writes 2, and the two turn to exponents at different sizes.
        differing = pc.not_equal(typed.cast(TEXT), pc.replace_substring_regex(cells, r"\.0$", ""))
        return all(repr(float(cell)) == cell for cell in cells.filter(differing).to_pylist())
    return typed.cast(TEXT).equals(pc.utf8_lower(cells))


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    with contextlib.suppress(pa.ArrowInvalid):
        # Arrow composes a message for every bad cell, so text is better found out from a few.
        cells[:PROBE_CELLS].cast(kind)
        return cells.cast(kind)
    return None


def _with_point(cells: pa.Array, decimal_comma: bool) -> pa.Array:
    # Beside decimal commas a point groups thousands, and must not parse as a fraction.
    return pc.replace_substring(pc.replace_substring(cells, ".", "'"), ",", ".") if decimal_comma else cells
