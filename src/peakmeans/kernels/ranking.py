"""The n nearest centres of each row, nearest first, and in a tie the lowest label first.

There is a loop for each way of finding the one nearest centre, and it measures distances just as that does.
Those that screen first take the n-th least of some upper bounds, and then measure whatever may lie within it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import allocating, inlined, kernel, trailing_zeros
from peakmeans.kernels.groups import group_distances, least_of_groups, round_rows, widened
from peakmeans.kernels.layouts import GROUP
from peakmeans.kernels.screening import ROWS, all_products, lower_bound, quantize, squared_distance
from peakmeans.kernels.simd.vectors import (
    bits,
    broad,
    fill,
    fma,
    hidden,
    item,
    keep_rolled,
    lanes,
    load,
    load_as,
    maximum,
    minimum,
    select,
    store,
)
from peakmeans.kernels.tiles import four_distances, load_tiles, partial_scales, round_up, scratch


@inlined
def clear(like: Any, leasts: NDArray, n: int) -> None:
    for place in range(n):
        keep_rolled()
        store(leasts, place * lanes(like), fill(like, np.inf))


@inlined
def keep_least(value: Any, leasts: NDArray, n: int) -> None:
    """Take one more value into each lane's n least, which are n sorted vectors."""
    for place in range(n):
        keep_rolled()
        held = load_as(value, leasts, place * lanes(value))
        store(leasts, hidden(place * lanes(value)), minimum(value, held))
        value = maximum(value, held)


@inlined
def _keep_nearest(distance: Any, centre: int, leasts: NDArray, whose: NDArray, n: int) -> None:
    """`keep_least`, with the labels. Each place takes what is before it, or the new centre, or stays."""
    width = lanes(distance)
    before, label_before = fill(distance, -np.inf), distance
    for place in range(n):
        keep_rolled()
        held, label = load_as(distance, leasts, place * width), load_as(distance, whose, place * width)
        store(leasts, place * width, maximum(before, minimum(distance, held)))
        store(
            whose,
            hidden(place * width),
            select(distance < held, select(distance < before, label_before, centre), label),
        )
        before, label_before = held, label


@kernel
def rank_all(values: NDArray, fours: NDArray, labels: NDArray, squares: NDArray, gaps: Any) -> None:
    """Fill `labels` and `squares`, which are rows × n, by measuring every distance."""
    d, n, zero = values.shape[1], labels.shape[1], broad(values)
    rows = lanes(zero)
    tile, four = scratch(d * rows, values.dtype), scratch(4 * rows, values.dtype)
    leasts, whose = scratch(n * rows, values.dtype), scratch(n * rows, values.dtype)
    for first in range(0, len(values), rows):
        load_tiles(values, first, rows, tile, rows)
        clear(zero, leasts, n)
        for number in range(len(fours)):
            distances = four_distances(zero, tile, np.intp(0), rows, fours, number, gaps)
            for i in range(4):
                store(four, i * rows, distances[i])
            for i in range(4):
                distance, centre = load_as(zero, four, i * rows), 4 * number + i
                if bits(distance < load_as(zero, leasts, (n - 1) * rows)):
                    _keep_nearest(distance, centre, leasts, whose, min(n, centre + 1))
        if gaps is not None:
            scale = partial_scales(zero, tile, np.intp(0), rows, d)
            for place in range(n):
                store(leasts, place * rows, load_as(zero, leasts, place * rows) * scale)
        for lane in range(min(rows, len(values) - first)):
            for place in range(n):
                keep_rolled()
                at = np.uintp(first + lane), np.uintp(place)
                labels[at], squares[at] = item(whose, place * rows + lane), item(leasts, place * rows + lane)


@allocating
def empty_lists(values: NDArray, n: int) -> Any:
    """For ROWS rows, sorted squared distances and their labels. Each list is whole vectors, after one of padding."""
    stride = round_up(n, lanes(values)) + lanes(values)
    return scratch(ROWS * stride, values.dtype), scratch(ROWS * stride, values.dtype), stride


@inlined
def start_lists(lists: Any) -> None:
    leasts, _, stride = lists
    for row in range(ROWS):
        for place in range(0, stride, lanes(leasts)):
            keep_rolled()
            store(leasts, row * stride + place, fill(leasts, np.inf if place else -np.inf))


@inlined
def _if_behind(held: Any, label: Any, square: float, centre: int, chosen: Any, other: Any) -> Any:
    return select(held > square, chosen, select(held < square, other, select(label > centre, chosen, other)))


@inlined
def insert(lists: Any, row: int, square: float, centre: int) -> None:
    """`_keep_nearest` for one row, whose places are the lanes. It has no branch for the processor to guess."""
    leasts, whose, stride = lists
    for at in range((row + 1) * stride - lanes(leasts), row * stride, -lanes(leasts)):
        keep_rolled()
        held, before = load(leasts, at), load(leasts, at - 1)
        label, label_before = load(whose, at), load(whose, at - 1)
        moved = _if_behind(before, label_before, square, centre, label_before, fill(label, centre))
        store(whose, hidden(at), _if_behind(held, label, square, centre, moved, label))
        store(leasts, at, maximum(before, minimum(held, square)))


