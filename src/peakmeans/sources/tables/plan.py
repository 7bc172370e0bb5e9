"""Deciding which columns of a table are features, and which are carried to the output."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import sentinels
from peakmeans.sources.base import Source, working_dtype
from peakmeans.sources.options import ELEMENT, Naming, Options, Selection, listed
from peakmeans.sources.tables.parts import (
    UNNAMED_INDEX,
    Part,
    is_blank,
    is_number,
    is_text,
    is_vector,
    stored_dtype,
    value_type,
)

IDENTIFIER = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z\d](Id|ID)$|^Unnamed: 0$|^__.*index.*__$")


@dataclass(frozen=True)
class TablePlan:
    #: Each feature column's vector length, or None for a column of numbers.
    features: dict[str, int | None]
    dtype: np.dtype
    weights: str | None
    carried: pa.Schema
    ignored: tuple[str, ...]
    missing: tuple[float, ...]
    naming: Naming
    #: The carried columns that were asked for.
    keep: tuple[str, ...]
    categories: tuple[str, ...]

    @property
    def n_features(self) -> int:
        return sum(width or 1 for width in self.features.values())

    @property
    def width(self) -> int:
        """The number of values in a row, by which partitions are sized."""
        return self.n_features or len(self.categories)

    def needed(self, carried: bool) -> list[str]:
        weights = [] if self.weights is None else [self.weights]
        names = [*self.features, *weights, *self.categories, *(self.carried.names if carried else [])]
        return list(dict.fromkeys(names))

    def describe(self, source: Source) -> None:
        source.tabular, source.dtype = True, self.dtype
        source.carried_names, source.ignored_names = tuple(self.carried.names), self.ignored
        source.carried_schema, source.categorical_names = self.carried, self.categories
        labels = tuple(
            name if width is None else f"{name}[{index}]"
            for name, width in self.features.items()
            for index in range(width or 1)
        )
        source.selection = Selection(len(labels), self.naming, labels, keep=self.keep)


class Columns:
    """Every column of any part, with each type that it has and the first part that has it so."""

    def __init__(self, name: str, parts: Sequence[Part]) -> None:
        self.name = name
        # Thousands of files have only a few schemas among them.
        self._schemas: dict[tuple[tuple[str, pa.DataType], ...], str] = {}
        for part in parts:
            self._schemas.setdefault(part.fields, part.name)
        self.types: dict[str, dict[pa.DataType, str]] = {}
        for fields, first in self._schemas.items():
            for column, kind in fields:
                kinds = self.types.setdefault(column, {})
                if not is_blank(kind):
                    kinds.setdefault(kind, first)

    def having(self, test: Callable[[pa.DataType], bool]) -> list[str]:
        return [column for column, kinds in self.types.items() if any(map(test, kinds))]

    def require(self, columns: Sequence[str]) -> None:
        for column in columns:
            if column not in self.types:
                raise InputError(f"{self.name} has no column {column!r}. It has {listed(list(self.types))}.")
        for fields, part in self._schemas.items():
            counts = Counter(name for name, _ in fields)
            for column in columns:
                if not counts[column]:
                    raise InputError(
                        f"{part} has no column {column!r}, which other parts of {self.name} have. "
                        "Add it there, or move that part away."
                    )
                if counts[column] > 1:
                    raise InputError(f"{part} has {counts[column]} columns named {column!r}. Rename them.")

    def check(self, column: str, test: Callable[[pa.DataType], bool]) -> None:
        if not self.types[column]:
            raise InputError(f"Column {column!r} of {self.name} is empty. Choose others with `columns`.")
        for kind, part in self.types[column].items():
            if not test(kind):
                raise InputError(
                    f"Column {column!r} of {part} holds {kind}, not numbers. "
                    "Convert it, or choose the features with `columns`."
                )

    def common_field(self, column: str) -> pa.Field:
        kinds = self.types[column]
        schemas = [pa.schema([(column, value_type(kind))]) for kind in kinds or [pa.string()]]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except pa.ArrowException:
            found = " but ".join(f"{kind} in {part}" for kind, part in kinds.items())
            raise InputError(f"Column {column!r} is {found}. Store it with one type.") from None


def plan_table(
    name: str, parts: Sequence[Part], options: Options, width_of: Callable[[str], int], naming: Naming = "names"
) -> TablePlan:
    """`parts` are those that have rows. `width_of` looks up the vectors' length in a column of lists."""
    options.refuse(f"{name}, which is a table", "variable", "feature_dim")
    if not parts:
        raise InputError(f"Found {name} with 0 sample(s) while a minimum of 1 is required: it has no rows.")
    columns = Columns(name, parts)
    options = options.for_table(columns.types, naming)
    labels = {label for part in parts for label in part.labels}
    if all(UNNAMED_INDEX not in part.labels for part in parts):
        # Row numbers from zero identify nothing.
        implied = any(UNNAMED_INDEX in part.implied.ranges for part in parts)
        if implied:
            del columns.types[UNNAMED_INDEX]
    identifiers = [column for column in columns.types if column in labels or IDENTIFIER.search(column)]
    carried = list(dict.fromkeys([*identifiers, *map(str, options.keep or ())]))
    weights = [] if options.weights is None else [options.weights]
    categories = _categories(columns, options, {*carried, *weights})
    features = _named_features(columns, options, categories)
    if features is None:
        features = _default_features(columns, {*carried, *weights, *categories}, required=not categories)
    if not features and not categories:
        raise InputError(f"{name} has no column to cluster. Choose some with `columns`.")
    columns.require([*features, *weights, *carried, *categories])

    vectors = set(columns.having(is_vector))
    for column in features:
        columns.check(column, is_vector if column in vectors else is_number)
    for column in weights:
        columns.check(column, is_number)
    for column in categories:
        if nested := next(filter(pa.types.is_nested, columns.types[column]), None):
            raise InputError(f"Column {column!r} of {name} holds {nested}, which cannot be a category.")
    kinds = {kind for column in features for kind in columns.types[column]}
    used = {*features, *weights, *carried, *categories}
    return TablePlan(
        features={column: width_of(column) if column in vectors else None for column in features},
        dtype=np.result_type(np.float32, *{working_dtype(stored_dtype(kind)) for kind in kinds}),
        weights=options.weights,
        carried=pa.schema([columns.common_field(column) for column in carried]),
        ignored=tuple(column for column in columns.types if column not in used),
        missing=sentinels(options.nodata),
        naming=naming,
        keep=tuple(map(str, options.keep or ())),
        categories=tuple(categories),
    )


