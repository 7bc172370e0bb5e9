"""Masks: rows to skip, and what a model remembers of them.

A masked row is read as missing in every feature, so it is skipped and labelled -1 wherever such rows are.
"""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import DataWarning, InputError, PathNotFoundError, ReadError
from peakmeans.sources import flags
from peakmeans.sources.base import Partition, Rows, Source, WrappedSource, working_dtype
from peakmeans.sources.lazy import lazy_rows
from peakmeans.sources.options import Selection
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.secrets import without_credentials
from peakmeans.sources.weights import WeightedPartition, WeightedSource, for_each_row
from peakmeans.sparse_rows import SparseRows

WHAT = "mask values"
#: A stored mask of up to this many cells is read once, and kept in the model.
MOST_HELD_CELLS = 2**26

Opener = Callable[..., Source]


class MaskedPartition(WeightedPartition):
    def apply(self, rows: Rows, per_row: NDArray) -> Rows:
        return _blanked(rows, per_row)


class MaskedByColumn(Partition):
    def __init__(self, inner: Partition, column: str) -> None:
        self.inner, self.column, self.region, self.inputs = inner, column, inner.region, inner.inputs

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        for rows in self.inner.read(*inputs, carried=True):
            assert rows.carried is not None
            keep = _is_true(rows.carried[self.column].to_numpy())
            yield _blanked(rows if carried else replace(rows, carried=None), keep)


def mask_name(mask: Any, remembered: Selection | None) -> str | None:
    """The column or variable that is the mask, if the data has one of this name."""
    return mask if isinstance(mask, str) else remembered.mask if remembered and mask is None else None


def with_mask(source: Source, mask: Any, remembered: Selection | None, given: Any, open_beside: Opener) -> Source:
    """`mask` is an array, a path or a name; or None for the remembered one. `source` was opened from `given`."""
    name, opener = mask_name(mask, remembered), partial(open_beside, source)
    in_group = source.coordinates is None and source.selection.variable and not source.carried_names
    if in_group and name is not None and "://" not in name:
        # A plain array in a group has no variables, but it may have neighbours.
        with contextlib.suppress(InputError, ReadError):
            source.named_mask = lazy_rows(opener(given, variable=name, feature_dim=()))[..., 0]
    if source.named_mask is not None:
        masked, _ = _by_array(source, source.named_mask)
    elif name is not None and name in source.carried_names:
        masked = WrappedSource(source)
        masked.partitions = [MaskedByColumn(partition, name) for partition in source.partitions]
    elif mask is not None:
        return _by_given(source, mask, opener)
    else:
        return source if remembered is None else _as_remembered(source, remembered, opener)
    masked.selection, masked.named_mask = replace(source.selection, mask=name), None
    return masked


def _by_array(source: Source, mask: Any) -> tuple[Source, NDArray | None]:
    """The masked source, and the mask if it is held in memory."""
    if hasattr(mask, "dims") and hasattr(mask.data, "rechunk") and mask.size <= MOST_HELD_CELLS:
        [truth] = compute(mask.data.map_blocks(_is_true, meta=np.empty((0,) * mask.ndim, bool)))
        mask = mask.copy(data=truth)
    keep = for_each_row(mask, source, WHAT, None)
    if hasattr(keep, "rechunk"):
        keep = keep.map_blocks(_is_true, meta=np.empty((0,) * keep.ndim, bool))
        if keep.size > MOST_HELD_CELLS:
            return WeightedSource(source, keep, MaskedPartition), None
        [keep] = compute(keep)
    if not (keep := _is_true(keep)).any():
        raise InputError(f"The mask leaves no row of {source.name}. It must be true, or not 0, for the rows to use.")
    return WeightedSource(source, keep, MaskedPartition), keep


