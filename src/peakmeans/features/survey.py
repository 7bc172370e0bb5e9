"""The first pass: everything that starts and stopping rules need to know about the data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Statistic, Together
from peakmeans.errors import InputError
from peakmeans.features.schema import Schema
from peakmeans.features.space import Space, metric_kind, space_for
from peakmeans.statistics.distinct import DistinctRows, first_distinct
from peakmeans.statistics.moments import Moments, MomentsOf
from peakmeans.statistics.sample import Sample, SampleOf, sample_size

#: For metrics with a features × features matrix, of which every task returns one: 512 MiB.
MAX_MATRIX_FEATURES = 8192
#: Squares of smaller differences lose their digits in float64.
LEAST_SPREAD = 1e-140

#: Further statistics for the first pass, by name.
Extras = Mapping[str, Statistic[Any]]
NO_EXTRAS: Extras = MappingProxyType({})


@dataclass(frozen=True)
class Survey:
    #: The rows in the data's units; for the cosine metric, their unit vectors. So are `moments` and `sample`.
    data: Dataset
    moments: Moments
    #: It holds at least as many distinct rows as there are clusters.
    sample: Sample
    space: Space
    #: By name, the totals of the further statistics that shared the pass.
    extras: Mapping[str, Any]

    @cached_property
    def schema(self) -> Schema:
        return Schema(self.data.source.selection, self.space, np.array([self.moments.low, self.moments.high]))

    def rows_at(self, lists: Sequence[NDArray]) -> list[NDArray]:
        """The rows for each list of positions: from the sample where it has them, and the rest in one fetch."""
        sample, wanted = self.sample, np.unique(np.concatenate(lists))
        rows = np.empty((len(wanted), sample.values.shape[1]))
        held = np.flatnonzero(np.isin(sample.positions, wanted))
        rows[np.searchsorted(wanted, sample.positions[held])] = sample.values[held]
        if (absent := ~np.isin(wanted, sample.positions[held])).any():
            rows[absent] = self.data.take(wanted[absent])
        return [rows[np.searchsorted(wanted, positions)] for positions in lists]

    @cached_property
    def projected_data(self) -> Dataset:
        return self.data.through(self.space.view)

    @cached_property
    def projected_sample(self) -> Sample:
        if self.space.factor is None:
            return self.sample
        return replace(self.sample, values=self.space(self.sample.block.values))

    @cached_property
    def variance(self) -> float:
        """The mean variance of a feature, in the metric's space."""
        return self.space.variance(self.moments)

    @cached_property
    def robust_variance(self) -> float:
        """The same, except that no row counts as more than five times farther out than most."""
        head = self.projected_sample.head(1024)
        middle = len(head) // 2
        offsets = head.values - np.partition(head.values, middle, axis=0)[middle].astype(np.float64)
        squares = np.einsum("ij,ij->i", offsets, offsets)
        most = np.partition(squares, len(head) * 9 // 10)[len(head) * 9 // 10]
        clipped = np.average(np.minimum(squares, 25 * most), weights=head.weights) / offsets.shape[1]
        return min(self.variance, float(clipped))


def take_survey(
    data: Dataset,
    metric: Any,
    n_clusters: int,
    seed: int,
    extras: Extras = NO_EXTRAS,
    generous: bool = False,
) -> Survey:
    """Make the first pass, and refuse data that cannot give `n_clusters` clusters.

    A `generous` sample is larger where rows are many and narrow.
    """
    kind, source = metric_kind(metric), data.source
    data = data.through(Space(kind) if kind == "cosine" else None)
    size = sample_size(n_clusters, source.n_features, source.n_rows * generous)
    sampler = SampleOf(size, seed, source.n_rows)
    pairs = kind in ("mahalanobis", "matrix")
    if pairs and source.n_features > MAX_MATRIX_FEATURES:
        raise InputError(
            f"{source.name} has {source.n_features:,} features, and the limit for the {kind} metric is "
            f"{MAX_MATRIX_FEATURES:,}. Choose fewer with `columns`, or use metric='standardized'."
        )
    moments, pieces, *totals = data.reduce(Together([MomentsOf(pairs), sampler, *extras.values()]))
    if not moments.n_rows:
        raise InputError(_why_no_rows(data, moments))
    _check_scales(data, moments, each_feature=kind in ("standardized", "mahalanobis"))
    sample = sampler.sample(pieces)
    if len(sample) < min(size // 8, moments.n_rows):  # Nearly every row was skipped.
        sampler = SampleOf(size, seed, moments.n_rows)
        sample = sampler.sample(data.reduce(sampler))
    if len(sample) == moments.n_rows:
        sample = replace(sample, complete=True)
    if (found := len(first_distinct(sample.values, n_clusters))) < n_clusters and not sample.complete:
        rare = data.reduce(DistinctRows(n_clusters))
        found = len(rare.values)
        sample = sample.extended([rare], sample.row_weights * (moments.weight / sample.row_weights.sum()))
    if found < n_clusters:
        raise InputError(
            f"n_clusters={n_clusters} is more than the {found} distinct rows of {source.name} "
            f"(n_samples={moments.n_rows}). Ask for at most {found}."
        )
    return Survey(
        data, moments, sample, space_for(metric, moments, source.feature_names), dict(zip(extras, totals, strict=True))
    )


def _check_scales(data: Dataset, moments: Moments, each_feature: bool) -> None:
    """Refuse data whose weighted squares float64 cannot hold. `each_feature` is for metrics that divide by them."""
    spreads = moments.high - moments.low
    varying = np.flatnonzero(spreads) if each_feature else np.flatnonzero(spreads == (spreads.max() or np.nan))
    least = most = 1.0
    if len(varying):
        feature = int(varying[spreads[varying].argmin()])
        least, most = min(float(spreads[feature]), 1.0), max(float(spreads.max()), 1.0)
        if least < LEAST_SPREAD:
            raise InputError(
                f"In {data.source.name}, {data.source.selection.mention(feature)} varies by only {least:.3g}, "
                "too little to square. Rescale the data."
            )
    if not 1e-290 < moments.weight * least**2 <= moments.weight * most**2 < 1e305:
        raise InputError(
            f"The weights of {data.source.name} add up to {moments.weight:.3g}, too far from 1 for weighted sums of "
            "squares. Divide them by the largest; the clusters do not depend on their scale."
        )


def _why_no_rows(data: Dataset, moments: Moments) -> str:
    source = data.source
    if moments.n_skipped < source.n_rows:
        return f"Every usable row of {source.name} has weight zero. At least one weight must be positive."
    if not moments.missing.any():
        return f"Every row of {source.name} is a zero vector or lacks a weight, so nothing is left to cluster."
    worst = int(moments.missing.argmax())
    name = data.source.selection.mention(worst)
    return (
        f"Every row of {source.name} has a missing or non-finite value ({name} lacks {moments.missing[worst]:,}). "
        "Leave such columns out with `columns`."
    )
