"""SciPy sparse matrices, made dense a partition at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import Options


class SparsePartition(Partition):
    def __init__(self, region: Region, block: Any, decoder: Decoder) -> None:
        self.region, self.block, self.decoder = region, block, decoder

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        return self.decoder.rows(self.block.toarray())


class SparseSource(Source):
    name = "the sparse matrix"
    in_memory = True

    def __init__(self, matrix: Any, options: Options) -> None:
        options.refuse(self.name, "feature_dim")
        decoder = plain_decoder(self.name, matrix.shape, matrix.dtype, options)
        self.selection, self.dtype = decoder.features, decoder.dtype
        n_rows, width = matrix.shape
        self.grid = free_grid([n_rows], rows_per_partition(n_rows, width, self.dtype))
        by_row = matrix.tocsr()
        self.partitions = [SparsePartition(region, by_row[region[0]], decoder) for region in regions(self.grid)]
