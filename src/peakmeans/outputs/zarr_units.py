"""The units of a Zarr output: its shards, or its chunks if it has none. Each must have a single writer."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.base import Grid, Region
from peakmeans.sources.layout import cuts, extent

Shape = tuple[int, ...]

UNEVEN_PARTS = 8
FEWEST_CHUNK_ROWS = 2**14


def output_chunks(
    grid: Grid, dims: Sequence[str], most_rows: int, chunks: Any, shards: Any
) -> tuple[Shape, Shape | None]:
    shard_shape = None if shards is None else _shape("shards", shards, grid, dims)
    if chunks is None:
        return shard_shape or _fitting_chunks(grid, most_rows), shard_shape
    chunk_shape = _shape("chunks", chunks, grid, dims)
    if shard_shape and any(shard % chunk for shard, chunk in zip(shard_shape, chunk_shape, strict=True)):
        raise InputError(f"shards {shard_shape} must be whole multiples of chunks {chunk_shape}.")
    return chunk_shape, shard_shape


def _shape(option: str, given: Any, grid: Grid, dims: Sequence[str]) -> Shape:
    if isinstance(given, Mapping) and set(given) <= set(dims):
        given = [given.get(dim, sum(lengths)) for dim, lengths in zip(dims, grid, strict=True)]
    sides = np.array([given] * len(dims) if np.ndim(given) == 0 else given)
    if sides.shape != (len(dims),) or sides.dtype.kind not in "iu" or sides.min() < 1:
        raise InputError(f"{option} must give a positive whole length for each of {tuple(dims)}, not {given}.")
    return tuple(sides.tolist())


def _fitting_chunks(grid: Grid, most_rows: int) -> Shape:
    """Chunks that tile the partitions where possible, so that each row is written only once."""
    sides = [lengths[0] for lengths in grid]
    for axis, lengths in enumerate(grid):
        if any(length % sides[axis] for length in lengths[:-1]):
            # Only the chunks that straddle two partitions take the slow way, so make them a small share.
            across = math.prod(sides) // sides[axis]
            sides[axis] = min(sum(lengths), max(max(lengths) // UNEVEN_PARTS, FEWEST_CHUNK_ROWS // across, 1))
    for axis, side in enumerate(sides):
        needed = min(side, math.ceil(math.prod(sides) / most_rows))
        parts = next((parts for parts in range(needed, 4 * needed) if side % parts == 0), needed * UNEVEN_PARTS)
        sides[axis] = math.ceil(side / parts)
    return tuple(sides)


def unit_around(cell: Region, unit: Shape, shape: Shape) -> Region:
    starts = (axis.start - axis.start % side for axis, side in zip(cell, unit, strict=True))
    return tuple(slice(start, min(start + side, end)) for start, side, end in zip(starts, unit, shape, strict=True))


def unit_slabs(region: Region, unit: Shape) -> Iterator[Region]:
    """The thinnest boxes that follow each other in C order and cut the region only where units end."""
    last = next((axis for axis, side in enumerate(unit) if min(side, extent(region)[axis]) > 1), 0)
    for leading in itertools.product(*map(cuts, region[: last + 1], unit, strict=False)):
        yield (*leading, *region[last + 1 :])
