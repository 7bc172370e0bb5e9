"""Telling a key, which identifies rows, from a measurement: by a column's name and its first values."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from peakmeans.sources.tables.cells import PROBE_CELLS, as_numbers, matching, present
from peakmeans.sources.tables.parts import is_number, is_text

#: How many of a table's first rows are looked at.
HEAD_ROWS = 4096
#: In fewer rows, values are distinct or consecutive by chance.
FEWEST_ROWS = 10
LONGEST_KEY = 64
#: Real keys repeat now and then, where a row was entered twice.
NEARLY_ALL = 0.95

#: Names that libraries give an index, and that `generate` gives the true classes. These are keys whatever they hold.
RESERVED = re.compile(r"^Unnamed: 0$|^__.*index.*__$|^class_id$")
#: Names of keys even where the values repeat, as a customer's number does among orders.
IDENTIFIER = re.compile(rf"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z\d](Id|ID)$|{RESERVED.pattern}")
#: Names of keys only where the values are distinct.
KEY_LIKE = re.compile(
    r"(id|no|nr|nbr|num|number|key|code|ref|serial|identifier|#)[\W_]*\d?$|^(index|idx|row|level_0|pk|sku)$|^id(?!le|ea)",
    re.IGNORECASE,
)
ORDINARY_WORD = re.compile(
    r"(paid|valid|acid|lipid|solid|liquid|fluid|humid|rapid|hybrid|covid|roid|(^|[\W_])(bid|mid|aid|grid|kid))$",
    re.IGNORECASE,
)


def is_named_like_key(name: str) -> bool:
    return bool(IDENTIFIER.search(name) or (KEY_LIKE.search(name) and not ORDINARY_WORD.search(name)))


def is_distinct(values: pa.Array, share: float = 1.0) -> bool:
    """A null counts against it."""
    return len(values.drop_null().unique()) >= share * len(values) > 0


def is_code(cells: pa.Array) -> bool:
    """Digits that no measurement has: with a leading zero, or more of them than a float holds."""
    return matching(cells, r"^\d+$") == len(cells) and matching(cells, r"^0\d|^\d{17}") > 0


def is_short_and_distinct(cells: pa.Array) -> bool:
    return len(cells) >= FEWEST_ROWS and is_distinct(cells) and pc.max(pc.utf8_length(cells)).as_py() <= LONGEST_KEY


def finite(numbers: pa.Array) -> NDArray:
    values = numbers.cast(pa.float64(), safe=False) if pa.types.is_decimal(numbers.type) else numbers
    values = values.drop_null().to_numpy(zero_copy_only=False)
    return values[np.isfinite(values)]


def has_fractions(values: NDArray) -> bool:
    return values.dtype.kind == "f" and bool((values[:PROBE_CELLS] % 1).any() or (values % 1).any())


def is_counter(values: NDArray) -> bool:
    """Whole numbers that count rows, though the rows may since have been sorted, thinned or joined to others."""
    if len(values) < FEWEST_ROWS:
        return False
    if np.mean(np.diff(values) == 1) > 0.99:
        return True
    steps = np.diff(np.sort(values))
    return len(values) >= 2 * FEWEST_ROWS and bool(steps.all() and np.mean(steps == 1) > 0.5)


def is_numeric_key(name: str, numbers: pa.Array) -> bool:
    """A column of 0 and 1 that is named as an identifier is for the caller to rule out."""
    values = finite(numbers)
    if values.dtype.kind == "b" or has_fractions(values):
        return False
    if IDENTIFIER.search(name) or (len(values) == len(numbers) and is_counter(values)):
        return True
    return is_named_like_key(name) and len(values) > 2 and len(np.unique(values)) >= NEARLY_ALL * len(values)


def could_be_key(name: str, head: pa.Array, decimal_comma: bool = False) -> bool:
    """Whether a table that begins with these values, however few, may turn out to have them as a key."""
    if IDENTIFIER.search(name):
        return True
    if is_text(head.type):
        if is_code(present(head).drop_null()):
            return True
        head = head if (numbers := as_numbers(head, decimal_comma)) is None else numbers
    if is_number(head.type) and not pa.types.is_dictionary(head.type):
        values = finite(head)
        return not has_fractions(values) and (is_counter(values) or len(np.unique(values)) >= NEARLY_ALL * len(values))
    return (is_text(head.type) or pa.types.is_temporal(head.type)) and is_distinct(head, NEARLY_ALL)
