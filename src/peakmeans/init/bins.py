"""How many bins a frequency polygon has, and where their round edges lie."""

import math
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.kernels.histogram import TOLERANCE
from peakmeans.statistics.histogram import grid_exponent
from peakmeans.statistics.moments import Moments, MomentsOf
from peakmeans.statistics.ranks import EvenSample
from peakmeans.statistics.sample import sample_size

RULES = ("sqrt", "sturges", "scott", "fd")
MAX_BINS = 10_000
#: Scott's and Freedman-Diaconis's rules are known only after the pass, so the grid must allow for their limit.
MAX_SPREAD_BINS = 1_000


def check_bins(bins: Any) -> None:
    if isinstance(bins, str) and bins in RULES:
        return
    if isinstance(bins, bool) or not isinstance(bins, Integral) or not 1 <= int(bins) <= MAX_BINS:
        raise InputError(
            f"bins must be a whole number from 1 to {MAX_BINS:,}, or one of {', '.join(RULES)}, not {bins!r}."
        )


def most_bins(bins: int | str, n_rows: int) -> int:
    """The most bins that this many rows can ask for. Fewer rows never ask for more."""
    if bins == "sqrt":
        return min(math.isqrt(n_rows), MAX_BINS)
    if bins == "sturges":
        return math.ceil(math.log2(n_rows) + 1)
    return MAX_SPREAD_BINS if isinstance(bins, str) else int(bins)


class _EvenMoments(MomentsOf):
    def summarize(self, block: Block) -> Moments:
        return super().summarize(Block(block.with_positive_weight().values))


def spread_statistic(bins: int | str, n_features: int) -> Statistic[Any] | None:
    """What a rule must learn in the pass, besides the range. Like the polygons, it ignores the size of weights."""
    return _EvenMoments() if bins == "scott" else _quartile_sample(n_features) if bins == "fd" else None


def _quartile_sample(n_features: int) -> EvenSample:
    return EvenSample(sample_size(1, n_features), seed=0)


def rule_spread(bins: int | str, n_features: int, total: Any) -> NDArray:
    """The rule's bin width times ∛n for each feature, from the total of `spread_statistic`; else zeros."""
    if bins == "scott":
        return 3.5 * np.sqrt(total.variance * total.unbiased)
    if bins == "fd":
        sample = np.array(_quartile_sample(n_features).finish(total).values, np.float64)
        sample[:, np.isnan(sample).all(axis=0)] = 0
        quantile = np.nanquantile if np.isnan(sample).any() else np.quantile
        return 2 * np.subtract(*quantile(sample, [0.75, 0.25], axis=0))
    return np.zeros(n_features)


def requested_bins(bins: int | str, n: int, span: NDArray, spread: NDArray) -> NDArray:
    """The hint for each feature."""
    if bins not in ("scott", "fd"):
        return np.full(len(span), most_bins(bins, n))
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        # Lowered, so that a whole number does not depend on how the chunks rounded the variance.
        wanted = np.ceil(span / (spread * n ** (-1 / 3)) * (1 - TOLERANCE))
    return np.where(spread > 0, wanted, most_bins("sturges", n)).clip(1, MAX_SPREAD_BINS)


class RoundEdges(NamedTuple):
    """For each feature: the edges are `first` to `last` times the unit, which is `digit` · 10^`exponent`."""

    digit: NDArray
    exponent: NDArray
    first: NDArray
    last: NDArray

    def edges_and_mids(self, feature: int) -> tuple[NDArray, NDArray]:
        digit, exponent, first, last = (int(part[feature]) for part in self)
        digits = np.arange(2 * first, 2 * last + 1) * (digit / 2)
        # Dividing by an exact power of ten gives 0.3, where multiplying by 0.1 would not.
        lines = digits * 10.0**exponent if exponent >= 0 else digits / 10.0**-exponent
        return lines[::2], lines[1::2]


def round_edges(low: NDArray, high: NDArray, bins: NDArray) -> RoundEdges:
    """The rule of R's `hist`: a unit of 1, 2, 5 or 10 times a power of ten, near the range over `bins`."""
    exponent = grid_exponent(low, high, bins)
    base, cell, digit = 10.0**exponent, (high - low) / bins, np.ones(len(low), np.int64)
    for larger, bias in ((2, 1.5), (5, 2.75), (10, 1.5)):
        digit[larger * base - cell < bias * (cell - digit * base)] = larger
    bounds = np.array([low, high]) / (digit * base)
    slack = np.minimum(np.abs(bounds) * TOLERANCE, 1e-7)
    first, last = np.floor(bounds[0] + slack[0]), np.ceil(bounds[1] - slack[1])
    return RoundEdges(digit, exponent, first, np.maximum(last, first + 1))
