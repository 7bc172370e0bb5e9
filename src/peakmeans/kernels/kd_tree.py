"""Nearest centres for very few features and very many centres: a k-d tree, searched by a tile of rows at a time.

Rows are first sorted by the cell that holds them, so the rows of a tile need nearly the same leaves. Distances have
the same bits as those of `nearest.py`. That to a box is rounded in the same way, so it exceeds none within the box.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import allocating, inlined, kernel, trailing_zeros
from peakmeans.kernels.layouts import in_fours
from peakmeans.kernels.ranking import clear
from peakmeans.kernels.simd.vectors import (
    bits,
    fill,
    fma,
    hidden,
    item,
    keep_rolled,
    lanes,
    load,
    maximum,
    minimum,
    select,
    store,
    total,
)
from peakmeans.kernels.tiles import four_distances, scratch, store_four

#: The most centres in a leaf, and how many more times it is halved into the cells by which rows are sorted.
LEAF, CELL_LEVELS = 16, 2
#: Rows that descend the tree together, so that none waits for its last step.
STRIP = 256


class Tree(NamedTuple):
    """Node 1 is the root, and node i has the children 2i and 2i + 1."""

    #: For each node above the cells, the feature that divides it and the value.
    axes: NDArray
    cuts: NDArray
    #: Nodes × features × 2: the least and greatest values, down to the leaves.
    boxes: NDArray
    #: The centres and their labels, leaf by leaf, padded with some that are infinitely far.
    fours: NDArray
    labels: NDArray


def suits(k: int, d: int, itemsize: int) -> bool:
    """Whether it is quicker than `groups.py`. Each feature doubles the leaves that a search opens."""
    return k >> d >= 24 * itemsize


def build(centres: NDArray) -> Tree:
    """Halve each node at the median of its widest feature."""
    k, d = centres.shape
    leaves = 1 << ((k - 1) // LEAF).bit_length()
    cells = leaves << CELL_LEVELS
    size = -(-k // cells) * cells
    # Some centres come twice, so that all the nodes of a level are of one size.
    features, order = centres.T.take(np.arange(size) * k // size, axis=1), np.arange(size)
    axes, cuts = np.zeros(cells, np.intp), np.zeros(cells, centres.dtype)
    boxes = np.zeros((2 * leaves, d, 2), centres.dtype)
    for count in (1 << level for level in range(cells.bit_length() - 1)):
        nodes, half = slice(count, 2 * count), size // count // 2
        points = features.take(order, axis=1).reshape(d, count, -1)
        if count <= leaves:
            boxes[nodes] = np.transpose([points.min(axis=2), points.max(axis=2)])
            widths = boxes[nodes, :, 1] / 2 - boxes[nodes, :, 0] / 2
        else:  # The halves of the last box are estimate enough.
            widths[np.arange(count // 2), axes[count // 2 : count]] /= 2
            widths = widths.repeat(2, axis=0)
        axes[nodes] = widths.argmax(axis=1)
        keys = points[axes[nodes], np.arange(count)]
        places = np.argpartition(keys, half, axis=1) + 2 * half * np.arange(count)[:, None]
        cuts[nodes], order = keys.take(places[:, half]), order.take(places.ravel())
    labels = order * k // size
    is_copy = labels == (order - 1) * k // size
    return Tree(axes, cuts, boxes, in_fours(np.where(is_copy[:, None], np.inf, centres[labels]), np.inf), labels)


@allocating
def _sorted_by_cell(values: NDArray, axes: NDArray, cuts: NDArray) -> Any:
    """The rows' numbers in that order, and each row's cell."""
    (count, d), n_cells = values.shape, len(axes)
    cells, order, starts = np.empty(count, np.uint32), np.empty(count, np.uint32), np.zeros(2 * n_cells, np.uint32)
    for start in range(0, count, STRIP):
        for level in range(trailing_zeros(n_cells)):
            for row in range(start, min(start + STRIP, count)):
                node = np.intp(item(cells, row)) if level else 1
                cells[np.uintp(row)] = 2 * node + (item(values, row * d + item(axes, node)) >= item(cuts, node))
    for row in range(count):
        starts[cells[row]] += 1
    before = 0
    for cell in range(n_cells, 2 * n_cells):
        starts[cell], before = before, before + starts[cell]
    for row in range(count):
        cell = item(cells, row)
        order[starts[cell]] = row
        starts[cell] += 1
    return order, cells


@inlined
def _box_distance(tile: NDArray, boxes: NDArray, node: int) -> Any:
    d, squares = boxes.shape[1], fill(tile, 0.0)
    for feature in range(d):
        keep_rolled()
        x, at = load(tile, feature * lanes(tile)), 2 * (node * d + feature)
        gap = x - minimum(maximum(x, item(boxes, at)), item(boxes, at + 1))
        squares = fma(gap, gap, squares)
    return squares


@inlined
def _insert(distance: Any, centre: int, leasts: NDArray, whose: NDArray, n: int) -> None:
    """Take a centre into each lane's n nearest.

    Centres come in any order, so a tie compares their labels. That makes it slower than `ranking._keep_nearest`.
    """
    label = fill(distance, centre)
    for at in range(0, n * lanes(distance), lanes(distance)):
        keep_rolled()
        held, own = load(leasts, at), load(whose, at)
        ahead = select(distance < held, label, select(distance > held, own, minimum(label, own)))
        store(whose, hidden(at), ahead)
        store(leasts, hidden(at), minimum(distance, held))
        label, distance = label + own - ahead, maximum(distance, held)


@inlined
def _search(tile: NDArray, home: int, tree: Any, four: NDArray, leasts: NDArray, whose: NDArray, n: int) -> None:
    """Counting `step` up takes `home ^ step` through ever larger subtrees around the leaf `home`, with no stack."""
    _, _, boxes, fours, labels = tree
    leaves, width, step, level = len(boxes) // 2, lanes(tile), 0, 0
    last, per_leaf = (n - 1) * width, len(fours) // leaves
    while step < leaves:
        node = (home ^ step) >> level
        if bits(_box_distance(tile, boxes, node) <= load(leasts, last)):
            if level:
                level -= 1
                continue
            for number in range((node - leaves) * per_leaf, (node - leaves + 1) * per_leaf):
                a, b, c, e = four_distances(fill(tile, 0.0), tile, np.intp(0), width, fours, number, None)
                worst = load(leasts, last)
                if bits(minimum(minimum(a, b), minimum(c, e)) <= worst):
                    store_four(four, np.intp(0), width, (a, b, c, e))
                    for i in range(4):
                        if n <= 2 or bits(load(four, i * width) <= worst):
                            _insert(load(four, i * width), item(labels, 4 * number + i), leasts, whose, n)
        step += 1 << level
        level = trailing_zeros(step)


@kernel
def rank_in_tree(values: NDArray, tree: Any, labels: NDArray, squares: NDArray) -> bool:
    """`ranking.rank_all` by way of a `Tree`. Return False on meeting a row too long to square."""
    (count, d), n, width = values.shape, labels.shape[1], lanes(values)
    order, cells = _sorted_by_cell(values, tree.axes, tree.cuts)
    tile, four = scratch(d * width, values.dtype), scratch(4 * width, values.dtype)
    leasts, whose = scratch(n * width, values.dtype), scratch(n * width, values.dtype)
    for first in range(0, count, width):
        for lane in range(width):
            row = np.intp(item(order, min(first + lane, count - 1)))
            for feature in range(d):
                keep_rolled()
                tile[np.uintp(feature * width + lane)] = item(values, row * d + feature)
        clear(fill(values, 0.0), leasts, n)
        middle = item(order, min(first + width // 2, count - 1))
        _search(tile, np.intp(cells[middle]) >> CELL_LEVELS, tree, four, leasts, whose, n)
        if not total(load(leasts, (n - 1) * width)) < np.inf:
            return False
        for lane in range(min(width, count - first)):
            for place in range(n):
                keep_rolled()
                at, listed = (np.uintp(item(order, first + lane)), np.uintp(place)), place * width + lane
                labels[at], squares[at] = item(whose, listed), item(leasts, listed)
    return True
