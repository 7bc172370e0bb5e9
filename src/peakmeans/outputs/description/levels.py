"""How much of each cluster has each level of a text or categorical column."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

MAX_LEVELS, MAX_CELLS = 1000, 2**18
#: For each level that occurs, its rows and its weight in each cluster, as two rows. A missing value is the level None.
#: None in place of the whole stands for a column of too many levels.
Levels = dict[str | None, NDArray] | None


def most_levels(k: int) -> int:
    return int(np.clip(MAX_CELLS // k, 64, MAX_LEVELS))


def count_levels(column: pa.ChunkedArray, labels: NDArray, weights: NDArray | None, k: int) -> Levels:
    encoded = pc.dictionary_encode(column).combine_chunks()
    absent = len(encoded.dictionary)
    # Skipped rows are counted under one more code, which is then dropped.
    codes = np.where(labels < 0, absent + 1, encoded.indices.cast(pa.int32()).fill_null(absent).to_numpy())
    used = np.flatnonzero(np.bincount(codes, minlength=absent + 2)[:-1])
    if len(used) > most_levels(k):
        return None
    firsts = np.full(absent + 2, len(used) * k + 1)
    firsts[used] = np.arange(len(used)) * k
    cells, size = firsts.take(codes) + labels, len(used) * k
    rows = np.bincount(cells, minlength=size)[:size]
    weight = rows if weights is None else np.bincount(cells, weights, size)[:size]
    counts = np.stack([rows.reshape(-1, k), weight.reshape(-1, k)], axis=1, dtype=np.float64)
    names = encoded.dictionary.take(pa.array(used, mask=used == absent)).to_pylist()
    return _added({}, list(zip(names, counts, strict=True)), k)


def merge_levels(left: Levels, right: Levels, k: int) -> Levels:
    return None if left is None or right is None else _added(dict(left), list(right.items()), k)


def _added(levels: dict[str | None, NDArray], more: list[tuple[str | None, NDArray]], k: int) -> Levels:
    for name, counts in more:
        levels[name] = levels[name] + counts if name in levels else counts
    return levels if len(levels) <= most_levels(k) else None
