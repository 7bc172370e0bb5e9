"""Finding the array to cluster in a Zarr store."""

from __future__ import annotations

from typing import Any

import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore

from peakmeans.sources.base import Source
from peakmeans.sources.decoding import plain_decoder
from peakmeans.sources.location import Location
from peakmeans.sources.options import Options
from peakmeans.sources.zarr_array import Layer, ZarrSource


def store_at(location: Location, *, read_only: bool = True) -> Store:
    if location.is_local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def open_zarr_path(location: Location, options: Options) -> Source:
    with location.reading():
        node = zarr.open(store_at(location), mode="r")
    return _open_node(node, location, options)


def open_zarr_object(source: Any, options: Options) -> Source:
    location = _locate(source if isinstance(source, Store) else source.store)
    if isinstance(source, zarr.Array | zarr.Group):
        return _open_node(source, location / source.path if source.path else location, options)
    with location.reading():
        node = zarr.open(source, mode="r")
    return _open_node(node, location, options)


def _locate(store: Store) -> Location:
    while isinstance(store, WrapperStore):
        store = store._store
    if isinstance(store, LocalStore):
        return Location(store.root)
    if isinstance(store, FsspecStore):
        fs = getattr(store.fs, "sync_fs", store.fs)
        options = {key: value for key, value in fs.storage_options.items() if key != "asynchronous"}
        return Location(fs.unstrip_protocol(store.path), options)
    # Nothing is ever stored here, so it has no listing and overlaps no output.
    nowhere = Location("memory://peakmeans-unlisted-store")
    nowhere.name = f"the Zarr {type(store).__name__}"
    return nowhere


def _open_node(node: Any, location: Location, options: Options) -> Source:
    decoder = plain_decoder(location.name, node.shape, node.dtype, options)
    return ZarrSource(location, [Layer(node, decoder, location)])
