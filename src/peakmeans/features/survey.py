"""The first pass: everything that starts and stopping rules need to know about the data."""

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
from peakmeans.features.preparation import preparation_of
from peakmeans.features.schema import Schema
from peakmeans.features.space import Space, feature_weights, metric_kind, partial_form, space_for
from peakmeans.kernels.centers import Centers
from peakmeans.sparse_rows import SparseRows, is_sparse
from peakmeans.statistics.distinct import DistinctRows, filled, first_distinct
from peakmeans.statistics.moments import Moments, MomentsOf
from peakmeans.statistics.sample import Sample, SampleOf, sample_size, sparse_sample_size

#: For metrics with a features × features matrix, of which every task returns one: 512 MiB.
MAX_MATRIX_FEATURES = 8192
#: Squares of smaller differences lose their digits in float64.
LEAST_SPREAD = 1e-140
#: The share of the rows with any value that `missing="auto"` may skip.
MOST_SKIPPED = 0.1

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
        """The rows for each list of positions: from the sample where it has them, and the rest in one fetch.

        They are to be centres, so any gaps are filled.
        """
        sample, wanted = self.sample, np.unique(np.concatenate(lists))
        rows = np.empty((len(wanted), sample.values.shape[1]))
        held = np.flatnonzero(np.isin(sample.positions, wanted))
        rows[np.searchsorted(wanted, sample.positions[held])] = sample.values[held]
        if (absent := ~np.isin(wanted, sample.positions[held])).any():
            rows[absent] = self.data.take(wanted[absent])
        return [filled(rows[np.searchsorted(wanted, positions)], sample.fill) for positions in lists]

    @cached_property
    def projected_data(self) -> Dataset:
        return self.data.through(self.space.view)

    @cached_property
    def projected_sample(self) -> Sample:
        if self.space.factor is None:
            return self.sample
        fill = None if self.sample.fill is None else self.space.project(self.sample.fill[None])[0]
        values = self.space(self.sample.block.values)
        return replace(self.sample, values=values if is_sparse(values) else np.asarray(values), fill=fill)

    @cached_property
    def variance(self) -> float:
        """The mean variance of a feature, in the metric's space."""
        return self.space.variance(self.moments)

    @cached_property
    def robust_variance(self) -> float:
        """The same, except that no row counts as more than five times farther out than most."""
        head = self.projected_sample.head(1024).without_gaps
        squares = _squares_from_median(head.values)
        most = np.partition(squares, len(head) * 9 // 10)[len(head) * 9 // 10]
        clipped = np.average(np.minimum(squares, 25 * most), weights=head.weights) / head.values.shape[1]
        return min(self.variance, float(clipped))


def _squares_from_median(rows: NDArray) -> NDArray:
    middle = len(rows) // 2
    if isinstance(rows, SparseRows):
        median = np.zeros((1, rows.width))
        common = np.flatnonzero(np.bincount(rows.indices) >= middle)
        median[0, common] = np.partition(rows[:, common], middle, axis=0)[middle]
        return Centers(median).nearest(rows).best.astype(np.float64)
    offsets = rows - np.partition(rows, middle, axis=0)[middle].astype(np.float64)
    return np.einsum("ij,ij->i", offsets, offsets)


def take_survey(
    data: Dataset,
    metric: Any,
    n_clusters: int,
    seed: int,
    extras: Extras = NO_EXTRAS,
    generous: bool = False,
    missing: str = "skip",
) -> Survey:
    """Make the first pass, and refuse data that cannot give `n_clusters` clusters.

    A `generous` sample is larger where rows are many and narrow. With `missing="auto"`, the pass skips rows with gaps,
    and is made again with them if they prove too many.
    """
    source, partial = data.source, missing == "partial"
    if partial:
        metric = _for_gaps(metric, data, None)
    if (kind := metric_kind(metric)) == "diagonal":
        feature_weights(metric, source.n_features, source.feature_names)
    data = data.through(Space(kind if kind == "cosine" else "euclidean", partial=partial).view)
    pairs = kind in ("mahalanobis", "matrix")
    size = sample_size(n_clusters, source.n_features, source.n_rows * generous)
    if sparse := source.nonzeros is not None and not (partial or pairs):
        size = max(size, sparse_sample_size(n_clusters, source.row_size, generous))
    sampler = SampleOf(size, seed, source.n_rows)
    if pairs and source.n_features > MAX_MATRIX_FEATURES:
        raise InputError(
            f"{source.name} has {source.n_features:,} features, and the limit for the {kind} metric is "
            f"{MAX_MATRIX_FEATURES:,}. Choose fewer with `columns`, or use metric='standardized'."
        )
    moments, pieces, *totals = data.reduce(Together([MomentsOf(pairs), sampler, *extras.values()]))
    if missing == "auto" and moments.n_incomplete > MOST_SKIPPED * (moments.n_incomplete + moments.n_rows):
        return take_survey(data, _for_gaps(metric, data, moments), n_clusters, seed, extras, generous, "partial")
    if not moments.n_rows:
        raise InputError(_why_no_rows(data, moments))
    if not moments.feature_counts.all():
        name = source.selection.mention(int(moments.feature_counts.argmin()))
        rows = "row of positive weight" if moments.n_rows + moments.n_skipped < source.n_rows else "row"
        raise InputError(f"In {source.name}, {name} has no value in any {rows}. Leave it out with `columns`.")
    _check_scales(data, moments, each_feature=kind in ("standardized", "mahalanobis"))
    sample = sampler.sample(pieces, sparse)
    if len(sample) < min(size // 8, moments.n_rows):  # Nearly every row was skipped.
        sampler = SampleOf(size, seed, moments.n_rows)
        sample = sampler.sample(data.reduce(sampler), sparse)
    if len(sample) == moments.n_rows:
        sample = replace(sample, complete=True)
    if partial and moments.n_incomplete:
        sample = replace(sample, fill=_typical_values(sample, moments))
    if (found := len(first_distinct(sample.without_gaps.values, n_clusters))) < n_clusters and not sample.complete:
        rare = data.reduce(DistinctRows(n_clusters, sample.fill))
        found = len(rare.values)
        sample = sample.extended([rare], sample.row_weights * (moments.weight / sample.row_weights.sum()))
    if found < n_clusters:
        raise InputError(
            f"n_clusters={n_clusters} is more than the {found} distinct rows of {source.name} "
            f"(n_samples={moments.n_rows}). Ask for at most {found}."
        )
    preparation = preparation_of(source.selection)
    space = space_for(metric, moments, source.feature_names, partial, sparse, preparation.levels if preparation else ())
    return Survey(data, moments, sample, space, dict(zip(extras, totals, strict=True)))


def sparsest(data: Dataset, moments: Moments) -> str:
    """The features that lack most values in the rows that have any, for a message."""
    lacking = moments.missing - min(moments.missing.min(), data.source.n_rows - moments.n_rows - moments.n_incomplete)
    if data.view is not None and data.view.partial:
        lacking = moments.n_rows - moments.feature_counts.astype(np.int64)
    worst = np.argsort(-lacking, kind="stable")[: np.count_nonzero(lacking)]
    # The levels of a category are mentioned as their one column.
    named = list(dict.fromkeys(f"{data.source.selection.mention(int(i))} lacks {lacking[i]:,}" for i in worst))
    return ", ".join(named[:5]) + ", …" * (len(named) > 5)


def _for_gaps(metric: Any, data: Dataset, skipping: Moments | None) -> Any:
    """The metric's partial form, or an error. `skipping` is from a pass that lost too many rows."""
    if (form := partial_form(metric, data.source.n_features)) is not None:
        return form
    what = f"the {metric} metric" if isinstance(metric, str) else "a norm matrix that is not diagonal"
    if skipping is None:
        raise InputError(
            f"Partial distances are not defined for {what}. Use `metric='standardized'`, or `missing='skip'`."
        )
    raise InputError(
        f"{skipping.n_incomplete:,} of the {skipping.n_incomplete + skipping.n_rows:,} rows of {data.source.name} have "
        f"gaps ({sparsest(data, skipping)}), and {what} needs whole rows. Leave those features out with `columns`, "
        "use `metric='standardized'`, or skip the rows with `missing='skip'`."
    )


def _typical_values(sample: Sample, moments: Moments) -> NDArray:
    """Medians, which no wild value can drag away; and the mean for a feature that these rows all lack."""
    ordered = np.sort(sample.values[:2048], axis=0)  # NaN sorts last.
    medians = ordered[(~np.isnan(ordered)).sum(axis=0) // 2, np.arange(ordered.shape[1])]
    return np.where(np.isnan(medians), moments.mean, medians)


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
