"""Dask arrays, read through their own graph."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.base import Partition, Region, Rows, Source
from peakmeans.sources.layout import chunked_grid, regions
from peakmeans.sources.options import Options
from peakmeans.sources.storage.origins import array_origins

NAME = "the Dask array"


def tasks_and_keys(collection: Any) -> tuple[dict[Hashable, Any], list[Hashable]]:
    """The optimised graph, and the keys of its blocks in C order."""
    blocks = collection.to_delayed()
    blocks = blocks if isinstance(blocks, list) else blocks.ravel().tolist()
    # Every block shares the one graph.
    return dict(blocks[0].dask), [block.key for block in blocks]


def with_known_chunks(array: Any) -> Any:
    if any(math.isnan(length) for length in array.shape):
        # Measuring changes the array in place, and it is the caller's.
        return copy.copy(array).compute_chunk_sizes()
    return array


class DaskPartition(Partition):
    def __init__(self, region: Region, key: Hashable, decoder: Decoder) -> None:
        self.region, self.inputs, self.decoder = region, (key,), decoder

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        (block,) = inputs
        return self.decoder.rows(block.toarray() if hasattr(block, "toarray") else block)


class DaskArraySource(Source):
    name = NAME

    def __init__(self, array: Any, decoder: Decoder) -> None:
        self.selection, self.dtype = decoder.features, decoder.dtype
        self.grid = chunked_grid(decoder.row_axes(array.chunks), self.n_features, self.dtype)
        chunks = decoder.selection(self.grid, -1)  # type: ignore[arg-type]
        self._tasks, keys = tasks_and_keys(array.rechunk(chunks, method="tasks"))
        self.locations = array_origins(self._tasks.values())
        self.partitions = [
            DaskPartition(region, key, decoder) for region, key in zip(regions(self.grid), keys, strict=True)
        ]

    def graph(self) -> Mapping[Hashable, Any]:
        return self._tasks


def open_dask_array(array: Any, options: Options) -> Source:
    array = with_known_chunks(array)
    return DaskArraySource(array, plain_decoder(NAME, array.shape, array.dtype, options))
