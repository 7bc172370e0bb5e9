"""Deciding which variables and which dimension of labelled arrays are the features."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import (
    Decoder,
    Packing,
    check_not_empty,
    check_real,
    column_numbers,
    declared_packing,
)
from peakmeans.sources.base import Source
from peakmeans.sources.coordinates import Coordinates
from peakmeans.sources.options import Options, Selection, listed

FEATURE_DIM = re.compile(r"(?i)(band|channel|feature|variable|wavelength|component|spectr(al|um))s?")
SPATIAL_DIM = re.compile(r"(?i)[xy]|r?lat(itude)?|r?lon(g|gitude)?|easting|northing")
TIME_DIM = re.compile(r"(?i)t|.*time|date|day|month|year")
CRS_ATTRIBUTE = re.compile(r"(?i)_?crs.*|spatial_ref|(geo)?transform|epsg|res|area_or_point|(proj|spatial):.*")


@dataclass(frozen=True)
class RasterPlan:
    #: One variable with a feature dimension, or one for each feature.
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
    feature_dim = None if by_name else _feature_dim(name, first, options.feature_dim_among(first.dims))
    check_not_empty(first.shape, first.sizes.get(feature_dim, 1), name)
    names: tuple[str, ...] | None = tuple(map(str, variables))
    axis, columns, width = None, None, 1
    if feature_dim is not None:
        axis = first.dims.index(feature_dim)
        names, columns = _bands(name, first, feature_dim, options)
        width = len(columns) if columns else first.shape[axis]
    decoders = {}
    for variable in variables:
        array = dataset[variable]
        packing = _packing(array, options.nodata)
        decoders[variable] = Decoder(axis, width, packing.dtype(array.dtype), columns, packing, array.shape)
    dims = tuple(dim for dim in first.dims if dim != feature_dim)
    if options.weights is not None and not set(_variable(name, dataset, options.weights).dims) <= set(dims):
        raise InputError(f"The weights {options.weights!r} in {name} must be on some or all of the dimensions {dims}.")
    coordinates = _coordinates(dataset, first, dims)
    used = {*variables, options.weights, *coordinates.frame.coords}
    selection = replace(
        decoders[variables[0]].features,
        n_features=width * len(variables),
        variable=None if by_name else str(variables[0]),
        feature_dim=None if feature_dim is None else str(feature_dim),
    )
    if names is not None:
        selection = replace(selection, naming="names", labels=names)
    return RasterPlan(decoders, selection, tuple(str(v) for v in dataset.data_vars if v not in used), coordinates)


def _variable(name: str, dataset: Any, variable: Any) -> Any:
    if variable not in dataset.variables:
        raise InputError(f"{name} has no variable {variable!r}. It has {listed(list(dataset.data_vars))}.")
    return dataset[variable]


def _variables(name: str, dataset: Any, options: Options) -> tuple[list[Any], bool]:
    """The variables to read, and whether each is one feature."""
    if options.variable is not None:
        return [_variable(name, dataset, options.variable).name], False
    bounds = {array.attrs.get("bounds") for array in dataset.variables.values()}
    numeric = {
        variable: array
        for variable, array in dataset.data_vars.items()
        if array.ndim and array.dtype.kind in "biuf" and variable != options.weights and variable not in bounds
        if not {"flag_values", "flag_masks"} & set(array.attrs)
    }
    wanted = options.columns or options.expected
    if wanted and all(variable in dataset.data_vars for variable in wanted):
        return list(wanted), options.feature_dim is None or len(wanted) > 1
    if not numeric:
        raise InputError(f"{name} has no numeric variable to cluster.")
    most = max(array.ndim for array in numeric.values())
    variables = [variable for variable, array in numeric.items() if array.ndim == most]
    if len(variables) == 1:
        return variables, False
    if options.feature_dim is not None or any(_matching(FEATURE_DIM, numeric[v].dims) for v in variables):
        raise InputError(f"{name} has the variables {listed(variables)}. Choose one with `variable`.")
    return [_variable(name, dataset, variable).name for variable in wanted or variables], True


def _matching(pattern: re.Pattern, dims: Sequence[Any]) -> list[Any]:
    return [dim for dim in dims if pattern.fullmatch(str(dim))]


def _feature_dim(name: str, array: Any, given: str | int | None) -> Any:
    """None for a single band."""
    dims = array.dims
    if given is not None:
        by_number = {str(number): dims[number] for number in range(-len(dims), len(dims))}
        if len(dims) < 2 or (given not in dims and str(given) not in by_number):
            raise InputError(f"feature_dim={given!r} must be one of two or more dimensions; {name} has {dims}.")
        return given if given in dims else by_number[str(given)]
    named, spatial = _matching(FEATURE_DIM, dims), _matching(SPATIAL_DIM, dims)
    others = [dim for dim in dims if dim not in spatial and not TIME_DIM.fullmatch(str(dim))]
    if len(dims) == 1 or len(dims) == len(spatial) == 2:
        return None
    if len(named) == 1:
        return named[0]
    if len(dims) == 2 and dims[1] in others:
        return dims[1]
    if len(spatial) == 2 and len(others) == 1:
        return others[0]
    raise InputError(f"{name} has the dimensions {dict(array.sizes)}. Say which holds the features with `feature_dim`.")


def _bands(name: str, array: Any, dim: Any, options: Options) -> tuple[tuple[str, ...] | None, tuple[int, ...] | None]:
    """The features' names, and their places along `dim` unless they are all of it."""
    labels = [str(label) for label in array[dim].values] if dim in array.coords else []
    if len(set(labels)) < array.sizes[dim]:
        chosen = options.columns_of(array.sizes[dim])
        return None, column_numbers(chosen, array.sizes[dim], name) if chosen and list(chosen) != [array.name] else None
    wanted = [str(band) for band in options.columns or options.expected or labels]
    if wanted in (labels, [array.name]):
        return tuple(labels), None
    for band in wanted:
        if band not in labels:
            raise InputError(f"{name} has no {band!r} along {dim!r}. It has {listed(labels)}.")
    return tuple(wanted), tuple(map(labels.index, wanted))


def _packing(array: Any, nodata: float | None) -> Packing:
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
        if name in dataset.coords or (not variable.ndim and name in (mapping, "spatial_ref", "crs"))
    }
    shared, own = ({k: v for k, v in x.attrs.items() if CRS_ATTRIBUTE.fullmatch(str(k))} for x in (dataset, array))
    if mapping is not None:
        own["grid_mapping"] = mapping
    return Coordinates(dims, xr.Dataset(coords=coords, attrs=shared), own)
