"""Dask frames, read through their own graph."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask

from peakmeans.errors import InputError
from peakmeans.sources.arrays.dask_array import tasks_and_keys
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import batches, regions
from peakmeans.sources.options import Options
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.origins import array_origins, frame_origins
from peakmeans.sources.tables.arrow import frame_to_arrow, naming_of
from peakmeans.sources.tables.parts import Part, describe, is_vector
from peakmeans.sources.tables.plan import TablePlan, plan_table
from peakmeans.sources.tables.rows import TableBatch, batches_of, commonest_length, first_length, table_rows

NAME = "the Dask frame"


class FramePartition(Partition):
    def __init__(
        self,
        region: Region,
        keys: Sequence[Hashable],
        parts: Sequence[Part],
        plan: TablePlan,
        options: Options,
    ) -> None:
        self.region, self.inputs, self.parts, self.plan, self.options = (
            region,
            tuple(keys),
            parts,
            plan,
            options,
        )

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        stream = itertools.chain.from_iterable(map(self._batches, inputs, self.parts))
        return table_rows(self.plan, stream, self.n_rows, carried)

    def _batches(self, frame: Any, part: Part) -> Iterator[TableBatch]:
        if len(frame) != part.n_rows:
            raise InputError(
                f"{part.name} had {part.n_rows} rows and now has {len(frame)}. "
                "Persist the frame, or store it, so that it is the same on every pass."
            )
        return batches_of(frame_to_arrow(frame, self.options), part.name, part.implied)


class DaskFrameSource(Source):
    name = NAME

    def __init__(self, frame: Any, options: Options) -> None:
        options = options.for_table(list(map(str, frame.columns)), naming := naming_of(frame))
        self._tasks, keys = tasks_and_keys(frame)
        self.locations = frame_origins(frame) or array_origins(self._tasks.values())
        # Lengths are unknown, and the frame's own metadata does not say what its object columns hold.
        measure = dask.delayed(_measure)
        blocks = enumerate(frame.to_delayed())
        parts, widths = zip(*compute(*(measure(block, n, options) for n, block in blocks)), strict=True)

        def width_of(column: str) -> int:
            return first_length((found.get(column, 0) for found in widths), column, NAME)

        plan = plan_table(NAME, [part for part in parts if part.n_rows], options, width_of, naming)
        plan.describe(self)
        lengths = [part.n_rows for part in parts]
        runs = batches(lengths, rows_per_partition(sum(lengths), plan.width, self.dtype))
        self.grid = (tuple(sum(lengths[index] for index in run) for run in runs),)
        named_features = replace(options, columns=plan.needed(carried=True))
        self.partitions = [
            FramePartition(region, [keys[i] for i in run], [parts[i] for i in run], plan, named_features)
            for region, run in zip(regions(self.grid), runs, strict=True)
        ]

    def graph(self) -> Mapping[Hashable, Any]:
        return self._tasks


def _measure(frame: Any, number: int, options: Options) -> tuple[Part, dict[str, int]]:
    table = frame_to_arrow(frame, options)
    widths = {field.name: commonest_length(table[field.name]) for field in table.schema if is_vector(field.type)}
    return describe(f"partition {number} of {NAME}", len(frame), table.schema), widths
