"""Estimators from model files."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any, overload

from peakmeans.errors import InputError
from peakmeans.estimators import class_path, estimator_class
from peakmeans.estimators.base import Clusterer
from peakmeans.outputs.archive import Place, parsing
from peakmeans.outputs.model_file import KIND, SavedModel, read_model


@overload
def load[C: Clusterer](path: Place, *, estimator: type[C], storage_options: Mapping[str, Any] | None = None) -> C: ...
@overload
def load(path: Place, *, estimator: None = None, storage_options: Mapping[str, Any] | None = None) -> Clusterer: ...
def load(
    path: Place, *, estimator: type[Clusterer] | None = None, storage_options: Mapping[str, Any] | None = None
) -> Clusterer:
    """Read a model that `save` wrote, with everything but `labels_`.

    Loading runs no code from the file.

    Parameters
    ----------
    path : str or path-like
        A model file, or the result folder of `peakmeans fit`.
    estimator : type, optional
        The class to load it as. By default the one that saved it, which must have been imported if it is your own.
    storage_options : dict, optional
        Passed to fsspec.

    Returns
    -------
    Clusterer
        The fitted estimator.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> model.save("model.pkm")
    >>> pm.load("model.pkm").predict(X).tolist()
    [0, 0, 1, 1]
    """
    name, saved = read_model(path, storage_options)
    with parsing(name, KIND):
        builtin = estimator_class(saved.method) if saved.method else Clusterer
        kind = estimator or (_own_class(saved, name) if saved.subclass else builtin)
        if not issubclass(kind, builtin):
            raise InputError(f"{name} holds a {builtin.__name__} model, which a {kind.__name__} cannot be.")
        accepted = inspect.signature(kind).parameters if estimator else saved.parameters
        model = kind(**{key: value for key, value in saved.parameters.items() if key in accepted})
        model._restore(saved.schema, saved.fitted)
        model.model_.check()
    return model


def _own_class(saved: SavedModel, name: str) -> type[Clusterer]:
    """Among the classes that this process has defined. Importing the one that a file names would run its code."""
    assert saved.subclass is not None
    short = saved.subclass.rpartition(".")[2]
    known = [kind for kind in _subclasses(Clusterer) if kind.__name__ == short]
    # A class that a script defined is in __main__ there, and in the script's module everywhere else.
    exact = [kind for kind in known if class_path(kind) == saved.subclass]
    found = exact or [kind for kind in known if "__main__" in (kind.__module__, saved.subclass.partition(".")[0])]
    if not found:
        raise InputError(
            f"{name} was saved by the class {saved.subclass}, which is not part of peakmeans. "
            "Import it before loading, or name a class to use in its place: pm.load(path, estimator=...)."
        )
    return found[-1]


def _subclasses(kind: type[Clusterer]) -> Iterator[type[Clusterer]]:
    for child in kind.__subclasses__():
        yield child
        yield from _subclasses(child)
