"""Parsing one CSV or TSV file, compressed or not, with Arrow's reader."""

from __future__ import annotations

import codecs
import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from peakmeans.errors import InputError
from peakmeans.sources.csv_cells import Column
from peakmeans.sources.csv_layout import find_layout
from peakmeans.sources.location import Location
from peakmeans.sources.options import Options
from peakmeans.sources.table_parts import Part
from peakmeans.sources.table_plan import IDENTIFIER

HEAD_BYTES = 2**18
BLOCK_BYTES = 2**22
ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
FSSPEC_CODECS = {"xz": "xz", "zip": "zip"}
TOTALS = re.compile(r"(grand )?(totals?|sum)\W*", re.IGNORECASE)


class CsvFile:
    def __init__(self, location: Location, options: Options) -> None:
        self.location, self.name, self.n_rows = location, location.name, 0
        with self._stream() as stream:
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
        chosen = options.columns or (options.expected if self.layout.named else None)
        kept = set(map(str, options.keep or ()))
        self._columns = []
        for name in self.layout.names:
            numeric = name == options.weights or name in map(str, chosen or ())
            identifier = bool(IDENTIFIER.search(name))
            column = Column(name, self.name, self.layout, identifier or name in kept, identifier and not numeric)
            self._columns.append((column, numeric or not (chosen or column.carried)))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """Typed as each batch allows. Text that is not carried is dropped."""
        last = None
        for cells in self._cells():
            columns = {}
            for (column, _), text in zip(self._columns, cells.columns, strict=True):
                values = column.convert(text, self.n_rows)
                columns[column.name] = values if column.carried or values.type != pa.string() else pa.nulls(len(text))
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
        parsing = csv.ParseOptions(
            delimiter=self.layout.delimiter, newlines_in_values=True, invalid_row_handler=on_misfit
        )
        # Arrow's own inference sees only the first block, and turns a column into text for one bad cell.
        as_text = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with self._stream() as stream:
            try:
                with csv.open_csv(stream, reading, parsing, as_text) as reader:
                    yield from filter(len, map(_without_blank_rows, reader))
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

    @contextlib.contextmanager
    def _stream(self) -> Iterator[Any]:
        suffix = self.location.basename.lower().rpartition(".")[2]
        fs, path = self.location.fs, self.location.path
        with self.location.reading():
            native = self.location.is_local and suffix not in FSSPEC_CODECS
            with pa.OSFile(path) if native else fs.open(path, compression=FSSPEC_CODECS.get(suffix)) as file:
                yield pa.input_stream(file, compression=ARROW_CODECS.get(suffix))

    def _not_utf8(self) -> InputError:
        return InputError(f'{self.name} is not text in the UTF-8 encoding. Save it as "CSV UTF-8".')

    def _refuse_totals(self, last_row: list[str]) -> None:
        if TOTALS.fullmatch(last_row[0].strip()):
            raise InputError(f"The last row of {self.name} holds totals ({last_row[0]!r}), not data. Remove it.")


def _without_blank_rows(cells: pa.RecordBatch) -> pa.RecordBatch:
    if any(column.null_count == 0 for column in cells.columns):
        return cells
    return cells.filter(functools.reduce(pc.or_, (column.is_valid() for column in cells.columns)))
