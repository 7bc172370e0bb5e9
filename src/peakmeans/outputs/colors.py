"""The colour of each cluster, the same in figures and in maps."""

import colorsys

import numpy as np
from numpy.typing import NDArray

#: The first seven are Okabe and Ito's, which people with any common colour blindness can tell apart.
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#c9bd1e", "#6a3d9a", "#8c564b", "#777777")


def cluster_colors(k: int) -> NDArray:
    """RGB, from 0 to 1, for each cluster. Past the palette, hues a golden angle apart keep near numbers distinct."""
    if k <= len(PALETTE):
        return np.array([list(bytes.fromhex(color[1:])) for color in PALETTE[:k]]).reshape(k, 3) / 255
    return np.array(
        [colorsys.hsv_to_rgb(n * 0.381966 % 1, 0.85 - 0.3 * (n % 2), 0.9 - 0.13 * (n % 3)) for n in range(k)]
    )
