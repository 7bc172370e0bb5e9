"""Parquet files, folders and globs. Every footer is read, so no file's schema is imposed on another."""

import bisect
import itertools
import os
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Protocol

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.base import LARGEST_PARTITION_BYTES, Partition, Region, Rows, Source, cells_holding
from peakmeans.sources.layout import chunked_grid, regions, spans
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location, unless_forbidden
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.keys import HEAD_ROWS
from peakmeans.sources.tables.parquet_file import RowRange, opened
from peakmeans.sources.tables.parts import Part, TableBatch, describe
from peakmeans.sources.tables.plan import TablePlan, plan_table
from peakmeans.sources.tables.rows import table_rows

BATCH_BYTES = 2**22
COLUMN_BYTES = 2**16
CONCURRENT_FOOTERS = 16


class Footer(NamedTuple):
    location: Location
    part: Part
    #: The row at which each row group begins, and last the number of rows.
    bounds: tuple[int, ...]
    #: What reads rows of such a file.
    reader: type[RowRange] = RowRange

    def rows(self, start: int, stop: int, version: str) -> RowRange:
        groups, part = overlapping(self.bounds, start, stop), self.part
        return self.reader(
            self.location, version, part.n_rows, part.implied, groups, self.bounds[groups[0]], start, stop
        )

    def scan(self, columns: Sequence[str]) -> Generator[TableBatch]:
        """For a reader that may stop early, so rows count as too big to fetch ahead."""
        yield from self.rows(0, self.part.n_rows, uuid.uuid4().hex).read(columns, HEAD_ROWS, 2**40)


class Readable(Protocol):
    """Consecutive rows of one file."""

    def read(self, columns: Sequence[str], batch_rows: int, row_bytes: int) -> Iterator[TableBatch]: ...


class ParquetPartition(Partition):
    def __init__(self, region: Region, runs: Sequence[Readable], plan: TablePlan) -> None:
        self.region, self.runs, self.plan = region, runs, plan

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        row_bytes = self.plan.width * self.plan.dtype.itemsize
        # Each column of a batch has a fixed cost, so a wide table needs bigger batches.
        batch_bytes = min(max(BATCH_BYTES, len(self.plan.features) * COLUMN_BYTES), LARGEST_PARTITION_BYTES)
        columns, batch_rows = self.plan.needed(carried), max(1, batch_bytes // row_bytes)
        stream = (batch for run in self.runs for batch in run.read(columns, batch_rows, row_bytes))
        return table_rows(self.plan, stream, self.n_rows, carried)


class ParquetSource(Source):
    def __init__(self, name: str, files: Files | None, footers: Sequence[Footer], plan: TablePlan) -> None:
        self.name, self.locations = name, files.locations if files else ()
        self._files, self._footers, self._plan, self._version = files, footers, plan, uuid.uuid4().hex
        plan.describe(self)
        self._starts = list(itertools.accumulate((footer.bounds[-1] for footer in footers), initial=0))
        self._groups = tuple(b - a for footer in footers for a, b in itertools.pairwise(footer.bounds) if b > a)
        self.grid = chunked_grid((self._groups,), plan.width, self.dtype)
        self.partitions = [self._partition(rows) for (rows,) in regions(self.grid)]

    def _partition(self, rows: slice) -> Partition:
        runs = []
        for number in overlapping(self._starts, rows.start, rows.stop):
            footer, offset = self._footers[number], self._starts[number]
            runs.append(
                footer.rows(max(rows.start - offset, 0), min(rows.stop - offset, footer.part.n_rows), self._version)
            )
        return ParquetPartition((rows,), runs, self._plan)

    def fingerprint(self) -> str:
        return self._files.fingerprint() if self._files else ""

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        """In each row group, from the first wanted row to the last: reading stops there."""
        groups, ordered = spans(self._groups), np.sort(positions)
        found = []
        for number in cells_holding((self._groups,), positions):
            first, last = np.searchsorted(ordered, [groups[number].start, groups[number].stop])
            found.append(self._partition(slice(int(ordered[first]), int(ordered[last - 1]) + 1)))
        return found


def overlapping(bounds: Sequence[int], start: int, stop: int) -> range:
    return range(bisect.bisect_right(bounds, start) - 1, bisect.bisect_left(bounds, stop))


def read_footer(location: Location, keys: dict[str, Any]) -> Footer:
    with opened(location) as file:
        lengths = (file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))
        bounds = tuple(itertools.accumulate(lengths, initial=0))
        return Footer(location, describe(location.name, bounds[-1], file.schema_arrow, keys), bounds)


def _folders_above(files: Files) -> list[Location]:
    """Those that could be the top of a table, which a partition's folder cannot."""
    folders = {file.path.rpartition("/")[0]: file for file in files.each()}
    folders |= {os.path.realpath(path).replace(os.sep, "/"): file for path, file in folders.items() if file.is_local}
    found = {}
    for folder, file in folders.items():
        # A URL's scheme is no folder.
        while folder and not folder.endswith(":/") and folder not in found:
            found[folder] = file
            folder = folder.rpartition("/")[0]
    return [found[folder].at(folder) for folder in sorted(found) if "=" not in folder.rpartition("/")[2]]


def _refuse_versioned_table(folder: Location) -> None:
    """Only such a table's log knows which of its files and rows are current."""
    fs, metadata, kind = folder.fs, (folder / "metadata").path, None
    with folder.reading(), unless_forbidden():
        if fs.exists((folder / "_delta_log").path):
            kind, way = "a Delta", "deltalake.DeltaTable(path).to_pyarrow_dataset()"
        elif fs.exists((folder / ".hoodie").path):
            kind, way = "a Hudi", "a pyarrow dataset or table of its current rows"
        elif fs.exists(metadata) and any(".metadata.json" in name for name in fs.ls(metadata, detail=False)):
            kind, way = "an Iceberg", "a pyarrow dataset or table of its current rows, such as table.scan().to_arrow()"
    if kind:
        raise InputError(
            f"{folder.name} is {kind} table, whose files also hold deleted rows. "
            f"In Python, pass {way}. Otherwise export it to plain Parquet."
        )


def open_parquet(files: Files, options: Options) -> Source:
    given = files.given
    with ThreadPoolExecutor(1 if given.is_local else CONCURRENT_FOOTERS) as pool:
        # Files that are named one by one may be those that the table's log lists.
        list(pool.map(_refuse_versioned_table, _folders_above(files.only(files.details.keys() - files.named))))
        footers = list(pool.map(read_footer, files.each(), files.partition_keys()))
    return source_of(files, footers, options)


def source_of(files: Files, footers: Sequence[Footer], options: Options) -> Source:
    name, footers = files.given.name, [footer for footer in footers if footer.part.n_rows]
    head = Head([footer.part for footer in footers], lambda n, columns: footers[n].scan(columns), of_files=True)
    return ParquetSource(name, files, footers, plan_table(name, head, options))
