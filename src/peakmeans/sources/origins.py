"""Where lazy collections read from, as far as can be seen, so that no output replaces it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

from peakmeans.sources.location import Location

# Dask and xarray keep a stored array inside a few wrappers, each under one of these names.
WRAPPED = ("value", "array", "_array")


def array_origins(nodes: Iterable[Any]) -> tuple[Location, ...]:
    """The Zarr arrays among the values of a Dask graph."""
    if (zarr := sys.modules.get("zarr")) is None:
        return ()
    from peakmeans.sources.zarr_location import locate

    found = {}
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, zarr.Array):
            found[id(node)] = node
        elif type(node).__module__.startswith(("dask._task_spec", "xarray.")):
            pending += (getattr(node, name) for name in WRAPPED if hasattr(node, name))
            pending += getattr(node, "args", ())
        elif isinstance(node, tuple | dict):
            pending += node.values() if isinstance(node, dict) else node
    return tuple(map(locate, found.values()))


def frame_origins(frame: Any) -> tuple[Location, ...]:
    """The paths that a Dask frame was given by `read_parquet`."""
    found = []
    for step in frame.expr.walk():
        if type(step).__name__.startswith("ReadParquet"):
            paths = step.operand("path")
            paths = [paths] if isinstance(paths, str | os.PathLike) else paths
            found += [Location(path, step.operand("storage_options")) for path in paths]
    return tuple(found)
