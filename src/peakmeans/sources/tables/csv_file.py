"""Parsing one text file, compressed or not. It is cut into blocks of whole rows, which Arrow parses side by side."""

import codecs
import contextlib
import functools
import io
import itertools
import queue
import re
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from fsspec.compression import compr
from pyarrow import csv

from peakmeans.errors import InputError
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.cells import MISSING, TEXT, TRUTHS, as_numbers, exact_integers, parse_numbers, present
from peakmeans.sources.tables.csv_layout import SPACES, Layout, find_layout, single_spaced
from peakmeans.sources.tables.keys import HEAD_ROWS, LONGEST_KEY, could_be_key

HEAD_BYTES = 2**18
BLOCK_BYTES = 2**22
LONGEST_ROW_BYTES = 2**26
ARROW_CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}
FSSPEC_CODECS = {"xz": "xz", "zip": "zip"}
TOTALS = re.compile(rb"""[\s",;|]*(grand )?(totals?|sum)[ :."]*([,;|\t]|$| [\d.+-])""", re.IGNORECASE)
LINE_END = re.compile(rb"\r\n?|\n")
#: Arrow minds the case. A spelling that is not here only sends its block the slow way.
MISSING_SPELLINGS = sorted({spell(word) for word in MISSING for spell in (str.lower, str.upper, str.title)})
RELEASE_SECONDS = 5


