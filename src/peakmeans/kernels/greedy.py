"""Greedy choice among candidates for centres, from each row's distances to a few of them."""

import heapq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import allocating, kernel


@allocating
def _by_candidate(lists: NDArray, costs: NDArray, present: NDArray) -> Any:
    """The rows that could gain from each candidate and their costs with it, and where each candidate's begin."""
    starts = np.zeros(lists.max() + 3, np.int64)
    for row in range(len(lists)):
        for place in range(lists.shape[1]):
            starts[lists[row, place] + 2] += lists[row, place] >= 0 and costs[row, place] < present[row]
    for candidate in range(1, len(starts)):
        starts[candidate] += starts[candidate - 1]
    rows, offers = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    for row in range(len(lists)):
        for place in range(lists.shape[1]):
            if lists[row, place] >= 0 and costs[row, place] < present[row]:
                entry = starts[lists[row, place] + 1]
                rows[entry], offers[entry] = row, costs[row, place]
                starts[lists[row, place] + 1] += 1
    return starts[:-1], rows, offers


@kernel
def pick_greedily(lists: NDArray, costs: NDArray, present: NDArray, owners: NDArray, first: int, gains: NDArray) -> Any:
    """Pick candidates one by one, each time the one that saves most, and return them. Write what each saved.

    Each row has a list of candidates, its cost with each, and its `present` cost. As picks lower that, the row's
    owner becomes `first` plus the pick's number. Picking ends when `gains` is full, or nothing more can be saved.
    """
    starts, rows, offers = _by_candidate(lists, costs, present)
    heap = [(-np.inf, candidate) for candidate in range(len(starts) - 1)]
    picks, count = np.empty(len(gains), np.int64), 0
    while heap and count < len(gains):
        candidate, gain = heapq.heappop(heap)[1], 0.0
        entries = range(starts[candidate], starts[candidate + 1])
        for entry in entries:
            gain += max(present[rows[entry]] - offers[entry], 0.0)
        if gain <= 0:
            continue
        if heap and gain < -heap[0][0]:  # Gains only fall, so the others need measuring only when they come first.
            heapq.heappush(heap, (-gain, candidate))
            continue
        for entry in entries:
            if offers[entry] < present[rows[entry]]:
                present[rows[entry]], owners[rows[entry]] = offers[entry], first + count
        picks[count], gains[count] = candidate, gain
        count += 1
    return picks[:count]
