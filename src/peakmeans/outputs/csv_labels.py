"""Labels as one CSV file. Each partition becomes text on a worker, and the client joins the parts."""

import re
import shutil
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from peakmeans.errors import InputError
from peakmeans.outputs.labeller import Labeller
from peakmeans.outputs.results import Columns, Labelled, Writer
from peakmeans.sources.base import Region, Source
from peakmeans.sources.storage.location import Location

#: How a cell begins that a spreadsheet would run. A number with a sign is harmless.
FORMULA = "^(?:[\t\r]|[\\s\u00a0\u3000]*[-=+@\uff0d\uff1d\uff0b\uff20])"
NUMBER = r"^ *[-+](?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)? *$"
COPY_BYTES = 2**23


def as_text(cell: str) -> str:
    """With the apostrophe that keeps a spreadsheet from running it, if it needs one."""
    return f"'{cell}" if re.match(FORMULA, cell) and not re.fullmatch(NUMBER, cell) else cell


class CsvWriter(Writer):
    def __init__(self, stage: Location, scratch: Location, source: Source, labeller: Labeller) -> None:
        super().__init__(stage, scratch, source, labeller)
        for field in source.carried_schema or ():
            if pa.types.is_nested(field.type):
                raise InputError(f"Column {field.name!r} holds {field.type}, which CSV cannot. Write Parquet.")
        self.results = []
        for name in labeller.fields:
            _, tail = labeller.layout(name)
            self.results += [f"{name}_{number}" for number in range(*tail)] if tail else [name]
        self.columns = Columns(source, self.results)
        with scratch.writing():
            scratch.make_folder()

    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        with self.scratch.writing(), self.scratch.fs.open((self.scratch / str(number)).path, "wb") as file:
            for piece, table in enumerate(self.columns.tables(region, map(self._flat, stream))):
                cells = list(map(_cells, table.column_names, table.columns, strict=True))
                options = pyarrow.csv.WriteOptions(include_header=number == piece == 0, batch_size=2**14)
                pyarrow.csv.write_csv(pa.table(cells, list(map(as_text, table.column_names))), file, options)

    def finish(self, source: Source) -> None:
        fs = self.stage.fs
        with self.stage.writing(), fs.open(self.stage.path, "wb") as file:
            for number in range(len(source.partitions)):
                with fs.open(path := (self.scratch / str(number)).path, "rb") as part:
                    shutil.copyfileobj(part, file, COPY_BYTES)
                fs.rm_file(path)

    def _flat(self, rows: Labelled) -> Labelled:
        """A column for each cluster, and an empty cell for NaN."""
        columns = (column for values in rows.results.values() for column in values.reshape(len(rows), -1).T)
        arrays = (pa.array(column, from_pandas=True) for column in columns)
        return Labelled(dict(zip(self.results, arrays, strict=True)), rows.carried)


def _cells(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    kind = column.type
    if pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        # Arrow would write the integers that stand for them.
        present = column.is_valid()
        column = pa.array(map(str, column.to_pandas()), pa.string(), size=len(column))
        column = pc.if_else(present, column, None)
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:
        raise InputError(f"Column {name!r} holds {kind} that is not text, which CSV cannot. Write Parquet.") from None
    risky = pc.match_substring_regex(text, FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, NUMBER))
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)
