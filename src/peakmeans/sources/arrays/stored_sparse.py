"""Sparse matrices as AnnData stores them, in Zarr or HDF5."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.arrays.layers import Stored, plain_source
from peakmeans.sources.arrays.sparse import decoded, nonzeros_per_row, runs_of, sparse_grid
from peakmeans.sources.base import Partition, Region, Rows, Source
from peakmeans.sources.layout import regions
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location
from peakmeans.sparse_rows import SparseRows


class StoredSparsePartition(Partition):
    def __init__(
        self, region: Region, arrays: dict[str, Stored], location: Location, decoder: Decoder, sparse: bool
    ) -> None:
        self.region, self.arrays, self.location, self.decoder, self.sparse = region, arrays, location, decoder, sparse

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        (rows,) = self.region
        starts = self._fetch("indptr", rows.start, rows.stop + 1)
        for run in runs_of(starts):
            yield from decoded(self._rows(starts[run]), self.decoder, self.sparse)

    def _rows(self, starts: NDArray) -> SparseRows:
        from scipy.sparse import csr_array

        data, indices = (self._fetch(name, int(starts[0]), int(starts[-1])) for name in ("data", "indices"))
        if np.ma.isMaskedArray(data):
            data = np.ma.filled(data.astype(self.decoder.dtype), np.nan)
        matrix = csr_array((data, indices, starts - starts[0]), shape=(len(starts) - 1, self.decoder.shape[1]))
        # SciPy trusts the indices when it makes the matrix dense.
        with self.location.reading(f"the indices of {self.location.name}"):
            matrix.check_format()
        return SparseRows.of(matrix)

    def _fetch(self, name: str, start: int, stop: int) -> Any:
        values = self.arrays[name].read((slice(start, stop),))
        # A position cannot be missing: Zarr leaves out a chunk of them when all are 0.
        return values if name == "data" else np.asarray(values)


class StoredSparseSource(Source):
    def __init__(self, group: Any, stored: Callable[[str], Stored], location: Location, options: Options) -> None:
        """`group` is Zarr's or h5py's, and `stored` gives an array in it by name."""
        self.name, self.locations = location.name, (location,)
        options.refuse(self.name, "feature_dim")
        if group.attrs["encoding-type"] != "csr_matrix":
            raise InputError(f"{self.name} is stored by column (CSC), so its rows cannot be streamed. Store it as CSR.")
        with location.reading():
            arrays, dtype = {name: stored(name) for name in ("data", "indices", "indptr")}, group["data"].dtype
            n_stored = group["data"].shape[0]
        n_rows, width = map(int, group.attrs["shape"])
        decoder = plain_decoder(self.name, (n_rows, width), dtype, options)
        self.selection, self.dtype = decoder.features, decoder.dtype
        self.nonzeros = nonzeros_per_row(decoder, n_stored, n_rows)
        self.grid, sparse = sparse_grid(self, n_rows, width), self.nonzeros is not None
        self.partitions = [
            StoredSparsePartition(region, arrays, location, decoder, sparse) for region in regions(self.grid)
        ]


def open_matrix(node: Any, stored: Callable[[Any], Stored], location: Location, options: Options) -> Source:
    """A dense array or a sparse matrix's group, of Zarr or h5py. `stored` wraps an array of that library."""
    if hasattr(node, "dtype"):
        return plain_source(stored(node), node.shape, node.dtype, {}, location, options)
    return StoredSparseSource(node, lambda name: stored(node[name]), location, options)
