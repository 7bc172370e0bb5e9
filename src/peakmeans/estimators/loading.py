"""Estimators to and from model files."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from sklearn.utils.validation import check_is_fitted

from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.estimators.fuzzy import FuzzyCMeans
from peakmeans.estimators.kmeans import KMeans
from peakmeans.outputs import model_file
from peakmeans.outputs.archive import Place, damaged, read_archive
from peakmeans.sources.location import Location

#: By the names that model files and the command line use.
ESTIMATORS: dict[str, type[Clusterer]] = {"kmeans": KMeans, "fcm": FuzzyCMeans}


def method_of(model: Clusterer) -> str:
    return next(name for name, estimator in ESTIMATORS.items() if isinstance(model, estimator))


def save(model: Clusterer, path: Place, *, overwrite: bool, storage_options: Mapping[str, Any] | None) -> None:
    check_is_fitted(model)
    method = method_of(model)
    parameters = {name: getattr(model, name) for name in ESTIMATORS[method]().get_params()}
    fitted = {name: value for name, value in vars(model).items() if model_file.is_fitted_name(name)}
    parts = model_file.ModelParts(method, parameters, fitted, model._space)
    model_file.write_model(path, parts, overwrite=overwrite, storage_options=storage_options)


def load(path: Place, *, storage_options: Mapping[str, Any] | None = None) -> Clusterer:
    """The model that `save` wrote, with everything but `labels_`. Loading runs no code from the file."""
    location = path if isinstance(path, Location) else Location(path, storage_options)
    tree = read_archive(location, model_file.KIND, model_file.VERSION)
    try:
        parts = model_file.parts_of(tree)
        model = ESTIMATORS[parts.estimator](**parts.parameters)
        if isinstance(model, FuzzyCMeans) and not parts.fitted["m_"] > 1:
            raise InputError("m is not above 1")
    except (LookupError, TypeError, ValueError) as error:
        raise damaged(location.name, model_file.KIND, error) from None
    model.__dict__.update(parts.fitted, _space=parts.space)
    return model
