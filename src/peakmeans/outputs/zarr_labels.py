"""Labels as a Zarr group that xarray opens.

Two writers of one chunk or shard lose each other's values. So a partition writes only the units that it
covers, and leaves its share of any other as a fragment. A task for each such unit then joins its fragments.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from peakmeans.outputs.labeller import Labeller, Results
from peakmeans.outputs.results import Labelled, Writer, recut, row_dims, with_carried
from peakmeans.outputs.spool import Spool
from peakmeans.outputs.zarr_group import consolidate, create_arrays
from peakmeans.outputs.zarr_units import output_chunks, unit_around, unit_slabs
from peakmeans.sources.base import Region, Source
from peakmeans.sources.layout import cuts, extent, within
from peakmeans.sources.storage.location import Location


class ZarrWriter(Writer):
    def __init__(
        self,
        stage: Location,
        scratch: Location,
        source: Source,
        labeller: Labeller,
        chunks: Any = None,
        shards: Any = None,
    ) -> None:
        super().__init__(stage, scratch, source, labeller)
        self.shape, dims = source.shape, row_dims(source)
        chunks, shards = output_chunks(source.grid, dims, labeller.most_rows, chunks, shards)
        self.unit = shards or chunks
        self.arrays = create_arrays(stage, source, labeller, dims, chunks, shards)
        self.fragments = Spool(scratch, labeller)

    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        for slab, rows in recut(stream, unit_slabs(region, self.unit)):
            columns = with_carried(rows, list(self.arrays)[len(self.labeller.fields) :], "Zarr").results
            shaped = {name: values.reshape(extent(slab) + values.shape[1:]) for name, values in columns.items()}
            for cell in itertools.product(*map(cuts, slab, self.unit, strict=False)):
                results = {name: values[within(cell, slab)] for name, values in shaped.items()}
                whole = cell == unit_around(cell, self.unit, self.shape)
                (self._store if whole else self.fragments.put_box)(cell, results)

    def final_tasks(self) -> list[Callable[[], None]]:
        by_unit = defaultdict(list)
        # Not `self.fragments`, which would take its list of every box to each task.
        for cell in Spool(self.scratch, self.labeller).boxes:
            by_unit[tuple(axis.start // side for axis, side in zip(cell, self.unit, strict=True))].append(cell)
        return [partial(self._join_fragments, cells) for cells in by_unit.values()]

    def finish(self, source: Source) -> None:
        with self.stage.writing():
            consolidate(self.stage)

    def _store(self, cell: Region, results: Results) -> None:
        with self.stage.writing():
            for name, array in self.arrays.items():
                array[cell] = results[name]

    def _join_fragments(self, cells: list[Region]) -> None:
        unit = unit_around(cells[0], self.unit, self.shape)
        self._store(unit, self.fragments.read(unit, cells))
