"""Finding what to cluster in a Zarr store: a plain array, one inside a group, or xarray's variables."""

import base64
import contextlib
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, StorePath

from peakmeans.errors import InputError
from peakmeans.sources.arrays.layers import plain_source
from peakmeans.sources.arrays.stored_sparse import StoredSparseSource
from peakmeans.sources.arrays.zarr_array import ZarrArray
from peakmeans.sources.base import Source
from peakmeans.sources.grids.dimensions import FEATURE_DIM, SPATIAL_DIM
from peakmeans.sources.grids.ome import outline_of_image, pyramid_levels
from peakmeans.sources.grids.stored import outline, raster_source, with_dates
from peakmeans.sources.options import Options, listed
from peakmeans.sources.storage.files import Files, natural_order
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.zarr_location import RemoteStore, locate, store_at


def open_zarr_path(location: Location, options: Options) -> Source:
    with location.reading():
        node = zarr.open(store_at(location), mode="r")
    return _open_node(node, location, options)


def open_zarr_zip(files: Files, options: Options) -> Source:
    if not files.given.is_local:
        raise InputError(f"{files.given.name} is a remote archive. Copy it to a disk, or store it unzipped.")
    return open_zarr_object(zarr.storage.ZipStore(files.given.path, mode="r"), options)


def open_zarr_object(source: Any, options: Options) -> Source:
    location = locate(source)
    node = source
    with location.reading():
        store = source if isinstance(source, Store) else source.store
        checked = RemoteStore(store, locate(store)) if isinstance(store, FsspecStore) else store
        if source is store:
            node = zarr.open(checked, mode="r")
        elif isinstance(source, zarr.Group):
            node = _current_group(checked, source.path)
        elif checked is not store:
            node = zarr.Array(zarr.AsyncArray(source.metadata, StorePath(checked, source.path)))
    return _open_node(node, location, options)


def _current_group(store: Store, path: str = "") -> zarr.Group:
    """Consolidated metadata is a copy, which appending to an array leaves as it was."""
    return zarr.open_group(store, path=path, mode="r", use_consolidated=False)


def _dims(array: zarr.Array) -> tuple[str, ...]:
    """xarray keeps them in different places in formats 2 and 3."""
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(names) if all(names) else ()


def _is_variable(name: str, array: zarr.Array) -> bool:
    """One of xarray's, other than a dimension's coordinate."""
    return _dims(array) not in ((), (name,))


def _open_node(node: Any, location: Location, options: Options) -> Source:
    if isinstance(node, zarr.Group):
        return _open_group(node, location, options)
    dims = _dims(node)
    # The levels of an OME-Zarr 0.4 image, called "0" or "s0" and so on, do not name their dimensions.
    group = _parent(node, location) if dims or location.basename.lstrip("s").isdecimal() else None
    if group is not None and location.basename in pyramid_levels(group.attrs):
        return _open_image(group, location.basename, location.at(posixpath.dirname(location.path)), options)
    if dims and group is not None:
        options.refuse(f"{location.name}, which is an array", "variable")
        parent, name = posixpath.split(location.path)
        return _open_raster(group, location.at(parent), replace(options, variable=name))
    is_matrix = len(dims) == 2 and not (FEATURE_DIM.fullmatch(dims[0]) or all(map(SPATIAL_DIM.fullmatch, dims)))
    is_grid = "grid_mapping" in node.attrs
    if dims and (not is_matrix or is_grid or options.feature_dim_among(dims) in (*dims, ())):
        return _open_lone_raster(node, location, options)
    return plain_source(ZarrArray(node, location), node.shape, node.dtype, _attributes(node), location, options)


def _attributes(array: zarr.Array) -> dict[str, Any]:
    """With the `_FillValue` of an array that xarray wrote, which each format stores in a way of its own."""
    attrs: dict[str, Any] = dict(array.attrs)
    if array.metadata.zarr_format == 2 and _dims(array) and array.metadata.fill_value is not None:
        attrs["_FillValue"] = array.metadata.fill_value
    elif isinstance(fill := attrs.get("_FillValue"), str) and fill.endswith("="):
        attrs["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")
    return attrs


def _parent(array: zarr.Array | zarr.Group, location: Location) -> zarr.Group | None:
    """The group around a variable holds its coordinates."""
    with location.reading(), contextlib.suppress(FileNotFoundError, zarr.errors.ContainsArrayError):
        if array.path:
            return _current_group(array.store, posixpath.dirname(array.path))
        if isinstance(array.store, LocalStore | RemoteStore) and posixpath.dirname(location.path).strip("/"):
            return _current_group(store_at(location.at(posixpath.dirname(location.path))))
    return None


def _members(group: zarr.Group, above: str = "") -> Iterator[tuple[str, Any]]:
    """At any depth. Zarr's own walk would trust the consolidated metadata of inner groups."""
    for name, node in group.members():
        yield above + name, node
        if isinstance(node, zarr.Group):
            yield from _members(_current_group(node.store, node.path), f"{above}{name}/")


