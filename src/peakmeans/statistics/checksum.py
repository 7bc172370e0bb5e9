"""A checksum of the rows, by which a checkpoint knows its data."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.sparse_rows import SparseRows
from peakmeans.statistics.moments import STRIP_VALUES


class Checksum(Statistic[int]):
    """The sum of a hash of each row's values, weight and position, which is the same under any chunking."""

    name, cost = "checksum", 16

    def summarize(self, block: Block) -> int:
        hashes = _mixed(block.positions().astype(np.uint64))
        for part in (block.values, *([] if block.weights is None else [block.weights[:, None]])):
            hashes = _mixed(hashes + row_hashes(part))
        return int(hashes.sum())

    def merge(self, left: int, right: int) -> int:
        return (left + right) % 2**64


def row_hashes(values: NDArray) -> NDArray:
    """A weighted sum of each row's 32-bit words. Zeros add nothing, so sparse rows give what dense ones do."""
    if isinstance(values, SparseRows):
        words = values.data.view(np.uint32).reshape(values.size, values.itemsize // 4)
        places = values.indices.astype(np.uint64)[:, None] * words.shape[1] + np.arange(words.shape[1], dtype=np.uint64)
        return values.row_sums(np.einsum("ij,ij->i", words, _mixed(places)))
    words, hashes = np.ascontiguousarray(values).view(np.uint32), np.empty(len(values), np.uint64)
    factors = _mixed(np.arange(words.shape[1], dtype=np.uint64))
    step = max(1, STRIP_VALUES // len(factors))
    for start in range(0, len(words), step):
        hashes[start : start + step] = np.einsum("ij,j->i", words[start : start + step], factors)
    return hashes


def _mixed(numbers: NDArray) -> NDArray:
    """SplitMix64: each bit of a number affects every bit of the result."""
    numbers = numbers + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        numbers = (numbers ^ (numbers >> np.uint64(shift))) * np.uint64(factor)
    return numbers
