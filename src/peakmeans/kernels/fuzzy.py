"""The fuzzy c-means loops that work on differences, and so suit any data."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shares import TILES, make_room, strip_step, to_pulls, to_shares
from peakmeans.kernels.simd.shuffles import four_totals
from peakmeans.kernels.simd.vectors import add_to, broad, fill, fma, item, keep_rolled, lanes, load, sqrt, store
from peakmeans.kernels.tiles import all_distances, load_tiles


@inlined
def _distances(values: NDArray, start: int, count: int, fours: NDArray, strip: NDArray, table: NDArray) -> None:
    """Transpose the rows into `strip`, and write their squared distances to `table`."""
    zero, step = broad(values), strip_step(values)
    for lane in range(0, count, lanes(zero)):
        load_tiles(values, start + lane, lanes(zero), strip[lane:], step)
        all_distances(zero, strip, lane, step, fours, table)


@inlined
def _pull(strip: NDArray, feature: int, table: NDArray, centre: int, count: int, centres: NDArray) -> Any:
    """Σ w uᵐ (x − v) over a strip, for one centre and four features."""
    step, at = strip_step(strip), centre * centres.shape[1] + feature
    va, vb, vc, ve = item(centres, at), item(centres, at + 1), item(centres, at + 2), item(centres, at + 3)
    a = b = c = e = fill(strip, 0.0)
    for lane in range(0, count, lanes(strip)):
        keep_rolled()
        pull, x = load(table, centre * step + lane), feature * step + lane
        a = fma(load(strip, x) - va, pull, a)
        b = fma(load(strip, x + step) - vb, pull, b)
        c = fma(load(strip, x + 2 * step) - vc, pull, c)
        e = fma(load(strip, x + 3 * step) - ve, pull, e)
    return four_totals(a, b, c, e)


@kernel
def add_fuzzy_rows(
    values: NDArray, weights: NDArray, fours: NDArray, centres: NDArray, m: float, sums: NDArray
) -> float:
    """Add every row's w uᵐ (x − v) and w uᵐ to each centre's row of `sums`. Return Σ w uᵐ ‖x − v‖²."""
    n, d = values.shape
    k, stride = sums.shape
    strip, table, least, whole = make_room(values, k)
    objective = 0.0
    for start in range(0, n, TILES * lanes(values)):
        count = min(TILES * lanes(values), n - start)
        _distances(values, start, count, fours, strip, table)
        to_shares(table, count, k, m, np.bool_(True), least, whole)
        objective += to_pulls(table, weights, start, count, m, least, whole, sums)
        # Sixteen centres at a time, so that their part of the table stays in the first-level cache.
        for group in range(0, k, 16):
            for feature in range(0, d, 4):
                for centre in range(group, min(group + 16, k)):
                    add_to(sums, centre * stride + feature, _pull(strip, feature, table, centre, count, centres))
    return objective


@kernel
def tabulate(values: NDArray, fours: NDArray, m: float, out: NDArray) -> None:
    """Write every row's memberships; or its distances to the centres, if m is 0."""
    n, k = out.shape
    strip, table, least, whole = make_room(values, k)
    step = strip_step(values)
    for start in range(0, n, TILES * lanes(values)):
        count = min(TILES * lanes(values), n - start)
        _distances(values, start, count, fours, strip, table)
        if m != 0:
            to_shares(table, count, k, m, np.bool_(False), least, whole)
        for row in range(0, k * step, step):
            for lane in range(0, count, lanes(values)):
                keep_rolled()
                cell = load(table, row + lane)
                store(table, row + lane, sqrt(cell) if m == 0 else cell / load(whole, lane))
        for lane in range(count):
            for centre in range(k):
                out[np.uintp(start + lane), np.uintp(centre)] = item(table, centre * step + lane)
