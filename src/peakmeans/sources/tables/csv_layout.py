"""What the first lines of a text file say about the rest: delimiter, header and decimal mark."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from peakmeans.errors import InputError
from peakmeans.sources.options import Options, Selection
from peakmeans.sources.tables.cells import MAYBE_THOUSANDS, MISSING, decimal_marks
from peakmeans.sources.tables.parts import UNNAMED_INDEX

# The comma is last because it loses ties: with decimal commas, it too splits every line alike.
DELIMITERS = "\t;|,"
#: As a delimiter, it stands for any run of spaces and tabs.
SPACES = " "
SPELT_DELIMITERS = {"\\t": "\t", "tab": "\t", "space": SPACES, "\\s+": SPACES}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", re.ASCII)
SPACED_CELL = re.compile(rb'(?:"[^"]*")+|\S+')
MARKUP = re.compile(r"""\s*(\{\s*["']|\[\s*[\[{]|<[?!]?\w[^,;\t]*[>=])""")
SAMPLE_ROWS = 2000
#: How many rows show what a column holds, at most and at least.
TYPICAL_ROWS, FEWEST_TYPICAL_ROWS = 100, 5

Line = tuple[int, list[str]]
Body = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Layout:
    delimiter: str
    names: tuple[str, ...]
    #: The lines before the first row of data.
    skip: int
    decimal_comma: bool
    named: bool
    #: Spaces beside the delimiters are for the eye, and no part of the cells.
    padded: bool


def find_layout(head: str, name: str, options: Options) -> Layout:
    if options.header not in (None, True, False):
        raise InputError(f"`header=` takes True or False, not {options.header!r}.")
    if options.separator is None and MARKUP.match(head):
        raise InputError(f"{name} is JSON or markup, which is no known format of table. Save it as CSV or Parquet.")
    known = options.remembered or Selection()
    delimiter, lines = _find_delimiter(head, options.separator, known.separator)
    if not lines:
        raise InputError(f"{name} is empty.")
    width, agreeing = _usual_width(lines)
    width = width if agreeing else 1
    lines = [(end, _uncommented(cells, width)) for end, cells in lines[:TYPICAL_ROWS]] + lines[TYPICAL_ROWS:]
    titles = list(itertools.takewhile(lambda line: _is_title(line[1], width), lines))
    if not (lines := lines[len(titles) :]):
        raise InputError(f"{name} has no header line that names each of its {width} columns. Check `separator=`.")
    end, first = lines[0]
    body = [cells for _, cells in lines[1:] if len(cells) == len(first)]
    where = f"Line {end} of {name}"
    # A header that lacks a cell may lie above a line that looks like data.
    short = titles[-1][1] if titles and len(titles[-1][1]) == width - 1 and options.header is not False else None
    is_data = any(map(NUMBER.fullmatch, first)) or not _names_numbers(first, body)
    if short and is_data and (whole := _completed(short, [first, *body[:TYPICAL_ROWS]])):
        end, first, body, named = titles[-1][0], whole, [first, *body], True
    elif (named := _given_header(first, body, options.header, known)) is None:  # type: ignore[assignment]
        named = _is_header(first, body, where)
        if not named and not all(cells[0].startswith("#") for _, cells in titles):
            raise InputError(
                f"Line {titles[-1][0]} of {name} does not name the {width} columns that the lines below it have. "
                "Make it a full header, and check `separator=` and the decimal mark. If it is a title above a table "
                "with no header, pass `header=False`."
            )
    if named and len(body) > 2 and (word := _second_header(body[0], body[1:])):
        raise InputError(
            f"Line {end} of {name} is followed by a second header row or a row of units, with {word!r} above numbers. "
            "Keep one row of names, and remove the other."
        )
    if named and not all(first[1:]) and len(body) > 2 and any(map(NUMBER.fullmatch, body[0])) and _is_series(body):
        raise InputError(f"{where} is followed by a second header row. Keep one row of names, and remove the other.")
    names = [cell if named and cell else f"column_{number + 1}" for number, cell in enumerate(first)]
    if named and not first[0] and any(cells[0] for cells in body):
        names[0] = UNNAMED_INDEX
    if repeated := [column for column, count in Counter(names).items() if count > 1]:
        raise InputError(f"{where} names several columns {repeated[0]!r}. Rename them, or pass `header=False`.")
    rows = body if named else [first, *body]
    skip = end if named else titles[-1][0] if titles else 0
    # The last line is the least likely to be a title.
    line = head.rstrip().rpartition("\n")[2].rpartition("\r")[2]
    padded = line.count(f"{delimiter} ") + line.count(f" {delimiter}") >= max(width - 1, 1)
    return Layout(delimiter, tuple(names), skip, _has_decimal_comma(rows, delimiter, name), named, padded)


def single_spaced(block: bytes | bytearray) -> bytes | bytearray:
    """With one space between cells, and none at the ends of lines."""
    if not block.startswith(b" ") and not any(run in block for run in (b"  ", b"\t", b"\n ", b" \n", b"\r")):
        return block
    split = SPACED_CELL.findall if b'"' in block else bytes.split
    return b"\n".join([b" ".join(split(line)) for line in bytes(block).splitlines()]) + b"\n"


def _find_delimiter(head: str, given: str | None, remembered: str | None) -> tuple[str, list[Line]]:
    if given is not None:
        delimiter = SPELT_DELIMITERS.get(given, given) if isinstance(given, str) else ""
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise InputError(f"`separator=` takes one ASCII character that is no quote or line break, not {given!r}.")
        return delimiter, _split(head, delimiter)
    if remembered is not None:
        delimiter, lines = _find_delimiter(head, remembered, None)
        if _usual_width(lines)[1] > 0.9 * len(lines):
            return delimiter, lines
    splits = {delimiter: _split(head, delimiter) for delimiter in DELIMITERS if delimiter in head} or {
        ",": _split(head, ",")
    }
    delimiter = max(splits, key=lambda delimiter: _usual_width(splits[delimiter])[1])
    # Prose has spaces too, so they count only where they bring more numbers to light.
    lines, spaced = splits[delimiter], _split(head, SPACES, TYPICAL_ROWS)
    own, other = (_usual_width(split[:TYPICAL_ROWS])[1] for split in (lines, spaced))
    gain = _count_numbers(spaced) - _count_numbers(lines[:TYPICAL_ROWS])
    if other >= max(0.9 * len(spaced) - 2, len(spaced) / 2) and (
        (gain > 0 and other >= own) or (gain == 0 < _count_numbers(spaced) and other > 2 * own)
    ):
        return SPACES, _split(head, SPACES)
    return delimiter, lines


def _split(head: str, delimiter: str, most: int = SAMPLE_ROWS) -> list[Line]:
    """The rows that are not blank, each with the number of its last line."""
    text = single_spaced(head.encode() + b"\n").decode() if delimiter == SPACES else head
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    try:
        return list(itertools.islice((row for row in rows if any(row[1])), most))
    except csv.Error:  # a wrong delimiter can make one endless cell
        return []


def _count_numbers(lines: Sequence[Line]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for _, cells in lines for cell in cells)


def _usual_width(lines: Sequence[Line]) -> tuple[int, int]:
    """The commonest number of cells, and how many lines have it, or 0 if that is one cell."""
    widths = Counter(len(cells) for _, cells in lines)
    width = max(widths, key=lambda width: (widths[width], width), default=1)
    return width, widths[width] if width > 1 else 0


def _uncommented(cells: list[str], width: int) -> list[str]:
    """NumPy writes "# " before a header."""
    if cells[0] == "#" and len(cells) == width + 1:
        return cells[1:]
    is_name = cells[0].startswith("# ") and " " not in cells[0][2:] and len(cells) == width
    return [cells[0][2:], *cells[1:]] if is_name else cells


def _is_title(cells: Sequence[str], width: int) -> bool:
    if any(map(NUMBER.fullmatch, cells[:1])):
        return False
    return len(cells) != width or (width > 1 and not any(cells[1:]))


def _completed(short: list[str], body: Body) -> list[str] | None:
    """A header with the cell that it lacks: R gives the row names none, and rows may end in a delimiter."""
    if short[-1] and not any(cells[-1] for cells in body):
        return [*short, ""]
    names = [cells[0] for cells in body]
    are_counted = len(short) > 1 and names == [str(number + 1) for number in range(len(names))]
    are_words = len(set(names)) == len(names) > 1 and not any(map(NUMBER.fullmatch, names))
    return ["", *short] if (are_counted or are_words) and not short[0].startswith("#") else None


def _is_word(cell: str) -> bool:
    return not NUMBER.fullmatch(cell) and cell.lower() not in MISSING and cell.lower().lstrip("+-") != "inf"


def _numeric_columns(body: Body) -> list[int]:
    columns = enumerate(zip(*body[:TYPICAL_ROWS], strict=True))
    return [i for i, cells in columns if sum(map(_is_word, cells)) < sum(bool(NUMBER.fullmatch(c)) for c in cells)]


def _names_numbers(first: Sequence[str], body: Body) -> bool:
    """Whether a word stands above a column of numbers."""
    return any(_is_word(first[i]) for i in _numeric_columns(body))


def _given_header(first: Sequence[str], body: Body, given: bool | None, known: Selection) -> bool | None:
    """What a model remembers holds for files like the one it was fitted on."""
    if given is not None or known.header is None:
        return given
    applies = set(known.keys) <= set(first) if known.header else not _names_numbers(first, body)
    return known.header if applies else None


def _is_header(first: Sequence[str], body: Body, where: str) -> bool:
    numbers = {i: _value(cell) for i, cell in enumerate(first) if NUMBER.fullmatch(cell)}
    if not numbers or _names_numbers(first, body):
        return True
    # pandas numbers the columns of an array from 0.
    if len(numbers) > 1 and [first[i] for i in numbers] == [str(number) for number in range(len(numbers))]:
        if all(cell.isdecimal() or not NUMBER.fullmatch(cell) for cells in body for cell in cells) and len(numbers) < 3:
            raise _ambiguous(where)
        return True
    words = [i for i, cell in enumerate(first) if _is_word(cell)]
    if any(first[i] == cells[i] for cells in body for i in words):
        return False
    # Years and wavelengths are in order, mostly in even steps, and unlike the numbers below them.
    steps = {b - a for a, b in itertools.pairwise(numbers.values())}
    is_ordered = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    are_whole = all(first[i].isdecimal() for i in numbers)
    are_years = are_whole and all(1800 <= value <= 2200 for value in numbers.values())
    is_even = are_whole and is_ordered and len(steps) == 1 and (len(numbers) > 2 or are_years)
    stand_out = len(body) >= FEWEST_TYPICAL_ROWS and all(
        _stands_out(first[i], [cells[i] for cells in body[:TYPICAL_ROWS]]) for i in numbers
    )
    if stand_out and is_ordered and (is_even or are_years or len(numbers) > 4):
        return True
    if (is_even and min(steps) > 0) or (words and (stand_out or (are_years and is_ordered))):
        raise _ambiguous(where)
    return False


def _value(number: str) -> float:
    return float(number.replace(",", "."))


def _stands_out(number: str, below: Sequence[str]) -> bool:
    """Far from the numbers below, or whole where they are not."""
    if not (cells := list(filter(NUMBER.fullmatch, below))):
        return False
    low, high = min(map(_value, cells)), max(map(_value, cells))
    is_whole_alone = number.isdecimal() and sum(cell.lstrip("-").isdecimal() for cell in cells) < len(cells) / 4
    return is_whole_alone or not 2 * low - high <= _value(number) <= 2 * high - low


def _second_header(second: Sequence[str], body: Body) -> str | None:
    """One of the words that this row has where the rows below it have only numbers."""
    if len(second) > 1 and set(second) == {"-"}:
        return "-"
    numeric = [i for i in _numeric_columns(body) if not any(_is_word(cells[i]) for cells in body[:TYPICAL_ROWS])]
    words = [second[i] for i in numeric if _is_word(second[i])]
    return words[0] if words and not any(NUMBER.fullmatch(second[i]) for i in numeric) else None


def _is_series(body: Body) -> bool:
    """Whether the first of these rows is surely a header, such as one of years."""
    try:
        return not _names_numbers(body[0], body[1:]) and _is_header(body[0], body[1:], "")
    except InputError:
        return False


def _ambiguous(where: str) -> InputError:
    return InputError(f"{where} could be a header or a row of data. Pass `header=True` or `header=False`.")


def _has_decimal_comma(rows: Body, delimiter: str, name: str) -> bool:
    if delimiter != ";" and not any("," in "".join(cells) for cells in rows):
        return False
    numbers = [cell for cells in rows for cell in cells if NUMBER.fullmatch(cell)]
    sure = decimal_marks(numbers)
    # Semicolons come from places where a point may group thousands.
    if not sure and delimiter == ";" and (doubtful := next(filter(MAYBE_THOUSANDS.fullmatch, numbers), None)):
        raise InputError(
            f"In {name}, {doubtful!r} could be a fraction or a number of thousands. "
            "Save the file with commas between the cells, decimal points and no thousands separators."
        )
    return sure[","] > sure["."]
