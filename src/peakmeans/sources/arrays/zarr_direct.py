"""Reading plainly compressed chunks straight from a local disk.

Zarr's own reader passes each chunk through an event loop and two thread hops, which costs more than
decoding a small chunk. Any array that is not this plain goes through Zarr.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numcodecs
import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from peakmeans.sources.arrays.layers import touched_chunks

DECOMPRESSORS = {"zstd": numcodecs.Zstd, "blosc": numcodecs.Blosc, "gzip": numcodecs.GZip}
# Zarr's own reader is quicker on compressed chunks that are much larger than this.
LARGEST_COMPRESSED_BYTES = 2**22


@dataclass(frozen=True)
class DirectReader:
    folder: str
    metadata: Any
    chunks: tuple[int, ...]
    dtype: np.dtype
    order: Any
    decompressor: Any

    def read(self, selection: Sequence[slice | list[int]]) -> NDArray:
        """Slices have explicit ends, and at most one axis is a list."""
        shape = [axis.stop - axis.start if isinstance(axis, slice) else len(axis) for axis in selection]
        cells = list(touched_chunks(selection, self.chunks))
        block = np.empty(shape, self.dtype)
        for numbers, taken, placed in cells:
            if len(cells) == 1 and tuple(shape) == self.chunks:
                return self._chunk(numbers)[taken]
            block[placed] = self._chunk(numbers)[taken]
        return block

    def _chunk(self, numbers: tuple[int, ...]) -> NDArray:
        try:
            with open(f"{self.folder}/{self.metadata.encode_chunk_key(numbers)}", "rb", buffering=0) as file:
                stored = file.readall()
        except FileNotFoundError:
            return np.broadcast_to(np.array(self.metadata.fill_value or 0, self.dtype), self.chunks)
        plain = stored if self.decompressor is None else self.decompressor.decode(stored)
        return np.frombuffer(plain, self.dtype).reshape(self.chunks, order=self.order)


def direct_reader(array: zarr.Array) -> DirectReader | None:
    reader = _plain_reader(array)
    if reader is None or reader.decompressor is None:
        return reader
    return reader if math.prod(reader.chunks) * reader.dtype.itemsize <= LARGEST_COMPRESSED_BYTES else None


def _plain_reader(array: zarr.Array) -> DirectReader | None:
    if type(array.store) is not LocalStore:
        return None
    metadata: Any = array.metadata
    folder = str((array.store.root / array.path).absolute())
    if metadata.zarr_format == 2:
        if metadata.filters:
            return None
        return DirectReader(folder, metadata, array.chunks, array.dtype, metadata.order, metadata.compressor)
    description = metadata.to_dict()
    serializer, *compressors = description["codecs"]
    names = [codec["name"] for codec in compressors]
    plain = serializer["name"] == "bytes" and len(names) < 2 and set(names) <= set(DECOMPRESSORS)
    if not plain or description["chunk_grid"]["name"] != "regular":
        return None
    big_endian = serializer.get("configuration", {}).get("endian") == "big"
    dtype = array.dtype.newbyteorder(">" if big_endian else "<")
    return DirectReader(folder, metadata, array.chunks, dtype, "C", DECOMPRESSORS[names[0]]() if names else None)
