"""The fuzzy c-means loops.

With dᵢ a row's squared distances, d the least of them, rᵢ = d / dᵢ and tᵢ = rᵢ^(1/(m−1)), the memberships are
uᵢ = tᵢ / S where S = Σ tᵢ. So uᵢᵐ = tᵢ rᵢ S⁻ᵐ, and the row adds d S¹⁻ᵐ to the objective. Every rᵢ and tᵢ lies in
[0, 1], so nothing overflows however near m is to 1, and a row on a centre belongs wholly to it.
"""

from __future__ import annotations

from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.emitting import WIDE_BYTES
from peakmeans.kernels.power import exp2, log2
from peakmeans.kernels.shuffles import four_totals
from peakmeans.kernels.tiles import all_distances, load_tile
from peakmeans.kernels.vectors import (
    fill,
    fma,
    keep_rolled,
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

#: Rows go in strips of this many tiles. Each stage takes the whole strip, so its slow steps overlap, and lanes are
#: summed in the data's precision for a strip before they join the float64 totals.
TILES = 16


@inlined
def _distances(values: NDArray, start: int, count: int, fours: NDArray, tiles: NDArray, table: NDArray) -> None:
    """Transpose a strip into `tiles`, and write its squared distances to `table`, a row for each centre."""
    for t in range(count):
        load_tile(values, start + t * lanes(values), tiles, t * tiles.shape[1])
        all_distances(tiles, t * tiles.shape[1], fours, table, t * lanes(values), table.shape[1])


@inlined
def _shares(
    values: NDArray, start: int, count: int, fours: NDArray, k: int, m: float, times_ratio: bool, room: Any
) -> None:
    """For a strip: write tᵢ (or tᵢ rᵢ) to `table`, d to `least` and S to `whole`."""
    tiles, table, least, whole = room
    width, step = lanes(values), table.shape[1]
    _distances(values, start, count, fours, tiles, table)
    for at in range(0, count * width, width):
        lowest = load(table, at)
        for centre in range(1, k):
            keep_rolled()
            lowest = minimum(lowest, load(table, centre * step + at))
        store(least, at, lowest)
        store(whole, at, fill(whole, 0.0))
    for row in range(0, k * step, step):
        for at in range(0, count * width, width):
            keep_rolled()
            distance, lowest = load(table, row + at), load(least, at)
            share = ratio = select(distance > lowest, lowest / distance, 1.0)
            if m == 2:
                store(whole, at, load(whole, at) + share)
                share = share * ratio if times_ratio else share
            store(table, row + at, share)
        if m != 2:
            logarithms = TILES * width
            for at in range(0, count * width, width):
                keep_rolled()
                store(whole, logarithms + at, log2(load(table, row + at)) * (1 / (m - 1)))
            for at in range(0, count * width, width):
                keep_rolled()
                share, ratio = exp2(load(whole, logarithms + at)), load(table, row + at)
                share = select(ratio > 0.0, share, 0.0)
                store(whole, at, load(whole, at) + share)
                store(table, row + at, share * ratio if times_ratio else share)


@inlined
def _pull(tiles: NDArray, at: int, table: NDArray, row: int, count: int, centres: NDArray, centre: int) -> Any:
    """Σ w uᵐ (v − x) over a strip, for one centre and four features."""
    width = lanes(tiles)
    va, vb = spread(centres, centre), spread(centres, centre + 1)
    vc, ve = spread(centres, centre + 2), spread(centres, centre + 3)
    a = b = c = e = fill(tiles, 0.0)
    for t in range(count):
        keep_rolled()
        pull, x = load(table, row + t * width), at + t * tiles.shape[1]
        a = fma(va - load(tiles, x), pull, a)
        b = fma(vb - load(tiles, x + width), pull, b)
        c = fma(vc - load(tiles, x + 2 * width), pull, c)
        e = fma(ve - load(tiles, x + 3 * width), pull, e)
    return four_totals(a, b, c, e)


def make_room(values: NDArray, k: int) -> tuple[NDArray, ...]:
    """Scratch space for a strip. The spare vector in each row keeps strided reads out of one cache set."""
    width = WIDE_BYTES // values.itemsize
    shapes = (TILES, (values.shape[1] + 3) // 4 * 4 + 1), ((k + 3) // 4 * 4, TILES + 1), (1, TILES), (2, TILES)
    sizes = [rows * vectors * width for rows, vectors in shapes]
    space = np.zeros(sum(sizes) + width, values.dtype)
    starts = accumulate(sizes, initial=-space.ctypes.data % WIDE_BYTES // values.itemsize)
    return tuple(space[at : at + size].reshape(shape[0], -1) for at, size, shape in zip(starts, sizes, shapes))  # noqa: B905


@kernel
def add_fuzzy_rows(
    values: NDArray, weights: NDArray, fours: NDArray, centres: NDArray, m: float, sums: NDArray, room: Any
) -> float:
    """Add every row's w uᵐ (x − v) and w uᵐ to each centre's row of `sums`. Return Σ w uᵐ ‖x − v‖²."""
    n, d = values.shape
    k, stride = sums.shape
    tiles, table, least, whole = room
    width, step = lanes(values), table.shape[1]
    objective = 0.0
    for start in range(0, n, TILES * width):
        count = min(TILES, (n - start + width - 1) // width)
        _shares(values, start, count, fours, k, m, True, room)
        # The second row of `whole` takes each row's weight, and the first then becomes w S⁻ᵐ.
        for lane in range(count * width):
            whole[1, lane] = start + lane < n
        if weights.size:
            for lane in range(min(count * width, n - start)):
                whole[1, lane] = weights[np.uintp(start + lane)]
        costs = fill(values, 0.0)
        for at in range(0, count * width, width):
            keep_rolled()
            s, weight = load(whole, at), load(whole, TILES * width + at)
            scale = weight / (s * s) if m == 2 else weight * exp2(log2(s) * -m)
            costs = fma(load(least, at), s * scale, costs)
            store(whole, at, scale)
        objective += total(costs)
        for centre in range(k):
            pulls = fill(values, 0.0)
            for at in range(0, count * width, width):
                keep_rolled()
                pull = load(table, centre * step + at) * load(whole, at)
                store(table, centre * step + at, pull)
                pulls = pulls + pull
            sums[centre, stride - 4] += total(pulls)
        # Sixteen centres at a time, so that their part of the table stays in the first-level cache.
        for group in range(0, k, 16):
            for feature in range(0, d, 4):
                for centre in range(group, min(group + 16, k)):
                    at = centre * stride + feature
                    pull = _pull(tiles, feature * width, table, centre * step, count, centres, at)
                    store(sums, at, load_quad(sums, at, 4) - pull)
    return objective


@kernel
def tabulate(values: NDArray, fours: NDArray, m: float, out: NDArray, room: Any) -> None:
    """Write every row's memberships; or its distances to the centres, if m is 0."""
    n, k = out.shape
    tiles, table, _, whole = room
    width, step = lanes(values), table.shape[1]
    for start in range(0, n, TILES * width):
        count = min(TILES, (n - start + width - 1) // width)
        if m == 0:
            _distances(values, start, count, fours, tiles, table)
        else:
            _shares(values, start, count, fours, k, m, False, room)
        for row in range(0, k * step, step):
            for at in range(0, count * width, width):
                keep_rolled()
                cell = load(table, row + at)
                store(table, row + at, sqrt(cell) if m == 0 else cell / load(whole, at))
        for lane in range(min(count * width, n - start)):
            for centre in range(k):
                out[np.uintp(start + lane), np.uintp(centre)] = table[np.uintp(centre), np.uintp(lane)]
