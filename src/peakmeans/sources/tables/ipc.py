"""Arrow IPC files: Feather's, and the streams in which Hugging Face saves a data set."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.base import Source
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.parquet import Footer, source_of
from peakmeans.sources.tables.parquet_file import RowRange
from peakmeans.sources.tables.parts import TableBatch, describe

FILE_MAGIC = b"ARROW1"


@contextlib.contextmanager
def _opened(location: Location, first: int = 0) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    """The schema, and the batches from the one numbered `first`. A local file is mapped, so skipping reads little."""
    with location.reading(), pa.memory_map(location.path) if location.is_local else location.open() as file:
        has_index = file.read(len(FILE_MAGIC)) == FILE_MAGIC
        file.seek(0)
        if has_index:
            reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
            yield reader.schema, map(reader.get_batch, range(first, reader.num_record_batches))
        else:
            reader = pa.ipc.open_stream(file)
            yield reader.schema, itertools.islice(reader, first, None)


class BatchRange(RowRange):
    """Its `groups` are the file's record batches."""

    def read(self, columns: Sequence[str], batch_rows: int, row_bytes: int) -> Iterator[TableBatch]:
        position = self.group_start
        with _opened(self.location, self.groups[0]) as (_, batches):
            for data in batches:
                batch = TableBatch(data, self.location.name, position, self.implied)
                yield batch.cut(max(self.start - position, 0), self.stop - position)
                if (position := position + len(data)) >= self.stop:
                    return
        raise InputError(f"{self.location.name} has changed since it was opened. Open the data again.")


def _read_footer(location: Location, keys: dict[str, Any]) -> Footer:
    with _opened(location) as (schema, batches):
        bounds = tuple(itertools.accumulate(map(len, batches), initial=0))
    return Footer(location, describe(location.name, bounds[-1], schema, keys), bounds, BatchRange)


def open_ipc(files: Files, options: Options) -> Source:
    # Hugging Face leaves the results of `map` and `filter` beside the data.
    files = files.only(p for p in files.details if p in files.named or not files.at(p).basename.startswith("cache-"))
    return source_of(files, list(map(_read_footer, files.each(), files.partition_keys(), strict=True)), options)
