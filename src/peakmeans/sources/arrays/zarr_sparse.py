"""Sparse matrices as AnnData stores them in Zarr, made dense a partition at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.arrays.zarr_array import Layer
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location


class SparseZarrPartition(Partition):
    def __init__(self, region: Region, layers: dict[str, Layer], width: int, decoder: Decoder) -> None:
        self.region, self.layers, self.width, self.decoder = region, layers, width, decoder

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        from scipy.sparse import csr_array

        (rows,) = self.region
        starts = self._fetch("indptr", rows.start, rows.stop + 1)
        data, indices = (self._fetch(name, int(starts[0]), int(starts[-1])) for name in ("data", "indices"))
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(self.decoder.dtype), np.nan)
        matrix = csr_array((data, indices, starts - starts[0]), shape=(self.n_rows, self.width))
        # SciPy trusts the indices when it makes the matrix dense.
        with self.layers["indices"].location.reading():
            matrix.check_format()
        return self.decoder.rows(matrix.toarray())

    def _fetch(self, name: str, start: int, stop: int) -> Any:
        values = self.layers[name].fetch((slice(start, stop),)).reshape(-1)
        # A position cannot be missing: Zarr leaves out a chunk of them when all are 0.
        return values if name == "data" else np.asarray(values)


class SparseZarrSource(Source):
    def __init__(self, group: Any, location: Location, options: Options) -> None:
        self.name, self.locations = location.name, (location,)
        options.refuse(self.name, "feature_dim")
        if group.attrs["encoding-type"] != "csr_matrix":
            raise InputError(f"{self.name} is stored by column (CSC), so its rows cannot be streamed. Store it as CSR.")
        whole = Decoder(None, 1, np.dtype(np.float64))
        with location.reading():
            layers = {name: Layer(group[name], whole, location / name) for name in ("data", "indices", "indptr")}
        n_rows, width = group.attrs["shape"]
        decoder = plain_decoder(self.name, (n_rows, width), layers["data"].array.dtype, options)
        self.selection, self.dtype = decoder.features, decoder.dtype
        self.grid = free_grid([n_rows], rows_per_partition(n_rows, width, self.dtype))
        self.partitions = [SparseZarrPartition(region, layers, width, decoder) for region in regions(self.grid)]
