"""The table of indices. Each is a formula over the evidence that the passes gather."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.totals import STRIP_CELLS


class FuzzyEvidence(NamedTuple):
    """Weighted sums over rows and centres, where d is a distance and u a membership."""

    #: Σ u².
    crispness: float
    #: −Σ u ln u.
    entropy: float
    #: J = Σ uᵐ d².
    objective: float
    #: Σ uᵐ d.
    lengths: float
    #: Σ ‖x − x̄‖, over rows.
    lengths_from_mean: float


@dataclass(frozen=True)
class Evidence:
    """What the indices are computed from, in the metric's space. The arrays after `mean` omit empty clusters."""

    centers: NDArray
    mean: NDArray
    means: NDArray
    sizes: NDArray
    #: Σ ‖x − the label's mean‖, and the same squared.
    lengths: NDArray
    squares: NDArray
    silhouette: float
    fuzzy: FuzzyEvidence

    @property
    def n(self) -> float:
        return self.sizes.sum()

    @property
    def c(self) -> int:
        return len(self.centers)

    @cached_property
    def separations(self) -> tuple[float, float]:
        """The least and the greatest distance between two centres."""
        least, greatest = np.array([(np.nanmin(gaps), np.nanmax(gaps)) for _, gaps in _gaps(self.centers)]).T
        return least.min(), greatest.max()


def _gaps(points: NDArray) -> Iterator[tuple[slice, NDArray]]:
    """The distances between points, a few rows at a time, with NaN from a point to itself."""
    kernel, step = Centers(points), max(8, STRIP_CELLS // len(points))
    for start in range(0, len(points), step):
        rows = slice(start, start + step)
        gaps = kernel.distances(frozen(np.ascontiguousarray(points[rows])))
        np.fill_diagonal(gaps[:, start:], np.nan)
        yield rows, gaps


def _kwon(e: Evidence) -> float:
    return (e.fuzzy.objective + ((e.centers - e.mean) ** 2).sum() / e.c) / e.separations[0] ** 2


def _pbmf(e: Evidence) -> float:
    return (e.fuzzy.lengths_from_mean / (e.c * e.fuzzy.lengths) * e.separations[1]) ** 2


def _calinski_harabasz(e: Evidence) -> float:
    between, k = e.sizes.dot(((e.means - e.mean) ** 2).sum(axis=1)), len(e.means)
    return between / e.squares.sum() * (e.n - k) / (k - 1) if k < e.n else np.nan


def _davies_bouldin(e: Evidence) -> float:
    if len(e.means) < 2:
        return np.nan
    radii = e.lengths / e.sizes
    worst = [np.fmax.reduce((radii[rows, None] + radii) / gaps, axis=1) for rows, gaps in _gaps(e.means)]
    return np.concatenate(worst).mean()


class Index(NamedTuple):
    name: str
    title: str
    best: Literal["low", "high"]
    #: Whether the index needs memberships.
    fuzzy: bool
    formula: Callable[[Evidence], float]


INDICES = {
    index.name: index
    for index in (
        Index("partition_entropy", "Partition entropy", "low", True, lambda e: e.fuzzy.entropy / e.n),
        Index("partition_coefficient", "Partition coefficient", "high", True, lambda e: e.fuzzy.crispness / e.n),
        Index(
            "modified_partition_coefficient",
            "Modified partition coefficient",
            "high",
            True,
            lambda e: 1 - e.c / (e.c - 1) * (1 - e.fuzzy.crispness / e.n),
        ),
        Index("xie_beni", "Xie-Beni", "low", True, lambda e: e.fuzzy.objective / (e.n * e.separations[0] ** 2)),
        Index("kwon", "Kwon", "low", True, _kwon),
        Index("pbmf", "PBMF", "high", True, _pbmf),
        Index("calinski_harabasz", "Calinski-Harabasz", "high", False, _calinski_harabasz),
        Index("davies_bouldin", "Davies-Bouldin", "low", False, _davies_bouldin),
        Index("silhouette", "Silhouette", "high", False, lambda e: e.silhouette),
    )
}


def evaluate(evidence: Evidence, fuzzy: bool) -> dict[str, float]:
    """The indices that apply. With one cluster none means anything, and all are NaN."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        found = {
            name: index.formula(evidence) if evidence.c > 1 else np.nan
            for name, index in INDICES.items()
            if fuzzy or not index.fuzzy
        }
    return {name: value.item() if isinstance(value, np.generic) else value for name, value in found.items()}
