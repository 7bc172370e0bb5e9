"""Zarr arrays, in partitions made of whole chunks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore

from peakmeans.errors import ReadError
from peakmeans.sources.arrays.decoding import Decoder
from peakmeans.sources.arrays.zarr_direct import direct_reader, touched_chunks
from peakmeans.sources.base import Grid, Partition, Region, Rows, Source, cells_holding
from peakmeans.sources.internals.zarr import has_key
from peakmeans.sources.layout import chunked_grid, piece_rows, pieces, regions, regular, spans
from peakmeans.sources.storage.location import Location, invisible


def chunk_lengths(array: zarr.Array) -> Grid:
    """The smallest pieces that can be read alone: a shard's inner chunks."""
    try:
        return tuple(map(regular, array.shape, array.chunks))
    except NotImplementedError:  # a rectilinear grid has no single chunk shape
        return array.read_chunk_sizes  # type: ignore[attr-defined]


@dataclass(frozen=True, repr=False)
class Layer:
    """One array that gives some of the features, or the weights."""

    array: zarr.Array
    decoder: Decoder
    location: Location
    #: For each row axis of this array, its place among the source's, where their orders differ.
    order: tuple[int, ...] | None = None

    def chunks(self) -> Grid:
        lengths = self.decoder.row_axes(chunk_lengths(self.array))
        return tuple(lengths[axis] for axis in np.argsort(self.order)) if self.order else lengths

    def fetch(self, region: Region) -> NDArray:
        """The wanted features of the region's rows, still packed."""
        columns = self.decoder.columns
        own_region = tuple(region[axis] for axis in self.order) if self.order else region
        every = slice(0, self.array.shape[self.decoder.axis or 0])
        selection = self.decoder.selection(own_region, every if columns is None else list(columns))
        try:
            with self.location.reading():
                direct = direct_reader(self.array)
                # Orthogonal indexing is slower, and needed only for a list.
                indexed: Any = self.array if columns is None else self.array.oindex
                block = direct.read(selection) if direct else np.asarray(indexed[selection])
                self._check_visible()
                if self.array.metadata.fill_value is None:
                    block = self._without_absent_chunks(block, selection)
        except ReadError:
            self._blame_chunk(own_region)
            raise
        return self.decoder.flatten(block.transpose(np.argsort(self.order)) if self.order else block)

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
        stored = tuple(map(regular, shape, shards)) if shards else chunk_lengths(self.array)
        touched = [
            [
                (number, slice(max(span.start, axis.start), min(span.stop, axis.stop)))
                for number, span in enumerate(spans(lengths))
                if span.start < axis.stop and axis.start < span.stop
            ]
            for lengths, axis in zip(stored, self.decoder.selection(region, slice(0, max(shape))), strict=True)
        ]
        for cell in itertools.product(*touched):
            numbers, selection = zip(*cell, strict=True)
            with self.location.reading(
                f"chunk {self.array.metadata.encode_chunk_key(numbers)} of {self.location.name}"
            ):
                self.array[selection]


class ZarrPartition(Partition):
    def __init__(self, region: Region, layers: Sequence[Layer], weights: Layer | None, dtype: np.dtype) -> None:
        self.region, self.layers, self.weights, self.dtype = region, layers, weights, dtype

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        blocks = [layer.fetch(self.region) for layer in self.layers]
        weights = None
        if self.weights:
            weights = self.weights.decoder.decode(self.weights.fetch(self.region)).reshape(-1)
        columns = spans(block.shape[1] for block in blocks)
        converted = self.layers[0].decoder.converts(blocks[0]) or len(self.region) > 1
        for piece in pieces(self.n_rows, piece_rows(columns[-1].stop, self.dtype, converted=converted)):
            if len(blocks) == 1:
                values = replace(self.layers[0].decoder, columns=None).decode(blocks[0][piece])
            else:
                values = np.empty((piece.stop - piece.start, columns[-1].stop), self.dtype, order="F")
                for layer, block, place in zip(self.layers, blocks, columns, strict=True):
                    layer.decoder.packing.unpack(np.asarray(block[piece]), values[:, place])
                    if np.ma.isMaskedArray(block):
                        values[:, place][np.ma.getmaskarray(block[piece])] = np.nan
            yield Rows(values, None if weights is None else weights[piece])


class ZarrSource(Source):
    def __init__(self, location: Location, layers: Sequence[Layer], weights: Layer | None = None) -> None:
        self.name, self.locations = location.name, (location,)
        self._layers, self._weights = layers, weights
        self.selection = replace(layers[0].decoder.features, n_features=sum(one.decoder.n_features for one in layers))
        self.dtype = np.result_type(*(layer.decoder.dtype for layer in layers))
        # Where the arrays' chunks differ, the largest are the ones that are dearest to read twice.
        self._chunks = min((layer.chunks() for layer in layers), key=lambda grid: math.prod(map(len, grid)))
        self.grid = chunked_grid(self._chunks, self.n_features, self.dtype)
        self.partitions = [self._partition(region) for region in regions(self.grid)]

    def _partition(self, region: Region) -> Partition:
        return ZarrPartition(region, self._layers, self._weights, self.dtype)

    def fingerprint(self) -> str:
        layers = [*self._layers, *([self._weights] if self._weights else [])]
        return "".join(layer.location.fingerprint() for layer in layers)

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        axes = [spans(lengths) for lengths in self._chunks]
        cells = np.unravel_index(cells_holding(self._chunks, positions), [len(axis) for axis in axes])
        return [
            self._partition(tuple(axis[index] for axis, index in zip(axes, cell, strict=True)))
            for cell in zip(*cells, strict=True)
        ]
