"""Weighing each cell of a grid by its neighbours before it is labelled.

Every sum is taken in one fixed order about its cell, so the result has the same bits under any chunking.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.halo import HaloSource, widened
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import InputError
from peakmeans.outputs.labeller import Counts, Labeller, Results
from peakmeans.outputs.results import row_dims, slabs
from peakmeans.sources.base import Region, Source
from peakmeans.sources.grids.dimensions import is_time, is_vertical, spatial_dims
from peakmeans.sources.layout import cuts, extent, within

MAX_RADIUS = 10
#: Of the cells around one partition, and of the memberships around one tile.
MAX_HALO_BYTES = 2**28
TILE_VALUES = 2**20


def smoothing_radii(source: Source, smooth: Any) -> tuple[int, ...]:
    """How far the window reaches along each row axis; nothing for no smoothing."""
    if smooth is None:
        return ()
    if not isinstance(smooth, Integral) or not 0 <= int(smooth) <= MAX_RADIUS:
        raise InputError(f"`smooth` is a radius in cells: a whole number from 0 to {MAX_RADIUS}, not {smooth!r}.")
    if not smooth:
        return ()
    dims = row_dims(source)
    if len(dims) == 1:
        raise InputError(
            f"`smooth` needs one grid, but {source.name} is read as a table of rows, which have no neighbours. "
            "Leave it out; or for an image check `feature_dim`, and label scattered tiles one at a time."
        )
    spatial = _space_axes(source)
    if not 2 <= sum(spatial) <= 3:
        raise InputError(
            f"`smooth` needs two or three dimensions of space, but {source.name} has its cells on {dims}. "
            "Leave it out, or check `feature_dim`."
        )
    radii = tuple(int(smooth) * is_space for is_space in spatial)
    sides = [max(lengths) for lengths in source.grid]
    outer = math.prod(min(side + 2 * r, whole) for side, r, whole in zip(sides, radii, source.shape, strict=True))
    _check_halo((outer - math.prod(sides)) * source.n_features * source.dtype.itemsize, source)
    return radii


def _space_axes(source: Source) -> list[bool]:
    """Neighbours in time, or among the members of an ensemble, are not other places."""
    if source.coordinates is None:
        return [True] * len(source.shape)
    cells = source.wrap(np.broadcast_to(0, source.shape), "cells")
    if len(horizontal := spatial_dims(cells)) >= 2:
        return [dim in horizontal or is_vertical(cells, dim) for dim in cells.dims]
    return [not is_time(cells, dim) and cells[dim].dtype.kind in "iuf" for dim in cells.dims]


def _check_halo(n_bytes: int, source: Source) -> None:
    if n_bytes > MAX_HALO_BYTES:
        raise InputError(
            f"The neighbours of one part of {source.name} would take {n_bytes / 2**20:,.0f} MiB; the limit is "
            f"{MAX_HALO_BYTES // 2**20} MiB. Choose a smaller `smooth`, or store the data in chunks nearer to cubes."
        )


@dataclass(frozen=True)
class Smoother:
    """Gives the labeller's fields for the partitions of `with_halos(data)`."""

    labeller: Labeller
    radii: tuple[int, ...]

    def with_halos(self, data: Dataset) -> Dataset:
        source, labeller = data.source, self.labeller
        cells = math.prod(6 * radius or 1 for radius in self.radii)
        _check_halo(cells * labeller.model.n_clusters * labeller.dtype.itemsize, source)
        # For rows that are here, a cluster could only add copying.
        return Dataset(HaloSource(source, self.radii), local=data.local or source.in_memory)

    def results(self, partition: Any, *inputs: Any, counts: Counts | None = None) -> Iterator[Results]:
        """In C order, in pieces of bounded size. If `counts` is given, the rows are added to it."""
        values, fields = partition.with_halo(*inputs), self.labeller.fields
        # Distances are to the centres of the new labels.
        plain = self._labeller("label", *(name for name in fields if name not in ("label", "membership")))
        for slab in slabs(partition.region, self._labeller("membership").most_rows):
            rows = values[within(slab, partition.outer)].reshape(-1, values.shape[-1])
            found = plain(rows, counts)
            labels, memberships = self._slab(values, partition.outer, slab)
            changed = np.flatnonzero(labels != found["label"])
            if counts is not None:
                np.subtract.at(counts.sizes, found["label"][changed], 1)
                np.add.at(counts.sizes, labels[changed], 1)
            if "distance" in found and len(changed):
                distances = self._labeller("distances").only(rows[changed])
                found["distance"][changed] = distances[np.arange(len(changed)), labels[changed]]
            found |= {"label": labels, "membership": memberships}
            yield {name: found[name] for name in fields}

    def only(self, partition: Any, *inputs: Any, counts: Counts | None = None) -> NDArray:
        """The one field of a whole partition, in its shape."""
        [field] = self.labeller.fields
        result = np.concatenate([results[field] for results in self.results(partition, *inputs, counts=counts)])
        return result.reshape(extent(partition.region) + result.shape[1:])

    def _labeller(self, *fields: str) -> Labeller:
        return replace(self.labeller, fields=fields)

    def _slab(self, values: NDArray, outer: Region, slab: Region) -> tuple[NDArray, NDArray]:
        k = self.labeller.model.n_clusters
        labels, memberships = np.empty(extent(slab), np.int32), np.empty((*extent(slab), k), self.labeller.dtype)
        for tile in itertools.product(*map(cuts, slab, self._tile_sides(extent(slab)), strict=False)):
            place = within(tile, slab)
            labels[place], memberships[place] = self._tile(values, outer, tile)
        return labels.reshape(-1), memberships.reshape(-1, k)

    def _tile_sides(self, shape: tuple[int, ...]) -> list[int]:
        """Near to a cube, which has the fewest neighbours, and small enough to stay in cache."""
        cells = TILE_VALUES / self.labeller.model.n_clusters
        side = int(cells ** (1 / np.count_nonzero(self.radii)))
        sides = [max(side, 4 * radius) if radius else 1 for radius in self.radii]
        layers = max(1, int(cells / math.prod(map(min, sides, shape, strict=False))))
        if 0 in self.radii:
            sides[self.radii.index(0)] = layers
        return sides

    def _tile(self, values: NDArray, outer: Region, tile: Region) -> tuple[NDArray, NDArray]:
        model, known = self.labeller.model, widened(tile, self.radii, outer)
        rows = values[within(known, outer)].reshape(-1, values.shape[-1])
        found = self._labeller("membership").only(rows).T.reshape(-1, *extent(known))
        # Skipped cells, and those beyond the edge, count for no cluster.
        window = tuple(slice(axis.start - r, axis.stop + r) for axis, r in zip(tile, self.radii, strict=True))
        around = np.zeros((model.n_clusters, *extent(window)), found.dtype)
        np.fmax(found, 0, out=around[:, *within(known, window)])
        own, sums = around[:, *within(tile, window)], _window_sums(around, self.radii)
        skipped = np.isnan(found[0][within(tile, known)])
        if model.soft:
            weighed = own * sums * sums
            with np.errstate(invalid="ignore"):
                weighed /= reduce(np.add, weighed)
            labels = weighed.argmax(axis=0)
        else:
            # Weighing could never change a crisp label, so the window votes. In a tie, a cell keeps its own.
            labels = (sums + own / 2).argmax(axis=0)
            weighed = np.where(skipped, np.nan, np.equal.outer(np.arange(model.n_clusters), labels))
        return np.where(skipped, -1, labels), np.moveaxis(weighed, 0, -1)