@inlined
def copy_lists(lists: Any, start: int, labels: NDArray, squares: NDArray) -> None:
    leasts, whose, stride = lists
    for row in range(min(ROWS, len(labels) - start)):
        for place in range(labels.shape[1]):
            keep_rolled()
            at, listed = (np.uintp(start + row), np.uintp(place)), row * stride + lanes(leasts) + place
            labels[at], squares[at] = item(whose, listed), item(leasts, listed)


@kernel
def rank_screened(values: NDArray, described: Any, labels: NDArray, squares: NDArray) -> bool:
    """`rank_all` by way of `screening.py`. Return False on meeting a row too long to square."""
    centres, origin, unit, fours, terms = described
    k, n = len(centres), labels.shape[1]
    tile, pairs = scratch(len(origin) * lanes(values), values.dtype), scratch(len(origin) // 2 * ROWS, np.int32)
    products, lengths = scratch(4 * len(fours) * ROWS, np.int32), scratch(np.intp(ROWS), np.float32)
    leasts, lists = scratch(n * ROWS, np.float32), empty_lists(values, n)
    # Each run of centres offers only its least bound. With this many runs, few hold two of the n nearest.
    run = max(1, k // (8 * n))
    for start in range(0, len(values), ROWS):
        if not quantize(values, start, origin, unit, tile, pairs, lengths) < np.inf:
            return False
        all_products(values, start + ROWS, pairs, fours, products)
        start_lists(lists)
        for lane in range(0, min(ROWS, len(values) - start), lanes(broad(lengths))):
            length = load_as(broad(lengths), lengths, lane)
            clear(length, leasts, n)
            for first in range(0, k, run):
                least = fill(length, np.inf)
                for centre in range(first, min(first + run, k)):
                    keep_rolled()
                    lower = lower_bound(products, lane, length, terms, centre) + item(terms, 4 * centre + 3)
                    least = minimum(fma(length, item(terms, 4 * centre + 1) * np.float32(-2), lower), least)
                keep_least(least, leasts, n)
            ceiling = load_as(length, leasts, (n - 1) * lanes(length))
            for centre in range(k):
                open_lanes = bits(lower_bound(products, lane, length, terms, centre) <= ceiling)
                while open_lanes:
                    row = lane + trailing_zeros(open_lanes)
                    open_lanes &= open_lanes - 1
                    insert(lists, row, squared_distance(values, start + row, centres, centre), centre)
        copy_lists(lists, start, labels, squares)
    return True


@kernel
def rank_in_groups(values: NDArray, described: Any, labels: NDArray, squares: NDArray) -> bool:
    """`rank_all` by way of `groups.py`. Return False on a row too long to square, or if the grid is too coarse."""
    columns, origin, scale, slack, fours, centre_squares = described
    n_groups, n, measured = len(columns), labels.shape[1], 0
    tile, pairs = scratch(len(origin) * lanes(values), values.dtype), scratch(len(origin) // 2 * ROWS, np.int32)
    lengths, reaches = scratch(np.intp(ROWS), np.float32), scratch(np.intp(ROWS), np.float32)
    zero, distances = broad(lengths), scratch(np.intp(GROUP), values.dtype)
    table, leasts = scratch(n_groups * lanes(zero), np.float32), scratch(n * lanes(zero), np.float32)
    lists = empty_lists(values, n)
    for start in range(0, len(values), ROWS):
        if measured > (start + 8 * ROWS) * (2 * n + n_groups // 6):
            return False
        if not round_rows(values, start, origin, scale, tile, pairs, lengths) < np.inf:
            return False
        start_lists(lists)
        for lane in range(0, ROWS, lanes(zero)):
            least_of_groups(pairs, lane, fours, centre_squares, table)
            clear(zero, leasts, n)
            for group in range(n_groups):
                keep_least(load_as(zero, table, group * lanes(zero)), leasts, n)
            last = load_as(zero, leasts, (n - 1) * lanes(zero))
            ceiling = widened(last, 2 * slack, lengths, lane)
            store(reaches, lane, widened(last, slack, lengths, lane))
            for group in range(n_groups):
                open_lanes = bits(load_as(zero, table, group * lanes(zero)) <= ceiling)
                while open_lanes:
                    row, measured = lane + trailing_zeros(open_lanes), measured + 1
                    open_lanes &= open_lanes - 1
                    found = group_distances(values, start + row, columns, group)
                    store(distances, np.intp(0), found)
                    near = bits(found <= item(reaches, row) * (1 / (scale * scale)))
                    while near:
                        place = trailing_zeros(near)
                        near &= near - 1
                        insert(lists, row, item(distances, place), group * GROUP + place)
        copy_lists(lists, start, labels, squares)
    return True
