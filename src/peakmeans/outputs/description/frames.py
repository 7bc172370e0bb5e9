"""From the totals of the pass to the frames of a description."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from peakmeans.kernels.centers import weights_by_feature
from peakmeans.methods.model import Model
from peakmeans.outputs.description.profile import Profile
from peakmeans.sources.base import Source
from peakmeans.sources.tables.parts import UNNAMED_INDEX
from peakmeans.statistics.per_cluster import LabelledRows, quantiles
from peakmeans.statistics.totals import Totals

#: The standard deviations between the 5th and the 95th percentile of a normal distribution.
NORMAL_SPAN = 3.29
#: A feature has wild values if its standard deviation is so many times what those percentiles suggest. They would
#: hide every difference of its means.
WILD_RATIO = 3


def clusters_frame(profile: Profile, has_area: bool, weighted: bool) -> pd.DataFrame:
    weight, squares, area = profile.sums
    columns = {
        "rows": profile.counts.sizes,
        **({"weight": weight} if weighted else {}),
        "share": weight / weight.sum(),
        **({"area": area} if has_area else {}),
        "radius": np.sqrt(_ratio(squares, weight)),
        "max_distance": np.where(weight > 0, profile.farthest, np.nan),
    }
    return pd.DataFrame(columns, pd.RangeIndex(len(weight), name="cluster"))


def features_frame(
    profile: Profile, sample: LabelledRows, count: int, names: list[str], codes: Iterable[int]
) -> pd.DataFrame:
    """`sample` has each cluster's `count` lowest draws. The columns at `codes` hold levels, and are left out."""
    moments, k = profile.moments, len(profile.farthest)
    (mean, deviation), (overall, spread) = moments.mean_and_deviation(), moments.pooled().mean_and_deviation()
    bounds = np.searchsorted(sample.labels, np.arange(k + 1))
    median = np.vstack([_quantiles(sample, slice(*ends), count, [0.5]) for ends in itertools.pairwise(bounds)])
    # The lowest draws of all are among those of their clusters.
    lowest = np.argpartition(sample.keys, count)[:count] if len(sample.keys) > count else slice(None)
    low, middle, high = _quantiles(sample, lowest, count, [0.05, 0.5, 0.95])
    usual = (high - low) / NORMAL_SPAN
    wild = (usual > 0) & (spread > WILD_RATIO * usual)
    figures = {
        "mean": mean,
        "median": median,
        "std": deviation,
        "missing": (1 - _ratio(moments.weight, profile.sums[0][:, None])).round(12) + 0.0,
        "overall_mean": overall,
        "overall_median": middle,
        "wild": wild,
        "score": np.where(wild, _score(median - middle, usual), _score(mean - overall, spread)),
    }
    kept = np.setdiff1d(np.arange(len(names)), list(codes))
    return _by_cluster({"feature": np.array(names, object)[kept]}, **{n: x[..., kept] for n, x in figures.items()})


def _quantiles(sample: LabelledRows, rows: slice | NDArray, count: int, shares: list[float]) -> NDArray:
    weights = None if sample.weights is None else sample.weights[rows]
    if weights is not None and 0 < count == len(weights):
        # Priority sampling: a light row stands for those like it that were not drawn.
        weights = np.maximum(weights, 1 / sample.keys[rows].max())
    return quantiles(sample.values[rows], weights, shares)


def categories_frame(profile: Profile) -> pd.DataFrame:
    """Levels are in order of their weight in all the data."""
    weight, columns, levels, counts = profile.sums[0], [], [], []
    for column, found in profile.levels.items():
        pairs = () if found is None else zip(*found, strict=True)
        for level, count in sorted(pairs, key=lambda item: (-item[1][1].sum(), str(item[0]))):
            columns.append(column)
            levels.append(level)
            counts.append(count)
    rows, weights = np.reshape(counts, (-1, 2, len(weight))).transpose(1, 2, 0)
    share, overall = _ratio(weights, weight[:, None]), weights.sum(axis=0) / weight.sum()
    return _by_cluster(
        {"column": np.array(columns, object), "level": np.array(levels, object)},
        rows=rows.astype(np.int64),
        share=share,
        overall_share=overall,
        score=_score(share - overall, np.sqrt(overall * (1 - overall).round(12).clip(0))),
    )


def examples_frame(rows: LabelledRows, source: Source, names: list[str]) -> pd.DataFrame:
    """Each cluster's rows, lowest key first."""
    rows = rows.at(np.lexsort((rows.positions, rows.keys, rows.labels)))
    theirs: dict[str, Any] = {}
    if rows.carried is not None:
        # As objects, whole numbers beside a null keep all their digits.
        carried = rows.carried.to_pandas(integer_object_nulls=True, ignore_metadata=True)
        theirs |= {"index" if name == UNNAMED_INDEX else name: carried[name].array for name in carried}
    if (coordinates := source.coordinates) is not None:
        for dim, index in zip(coordinates.dims, np.unravel_index(rows.positions, source.shape), strict=True):
            theirs[dim] = coordinates.frame[dim].to_numpy()[index] if dim in coordinates.frame.coords else index
    theirs |= {name: column for name, column in zip(names, rows.values.T, strict=False) if name not in theirs}
    columns = {"cluster": rows.labels, "row": rows.positions, "distance": np.abs(rows.keys)}
    for name, column in theirs.items():
        columns[f"input_{name}" if name in columns else name] = column
    return pd.DataFrame(columns, copy=False)


def drift_frame(profile: Profile, model: Model, fitted_sizes: NDArray, fitted_variances: NDArray) -> pd.DataFrame:
    """Means are taken as the method takes them, so that on the training data they are the centres."""
    schema, sizes = model.schema, profile.counts.sizes
    means = Totals(model.centers.points, *profile.update).means()
    if schema.space.spherical:
        means = schema.space.project(means)
    present = (sizes[:, None] > 0) & (weights_by_feature(profile.update) > 0)
    moves = schema.space.restore(means) - schema.prepared(model.cluster_centers)
    return _by_cluster(
        {"feature": np.array(schema.selection.titles, object)},
        fitted_mean=model.cluster_centers.astype(np.float64),
        mean=np.where(present, schema.restore(means), np.nan),
        shift=np.where(present, _score(moves, np.sqrt(fitted_variances)), np.nan),
        fitted_share=(fitted_sizes / fitted_sizes.sum())[:, None],
        share=(sizes / sizes.sum())[:, None],
    )


def _by_cluster(keys: dict[str, NDArray], **figures: NDArray) -> pd.DataFrame:
    """A row for each cluster and key, from figures that broadcast to clusters × keys."""
    columns = np.broadcast_arrays(*keys.values(), *figures.values())
    named = {name: column.ravel() for name, column in zip([*keys, *figures], columns, strict=True)}
    return pd.DataFrame({"cluster": np.indices(columns[0].shape)[0].ravel(), **named})


def _ratio(part: NDArray, whole: NDArray) -> NDArray:
    return part / np.where(whole > 0, whole, np.nan)


def _score(difference: NDArray, deviation: NDArray) -> NDArray:
    """In standard deviations. What does not vary sets nothing apart."""
    return difference / np.where(deviation > 0, deviation, np.inf)
