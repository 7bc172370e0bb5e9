"""Where shortlists pay, how many components they need, and greedy k-means++ in a few large batches."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Statistic
from peakmeans.features.survey import Survey
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.greedy import pick_greedily
from peakmeans.kernels.rounded import Index, Rounded
from peakmeans.kernels.shortlists import PANEL
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.distinct import first_distinct
from peakmeans.statistics.moves import Moves
from peakmeans.statistics.sample import Sample

NAME = "batched k-means++"
#: With fewer clusters, features, centre values or multiply-adds in a pass, the search on the sample is quick enough,
#: and takes fewer passes.
LEAST_CLUSTERS, LEAST_FEATURES, LEAST_VALUES, LEAST_WORK = 256, 32, 2**15, 2e9
#: The centres in a row's list.
LIST_LENGTH = 8
#: Lists are tried on this many rows, whose squared distances they may overstate by this share.
TRIAL_ROWS, MOST_EXCESS = 1024, 2e-3
#: Seeds need less: the steps that follow move them much further.
SEEDING_EXCESS = 1e-2
COMPONENTS = (64, 128, 256, 512)
#: Seeding uses this many rows, and tries this many candidates, for each centre; in this many batches.
ROWS_PER_CLUSTER, TRIALS, BATCHES = 16, 4, 3
#: int16 multiply-adds take about this share of the time that the engine assumes.
INT16_COST = 0.06


@dataclass(frozen=True)
class Rounding:
    """The origin and the unit of length in which a fit's rows and centres are rounded to int16."""

    origin: NDArray
    unit: float

    @classmethod
    def of(cls, sample: Sample) -> Rounding:
        """Medians, because a far row would drag a mean away from all the others."""
        some = sample.values[:65].astype(np.float64)
        origin = np.sort(some, axis=0)[len(some) // 2]
        lengths = np.sort(np.sqrt(((some - origin) ** 2).sum(axis=1)))
        return cls(origin, float(lengths[len(some) // 2] or lengths[-1] or np.abs(sample.values - origin).max()))

    def __call__(self, points: NDArray) -> Rounded:
        return Rounded.of(points, self.origin, self.unit)


def trusted_index(
    centers: NDArray, rounded: Rounded, rows: NDArray, excess: float, guess: Index | None
) -> Index | None:
    """The quickest index that overstates these rows' squared distances by under `excess` of them.

    It is no quicker than `guess`. None if even all the features, in int16, are too rough.
    """
    (k, d), rows = centers.shape, frozen(rows)
    exact = Centers(centers).closest(rows)[1].astype(np.float64)
    usual = exact <= np.quantile(exact, 0.95)  # A few far rows must not decide.
    # Each component also costs a product with the whole row, which is never in bytes.
    kinds = [(count, True) for count in COMPONENTS if count * (k + 2 * d) < 0.75 * k * d] + [(0, True), (0, False)]
    last = None if guess is None else (len(guess.basis), guess.in_bytes)
    for count, in_bytes in kinds[kinds.index(last) if last in kinds else 0 :]:
        basis = rounded.basis(count, guess.basis if guess and len(guess.basis) == count else None)
        index = Index(rounded, basis, in_bytes)
        errors = np.abs(index.nearest(rows, 1)[1][:, 0] - exact)
        if errors[usual].sum() <= excess * exact[usual].sum():
            return index
    return None


def batched_seeds(survey: Survey, k: int, seed: int) -> NDArray | None:
    """Initial centres in the metric's space; None where shortlists would not pay, or would mislead."""
    d = survey.sample.values.shape[1]
    large = (
        k >= LEAST_CLUSTERS and d >= LEAST_FEATURES and k * d >= max(LEAST_VALUES, LEAST_WORK / survey.moments.n_rows)
    )
    if not large or survey.space.partial or is_sparse(survey.sample.values):
        return None
    sample = survey.projected_sample.head(ROWS_PER_CLUSTER * k, distinct=k)
    values, weights, rounding = sample.block.values, sample.row_weights, Rounding.of(survey.projected_sample)
    some = values[: min(k, 1024, len(values) // 2)].astype(np.float64)
    trial = partial(trusted_index, some, rounding(some), values[len(some) :][:TRIAL_ROWS])
    index = trial(SEEDING_EXCESS, None)
    if index is not None and not index.in_bytes:  # The steps will have nothing finer to turn to.
        index = trial(MOST_EXCESS, index)
    if index is None:
        return None
    rng = np.random.default_rng(seed)
    with sample.dataset.session() as data:

        def costs_with(candidates: NDArray) -> tuple[NDArray, NDArray]:
            lists, squares = nearest_listed(data, index.of(rounding(values[candidates])))
            return lists, squares * weights[:, None]

        chosen = _draw(weights, PANEL, rng)
        owners, costs = (column[:, 0].copy() for column in costs_with(chosen))
        for batches_left in range(BATCHES, 0, -1):
            gains = np.empty((k - len(chosen)) // batches_left)
            candidates = _draw(costs, TRIALS * len(gains), rng)
            picks = pick_greedily(*costs_with(candidates), costs, owners, len(chosen), gains)
            chosen = np.concatenate([chosen, candidates[picks]])
    # The rows' owners are known, so a step to their means is nearly free.
    sums, sizes = np.zeros((len(chosen), d)), np.bincount(owners, weights, len(chosen))
    Moves(values, rounding.origin, weights, owners, np.full_like(owners, -1)).add_to(sums)
    centers = sums[sizes > 0] / sizes[sizes > 0, None] + rounding.origin
    if len(centers) < k:  # Rows repeat.
        centers = np.concatenate([centers.astype(values.dtype), values[first_distinct(values, k)]])
        centers = centers[first_distinct(centers, k)].astype(np.float64)
    return centers


def nearest_listed(sample: Dataset, index: Index) -> tuple[NDArray, NDArray]:
    """Each row's list of centres, and its squared distances to them."""
    lists, squares = zip(*sample.reduce(_Nearest(index)), strict=True)
    return np.concatenate(lists), np.concatenate(squares)


def _draw(weights: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Without replacement, in proportion to weight."""
    return np.argsort(-weights / rng.exponential(size=len(weights)), kind="stable")[:count]


class _Nearest(Statistic[list[tuple[NDArray, NDArray]]]):
    """It grows with the rows, so it is for samples."""

    name = "shortlists"

    def __init__(self, index: Index) -> None:
        self.index, self.cost = index, 16 + INT16_COST * index.work / len(index.centers.origin)

    def summarize(self, block: Block) -> list[tuple[NDArray, NDArray]]:
        return [self.index.nearest(block.values, LIST_LENGTH)]

    def merge(self, left: list[tuple[NDArray, NDArray]], right: list[tuple[NDArray, NDArray]]) -> list:
        return left + right
