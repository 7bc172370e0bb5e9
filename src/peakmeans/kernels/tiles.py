"""Tiles: a wide vector's worth of rows, transposed so that each feature is one vector."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import allocating, inlined, kernel
from peakmeans.kernels.simd.emitting import WIDE_BYTES
from peakmeans.kernels.simd.shuffles import load_columns
from peakmeans.kernels.simd.vectors import fill, fma, item, keep_rolled, lanes, load_as, prefetch, select, store


@inlined
def round_up(count: int, step: int) -> int:
    return (count + step - 1) // step * step


@allocating
def scratch(size: int, dtype: Any) -> NDArray:
    """Zeros that start on a cache line. A vector that straddles two lines costs two loads."""
    space = np.zeros(size + WIDE_BYTES, dtype)
    first = (WIDE_BYTES - np.intp(space.ctypes.data % WIDE_BYTES)) // space.itemsize
    return space[first : first + size]


@inlined
def fetch(values: NDArray, start: int, stop: int) -> None:
    """Ask for the cache lines between these offsets, which may lie past the array's end."""
    for at in range(start, stop, lanes(values)):
        keep_rolled()
        prefetch(values, at)


@inlined
def store_four(tile: NDArray, at: int, step: int, columns: Any) -> None:
    store(tile, at, columns[0])
    store(tile, at + step, columns[1])
    store(tile, at + 2 * step, columns[2])
    store(tile, at + 3 * step, columns[3])


@inlined
def load_tile(values: NDArray, first: int, tile: NDArray, at: int, step: int) -> None:
    """Transpose the rows from `first` into `tile[at:]`, with features `step` apart.

    Past the end of `values`, lanes repeat the last row.
    """
    n, d = values.shape
    width = lanes(values)
    if (first + width) * d + (-d & 3) > n * d:  # The last columns are loaded with the start of the next row.
        for feature in range(d):
            for lane in range(width):
                keep_rolled()
                tile.flat[at + feature * step + lane] = values[min(first + lane, n - 1), feature]
        return
    ahead = (first + width) * d + 32 * width
    for feature in range(0, d, 4):
        columns = load_columns(values, first * d + feature, d)
        for i in range(4):
            if feature + i < d:
                # The arithmetic on this tile is long enough for the hardware's own prefetching to stop.
                prefetch(values, ahead + (feature + i) * width)
                store(tile, at + (feature + i) * step, columns[i])


@inlined
def load_tiles(values: NDArray, first: int, count: int, tile: NDArray, step: int) -> None:
    """Tiles side by side, for `count` rows or those that are left."""
    for at in range(0, min(count, len(values) - first), lanes(values)):
        keep_rolled()
        load_tile(values, first + at, tile, at, step)


@inlined
def _add_square(x: Any, centre: float, sums: Any, gaps: Any) -> Any:
    added = fma(x - centre, x - centre, sums)
    return added if gaps is None else select(x != x, sums, added)


@inlined
def count_present(zero: Any, tile: NDArray, at: int, step: int, d: int) -> Any:
    """How many features each of a tile's rows has."""
    count = zero
    for feature in range(d):
        keep_rolled()
        x = load_as(zero, tile, at + feature * step)
        count = select(x != x, count, count + 1.0)
    return count


@inlined
def partial_scales(zero: Any, tile: NDArray, at: int, step: int, d: int) -> Any:
    """For each of a tile's rows, d over the number of features that it has."""
    return fill(zero, d) / count_present(zero, tile, at, step, d)


@inlined
def four_distances(zero: Any, tile: NDArray, at: int, step: int, fours: NDArray, four: int, gaps: Any) -> Any:
    """Squared distances from a tile's rows to the centres `fours[four]`, a features × 4 block, as vectors like `zero`.

    Differences are squared directly. The shorter ‖x‖² − 2x·v + ‖v‖² would lose data far from the origin.
    With `gaps`, the sums are over the features that a row has, and are not yet scaled.
    """
    d = fours.shape[1]
    a = b = c = e = zero
    for feature in range(d):
        keep_rolled()
        x = load_as(zero, tile, at + feature * step)
        centre = 4 * (four * d + feature)
        a = _add_square(x, item(fours, centre), a, gaps)
        b = _add_square(x, item(fours, centre + 1), b, gaps)
        c = _add_square(x, item(fours, centre + 2), c, gaps)
        e = _add_square(x, item(fours, centre + 3), e, gaps)
    return a, b, c, e


@inlined
def all_distances(zero: Any, tile: NDArray, at: int, step: int, fours: NDArray, table: NDArray, gaps: Any) -> None:
    """Write a vector of squared distances for each centre. `table` is laid out like `tile`."""
    scale = zero if gaps is None else partial_scales(zero, tile, at, step, fours.shape[1])
    for four in range(fours.shape[0]):
        a, b, c, e = four_distances(zero, tile, at, step, fours, four, gaps)
        if gaps is not None:
            a, b, c, e = a * scale, b * scale, c * scale, e * scale
        store_four(table, at + 4 * four * step, step, (a, b, c, e))


@kernel
def transpose(source: NDArray, out: NDArray) -> None:
    """`out[:] = source.T`, a tile at a time. NumPy's copy strides through memory, several times slower."""
    n, d = source.shape
    width = lanes(source)
    # Some hundred columns at a time, so that the rows being written stay in cache.
    for start in range(0, d, 256):
        stop = min(start + 256, d)
        whole = start + ((stop - start) & -4)
        for first in range(0, n, width):
            done = whole if first + width <= n else start
            for column in range(start, done, 4):
                columns = load_columns(source, first * d + column, d)
                for i in range(4):
                    store(out, (column + i) * n + first, columns[i])
            if done < stop:
                for row in range(first, min(first + width, n)):
                    for column in range(done, stop):
                        out[np.uintp(column), np.uintp(row)] = source[np.uintp(row), np.uintp(column)]
