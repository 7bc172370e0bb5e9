"""What a model file holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from peakmeans._version import __version__
from peakmeans.init import STARTS, Given
from peakmeans.init.base import Start
from peakmeans.outputs.archive import Place, write_archive
from peakmeans.statistics.space import METRICS, Space

KIND, VERSION = "model", 1


class ModelParts(NamedTuple):
    estimator: str
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    space: Space


def write_model(
    path: Place, parts: ModelParts, *, overwrite: bool, storage_options: Mapping[str, Any] | None = None
) -> None:
    fitted = dict(parts.fitted)
    if "feature_names_in_" in fitted:
        fitted["feature_names_in_"] = list(fitted["feature_names_in_"])
    parameters = parts.parameters | {
        "init": _store_start(parts.parameters["init"], fitted),
        # A path may hold a credential, and a generator has moved on since the fit.
        "checkpoint": None,
        "random_state": seed if isinstance(seed := parts.parameters["random_state"], Integral) else None,
    }
    tree = {
        "written_by": __version__,
        "estimator": parts.estimator,
        "parameters": {name: _plain(value) for name, value in parameters.items()},
        "fitted": fitted,
        "space": _fields_of(parts.space),
    }
    write_archive(path, KIND, VERSION, tree, overwrite=overwrite, storage_options=storage_options)


def parts_of(tree: Any) -> ModelParts:
    """Raises LookupError, TypeError or ValueError if the tree does not describe a usable model."""
    parameters, fitted, space = dict(tree["parameters"]), dict(tree["fitted"]), Space(**tree["space"])
    if isinstance(start := parameters["init"], dict):
        parameters["init"] = STARTS[start["name"]](**start["settings"])
    k, d = len(fitted["cluster_centers_"]), fitted["n_features_in_"]
    if "feature_names_in_" in fitted:
        fitted["feature_names_in_"] = np.array(fitted["feature_names_in_"], object).reshape(d)
    # The kernels trust these shapes.
    _check_array("centres", fitted["cluster_centers_"], (k, d))
    if not k or not d or space.kind not in (*METRICS, "matrix"):
        raise ValueError("no centres, or an unknown metric")
    if space.factor is not None or space.kind not in ("euclidean", "cosine"):
        _check_array("shift", space.shift, (d,))
        _check_array("factor", space.factor, (d,) if space.kind == "standardized" else (d, d))
    if not all(is_fitted_name(name) for name in fitted):
        raise ValueError("unknown attributes")
    return ModelParts(tree["estimator"], parameters, fitted, space)


def is_fitted_name(name: str) -> bool:
    """scikit-learn's convention. The labels belong to the data, and `predict` gives them again."""
    return name.endswith("_") and not name.startswith("_") and name != "labels_"


def _check_array(what: str, array: Any, shape: tuple[int, ...]) -> None:
    if not isinstance(array, np.ndarray) or array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"unusable {what}")


def _fields_of(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in fields(record) if field.init}


def _store_start(init: Any, fitted: Mapping[str, Any]) -> Any:
    if not isinstance(init, Start):
        return init
    if isinstance(init, Given):
        return init.centers
    if STARTS.get(init.name) is type(init):
        return {"name": init.name, "settings": _fields_of(init)}
    # A start of the user's own is code, so the file keeps what it chose.
    return fitted["initial_centers_"]


def _plain(value: Any) -> Any:
    """Centres and norm matrices may have been given as lists or frames."""
    return value if value is None or isinstance(value, str | Real | dict | np.bool_) else np.asarray(value, np.float64)
