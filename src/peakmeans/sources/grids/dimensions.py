"""Which dimensions of a labelled array are space, and which hold the features."""

import re
from collections.abc import Sequence
from typing import Any

from peakmeans.errors import InputError
from peakmeans.sources.options import Options

FEATURE_DIM = re.compile(r"(?i)(band|channel|feature|variable|wavelength|component|spectr(al|um))s?")
SPATIAL_DIM = re.compile(
    r"(?i)(n?[xy]|[xy](c|_?dim(:.*)?)|n[ij]|[rn]?lat(itude)?|[rn]?lon(g|gitude)?|easting|northing"
    r"|south_north|west_east)(_stag|_\d+)?"
)
#: These may be a third dimension of space, or the features of a profile.
VERTICAL_DIM = re.compile(
    r"(?i)(n?z|z(c|_?dim)|nk|depth.?|height|alt(itude)?|elevation|p?lev(el)?s?|pressure|layer|slice|plane|bottom_top)"
    r"(_stag|_\d+)?"
)
TIME_DIM = re.compile(r"(?i)t|.*time|date|day|month|year")
#: The values of CF's `axis`, `standard_name` and `units` that mark a coordinate as horizontal.
HORIZONTAL = re.compile(r"(?i)[xy]|(grid_)?(latitude|longitude)|projection_[xy]_\w+|degrees?_?(north|east|n|e)")


def matching(pattern: re.Pattern, dims: Sequence[Any]) -> list[Any]:
    return [dim for dim in dims if pattern.fullmatch(str(dim))]


def feature_dims(name: str, array: Any, options: Options) -> tuple[Any, ...]:
    """Those that are given or remembered, or else the obvious ones. None at all for a single band."""
    dims, named = array.dims, matching(FEATURE_DIM, array.dims)
    given = options.feature_dim_among(dims)
    # A model of one band does not make the bands of a later input into rows.
    if given is not None and not (options.feature_dim is None and given == () and named):
        return _checked(name, dims, given)
    spatial = spatial_dims(array)
    others = [dim for dim in dims if dim not in spatial and not is_time(array, dim)]
    if len(dims) <= 1 or len(dims) == len(spatial) == 2:
        return ()
    if len(named) == 1:
        return (named[0],)
    likely = (
        dims[1] if len(dims) == 2 and dims[1] in others else others[0] if len(spatial) == 2 == len(others) + 1 else None
    )
    # A single level says nothing of whether the times beside it are rows or features.
    if likely is None or (len(dims) > 3 and array.sizes[likely] == 1 and is_vertical(array, likely)):
        raise InputError(
            f"{name} has the dimensions {dict(array.sizes)}. Say which hold the features with `feature_dim`, "
            "or give `feature_dim=()` if each cell is one value."
        )
    known = options.expected and set(options.expected) <= set(map(str, array[likely].values))
    if spatial and is_vertical(array, likely) and array.sizes[likely] > 1 and not known:
        raise InputError(
            f"In {name}, with the dimensions {dict(array.sizes)}, {likely!r} may be space or features. Give "
            f"`feature_dim=()` to label each cell, or `feature_dim={likely!r}` to label each profile along it."
        )
    return (likely,)


def spatial_dims(array: Any) -> list[Any]:
    """The horizontal dimensions, known by their names, their coordinates or the array's map projection."""
    found = set(matching(SPATIAL_DIM, array.dims))
    for name, coordinate in array.coords.items():
        # A latitude along one other dimension, such as that of stations, makes no grid.
        if coordinate.dims == (name,) or coordinate.ndim > 1:
            marks = [coordinate.attrs.get(key) for key in ("axis", "standard_name", "units")]
            if matching(HORIZONTAL, marks) or SPATIAL_DIM.fullmatch(str(name)):
                found.update(dim for dim in coordinate.dims if not is_time(array, dim))
    if not found and "grid_mapping" in {*array.attrs, *array.encoding}:
        rest = [dim for dim in array.dims if not FEATURE_DIM.fullmatch(str(dim)) and not is_time(array, dim)]
        found.update(rest if len(rest) == 2 else ())
    return [dim for dim in array.dims if dim in found]


def is_time(array: Any, dim: Any) -> bool:
    coordinate = array[dim]
    units = str(coordinate.attrs.get("units", coordinate.encoding.get("units")))
    return bool(TIME_DIM.fullmatch(str(dim))) or coordinate.attrs.get("axis") == "T" or " since " in units


def is_vertical(array: Any, dim: Any) -> bool:
    attrs = array[dim].attrs
    return bool(VERTICAL_DIM.fullmatch(str(dim))) or attrs.get("axis") == "Z" or "positive" in attrs


def _checked(name: str, dims: tuple[Any, ...], given: Any) -> tuple[Any, ...]:
    by_number = {str(number): dims[number] for number in range(-len(dims), len(dims))}
    wanted = given if isinstance(given, tuple) else (given,)
    found = tuple(dim if dim in dims else by_number.get(str(dim)) for dim in wanted)
    if None in found or not len(found) == len(set(found)) < max(len(dims), 1):
        fault = "be some but not all of the" if isinstance(given, tuple) else "be one of two or more"
        raise InputError(f"feature_dim={given!r} must {fault} dimensions; {name} has {dims}.")
    return found
