"""For each row, a short list of the centres that may be its nearest; and the choice of a cluster from that list.

Rows and centres are measured from a common origin, and kept as a length and a direction in int16. Lists come from
products in a few principal components, usually as bytes, and are then put in order by products in all the
features. Nothing here is exact, but all of it gives the same bits on any CPU.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel, trailing_zeros
from peakmeans.kernels.layouts import LENGTH
from peakmeans.kernels.quads import ROW_OFFSET, ROW_PEAK, finished, longest_half
from peakmeans.kernels.simd.bytes import add_byte_products
from peakmeans.kernels.simd.integers import as_floats, count_ones, integer_total, tagged
from peakmeans.kernels.simd.shuffles import add_pair_products
from peakmeans.kernels.simd.vectors import (
    bits,
    broad,
    fill,
    fma,
    half_broad,
    hidden,
    item,
    keep_rolled,
    lanes,
    load,
    load_as,
    load_some,
    maximum,
    minimum,
    rint,
    smallest,
    store,
    total,
)
from peakmeans.kernels.tiles import fetch, scratch

#: Centres are read in panels of this many, and directions are padded to a multiple of this many features.
PANEL = 64
#: Rows that share each panel while it is in cache.
ROWS = 32
#: The most centres of a row that are measured in all the features.
MEASURED = 16
#: Greater than any squared distance. Unlike infinity, it is still a number once it is tagged.
FAR = 1e36
#: Lengths are cut to this many units, so that their squares stay under FAR.
LONGEST = 1e15


@inlined
def _direction(values: NDArray, row: int, origin: NDArray, out: NDArray, at: int) -> float:
    """Write the row's direction from the origin, which is padded with zeros, and return its distance."""
    d, width, sums = values.shape[1], lanes(values), fill(values, 0.0)
    whole = d & -width
    last = load_some(sums, values, row * d + whole, d - whole) - load_as(sums, origin, whole)
    for feature in range(0, whole, width):
        keep_rolled()
        offset = load(values, row * d + feature) - load_as(sums, origin, feature)
        sums = fma(offset, offset, sums)
    length = np.sqrt(total(fma(last, last, sums)))
    scale = LENGTH / length if length > 0 else 0.0
    for feature in range(0, whole, width):
        keep_rolled()
        store(out, at + feature, rint((load(values, row * d + feature) - load_as(sums, origin, feature)) * scale))
    if whole < d:
        store(out, at + whole, rint(last * scale))
    return length


@inlined
def _product(left: NDArray, i: int, right: NDArray, j: int, count: int) -> int:
    """Of `count` pairs of int16 from each offset."""
    sums = half_broad(left)
    for pair in range(0, count, lanes(sums)):
        keep_rolled()
        sums = add_pair_products(sums, load_as(sums, left, i + pair), load_as(sums, right, j + pair))
    return integer_total(sums)


@inlined
def _scale(length: float, pairs: NDArray, at: int, count: int) -> float:
    """What gives a rounded direction its true length. With this, a far row is still at no distance from itself."""
    return length / np.sqrt(max(_product(pairs, at, pairs, at, count), 1))