class CsvFile:
    """Columns that begin as plain measurements become floats. Others stay as typed, for the table's plan to judge.

    `verbatim` are the columns that earlier files left as typed. This file adds its own.
    """

    layout: Layout

    def __init__(self, location: Location, options: Options, verbatim: set[str]) -> None:
        self.location, self.name, self.n_rows = location, location.name, 0
        self._options, self._verbatim = options, verbatim
        #: What each column that is read is parsed as, and the types that its batches have come out in.
        self._types: dict[str, pa.DataType] = {}
        self._found: dict[str, set[pa.DataType]] = {}
        self._levels = () if isinstance(options.categories, bool) else tuple(map(str, options.categories))

    def batches(self, pool: Executor, ahead: int) -> Iterator[pa.RecordBatch]:
        """While one is in hand, `n_rows` counts the rows before it."""
        with contextlib.closing(self._blocks()) as blocks:  # type: ignore[type-var]
            for block, data in self._quickly_parsed(blocks, pool, ahead):
                if data is None:
                    data = self._parse_carefully(block)
                if len(data):
                    for field in data.schema:
                        self._found.setdefault(field.name, set()).add(field.type)
                    yield data
                    self.n_rows += len(data)

    def schema(self) -> pa.Schema:
        """Of the file as a whole, once its batches have been read. A column that was not read counts as bytes."""
        found = {name: self._found.get(name, {pa.binary()}) for name in self.layout.names}
        return pa.schema({name: next(iter(kinds)) if len(kinds) == 1 else TEXT for name, kinds in found.items()})

    def _blocks(self) -> Iterator[bytearray]:
        with self._file() as file:
            stream = self._decompressed(file)
            head = stream.read(HEAD_BYTES)
            while len(LINE_END.findall(head)) < 3 and (more := stream.read(len(head))):
                head += more
                self._check_row_length(head)
            more = stream.read(1)
            self.layout = find_layout(self._decoded(head, whole=not more), self.name, self._options)
            head = head.removeprefix(codecs.BOM_UTF8) + more
            skipped = [end.end() for end in itertools.islice(LINE_END.finditer(head), self.layout.skip)]
            rest = bytearray(head[max(skipped, default=0) :] if len(skipped) == self.layout.skip else b"")
            # The first block is parsed twice and alone, so it is a small one.
            size, tail = BLOCK_BYTES // 8, b""
            while True:
                block = bytearray(len(rest) + size)
                block[: len(rest)] = rest
                with memoryview(block) as view:
                    n_read = stream.readinto(view[len(rest) :])
                del block[len(rest) + n_read :]
                block += b"" if n_read else b"\n"
                end = self._end_of_rows(block)
                if not n_read and end < len(block):
                    line = bytes(block[end : end + 80]).decode(errors="replace").splitlines()[0]
                    raise InputError(f"{self.name} has a quotation mark that is never closed, in the row {line!r}.")
                self._check_row_length(rest := block[end:])
                del block[end:]
                tail = (tail + block[-HEAD_BYTES:]).rstrip(b" \t\r\n,;|")[-HEAD_BYTES:] + b"\n"
                if not n_read:
                    self._refuse_totals(tail.splitlines()[-1])
                if block:
                    yield block
                if not n_read:
                    return
                size = max(BLOCK_BYTES, len(rest))

    def _end_of_rows(self, block: bytearray) -> int:
        """Just after the last line break that is outside quotes."""
        end = block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1
        if b'"' not in block or np.count_nonzero(np.frombuffer(block, np.uint8, end) == ord('"')) % 2 == 0:
            return end
        # A quotation mark opens a cell only at the cell's start. Elsewhere it is a character, as in 5" disk.
        inside = rb"[^\r\n%s]" % (
            b" \t" if self.layout.delimiter == SPACES else re.escape(self.layout.delimiter.encode())
        )
        row = rb'(?:[^"\r\n]++|(?<=%s)"|"(?:[^"]++|"")*+")*+[\r\n]' % inside
        return re.match(rb"(?:%s)*+" % row, block).end()  # type: ignore[union-attr]

    def _quickly_parsed(
        self, blocks: Iterator[bytearray], pool: Executor, ahead: int
    ) -> Iterator[tuple[bytearray, pa.RecordBatch | None]]:
        pending: deque[tuple[bytearray, Future]] = deque()
        for block in blocks:
            if not self._types:
                yield block, None
                continue
            pending.append((block, pool.submit(self._parse_quickly, block)))
            if len(pending) > ahead:
                block, future = pending.popleft()
                yield block, future.result()
        yield from ((block, future.result()) for block, future in pending)

    def _parse_quickly(self, block: bytearray) -> pa.RecordBatch | None:
        """Straight to the columns' types. None if the block has anything untidy in it."""
        converting = csv.ConvertOptions(
            column_types=self._types,
            include_columns=list(self._types),
            null_values=MISSING_SPELLINGS,
            decimal_point="," if self.layout.decimal_comma else ".",
        )
        try:
            data = self._parse(block, converting)
        except pa.ArrowInvalid:
            return None
        data = pa.record_batch({name: self._tidied(name, data[name]) for name in self._types})
        # Only the text tells a blank row from one whose values are all missing.
        return data if len(_without_blank_rows(data)) == len(data) else None

    def _parse_carefully(self, block: bytearray) -> pa.RecordBatch:
        """As text first, so that a flaw can be passed over or named."""
        names, misfits = self.layout.names, []

        def on_misfit(row: Any) -> str:
            if not row.text.replace(self.layout.delimiter, "").strip():
                return "skip"
            misfits.append(row)
            return "error"

        as_text = csv.ConvertOptions(
            column_types=dict.fromkeys(names, TEXT), null_values=[""], strings_can_be_null=True
        )
        self._decoded(block, whole=True)
        try:
            text = _without_blank_rows(self._parse(block, as_text, on_misfit))
        except pa.ArrowInvalid as error:
            if misfits:
                raise InputError(
                    f"Row {self.layout.skip + self.n_rows + misfits[0].number} of {self.name} has "
                    f"{misfits[0].actual_columns} cells, not {len(names)}: {misfits[0].text[:80]!r}. "
                    "Complete it or remove it, or say what lies between the cells with `separator=`."
                ) from None
            raise InputError(f"{self.name} cannot be read as a table: {str(error)[:200]}") from None
        if not len(text):
            return text
        self._types = self._types or self._choose_types(text[:HEAD_ROWS])
        comma = self.layout.decimal_comma
        return pa.record_batch(
            {
                name: self._tidied(name, text[name])
                if kind == TEXT
                else parse_numbers(text[name], comma, name, self.name, self.n_rows)
                for name, kind in self._types.items()
            }
        )

    def _parse(self, block: bytearray, converting: csv.ConvertOptions, on_misfit: Any = None) -> pa.RecordBatch:
        content = single_spaced(block) if self.layout.delimiter == SPACES else block
        reading = csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=self.layout.names)
        parsing = functools.partial(csv.ParseOptions, delimiter=self.layout.delimiter, newlines_in_values=True)
        with _lending() as lend:
            # No variable may hold what is lent, or it could not be given back.
            table = csv.read_csv(
                pa.BufferReader(pa.foreign_buffer(pa.py_buffer(content).address, len(content), lend(content))),
                reading,
                parsing(invalid_row_handler=on_misfit and lend(on_misfit)),
                converting,
            )
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return pa.record_batch(columns, names=table.column_names)

    def _choose_types(self, head: pa.RecordBatch) -> dict[str, pa.DataType]:
        options = self._options.for_table(self.layout.names, "names" if self.layout.named else "positions")
        features = options.expected if options.columns is None else options.columns
        numeric = {*map(str, features or ()), options.weights}
        self._verbatim |= {*map(str, options.keep or ()), *self._levels}
        types = {}
        for name, cells in zip(head.column_names, head.columns, strict=True):
            if name in self._verbatim or could_be_key(name, cells, self.layout.decimal_comma):
                is_prose = (pc.mean(pc.utf8_length(cells)).as_py() or 0) > 4 * LONGEST_KEY
                if name in self._verbatim or name in numeric or not is_prose:
                    self._verbatim.add(name)
                    types[name] = TEXT
            elif features is None or name in numeric or options.categories is True:
                is_plain = (features is None or name in numeric) and _begins_as_numbers(cells, self.layout)
                types[name] = pa.float64() if is_plain else TEXT
        # A batch needs a column to have a length.
        return types or {head.column_names[0]: TEXT}

    def _tidied(self, name: str, cells: pa.Array) -> pa.Array:
        if cells.type != TEXT:
            return cells
        if self.layout.padded:
            cells = pc.utf8_trim_whitespace(cells)
        if (empty := pc.equal(cells, "")).true_count:
            cells = pc.if_else(empty, None, cells)
        # Integers are quicker to store and to judge, and turn back into the same text.
        return cells if cells.null_count == len(cells) or (whole := exact_integers(cells)) is None else whole

    def _decoded(self, content: bytes | bytearray, whole: bool) -> str:
        """Whole lines only."""
        with contextlib.suppress(UnicodeDecodeError):
            if "\0" not in (text := codecs.getincrementaldecoder("utf-8-sig")().decode(content, whole)):
                return text if whole else text[: max(text.rfind("\n"), text.rfind("\r"))]
        raise InputError(
            f"{self.name} is neither text in the UTF-8 encoding nor data in another known format. "
            'Save it as "CSV UTF-8" or as Parquet.'
        )

    def _check_row_length(self, row: bytes | bytearray) -> None:
        if len(row) > LONGEST_ROW_BYTES:
            raise InputError(
                f"{self.name} has a row of over {LONGEST_ROW_BYTES // 2**20} MiB, which is the limit. "
                "Look for a quotation mark that is never closed."
            )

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

    def _refuse_totals(self, last_line: bytes) -> None:
        if totals := TOTALS.match(last_line):
            word = ((totals[1] or b"") + totals[2]).decode()
            raise InputError(f"The last row of {self.name} holds totals ({word!r}), not data. Remove it.")


def _begins_as_numbers(cells: pa.Array, layout: Layout) -> bool:
    """True and false do not count, since Arrow would not parse them as floats."""
    filled = present(cells).drop_null()
    is_numeric = len(filled) > 0 and as_numbers(filled, layout.decimal_comma) is not None
    return is_numeric and filled[0].as_py().lower() not in TRUTHS


class Lent:
    """Stands in for a block or a function while Arrow has it."""

    def __init__(self, target: Any) -> None:
        self._target = target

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


def _without_blank_rows(cells: pa.RecordBatch) -> pa.RecordBatch:
    if any(column.null_count == 0 for column in cells.columns):
        return cells
    return cells.filter(functools.reduce(pc.or_, (column.is_valid() for column in cells.columns)))
