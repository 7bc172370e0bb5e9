"""The fuzzy c-means loops.

With dᵢ a row's squared distances, d the least of them, rᵢ = d / dᵢ and tᵢ = rᵢ^(1/(m−1)), the memberships are
uᵢ = tᵢ / S where S = Σ tᵢ. So uᵢᵐ = tᵢ rᵢ S⁻ᵐ, and the row adds d S¹⁻ᵐ to the objective. Every rᵢ and tᵢ lies in
[0, 1], so nothing overflows however near m is to 1, and a row on a centre belongs wholly to it.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.power import power
from peakmeans.kernels.shuffles import four_totals
from peakmeans.kernels.tiles import all_distances, load_tile, round_up
from peakmeans.kernels.vectors import (
    fill,
    fma,
    lanes,
    load,
    load_quad,
    minimum,
    select,
    spread,
    sqrt,
    store,
    total,
)

#: Tiles whose lanes are summed in the data's precision before they join the float64 totals.
TILES = 16


@inlined
def _shares(table: NDArray, k: int, m: float, times_ratio: bool) -> Any:
    """Turn each squared distance into tᵢ, or into tᵢ rᵢ. Return d and S."""
    width = lanes(table)
    least, whole = load(table, 0), fill(table, 0.0)
    for centre in range(1, k):
        least = minimum(least, load(table, centre * width))
    for centre in range(k):
        distance = load(table, centre * width)
        ratio = select(distance > least, least / distance, 1.0)
        share = ratio if m == 2 else power(ratio, 1 / (m - 1))
        whole = whole + share
        store(table, centre * width, share * ratio if times_ratio else share)
    return least, whole


@inlined
def _pull(tiles: NDArray, at: int, step: int, pulls: NDArray, start: int, count: int, v: Any) -> Any:
    """Σ w uᵐ (x − v) over `count` tiles, for one centre and four features."""
    width = lanes(tiles)
    a = b = c = e = fill(tiles, 0.0)
    for t in range(count):
        pull, x = load(pulls, start + t * width), at + t * step
        a = fma(load(tiles, x) - v[0], pull, a)
        b = fma(load(tiles, x + width) - v[1], pull, b)
        c = fma(load(tiles, x + 2 * width) - v[2], pull, c)
        e = fma(load(tiles, x + 3 * width) - v[3], pull, e)
    return four_totals(a, b, c, e)


@kernel
def add_fuzzy_rows(
    values: NDArray, weights: NDArray, fours: NDArray, centres: NDArray, m: float, sums: NDArray
) -> float:
    """Add every row's w uᵐ (x − v) and w uᵐ to each centre's row of `sums`. Return Σ w uᵐ ‖x − v‖²."""
    n, d = values.shape
    k, stride = sums.shape
    width = lanes(values)
    # The spare vector in each step keeps strided reads from landing in one cache set.
    tile_step, pull_step = (round_up(d, 4) + 1) * width, (TILES + 1) * width
    tiles, pulls = np.zeros(TILES * tile_step, values.dtype), np.empty(k * pull_step, values.dtype)
    table, row_weights = np.empty(4 * len(fours) * width, values.dtype), np.empty(width, values.dtype)
    objective = 0.0
    for start in range(0, n, TILES * width):
        count = min(TILES, (n - start + width - 1) // width)
        costs = fill(values, 0.0)
        for t in range(count):
            first = start + t * width
            load_tile(values, first, tiles, t * tile_step)
            all_distances(tiles, t * tile_step, fours, table)
            least, whole = _shares(table, k, m, True)
            scale = fill(whole, 1.0) / (whole * whole) if m == 2 else power(whole, -m)
            if weights.size or first + width > n:
                for lane in range(width):
                    row = first + lane
                    row_weights[lane] = 0.0 if row >= n else weights[row] if weights.size else 1.0
                scale = scale * load(row_weights, 0)
            costs = fma(least, whole * scale, costs)
            for centre in range(k):
                store(pulls, centre * pull_step + t * width, load(table, centre * width) * scale)
        objective += total(costs)
        for centre in range(k):
            pull = fill(values, 0.0)
            for t in range(count):
                pull = pull + load(pulls, centre * pull_step + t * width)
            sums[centre, stride - 4] += total(pull)
        for feature in range(0, d, 4):
            for centre in range(k):
                at = centre * stride + feature
                v = (
                    spread(centres, at),
                    spread(centres, at + 1),
                    spread(centres, at + 2),
                    spread(centres, at + 3),
                )
                added = _pull(tiles, feature * width, tile_step, pulls, centre * pull_step, count, v)
                store(sums, at, load_quad(sums, at, 4) + added)
    return objective


@kernel
def tabulate(values: NDArray, fours: NDArray, m: float, out: NDArray) -> None:
    """Write every row's memberships; or its distances to the centres, if m is 0."""
    n, d = values.shape
    k, width = out.shape[1], lanes(values)
    tile = np.empty(round_up(d, 4) * width, values.dtype)
    table = np.empty(4 * len(fours) * width, values.dtype)
    for first in range(0, n, width):
        load_tile(values, first, tile, np.intp(0))
        all_distances(tile, np.intp(0), fours, table)
        if m == 0:
            for centre in range(k):
                store(table, centre * width, sqrt(load(table, centre * width)))
        else:
            _, whole = _shares(table, k, m, False)
            for centre in range(k):
                store(table, centre * width, load(table, centre * width) / whole)
        for lane in range(min(width, n - first)):
            for centre in range(k):
                out[np.uintp(first + lane), np.uintp(centre)] = table[np.uintp(centre * width + lane)]
