"""The loops of preparation: the range of each column, and stored rows as features in one sweep."""

import math

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import kernel


@kernel
def widen_ranges(values: NDArray, ranges: NDArray) -> None:
    """Make the two rows of `ranges` reach each column's lowest and highest finite value."""
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            x = values[row, column]
            if math.isfinite(x):
                ranges[0, column] = min(ranges[0, column], x)
                ranges[1, column] = max(ranges[1, column], x)


@kernel
def prepare_numbers(values: NDArray, columns: NDArray, constants: NDArray, out: NDArray) -> None:
    """Fill the first features of `out` from these columns. A value that is not finite becomes NaN.

    `constants` has a row for each: the limits to clip to, the logarithm's unit or 0, the shift and the scale.
    """
    for row in range(values.shape[0]):
        for feature in range(len(columns)):
            stored, unit = np.float64(values[row, columns[feature]]), constants[feature, 2]
            x = min(max(stored, constants[feature, 0]), constants[feature, 1]) if math.isfinite(stored) else np.nan
            if unit:
                x = math.copysign(math.log(1 + abs(x) / unit), x)
            out[row, feature] = (x - constants[feature, 3]) * constants[feature, 4]


@kernel
def prepare_levels(codes: NDArray, first: int, count: int, scale: float, out: NDArray) -> None:
    """Fill `count` features of `out` with `scale` at each row's code and 0 elsewhere; with NaN for a negative code."""
    for row in range(len(codes)):
        code = codes[row]
        rest = np.nan if code < 0 else 0.0
        for level in range(count):
            out[row, first + level] = scale if level == code else rest
