"""Deciding which variables and which dimension of labelled arrays are the features."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import (
    Decoder,
    Packing,
    as_axis,
    check_not_empty,
    check_real,
    column_numbers,
    declared_packing,
)
from peakmeans.sources.base import Source
from peakmeans.sources.coordinates import Coordinates
from peakmeans.sources.grids.cells import remembered_variables, stacked_features
from peakmeans.sources.grids.dimensions import FEATURE_DIM, feature_dims, matching
from peakmeans.sources.options import Options, Selection, listed

#: Attributes by which CF ties other variables to one, as in "area: cell_area". Those are no features.
REFERENCES = ("bounds", "climatology", "cell_measures", "ancillary_variables", "formula_terms")
CRS_ATTRIBUTE = re.compile(r"(?i)_?crs.*|spatial_ref|(geo)?transform|epsg|res|area_or_point|(proj|spatial):.*")


@dataclass(frozen=True)
class RasterPlan:
    #: The variables that give the features, in order.
    decoders: dict[Any, Decoder]
    selection: Selection
    ignored: tuple[str, ...]
    coordinates: Coordinates

    def describe(self, source: Source) -> Source:
        source.selection, source.ignored_names = self.selection, self.ignored
        source.coordinates = self.coordinates
        return source


def plan_raster(name: str, dataset: Any, options: Options) -> RasterPlan:
    options.refuse(f"{name}, whose coordinates are always kept", "keep")
    options = options.expecting(options.remembered.names if options.remembered else None)
    options = options.with_variable(dataset.data_vars.__contains__)
    variables, by_name = _variables(name, dataset, options)
    first = dataset[variables[0]]
    for variable in variables:
        check_real(dataset[variable].dtype, f"{variable!r} in {name}")
        if set(dataset[variable].dims) != set(first.dims):
            raise InputError(
                f"In {name}, {variable!r} is on {dataset[variable].dims} but {variables[0]!r} is on "
                f"{first.dims}. Choose one with `variable`, or several alike with `columns`."
            )
    along = () if by_name else feature_dims(name, first, options)
    check_not_empty(first.shape, math.prod(first.sizes[dim] for dim in along), name)
    names: tuple[str, ...] | None = tuple(map(str, variables))
    columns: list[tuple[int, ...] | None] = [None] * len(variables)
    cells = None
    if len(along) == len(variables) == 1:
        names, columns[0] = _bands(name, first, along[0], options)
    elif along:
        names, columns, cells = stacked_features(name, dataset, variables, along, options)
    decoders = {}
    for variable, chosen in zip(variables, columns, strict=True):
        array = dataset[variable]
        packing, axis = packing_of(array, options.nodata), as_axis(tuple(map(array.dims.index, along)))
        if width := math.prod(array.sizes[dim] for dim in along) if chosen is None else len(chosen):
            decoders[variable] = Decoder(axis, width, packing.dtype(array.dtype), chosen, packing, array.shape)
    dims = tuple(dim for dim in first.dims if dim not in along)
    if options.weights is not None and not set(_variable(name, dataset, options.weights).dims) <= set(dims):
        raise InputError(f"The weights {options.weights!r} in {name} must be on some or all of the dimensions {dims}.")
    coordinates = _coordinates(dataset, first, dims)
    used = {*variables, options.weights, options.mask, *coordinates.frame.coords}
    selection = replace(
        next(iter(decoders.values())).features,
        n_features=sum(decoder.n_features for decoder in decoders.values()),
        variable=None if by_name or variables[1:] else str(variables[0]),
        feature_dim=str(along[0]) if len(along) == 1 else None,
        feature_dims=None if by_name or len(along) == 1 else tuple(map(str, along)),
        feature_cells=cells,
    )
    if names is not None:
        selection = replace(selection, naming="names", labels=names)
    return RasterPlan(decoders, selection, tuple(str(v) for v in dataset.data_vars if v not in used), coordinates)


def find_group(name: str, groups: Sequence[str], variable: str | None) -> tuple[str, str | None]:
    """Which of the groups that hold data `variable` means, and the variable within it. The root is "."."""
    if variable is None and ("." in groups or len(groups) == 1):
        return "." if "." in groups else groups[0], None
    if (path := (variable or "").strip("/")) in groups:
        return path, None
    group, _, leaf = path.rpartition("/")
    if leaf and (group or ".") in groups:
        return group or ".", leaf
    if not groups:
        raise InputError(f"{name} has no numeric variable to cluster.")
    raise InputError(f"{name} has its data in the groups {listed(groups)}. Choose a group or an array with `variable`.")


def _variable(name: str, dataset: Any, variable: Any) -> Any:
    if variable not in dataset.variables:
        raise InputError(f"{name} has no variable {variable!r}. It has {listed(list(dataset.data_vars))}.")
    return dataset[variable]


def _variables(name: str, dataset: Any, options: Options) -> tuple[list[Any], bool]:
    """The variables to read, and whether each is one feature."""
    if options.variable is not None:
        return [_variable(name, dataset, options.variable).name], False
    others = {options.weights, options.mask}
    others.update(*(_named_in(array, attribute) for array in dataset.variables.values() for attribute in REFERENCES))
    numeric = {
        variable: array
        for variable, array in dataset.data_vars.items()
        if array.ndim and array.dtype.kind in "biuf" and variable not in others
        if not {"flag_values", "flag_masks"} & set(array.attrs)
    }
    wanted = options.columns or remembered_variables(options) or options.expected
    if wanted and all(variable in dataset.data_vars for variable in wanted):
        is_stacked = remembered_variables(options) or options.feature_dim not in (None, ())
        return list(wanted), not is_stacked
    if not numeric:
        raise InputError(f"{name} has no numeric variable to cluster.")
    most = max(array.ndim for array in numeric.values())
    variables = [variable for variable, array in numeric.items() if array.ndim == most]
    if len(variables) == 1:
        return variables, False
    banded = any(matching(FEATURE_DIM, numeric[variable].dims) for variable in variables)
    if options.feature_dim is None and banded:
        raise InputError(f"{name} has the variables {listed(variables)}. Choose one with `variable`.")
    if options.feature_dim not in (None, ()) and not remembered_variables(options):
        if wanted:
            raise InputError(f"{name} has the variables {listed(variables)}. Choose one with `variable`.")
        return variables, False
    return [_variable(name, dataset, variable).name for variable in wanted or variables], True


def _named_in(array: Any, attribute: str) -> list[str]:
    """The variables that an attribute names. In "crs: x y" that is the key, and in "area: cell_area" the value."""
    words = str(array.attrs.get(attribute, array.encoding.get(attribute, ""))).replace(":", ": ").split()
    keys = [word[:-1] for word in words if word.endswith(":")]
    return keys if keys and attribute == "grid_mapping" else [word for word in words if not word.endswith(":")]


def _bands(name: str, array: Any, dim: Any, options: Options) -> tuple[tuple[str, ...] | None, tuple[int, ...] | None]:
    """The features' names, and their places along `dim` unless they are all of it."""
    labels = [str(label) for label in array[dim].values] if dim in array.coords else []
    if len(set(labels)) < array.sizes[dim]:
        chosen = options.columns_of(array.sizes[dim])
        return None, column_numbers(chosen, array.sizes[dim], name) if chosen and list(chosen) != [array.name] else None
    names = _descriptions(array, labels) if dim == "band" else labels
    wanted = [str(band) for band in options.columns or options.expected or names]
    if wanted in (names, [array.name]):
        return tuple(names), None
    places = {band: place for known in (labels, names) for place, band in enumerate(known)}
    for band in wanted:
        if band not in places:
            raise InputError(f"{name} has no {band!r} along {dim!r}. It has {listed(names)}.")
    return tuple(wanted), tuple(places[band] for band in wanted)


