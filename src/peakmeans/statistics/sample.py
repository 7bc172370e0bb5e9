"""A bounded random sample, the same under any chunking."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block, WithGaps, prepare
from peakmeans.engine.dataset import Dataset
from peakmeans.kernels.scans import draw_uniform
from peakmeans.sparse_rows import SparseRows, is_sparse
from peakmeans.statistics.distinct import filled, first_distinct
from peakmeans.statistics.lowest import KeyedRows, LowestRows

SAMPLE_ROWS, ROWS_PER_CLUSTER, SAMPLE_BYTES = 32_768, 128, 2**26
#: Narrow rows are cheap, so large data gives more of them, which saves passes. Wide rows give fewer.
NARROW_SAMPLE_VALUES, WIDE_SAMPLE_VALUES = 2**19, 2**22
SPARSE_SAMPLE_ROWS = 2**18
HEADROOM = 1.25


def sample_size(n_clusters: int, n_features: int, n_rows: int = 0) -> int:
    """How many rows to sample. The dtype plays no part, so float32 and float64 copies draw the same rows."""
    usual = min(SAMPLE_ROWS, max(WIDE_SAMPLE_VALUES // n_features, 2048))
    wanted = max(usual, ROWS_PER_CLUSTER * n_clusters, min(NARROW_SAMPLE_VALUES // n_features, n_rows // 4))
    return max(min(wanted, SAMPLE_BYTES // (4 * n_features)), 4 * n_clusters)


def sparse_sample_size(n_clusters: int, row_size: int, generous: bool) -> int:
    """The same for sparse rows. Each says little about a centre, so a `generous` sample is much larger."""
    # A power of two, so that an estimate of the rows' size seldom changes the sample.
    row_size = 1 << (row_size - 1).bit_length()
    return max(sample_size(n_clusters, row_size), min(SAMPLE_BYTES // (2 * row_size), SPARSE_SAMPLE_ROWS) * generous)


def uniform_draws(positions: NDArray, seed: int) -> NDArray:
    """A number in (0, 1] for each row, decided by the seed and the row's position alone."""
    draws = np.empty(len(positions))
    draw_uniform(positions, seed, draws)
    return draws


@dataclass(frozen=True)
class Sample:
    """Rows in random order, so that the first few are a sample too."""

    values: NDArray
    #: In proportion to the weight that each row stands for; None where those are equal.
    weights: NDArray | None
    positions: NDArray
    #: Whether the sample is all the rows of positive weight.
    complete: bool
    #: If the data has gaps, a typical value of each feature, for when a row is to become a centre.
    fill: NDArray | None = None

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def block(self) -> Block:
        """The rows, ready for the kernels."""
        return prepare(self.values, self.weights, self.values.dtype, partial=self.fill is not None)

    @cached_property
    def without_gaps(self) -> Sample:
        """The same rows, with `fill` in their gaps."""
        return replace(self, values=filled(self.values, self.fill), fill=None)

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.of(self.values, self.weights).through(None if self.fill is None else WithGaps())

    @property
    def row_weights(self) -> NDArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def head(self, count: int, distinct: int = 0) -> Sample:
        """The first `count` rows; or all, if fewer than `distinct` of those differ."""
        if count >= len(self):
            return self
        if distinct and len(first_distinct(filled(self.values[:count], self.fill), distinct)) < distinct:
            return self
        weights = self.weights
        if weights is not None:
            # Heavy rows come first, so the head is itself a priority sample: all but the heaviest count alike.
            weights = np.maximum(weights[:count], weights[count:].sum() / count)
        return Sample(self.values[:count], weights, self.positions[:count], False, self.fill)

    def extended(self, more: Sequence[KeyedRows], own_weights: NDArray) -> Sample:
        """With further rows, and `own_weights` for the present ones. A row of weight 0 is dropped."""
        kept = np.flatnonzero(own_weights > 0)
        if is_sparse(self.values):
            values = np.concatenate([self.values[kept], *(SparseRows.of(rows.values) for rows in more)])
        else:
            further = np.concatenate([rows.values for rows in more])
            values = np.empty((len(kept) + len(further), further.shape[1]), np.result_type(self.values, further))
            self.values.astype(values.dtype, copy=False).take(kept, axis=0, out=values[: len(kept)], mode="clip")
            values[len(kept) :] = further
        return replace(
            self,
            values=values,
            weights=np.concatenate([own_weights[kept], *(rows.weights for rows in more)]),
            positions=np.concatenate([self.positions[kept], *(rows.positions for rows in more)]),
        )


class SampleOf(LowestRows):
    """Priority sampling (Duffield, Lund and Thorup): uniform for equal weights, and unbiased for any."""

    name = "first pass"

    def __init__(self, size: int, seed: int, expected_rows: int = 0) -> None:
        """With `expected_rows`, unweighted draws that would be too high among so many are dropped at once.

        Tasks then hold little more than one sample between them, and far fewer rows give a smaller sample.
        """
        super().__init__(size + 1)
        self.seed = seed
        self._highest_draw = HEADROOM * size / expected_rows if expected_rows else np.inf

    def summarize(self, block: Block) -> list[KeyedRows]:
        if block.weights is None:
            self._ceiling = min(self._ceiling, self._highest_draw)
        return super().summarize(block)

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        draws = uniform_draws(positions, self.seed)
        with np.errstate(over="ignore"):
            return draws if block.weights is None else draws / block.weights

    def sample(self, pieces: list[KeyedRows], sparse: bool = False) -> Sample:
        """Its rows are dense, unless they may stay `sparse`."""
        keys, positions, weights, values = self.finish(pieces)
        complete = len(keys) < self.count and self._highest_draw >= 1
        if len(keys) == self.count:
            positions, weights, values = positions[:-1], np.maximum(weights[:-1], 1 / keys[-1]), values[:-1]
        values = values if sparse and is_sparse(values) else np.asarray(values)
        return Sample(values, None if (weights == weights[:1]).all() else weights, positions, complete)
