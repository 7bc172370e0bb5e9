"""Counting the levels of text in each cluster, straight from Arrow's buffers."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import inlined, kernel

#: The table of hashes has 2 ** SLOT_BITS slots, which must be more than there can be levels.
SLOT_BITS = 12
#: Text of up to so many bytes is the only one of its length with its hash.
EXACT_BYTES = 7


@inlined
def _same_bytes(text: NDArray, one: int, other: int, length: int) -> bool:
    different = 0
    for j in range(length):
        different |= text[one + j] ^ text[other + j]
    return different == 0


@kernel
def tally_text(
    offsets: NDArray, text: NDArray, absent: NDArray, labels: NDArray, weights: NDArray, counts: NDArray
) -> NDArray:
    """Add each labelled row, and its weight, to `counts`, which is levels × 2 × clusters.

    Returns the first row of each level. It stops as soon as that is one more level than `counts` has room for.
    `absent` marks the rows of the missing level, and may be empty.
    """
    most = len(counts)
    slots, firsts = np.full(1 << SLOT_BITS, -1, np.int16), np.empty(most + 1, np.int64)
    hashes, lengths, found = np.empty(most, np.uint64), np.empty(most, np.int64), 0
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        start = np.int64(offsets[i])
        length, key = -1 if absent.size and absent[i] else offsets[i + 1] - start, np.uint64(0)
        for j in range(length):
            key = key * np.uint64(257) + text[np.uint64(start + j)]
        slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - SLOT_BITS)
        while slots[slot] >= 0:
            seen = np.uint64(slots[slot])
            alike = hashes[seen] == key and lengths[seen] == length
            if alike and (length <= EXACT_BYTES or _same_bytes(text, start, offsets[firsts[seen]], length)):
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
        if slots[slot] < 0:
            firsts[found] = i
            if found == most:
                return firsts
            slots[slot], hashes[found], lengths[found] = found, key, length
            found += 1
        level, label = np.uint64(slots[slot]), np.uint64(labels[i])
        counts[level, 0, label] += 1
        counts[level, 1, label] += weights[i] if weights.size else 1.0
    return firsts[:found]
