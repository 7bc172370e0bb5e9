"""How much of each cluster has each level of a text or categorical column."""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peakmeans.kernels.centers import or_no_weights
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.levels import tally_text

MAX_LEVELS, MAX_CELLS = 1000, 2**18


class Levels(NamedTuple):
    """Those that occur. Where a column has too many, None stands in its place."""

    #: A missing value is the level None.
    names: list[str | None]
    #: Levels × 2 × clusters: the rows, and their weight.
    counts: NDArray


def most_levels(k: int) -> int:
    return min(max(MAX_CELLS // k, 64), MAX_LEVELS)


def count_levels(text: pa.Array | pa.ChunkedArray, labels: NDArray, weights: NDArray | None, k: int) -> Levels | None:
    """`text` has the type `string`, or is a dictionary of distinct ones."""
    if pa.types.is_dictionary(text.type):
        found, first = Levels([], np.zeros((0, 2, k))), 0
        for chunk in text.chunks if isinstance(text, pa.ChunkedArray) else [text]:
            rows = slice(first, first := first + len(chunk))
            own = _count_indices(chunk, labels[rows], None if weights is None else weights[rows], k)
            if (merged := merge_levels(found, own, k)) is None:
                return None
            found = merged
        return found
    if isinstance(text, pa.ChunkedArray):
        text = text.chunk(0) if text.num_chunks == 1 else pa.concat_arrays(text.chunks)
    _, offsets, content = text.buffers()
    counts = np.zeros((most_levels(k), 2, k))
    firsts = tally_text(
        frozen(np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)),
        frozen(np.frombuffer(content or b"", np.uint8)),
        frozen(text.is_null().to_numpy(zero_copy_only=False) if text.null_count else np.empty(0, bool)),
        frozen(labels),
        or_no_weights(weights),
        counts,
    )
    return None if len(firsts) > len(counts) else Levels(text.take(firsts).to_pylist(), counts[: len(firsts)].copy())


def _count_indices(text: pa.DictionaryArray, labels: NDArray, weights: NDArray | None, k: int) -> Levels | None:
    if (n_levels := len(text.dictionary)) > most_levels(k):
        # Few of them may occur.
        return count_levels(text.dictionary_decode(), labels, weights, k)
    # The last level is the missing one, and the first column holds the rows that have no label.
    cells, shape = text.indices.fill_null(n_levels).to_numpy() * np.intp(k + 1) + (labels + 1), (n_levels + 1, k + 1)
    rows = np.bincount(cells, minlength=math.prod(shape))
    totals = rows if weights is None else np.bincount(cells, weights, len(rows))
    counts = np.stack([rows.reshape(shape), totals.reshape(shape)], axis=1, dtype=np.float64)[..., 1:]
    occurring, names = np.flatnonzero(counts[:, 0].any(axis=1)), [*text.dictionary.to_pylist(), None]
    return Levels([names[level] for level in occurring], counts[occurring])


def merge_levels(left: Levels | None, right: Levels | None, k: int) -> Levels | None:
    if left is None or right is None:
        return None
    places = {name: place for place, name in enumerate(dict.fromkeys(left.names + right.names))}
    if len(places) > most_levels(k):
        return None
    counts = np.zeros((len(places), 2, k))
    counts[: len(left.names)] = left.counts
    counts[[places[name] for name in right.names]] += right.counts
    return Levels(list(places), counts)
