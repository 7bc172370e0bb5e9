"""What a model file holds, in each version of its format."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from peakmeans._version import __version__
from peakmeans.errors import InputError
from peakmeans.features.schema import Schema, check_array
from peakmeans.init import STARTS
from peakmeans.init.base import Start
from peakmeans.outputs.archive import Place, parsing, read_archive, write_archive
from peakmeans.outputs.ownership import MODEL
from peakmeans.sources.storage.location import Location

KIND, VERSION = "model", 2


class SavedModel(NamedTuple):
    #: The name in the table of methods; None for a method of the user's own.
    method: str | None
    #: The module and name of an estimator that is not in that table.
    subclass: str | None
    parameters: dict[str, Any]
    fitted: dict[str, Any]
    schema: Schema


def write_model(
    path: Place, saved: SavedModel, *, overwrite: bool, storage_options: Mapping[str, Any] | None = None
) -> None:
    parameters = saved.parameters | {
        "init": _stored_start(saved.parameters["init"], saved.fitted),
        # A path may hold a credential, and a generator has moved on since the fit.
        "checkpoint": None,
        "random_state": seed if isinstance(seed := saved.parameters["random_state"], Integral) else None,
    }
    tree = {
        "written_by": __version__,
        "estimator": saved.method,
        "subclass": saved.subclass,
        "parameters": {name: _plain(parameters[name]) for name in saved.parameters},
        "fitted": {name: value for name, value in saved.fitted.items() if name != "feature_names_in_"},
        "schema": saved.schema.to_tree(),
    }
    try:
        write_archive(path, KIND, VERSION, tree, overwrite=overwrite, storage_options=storage_options)
    except TypeError as error:
        raise InputError(f"A parameter or fitted attribute cannot be saved. {error}") from None


def read_model(path: Place, storage_options: Mapping[str, Any] | None = None) -> tuple[str, SavedModel]:
    """The file's name for messages, and what it holds. `path` may be a result folder."""
    file = model_file_at(path if isinstance(path, Location) else Location(path, storage_options))
    tree = read_archive(file, KIND, VERSION)
    with parsing(file.name, KIND):
        tree = tree if "schema" in tree else _from_version_1(tree)
        parameters, fitted, schema = dict(tree["parameters"]), dict(tree["fitted"]), Schema.from_tree(tree["schema"])
        if isinstance(start := parameters["init"], dict):
            parameters["init"] = STARTS[start["name"]](**start["settings"])
        check_array("centres", fitted["cluster_centers_"], (len(fitted["cluster_centers_"]), fitted["n_features_in_"]))
        if not all(map(is_fitted_name, fitted)):
            raise ValueError("unknown attributes")
        return file.name, SavedModel(tree["estimator"], tree["subclass"], parameters, fitted, schema)


def model_file_at(place: Location) -> Location:
    """The model file of a result folder; any other place as it is."""
    with place.reading():
        is_folder = not place.fs.isfile(place.path) and place.fs.exists((place / MODEL).path)
    return place / MODEL if is_folder else place


def is_fitted_name(name: str) -> bool:
    """scikit-learn's convention. The labels belong to the data, and `predict` gives them again."""
    return name.endswith("_") and not name.startswith("_") and name != "labels_"


def _from_version_1(tree: dict[str, Any]) -> dict[str, Any]:
    """Of its data, version 1 knows the features' names and the metric."""
    fitted = {"hints_": [], "missing_": "skip", "objective_": tree["fitted"]["inertia_"], **tree["fitted"]}
    names = fitted.pop("feature_names_in_", None)
    selection = {"n_features": fitted["n_features_in_"], "naming": "names" if names else "positions", "labels": names}
    schema = {"selection": selection, "space": tree["space"], "ranges": None}
    return tree | {"subclass": None, "fitted": fitted, "schema": schema}


def _stored_start(init: Any, fitted: Mapping[str, Any]) -> Any:
    if isinstance(init, Start) and STARTS.get(init.name) is type(init):
        return {"name": init.name, "settings": {field.name: getattr(init, field.name) for field in fields(init)}}
    if isinstance(init, np.ndarray | list | tuple) or (isinstance(init, str) and init.lower() in STARTS):
        return init if isinstance(init, str) else np.asarray(init, np.float64)
    # A frame, a model, a path or a start of the user's own is kept as the centres that it gave.
    return fitted["initial_centers_"]


def _plain(value: Any) -> Any:
    """A norm matrix may have been given as any kind of array."""
    is_array = hasattr(value, "__array__") and not isinstance(value, Real | np.generic)
    return np.asarray(value) if is_array else value
