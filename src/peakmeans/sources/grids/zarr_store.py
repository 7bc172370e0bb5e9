"""Finding what to cluster in a Zarr store: a plain array, one inside a group, or xarray's variables."""

from __future__ import annotations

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
from peakmeans.sources.arrays.decoding import Decoder, declared_packing, plain_decoder
from peakmeans.sources.arrays.zarr_array import Layer, ZarrSource
from peakmeans.sources.base import Source
from peakmeans.sources.grids.plan import FEATURE_DIM, SPATIAL_DIM, plan_raster
from peakmeans.sources.options import Options, listed
from peakmeans.sources.storage.files import Files, natural_order
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.zarr_location import RemoteStore, locate, store_at
from peakmeans.sources.weights import with_weights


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


def _open_node(node: Any, location: Location, options: Options) -> Source:
    if isinstance(node, zarr.Group):
        return _open_group(node, location, options)
    dims = _dims(node)
    if dims and (group := _parent(node, location)) is not None:
        options.refuse(f"{location.name}, which is an array", "variable")
        parent, name = posixpath.split(location.path)
        return _open_raster(group, location.at(parent), replace(options, variable=name))
    is_matrix = len(dims) == 2 and not (FEATURE_DIM.fullmatch(dims[0]) or all(map(SPATIAL_DIM.fullmatch, dims)))
    if dims and (not is_matrix or options.feature_dim_among(dims) in dims):
        return _open_lone_raster(node, location, options)
    decoder = plain_decoder(location.name, node.shape, node.dtype, options)
    packing = declared_packing(node.attrs, options.nodata)
    return ZarrSource(
        location, [Layer(node, replace(decoder, packing=packing, dtype=packing.dtype(node.dtype)), location)]
    )


def _parent(array: zarr.Array, location: Location) -> zarr.Group | None:
    """The group around a variable holds its coordinates."""
    with location.reading(), contextlib.suppress(FileNotFoundError, zarr.errors.ContainsArrayError):
        if array.path:
            return _current_group(array.store, posixpath.dirname(array.path))
        if isinstance(array.store, LocalStore | RemoteStore):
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
    if group.attrs.get("encoding-type") in ("csr_matrix", "csc_matrix"):
        from peakmeans.sources.arrays.zarr_sparse import SparseZarrSource

        return SparseZarrSource(group, location, options)
    with location.reading():
        options = options.with_variable(group.__contains__)
        chosen = None if options.variable is None else group.get(options.variable)
        labelled = chosen is None and any(_dims(array) for _, array in group.arrays())
        members = {} if chosen is not None or labelled else dict(_members(group))
    if chosen is not None:
        return _open_member(chosen, str(options.variable), location, options)
    if labelled:
        return _open_raster(group, location, options)
    matrices = sorted(
        path
        for path, node in members.items()
        if getattr(node, "ndim", 0) >= 2 or node.attrs.get("encoding-type") == "csr_matrix"
    )
    if options.variable is None and len(matrices) == 1:
        return _open_member(members[matrices[0]], matrices[0], location, options)
    if not matrices:
        raise InputError(f"The Zarr group {location.name} holds no array of two or more dimensions.")
    fault = "holds several arrays" if options.variable is None else f"has no array {options.variable!r}"
    raise InputError(f"The Zarr group {location.name} {fault}. Choose one with `variable`: {listed(matrices)}.")


def _open_member(node: Any, path: str, group: Location, options: Options) -> Source:
    source = _open_node(node, group / path, replace(options, variable=None))
    source.selection = replace(source.selection, variable=path)
    return source


def _open_raster(group: zarr.Group, location: Location, options: Options) -> Source:
    import xarray as xr

    with location.reading():
        arrays = dict(group.arrays())
        nodes: list[Any] = [group, *arrays.values()]
        coordinates = {name for node in nodes for name in str(node.attrs.get("coordinates", "")).split()}
        dataset = xr.open_zarr(
            group.store,
            group=group.path or None,
            chunks=None,
            mask_and_scale={name: name in coordinates or _dims(array) == (name,) for name, array in arrays.items()},
            decode_timedelta=False,
            consolidated=False,
            drop_variables=[name for name, array in arrays.items() if array.ndim and not _dims(array)],
        )
    # A store lists its variables in no fixed order.
    ordered = dataset[sorted(dataset.data_vars, key=natural_order)]
    return _raster_source(
        ordered, {name: (array, location / name) for name, array in arrays.items()}, location, options
    )


def _open_lone_raster(array: zarr.Array, location: Location, options: Options) -> Source:
    import xarray as xr

    options.refuse(f"{location.name}, which is an array", "variable")
    name, outline = location.basename, np.broadcast_to(np.zeros((), array.dtype), array.shape)
    dataset = xr.Dataset({name: (_dims(array), outline, dict(array.attrs))})
    return _raster_source(dataset, {name: (array, location)}, location, replace(options, variable=name))


def _raster_source(
    dataset: Any, stored: dict[str, tuple[zarr.Array, Location]], location: Location, options: Options
) -> Source:
    """xarray says what the numbers mean, and the partitions read them straight from Zarr."""
    plan = plan_raster(location.name, dataset, options)
    row_dims = plan.coordinates.dims

    def layer(name: str, decoder: Decoder) -> Layer:
        array, place = stored[name]
        own = decoder.row_axes(dataset[name].dims)
        return Layer(array, decoder, place, None if own == row_dims else tuple(map(row_dims.index, own)))

    layers = [layer(*pair) for pair in plan.decoders.items()]
    if options.weights is None:
        return plan.describe(ZarrSource(location, layers))
    weights = dataset[options.weights]
    decoder = Decoder(None, 1, np.dtype(np.float64), None, declared_packing(weights.attrs, None))
    if weights.ndim == len(row_dims):
        return plan.describe(ZarrSource(location, layers, layer(options.weights, decoder)))
    # Weights that lack a dimension, such as the area at each latitude, are read once and broadcast.
    with location.reading():
        weights = weights.copy(data=decoder.decode(weights.values.reshape(-1, 1)).reshape(weights.shape))
    return with_weights(plan.describe(ZarrSource(location, layers)), weights)
