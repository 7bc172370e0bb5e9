"""Between Zarr's stores and our locations."""

import contextlib
import posixpath
from collections.abc import AsyncIterator
from urllib.parse import unquote

import zarr
from zarr.abc.buffer import Buffer, BufferPrototype
from zarr.abc.store import ByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.storage import FsspecStore, LocalStore, ZipStore

from peakmeans.sources.internals.zarr import Wrapper, unwrapped
from peakmeans.sources.storage.location import Location, no_ranges, unless_forbidden

METADATA_FILES = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")


class RemoteStore(Wrapper):
    """Reads from servers that may ignore Range, or refuse to list a folder."""

    def __init__(self, store: Store, location: Location) -> None:
        super().__init__(store)
        self.location = location

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        # A server that hides its folders also answers 403 for a file that is not there, and Zarr asks for the
        # metadata of both formats. A forbidden chunk stays an error, or it would be read as the fill value.
        may_be_absent = posixpath.basename(key) in METADATA_FILES
        content = None
        with self.location.masking_logs(), unless_forbidden() if may_be_absent else contextlib.nullcontext():
            content = await self.wrapped.get(key, prototype, byte_range)
        match byte_range:
            case RangeByteRequest(start, end) if content is not None and len(content) != end - start:
                raise no_ranges(self.location.name)
            case SuffixByteRequest(length) if content is not None and len(content) != length:
                raise no_ranges(self.location.name)
        return content

    # A wrapper hands the chunks of a shard straight to the store inside. This one reads them through `get`.
    get_ranges = Store.get_ranges  # type: ignore[assignment]

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        on_web, names = "http" in self.location.protocols, []
        with self.location.masking_logs(), unless_forbidden():
            names = [name async for name in self.wrapped.list_dir(prefix)]
        if on_web:
            names = [unquote(name) for name in names if name not in METADATA_FILES]
        if on_web or not names:
            names += await self._consolidated_names(prefix.strip("/"))
        for name in dict.fromkeys(names):
            yield name

    async def _consolidated_names(self, group: str) -> list[str]:
        """Only the names are taken from consolidated metadata, since its shapes go stale."""
        for top in dict.fromkeys([group, ""]):
            with contextlib.suppress(FileNotFoundError):
                opened = await zarr.api.asynchronous.open_group(self, path=top, mode="r")
                if (known := opened.metadata.consolidated_metadata) and known.metadata:
                    paths = (posixpath.split(posixpath.join(top, path)) for path in known.flattened_metadata)
                    return [name for parent, name in paths if parent == group]
        return []


def store_at(location: Location, *, read_only: bool = True) -> Store:
    if location.is_local:
        return LocalStore(location.path, read_only=read_only)
    store = FsspecStore.from_mapper(location.fs.get_mapper(location.path), read_only=read_only)
    return RemoteStore(store, location) if read_only else store


def locate(node: Store | zarr.Array | zarr.Group) -> Location:
    if not isinstance(node, Store):
        root = locate(node.store)
        return root / node.path if node.path else root
    node = unwrapped(node)
    if isinstance(node, LocalStore):
        return Location(node.root)
    if isinstance(node, ZipStore) and node.path is not None:
        return Location(node.path)
    if isinstance(node, FsspecStore):
        return Location.on(getattr(node.fs, "sync_fs", node.fs), node.path)
    return Location.nowhere(f"the Zarr {type(node).__name__}")
