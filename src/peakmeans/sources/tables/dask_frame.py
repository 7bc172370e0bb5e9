"""Dask frames, read through their own graph."""

import itertools
from collections.abc import Generator, Hashable, Iterator, Mapping, Sequence
from typing import Any

import dask
import pyarrow as pa

from peakmeans.errors import InputError
from peakmeans.sources.arrays.dask_array import tasks_and_keys
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import batches, regions
from peakmeans.sources.options import Options
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.origins import array_origins, frame_origins
from peakmeans.sources.tables.arrow import frame_to_arrow, naming_of, used_columns
from peakmeans.sources.tables.head import Head
from peakmeans.sources.tables.keys import HEAD_ROWS
from peakmeans.sources.tables.parts import Part, TableBatch, describe
from peakmeans.sources.tables.plan import TablePlan, plan_table
from peakmeans.sources.tables.rows import batches_of, table_rows

NAME = "the Dask frame"
#: This many partitions send their first rows along with their lengths, which saves computing them again.
SAMPLED_PARTITIONS = 8


class FramePartition(Partition):
    def __init__(self, region: Region, keys: Sequence[Hashable], parts: Sequence[Part], plan: TablePlan) -> None:
        self.region, self.inputs, self.parts, self.plan = region, tuple(keys), parts, plan

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        stream = itertools.chain.from_iterable(map(self._batches, inputs, self.parts, itertools.repeat(carried)))
        return table_rows(self.plan, stream, self.n_rows, carried)

    def _batches(self, frame: Any, part: Part, carried: bool) -> Iterator[TableBatch]:
        if len(frame) != part.n_rows:
            raise InputError(
                f"{part.name} had {part.n_rows} rows and now has {len(frame)}. "
                "Persist the frame, or store it, so that it is the same on every pass."
            )
        return batches_of(
            frame_to_arrow(frame, set(self.plan.needed(carried)), with_keys=False), part.name, part.implied
        )


class DaskFrameSource(Source):
    name = NAME

    def __init__(self, frame: Any, options: Options) -> None:
        self._tasks, keys = tasks_and_keys(frame)
        self.locations = frame_origins(frame) or array_origins(self._tasks.values())
        # Lengths are unknown, and the frame's own metadata does not say what its object columns hold.
        measure, used, blocks = dask.delayed(_measure), used_columns(frame, options), frame.to_delayed()
        parts, heads = zip(*compute(*(measure(block, n, used) for n, block in enumerate(blocks))), strict=True)
        filled = [number for number, part in enumerate(parts) if part.n_rows]

        def scan(index: int, columns: Sequence[str]) -> Generator[TableBatch]:
            part, head, block = (each[filled[index]] for each in (parts, heads, blocks))
            yield from batches_of(head, part.name, part.implied)
            if len(head) < part.n_rows:
                [table] = compute(dask.delayed(frame_to_arrow)(block, set(columns), False))
                yield from batches_of(table[len(head) :], part.name, part.implied, len(head))

        plan = plan_table(NAME, Head([parts[number] for number in filled], scan), options, naming_of(frame))
        plan.describe(self)
        self._lengths = lengths = tuple(part.n_rows for part in parts)
        runs = batches(lengths, rows_per_partition(sum(lengths), plan.width, self.dtype))
        self.grid = (tuple(sum(lengths[index] for index in run) for run in runs),)
        self.partitions = [
            FramePartition(region, [keys[i] for i in run], [parts[i] for i in run], plan)
            for region, run in zip(regions(self.grid), runs, strict=True)
        ]

    def graph(self) -> Mapping[Hashable, Any]:
        return self._tasks

    def wrap(self, result: Any, name: str) -> Any:
        """With a chunk for each partition of the frame, which `frame.assign` needs."""
        return result.rechunk({0: self._lengths}, method="tasks") if hasattr(result, "rechunk") else result


def _measure(frame: Any, number: int, used: set[str] | None) -> tuple[Part, pa.Table]:
    table = frame_to_arrow(frame, used)
    # Through Arrow's own format, since a slice would pickle all of the table.
    head, sink = table[: HEAD_ROWS if number < SAMPLED_PARTITIONS else 0], pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, head.schema) as writer:
        writer.write_table(head)
    part = describe(f"partition {number} of {NAME}", len(frame), table.schema)
    return part, pa.ipc.open_stream(sink.getvalue()).read_all()
