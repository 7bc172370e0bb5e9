"""Putting given centres, feature weights and norm matrices in the order of the data's features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.features.preparation import Category, Preparation, PreparedSelection, preparation_of
from peakmeans.features.space import metric_kind
from peakmeans.sources.grids.cells import stack, stack_weights
from peakmeans.sources.options import Selection, listed


def feature_order(own: Selection, features: Selection, what: str) -> list[int] | None:
    """Where each of the data's features lies among `own`. None where there are no names to go by."""
    places = {key: place for place, key in enumerate(own.keys)}
    if (features.labels or len(places) == features.n_features) and all(key in places for key in features.keys):
        return [places[key] for key in features.keys]
    if own.naming == features.naming == "names":
        absent = next(key for key in features.keys if key not in places)
        raise InputError(
            f"The data has the feature {absent!r}, and {what} only {listed(own.keys)}. "
            "Give them the same names, or choose the features with `columns`."
        )
    return None


def matched_centers(centers: Any, features: Selection, own: Selection | None = None) -> Any:
    """Centres as an array, if they are a frame, an Arrow table or a DataArray, or have the selection `own`."""
    if own is None:
        if hasattr(centers, "dims"):
            centers = stack(centers, features, "The given centres")
        if hasattr(centers, "dims") and features.feature_dim in centers.dims:
            centers = centers.transpose(..., features.feature_dim)
        centers = centers.to_pandas() if hasattr(centers, "to_pandas") else centers
        if not hasattr(centers, "columns"):
            return centers
        own = _labelled(centers.columns)
    elif features.naming == "positions" and (own.naming, own.width) != ("positions", features.width):
        return np.asarray(centers)  # The model takes such an array in the array's own order, as `predict` does.
    order = feature_order(own, features, "the given centres have")
    return np.asarray(centers) if order is None else np.asarray(centers)[:, order]


def prepared_centers(centers: Any, features: Selection, own: Selection | None = None) -> Any:
    """Centres in the data's units as the prepared features. Any that do not fit are left for the start to refuse."""
    if (preparation := preparation_of(features)) is None:
        return centers if own is None else matched_centers(centers, features, own)
    if not preparation.categories:
        centers = matched_centers(centers, features, own)
    else:
        centers = _with_shares(centers.to_pandas() if hasattr(centers, "to_pandas") else centers, preparation, own)
    try:
        points = np.asarray(centers, np.float64)
    except TypeError, ValueError:
        return centers
    fits = points.shape[1:] == (features.n_features,) and np.isfinite(points).all()
    return preparation.apply(points, clip=True) if fits else points


def _with_shares(centers: Any, preparation: Preparation, own: Selection | None) -> Any:
    """Levels go by name, since they change from month to month. A category that is not given has its overall shares."""
    numbers, named = [number.column for number in preparation.numbers], {}
    try:
        if own is not None:
            named = dict(zip(own.keys, centers.T, strict=True))
        elif hasattr(centers, "columns"):
            named = {str(column): np.asarray(centers[column]) for column in centers.columns}
        if named and all(column in named for column in numbers):
            columns = [named[column] for column in numbers]
        elif named and (own or _labelled(centers.columns)).naming == preparation.stored.naming == "names":
            absent = next(column for column in numbers if column not in named)
            raise InputError(f"The data has the feature {absent!r}, and the given centres only {listed(list(named))}.")
        elif np.shape(centers)[1:] == (len(numbers),):
            columns = list(np.asarray(centers).T)
        else:
            return centers
        shares = [_shares(category, named, len(centers)) for category in preparation.categories]
        return np.column_stack([*columns, *shares])
    except InputError:
        raise
    except TypeError, ValueError:
        return centers


def _shares(category: Category, named: dict[str, NDArray], count: int) -> NDArray:
    if any(label.startswith(f"{category.column}=") for label in named):
        shares = np.column_stack([named.get(label, np.zeros(count)) for label in category.labels])
        if category.pooled:
            shares[:, -1] = 1 - shares[:, :-1].sum(axis=1)
        return shares
    shares = np.tile(category.shares, (count, 1))
    if category.column in named:  # The centres are rows of a table.
        import pyarrow as pa

        codes = category.codes(pa.array(named[category.column], from_pandas=True).cast(pa.string()))
        shares[codes >= 0] = codes[codes >= 0, None] == np.arange(shares.shape[1])
    return shares


def matched_metric(metric: Any, features: Selection) -> Any:
    """Labelled weights or a norm matrix as an array. Unless a matrix's rows have names, they go as its columns do."""
    metric = stack_weights(metric, features)
    if isinstance(features, PreparedSelection):
        metric = _for_each_level(metric, features)
    if getattr(metric, "ndim", None) == 1:
        series = metric.to_pandas() if hasattr(metric, "to_pandas") else metric
        if not hasattr(series, "index"):
            return metric
        order = feature_order(_labelled(series.index), features, "the weights in `metric` have")
        return np.asarray(series) if order is None else np.asarray(series)[order]
    if not hasattr(metric, "columns"):
        return metric
    matrix: NDArray = np.asarray(metric)
    columns, rows = _labelled(metric.columns), _labelled(metric.index)
    order = feature_order(columns, features, "the norm matrix has")
    if order is None or matrix.shape[0] != matrix.shape[1]:
        return matrix
    named = set(rows.keys) == set(columns.keys) and rows.naming == "names"
    return matrix[np.ix_((named and feature_order(rows, features, "its rows have")) or order, order)]


def _for_each_level(metric: Any, features: PreparedSelection) -> Any:
    """Weights by column, as weights by feature: a category's goes to each of its levels. Any other metric as it is."""
    places = {column: place for place, column in enumerate(dict.fromkeys(features.columns))}
    if len(places) == features.n_features or metric_kind(metric) != "diagonal":
        return metric
    series = metric.to_pandas() if hasattr(metric, "to_pandas") else metric
    if hasattr(series, "keys") and (own := _labelled(series.keys())).naming == "names":
        if set(features.keys) <= set(own.keys):
            return metric
        order = feature_order(own, Selection(len(places), "names", tuple(places)), "the weights in `metric` have")
        series = np.asarray(series)[order]
    return np.asarray(series)[[places[column] for column in features.columns]] if len(series) == len(places) else metric


def _labelled(labels: Any) -> Selection:
    named = any(isinstance(label, str) for label in labels)
    return Selection(len(labels), "names" if named else "numbers", tuple(map(str, labels)))
