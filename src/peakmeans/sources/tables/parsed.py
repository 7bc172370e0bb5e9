"""Tables that can be read only from start to end. They are read once: into memory, or into temporary Arrow files."""

import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

import pyarrow as pa

from peakmeans.errors import InputError, ReadError
from peakmeans.sources.base import Source
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.secrets import scrub
from peakmeans.sources.tables.arrow import HeldTableSource
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.ipc import BatchRange
from peakmeans.sources.tables.parquet import Footer, ParquetSource
from peakmeans.sources.tables.parts import Implied, Part, TableBatch, describe
from peakmeans.sources.tables.plan import TablePlan, plan_table

LARGEST_HELD_BYTES = 2**27
STAGED_BYTES = 2**22
PENDING_WRITES = 8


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
    """The batches so far, part by part. `pool` writes the temporary files."""

    def __init__(self, pool: Executor) -> None:
        self.parts: list[Part] = []
        self._pool, self._bytes = pool, 0
        self._held: deque[TableBatch] = deque()
        self._footers: list[Future[Footer]] = []
        self._scratch: Scratch | None = None
        #: The batch at which each part begins, and last the number of batches.
        self._bounds = [0]

    def add(self, batch: TableBatch) -> None:
        self._held.append(batch)
        self._bytes += batch.data.nbytes
        if self._bytes > LARGEST_HELD_BYTES:
            self._scratch = self._scratch or Scratch()
            while self._held:
                file = self._scratch.location / f"{len(self._footers)}.arrow"
                file.name = (
                    f"the parsed copy of {batch.part} in {self._scratch.location.name} (Dask's temporary-directory)"
                )
                self._footers.append(self._pool.submit(_stage, self._held.popleft(), file))
                if len(self._footers) > PENDING_WRITES:
                    self._footers[-PENDING_WRITES].result()

    def end_part(self, part: Part) -> None:
        if part.n_rows:
            self.parts.append(part)
            self._bounds.append(len(self._held) + len(self._footers))

    def scan(self, number: int, columns: Sequence[str]) -> Generator[TableBatch]:
        for index in range(self._bounds[number], self._bounds[number + 1]):
            yield from self._footers[index].result().scan(columns) if self._footers else [self._held[index]]

    def source(self, name: str, plan: TablePlan, files: Files | None = None) -> Source:
        source: Source
        if self._scratch is None:
            source = HeldTableSource(name, plan, self._held, sum(part.n_rows for part in self.parts))
            source.locations = files.locations if files else ()
            return source
        source = ParquetSource(name, files, [footer.result() for footer in self._footers], plan)
        for partition in source.partitions:
            partition.scratch = self._scratch  # type: ignore[attr-defined]
        return source


def _stage(batch: TableBatch, file: Location) -> Footer:
    """In Arrow's own format, which takes no encoding."""
    with file.writing(), pa.OSFile(file.path, "wb") as sink, pa.ipc.new_stream(sink, batch.data.schema) as writer:
        writer.write_batch(batch.data)
    n_rows = len(batch.data)
    return Footer(file, Part(batch.part, n_rows, (), implied=batch.implied), (0, n_rows), BatchRange)


def open_stream(stream: Any, options: Options) -> Source:
    """Anything that gives Arrow's stream of batches, such as a DuckDB relation."""
    name, n_rows = f"the {type(stream).__name__}", 0
    with ThreadPoolExecutor(1) as pool:
        parsed, reader = Parsed(pool), _guarded(lambda: pa.RecordBatchReader.from_stream(stream), name)
        while batches := _guarded(lambda: _next_batches(reader), name):
            data = pa.concat_batches(batches)
            parsed.add(TableBatch(data, name, 0, Implied(name=name, first_row=n_rows)))
            n_rows += len(data)
    if not n_rows and isinstance(stream, pa.RecordBatchReader):
        raise InputError(f"No rows are left in {name}, which can be read only once. Pass its `read_all()` instead.")
    # The batches hold no index that pandas' metadata may imply.
    parsed.end_part(describe(name, n_rows, reader.schema.remove_metadata()))
    return parsed.source(name, plan_table(name, Head(parsed.parts, parsed.scan), options))


def _next_batches(reader: pa.RecordBatchReader) -> list[pa.RecordBatch]:
    """Enough to be worth a file."""
    batches, n_bytes = [], 0
    for data in filter(len, reader):
        batches.append(data)
        if (n_bytes := n_bytes + data.nbytes) >= STAGED_BYTES:
            break
    return batches


def _guarded(read: Callable[[], Any], name: str) -> Any:
    try:
        return read()
    except MemoryError:
        raise
    except Exception as error:  # The library that makes the rows raises errors of its own.
        raise ReadError(f"Cannot read {name} as a table: {scrub(str(error))}") from None


def open_lazy_frame(frame: Any, options: Options) -> Source:
    return open_stream(frame.collect_batches(), options)
