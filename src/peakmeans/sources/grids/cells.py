"""Features that are the cells of several dimensions, such as a map at each time or variables by months."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources import flags
from peakmeans.sources.base import Source
from peakmeans.sources.coordinates import CLUSTER_DIM
from peakmeans.sources.lazy import lazy_rows
from peakmeans.sources.options import Options, Selection, listed
from peakmeans.sources.scheduler import compute
from peakmeans.sources.weights import places_of

VARIABLE_DIM = "variable"
#: Before the cells that are always missing are left out. Far fewer can be clustered.
MAX_CELLS = 2**21


def remembered_variables(options: Options) -> list[str] | None:
    """The variables of a model that took the cells of several."""
    known = options.remembered
    if known is None or known.feature_cells is None or VARIABLE_DIM in (known.feature_dims or ()):
        return None
    cells = flags.decode(known.feature_cells)
    return cells[VARIABLE_DIM].values.tolist() if VARIABLE_DIM in cells.coords else None


def stacked_features(
    name: str, dataset: Any, variables: Sequence[Any], dims: Sequence[Any], options: Options
) -> tuple[tuple[str, ...], list[tuple[int, ...] | None], str]:
    """The features' names, their places among each variable's cells, and `Selection.feature_cells`."""
    import xarray as xr

    shape = [dataset.sizes[dim] for dim in dims]
    if (size := math.prod(shape)) * len(variables) > MAX_CELLS:
        raise InputError(
            f"{name} has {size * len(variables):,} cells on {tuple(dims)}; the limit is {MAX_CELLS:,}. "
            "Choose a region or a coarser grid."
        )
    if options.columns is not None and list(options.columns) != list(variables):
        raise InputError(f"With several feature dimensions, `columns` names variables, not {listed(options.columns)}.")
    cells = xr.DataArray(
        np.ones(shape, bool), {dim: dataset[dim].values for dim in dims if dim in dataset.coords}, dims
    )
    if len(variables) > 1:
        cells = cells.expand_dims({VARIABLE_DIM: list(map(str, variables))})
    own = flags.decode(text := flags.encode(cells))
    if options.remembered is None or options.remembered.feature_cells is None:
        return _names(own), [None] * len(variables), text
    known = flags.decode(text := options.remembered.feature_cells)
    numbers = own.copy(data=np.broadcast_to(np.arange(size).reshape(shape), own.shape))
    places = _on_cells(numbers, known, f"The cells of {name}").reshape(len(variables), -1)
    kept = known.values.reshape(len(variables), -1)
    return _names(known), [tuple(row[keep].tolist()) for row, keep in zip(places, kept, strict=True)], text


def _names(cells: Any) -> tuple[str, ...]:
    along = [
        [str(value) if dim == VARIABLE_DIM else f"{dim}={value!s}" for value in cells[dim].values] for dim in cells.dims
    ]
    return tuple(map(" ".join, itertools.compress(itertools.product(*along), cells.values.flat)))


def _on_cells(array: Any, cells: Any, what: str) -> NDArray:
    """A DataArray's values at each cell, matched by coordinate and repeated along the dimensions that it lacks."""
    array = array.squeeze([dim for dim in array.dims if dim not in cells.dims and array.sizes[dim] == 1])
    if others := [dim for dim in array.dims if dim not in cells.dims]:
        raise InputError(f"{what} have the dimension {others[0]!r}, and the model's features only {cells.dims}.")
    for dim in array.dims:
        if dim in array.indexes and dim in cells.indexes and not array.indexes[dim].equals(cells.indexes[dim]):
            array = array.isel({dim: places_of(array.indexes[dim], cells.indexes[dim], what, repr(dim))})
        if array.sizes[dim] != cells.sizes[dim]:
            raise InputError(f"{what} are {array.sizes[dim]} along {dim!r}, and the features {cells.sizes[dim]}.")
    return array.variable.set_dims(dict(cells.sizes)).values


def without_empty_cells(source: Source) -> Selection | None:
    """The source's selection less the cells that are missing in every row. None if there is no such cell."""
    values, selection = lazy_rows(source), source.selection
    blocks = (
        [values.blocks[cell] for cell in np.ndindex(*values.numblocks[:-1])] if values.npartitions > 1 else [values]
    )
    present, done = np.zeros(source.n_features, bool), 0
    # Most data shows in its first partition that it has every cell.
    while done < len(blocks) and not present.all():
        batch = blocks[done : 8 * done + 1]
        found = (np.isfinite(block).any(axis=tuple(range(values.ndim - 1))) for block in batch)
        present |= np.any(compute(*found, here=source.in_memory), axis=0)
        done += len(batch)
    if present.all() or not present.any():
        return None
    cells = selection.feature_cells and flags.decode(selection.feature_cells)
    text = None if cells is None else flags.encode(cells.copy(data=present.reshape(cells.shape)))  # type: ignore[union-attr]
    labels = tuple(itertools.compress(selection.keys, present))
    return replace(selection, n_features=len(labels), labels=labels, feature_cells=text)


def stack(values: Any, selection: Selection, what: str) -> Any:
    """Values on the feature dimensions as one for each feature. Anything else is returned as it is."""
    if selection.feature_cells is None:
        return values
    cells = flags.decode(selection.feature_cells)
    if hasattr(values, "dims") and set(values.dims) & set(cells.dims):
        if CLUSTER_DIM in values.dims:
            return np.array([stack(one, selection, what) for one in values.transpose(CLUSTER_DIM, ...)])
        return _on_cells(values, cells, what)[cells.values]
    if isinstance(values, np.ndarray) and values.shape in (cells.shape, (cells.size,)):
        return values.reshape(cells.shape)[cells.values]
    return values


def stack_weights(weights: Any, selection: Selection) -> Any:
    """As `stack`. The cosine of a pole's latitude may round to zero or below, and counts as a tiny weight."""
    weights = stack(weights, selection, "The weights in `metric`")
    if (
        selection.feature_cells is None
        or not isinstance(weights, np.ndarray)
        or weights.shape != (selection.n_features,)
    ):
        return weights
    largest = np.float64(weights.max())
    return np.where((-1e-6 * largest < weights) & (weights <= 0), 1e-16 * largest, weights)


def unstack(centers: NDArray, selection: Selection) -> Any:
    """Clusters × features as a DataArray on the feature dimensions, with NaN in the cells that were left out."""
    import xarray as xr

    clusters = {CLUSTER_DIM: np.arange(len(centers))}
    if selection.feature_cells is None:
        dim = selection.feature_dim or "feature"
        return xr.DataArray(
            centers, clusters | ({dim: list(selection.names)} if selection.names else {}), (CLUSTER_DIM, dim)
        )
    cells = flags.decode(selection.feature_cells)
    full = np.full((len(centers), *cells.shape), np.nan, centers.dtype)
    full[:, cells.values] = centers
    return xr.DataArray(full, {**clusters, **cells.coords}, (CLUSTER_DIM, *cells.dims), selection.variable)
