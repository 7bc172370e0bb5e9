"""The rows at given ranks of a feature, exactly and out of core.

Rows are ordered by value and then by position, so no two tie. Each pass weighs the rows between splitters, and samples
the buckets that hold a wanted rank. The sample splits those buckets further, until it is all of their rows.
"""

import itertools
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.engine.plans import Plan
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import gaps_in
from peakmeans.kernels.histogram import find_buckets, splitter_table
from peakmeans.statistics.lowest import KeyedRows
from peakmeans.statistics.sample import Sample, SampleOf, uniform_draws

#: The rows that a pass may bring back, as three numbers each; and how many of the sample's rows split the first.
HELD_ROWS, HELD_PER_RANK, FIRST_SPLITTERS = 2**17, 64, 2**14 - 1


class EvenSample(SampleOf):
    """A sample in which every row of positive weight is as likely as any other."""

    def keys(self, block: Block, positions: NDArray) -> NDArray:
        return uniform_draws(positions, self.seed)


def _keys(values: NDArray, positions: NDArray) -> NDArray:
    """NumPy orders complex numbers by their real part and then by their imaginary part."""
    return values.astype(np.float64) + 1j * positions


class _Buckets(Statistic[tuple[NDArray, list[KeyedRows]]]):
    """The weight of each bucket (splitter before it, its own splitter], and a sample of the `live` ones."""

    name, cost = "ranks", 40

    def __init__(self, feature: int, splitters: NDArray, live: NDArray, sampler: EvenSample) -> None:
        self.feature, self.live, self.sampler = feature, live, sampler
        self.splitters = splitter_table(splitters.real, splitters.imag)

    def summarize(self, block: Block) -> tuple[NDArray, list[KeyedRows]]:
        if gaps_in(block.values):
            block = block.only(~np.isnan(np.asarray(block.values[:, self.feature])))
        column = frozen(np.array(block.values[:, self.feature], np.float64))
        buckets = np.zeros(len(column), np.int64)
        find_buckets(column, block.positions(), frozen(self.splitters), buckets)
        wanted = replace(block, values=column[:, None]).only(self.live[buckets])
        return np.bincount(buckets, block.weights, len(self.live)), self.sampler.summarize(wanted)

    def merge(
        self, left: tuple[NDArray, list[KeyedRows]], right: tuple[NDArray, list[KeyedRows]]
    ) -> tuple[NDArray, list[KeyedRows]]:
        return left[0] + right[0], self.sampler.merge(left[1], right[1])


def rows_reaching(targets: NDArray, feature: int, sample: Sample) -> Plan[NDArray]:
    """For each target, the position of the first row at which the running weight reaches it. Gaps do not count."""
    head = sample.head(max(FIRST_SPLITTERS, HELD_PER_RANK * len(targets)))
    splitters = np.sort(_keys(head.values[:, feature], head.positions))
    splitters = splitters[~np.isnan(splitters)]
    live = np.ones(len(splitters) + 1, bool)
    for seed in itertools.count():
        sampler = EvenSample(max(HELD_ROWS, HELD_PER_RANK * len(targets)), seed)
        weights, pieces = yield _Buckets(feature, splitters, live, sampler)
        rows = sampler.finish(pieces)
        keys = _keys(rows.values[:, 0], rows.positions)
        order = np.argsort(keys)
        keys, buckets = keys[order], np.searchsorted(splitters, keys[order])
        if len(keys) < sampler.count:
            break
        holding = np.unique(_reaching(np.cumsum(weights), targets))
        bounds = np.intersect1d([holding - 1, holding], np.arange(len(splitters)))
        finer = np.union1d(splitters[bounds], keys[np.isin(buckets, holding)])
        live = np.isin(np.append(np.searchsorted(splitters, finer), len(splitters)), holding)
        splitters = finer
    running = np.cumsum(rows.weights[order]) + np.cumsum(np.where(live, 0, weights))[buckets]
    return rows.positions[order[_reaching(running, targets)]]


def _reaching(running: NDArray, targets: NDArray) -> NDArray:
    return np.searchsorted(running, np.minimum(targets, running[-1]))
