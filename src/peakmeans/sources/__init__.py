"""Readers: one file for each format, behind `open_source`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import sentinels
from peakmeans.sources.base import Partition, Rows, Source
from peakmeans.sources.formats import open_object, open_paths
from peakmeans.sources.options import Options, Selection
from peakmeans.sources.storage.location import Location
from peakmeans.sources.weights import by_index, with_weights

__all__ = ["Location", "Partition", "Rows", "Source", "open_source", "with_weights"]


def open_source(
    source: Any,
    *,
    columns: Sequence[Any] | None = None,
    keep: Sequence[str] | None = None,
    weights: Any = None,
    variable: str | None = None,
    feature_dim: str | int | None = None,
    nodata: Any = None,
    separator: str | None = None,
    header: bool | None = None,
    categories: Sequence[str] | bool = False,
    storage_options: Mapping[str, Any] | None = None,
    remembered: Selection | None = None,
) -> Source:
    """Open a path, glob, URL, list of them, array or table, reading only its metadata.

    `weights` is the name of a column or variable, or one number for each row. `remembered` is how a
    fitted model's data was read, and stands in for the options that are not given.
    """
    columns = _names(columns)
    if columns is not None and (not columns or len(set(columns)) < len(columns)):
        raise InputError(f"columns must name at least one feature, and each only once, not {list(columns)}.")
    weights_name = weights if isinstance(weights, str) else None
    if nodata is None and remembered is not None:
        nodata = remembered.nodata or None
    options = Options(
        columns, _names(keep), weights_name, variable, feature_dim, nodata, separator, header, categories, remembered
    )
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        opened = open_paths([Location(path, storage_options) for path in paths], options)
    else:
        opened = open_object(source, options)
    opened.selection = replace(opened.selection, nodata=sentinels(nodata))
    return opened if weights is None or weights_name is not None else with_weights(opened, by_index(weights, source))


def _names(given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
