"""The two passes that give every index of any number of models.

The first finds each label's mean and weight. The second measures distances to those means, sums the memberships, and
draws the silhouette's sample.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic, Together
from peakmeans.engine.plans import Plan
from peakmeans.errors import InputError
from peakmeans.kernels import sparse
from peakmeans.kernels.centers import Sums, or_no_weights, weights_by_feature
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import gaps_in
from peakmeans.kernels.validity import add_scatter
from peakmeans.methods.model import LabelSums, Model
from peakmeans.sources.scheduler import get_local
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.sample import uniform_draws
from peakmeans.statistics.totals import Totals
from peakmeans.validity.indices import Evidence, FuzzyEvidence, evaluate
from peakmeans.validity.silhouette import Drawn, Strata

#: Every model's sample comes from the same draws, so that sampling noise largely cancels between them.
SEED = 0x5111
#: This many of the lightest distinct weights show whether the weights are counts.
LIGHTEST = 16


class _LabelSums(LabelSums):
    name = "validity"

    def summarize(self, block: Block) -> Sums:
        return super().summarize(block.with_positive_weight())


class _Findings(NamedTuple):
    scatter: NDArray
    memberships: NDArray
    drawn: list[Drawn]

    def plus(self, other: _Findings) -> _Findings:
        return _Findings(self.scatter + other.scatter, self.memberships + other.memberships, self.drawn + other.drawn)


class _Subject:
    """One model, and what the first pass found of it."""

    def __init__(self, model: Model, totals: Totals) -> None:
        self.model, self.centers, self.means = model, model.centers, totals.means()
        self.weights = totals.weights
        self.strata = Strata(totals.counts, totals.weights, self.centers.d)

    def examine(self, block: Block, positions: NDArray, draws: NDArray) -> _Findings:
        labels, memberships = self.model.labels(block.values), self.model.membership_sums(block)
        drawn = self.strata.draw(block, labels, positions, draws)
        return _Findings(_scatter(block, labels, self.means), memberships, [drawn] if len(drawn.labels) else [])

    def indices(self, found: _Findings, mean: NDArray, from_mean: float, row_weight: float) -> dict[str, float]:
        used, drawn = self.weights > 0, Drawn(*map(np.concatenate, zip(*found.drawn, strict=True)))
        sizes, lengths, squares = np.column_stack([self.weights, found.scatter])[used].T / row_weight
        fuzzy = FuzzyEvidence(*np.append(found.memberships, from_mean) / row_weight)
        silhouette = self.strata.silhouette(drawn, row_weight, self.model.schema.space.spherical)
        evidence = Evidence(self.centers.points, mean, self.means[used], sizes, lengths, squares, silhouette, fuzzy)
        return evaluate(evidence, self.model.soft)


def _scatter(block: Block, labels: NDArray, means: NDArray) -> NDArray:
    sums, means = np.zeros((len(means), 2)), frozen(np.ascontiguousarray(means))
    if is_sparse(block.values):
        squares = sparse.squares_to(block.values.astype(np.float64), sparse.by_feature(means), labels)
        weights = 1.0 if block.weights is None else block.weights
        return np.column_stack([np.bincount(labels, weights * part, len(means)) for part in (squares**0.5, squares)])
    add_scatter(block.values, or_no_weights(block.weights), labels, means, sums, gaps_in(block.values))
    return sums


_Summary = tuple[float, NDArray, list[_Findings]]


class _Examination(Statistic[_Summary]):
    """Σ w ‖x − x̄‖, the lightest distinct weights, and each subject's findings."""

    name = "validity"

    def __init__(self, subjects: Sequence[_Subject], mean: NDArray) -> None:
        self.subjects, self.mean = subjects, mean
        self.cost = sum(16 + subject.centers.k * (5 if subject.model.soft else 1) for subject in subjects)

    def summarize(self, block: Block) -> _Summary:
        block = block.with_positive_weight()
        positions = block.positions()
        draws = uniform_draws(positions, SEED)
        from_mean = _scatter(block, np.zeros(len(positions), np.int32), self.mean[None])[0, 0]
        lightest = np.ones(1) if block.weights is None else np.unique(block.weights)[:LIGHTEST].copy()
        return from_mean, lightest, [subject.examine(block, positions, draws) for subject in self.subjects]

    def merge(self, left: _Summary, right: _Summary) -> _Summary:
        lightest = np.union1d(left[1], right[1])[:LIGHTEST]
        return left[0] + right[0], lightest, list(map(_Findings.plus, left[2], right[2], strict=True))


def _row_weight(lightest: NDArray, totals: Totals) -> float:
    """The weight that counts as one row: the least, if the others are whole multiples of it, or else the mean."""
    repeats = lightest / lightest[0]
    counts = repeats[-1] < 1e9 and np.allclose(repeats, repeats.round(), rtol=1e-12, atol=0)
    return float(lightest[0] if counts else totals.weights.sum() / totals.counts.sum())


def assess(models: Sequence[Model], totals: Sequence[Totals] = ()) -> Plan[list[dict[str, float]]]:
    """Each model's indices. The plan runs on the data as seen through the models' metric.

    `totals`, each model's hard totals over the rows of positive weight, save the first pass.
    """
    if not totals:
        sums = yield Together([_LabelSums(model) for model in models])
        totals = [Totals(model.centers.points, *own) for model, own in zip(models, sums, strict=True)]
    if not totals[0].weights.any():
        raise InputError("Validity needs rows, and every row has a missing value or no weight.")
    # About one of the means, so that a large constant feature leaves no rounding behind.
    means = totals[0].means()
    origin = means[totals[0].weights.argmax()]
    weights = weights_by_feature(totals[0])
    whole = weights.sum(axis=0)  # It is 0 for a feature that no row has.
    mean = origin + ((means - origin) * weights).sum(axis=0) / np.where(whole, whole, 1)
    subjects = list(map(_Subject, models, totals, strict=True))
    from_mean, lightest, findings = yield _Examination(subjects, mean)
    row_weight = _row_weight(lightest, totals[0])
    # A silhouette compares thousands of rows with each other, so the models share out the threads.
    tasks = {
        ("indices", number): (partial(subject.indices, own, mean, from_mean, row_weight),)
        for number, (subject, own) in enumerate(zip(subjects, findings, strict=True))
    }
    return list(get_local(tasks, list(tasks)))
