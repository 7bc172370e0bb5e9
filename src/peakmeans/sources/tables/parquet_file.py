"""Reading a run of rows from one Parquet file."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from peakmeans.errors import InputError
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.parts import Implied, TableBatch

STREAM_BUFFER_BYTES = 2**22
LARGEST_PREFETCH_BYTES = 2**26
MANY_ROW_GROUPS = 16
FEWEST_DICTIONARY_ROWS = 2**14
#: Plain text takes this much for each value's length alone, so a column that takes less has a dictionary.
LENGTH_BYTES = 4
TEXTS = (pa.string(), pa.large_string())

# Each partition of a file with many row groups would otherwise parse its whole long footer again.
_last_footer = threading.local()


@contextlib.contextmanager
def opened(
    location: Location, dictionaries: Callable[[pq.ParquetFile], list[str]] | None = None, **settings: Any
) -> Iterator[pq.ParquetFile]:
    """`dictionaries` chooses, from the footer, the columns that are to be read as dictionaries."""
    with location.reading():
        file = pa.OSFile(location.path) if location.is_local else location.open()
        with file:
            reader = functools.partial(pq.ParquetFile, file, page_checksum_verification=True, **settings)
            plain = reader()
            chosen = dictionaries(plain) if dictionaries else None
            yield reader(metadata=plain.metadata, read_dictionary=chosen) if chosen else plain


@dataclass(frozen=True, repr=False)
class RowRange:
    """Rows `start` to `stop` of a file, which lie in `groups`. The first of those begins at `group_start`."""

    location: Location
    #: Tells this state of the file from any other.
    version: str
    file_rows: int
    implied: Implied
    groups: range
    group_start: int
    start: int
    stop: int

    def read(self, columns: Sequence[str], batch_rows: int, row_bytes: int) -> Iterator[TableBatch]:
        key = (self.location.path, self.version)
        known = getattr(_last_footer, "entry", (None, None))
        # Prefetching joins a remote file's requests, but holds whole row groups in memory.
        prefetch = not self.location.is_local and (self.stop - self.group_start) * row_bytes <= LARGEST_PREFETCH_BYTES
        with opened(
            self.location,
            lambda file: self._repetitive(file, columns),
            metadata=known[1] if known[0] == key else None,
            pre_buffer=prefetch,
            buffer_size=0 if prefetch else max(STREAM_BUFFER_BYTES // len(columns), 2**14),
        ) as file:
            if file.metadata.num_rows != self.file_rows:
                raise InputError(f"{self.location.name} has changed since it was opened. Open the data again.")
            if file.num_row_groups >= MANY_ROW_GROUPS:
                _last_footer.entry = key, file.metadata
            position = self.group_start
            for data in file.iter_batches(batch_rows, list(self.groups), columns, use_threads=False):
                batch = TableBatch(data, self.location.name, position, self.implied)
                first, last = self.start - position, self.stop - position
                position += len(data)
                if first < len(data):
                    yield batch if first <= 0 and last >= len(data) else batch.cut(max(first, 0), last)
                if position >= self.stop:
                    return

    def _repetitive(self, file: pq.ParquetFile, columns: Sequence[str]) -> list[str]:
        """The text columns that are stored as short dictionaries, and are quicker to read and to count as such."""
        if self.stop - self.start < FEWEST_DICTIONARY_ROWS or self.groups[-1] >= file.num_row_groups:
            return []
        texts = {field.name for field in file.schema_arrow if field.type in TEXTS}.intersection(columns)
        places = (
            {column.path: place for place, column in enumerate(file.schema) if column.path in texts} if texts else {}
        )
        groups = [file.metadata.row_group(group) for group in self.groups]
        return [
            name
            for name, place in places.items()
            if all(group.column(place).total_uncompressed_size < LENGTH_BYTES * group.num_rows for group in groups)
        ]
