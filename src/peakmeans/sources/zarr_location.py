"""Between Zarr's stores and our locations."""

from __future__ import annotations

import zarr
from zarr.abc.store import Store
from zarr.storage import FsspecStore, LocalStore, WrapperStore, ZipStore

from peakmeans.sources.location import Location


def store_at(location: Location, *, read_only: bool = True) -> Store:
    if location.is_local:
        return LocalStore(location.path, read_only=read_only)
    return FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)


def locate(node: Store | zarr.Array | zarr.Group) -> Location:
    if not isinstance(node, Store):
        root = locate(node.store)
        return root / node.path if node.path else root
    while isinstance(node, WrapperStore):
        node = node._store
    if isinstance(node, LocalStore):
        return Location(node.root)
    if isinstance(node, ZipStore):
        return Location(node.path)
    if isinstance(node, FsspecStore):
        fs = getattr(node.fs, "sync_fs", node.fs)
        options = {key: value for key, value in fs.storage_options.items() if key != "asynchronous"}
        return Location(fs.unstrip_protocol(node.path), options)
    # Nothing is ever stored here, so it has no listing and overlaps no output.
    nowhere = Location("memory://peakmeans-unlisted-store")
    nowhere.name = f"the Zarr {type(node).__name__}"
    return nowhere
