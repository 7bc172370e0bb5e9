"""Which reader opens what. A reader is imported only once it is picked."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from peakmeans.errors import PathNotFoundError
from peakmeans.sources.base import Source
from peakmeans.sources.location import Location
from peakmeans.sources.options import Options

Reader = Callable[[Any, Options], Source]


class Format(NamedTuple):
    name: str
    reader: str
    #: Classes of objects that it opens.
    types: tuple[str, ...] = ()
    #: Endings of files that it opens.
    suffixes: tuple[str, ...] = ()
    #: Files that mark a folder as its own.
    markers: tuple[str, ...] = ()


FORMATS = (
    Format("memory map", "mapped.open_memmap", types=("numpy.memmap",)),
    Format("NumPy array", "memory.open_array", types=("numpy.ndarray",)),
    Format("sparse matrix", "sparse.SparseSource", types=("scipy.sparse.sparray", "scipy.sparse.spmatrix")),
    Format("Dask array", "dask_array.open_dask_array", types=("dask.array.Array",)),
    Format(
        "Zarr object",
        "zarr_store.open_zarr_object",
        types=("zarr.Array", "zarr.Group", "zarr.abc.store.Store"),
    ),
    Format("Zarr", "zarr_store.open_zarr_path", markers=("zarr.json", ".zarray", ".zgroup")),
    Format(".npy", "mapped.open_npy", suffixes=(".npy",)),
)


def reader_for_object(source: Any) -> Reader:
    for candidate in FORMATS:
        for path in candidate.types:
            module, _, name = path.rpartition(".")
            # An object cannot be of a class whose module was never imported.
            if isinstance(source, getattr(sys.modules.get(module), name, ())):
                return _load(candidate.reader)
    return _load("memory.open_array")


def reader_for_path(location: Location) -> Reader:
    with location.reading():
        for candidate in FORMATS:
            if location.basename.lower().endswith(candidate.suffixes) and location.fs.exists(location.path):
                return _load(candidate.reader)
            if any(location.fs.exists((location / marker).path) for marker in candidate.markers):
                return _load(candidate.reader)
    raise PathNotFoundError(f"There is nothing at {location.name}. Check the path.")


def _load(reader: str) -> Reader:
    module, _, name = reader.partition(".")
    return getattr(importlib.import_module(f"peakmeans.sources.{module}"), name)
