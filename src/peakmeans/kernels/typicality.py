"""What possibilistic fuzzy c-means adds to the loops of fuzzy c-means.

With d a squared distance and s = γ / b, the typicality is t = 1 / (1 + (d / s)^(1/(η−1))). The objective's two terms
b t^η d + γ (1 − t)^η then add up to b d t^(η−1). Powers are taken of whichever of d / s and s / d is at most 1, so
nothing overflows however near η is to 1.

The other kernels take these steps when their argument `typical` is not None. Numba compiles each case apart.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shares import TILES, make_room, strip_step, to_pulls, to_shares
from peakmeans.kernels.simd.power import exp2, log2
from peakmeans.kernels.simd.vectors import (
    broad,
    fill,
    fma,
    item,
    keep_rolled,
    lanes,
    load,
    load_some,
    maximum,
    minimum,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import all_distances, load_tiles, round_up


class Typical(NamedTuple):
    """A row pulls each centre with the weight a uᵐ + b t^η."""

    #: For each centre γ / b, the squared distance at which a typicality is one half. They are positive.
    scales: NDArray
    eta: float
    a: float
    b: float


@inlined
def copy_strip(table: NDArray, count: int, k: int, copy: NDArray) -> None:
    step = strip_step(table)
    for row in range(0, k * step, step):
        for at in range(row, row + count, lanes(table)):
            keep_rolled()
            store(copy, at, load(table, at))


@inlined
def _typicality(distance: Any, scale: Any, eta: float) -> Any:
    """t and t^(η−1)."""
    if eta == 2:
        t = scale / (scale + distance)
        return t, t
    ratio, one = minimum(distance, scale) / maximum(distance, scale), fill(scale, 1.0)
    power = select(ratio > 0.0, exp2(log2(ratio) * (1 / (eta - 1))), 0.0)
    t, lower, far = one / (power + 1.0), exp2(log2(power + 1.0) * (1 - eta)), distance > scale
    return select(far, t * power, t), select(far, lower * ratio, lower)


@inlined
def add_typical_pulls(
    table: NDArray,
    distances: NDArray,
    weights: NDArray,
    start: int,
    count: int,
    typical: Typical,
    fuzzy: float,
    spare: NDArray,
    sums: NDArray,
) -> float:
    """Turn the w uᵐ in `table` into w (a uᵐ + b t^η), and add those up in the last column but one of `sums`.

    Return the strip's objective, given its `fuzzy` one. `spare` has room for a number for each row.
    """
    step, width, costs = strip_step(table), lanes(table), fill(table, 0.0)
    for lane in range(0, count, width):
        keep_rolled()
        weight = load_some(costs, weights, start + lane, count - lane) if weights.size else fill(costs, 1.0)
        store(spare, lane, weight * typical.b)
    for lane in range(count, round_up(count, width)):
        spare[np.uintp(lane)] = 0
    for centre in range(len(sums)):
        scale, pulls, own = fill(table, item(typical.scales, centre)), fill(table, 0.0), fill(table, 0.0)
        for lane in range(0, count, width):
            keep_rolled()
            at = centre * step + lane
            distance = load(distances, at)
            t, lower = _typicality(distance, scale, typical.eta)
            weighed = lower * load(spare, lane)
            pull = fma(weighed, t, load(table, at) * typical.a)
            store(table, at, pull)
            pulls, own = pulls + pull, fma(weighed, distance, own)
        sums[centre, -2] += total(pulls)
        costs = costs + own
    return typical.a * fuzzy + total(costs)


@kernel
def add_spreads(values: NDArray, weights: NDArray, fours: NDArray, m: float, sums: NDArray, gaps: Any) -> None:
    """Add each centre's Σ w uᵐ and Σ w uᵐ ‖x − v‖² to the first two of its four `sums`."""
    n, k, step = len(values), len(sums), strip_step(values)
    strip, table, least, whole = make_room(values, k)
    distances, zero = make_room(values[:, :0], k)[1], broad(values)
    for start in range(0, n, TILES * lanes(values)):
        count = min(TILES * lanes(values), n - start)
        for lane in range(0, count, lanes(zero)):
            load_tiles(values, start + lane, lanes(zero), strip[lane:], step)
            all_distances(zero, strip, lane, step, fours, table, gaps)
        copy_strip(table, count, k, distances)
        to_shares(table, count, k, m, np.bool_(True), least, whole)
        to_pulls(table, weights, start, count, m, least, whole, sums)
        for centre in range(k):
            costs = fill(table, 0.0)
            for at in range(centre * step, centre * step + count, lanes(values)):
                keep_rolled()
                costs = fma(load(table, at), load(distances, at), costs)
            sums[centre, 1] += total(costs)