def _open_group(group: zarr.Group, location: Location, options: Options) -> Source:
    with location.reading():
        group = _current_group(group.store, group.path)
        is_anndata = group.attrs.get("encoding-type") == "anndata" and "obs" in group and "var" in group
    if is_anndata:
        from peakmeans.sources.annotated.files import open_anndata_zarr

        return open_anndata_zarr(group, location, options)
    if group.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix"):
        return StoredSparseSource(group, lambda name: ZarrArray(group[name], location / name), location, options)  # type: ignore[arg-type]
    if "bioformats2raw.layout" in group.attrs.get("ome", group.attrs) and options.variable is None:  # type: ignore[operator]
        with location.reading():
            only = group.get("0") if "1" not in group else None
        if only is not None:
            return _open_node(only, location / "0", options)
    with location.reading():
        options = options.with_variable(group.__contains__)
    if (levels := pyramid_levels(group.attrs)) and options.variable in (None, *levels):
        source = _open_image(group, options.variable or levels[0], location, options)
        source.selection = replace(source.selection, variable=options.variable)
        return source
    with location.reading():
        chosen = None if options.variable is None else group.get(options.variable)
        labelled = chosen is None and any(_is_variable(name, array) for name, array in group.arrays())
        members = {} if chosen is not None or labelled else dict(_members(group))
    if chosen is not None:
        return _open_member(chosen, str(options.variable), location, options)
    if labelled:
        return _open_raster(group, location, options)
    # A group of images or of xarray's variables is one thing to read, however many arrays it has.
    wholes = [
        path
        for path, node in members.items()
        if isinstance(node, zarr.Group)
        if pyramid_levels(node.attrs) or any(_dims(array) for array in _children(members, path) if array.ndim > 1)
    ]
    matrices = sorted(
        path
        for path, node in members.items()
        if getattr(node, "ndim", 0) >= 2 or node.attrs.get("encoding-type") == "csr_matrix"
    )
    if len(matrices) > 1:
        matrices = sorted([*wholes, *(path for path in matrices if posixpath.dirname(path) not in wholes)])
    if options.variable is None and len(matrices) == 1:
        return _open_member(members[matrices[0]], matrices[0], location, options)
    if not matrices:
        raise InputError(f"The Zarr group {location.name} holds no array of two or more dimensions.")
    fault = "holds several arrays" if options.variable is None else f"has no array {options.variable!r}"
    raise InputError(f"The Zarr group {location.name} {fault}. Choose one with `variable`: {listed(matrices)}.")


def _children(members: dict[str, Any], group: str) -> list[zarr.Array]:
    return [node for path, node in members.items() if posixpath.dirname(path) == group and isinstance(node, zarr.Array)]


def _open_member(node: Any, path: str, group: Location, options: Options) -> Source:
    source = _open_node(node, group / path, replace(options, variable=None))
    source.selection = replace(source.selection, variable=path)
    return source


def _open_image(group: zarr.Group, level: str, location: Location, options: Options) -> Source:
    with (location / level).reading():
        array: Any = group[level]
    dataset, channels = outline_of_image(location.name, group.attrs, level, array.shape, array.dtype)
    options = replace(options, variable="image")
    if options.feature_dim_among(dataset.image.dims) in (None, ()) and options.feature_dim is None:
        options = replace(options, feature_dim=channels or ())
    return raster_source(dataset, {"image": ZarrArray(array, location / level)}, location, options)


def _open_raster(group: zarr.Group, location: Location, options: Options) -> Source:
    with location.reading():
        arrays = dict(group.arrays())
        dataset = _as_xarray(group, arrays)
    # As in a DataTree, a group inherits the coordinates of those above it.
    above, place = group, location
    while lacking := [dim for dim in dataset.dims if dim not in dataset.coords]:
        if (parent := _parent(above, place)) is None:
            break
        above, place = parent, place.at(posixpath.dirname(place.path))
        with place.reading():
            found = {dim: node for dim in lacking if isinstance(node := above.get(dim), zarr.Array)}
            found = {dim: node for dim, node in found.items() if node.shape == (dataset.sizes[dim],) and _dims(node)}
            dataset = dataset.assign_coords(_as_xarray(above, found).coords) if found else dataset
    # A store lists its variables in no fixed order.
    ordered = dataset[sorted(dataset.data_vars, key=natural_order)]
    stored = {name: ZarrArray(array, location / name) for name, array in arrays.items()}
    return raster_source(ordered, stored, location, options)


def _as_xarray(group: zarr.Group, arrays: dict[str, zarr.Array]) -> Any:
    """These arrays of the group, of which only the coordinates are decoded."""
    import xarray as xr

    nodes: list[Any] = [group, *arrays.values()]
    coordinates = {name for node in nodes for name in str(node.attrs.get("coordinates", "")).split()}
    dataset = xr.open_zarr(
        group.store,
        group=group.path or None,
        chunks=None,
        mask_and_scale={name: name in coordinates or _dims(array) == (name,) for name, array in arrays.items()},
        decode_times=False,
        decode_timedelta=False,
        consolidated=False,
        drop_variables=[name for name, array in arrays.items() if array.ndim and not _dims(array)],
    )
    return with_dates(dataset.drop_vars([name for name in dataset.variables if name not in arrays]))


def _open_lone_raster(array: zarr.Array, location: Location, options: Options) -> Source:
    import xarray as xr

    options.refuse(f"{location.name}, which is an array", "variable")
    name = location.basename
    dataset = xr.Dataset({name: (_dims(array), outline(array.shape, array.dtype), _attributes(array))})
    return raster_source(dataset, {name: ZarrArray(array, location)}, location, replace(options, variable=name))
