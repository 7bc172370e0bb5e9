"""NumPy arrays, and whatever converts to one."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import Decoder, plain_decoder
from peakmeans.sources.base import Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.layout import free_grid, regions
from peakmeans.sources.options import DEFAULTS, Options

NAME = "the array"


class ArrayPartition(Partition):
    def __init__(self, region: Region, values: NDArray, decoder: Decoder, weights: NDArray | None) -> None:
        self.region, self.values, self.decoder, self.weights = region, values, decoder, weights

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        weights = None if self.weights is None else self.weights.reshape(-1)
        yield Rows(self.decoder.decode(self.decoder.flatten(self.values)), weights)


class ArraySource(Source):
    """Its partitions are views of `values`. `weights` has the shape of the rows."""

    name = NAME
    in_memory = True

    def __init__(self, values: NDArray, weights: NDArray | None = None, decoder: Decoder | None = None) -> None:
        decoder = decoder or plain_decoder(NAME, values.shape, values.dtype, DEFAULTS)
        self.selection, self.dtype = decoder.features, decoder.dtype
        shape = decoder.row_axes(values.shape)
        self.grid = free_grid(shape, rows_per_partition(math.prod(shape), self.n_features, self.dtype))
        self.partitions = [
            ArrayPartition(
                region,
                values[decoder.selection(region)],
                decoder,
                None if weights is None else weights[region],
            )
            for region in regions(self.grid)
        ]


def open_array(source: Any, options: Options) -> Source:
    try:
        values = source if hasattr(source, "mask") and isinstance(source, np.ndarray) else np.asarray(source)
        if values.dtype.kind in "OUS":
            values = values.astype(np.float64)
    except ValueError as error:
        raise InputError(f"The input is not a rectangle of numbers: {error}") from None
    return ArraySource(values, decoder=plain_decoder(NAME, values.shape, values.dtype, options))
