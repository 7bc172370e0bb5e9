"""Deciding which columns of a table are features, and which are carried to the output."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import sentinels
from peakmeans.sources.base import Source, working_dtype
from peakmeans.sources.options import ELEMENT, Naming, Options, Selection, listed
from peakmeans.sources.tables.cells import exact_type
from peakmeans.sources.tables.head import Head, Role
from peakmeans.sources.tables.keys import IDENTIFIER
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

ORIGIN = ("file", "row")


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
    #: The carried columns that a later table's names alone would not show.
    keep: tuple[str, ...]
    categories: tuple[str, ...]
    #: The names of the carried columns that give each row's file and its number there, if there are any.
    origin: tuple[str, ...] = ()
    #: The places of the features among the values that are read, if only some elements of a vector are features.
    picked: list[int] | None = None
    #: The text columns whose numbers have decimal commas, in a table that is no text file.
    decimal_commas: tuple[str, ...] = ()

    @property
    def n_stored(self) -> int:
        return sum(width or 1 for width in self.features.values())

    @property
    def width(self) -> int:
        """The number of values in a row, by which partitions are sized."""
        return self.n_stored or len(self.categories)

    def needed(self, carried: bool) -> list[str]:
        weights = [] if self.weights is None else [self.weights]
        names = [*self.features, *weights, *self.categories, *(self.carried.names if carried else [])]
        return [name for name in dict.fromkeys(names) if name not in self.origin]

    def labels(self) -> list[str]:
        """Of the values that are read."""
        return [
            name if width is None else f"{name}[{index}]"
            for name, width in self.features.items()
            for index in range(width or 1)
        ]

    def describe(self, source: Source) -> None:
        source.tabular, source.dtype = True, self.dtype
        source.carried_names, source.ignored_names = tuple(self.carried.names), self.ignored
        source.carried_schema, source.categorical_names = self.carried, self.categories
        labels, width = self.labels(), None
        if self.picked is not None:
            labels, width = [labels[place] for place in self.picked], len(labels)
        source.selection = Selection(len(labels), self.naming, tuple(labels), width=width, keep=self.keep)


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
            field = pa.unify_schemas(schemas, promote_options="permissive").field(0)
        except pa.ArrowException:
            found = " but ".join(f"{kind} in {part}" for kind, part in kinds.items())
            raise InputError(f"Column {column!r} is {found}. Store it with one type.") from None
        if kinds and all(map(pa.types.is_dictionary, kinds)):
            # Wide indices, since the parts' categories together may be more than any one part's can count.
            return field.with_type(pa.dictionary(pa.int32(), field.type, all(kind.ordered for kind in kinds)))
        return field


def plan_table(name: str, head: Head, options: Options, naming: Naming = "names") -> TablePlan:
    """The parts of `head` are those that have rows."""
    options.refuse(f"{name}, which is a table", "variable", "feature_dim")
    if not (parts := head.parts):
        raise InputError(f"Found {name} with 0 sample(s) while a minimum of 1 is required: it has no rows.")
    columns, known = Columns(name, parts), options.remembered
    options = options.for_table(columns.types, naming)
    is_stored = all(UNNAMED_INDEX not in part.implied.ranges for part in parts)
    if not is_stored and all(UNNAMED_INDEX not in part.labels for part in parts):
        # Row numbers from zero identify nothing.
        del columns.types[UNNAMED_INDEX]
    origin = tuple(_unused(word, columns) for word in ORIGIN) if len(parts) > 1 and head.of_files else ()
    keep = [column for column in map(str, options.keep or ()) if column not in origin]
    weights = [] if options.weights is None else [options.weights]
    named = _named_columns(columns, options)
    levels = [] if isinstance(options.categories, bool) else list(map(str, options.categories))
    roles = _roles(columns, head, options, {*(named or ()), *weights, *levels})

    if named is None:
        labels = {*keep, *(label for part in parts for label in part.labels)}
        doubtful = [column for column, role in roles.items() if role == "key" and column not in labels]
        roles.update(dict.fromkeys(filter(head.only_begins_as_key, doubtful), "number"))

    keys = [column for column, role in roles.items() if role == "key"]
    carried = list(dict.fromkeys([*keys, *keep]))
    categories = _categories(columns, options, roles, levels, {*carried, *weights})
    if options.categories is True and options.columns is None:
        # Numbered categories are carried, and are categories as well.
        taken = {*keep, *weights, *categories, *(named or ())}
        categories += [c for c in dict.fromkeys(parts[0].categories) if c not in taken and not IDENTIFIER.search(c)]
    if named is None:
        features = _default_features(columns, roles, {*carried, *weights, *categories}, required=not categories)
    else:
        features = _named_features(columns, options, named, categories)
    if not features and not categories:
        raise InputError(f"{name} has no column to cluster. Choose some with `columns`.")
    columns.require([*features, *weights, *carried, *categories])
    _check_types(columns, head, roles, [*features, *weights], categories)
    for column in weights:
        columns.check(column, lambda kind: not is_vector(kind))

    if origin and head.identifies_rows([column for column in carried if column not in parts[0].implied.keys]):
        origin = ()
    fields = [_carried_field(columns, head, column) for column in carried]
    kinds = {kind for column in features for kind in columns.types[column]}
    vectors, used = set(columns.having(is_vector)), {*features, *weights, *carried, *categories}
    found = [column for column in keys if column not in parts[0].labels and not IDENTIFIER.search(column)]
    plan = TablePlan(
        features={column: head.vector_length(column, name) if column in vectors else None for column in features},
        dtype=np.result_type(np.float32, *{working_dtype(stored_dtype(kind)) for kind in kinds}),
        weights=options.weights,
        carried=pa.schema([*fields, *zip(origin, (pa.string(), pa.int64()), strict=False)]),
        ignored=tuple(column for column in columns.types if column not in used),
        missing=sentinels(options.nodata),
        naming=naming,
        keep=tuple(dict.fromkeys([*keep, *found])),
        categories=tuple(categories),
        origin=origin,
        decimal_commas=tuple(
            c for c in columns.having(is_text) if c in (*features, *weights) and head.has_decimal_comma(c)
        ),
    )
    # A model of whole vectors must not take the first elements of longer ones.
    elements = options.columns or (options.expected if known and known.width and known.naming == "names" else None)
    return _with_elements(plan, list(map(str, elements or ())), name) if vectors & set(features) else plan


def _unused(name: str, columns: Columns) -> str:
    return _unused(f"source_{name}", columns) if name in columns.types else name


def _named_columns(columns: Columns, options: Options) -> list[str] | None:
    """Those that the user or a model names. A vector's elements are known as "name[0]", "name[1]" and so on."""
    if (names := options.expected if options.columns is None else options.columns) is None:
        return None
    vectors = set(columns.having(is_vector))
    whole = ((name, ELEMENT.sub("", name)) for name in map(str, names))
    is_given = options.columns is not None
    return list(
        dict.fromkeys(
            name if name in columns.types or (is_given and vector not in vectors) else vector for name, vector in whole
        )
    )


