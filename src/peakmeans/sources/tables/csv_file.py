"""Parsing one CSV or TSV file, compressed or not, with Arrow's reader."""

from __future__ import annotations

import codecs
import contextlib
import functools
import io
import queue
import re
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from pyarrow import csv

from peakmeans.errors import InputError
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.csv_cells import Column
from peakmeans.sources.tables.csv_layout import find_layout
from peakmeans.sources.tables.parts import Part
from peakmeans.sources.tables.plan import IDENTIFIER

HEAD_BYTES = 2**18
BLOCK_BYTES = 2**22
ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
FSSPEC_CODECS = {"xz": "xz", "zip": "zip"}
TOTALS = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)
RELEASE_SECONDS = 5


class CsvFile:
    def __init__(self, location: Location, options: Options) -> None:
        self.location, self.name, self.n_rows = location, location.name, 0
        with self._file() as file:
            stream = self._decompressed(file)
            head = stream.read(HEAD_BYTES)
            while b"\n" not in head and b"\r" not in head and (more := stream.read(HEAD_BYTES)):
                head += more
            whole = not stream.read(1)
        try:
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(head)
        except UnicodeDecodeError:
            raise self._not_utf8() from None
        if "\0" in text:
            raise self._not_utf8()
        self.layout = find_layout(text if whole else text[: max(text.rfind("\n"), text.rfind("\r"))], self.name)
        options = options.for_table(self.layout.names, "names" if self.layout.named else "positions")
        chosen = options.columns or options.expected
        kept = set(map(str, options.keep or ()))
        self._columns, self._categories = [], options.categories is not False
        levels = () if isinstance(options.categories, bool) else options.categories
        for name in self.layout.names:
            numeric = name == options.weights or name in map(str, chosen or ())
            identifier = bool(IDENTIFIER.search(name))
            column = Column(name, self.name, self.layout, identifier or name in kept, identifier and not numeric)
            self._columns.append((column, name not in levels and (numeric or not (chosen or column.carried))))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Typed as each batch allows. Text that is not carried is dropped."""
        last = None
        for cells in self._cells():
            columns = {}
            for (column, _), text in zip(self._columns, cells.columns, strict=True):
                values = column.convert(text, self.n_rows)
                columns[column.name] = (
                    values if column.carried or self._categories or values.type != pa.string() else pa.nulls(len(text))
                )
            self.n_rows, last = self.n_rows + len(cells), cells
            yield pa.record_batch(columns)
        if last is not None:
            self._refuse_totals([cell for cell in last[-1:].to_pylist()[0].values() if cell])

    def part(self) -> Part:
        """The file as a whole, once its batches have been read."""
        fields = tuple((column.name, column.kind(may_be_feature)) for column, may_be_feature in self._columns)
        return Part(self.name, self.n_rows, fields)

    def _cells(self) -> Iterator[pa.RecordBatch]:
        names, misfits = self.layout.names, []

        def on_misfit(row: Any) -> str:
            if not row.text.replace(self.layout.delimiter, "").strip():
                return "skip"
            misfits.append(row)
            return "error"

        reading = csv.ReadOptions(
            use_threads=False, block_size=BLOCK_BYTES, skip_rows=self.layout.skip, column_names=names
        )
        parsing = functools.partial(csv.ParseOptions, delimiter=self.layout.delimiter, newlines_in_values=True)
        # Arrow's own inference sees only the first block, and turns a column into text for one bad cell.
        as_text = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with self._file() as file, _lending() as lend:
            try:
                # No variable may hold what is lent, or it could not be given back.
                yield from _filled_batches(
                    csv.open_csv(
                        self._decompressed(file if isinstance(file, pa.NativeFile) else pa.PythonFile(lend(file), "r")),
                        reading,
                        parsing(invalid_row_handler=lend(on_misfit)),
                        as_text,
                    )
                )
            except pa.ArrowInvalid as error:
                if misfits:
                    raise InputError(
                        f"Row {misfits[0].number} of {self.name} has {misfits[0].actual_columns} cells, not "
                        f"{len(names)}: {misfits[0].text[:80]!r}. Complete it or remove it."
                    ) from None
                if "UTF8" in str(error):
                    raise self._not_utf8() from None
                if "Empty CSV" not in str(error):
                    raise

    @property
    def _suffix(self) -> str:
        return self.location.basename.lower().rpartition(".")[2]

    @contextlib.contextmanager
    def _file(self) -> Iterator[Any]:
        """Unpacked already, if Arrow does not know its compression."""
        location, codec = self.location, FSSPEC_CODECS.get(self._suffix)
        with location.reading(), contextlib.ExitStack() as closing:
            if location.is_local:
                file = open(location.path, "rb") if codec else pa.OSFile(location.path)  # noqa: SIM115
            elif "http" in location.protocols and codec != "zip":
                # One request for the whole file, which any server can answer.
                file = io.BufferedReader(location.fs.open(location.path, block_size=0))
            else:
                file = location.open(read_ahead=True)
            closing.enter_context(file)
            yield closing.enter_context(compr[codec](file, mode="r")) if codec else file

    def _decompressed(self, file: Any) -> pa.NativeFile:
        return pa.input_stream(file, compression=ARROW_CODECS.get(self._suffix))

    def _not_utf8(self) -> InputError:
        return InputError(f'{self.name} is not text in the UTF-8 encoding. Save it as "CSV UTF-8".')

    def _refuse_totals(self, last_row: list[str]) -> None:
        if TOTALS.fullmatch(last_row[0].strip()):
            raise InputError(f"The last row of {self.name} holds totals ({last_row[0]!r}), not data. Remove it.")


class Lent:
    """Stands in for a file or a function while Arrow has it."""

    def __init__(self, target: Any) -> None:
        self._target = target

    def __getattr__(self, name: str) -> Any:
        return getattr(self._target, name)

    def __call__(self, *args: Any) -> Any:
        return self._target(*args)


@contextlib.contextmanager
def _lending() -> Iterator[Callable[[Any], Lent]]:
    """Wait at the end until Arrow has let go of the Python objects that it was lent.

    Its read-ahead thread may be the last to hold them. If it drops one while Python exits, the process aborts.
    """
    released: queue.SimpleQueue[Any] = queue.SimpleQueue()
    watched = []

    def lend(target: Any) -> Lent:
        lent = Lent(target)
        watched.append(weakref.ref(lent, released.put))
        return lent

    try:
        yield lend
    finally:
        with contextlib.suppress(queue.Empty):
            for _ in watched:
                released.get(timeout=RELEASE_SECONDS)


def _filled_batches(reader: csv.CSVStreamingReader) -> Iterator[pa.RecordBatch]:
    return filter(len, map(_without_blank_rows, reader))


def _without_blank_rows(cells: pa.RecordBatch) -> pa.RecordBatch:
    if any(column.null_count == 0 for column in cells.columns):
        return cells
    return cells.filter(functools.reduce(pc.or_, (column.is_valid() for column in cells.columns)))
