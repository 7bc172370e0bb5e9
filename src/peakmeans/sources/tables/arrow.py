"""Tables in memory: Arrow's, pandas' and any other that speaks Arrow's stream protocol."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import Naming, Options
from peakmeans.sources.tables.parts import describe
from peakmeans.sources.tables.plan import IDENTIFIER, TablePlan, plan_table
from peakmeans.sources.tables.rows import RowBuffer, TableBatch, batches_of, commonest_length, first_length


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

    def width_of(column: str) -> int:
        return first_length([commonest_length(table[column])], column, name)

    plan = plan_table(name, [part] if len(table) else [], options, width_of, naming)
    return HeldTableSource(name, plan, batches_of(table, name, part.implied), len(table))


def open_frame(frame: Any, options: Options) -> Source:
    options = options.for_table(list(map(str, frame.columns)), naming := naming_of(frame))
    return open_table(frame_to_arrow(frame, options), options, "the frame", naming)


def naming_of(frame: Any) -> Naming:
    return "names" if any(isinstance(column, str) for column in frame.columns) else "numbers"


def frame_to_arrow(frame: Any, options: Options) -> pa.Table:
    """Columns that will not be used are left empty, so that they cost nothing and may hold anything."""
    frame = frame.set_axis([str(column) for column in frame.columns], axis="columns")
    if frame.columns.has_duplicates:
        raise InputError(f"The frame has several columns named {frame.columns[frame.columns.duplicated()][0]!r}.")
    unused = []
    chosen = options.columns or options.expected
    if chosen and (options.columns or options.categories is not True):
        categories = () if isinstance(options.categories, bool) else options.categories
        names = {*map(str, chosen), *map(str, categories), *map(str, options.keep or ()), options.weights}
        names |= {str(name).rpartition("[")[0] for name in chosen}
        unused = [column for column in frame.columns if column not in names and not IDENTIFIER.search(column)]
        frame = frame.drop(columns=unused)
    sparse = {column: kind.subtype for column, kind in frame.dtypes.items() if hasattr(kind, "fill_value")}
    if sparse:
        frame = frame.assign(**{column: frame[column].sparse.to_dense() for column in sparse})
    try:
        table = pa.Table.from_pandas(frame, nthreads=1)
    except pa.ArrowException as error:
        cause = "; ".join(map(str, reversed(error.args)))
        raise InputError(f"{cause}. Give that column one real type, or choose others with `columns`.") from None
    blank = pa.nulls(len(frame))
    columns, names_in_order = [*table.columns, *[blank] * len(unused)], [*table.column_names, *unused]
    return pa.table(columns, names=names_in_order, metadata=table.schema.metadata)
