"""Sums of the rows' squared distances, by which the search chooses its swaps and compares its optima."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import kernel


@kernel
def cluster_sums(labels: NDArray, best: NDArray, second: NDArray, weights: NDArray, k: int) -> tuple[NDArray, NDArray]:
    """Each cluster's error, and how much it would rise if its rows went to their next nearest centres."""
    errors, losses = np.zeros(k), np.zeros(k)
    for row in range(len(labels)):
        errors[labels[row]] += best[row] * weights[row]
        losses[labels[row]] += (second[row] - best[row]) * weights[row]
    return errors, losses


@kernel
def rows_at(labels: NDArray, best: NDArray, weights: NDArray, targets: NDArray) -> NDArray:
    """For each cluster, the row at which its running error passes its target, which is used up on the way."""
    rows = np.zeros(len(targets), np.int64)
    for row in range(len(labels)):
        label = labels[row]
        if targets[label] >= 0:
            rows[label] = row
            targets[label] -= best[row] * weights[row]
    return rows


@kernel
def excess_sums(errors: NDArray, others: NDArray, weights: NDArray, unit: float) -> tuple[float, float]:
    """The sum and the sum of squares of the weighted amounts, in `unit`s, by which `others` exceed `errors`."""
    total = squares = 0.0
    for row in range(len(errors)):
        excess = (others[row] - errors[row]) * weights[row] / unit
        total += excess
        squares += excess * excess
    return total, squares
