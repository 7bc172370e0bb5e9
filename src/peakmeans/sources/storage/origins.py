"""Where lazy collections and chained URLs read from, as far as can be seen, so that no output replaces it."""

import glob
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from peakmeans.sources.formats import FORMATS
from peakmeans.sources.internals.dask import contents, parquet_files, parquet_paths
from peakmeans.sources.storage.files import find_files
from peakmeans.sources.storage.location import Location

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
        else:
            files |= parquet_files(node)
            pending += contents(node)
    return (*found, *_located(files))


def _located(files: dict[str, Any]) -> Iterator[Location]:
    for given, wrapped in files.items():
        fs, path = underlying(wrapped, given)
        yield Location(fs.unstrip_protocol(path), fs.storage_options)


def frame_origins(frame: Any) -> tuple[Location, ...]:
    """The paths that a Dask frame was given by `read_parquet`."""
    found: list[Location] = []
    for path, storage_options in parquet_paths(frame):
        given = Location(path, storage_options)
        found += find_files(given).locations if glob.has_magic(given.path) else [given]
    return tuple(found)
