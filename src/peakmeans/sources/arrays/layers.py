"""Stored arrays, of any format, that together give the features. They are read by whole chunks."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.arrays.decoding import Decoder, declared_packing, plain_decoder
from peakmeans.sources.base import Grid, Partition, Region, Rows, Source, cells_holding
from peakmeans.sources.layout import chunked_grid, piece_rows, pieces, regions, regular, spans
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location


class Stored(Protocol):
    """An array in storage. It is small and picklable, and holds no file open."""

    def chunks(self) -> Grid:
        """The smallest pieces that can be read alone."""

    def read(self, selection: tuple[Any, ...], /) -> NDArray:
        """Slices have explicit ends, and at most one axis is a list. Absent values may be masked."""

    def fingerprint(self) -> str:
        """As `Source.fingerprint`."""


def enclosing(selection: Sequence[Any]) -> Region:
    """The smallest region around a selection."""
    return tuple(axis if isinstance(axis, slice) else slice(min(axis), max(axis) + 1) for axis in selection)


def within(block: NDArray, selection: Sequence[Any]) -> NDArray:
    """A selection's values, from those of the region that encloses it."""
    return block[tuple(slice(None) if isinstance(axis, slice) else np.subtract(axis, min(axis)) for axis in selection)]


def without_chunks(shape: Sequence[int]) -> Grid:
    """An array that is stored in one piece can be cut anywhere. A few thousand places along each axis are enough."""
    return tuple(regular(length, length // 4096 + 1) for length in shape)


def touched_chunks(selection: Sequence[slice | list[int]], chunks: Sequence[int]) -> Iterator[tuple[Any, ...]]:
    """Each chunk's numbers, what the selection takes from it, and where that lies in the result."""
    for cell in itertools.product(*map(_overlaps, selection, chunks, strict=False)):
        yield tuple(zip(*cell, strict=True))


def _overlaps(axis: slice | list[int], side: int) -> Iterator[tuple[int, Any, Any]]:
    """Each chunk's number along one axis, what to take from it, and where to place that."""
    if isinstance(axis, slice):
        for number in range(axis.start // side, -(-axis.stop // side)):
            start, stop = max(axis.start, number * side), min(axis.stop, (number + 1) * side)
            yield (
                number,
                slice(start - number * side, stop - number * side),
                slice(start - axis.start, stop - axis.start),
            )
    else:
        numbers, offsets = np.divmod(axis, side)
        for number in np.unique(numbers).tolist():
            yield number, offsets[numbers == number], np.flatnonzero(numbers == number)


@dataclass(frozen=True, repr=False)
class Layer:
    """One array that gives some of the features, or the weights."""

    array: Stored
    decoder: Decoder
    #: For each row axis of this array, its place among the source's, where their orders differ.
    order: tuple[int, ...] | None = None

    def chunks(self) -> Grid:
        lengths = self.decoder.row_axes(self.array.chunks())
        return tuple(lengths[axis] for axis in np.argsort(self.order)) if self.order else lengths

    def fetch(self, region: Region) -> NDArray:
        """The wanted features of the region's rows, still packed."""
        columns = self.decoder.columns and list(self.decoder.columns)
        along_one = len(self.decoder.axes) == 1
        own_region = tuple(region[axis] for axis in self.order) if self.order else region
        block = self.array.read(self.decoder.selection(own_region, columns if along_one else None))
        rows = self.decoder.flatten(block, np.argsort(self.order).tolist() if self.order else None)
        return rows if along_one or columns is None else rows[:, columns]


class LayeredPartition(Partition):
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


class LayeredSource(Source):
    def __init__(
        self, location: Location, layers: Sequence[Layer], weights: Layer | None = None, most_bytes: int | None = None
    ) -> None:
        """Chunks whose rows take more than `most_bytes` are shared among partitions, each of which decodes them."""
        self.name, self.locations = location.name, (location,)
        self._layers, self._weights = layers, weights
        self.selection = replace(layers[0].decoder.features, n_features=sum(one.decoder.n_features for one in layers))
        self.dtype = np.result_type(*(layer.decoder.dtype for layer in layers))
        # Where the arrays' chunks differ, the largest are the ones that are dearest to read twice.
        self._chunks = min((layer.chunks() for layer in layers), key=lambda grid: math.prod(map(len, grid)))
        if most_bytes is not None:
            self._chunks = _cut(self._chunks, most_bytes // (self.n_features * self.dtype.itemsize))
        self.grid = chunked_grid(self._chunks, self.n_features, self.dtype)
        self.partitions = [self._partition(region) for region in regions(self.grid)]

    def _partition(self, region: Region) -> Partition:
        return LayeredPartition(region, self._layers, self._weights, self.dtype)

    def fingerprint(self) -> str:
        layers = [*self._layers, *([self._weights] if self._weights else [])]
        return "".join(layer.array.fingerprint() for layer in layers)

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        axes = [spans(lengths) for lengths in self._chunks]
        cells = np.unravel_index(cells_holding(self._chunks, positions), [len(axis) for axis in axes])
        return [
            self._partition(tuple(axis[index] for axis, index in zip(axes, cell, strict=True)))
            for cell in zip(*cells, strict=True)
        ]


def _cut(chunks: Grid, most_rows: int) -> Grid:
    """Chunks in equal parts of at most so many rows, cut along the first axes."""
    grid = list(chunks)
    for axis, lengths in enumerate(chunks):
        most = max(1, most_rows // math.prod(map(max, grid[axis + 1 :])))
        if max(lengths) <= most:
            break
        grid[axis] = tuple(part.stop - part.start for length in lengths for part in pieces(length, most))
    return tuple(grid)


def plain_source(
    array: Stored,
    shape: tuple[int, ...],
    dtype: np.dtype,
    attrs: Mapping[str, Any],
    location: Location,
    options: Options,
) -> Source:
    """An array whose axes have no names."""
    decoder, packing = plain_decoder(location.name, shape, dtype, options), declared_packing(attrs, options.nodata)
    return LayeredSource(location, [Layer(array, replace(decoder, packing=packing, dtype=packing.dtype(dtype)))])
