"""Partitions of a grid that also see the cells around them.

A task for each partition keeps its rim, which its neighbours take as an input. So the data is read twice, where reading
each neighbour whole would read it up to 27 times.
"""

import itertools
import uuid
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.base import Partition, Region, Rows, Source
from peakmeans.sources.layout import extent, overlap, within

Rim = list[tuple[Region, NDArray]]


def widened(region: Region, radii: Sequence[int], bounds: Region) -> Region:
    return overlap(tuple(slice(axis.start - r, axis.stop + r) for axis, r in zip(region, radii, strict=True)), bounds)


class HaloPartition(Partition):
    def __init__(self, inner: Partition, outer: Region, rims: Sequence[Hashable], dtype: np.dtype) -> None:
        self.inner, self.region, self.outer, self.dtype = inner, inner.region, outer, dtype
        self.inputs = (*inner.inputs, *rims)

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        return self.inner.read(*inputs[: len(self.inner.inputs)], carried=carried)

    def with_halo(self, *inputs: Any) -> NDArray:
        """The cells of `outer`, with the features last."""
        own = _cells(self, *inputs)
        if self.outer == self.region:
            return own
        cells = np.empty((*extent(self.outer), own.shape[-1]), self.dtype)
        for box, values in itertools.chain([(self.region, own)], *inputs[len(self.inner.inputs) :]):
            if min(extent(shared := overlap(box, self.outer))) > 0:
                cells[within(shared, self.outer)] = values[within(shared, box)]
        return cells


class HaloSource(Source):
    def __init__(self, inner: Source, radii: Sequence[int]) -> None:
        self.inner, self.radii = inner, radii
        self.name, self.grid, self.selection, self.dtype = inner.name, inner.grid, inner.selection, inner.dtype
        self._key = f"peakmeans-rim-{uuid.uuid4().hex}"
        self._whole = tuple(slice(0, length) for length in inner.shape)
        self._ends = [np.cumsum(lengths) for lengths in inner.grid]
        self._cells = list(np.ndindex(*map(len, inner.grid)))
        self.partitions = list(map(self._partition, self._cells, inner.partitions, strict=True))

    def _partition(self, cell: tuple[int, ...], inner: Partition) -> HaloPartition:
        outer = widened(inner.region, self.radii, self._whole)
        reach = (
            range(ends.searchsorted(axis.start, "right"), ends.searchsorted(axis.stop) + 1)
            for ends, axis in zip(self._ends, outer, strict=True)
        )
        rims = [(self._key, *other) for other in itertools.product(*reach) if other != cell]
        return HaloPartition(inner, outer, rims, self.dtype)

    def graph(self) -> Mapping[Hashable, Any]:
        from dask.task_spec import Task, TaskRef

        graph = dict(self.inner.graph())
        for cell, partition in zip(self._cells, self.inner.partitions, strict=True):
            key, rim = (self._key, *cell), partial(_rim, partition, self._faces(partition.region))
            graph[key] = Task(key, rim, *map(TaskRef, partition.inputs))
        return graph

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    def _faces(self, region: Region) -> list[Region]:
        """The parts of the region that its neighbours see."""
        faces = []
        for number, (axis, radius, whole) in enumerate(zip(region, self.radii, self._whole, strict=True)):
            if radius and axis != whole:
                if axis.stop - axis.start <= 2 * radius:
                    return [region]
                sides = slice(axis.start, axis.start + radius), slice(axis.stop - radius, axis.stop)
                faces += [(*region[:number], side, *region[number + 1 :]) for side in sides]
        return faces


def _cells(partition: Partition, *inputs: Any) -> NDArray:
    pieces = [rows.values for rows in partition.read(*inputs)]
    return (np.concatenate(pieces) if pieces[1:] else pieces[0]).reshape(*extent(partition.region), -1)


def _rim(partition: Partition, faces: list[Region], *inputs: Any) -> Rim:
    cells = _cells(partition, *inputs)
    return [(face, cells[within(face, partition.region)].copy()) for face in faces]
