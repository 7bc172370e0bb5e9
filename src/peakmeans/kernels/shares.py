"""From a strip's squared distances to its memberships.

With dᵢ a row's squared distances, d the least of them, rᵢ = d / dᵢ and tᵢ = rᵢ^(1/(m−1)), the memberships are
uᵢ = tᵢ / S where S = Σ tᵢ. So uᵢᵐ = tᵢ rᵢ S⁻ᵐ, and the row adds d S¹⁻ᵐ to the objective. Every rᵢ and tᵢ lies in
[0, 1], so nothing overflows however near m is to 1, and a row on a centre belongs wholly to it.

A strip is up to TILES tiles side by side. Its arrays have a row for each feature or centre, `strip_step` apart.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import allocating, inlined
from peakmeans.kernels.simd.power import exp2, log2
from peakmeans.kernels.simd.vectors import (
    broad,
    fill,
    fma,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    minimum,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import round_up, scratch

#: Lanes are summed in the data's precision for this many tiles before they join the float64 totals.
TILES = 16


@inlined
def strip_step(like: NDArray) -> int:
    """The spare vector keeps strided reads out of one cache set."""
    return (TILES + 1) * lanes(like)


@allocating
def make_room(values: NDArray, k: int) -> Any:
    """For a strip: its features, a table with a row for each centre, and each row's d and S."""
    step = strip_step(values)
    features, centres = round_up(values.shape[1], 4) * step, round_up(k, 4) * step
    space = scratch(features + centres + 2 * step, values.dtype)
    return space[:features], space[features : features + centres], space[-2 * step : -step], space[-step:]


@inlined
def to_shares(table: NDArray, count: int, k: int, m: float, times_ratio: bool, least: NDArray, whole: NDArray) -> None:
    """Turn the dᵢ in `table` into tᵢ, or tᵢ rᵢ. Write d to `least` and S to `whole`."""
    step = strip_step(table)
    for lane in range(0, count, lanes(broad(table))):
        shares = broad(table)
        lowest = load_as(shares, table, lane)
        for at in range(lane + step, k * step, step):
            keep_rolled()
            lowest = minimum(lowest, load_as(shares, table, at))
        for at in range(lane, k * step, step):
            keep_rolled()
            distance = load_as(shares, table, at)
            ratio = select(distance > lowest, lowest / distance, 1.0)
            if m == 2:
                shares = shares + ratio
            store(table, at, ratio * ratio if m == 2 and times_ratio else ratio)
        # A loop of its own, so that more of these long chains overlap.
        for at in range(lane, k * step * (m != 2), step):
            keep_rolled()
            ratio = load_as(shares, table, at)
            share = select(ratio > 0.0, exp2(log2(ratio) * (1 / (m - 1))), 0.0)
            shares = shares + share
            store(table, at, share * ratio if times_ratio else share)
        store(least, lane, lowest)
        store(whole, lane, shares)


@inlined
def to_pulls(
    table: NDArray, weights: NDArray, start: int, count: int, m: float, least: NDArray, whole: NDArray, sums: NDArray
) -> float:
    """Turn the tᵢ rᵢ in `table` into w uᵢᵐ, and add those to the weights in `sums`. Return the strip's objective."""
    step, width, costs = strip_step(table), lanes(table), fill(table, 0.0)
    for lane in range(0, count, width):
        keep_rolled()
        s = load(whole, lane)
        scale = fill(s, 1.0) / (s * s) if m == 2 else exp2(log2(s) * -m)
        if weights.size:
            scale = scale * load_some(s, weights, start + lane, count - lane)
        store(whole, lane, scale)
        store(least, lane, load(least, lane) * s)
    for lane in range(count, round_up(count, width)):
        whole[np.uintp(lane)] = 0
    for lane in range(0, count, width):
        keep_rolled()
        costs = fma(load(least, lane), load(whole, lane), costs)
    for centre in range(len(sums)):
        pulls = fill(table, 0.0)
        for lane in range(0, count, width):
            keep_rolled()
            pull = load(table, centre * step + lane) * load(whole, lane)
            store(table, centre * step + lane, pull)
            pulls = pulls + pull
        sums[centre, -4] += total(pulls)
    return total(costs)
