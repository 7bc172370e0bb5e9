"""Cutting rows into partitions that respect the storage's own chunks."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.base import LARGEST_PARTITION_BYTES, Grid, Region, rows_per_partition

GIANT_CHUNK_BYTES = 2 * LARGEST_PARTITION_BYTES
CACHED_BYTES = 2**22
#: Each piece costs a set of totals, however few its rows.
FEWEST_PIECE_ROWS = 2048
MAX_PARTITIONS, MAX_CHUNKS_ALONG_AXIS, MAX_CHUNK_BYTES = 1_000_000, 50_000_000, 2**36


def check_partitions(at_least: int) -> None:
    """Refuse before the partitions are listed, which for millions takes many seconds and gigabytes."""
    if at_least > MAX_PARTITIONS:
        raise InputError(
            f"The data takes at least {at_least:,} partitions; the limit is {MAX_PARTITIONS:,}. "
            "Use a part of it, or store it in larger chunks."
        )


def regular(length: int, step: int) -> tuple[int, ...]:
    whole, rest = divmod(length, step)
    if whole > MAX_CHUNKS_ALONG_AXIS:
        raise InputError(
            f"The data has {whole:,} chunks along one axis; the limit is {MAX_CHUNKS_ALONG_AXIS:,}. "
            "Use a part of it, or store it in larger chunks."
        )
    return (step,) * whole + ((rest,) if rest else ())


def spans(lengths: Iterable[int]) -> list[slice]:
    return [slice(*ends) for ends in itertools.pairwise(itertools.accumulate(lengths, initial=0))]


def regions(grid: Grid) -> list[Region]:
    check_partitions(math.prod(map(len, grid)))
    return list(itertools.product(*map(spans, grid)))


def extent(region: Region) -> tuple[int, ...]:
    return tuple(axis.stop - axis.start for axis in region)


def within(cell: Region, outer: Region) -> Region:
    return tuple(slice(axis.start - by.start, axis.stop - by.start) for axis, by in zip(cell, outer, strict=True))


def overlap(one: Region, other: Region) -> Region:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True))


def cuts(axis: slice, side: int) -> list[slice]:
    """The stretch, cut at every multiple of `side`."""
    inner = range(axis.start - axis.start % side + side, axis.stop, side)
    return [slice(*ends) for ends in itertools.pairwise([axis.start, *inner, axis.stop])]


def batches(lengths: Sequence[int], target: int) -> list[list[int]]:
    """Indices of the non-empty pieces, in runs whose lengths add up to about `target`."""
    runs: list[list[int]] = []
    total = 0
    for index, length in enumerate(lengths):
        if not length:
            continue
        if not runs or total + length / 2 > target:
            runs.append([])
            total = 0
        runs[-1].append(index)
        total += length
    return runs


def free_grid(shape: Sequence[int], target: int) -> Grid:
    """Cells of about `target` rows, each consecutive in C order, for storage that has no chunks."""
    check_partitions(math.prod(shape) // max(target, 1))
    grid = []
    for length in reversed(shape):
        grid.append(regular(length, max(target, 1)))
        target //= length
    return tuple(reversed(grid))


def chunked_grid(chunks: Grid, n_features: int, dtype: np.dtype) -> Grid:
    """Cells made of whole chunks, except that one giant chunk is halved."""
    n_rows, chunk_rows = math.prod(map(sum, chunks)), math.prod(max(lengths, default=0) for lengths in chunks)
    target = rows_per_partition(n_rows, n_features, dtype)
    check_partitions(n_rows // max(chunk_rows, 2 * target))  # No cell is larger than both.
    if (chunk_bytes := chunk_rows * n_features * dtype.itemsize) > MAX_CHUNK_BYTES:
        raise InputError(
            f"The rows of one chunk of the data take {chunk_bytes / 2**30:,.0f} GiB; the limit is "
            f"{MAX_CHUNK_BYTES // 2**30} GiB. Store it in chunks of fewer rows."
        )
    grid = [tuple(length for length in lengths if length) for lengths in chunks]
    for axis in reversed(range(len(grid))):
        across = math.prod(max(lengths) for other, lengths in enumerate(grid) if other != axis)
        runs = batches(grid[axis], target // across)
        grid[axis] = tuple(sum(grid[axis][index] for index in run) for run in runs)
    n_bytes = n_rows * n_features * dtype.itemsize
    if math.prod(map(len, grid)) == 1 and n_bytes > GIANT_CHUNK_BYTES:
        # Each part decodes the chunk again, so more than two would cost more than they share out.
        axis = grid.index(max(grid))
        grid[axis] = regular(grid[axis][0], math.ceil(grid[axis][0] / 2))
    check_partitions(math.prod(map(len, grid)))
    return tuple(grid)


def piece_rows(n_features: int, dtype: np.dtype, *, converted: bool) -> int:
    """The most rows to hand over at once.

    Rows that are converted go through several copies, which are quicker in pieces that stay in cache.
    Others go whole, if their partition is of the usual size.
    """
    row_bytes = n_features * dtype.itemsize
    most = max(1, 2 * LARGEST_PARTITION_BYTES // row_bytes)
    return min(most, max(CACHED_BYTES // row_bytes, FEWEST_PIECE_ROWS)) if converted else most


def pieces(n_rows: int, most: int) -> Iterator[slice]:
    yield from spans(regular(n_rows, math.ceil(n_rows / math.ceil(n_rows / most))))
