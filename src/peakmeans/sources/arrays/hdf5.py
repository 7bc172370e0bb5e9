"""Arrays in HDF5 files, which NetCDF-4 and .h5ad files are too."""

import gc
import math
import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.arrays.layers import enclosing, touched_chunks, within, without_chunks
from peakmeans.sources.base import Grid
from peakmeans.sources.extras import require
from peakmeans.sources.layout import regular
from peakmeans.sources.storage.location import Location

#: HDF5's numbers for its filters.
DEFLATE, SHUFFLE = 1, 2
#: Smaller chunks cost more to handle one by one than to leave to the library.
SMALLEST_INFLATED_BYTES = 2**14

_lock, _readers, _was_collecting = threading.Lock(), 0, False


def _forget_readers() -> None:
    """A forked child has none of the threads that were reading, so nothing else would end their pause."""
    global _lock, _readers
    if _readers and _was_collecting:
        gc.enable()
    _lock, _readers = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_readers)


@contextmanager
def open_file(location: Location) -> Iterator[Any]:
    """An `h5py.File`. No file stays open between reads, so its owner may replace it."""
    h5py = require("h5py", "netcdf", f"Reading {location.name}")
    with location.reading(), ExitStack() as stack:
        yield stack.enter_context(h5py.File(stack.enter_context(path_or_stream(location)), "r"))


@contextmanager
def path_or_stream(location: Location) -> Iterator[Any]:
    """What h5py opens: a local path, or a remote file's stream.

    h5py holds its lock while it waits for fsspec's I/O thread. If the garbage collector freed an h5py object on that
    thread, it would wait for the lock for ever. So the collector is paused meanwhile.
    """
    global _readers, _was_collecting
    if location.is_local:
        yield location.path
        return
    with _lock:
        _was_collecting = _was_collecting if _readers else gc.isenabled()
        _readers += 1
        gc.disable()
    try:
        with location.open() as stream:
            yield stream
    finally:
        with _lock:
            _readers -= 1
            if _was_collecting and not _readers:
                gc.enable()


def filters_of(array: Any) -> tuple[int, ...]:
    properties = array.id.get_create_plist()
    return tuple(properties.get_filter(number)[0] for number in range(properties.get_nfilters()))


@dataclass(frozen=True, repr=False)
class Hdf5Array:
    """An HDF5 dataset as a `layers.Stored`."""

    location: Location
    path: str
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...] | None

    @classmethod
    def of(cls, array: Any, location: Location) -> Hdf5Array:
        return cls(location, array.name, array.shape, array.chunks)

    def chunks(self) -> Grid:
        return (
            tuple(map(regular, self.shape, self.chunk_shape, strict=True))
            if self.chunk_shape
            else without_chunks(self.shape)
        )

    def fingerprint(self) -> str:
        return self.location.fingerprint()

    def read(self, selection: tuple[Any, ...]) -> NDArray:
        with open_file(self.location) as file:
            array = file[self.path]
            filters = filters_of(array)
            is_large = math.prod(array.chunks or (0,)) * array.dtype.itemsize >= SMALLEST_INFLATED_BYTES
            # A type such as a 12-bit integer needs the library to convert it.
            is_plain = array.id.get_type() == require("h5py", "netcdf", "HDF5").h5t.py_create(array.dtype)
            if is_large and is_plain and filters in ((DEFLATE,), (SHUFFLE, DEFLATE)):
                return _inflated(array, selection, SHUFFLE in filters)
            return within(array[enclosing(selection)], selection)


def _inflated(array: Any, selection: tuple[Any, ...], shuffled: bool) -> NDArray:
    """HDF5 lets one thread work at a time, so it only fetches the chunks, and each thread decompresses its own."""
    shape, dtype = array.chunks, array.dtype
    block = np.empty([len(axis) if isinstance(axis, list) else axis.stop - axis.start for axis in selection], dtype)
    for numbers, taken, placed in touched_chunks(selection, shape):
        corner = tuple(number * side for number, side in zip(numbers, shape, strict=True))
        try:
            skipped_filters, packed = array.id.read_direct_chunk(corner)
        except RuntimeError, OSError, MemoryError:  # The chunk was never written.
            skipped_filters = True
        if skipped_filters:
            block[placed] = array[tuple(slice(at, at + side) for at, side in zip(corner, shape, strict=True))][taken]
            continue
        content = np.frombuffer(zlib.decompress(packed, bufsize=math.prod(shape) * dtype.itemsize), np.uint8)
        if shuffled:
            planes, content = content.reshape(dtype.itemsize, -1), np.empty_like(content)
            for byte, plane in enumerate(planes):
                content[byte :: dtype.itemsize] = plane
        block[placed] = content.view(dtype).reshape(shape)[taken]
    return block
