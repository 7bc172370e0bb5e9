"""What the first lines of a CSV file say about the rest: delimiter, header and decimal mark."""

from __future__ import annotations

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from peakmeans.errors import InputError
from peakmeans.sources.tables.parts import UNNAMED_INDEX

# The comma is last because it loses ties: with decimal commas, it too splits every line alike.
DELIMITERS = "\t;|,"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
SAMPLE_ROWS = 2000

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    #: The lines before the first row of data.
    skip: int
    decimal_comma: bool
    named: bool


def find_layout(head: str, name: str) -> Layout:
    splits = {delimiter: _split(head, delimiter) for delimiter in DELIMITERS}
    shapes = {delimiter: _usual_width(lines) for delimiter, lines in splits.items()}
    delimiter = max(DELIMITERS, key=lambda delimiter: shapes[delimiter][1])
    width, agreeing = shapes[delimiter]
    if not (lines := splits[delimiter]):
        raise InputError(f"{name} is empty.")
    width = width if agreeing else 1
    titles = list(itertools.takewhile(lambda line: _is_title(line[1], width), lines))
    if not (lines := lines[len(titles) :]):
        raise InputError(f"{name} has no header line that names each of its {width} columns.")
    (end, first), body = lines[0], [cells for _, cells in lines[1:]]
    named = _is_header(first, body, f"Line {end} of {name}")
    if not named and titles:
        raise InputError(
            f"Line {titles[-1][0]} of {name} does not name the {width} columns that the lines below it have. "
            "Make it a full header, and check the delimiter and the decimal mark."
        )
    names = [cell if named and cell else f"column_{number + 1}" for number, cell in enumerate(first)]
    if named and not first[0] and any(cells[0] for cells in body):
        names[0] = UNNAMED_INDEX
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(f"Line {end} of {name} names several columns {repeated[0]!r}. Rename them.")
    numbers = [cell for cells in (body if named else [first, *body]) for cell in cells if NUMBER.fullmatch(cell)]
    return Layout(delimiter, tuple(names), end if named else 0, _has_decimal_comma(numbers, delimiter, name), named)


def _split(head: str, delimiter: str) -> list[Line]:
    """The rows that are not blank, each with the number of its last line."""
    reader = csv.reader(io.StringIO(head, newline=None), delimiter=delimiter)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(itertools.islice((row for row in rows if any(row[1])), SAMPLE_ROWS))
    except csv.Error:  # a wrong delimiter can make one endless cell
        return []


def _usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """The commonest number of cells, and how many lines have it, or 0 if that is one cell."""
    widths = Counter(len(cells) for _, cells in lines)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] if width > 1 else 0


def _is_title(cells: Sequence[str], width: int) -> bool:
    if any(map(NUMBER.fullmatch, cells[:1])):
        return False
    return len(cells) != width or (width > 1 and not any(cells[1:]))


def _is_header(first: Sequence[str], body: Sequence[Sequence[str]], where: str) -> bool:
    numbers = [cell for cell in first if NUMBER.fullmatch(cell)]
    numeric_below = {i for cells in body[:20] for i, cell in enumerate(cells) if NUMBER.fullmatch(cell)}
    words = [i for i, cell in enumerate(first) if cell and cell.lower() not in ("nan", "na") and cell not in numbers]
    if not numbers or numeric_below.intersection(words):
        return True
    # pandas numbers the columns of an array from 0.
    if len(numbers) > 1 and numbers == [str(number) for number in range(len(numbers))]:
        if all(cell.isdecimal() or not NUMBER.fullmatch(cell) for cells in body for cell in cells) and len(numbers) < 3:
            raise _ambiguous(where)
        return True
    # Years and wavelengths come in even steps.
    steps = {int(b) - int(a) for a, b in itertools.pairwise(numbers)} if all(map(str.isdecimal, numbers)) else set()
    if words or (len(numbers) > 2 and len(steps) == 1 and min(steps) > 0):
        raise _ambiguous(where)
    return False


def _ambiguous(where: str) -> InputError:
    return InputError(f"{where} could be a header or a row of data. Give the file a header of names, not numbers.")


def _has_decimal_comma(numbers: Sequence[str], delimiter: str, name: str) -> bool:
    sure = Counter(mark for cell in numbers for mark in ".," if mark in cell and not MAYBE_THOUSANDS.fullmatch(cell))
    # Semicolons come from places where a point may group thousands.
    if not sure and delimiter == ";" and (doubtful := next(filter(MAYBE_THOUSANDS.fullmatch, numbers), None)):
        raise InputError(
            f"In {name}, {doubtful!r} could be a fraction or a number of thousands. "
            "Save the file with commas between the cells, decimal points and no thousands separators."
        )
    return sure[","] > sure["."]
