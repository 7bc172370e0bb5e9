"""The fuzzy c-means loops that work on differences, and so suit any data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel
from peakmeans.kernels.shares import TILES, make_room, strip_step, to_pulls, to_shares
from peakmeans.kernels.simd.shuffles import four_totals
from peakmeans.kernels.simd.vectors import add_to, broad, fill, fma, item, keep_rolled, lanes, load, select, sqrt, store
from peakmeans.kernels.tiles import all_distances, load_tiles, partial_scales
from peakmeans.kernels.typicality import add_typical_pulls, copy_strip


@inlined
def _distances(
    values: NDArray, start: int, count: int, fours: NDArray, strip: NDArray, table: NDArray, gaps: Any
) -> None:
    """Transpose the rows into `strip`, and write their squared distances to `table`."""
    zero, step = broad(values), strip_step(values)
    for lane in range(0, count, lanes(zero)):
        load_tiles(values, start + lane, lanes(zero), strip[lane:], step)
        all_distances(zero, strip, lane, step, fours, table, gaps)


@inlined
def _add_pull(x: Any, centre: float, pull: Any, sums: Any, gaps: Any) -> Any:
    residuals, weights = sums
    added = fma(x - centre, pull, residuals)
    if gaps is None:
        return added, weights
    return select(x != x, residuals, added), select(x != x, weights, weights + pull)


@inlined
def _pull(strip: NDArray, feature: int, table: NDArray, centre: int, count: int, centres: NDArray, gaps: Any) -> Any:
    """Σ w uᵐ (x − v) over a strip, for one centre and four features; and with `gaps`, Σ w uᵐ for each feature."""
    step, at = strip_step(strip), centre * centres.shape[1] + feature
    va, vb, vc, ve = item(centres, at), item(centres, at + 1), item(centres, at + 2), item(centres, at + 3)
    a = b = c = e = fill(strip, 0.0), fill(strip, 0.0)
    for lane in range(0, count, lanes(strip)):
        keep_rolled()
        pull, x = load(table, centre * step + lane), feature * step + lane
        a = _add_pull(load(strip, x), va, pull, a, gaps)
        b = _add_pull(load(strip, x + step), vb, pull, b, gaps)
        c = _add_pull(load(strip, x + 2 * step), vc, pull, c, gaps)
        e = _add_pull(load(strip, x + 3 * step), ve, pull, e, gaps)
    return four_totals(a[0], b[0], c[0], e[0]), four_totals(a[1], b[1], c[1], e[1])


@inlined
def _scale_pulls(strip: NDArray, d: int, table: NDArray, k: int, count: int) -> None:
    step = strip_step(strip)
    for lane in range(0, count, lanes(strip)):
        scale = partial_scales(fill(strip, 0.0), strip, lane, step, d)
        for at in range(lane, k * step, step):
            keep_rolled()
            store(table, at, load(table, at) * scale)


@kernel
def add_fuzzy_rows(
    values: NDArray,
    weights: NDArray,
    fours: NDArray,
    centres: NDArray,
    m: float,
    sums: NDArray,
    gaps: Any,
    typical: Any = None,
) -> float:
    """Add every row's w uᵐ (x − v) and w uᵐ to each centre's row of `sums`. Return Σ w uᵐ ‖x − v‖².

    For rows with gaps, `gaps` is a table like `sums`, which takes each centre's weight in each feature.
    With `typical`, the sums are the possibilistic ones of `typicality.py`.
    """
    n, d = values.shape
    k, stride = sums.shape
    strip, table, least, whole = make_room(values, k)
    distances, objective = table if typical is None else make_room(values[:, :0], k)[1], 0.0
    for start in range(0, n, TILES * lanes(values)):
        count = min(TILES * lanes(values), n - start)
        _distances(values, start, count, fours, strip, table, gaps)
        if typical is not None:
            copy_strip(table, count, k, distances)
        to_shares(table, count, k, m, np.bool_(True), least, whole)
        cost = to_pulls(table, weights, start, count, m, least, whole, sums)
        if typical is not None:
            cost = add_typical_pulls(table, distances, weights, start, count, typical, cost, whole, sums)
        objective += cost
        if gaps is not None:
            _scale_pulls(strip, d, table, k, count)
        # Sixteen centres at a time, so that their part of the table stays in the first-level cache.
        for group in range(0, k, 16):
            for feature in range(0, d, 4):
                for centre in range(group, min(group + 16, k)):
                    residuals, pulls = _pull(strip, feature, table, centre, count, centres, gaps)
                    add_to(sums, centre * stride + feature, residuals)
                    if gaps is not None:
                        add_to(gaps, centre * stride + feature, pulls)
    return objective


@kernel
def tabulate(values: NDArray, fours: NDArray, m: float, out: NDArray, gaps: Any) -> None:
    """Write every row's memberships; or its distances to the centres, if m is 0."""
    n, k = out.shape
    strip, table, least, whole = make_room(values, k)
    step = strip_step(values)
    for start in range(0, n, TILES * lanes(values)):
        count = min(TILES * lanes(values), n - start)
        _distances(values, start, count, fours, strip, table, gaps)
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