def _descriptions(array: Any, labels: list[str]) -> list[str]:
    """rioxarray numbers a file's bands from 1, and lists what the file calls them in `long_name`."""
    declared = array.attrs.get("long_name")
    described = {str(n): text for n, text in enumerate(declared, 1)} if isinstance(declared, tuple | list) else {}
    names = [str(described[label]) for label in labels if described.get(label)]
    return names if len(set(names)) == len(labels) else labels


def packing_of(array: Any, nodata: float | None) -> Packing:
    packing = declared_packing(array.attrs, nodata)
    if array.dtype.kind != "f" or not {"scale_factor", "add_offset"} & set(array.encoding):
        return packing
    # xarray has unpacked the values, but not a nodata value that it does not know of.
    missing = np.array(packing.missing, array.dtype)
    missing *= array.encoding.get("scale_factor", 1)
    missing += array.encoding.get("add_offset", 0)
    return replace(packing, missing=tuple(missing.tolist()))


def _coordinates(dataset: Any, array: Any, dims: tuple[str, ...]) -> Coordinates:
    import xarray as xr

    mapping = array.attrs.get("grid_mapping", array.encoding.get("grid_mapping"))
    coords = {
        name: variable
        for name, variable in dataset.variables.items()
        if set(variable.dims) <= set(dims)
        if name in dataset.coords
        or (not variable.ndim and name in (*_named_in(array, "grid_mapping"), "spatial_ref", "crs"))
    }
    shared, own = ({k: v for k, v in x.attrs.items() if CRS_ATTRIBUTE.fullmatch(str(k))} for x in (dataset, array))
    if mapping is not None:
        own["grid_mapping"] = mapping
    return Coordinates(dims, xr.Dataset(coords=coords, attrs=shared), own)
