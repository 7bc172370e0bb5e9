"""Tables in memory: Arrow's, pandas' and any other that speaks Arrow's stream protocol."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Number
from typing import Any

import numpy as np
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import ELEMENT, Naming, Options
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.keys import HEAD_ROWS, IDENTIFIER, could_be_key
from peakmeans.sources.tables.parts import TableBatch, describe
from peakmeans.sources.tables.plan import TablePlan, plan_table
from peakmeans.sources.tables.rows import RowBuffer, batches_of


class HeldPartition(Partition):
    def __init__(self, region: Region, rows: Rows) -> None:
        self.region, self.rows, self.values = region, rows, rows.values

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        yield self.rows if carried else replace(self.rows, carried=None)

    def __reduce__(self) -> tuple[Any, ...]:
        # A slice of an Arrow table pickles all of the table.
        tables = self.rows.carried, self.rows.categories
        carried, categories = (None if table is None else table.take(np.arange(self.n_rows)) for table in tables)
        return HeldPartition, (self.region, replace(self.rows, carried=carried, categories=categories))


class HeldTableSource(Source):
    """Its columns become rows once, when it is opened."""

    in_memory = True

    def __init__(self, name: str, plan: TablePlan, batches: Iterable[TableBatch], n_rows: int) -> None:
        self.name = name
        plan.describe(self)
        buffer = RowBuffer(plan, n_rows, carried=True)
        for batch in batches:
            buffer.add(batch)
        whole = buffer.rows()
        whole = replace(whole, values=np.ascontiguousarray(whole.values))
        self.grid = free_grid([n_rows], rows_per_partition(n_rows, plan.width, self.dtype))
        self.partitions = [HeldPartition(region, whole.cut(region[0])) for region in regions(self.grid)]


def open_table(source: Any, options: Options, name: str = "the table", naming: Naming = "names") -> Source:
    table = pa.table(source)
    part = describe(name, len(table), table.schema)
    head = Head([part] if len(table) else [], lambda number, columns: batches_of(table, name, part.implied))
    plan = plan_table(name, head, options, naming)
    return HeldTableSource(name, plan, batches_of(table, name, part.implied), len(table))


def open_frame(frame: Any, options: Options) -> Source:
    return open_table(frame_to_arrow(frame, used_columns(frame, options)), options, "the frame", naming_of(frame))


def naming_of(frame: Any) -> Naming:
    return "names" if any(isinstance(column, str) for column in frame.columns) else "numbers"


def used_columns(frame: Any, options: Options) -> set[str] | None:
    """Those that the options name, if no others are features or categories."""
    options = options.for_table(list(map(str, frame.columns)), naming_of(frame))
    if not (chosen := options.columns or options.expected):
        return None
    categories = () if isinstance(options.categories, bool) else options.categories
    if options.categories is True and not options.columns:
        categories = [name for place, name in enumerate(frame.columns) if _may_be_text(frame.iloc[:, [place]])]
    names = {*map(str, [*chosen, *categories, *(options.keep or ()), options.weights])}
    return names | {ELEMENT.sub("", name) for name in names}


def _may_be_text(one_column: Any) -> bool:
    """Geometries and other objects are not, and Arrow may refuse them. A Dask frame's cells are not at hand."""
    import pandas as pd

    [kind] = one_column.dtypes
    if kind != "object" or not isinstance(one_column, pd.DataFrame):
        return isinstance(kind, pd.CategoricalDtype) or pd.api.types.is_string_dtype(kind)
    return all(
        issubclass(kind, str | Number) for kind in set(map(type, one_column.iloc[:HEAD_ROWS, 0].dropna().tolist()))
    )


def frame_to_arrow(frame: Any, used: set[str] | None, with_keys: bool = True) -> pa.Table:
    """Other columns than the used ones and possible keys are left empty: they cost nothing and may hold anything."""
    order = [str(column) for column in frame.columns]
    frame = frame.set_axis(order, axis="columns")
    if frame.columns.has_duplicates:
        raise InputError(f"The frame has several columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    others = [] if used is None else [column for column in order if column not in used]
    unused = [column for column in others if not (with_keys and _could_be_key(column, frame[column]))]
    frame = frame.drop(columns=unused) if unused else frame
    sparse = {column: kind.subtype for column, kind in frame.dtypes.items() if hasattr(kind, "fill_value")}
    if sparse:
        frame = frame.assign(**{column: frame[column].sparse.to_dense() for column in sparse})
    try:
        table = _converted(frame)
    except (pa.ArrowException, OverflowError) as error:
        cause = "; ".join(map(str, reversed(error.args)))
        raise InputError(f"{cause}. Give that column one real type, or choose others with `columns`.") from None
    blank = pa.nulls(len(frame))
    columns, names_in_order = [*table.columns, *[blank] * len(unused)], [*table.column_names, *unused]
    return pa.table(columns, names=names_in_order, metadata=table.schema.metadata)


def _converted(frame: Any) -> pa.Table:
    with contextlib.suppress(pa.ArrowException, OverflowError):
        return pa.Table.from_pandas(frame, nthreads=1)
    # pandas.read_csv leaves numbers and text side by side in a long column that has a flaw.
    mixed = [column for column, kind in frame.dtypes.items() if kind == "object" and _is_mixed(frame[column])]
    frame = frame.assign(**{column: frame[column].map(str, na_action="ignore") for column in mixed})
    return pa.Table.from_pandas(frame, nthreads=1)


def _could_be_key(name: str, column: Any) -> bool:
    try:
        head = pa.array(column.iloc[:HEAD_ROWS], from_pandas=True)
    except pa.ArrowException, TypeError, OverflowError:
        return bool(IDENTIFIER.search(name))
    return could_be_key(name, head.combine_chunks() if isinstance(head, pa.ChunkedArray) else head)


def _is_mixed(column: Any) -> bool:
    """Whether it holds text and numbers, or integers too long for Arrow."""
    from pandas.api.types import infer_dtype

    kind = infer_dtype(column, skipna=True)
    if kind == "integer":
        return column.dropna().abs().max() >= 2**63
    return kind in ("mixed", "mixed-integer") and all(isinstance(cell, str | Number) for cell in column.dropna())
