"""K-means and fuzzy c-means for data too big for memory."""

from importlib import import_module
from typing import Any

from peakmeans._version import __version__ as __version__

# Names load on first use, so that `peakmeans --help` and Dask workers import only what they need.
_HOMES = {
    "KMeans": "estimators.kmeans",
    "FuzzyCMeans": "estimators.fuzzy",
    "load": "estimators.loading",
    "open_dataset": "engine.opening",
    "Dataset": "engine.dataset",
    "frequency_polygons": "init.polygons",
    "initial_centers": "estimators.starts",
    "preview": "experiments.preview",
    "sweep": "experiments.sweep",
    "compare": "experiments.compare",
    "scale": "experiments.scaling",
    "generate": "experiments.synthetic",
    "PeakmeansError": "errors",
}
_SUBPACKAGES = ("init", "plots")
__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_HOMES, *_SUBPACKAGES, "__version__"]
