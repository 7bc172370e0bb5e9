"""Labels as a folder of Parquet files: one for each partition, or a Hive folder for each label."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from peakmeans.outputs.labeller import Labeller
from peakmeans.outputs.results import FORMAT_KEY, FORMAT_VERSION, Columns, Labelled, Writer
from peakmeans.sources.base import Region, Source
from peakmeans.sources.layout import batches, spans
from peakmeans.sources.storage.location import Location
from peakmeans.sources.tables.parquet_file import opened

#: Splitting each partition by label would make countless tiny files, so this much is split at a time.
REGROUP_BYTES = 2**24
ROW_GROUP_BYTES = 2**23


class ParquetWriter(Writer):
    def __init__(
        self, stage: Location, scratch: Location, source: Source, labeller: Labeller, partition_by_label: bool = False
    ) -> None:
        super().__init__(stage, scratch, source, labeller)
        self.by_label = partition_by_label
        self.parts = scratch if partition_by_label else stage
        self.digits = max(5, len(str(len(source.partitions))))
        self.columns = Columns(source, labeller.fields, shuffled=partition_by_label)
        with stage.writing():
            self.parts.make_folder()

    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        self._save(self.parts / self._file_name(number), _row_groups(self.columns.tables(region, stream)))

    def final_tasks(self) -> list[Callable[[], None]]:
        sizes = sorted((path, file["size"]) for path, file in self.parts.listing().items()) if self.by_label else []
        runs = batches([size for _, size in sizes], REGROUP_BYTES)
        return [partial(self._split_by_label, number, [sizes[i][0] for i in run]) for number, run in enumerate(runs)]

    def finish(self, source: Source) -> None:
        with self.stage.writing():
            self.stage.fs.pipe_file((self.stage / "_SUCCESS").path, b"")

    def _file_name(self, number: int) -> str:
        """Padded, because readers differ on whether 10 comes before 2."""
        return f"part-{number:0{self.digits}}.parquet"

    def _save(self, file: Location, tables: Iterable[pa.Table]) -> None:
        with contextlib.ExitStack() as stack:
            # Entered first so that it covers closing too, which is when an object store uploads.
            stack.enter_context(self.stage.writing())
            writer = None
            for table in tables:
                if writer is None:
                    sink = pa.OSFile(file.path, "wb") if file.is_local else file.fs.open(file.path, "wb")
                    schema = table.schema.with_metadata({FORMAT_KEY: str(FORMAT_VERSION)})
                    # A dictionary is slow to give up on measurements and identifiers.
                    repetitive = [f.name for f in schema if f.name == "label" or "string" in str(f.type)]
                    writer = stack.enter_context(
                        pq.ParquetWriter(stack.enter_context(sink), schema, use_dictionary=repetitive)
                    )
                writer.write_table(table)

    def _split_by_label(self, number: int, paths: Sequence[str]) -> None:
        tables = []
        for path in paths:
            with opened(self.stage.at(path)) as file:
                tables.append(file.read(use_threads=False))
        table = pa.concat_tables(tables)
        labels = table["label"].to_numpy()
        table = table.drop_columns("label").take(np.argsort(labels, kind="stable"))
        found, lengths = np.unique(labels, return_counts=True)
        for label, rows in zip(found, spans(lengths.tolist()), strict=True):
            folder = self.stage / f"label={label}"
            with self.stage.writing():
                folder.make_folder()
            self._save(folder / self._file_name(number), [table[rows]])


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held: list[pa.Table] = []
    n_bytes = 0
    for table in tables:
        held.append(table)
        if (n_bytes := n_bytes + table.nbytes) >= ROW_GROUP_BYTES:
            yield pa.concat_tables(held)
            held, n_bytes = [], 0
    if held:
        yield pa.concat_tables(held)
