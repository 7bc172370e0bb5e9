"""Putting given centres, feature weights and norm matrices in the order of the data's features."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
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


def matched_metric(metric: Any, features: Selection) -> Any:
    """Labelled weights or a norm matrix as an array. Unless a matrix's rows have names, they go as its columns do."""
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


def _labelled(labels: Any) -> Selection:
    named = any(isinstance(label, str) for label in labels)
    return Selection(len(labels), "names" if named else "numbers", tuple(map(str, labels)))
