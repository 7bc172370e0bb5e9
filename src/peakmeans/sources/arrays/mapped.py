"""Memory maps and .npy files. Workers map the file again, so its rows are never pickled."""

from __future__ import annotations

import math
import mmap
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError, ReadError
from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.arrays.memory import open_array
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import extent, free_grid, regions
from peakmeans.sources.options import Options
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location, RangedFile

# joblib turns the arrays of a parallel search into memory maps, and scorers expect NumPy results.
LARGEST_EAGER_BYTES = 2**28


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
    def __init__(self, region: Region, array: StoredArray, decoder: Decoder) -> None:
        self.region, self.array, self.decoder = region, array, decoder

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        with self.array.location.reading():
            block = self.array.read(self.decoder.selection(self.region))
        return self.decoder.rows(block)


class MappedSource(Source):
    def __init__(self, array: StoredArray, options: Options) -> None:
        self.name, self.locations = array.location.name, (array.location,)
        decoder = plain_decoder(self.name, array.shape, array.dtype, options)
        self.selection, self.dtype = decoder.features, decoder.dtype
        shape = decoder.row_axes(array.shape)
        self.grid = free_grid(shape, rows_per_partition(math.prod(shape), self.n_features, self.dtype))
        self.partitions = [MappedPartition(region, array, decoder) for region in regions(self.grid)]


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
    source = MappedSource(array, options)
    source.in_memory = values.nbytes <= LARGEST_EAGER_BYTES
    return source


def open_npy(files: Files, options: Options) -> Source:
    location, *others = files.each()
    if others:
        raise InputError(f"{files.given.name} holds {len(others) + 1} .npy files. Give the path of one.")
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
    return MappedSource(StoredArray(location, offset, shape, strides, dtype), options)