@kernel
def quantize(values: NDArray, origin: NDArray, unit: float, directions: NDArray, lengths: NDArray) -> None:
    """Write the rows' directions into zeros; and for each its length in units, and its `_scale`."""
    pairs, width = directions.view(np.int32), directions.shape[1]
    for row in range(len(values)):
        lengths[row, 0] = length = min(_direction(values, row, origin, directions, row * width) / unit, LONGEST)
        lengths[row, 1] = _scale(length, pairs, row * width // 2, width // 2)


@inlined
def _four_products(rows: NDArray, at: int, stride: int, panels: NDArray, panel: int, lane: int) -> Any:
    """Of four rows with a broad vector of a panel's columns. Both hold pairs of int16."""
    a = b = c = e = broad(panels)
    count = panels.shape[1]
    for pair in range(count):
        keep_rolled()
        columns = load_as(a, panels, (panel * count + pair) * PANEL + lane)
        a = add_pair_products(a, columns, item(rows, at + pair))
        b = add_pair_products(b, columns, item(rows, at + stride + pair))
        c = add_pair_products(c, columns, item(rows, at + 2 * stride + pair))
        e = add_pair_products(e, columns, item(rows, at + 3 * stride + pair))
    return as_floats(a), as_floats(b), as_floats(c), as_floats(e)


@inlined
def _four_byte_products(rows: NDArray, at: int, stride: int, panels: NDArray, panel: int, lane: int) -> Any:
    """`_four_products` for quads of bytes, as float32."""
    count = panels.shape[1]
    a = b = c = e = load_as(broad(panels), panels, panel * count * PANEL + lane)
    for quad in range(count - 1):
        keep_rolled()
        columns = load_as(a, panels, (panel * count + quad + 1) * PANEL + lane)
        a = add_byte_products(a, item(rows, at + quad), columns)
        b = add_byte_products(b, item(rows, at + stride + quad), columns)
        c = add_byte_products(c, item(rows, at + 2 * stride + quad), columns)
        e = add_byte_products(e, item(rows, at + 3 * stride + quad), columns)
    return finished(a), finished(b), finished(c), finished(e)


@inlined
def _to_bytes(rows: NDArray, row: int, like: NDArray, out: NDArray) -> float:
    """Round one of ROWS int16 vectors as `quads.py` expects, and return its steps to a unit. `like` is float32."""
    width, squares, peaks = len(rows) // ROWS, fill(like, 1.0), fill(like, -1.0)
    for at in range(row * width, (row + 1) * width, lanes(like)):
        keep_rolled()
        value = load_as(squares, rows, at)
        squares, peaks = fma(value, value, squares), minimum(value * value * -1.0, peaks)
    scale = min(ROW_PEAK / np.sqrt(-smallest(peaks)), longest_half(width) / np.sqrt(total(squares)))
    for at in range(row * width, (row + 1) * width, lanes(like)):
        keep_rolled()
        store(out, at, rint(load_as(squares, rows, at) * scale) + ROW_OFFSET)
    return scale


@inlined
def _project(pairs: NDArray, basis: NDArray, projected: NDArray) -> None:
    stride, width = len(pairs) // ROWS, len(basis) * PANEL
    for panel in range(len(basis)):
        for row in range(0, ROWS, 4):
            for lane in range(0, PANEL, lanes(broad(basis))):
                a, b, c, e = _four_products(pairs, row * stride, stride, basis, panel, lane)
                at = row * width + panel * PANEL + lane
                store(projected, at, rint(a * (1 / LENGTH)))
                store(projected, at + width, rint(b * (1 / LENGTH)))
                store(projected, at + 2 * width, rint(c * (1 / LENGTH)))
                store(projected, at + 3 * width, rint(e * (1 / LENGTH)))


@inlined
def _keep_two(
    products: Any, own: NDArray, row: int, terms: NDArray, panel: int, lane: int, mask: int, kept: Any
) -> None:
    """Each place in a panel keeps the two least squared distances that any panel had there, tagged with the panel."""
    slope = fma(products, load_as(products, terms, 2 * panel * PANEL + lane), item(own, 2 * row))
    squares = fma(slope, item(own, 2 * row + 1), load_as(products, terms, (2 * panel + 1) * PANEL + lane))
    squares, at = tagged(squares, mask, panel), 2 * PANEL * row + lane
    least, second, to = load_as(products, kept, at), load_as(products, kept, at + PANEL), hidden(at)
    store(kept, to, minimum(squares, least))
    store(kept, to + PANEL, minimum(maximum(squares, least), second))


@inlined
def _count_under(keys: NDArray, start: int, count: int, limit: float) -> int:
    found = 0
    for at in range(0, count, lanes(keys)):
        found += count_ones(bits(load(keys, start + at) < limit))
    return found


@inlined
def _least_kept(kept: NDArray, tags: NDArray, start: int, mask: int, most: int, chosen: NDArray) -> int:
    """Write the centres of about the `most` least of a row's kept distances, and return their count."""
    low, high = np.float32(FAR), np.float32(-FAR)
    lows, highs = fill(kept, FAR), fill(kept, -FAR)
    for at in range(start, start + PANEL, lanes(kept)):
        lows, highs = minimum(load(kept, at), lows), maximum(load(kept, at), highs)
    store(kept, len(kept) - 32, lows)
    store(kept, len(kept) - 16, highs)
    for at in range(len(kept) - 32, len(kept) - 16):
        low, high = min(low, item(kept, at)), max(high, item(kept, at + 16))
    limit = low
    for _ in range(160):  # Enough halvings to come down from FAR.
        limit = np.float32(0.5) * (low + high)
        count = _count_under(kept, start, 2 * PANEL, limit)
        if most - 3 <= count <= most or not low < limit < high:
            break
        low, high = (limit, high) if count < most else (low, limit)
    count = 0
    for half in range(start, start + 2 * PANEL, PANEL):
        places = 0
        for at in range(0, PANEL, lanes(kept)):
            places |= bits(load(kept, half + at) <= limit) << at
        while places and count < most:
            place = trailing_zeros(places)
            places &= places - 1
            chosen[np.uintp(count)] = (item(tags, half + place) & mask) * PANEL + place
            count += 1
    return count


@inlined
def _squared_distance(pairs: NDArray, at: int, own: Any, directions: NDArray, lengths: NDArray, centre: int) -> float:
    """`own` is the row's length and scale."""
    count, length, scale = directions.shape[1], item(lengths, 2 * centre), item(lengths, 2 * centre + 1)
    product = _product(pairs, at, directions, centre * count, count)
    return max(own[0] * own[0] + length * length - 2 * own[1] * scale * product, 0.0)


@kernel
def make_lists(
    values: NDArray, centres: Any, components: Any, margin: float, lists: NDArray, distances: NDArray
) -> None:
    """Write each row's nearest centres, nearest first, into `lists`, which holds -1; and their squared `distances`.

    Of the MEASURED that are nearest in the components, those within `margin` times the least distance are listed.
    `distances` may be empty.
    """
    origin, unit, directions, lengths = centres
    basis, panels, terms, in_bytes = components
    (n, d), width, longest = values.shape, 2 * directions.shape[1], lists.shape[1]
    rows, projected = scratch(ROWS * width, np.int16), scratch(ROWS * len(basis) * PANEL, np.int16)
    kept, own = scratch(np.intp(ROWS * 2 * PANEL + 32), np.float32), scratch(np.intp(2 * ROWS), np.float32)
    chosen, squares = scratch(np.intp(MEASURED), np.int32), scratch(np.intp(MEASURED), np.float32)
    pairs, tags, exact = rows.view(np.int32), kept.view(np.int32), np.empty(ROWS)
    reduced = projected if len(basis) else rows
    small = scratch(len(reduced), np.int8)
    short = small.view(np.int32) if in_bytes else reduced.view(np.int32)
    stride, mask, share = len(short) // ROWS, 1, -(-4 * d // len(panels))
    while mask < len(panels) - 1:
        mask = 2 * mask + 1
    for start in range(0, n, ROWS):
        count = min(ROWS, n - start)
        for row in range(count):
            exact[row] = min(_direction(values, start + row, origin, rows, row * width) / unit, LONGEST)
        _project(pairs, basis, projected)
        for row in range(count):
            scale = _to_bytes(reduced, row, own, small) if in_bytes else 1.0
            own[2 * row], own[2 * row + 1] = exact[row] * scale, exact[row] / scale
        for at in range(0, len(kept), lanes(kept)):
            store(kept, at, fill(kept, FAR))
        for panel in range(len(panels)):
            for row in range(0, count, 4):
                ahead = (start + ROWS + row) * d + panel * share
                fetch(values, ahead, ahead + share)
                for lane in range(0, PANEL, lanes(broad(panels))):
                    if in_bytes:
                        a, b, c, e = _four_byte_products(short, row * stride, stride, panels, panel, lane)
                    else:
                        a, b, c, e = _four_products(short, row * stride, stride, panels, panel, lane)
                    _keep_two(a, own, row, terms, panel, lane, mask, kept)
                    _keep_two(b, own, row + 1, terms, panel, lane, mask, kept)
                    _keep_two(c, own, row + 2, terms, panel, lane, mask, kept)
                    _keep_two(e, own, row + 3, terms, panel, lane, mask, kept)
        for row in range(count):
            found, least = _least_kept(kept, tags, 2 * PANEL * row, mask, np.intp(MEASURED), chosen), FAR
            for at in range(0, MEASURED, lanes(squares)):
                store(squares, at, fill(squares, FAR))
            size = exact[row], _scale(exact[row], pairs, row * width // 2, width // 2)
            for i in range(found):
                square = _squared_distance(pairs, row * width // 2, size, directions, lengths, item(chosen, i))
                squares[np.uintp(i)] = square
                least = min(least, item(squares, i))
            _write_in_order(squares, chosen, found, least * margin, lists, distances, start + row, longest)


@inlined
def _write_in_order(
    squares: NDArray, chosen: NDArray, found: int, limit: float, lists: NDArray, distances: NDArray, row: int, most: int
) -> None:
    taken = 0
    for i in range(found):
        square = item(squares, i)
        place = _count_under(squares, np.intp(0), np.intp(MEASURED), square)
        place += trailing_zeros(~(taken >> place))  # Equal distances take the places that follow.
        taken |= 1 << place
        if (place == 0) | ((place < most) & (not square > limit)):
            lists[np.uintp(row), np.uintp(place)] = item(chosen, i)
            if distances.size:
                distances[np.uintp(row), np.uintp(place)] = square


@inlined
def _cheapest(
    squares: NDArray, lists: NDArray, at: int, listed: int, nearest: int, weight: float, sizes: NDArray
) -> int:
    """The place in a row's list of the cluster where it adds least to the objective, if it is now in the `nearest`."""
    size, best = item(sizes, item(lists, at + nearest)), nearest
    if size <= 1.001 * weight or weight == 0:  # The row is the whole cluster, or changes nothing.
        return nearest
    least = item(squares, nearest) * size / (size - weight)
    for place in range(listed):
        other = item(sizes, item(lists, at + place))
        cost = item(squares, place) * other / (other + weight)
        if (cost < least) & (place != nearest):
            best, least = place, cost
    return best


@kernel
def choose(values: NDArray, weights: NDArray, centres: Any, sizes: NDArray, lists: NDArray, found: Any) -> None:
    """Label each row from its list by Hartigan's rule, and write its squared distance to that centre.

    The nearest centre is taken for the row's present cluster. `sizes` are the clusters' weights.
    """
    origin, unit, directions, lengths = centres
    labels, distances = found
    (n, d), longest = values.shape, lists.shape[1]
    direction = scratch(2 * directions.shape[1], np.int16)
    pairs, squares = direction.view(np.int32), np.empty(longest)
    for row in range(n):
        fetch(values, (row + 2) * d, (row + 3) * d)
        length = min(_direction(values, row, origin, direction, np.intp(0)) / unit, LONGEST)
        own = length, _scale(length, pairs, np.intp(0), len(pairs))
        at, listed, nearest, least = row * longest, np.intp(0), np.intp(0), np.inf
        for place in range(longest):
            centre = item(lists, at + place)
            if centre < 0:
                break
            square = _squared_distance(pairs, np.intp(0), own, directions, lengths, centre)
            squares[np.uintp(place)], listed = square, place + 1  # type: ignore[assignment]
            if square < least:
                nearest, least = place, square  # type: ignore[assignment]
        best = _cheapest(squares, lists, at, listed, nearest, weights[row], sizes)
        labels[row], distances[row] = item(lists, at + best), item(squares, best) * unit * unit
