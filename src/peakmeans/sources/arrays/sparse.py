"""SciPy sparse matrices, and what every source of sparse rows shares."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.arrays.decoding import PLAIN, Decoder, plain_decoder
from peakmeans.sources.base import LARGEST_PARTITION_BYTES, Grid, Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import DEFAULTS, Options
from peakmeans.sparse_rows import SparseRows

#: Rows that are fuller or narrower than this are quicker dense.
MAX_DENSITY, FEWEST_FEATURES = 0.25, 64
#: Each partition costs a set of totals with a value for every feature, so it should hold many times as many values.
VALUES_PER_FEATURE = 64
#: The most stored values to hand over at once, however unevenly they are spread over the rows.
PIECE_VALUES = LARGEST_PARTITION_BYTES // 2


def nonzeros_per_row(decoder: Decoder, n_stored: int, n_rows: int) -> float | None:
    """For `Source.nonzeros`: None if the rows are to be made dense."""
    density = n_stored / (max(n_rows, 1) * decoder.shape[1])
    is_dense = density > MAX_DENSITY or decoder.n_features < FEWEST_FEATURES or 0 in decoder.packing.missing
    return None if is_dense else density * decoder.n_features


def sparse_grid(source: Source, n_rows: int, width: int) -> Grid:
    """`width` counts the stored columns, whether or not they are features."""
    if source.nonzeros is None:
        return free_grid([n_rows], rows_per_partition(n_rows, width, source.dtype))
    usual = rows_per_partition(n_rows, math.ceil(source.row_size * width / source.n_features), source.dtype)
    fewest = min(VALUES_PER_FEATURE * source.n_features, PIECE_VALUES // 2) / (source.nonzeros + 1)
    parts = min(math.ceil(n_rows / usual), 2 * round(n_rows / fewest / 2) or 1)
    return free_grid([n_rows], math.ceil(n_rows / parts))


def runs_of(starts: NDArray) -> list[slice]:
    """Stretches of a matrix's row starts, each with the end of its last row, that hold about PIECE_VALUES at most."""
    limits = np.arange(int(starts[0]) + PIECE_VALUES, int(starts[-1]), PIECE_VALUES)
    cuts = np.unique([0, *np.searchsorted(starts, limits), len(starts) - 1])
    return [slice(first, last + 1) for first, last in itertools.pairwise(cuts)]


def decoded(stored: SparseRows, decoder: Decoder, sparse: bool) -> Iterator[Rows]:
    """The rows of features, which stay `sparse` or are made dense."""
    if not sparse:
        for rows in Rows(cast(NDArray, stored)).dense():
            yield from decoder.rows(rows.values)
        return
    data = stored.data.astype(decoder.dtype, copy=decoder.packing != PLAIN)
    if decoder.packing != PLAIN:
        decoder.packing.unpack(stored.data, data)
    values = stored.with_data(data)
    if decoder.columns is not None:
        values = SparseRows.of(values.to_scipy()[:, list(decoder.columns)])
    yield Rows(values)  # type: ignore[arg-type]


def cut_into_runs(matrix: Any, rows: slice) -> list[SparseRows]:
    """Some rows of a CSR matrix, as views of its arrays where their types allow."""
    starts = matrix.indptr[rows.start : rows.stop + 1]
    return [SparseRows.cut_from(matrix.data, matrix.indices, starts[run], matrix.shape[1]) for run in runs_of(starts)]


class SparsePartition(Partition):
    def __init__(self, region: Region, runs: list[SparseRows], decoder: Decoder, sparse: bool) -> None:
        self.region, self.runs, self.decoder, self.sparse = region, runs, decoder, sparse

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        for run in self.runs:
            yield from decoded(run, self.decoder, self.sparse)


class SparseSource(Source):
    name = "the sparse matrix"
    in_memory = True

    def __init__(self, matrix: Any, options: Options = DEFAULTS) -> None:
        options.refuse(self.name, "feature_dim")
        decoder = plain_decoder(self.name, matrix.shape, matrix.dtype, options)
        self.selection, self.dtype = decoder.features, decoder.dtype
        by_row = matrix if isinstance(matrix, SparseRows) else matrix.tocsr()
        self.nonzeros = nonzeros_per_row(decoder, by_row.size, matrix.shape[0])
        self.grid = sparse_grid(self, *matrix.shape)
        self.partitions = [
            SparsePartition(region, cut_into_runs(by_row, region[0]), decoder, self.nonzeros is not None)
            for region in regions(self.grid)
        ]
