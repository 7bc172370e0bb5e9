"""What Zarr has no public way to do."""

import copy
from typing import Self

import zarr
from zarr.abc.store import Store
from zarr.core.sync import sync
from zarr.storage import WrapperStore


class Wrapper(WrapperStore[Store]):
    """A base for stores that wrap another and have attributes of their own."""

    @property
    def wrapped(self) -> Store:
        return self._store

    def _with_store(self, store: Store) -> Self:
        # Zarr calls this to make a read-only copy. Its own version passes the constructor nothing but the store.
        wrapper = copy.copy(self)
        wrapper._store = store
        return wrapper


def unwrapped(store: Store) -> Store:
    """The store inside any wrappers."""
    while isinstance(store, WrapperStore):
        store = store._store
    return store


def has_key(array: zarr.Array, key: str) -> bool:
    """Whether the array's store has this chunk or metadata file. Remote stores work only on Zarr's event loop."""
    return sync((array.store_path / key).exists())
