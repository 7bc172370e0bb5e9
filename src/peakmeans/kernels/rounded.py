"""Centres rounded to int16, and their principal components: the face of the shortlist kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels import shortlists
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.directions import principal_basis, projected
from peakmeans.kernels.layouts import LENGTH
from peakmeans.kernels.quads import Quads
from peakmeans.kernels.shortlists import FAR, PANEL
from peakmeans.kernels.simd.emitting import WIDE_BYTES
from peakmeans.kernels.tiles import scratch

#: The components are found from at most this many centres.
BASIS_CENTERS = 2048


class Rounded(NamedTuple):
    """Points as lengths and int16 directions from an origin."""

    #: Padded with zeros.
    origin: NDArray
    #: Of the lengths.
    unit: float
    #: Padded with zeros.
    directions: NDArray
    #: For each point: its length, and the factor that gives its direction that length.
    lengths: NDArray

    @classmethod
    def of(cls, points: NDArray, origin: NDArray, unit: float) -> Rounded:
        (k, d), width = points.shape, _whole_panels(points.shape[1])
        directions = scratch.py_func(k * width, np.int16).reshape(k, width)
        rounded = cls(np.pad(origin, (0, width + PANEL - d)), unit, directions, np.empty((k, 2)))
        shortlists.quantize(frozen(np.ascontiguousarray(points, np.float64)), *rounded)
        return rounded

    def choose(self, values: NDArray, weights: NDArray, sizes: NDArray, lists: NDArray) -> tuple[NDArray, NDArray]:
        """Each row's cluster by Hartigan's rule, among those in its list, and its squared distance.

        `sizes` are the clusters' weights.
        """
        found = np.empty(len(values), np.int32), np.empty(len(values))
        shortlists.choose(values, frozen(weights), self.for_kernels(), frozen(sizes), frozen(lists), found)
        return found

    def for_kernels(self) -> tuple[Any, ...]:
        return frozen(self.origin), float(self.unit), frozen(self.directions.view(np.int32)), frozen(self.lengths)

    def basis(self, count: int, guess: NDArray | None = None) -> NDArray:
        """The `principal_basis` of the directions, which may be empty."""
        some = self.directions[:: -(-len(self.directions) // BASIS_CENTERS)]
        return principal_basis(some, count, guess) if count else self.directions[:0]


class Index:
    """Finds the few nearest of at least PANEL centres, nearly always. An empty `basis` stands for all the features.

    It is quicker `in_bytes`, which are too rough where neighbouring centres are very close.
    """

    def __init__(self, centers: Rounded, basis: NDArray, in_bytes: bool = False) -> None:
        assert len(centers.lengths) >= PANEL
        self.centers, self.basis, self.in_bytes = centers, basis, in_bytes
        directions, squares = centers.directions, centers.lengths[:, 0] ** 2
        if len(basis):
            components = projected(directions, basis)
            directions = components.astype(np.int16)
            squares *= np.einsum("ij,ij->i", components, components) / LENGTH**2
        terms = np.zeros((2, _whole_panels(len(squares))), np.float32)
        terms[1] = FAR
        packed, scales, _ = Quads.of(directions) if in_bytes else (directions, 1.0, None)
        terms[:, : len(squares)] = centers.lengths[:, 0] * (-2 / LENGTH**2) / scales, squares
        self._components = _panels(basis), _panels(packed), terms.reshape(2, -1, PANEL).swapaxes(0, 1).copy()

    def of(self, centers: Rounded) -> Index:
        """A like index of other centres."""
        return Index(centers, self.basis, self.in_bytes)

    @property
    def work(self) -> int:
        """int16 multiply-adds for each row, or their equal."""
        return 2 * (self._components[0].size + self._components[1].size)

    def lists(self, values: NDArray, longest: int, margin: float) -> NDArray:
        """Up to `longest` centres for each row, and then -1. None is over `margin` times the least squared distance."""
        return self._search(values, longest, margin, 0)[0]

    def nearest(self, values: NDArray, longest: int) -> tuple[NDArray, NDArray]:
        """The lists with no margin, and the squared distances."""
        lists, squares = self._search(values, longest, np.inf, len(values))
        return lists, squares.astype(np.float64) * self.centers.unit**2

    def _search(self, values: NDArray, longest: int, margin: float, n: int) -> tuple[NDArray, NDArray]:
        found = np.full((len(values), longest), -1, np.int32), np.full((n, longest), np.inf, np.float32)
        # Copied only where a transfer to a worker has moved them off the start of a cache line.
        components = (*(frozen(_aligned(part)) for part in self._components), self.in_bytes)
        shortlists.make_lists(values, self.centers.for_kernels(), components, float(margin), *found)
        return found


def _aligned(array: NDArray) -> NDArray:
    if array.flags.c_contiguous and not array.ctypes.data % WIDE_BYTES:
        return array
    aligned = scratch.py_func(array.size, array.dtype).reshape(array.shape)
    aligned[:] = array
    return aligned


def _whole_panels(count: int) -> int:
    return -(-count // PANEL) * PANEL


def _panels(directions: NDArray) -> NDArray:
    """PANEL directions at a time, with their pairs of features side by side."""
    pairs = np.pad(directions.view(np.int32), ((0, -len(directions) % PANEL), (0, 0)))
    return _aligned(pairs.reshape(len(pairs) // PANEL, PANEL, pairs.shape[1]).swapaxes(1, 2))
