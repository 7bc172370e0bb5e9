"""Dask arrays, read through their own graph."""

import copy
import math
from collections.abc import Hashable, Iterator, Mapping
from typing import Any

from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.arrays.sparse import FEWEST_FEATURES, cut_into_runs, decoded, nonzeros_per_row
from peakmeans.sources.base import Partition, Region, Rows, Source
from peakmeans.sources.layout import chunked_grid, regions
from peakmeans.sources.options import Options
from peakmeans.sources.scheduler import compute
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
    def __init__(self, region: Region, key: Hashable, decoder: Decoder, sparse: bool = False) -> None:
        self.region, self.inputs, self.decoder, self.sparse = region, (key,), decoder, sparse

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        (block,) = inputs
        if not self.sparse:
            return self.decoder.rows(block.toarray() if hasattr(block, "toarray") else block)
        runs = cut_into_runs(_as_csr(block), slice(0, self.n_rows))
        return (rows for run in runs for rows in decoded(run, self.decoder, True))


def _as_csr(block: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(block)


def _nonzeros(array: Any, decoder: Decoder) -> float | None:
    """If the chunks are SciPy matrices, the first that has rows stands for all."""
    from dask.array.utils import meta_from_array

    if not hasattr(meta_from_array(array), "tocsr") or decoder.axis != 1 or array.shape[1] < FEWEST_FEATURES:
        return None
    first, n_rows = next((index, length) for index, length in enumerate(array.chunks[0]) if length)
    [sizes] = compute([block.size for block in array.blocks[first].to_delayed().ravel()])
    return nonzeros_per_row(decoder, sum(sizes), n_rows)


class DaskArraySource(Source):
    name = NAME

    def __init__(self, array: Any, decoder: Decoder) -> None:
        self.selection, self.dtype = decoder.features, decoder.dtype
        self.nonzeros = _nonzeros(array, decoder)
        self.grid = chunked_grid(decoder.row_axes(array.chunks), self.row_size, self.dtype)
        chunks = decoder.selection(self.grid, -1)  # type: ignore[arg-type]
        self._tasks, keys = tasks_and_keys(array.rechunk(chunks, method="tasks"))
        self.locations = array_origins(self._tasks.values())
        self.partitions = [
            DaskPartition(region, key, decoder, self.nonzeros is not None)
            for region, key in zip(regions(self.grid), keys, strict=True)
        ]

    def graph(self) -> Mapping[Hashable, Any]:
        return self._tasks


def open_dask_array(array: Any, options: Options) -> Source:
    array = with_known_chunks(array)
    return DaskArraySource(array, plain_decoder(NAME, array.shape, array.dtype, options))
