"""Labels as a Zarr group that xarray opens.

Two writers of one chunk or shard lose each other's values. So a partition writes only the units that it
covers, and leaves its share of any other as a fragment. A task for each such unit then joins its fragments.
"""

from __future__ import annotations

import itertools
import math
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from peakmeans.errors import InputError, WriteError
from peakmeans.outputs.labeller import Counts, Labeller, Results
from peakmeans.outputs.results import from_arrow, recut, to_arrow
from peakmeans.outputs.staging import remove
from peakmeans.outputs.zarr_group import ROW_DIM, consolidate, create_arrays
from peakmeans.outputs.zarr_units import cuts, output_chunks, unit_around, within
from peakmeans.sources.base import Region, Rows, Source
from peakmeans.sources.layout import extent
from peakmeans.sources.storage.location import Location


class ZarrWriter:
    def __init__(
        self, stage: Location, source: Source, labeller: Labeller, chunks: Any = None, shards: Any = None
    ) -> None:
        self.stage, self.labeller, self.shape = stage, labeller, source.shape
        numbered = (ROW_DIM,) if len(self.shape) == 1 else tuple(f"dim_{n}" for n in range(len(self.shape)))
        dims = source.coordinates.dims if source.coordinates else numbered
        chunks, shards = output_chunks(source.grid, dims, labeller.most_rows, chunks, shards)
        self.unit = shards or chunks
        self.arrays = create_arrays(stage, source, labeller, dims, chunks, shards)
        self.fragments = stage / "_fragments"

    def write(self, number: int, region: Region, stream: Iterable[Rows]) -> Counts:
        counts = self.labeller.no_counts()
        slabs, *others = (cuts(axis, side) for axis, side in zip(region, self.unit, strict=True))
        lengths = (math.prod(extent((slab, *region[1:]))) for slab in slabs)
        for slab, rows in zip(slabs, recut(stream, lengths), strict=True):
            outer = (slab, *region[1:])
            values = rows.values.reshape(*extent(outer), -1)
            for cell in itertools.product([slab], *others):
                results = self.labeller(values[within(cell, outer)].reshape(-1, values.shape[-1]), counts)
                if rows.carried is not None:
                    results.update(self._carried(rows.carried))
                with self.stage.writing():
                    whole = cell == unit_around(cell, self.unit, self.shape)
                    (self._store if whole else self._leave_fragment)(cell, results)
        return counts

    def final_tasks(self) -> list[Callable[[], None]]:
        by_unit = defaultdict(list)
        for path in self.fragments.listing():
            ends = (map(int, axis.split("-")) for axis in posixpath.basename(path).split("_"))
            cell = tuple(slice(*pair) for pair in ends)
            by_unit[_name(unit_around(cell, self.unit, self.shape))].append(cell)
        return [partial(self._join_fragments, cells) for cells in by_unit.values()]

    def finish(self) -> None:
        with self.stage.writing():
            remove(self.fragments)
            consolidate(self.stage)

    def _carried(self, table: Any) -> Results:
        results = {}
        names = list(self.arrays)[len(self.labeller.fields) :]
        for name, own_name, column in zip(names, table.column_names, table.columns, strict=True):
            kind = self.arrays[name].dtype.kind
            if kind in "biu" and column.null_count:
                raise InputError(
                    f"Column {own_name!r} has nulls, which Zarr's {column.type} cannot hold. Write Parquet."
                )
            results[name] = (column if kind in "biuf" else column.cast("string").fill_null("")).to_numpy()
        return results

    def _store(self, cell: Region, results: Results) -> None:
        for name, array in self.arrays.items():
            array[cell] = results[name].reshape(extent(cell) + array.shape[len(cell) :])

    def _leave_fragment(self, cell: Region, results: Results) -> None:
        import pyarrow as pa

        table = to_arrow(results)
        self.stage.fs.makedirs(self.fragments.path, exist_ok=True)
        with (
            self.stage.fs.open((self.fragments / _name(cell)).path, "wb") as file,
            pa.ipc.new_stream(file, table.schema) as out,
        ):
            out.write(table)

    def _join_fragments(self, cells: list[Region]) -> None:
        import pyarrow as pa

        unit = unit_around(cells[0], self.unit, self.shape)
        if sum(math.prod(extent(cell)) for cell in cells) != math.prod(extent(unit)):
            raise WriteError(f"Part of {self.stage.name} went missing while it was being written.")
        joined: Results = {}
        with self.stage.writing():
            for cell in cells:
                table = pa.ipc.open_stream(self.stage.fs.cat_file((self.fragments / _name(cell)).path)).read_all()
                for name, values in from_arrow(table).items():
                    tail = self.arrays[name].shape[len(cell) :]
                    if name not in joined:
                        joined[name] = np.empty(extent(unit) + tail, values.dtype)
                    joined[name][within(cell, unit)] = values.reshape(extent(cell) + tail)
            self._store(unit, joined)


def _name(cell: Region) -> str:
    return "_".join(f"{axis.start}-{axis.stop}" for axis in cell)
