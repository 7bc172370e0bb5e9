"""Zarr arrays, in partitions made of whole chunks."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from peakmeans.errors import ReadError
from peakmeans.sources.arrays.layers import enclosing, touched_chunks
from peakmeans.sources.arrays.zarr_direct import direct_reader
from peakmeans.sources.base import Grid, Region
from peakmeans.sources.internals.zarr import has_key
from peakmeans.sources.layout import regular, spans
from peakmeans.sources.storage.location import Location, invisible


def chunk_lengths(array: zarr.Array) -> Grid:
    """The smallest pieces that can be read alone: a shard's inner chunks."""
    try:
        return tuple(map(regular, array.shape, array.chunks, strict=True))
    except NotImplementedError:  # a rectilinear grid has no single chunk shape
        return array.read_chunk_sizes  # type: ignore[attr-defined]


@dataclass(frozen=True, repr=False)
class ZarrArray:
    """A Zarr array as a `layers.Stored`."""

    array: zarr.Array
    location: Location

    def chunks(self) -> Grid:
        return chunk_lengths(self.array)

    def fingerprint(self) -> str:
        return self.location.fingerprint()

    def read(self, selection: tuple[Any, ...]) -> NDArray:
        try:
            with self.location.reading():
                direct = direct_reader(self.array)
                # Orthogonal indexing is slower, and needed only for a list.
                indexed: Any = self.array.oindex if list in map(type, selection) else self.array
                block = direct.read(selection) if direct else np.asarray(indexed[selection])
                self._check_visible()
                if self.array.metadata.fill_value is None:
                    block = self._without_absent_chunks(block, selection)
        except ReadError:
            self._blame_chunk(enclosing(selection))
            raise
        return block

    def _without_absent_chunks(self, block: NDArray, selection: tuple[Any, ...]) -> NDArray:
        """In format 2 an array may have no fill value. Its absent chunks hold nothing, but are read as zeros."""
        for numbers, _, place in touched_chunks(selection, self.array.chunks):
            values = np.asarray(block)[place]
            if not (values.flat[0] or values.any() or self._holds(self.array.metadata.encode_chunk_key(numbers))):
                block = block if np.ma.isMaskedArray(block) else np.ma.masked_array(block, copy=True)
                block[place] = np.ma.masked
        return block

    def _holds(self, key: str) -> bool:
        if type(self.array.store) is LocalStore:
            return (self.array.store.root / self.array.path / key).is_file()
        return has_key(self.array, key)

    def _check_visible(self) -> None:
        """Absent chunks read as the fill value, so a store that is not there would pass for data."""
        if not self._holds("zarr.json" if self.array.metadata.zarr_format == 3 else ".zarray"):
            raise invisible(self.location.name)

    def _blame_chunk(self, region: Region) -> None:
        """Read the region's chunks one by one, to fail with the name of the bad one."""
        with self.location.reading():
            self._check_visible()
        shape, shards = self.array.shape, self.array.shards
        stored = tuple(map(regular, shape, shards, strict=True)) if shards else chunk_lengths(self.array)
        touched = [
            [
                (number, slice(max(span.start, axis.start), min(span.stop, axis.stop)))
                for number, span in enumerate(spans(lengths))
                if span.start < axis.stop and axis.start < span.stop
            ]
            for lengths, axis in zip(stored, region, strict=True)
        ]
        for cell in itertools.product(*touched):
            numbers, selection = zip(*cell, strict=True)
            with self.location.reading(
                f"chunk {self.array.metadata.encode_chunk_key(numbers)} of {self.location.name}"
            ):
                self.array[selection]
