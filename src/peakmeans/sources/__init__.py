"""Readers: one file for each format, behind `open_source`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import sentinels
from peakmeans.sources.base import Partition, Rows, Source
from peakmeans.sources.formats import open_object, open_paths
from peakmeans.sources.grids.cells import without_empty_cells
from peakmeans.sources.masks import mask_name, with_mask
from peakmeans.sources.options import Options, Selection
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.services import may_share_options
from peakmeans.sources.weights import by_index, with_weights

__all__ = ["Location", "Partition", "Rows", "Source", "open_source", "with_weights"]


def open_source(
    source: Any,
    *,
    columns: Sequence[Any] | None = None,
    keep: Sequence[str] | None = None,
    weights: Any = None,
    variable: str | None = None,
    feature_dim: Any = None,
    nodata: Any = None,
    mask: Any = None,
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
    feature_dim = _dimensions(feature_dim)
    options = Options(
        columns, _names(keep), weights_name, variable, feature_dim, nodata, separator, header, categories, remembered
    )
    options = replace(options, mask=mask_name(mask, remembered))
    opened = _open(source, options, storage_options)
    if opened.selection.separator is None and opened.selection.header is None:
        options.refuse(f"{opened.name}, which is no text file", "separator", "header")
    is_new = columns is None or opened.selection.naming == "names"
    is_new &= remembered is None or remembered.feature_cells is None
    if is_new and opened.selection.feature_cells and (fewer := without_empty_cells(opened)):
        opened = _open(source, replace(options, remembered=fewer), storage_options)
    opened.selection = replace(opened.selection, nodata=sentinels(nodata))
    opened = with_mask(opened, by_index(mask, source), remembered, source, partial(_open_beside, storage_options))
    return opened if weights is None or weights_name is not None else with_weights(opened, by_index(weights, source))


def _open(source: Any, options: Options, storage_options: Mapping[str, Any] | None) -> Source:
    paths = source if isinstance(source, list | tuple) and source else [source]
    if all(isinstance(path, str | os.PathLike) for path in paths):
        return open_paths([Location(path, storage_options) for path in paths], options)
    return open_object(source, options)


def _open_beside(storage_options: Mapping[str, Any] | None, data: Source, source: Any, **options: Any) -> Source:
    """Open the mask of `data`."""
    if isinstance(source, str | os.PathLike) and not may_share_options(
        data.locations[0].name if data.locations else "", os.fspath(source)
    ):
        storage_options = None
    return _open(source, Options(**options), storage_options)


def _dimensions(given: Any) -> Any:
    """One dimension as itself, and any other number of them as a tuple."""
    dims = _names(given)
    return dims[0] if dims is not None and len(dims) == 1 else dims


def _names(given: Any) -> tuple[Any, ...] | None:
    if given is None:
        return None
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
