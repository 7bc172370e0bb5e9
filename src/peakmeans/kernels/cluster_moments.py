"""The moments of each feature in each cluster, from rows that may have gaps."""

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import kernel


@kernel
def labelled_moments(values: NDArray, weights: NDArray, labels: NDArray, k: int) -> tuple[NDArray, ...]:
    """A shift s, Σ w, Σ w (x − s) and Σ w (x − s)², each as clusters × features, over the finite values.

    Rows labelled -1 are left out. The shift is the first value met, so that the squares keep their digits.
    """
    n, d = values.shape
    shift, total, first, second = np.zeros((k, d)), np.zeros((k, d)), np.zeros((k, d)), np.zeros((k, d))
    for i in range(n):
        if labels[i] < 0:
            continue
        c, weight = np.uint64(labels[i]), weights[i] if weights.size else 1.0
        for j in range(d):
            x = np.float64(values[i, j])
            if abs(x) < np.inf:
                if total[c, j] == 0:
                    shift[c, j] = x
                offset = x - shift[c, j]
                total[c, j] += weight
                first[c, j] += weight * offset
                second[c, j] += weight * offset * offset
    return shift, total, first, second
