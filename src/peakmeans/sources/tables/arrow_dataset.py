"""A `pyarrow.dataset.Dataset`, such as a Delta table gives. Arrow scans it, so its schema and filter apply."""

import bisect
import itertools
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow import fs

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Source
from peakmeans.sources.internals.arrow import filtered_fragments
from peakmeans.sources.layout import chunked_grid, regions
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location, digest
from peakmeans.sources.storage.secrets import without_credentials
from peakmeans.sources.tables.arrow import open_table
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.keys import HEAD_ROWS
from peakmeans.sources.tables.parquet import CONCURRENT_FOOTERS, ParquetPartition, overlapping
from peakmeans.sources.tables.parquet_file import LARGEST_PREFETCH_BYTES
from peakmeans.sources.tables.parts import Implied, TableBatch, describe
from peakmeans.sources.tables.plan import plan_table

NAME = "the Arrow dataset"
COUNTED_ROWS = 2**13


@dataclass(frozen=True, repr=False)
class Scan:
    """Rows `start` to `stop` of those that pass the filter, in a file or in some of its row groups."""

    fragment: ds.FileFragment
    schema: pa.Schema
    filter: ds.Expression | None
    location: Location
    start: int = 0
    stop: int = 0
    #: How many rows of the dataset come before the fragment's.
    offset: int = 0
    implied: Implied = field(default_factory=Implied)

    def batches(self, columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        groups = self.fragment.row_groups if isinstance(self.fragment, ds.ParquetFileFragment) else []
        if any(group.total_byte_size > LARGEST_PREFETCH_BYTES for group in groups):
            return self._streamed([group.id for group in groups], columns, batch_rows)
        return self.fragment.to_batches(
            self.schema, columns, self.filter, batch_size=batch_rows, batch_readahead=1, use_threads=False
        )

    def _streamed(self, groups: list[int], columns: list[str], batch_rows: int) -> Iterator[pa.RecordBatch]:
        """Arrow's scanner would decode the whole of a huge row group at once."""
        # A filter does not tell which columns it needs.
        schema = self.schema if self.filter is not None else pa.schema(map(self.schema.field, columns))
        keys = ds.get_partition_keys(self.fragment.partition_expression)
        with self.fragment.open() as stream:
            file = pq.ParquetFile(stream, pre_buffer=False, buffer_size=2**16)
            stored = [name for name in schema.names if name in file.schema_arrow.names]
            for data in file.iter_batches(batch_rows, groups, stored, use_threads=False):
                arrays = [
                    (data[name] if name in stored else pa.repeat(keys.get(name), len(data))).cast(kind)
                    for name, kind in zip(schema.names, schema.types, strict=True)
                ]
                table = pa.table(arrays, schema=schema)
                yield from ds.dataset(table).to_batches(columns=columns, filter=self.filter, use_threads=False)

    def read(self, columns: Sequence[str], batch_rows: int, row_bytes: int) -> Iterator[TableBatch]:
        position = 0
        with self.location.reading():
            for data in self.batches([name for name in columns if name in self.schema.names], batch_rows):
                if position + len(data) > self.start:
                    batch = TableBatch(data, NAME, self.offset + position, self.implied)
                    yield batch.cut(max(self.start - position, 0), self.stop - position)
                position += len(data)
                if position >= self.stop:
                    return
        raise InputError(f"{self.location.name} has changed since it was opened. Open the data again.")

    def by_row_group(self) -> list[Scan]:
        """The parts that have rows. Counting reads only footers, or the columns that the filter needs."""
        with self.location.reading():
            fragments = [self.fragment]
            if isinstance(self.fragment, ds.ParquetFileFragment):
                fragments = self.fragment.split_by_row_group(self.filter, self.schema)
            scans = [replace(self, fragment=fragment) for fragment in fragments]
            return [replace(scan, stop=count) for scan in scans if (count := scan._count())]

    def _count(self) -> int:
        """Arrow's `count_rows` counts the whole file for a fragment that is only some of its row groups."""
        if self.filter is None and isinstance(self.fragment, ds.ParquetFileFragment):
            return sum(group.num_rows for group in self.fragment.row_groups)
        return sum(map(len, self.batches([], COUNTED_ROWS)))

    def partition_keys(self) -> list[str]:
        """A partition expression may also hold statistics of stored columns."""
        with self.location.reading():
            keys = ds.get_partition_keys(self.fragment.partition_expression)
            return [key for key in keys if key not in self.fragment.physical_schema.names]


class ArrowDatasetSource(Source):
    name = NAME

    def __init__(self, files: Sequence[Scan], schema: pa.Schema, options: Options) -> None:
        self._files, self.locations = files, tuple(file.location for file in files)
        with ThreadPoolExecutor(1 if files[0].location.is_local else CONCURRENT_FOOTERS) as pool:
            split = list(pool.map(Scan.by_row_group, files))
            keys = [key for own in pool.map(Scan.partition_keys, files) for key in own]
        self._scans = [scan for scans in split for scan in scans]
        self._file_numbers = [number for number, scans in enumerate(split) for _ in scans]
        lengths = tuple(scan.stop for scan in self._scans)
        self._starts = list(itertools.accumulate(lengths, initial=0))
        part = describe(NAME, self._starts[-1], schema)
        self._part = replace(part, labels=(*part.labels, *dict.fromkeys(keys)))
        # A filter leaves no way to number a file's rows.
        self._by_file = all(file.filter is None for file in files)
        self._plan = plan_table(NAME, self._head(), options)
        self._plan.describe(self)
        self.grid = chunked_grid((lengths,), self._plan.width, self.dtype)
        self.partitions = [self._partition(rows) for (rows,) in regions(self.grid)]

    def _head(self) -> Head:
        by_part = itertools.groupby(
            range(len(self._scans)), lambda number: self._by_file and self._file_numbers[number]
        )
        runs = [list(numbers) for _, numbers in by_part]

        def scan(part: int, columns: Sequence[str]) -> Generator[TableBatch]:
            for number in runs[part]:
                own = replace(self._scans[number], offset=self._starts[number], implied=self._implied(number))
                yield from own.read(columns, HEAD_ROWS, 0)

        parts = [replace(self._part, n_rows=self._starts[run[-1] + 1] - self._starts[run[0]]) for run in runs]
        return Head(parts, scan, of_files=self._by_file)

    def _implied(self, number: int) -> Implied:
        """Batches count the dataset's rows, so those before this scan's file are taken off."""
        if not self._by_file:
            return self._part.implied
        first = bisect.bisect_left(self._file_numbers, self._file_numbers[number])
        return replace(self._part.implied, name=self._scans[number].location.name, first_row=-self._starts[first])

    def _partition(self, rows: slice) -> Partition:
        scans = []
        # Row groups of one file are scanned together, so that a worker parses its footer once.
        numbers = overlapping(self._starts, rows.start, rows.stop)
        for file, together in itertools.groupby(numbers, self._file_numbers.__getitem__):
            first, *others = together
            scan, offset = self._scans[first], self._starts[first]
            if others:
                groups = [self._scans[number].fragment.row_groups[0].id for number in (first, *others)]
                scan = replace(scan, fragment=self._files[file].fragment.subset(row_group_ids=groups))
            start, stop = max(rows.start, offset), min(rows.stop, self._starts[first + len(others) + 1])
            scans.append(
                replace(scan, start=start - offset, stop=stop - offset, offset=offset, implied=self._implied(first))
            )
        return ParquetPartition((rows,), scans, self._plan)

    def fingerprint(self) -> str:
        listing = {}
        for file in self._files:
            if (filesystem := file.fragment.filesystem) is not None:
                with file.location.reading():
                    info = filesystem.get_file_info(file.fragment.path)
                listing[f"{info.path} {file.filter}"] = {"size": info.size, "mtime": info.mtime_ns}
        return digest(listing)


def open_arrow_dataset(dataset: ds.Dataset, options: Options) -> Source:
    with Location.nowhere(NAME).reading():
        fragments = list(filtered_fragments(dataset, None))
        on_file = [isinstance(fragment, ds.FileFragment) for fragment, _ in fragments]
        table = None if any(on_file) else dataset.to_table()
    if table is not None:
        return open_table(table, options, NAME)
    if not all(on_file):
        raise InputError("The Arrow dataset joins files with tables in memory. Write those tables to files too.")
    files = [Scan(fragment, dataset.schema, rows, _locate(fragment)) for fragment, rows in fragments]
    return ArrowDatasetSource(files, dataset.schema, options)


def _locate(fragment: ds.FileFragment) -> Location:
    """For messages, and so that no output replaces the file. The reading is Arrow's."""
    filesystem, path = fragment.filesystem, fragment.path
    while isinstance(filesystem, fs.SubTreeFileSystem):
        filesystem, path = filesystem.base_fs, filesystem.base_path + path
    if isinstance(filesystem, fs.LocalFileSystem):
        return Location(path)
    if isinstance(handler := getattr(filesystem, "handler", None), fs.FSSpecHandler):
        return Location.on(handler.fs, path)
    return Location.nowhere(f"{without_credentials(path)} of {NAME}")
