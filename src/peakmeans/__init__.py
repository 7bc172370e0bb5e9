"""Clustering for data too big for memory: K-means, fuzzy c-means, Gaussian mixtures and their relatives.

Start with `KMeans` or `FuzzyCMeans`. `open_dataset` says how to read a source, and `sweep` chooses the number of
clusters.
"""

import lazy_loader

# The public names are listed in __init__.pyi, where editors and type checkers read them too. Each is imported on first
# use, so that `peakmeans --help` and Dask workers load only what they need.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# `import *` must work without matplotlib, and must not replace the importer's own version.
__all__ = [name for name in _names if name not in ("init", "plots", "__version__")]