def _window_sums(values: NDArray, radii: tuple[int, ...]) -> NDArray:
    """Over all axes but the first. Running sums, as in SciPy's filters, would round according to where a tile began."""
    for axis, radius in enumerate(radii, 1):
        length, before = values.shape[axis] - 2 * radius, (slice(None),) * axis
        values = reduce(np.add, (values[*before, shift : shift + length] for shift in range(2 * radius + 1)))
    return values


def per_row(labeller: Labeller, data: Dataset, smooth: Any) -> Any:
    """`Labeller.per_row`, with `smooth` as `predict` takes it."""
    source = data.source
    if not (radii := smoothing_radii(source, smooth)):
        return labeller.per_row(data)
    [field], smoother = labeller.fields, Smoother(labeller, radii)
    (dtype, tail), data = labeller.layout(field), smoother.with_halos(data)
    if not source.in_memory:
        return source.wrap(data.map_partitions(smoother.only, dtype, *tail), field)
    out = np.empty(source.shape + tail, dtype)
    data.reduce(_Fill(smoother, out)).check_some_labelled(source)
    return source.wrap(out, field)


class _Fill(Job[Counts]):
    name = "smooth"

    def __init__(self, smoother: Smoother, out: NDArray) -> None:
        self.smoother, self.out = smoother, out

    def visit(self, visit: Visit) -> Counts:
        counts = self.smoother.labeller.no_counts()
        self.out[visit.partition.region] = self.smoother.only(visit.partition, *visit.inputs, counts=counts)
        return counts

    def merge(self, left: Counts, right: Counts) -> Counts:
        return left + right