def _categories(columns: Columns, options: Options, taken: set[str]) -> list[str]:
    if options.categories is False:
        return []
    named = [] if options.categories is True else list(map(str, options.categories))
    texts = columns.having(is_text)
    if options.columns is not None:
        named += [column for column in map(str, options.columns) if column in texts]
    elif options.categories is True:
        named += [column for column in texts if column not in {*taken, *(options.expected or ())}]
    return list(dict.fromkeys(named))


def _named_features(columns: Columns, options: Options, categories: list[str]) -> list[str] | None:
    """None if neither the user nor a model names them."""
    # A model knows a vector's elements as "name[0]", "name[1]" and so on.
    names = (name if name in columns.types else ELEMENT.sub("", name) for name in map(str, options.expected or ()))
    expected = list(dict.fromkeys(names))
    if options.columns is None:
        return None if options.expected is None else expected
    given = [column for column in map(str, options.columns) if column not in categories]
    return expected if set(given) == set(expected) else given


def _default_features(columns: Columns, taken: set[str], required: bool) -> list[str]:
    numbers = [column for column in columns.having(is_number) if column not in taken]
    vectors = [column for column in columns.having(is_vector) if column not in taken]
    # Lists of integers beside other numbers are tokens or keys, not embeddings.
    embeddings = set(columns.having(lambda kind: is_vector(kind) and stored_dtype(kind).kind == "f"))
    vectors = [column for column in vectors if column in embeddings] or ([] if numbers else vectors)
    if len(vectors) + bool(numbers) > 1:
        also = f" as well as the numbers {listed(numbers)}" if numbers else ""
        raise InputError(
            f"{columns.name} has vectors in {listed(vectors)}{also}. "
            f"Say which to cluster, as in columns=[{vectors[0]!r}]."
        )
    if required and not numbers and not vectors:
        raise InputError(
            f"{columns.name} has no numeric column to cluster among {listed(list(columns.types))}; "
            "identifiers, the index and partition keys count only when named in `columns`."
        )
    return numbers or vectors
