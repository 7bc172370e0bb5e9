"""Readers: one file for each format, behind `open_source`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Rows, Source
from peakmeans.sources.formats import open_object, open_path
from peakmeans.sources.location import Location
from peakmeans.sources.options import Options
from peakmeans.sources.weights import with_weights

__all__ = ["Location", "Partition", "Rows", "Source", "open_source", "with_weights"]


def open_source(
    source: Any,
    *,
    columns: Sequence[Any] | None = None,
    keep: Sequence[str] | None = None,
    weights: Any = None,
    variable: str | None = None,
    feature_dim: str | int | None = None,
    nodata: float | None = None,
    storage_options: Mapping[str, Any] | None = None,
    expected: Sequence[str] | None = None,
) -> Source:
    """Open a path, glob, URL, array or table, reading only its metadata.

    `weights` is the name of a column or variable, or one number for each row. `expected` is a fitted model's
    feature names, which stand in for `columns` where the source has names.
    """
    columns = _names(columns)
    if columns is not None and (not columns or len(set(columns)) < len(columns)):
        raise InputError(f"columns must name at least one feature, and each only once, not {list(columns)}.")
    weights_name = weights if isinstance(weights, str) else None
    options = Options(columns, _names(keep), weights_name, variable, feature_dim, nodata, _names(expected))
    if isinstance(source, str | os.PathLike):
        opened = open_path(Location(source, storage_options), options)
    else:
        opened = open_object(source, options)
    return opened if weights is None or weights_name is not None else with_weights(opened, weights)


def _names(given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
