"""Where lazy collections and chained URLs read from, as far as can be seen, so that no output replaces it."""

from __future__ import annotations

import functools
import glob
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from peakmeans.sources.formats import FORMATS
from peakmeans.sources.storage.files import find_files
from peakmeans.sources.storage.location import Location

# Dask and xarray keep a stored array, or a task's arguments, inside a few wrappers, each under one of these names.
WRAPPED = ("value", "array", "_array", "func", "args", "kwargs", "keywords")
DATA_SUFFIXES = (".zarr", *(suffix for format in FORMATS for suffix in format.suffixes))


def uncached(fs: Any) -> Any:
    """The filesystem behind `simplecache::` and its like. Its paths are the same."""
    from fsspec.implementations.cached import CachingFileSystem

    while isinstance(fs := getattr(fs, "sync_fs", fs), CachingFileSystem):
        fs = fs.fs
    return fs


def underlying(fs: Any, path: str) -> tuple[Any, str]:
    """The filesystem and path that hold the bytes, behind caches, folder views and archives."""
    from fsspec.core import OpenFile
    from fsspec.implementations.dirfs import DirFileSystem

    fs = uncached(fs)
    if isinstance(fs, DirFileSystem):
        return underlying(fs.fs, fs._join(path))
    if isinstance(archive := getattr(fs, "of", None), OpenFile):
        return underlying(archive.fs, archive.path)
    return fs, path


def array_origins(nodes: Iterable[Any]) -> tuple[Location, ...]:
    """The Zarr arrays and the files among the values of a Dask graph."""
    from fsspec.core import OpenFile

    zarr_array = getattr(sys.modules.get("zarr"), "Array", ())
    found: list[Location] = []
    files: dict[str, Any] = {}
    # Holding the nodes keeps their ids from being used again.
    seen: dict[int, Any] = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, int | slice | None) or id(node) in seen:
            continue
        seen[id(node)] = node
        if isinstance(node, str | os.PathLike):
            # An argument of the user's own reader. Without such a suffix it may be a column's name, or a log.
            if str(node).rstrip("/").lower().endswith(DATA_SUFFIXES) and os.path.exists(node):
                found.append(Location(node))
        elif isinstance(node, tuple | list | dict):
            pending += node.values() if isinstance(node, dict) else node
        elif isinstance(node, zarr_array):
            from peakmeans.sources.storage.zarr_location import locate

            found.append(locate(node))
        elif isinstance(node, OpenFile):
            files[node.path] = node.fs
        elif type(node).__name__ == "FragmentWrapper":
            pending.append(node.fragment.path)
        elif isinstance(node, functools.partial) or type(node).__module__.startswith(("dask._task_spec", "xarray.")):
            if type(getattr(node, "func", None)).__name__ == "ParquetFunctionWrapper":
                files |= dict.fromkeys(_pieces(node.args), node.func.fs)
            else:
                pending += (getattr(node, name) for name in WRAPPED if hasattr(node, name))
    return (*found, *_located(files))


def _pieces(part: Any) -> Iterator[str]:
    """The paths in the arguments of Dask's Parquet reader."""
    part = getattr(part, "value", part)
    if isinstance(part, dict):
        yield from part.get("piece", ())[:1]
    elif isinstance(part, list | tuple) or hasattr(part, "args"):
        for inner in getattr(part, "args", part):
            yield from _pieces(inner)


def _located(files: dict[str, Any]) -> Iterator[Location]:
    for given, wrapped in files.items():
        fs, path = underlying(wrapped, given)
        yield Location(fs.unstrip_protocol(path), fs.storage_options)


def frame_origins(frame: Any) -> tuple[Location, ...]:
    """The paths that a Dask frame was given by `read_parquet`."""
    found: list[Location] = []
    for step in frame.expr.walk():
        if type(step).__name__.startswith("ReadParquet"):
            paths = step.operand("path")
            paths = [paths] if isinstance(paths, str | os.PathLike) else paths
            for path in paths:
                given = Location(path, step.operand("storage_options"))
                found += find_files(given).locations if glob.has_magic(given.path) else [given]
    return tuple(found)
