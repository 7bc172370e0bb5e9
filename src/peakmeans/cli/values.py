"""From the text of an option to the value that the library takes. The library checks the value."""

import contextlib
import csv
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from peakmeans.errors import InputError

MAX_RANGE = 1000


def number_or_word(text: str) -> int | float | str:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


class Position(int):
    """A feature as summaries show one that has no name. To a table it is still the text that was typed."""

    def __str__(self) -> str:
        return f"feature {int(self)}"


def name_or_position(text: str) -> int | str:
    """Tables take 2020 as the name "2020", and arrays as a position."""
    if shown := re.fullmatch(r"feature (0|[1-9][0-9]{0,17})", text):
        return Position(shown[1])
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text


def items(lists: Iterable[str] | None) -> list[str] | None:
    """Of an option that may be repeated. Each is a JSON array, or has commas, which quotes protect as in CSV."""
    return [str(item) for text in lists for item in _split(text)] if lists else None


def _split(text: str) -> list[Any]:
    with contextlib.suppress(ValueError):
        if isinstance(array := json.loads(text), list):
            return array
    return next(csv.reader([text], skipinitialspace=True)) if "," in text else [text]


def steps(text: str) -> Any:
    """The value of `prepare`: auto, income=log,zip=onehot, or a JSON object."""
    with contextlib.suppress(ValueError):
        if isinstance(given := json.loads(text), dict):
            return given
    pairs = [item.rpartition("=") for item in items([text]) or ()]
    if text != "auto" and not all(column for column, _, _ in pairs):
        raise InputError(f"--prepare takes auto, or steps by column such as income=log,zip=onehot; not {text!r}.")
    return text if text == "auto" else {column: step for column, _, step in pairs}


def row_count(text: str, option: str) -> int:
    """Such as 400, 5e6 or 10M."""
    exponents = {"k": "e3", "m": "e6", "g": "e9", "b": "e9"}
    number = number_or_word(text[:-1] + exponents.get(text[-1:].lower(), text[-1:]))
    if isinstance(number, str) or not 1 <= number < 2**63 or number % 1:
        raise InputError(f"{option} takes a number of rows, such as 400, 5e6 or 10M; not {text!r}.")
    return int(number)


def whole_numbers(text: str, option: str) -> list[int]:
    """Numbers and inclusive ranges, such as 2..6,8."""
    numbers: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*(\d{1,18})(?:(?:\.\.|-)(\d{1,18}))?\s*", part)
        span = range(int(found[1]), int(found[2] or found[1]) + 1) if found else range(0)
        if not 0 < len(span) <= MAX_RANGE:
            raise InputError(
                f"{option} takes numbers and rising ranges of up to {MAX_RANGE:,}, such as 2..6,8; not {text!r}."
            )
        numbers += span
    return numbers


def storage_options(texts: Sequence[str] | None) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for text in texts or ():
        key, equals, value = text.partition("=")
        try:
            if text.lstrip().startswith("{") or not equals:
                options |= dict(json.loads(text).items())
            else:
                # Digits stay text, since a key may be all digits.
                is_json = value.startswith("{") or value.lower() in ("true", "false")
                options[key] = json.loads(value if "{" in value else value.lower()) if is_json else value
        except ValueError, AttributeError:
            # The text is not repeated, since it may be a secret.
            raise InputError("--storage-options takes KEY=VALUE or a JSON object.") from None
    return options


def start(text: str) -> Any:
    """A start's name, with any settings after a colon: inofrep:bins=30:threshold=2."""
    from dataclasses import fields, replace

    from peakmeans.init import as_start

    name, *pairs = text.split(":")
    plain = as_start(name)
    settings = {key: number_or_word(value) for key, _, value in (pair.partition("=") for pair in pairs)}
    known = [field.name for field in fields(plain)]
    if unknown := [key for key in settings if key not in known]:
        raise InputError(f"{name} has no setting {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
    return replace(plain, **settings) if settings else name.lower()


def is_matrix(text: str) -> bool:
    """Whether the text is a JSON array or a path, rather than a name."""
    return text.startswith("[") or "/" in text or "\\" in text or "." in text.partition(":")[0]


def matrix(text: str, options: dict[str, Any]) -> Any:
    """A JSON array, or a small file in any format. One with named columns comes back as a frame."""
    import numpy as np

    from peakmeans.features.limits import MAX_CENTER_VALUES
    from peakmeans.sources import open_source

    if text.startswith("["):
        try:
            return np.array(json.loads(text), np.float64)
        except ValueError, TypeError:
            raise InputError(f"{text[:60]} is not a JSON array of rows, such as [[1,2],[3,4]].") from None
    source = open_source(text, storage_options=options)
    if source.n_rows * source.n_features > MAX_CENTER_VALUES:
        raise InputError(f"{source.name} is too large to be centres or a norm matrix.")
    values = np.concatenate([rows.values for partition in source.partitions for rows in partition.read()])
    if source.feature_names is None:
        return values
    import pandas as pd

    return pd.DataFrame(values, columns=source.feature_names)
