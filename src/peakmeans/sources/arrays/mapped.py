"""Memory maps and .npy files. Workers map the file again, so its rows are never pickled."""

import bisect
import itertools
import math
import mmap
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError, ReadError
from peakmeans.sources.arrays.decoding import Decoder, check_real, plain_decoder
from peakmeans.sources.arrays.memory import open_array
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import extent, free_grid, overlap, regions, spans, within
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location, RangedFile

# joblib turns the arrays of a parallel search into memory maps, and scorers expect NumPy results.
LARGEST_EAGER_BYTES = 2**28
CONCURRENT_HEADERS = 16


@dataclass(frozen=True)
class StoredArray:
    """A strided array in a file."""

    location: Location
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype

    def read(self, selection: Region) -> NDArray:
        if self.location.is_local:
            buffer = np.memmap(self.location.path, np.uint8, mode="r")
            return np.ndarray(extent(selection), self.dtype, buffer, self._first_byte(selection), self.strides)
        with self.location.open() as file:
            return self._fetch(file, selection)

    def _first_byte(self, selection: Region) -> int:
        return self.offset + sum(axis.start * step for axis, step in zip(selection, self.strides, strict=True))

    def _fetch(self, file: RangedFile, selection: Region) -> NDArray:
        shape = extent(selection)
        size = self.dtype.itemsize + sum((n - 1) * step for n, step in zip(shape, self.strides, strict=True))
        slowest = int(np.argmax(self.strides))
        if size > 2 * math.prod(shape) * self.dtype.itemsize and shape[slowest] > 1:
            # One range would be mostly other partitions' rows, as in a file in Fortran order.
            span = selection[slowest]
            planes = [
                self._fetch(file, (*selection[:slowest], slice(index, index + 1), *selection[slowest + 1 :]))
                for index in range(span.start, span.stop)
            ]
            return np.concatenate(planes, axis=slowest)
        file.seek(self._first_byte(selection))
        return np.ndarray(shape, self.dtype, file.read(size), 0, self.strides)


class MappedPartition(Partition):
    def __init__(self, region: Region, parts: list[tuple[StoredArray, Region]], decoder: Decoder) -> None:
        self.region, self.parts, self.decoder = region, parts, decoder

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        # `nodata` is compared in the type that it was stored in.
        for _, parts in itertools.groupby(self.parts, lambda part: part[0].dtype):
            blocks = []
            for array, selection in parts:
                with array.location.reading():
                    block = array.read(selection)
                    # Each map holds a file open, and a partition may span thousands.
                    blocks.append(block.copy() if self.parts[1:] else block)
            yield from self.decoder.rows(np.concatenate(blocks) if blocks[1:] else blocks[0])


class MappedSource(Source):
    """Arrays joined along their first axis, and cut as if they were one."""

    def __init__(self, arrays: Sequence[StoredArray], options: Options, files: Files | None = None) -> None:
        first, self._files = arrays[0], files
        self.name = files.given.name if files else first.location.name
        self.locations = files.locations if files else (first.location,)
        whole = (sum(array.shape[0] for array in arrays), *first.shape[1:]) if arrays[1:] else first.shape
        dtype = np.result_type(*{array.dtype for array in arrays})
        decoder = plain_decoder(self.name, whole, dtype, options)
        if arrays[1:] and 0 in decoder.axes:
            raise InputError(
                f"The files of {self.name} are joined along their first axis, so that cannot hold the features. "
                "Check `feature_dim`, or save the arrays with their rows first."
            )
        self.selection, self.dtype = decoder.features, decoder.dtype
        shape, places = decoder.row_axes(whole), spans(array.shape[0] for array in arrays)
        self.grid = free_grid(shape, rows_per_partition(math.prod(shape), self.n_features, self.dtype))
        self.partitions = [
            MappedPartition(region, list(_parts(arrays, places, decoder.selection(region))), decoder)
            for region in regions(self.grid)
        ]

    def fingerprint(self) -> str:
        return self._files.fingerprint() if self._files else super().fingerprint()


def _parts(
    arrays: Sequence[StoredArray], places: list[slice], selection: Region
) -> Iterator[tuple[StoredArray, Region]]:
    """The arrays that hold a selection of the joined array, each with its own share."""
    first = bisect.bisect_right(places, selection[0].start, key=lambda place: place.stop)
    stop = bisect.bisect_left(places, selection[0].stop, key=lambda place: place.start)
    for array, place in zip(arrays[first:stop], places[first:stop], strict=True):
        yield array, within(overlap(selection[:1], (place,)), (place,)) + selection[1:]


def open_memmap(values: np.memmap, options: Options) -> Source:
    whole: Any = values
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    # A copy, or a copy-on-write map, may hold values that the file does not.
    shared = isinstance(whole.base, mmap.mmap) and whole.mode != "c"
    if not (shared and whole.filename and os.path.isfile(whole.filename)):
        return open_array(values, options)
    # A view keeps its parent's `offset`, so its own is found from the addresses.
    offset = whole.offset + values.ctypes.data - whole.ctypes.data
    array = StoredArray(Location(whole.filename), offset, values.shape, values.strides, values.dtype)
    source = MappedSource([array], options)
    source.in_memory = values.nbytes <= LARGEST_EAGER_BYTES
    return source


def open_npy(files: Files, options: Options) -> Source:
    with ThreadPoolExecutor(1 if files.given.is_local else CONCURRENT_HEADERS) as pool:
        arrays = list(pool.map(_npy_array, files.each()))
    first, *others = [array for array in arrays if array.shape[:1] != (0,)] or arrays[:1]
    for array in (first, *others):
        check_real(array.dtype, array.location.name)
    for array in others:
        if array.shape[1:] != first.shape[1:] or not (array.shape and first.shape):
            raise InputError(
                f"{array.location.name} has the shape {array.shape}, and {first.location.name} has {first.shape}. "
                "Shards may differ only in their first length. Give a glob or a list of those that belong together."
            )
    return MappedSource([first, *others], options, files if arrays[1:] else None)


def _npy_array(location: Location) -> StoredArray:
    with location.reading(), location.open() as file:
        short = np.lib.format.read_magic(file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if short else np.lib.format.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        offset, size = file.tell(), file.seek(0, os.SEEK_END)
    if not dtype.hasobject and size < offset + math.prod(shape) * dtype.itemsize:
        raise ReadError(f"{location.name} is cut short: it is too small for its shape, {shape}. Copy it again.")
    strides = tuple(
        dtype.itemsize * math.prod(shape[:axis] if fortran_order else shape[axis + 1 :]) for axis in range(len(shape))
    )
    return StoredArray(location, offset, shape, strides, dtype)
