"""The scikit-learn faces of the methods, and the table of them. Importing this loads none."""

from importlib import import_module
from typing import Any

#: Each method's name in model files and on the command line, and its estimator's module and class.
METHODS = {
    "kmeans": "kmeans.KMeans",
    "fcm": "fuzzy.FuzzyCMeans",
    "pfcm": "possibilistic.PossibilisticCMeans",
    "gk": "gustafson_kessel.GustafsonKessel",
    "gmm": "mixture.GaussianMixture",
}


def estimator_class(method: str) -> Any:
    """The estimator of a method in the table."""
    module, _, name = METHODS[method].partition(".")
    return getattr(import_module(f"{__name__}.{module}"), name)


def method_name(kind: type) -> str | None:
    """The name of the nearest class in the table among this one and its parents."""
    names = {f"{__name__}.{path}": name for name, path in METHODS.items()}
    return next(filter(None, (names.get(class_path(parent)) for parent in kind.__mro__)), None)


def class_path(kind: type) -> str:
    """The module and name by which a model file knows a class."""
    return f"{kind.__module__}.{kind.__qualname__}"