def _by_given(source: Source, mask: Any, opener: Opener) -> Source:
    import xarray as xr

    stored = _open_mask(mask, source, opener) if isinstance(mask, str | os.PathLike) else None
    if stored is not None:
        values = lazy_rows(stored)[..., 0]
        values = xr.DataArray(values) if stored.coordinates is None else stored.wrap(values, "mask")
    masked, held = _by_array(source, mask if stored is None else values)
    if held is not None and held.all():
        return source
    masked.locations = (*source.locations, *(stored.locations if stored else ()))
    cells = path = None
    if held is not None:
        array = xr.DataArray(held, dims=source.coordinates.dims if source.coordinates else None)
        if source.coordinates is not None:
            indexes = source.coordinates.frame.indexes
            array = array.squeeze([dim for dim, length in array.sizes.items() if length == 1])
            array = array.assign_coords(
                {d: indexes[d].values for d in array.dims if d in indexes and indexes[d].dtype != object}
            )
        cells = flags.encode(array)
    elif stored is not None and without_credentials(os.fspath(mask)) == os.fspath(mask):
        path = os.fspath(mask) if "://" in os.fspath(mask) else os.path.abspath(mask)
    masked.selection = replace(source.selection, mask_cells=cells, mask_path=path, mask_owner=_identity(source))
    return masked


def _open_mask(path: Any, source: Source, opener: Opener) -> Source:
    try:
        try:
            stored = opener(path, feature_dim=())
        except InputError:  # Tables have no dimensions to speak of.
            stored = opener(path)
    except PathNotFoundError:
        name = without_credentials(os.fspath(path))
        raise PathNotFoundError(f"The mask {name!r} is no column or variable of {source.name}, and no file.") from None
    if stored.n_features != 1:
        raise InputError(f"The mask {stored.name} has {stored.n_features} columns or bands. It must have one.")
    return stored


def _as_remembered(source: Source, known: Selection, opener: Opener) -> Source:
    """A grid's mask applies to later data on that grid, and one of a table's rows only to that table."""
    if known.mask_owner is None or known.mask_owner.startswith("rows") != (len(source.shape) == 1):
        return source
    is_same = known.mask_owner == _identity(source)
    if len(source.shape) == 1 and not is_same:
        return source
    if known.mask_cells is None and known.mask_path is None and is_same:
        raise InputError("The model was fitted with a mask that it could not keep. Give it again with `mask`.")
    try:
        if known.mask_path is not None:
            return _by_given(source, known.mask_path, opener)
        if known.mask_cells is not None:
            cells = flags.decode(known.mask_cells)
            by_name = source.coordinates is not None and set(cells.dims) <= set(source.coordinates.dims)
            by_place = is_same and not by_name and cells.size == source.n_rows
            masked, _ = _by_array(source, cells.values.ravel() if by_place else cells)
            masked.selection = replace(source.selection, mask_cells=known.mask_cells, mask_owner=known.mask_owner)
            return masked
    except InputError as error:
        warnings.warn(f"The model's mask is not used, since it is on another grid. {error}", DataWarning, stacklevel=2)
    return source


def _identity(source: Source) -> str:
    """A grid's shape. Rows have no places to go by, so a table is known by its length and its first values."""
    if len(source.shape) > 1:
        return f"grid {source.shape}"
    [head] = compute(lazy_rows(source)[:256].map_blocks(np.asarray), here=source.in_memory)
    return f"rows {source.n_rows} {hashlib.sha256(np.nan_to_num(head.astype(np.float64)).tobytes()).hexdigest()}"


def _is_true(values: Any) -> NDArray:
    """A missing value is not."""
    values = np.ma.filled(values, 0) if np.ma.isMaskedArray(values) else values
    if values.dtype.kind == "O":
        import pandas as pd

        values = np.array(np.where(pd.isna(values), 0, values).tolist())
    if values.dtype.kind not in "biuf":
        raise InputError(f"A mask must hold true and false, or numbers, not values such as {str(values.flat[0])!r}.")
    return values if values.dtype == bool else (values != 0) & (values == values)


def _blanked(rows: Rows, keep: NDArray) -> Rows:
    if keep.all():
        return rows
    if isinstance(rows.values, SparseRows):
        return replace(rows, values=rows.values.without(~keep))
    values = rows.values.astype(working_dtype(rows.values.dtype), copy=not rows.disposable)
    np.copyto(values, np.nan, where=~keep[:, None])
    categories = rows.categories
    if categories is not None and categories.num_columns:
        import pyarrow as pa

        categories = categories.take(pa.array(np.arange(len(keep)), mask=~keep))
    return replace(rows, values=values, disposable=True, categories=categories)
