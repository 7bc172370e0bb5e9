"""The rows that changed cluster, in the smaller of two forms: the rows themselves, or sums for the clusters touched."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.moving import add_moves

#: Moves are added up once that makes them this many times smaller.
WORTH_ADDING = 1.5


class Moves(NamedTuple):
    """Each of `values` adds its weight times (value − origin) to the cluster it joined, and takes it from another."""

    values: NDArray
    origin: NDArray
    weights: NDArray
    joined: NDArray
    #: -1 for none.
    left: NDArray

    def add_to(self, sums: NDArray, places: NDArray | None = None, rows: NDArray | None = None) -> None:
        """`places` gives each cluster's row of `sums`, and ends in -1. With `rows`, only those of `values` moved."""
        clusters = (self.joined, self.left) if places is None else (places[self.joined], places[self.left])
        rows = np.arange(len(self.values)) if rows is None else rows
        add_moves(frozen(self.values), rows, tuple(map(frozen, (self.weights, *clusters))), frozen(self.origin), sums)


def compacted(pieces: Sequence[Moves], k: int, rows: NDArray | None = None) -> list[Moves]:
    """The same moves, added up if that saves space. With `rows`, only those of the one piece's `values` moved."""
    touched, d = np.zeros(k + 1, bool), len(pieces[0].origin)
    for piece in pieces:
        touched[piece.joined] = touched[piece.left] = True
    clusters = np.flatnonzero(touched[:k]).astype(np.int32)
    if sum(len(piece.joined) * piece.values.itemsize for piece in pieces) <= WORTH_ADDING * 8 * len(clusters):
        whole = rows is None or len(rows) == len(pieces[0].values)
        return list(pieces) if whole else [pieces[0]._replace(values=pieces[0].values[rows])]
    places, sums = np.full(k + 1, -1, np.int32), np.zeros((len(clusters), d))
    places[clusters] = np.arange(len(clusters))
    for piece in pieces:
        piece.add_to(sums, places, rows)
    return [Moves(sums, np.zeros(d), np.ones(len(clusters)), clusters, np.full_like(clusters, -1))]