def _roles(columns: Columns, head: Head, options: Options, named: set[str]) -> dict[str, Role]:
    """What each column is by default. Values never make a key of one that is named for another use."""
    labels = {label for part in head.parts for label in part.labels}
    periods = {period for part in head.parts for period in part.periods}
    roles: dict[str, Role] = {}
    judged = []
    for column, kinds in columns.types.items():
        is_identifier = bool(IDENTIFIER.search(column))
        if column in labels:
            roles[column] = "key"
        elif column in periods or not any(is_number(k) or is_text(k) or pa.types.is_temporal(k) for k in kinds):
            roles[column] = "key" if is_identifier else "other"
        elif column in named and not is_identifier and all(map(is_number, kinds)):
            roles[column] = "number"
        else:
            roles[column] = "other"
            judged.append(column)
    head.read(judged)
    for column in judged:
        role, kinds = head.role(column, options.categories is not False), columns.types[column]
        if role == "key" and not IDENTIFIER.search(column) and (column in named or len(columns.types) == 1):
            role = "number" if head.holds_numbers(column) else "text"
        elif role != "key" and any(map(pa.types.is_floating if head.untyped else is_number, kinds)):
            # The other files' numbers must not be dropped for one file's text.
            role = "number"
        elif role == "number" and all(map(pa.types.is_dictionary, kinds)):
            role = "text"
        roles[column] = role
    return roles


def _categories(
    columns: Columns, options: Options, roles: dict[str, Role], named: list[str], taken: set[str]
) -> list[str]:
    if options.categories is False:
        return []
    texts = [column for column in columns.having(is_text) if roles[column] != "number"]
    if options.columns is not None:
        named = named + [column for column in map(str, options.columns) if column in texts]
    elif options.categories is True:
        taken = {*taken, *(options.expected or ())}
        named = [column for column, role in roles.items() if role == "text" and column not in taken]
    return list(dict.fromkeys(named))


def _named_features(columns: Columns, options: Options, named: list[str], categories: list[str]) -> list[str]:
    """In the model's order, if they are the model's."""
    if options.columns is None:
        return named
    given = [column for column in named if column not in categories]
    expected = _named_columns(columns, replace(options, columns=None)) or []
    return expected if set(given) == set(expected) else given


def _check_types(
    columns: Columns, head: Head, roles: dict[str, Role], numeric: list[str], categories: list[str]
) -> None:
    vectors, texts = set(columns.having(is_vector)), set(columns.having(is_text))
    for column in numeric:
        if column in vectors:
            columns.check(column, is_vector)
        elif column in texts and (roles[column] == "number" or head.holds_numbers(column)):
            columns.check(column, lambda kind: is_number(kind) or is_text(kind))
            head.check_numbers(column)
        else:
            columns.check(column, is_number)
    for column in categories:
        if nested := next(filter(pa.types.is_nested, columns.types[column]), None):
            raise InputError(f"Column {column!r} of {columns.name} holds {nested}, which cannot be a category.")


def _carried_field(columns: Columns, head: Head, column: str) -> pa.Field:
    if head.untyped and any(map(is_text, columns.types[column])) and column not in head.parts[0].implied.keys:
        return pa.field(column, exact_type(batch.column(column) for batch in head.whole(column)))
    return columns.common_field(column)


def _with_elements(plan: TablePlan, names: list[str], table: str) -> TablePlan:
    """Narrowed to the elements of vectors that are named one by one."""
    places = {label: place for place, label in enumerate(plan.labels())}
    picked = []
    for name in (name for name in names if name not in plan.categories):
        for label in [f"{name}[{i}]" for i in range(plan.features.get(name) or 0)] or [name]:
            if label not in places:
                raise InputError(f"{table} has no {label!r}. Its features are {listed(list(places))}.")
            picked.append(places[label])
    is_whole = all(name in plan.features or name in plan.categories for name in names)
    return plan if is_whole or picked == list(places.values()) else replace(plan, picked=picked)


def _default_features(columns: Columns, roles: dict[str, Role], taken: set[str], required: bool) -> list[str]:
    numbers = [column for column, role in roles.items() if role == "number" and column not in taken]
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
            "keys, row counters and the index count only when named in `columns`."
            + (" If that is one line's cells run together, pass `separator=`." if len(columns.types) == 1 else "")
        )
    return numbers or vectors
