"""CSV and TSV files. They are parsed once: into memory, or if big into temporary Parquet files."""

from __future__ import annotations

import shutil
import tempfile
import weakref
from dataclasses import replace
from typing import Any

import pyarrow as pa

from peakmeans.sources.base import Source
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.arrow import HeldTableSource
from peakmeans.sources.tables.csv_file import CsvFile
from peakmeans.sources.tables.parts import Implied, describe
from peakmeans.sources.tables.plan import plan_table
from peakmeans.sources.tables.rows import TableBatch

LARGEST_HELD_BYTES = 2**27


class Scratch:
    """A folder that lasts as long as anything in this process may read from it."""

    def __init__(self) -> None:
        import dask

        folder = tempfile.mkdtemp(prefix="peakmeans-", dir=dask.config.get("temporary-directory", None))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.location = Location(folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


class Parsed:
    """The batches so far."""

    def __init__(self) -> None:
        self.held: list[TableBatch] = []
        self.footers: list[Any] = []
        self.scratch: Scratch | None = None
        self._bytes = 0

    def add(self, batch: TableBatch) -> None:
        self.held.append(batch)
        self._bytes += batch.data.nbytes
        if self._bytes > LARGEST_HELD_BYTES:
            self.scratch = self.scratch or Scratch()
            while self.held:
                self._stage(self.held.pop(0), self.scratch.location)

    def _stage(self, batch: TableBatch, folder: Location) -> None:
        import pyarrow.parquet as pq

        from peakmeans.sources.tables.parquet import Footer

        file = folder / f"{len(self.footers)}.parquet"
        file.name = f"the parsed copy of {batch.part} in {folder.name} (Dask's temporary-directory)"
        with file.writing():
            pq.write_table(pa.table(batch.data), file.path, compression="none", use_dictionary=False)
        part = replace(describe(batch.part, len(batch.data), batch.data.schema), implied=batch.implied)
        self.footers.append(Footer(file, part, (0, len(batch.data))))


def open_csv(files: Files, options: Options) -> Source:
    given, parsed, parts, named = files.given, Parsed(), [], True
    for location, keys in zip(files.each(), files.partition_keys(), strict=True):
        file = CsvFile(location, options)
        for data in file.batches():
            parsed.add(TableBatch(data, file.name, 0, Implied(keys)))
        named &= file.layout.named
        if file.n_rows:
            parts.append(describe(file.name, file.n_rows, pa.schema(file.part().fields), keys))
    # Text holds no vectors, so no length is ever asked for.
    plan = plan_table(given.name, parts, options, len, "names" if named else "positions")
    source: Source
    if parsed.scratch is None:
        source = HeldTableSource(given.name, plan, parsed.held, sum(part.n_rows for part in parts))
        source.locations = files.locations
    else:
        from peakmeans.sources.tables.parquet import ParquetSource

        source = ParquetSource(files, parsed.footers, plan)
        for partition in source.partitions:
            partition.scratch = parsed.scratch  # type: ignore[attr-defined]
    return source
