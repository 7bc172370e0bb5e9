"""A path or URL with its storage options: picklable, and safe to print."""

import contextlib
import copy
import hashlib
import io
import os
import posixpath
import re
import socket
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn
from urllib.parse import unquote

from peakmeans.errors import InputError, PathNotFoundError, PeakmeansError, ReadError, WriteError
from peakmeans.sources.storage.secrets import LOG_MASK, USER_INFO, remember, scrub, without_credentials

VERSION_FIELDS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "generation", "created")
#: fsspec's words for a range that a web server ignored, and for one that it cut short.
WRONG_RANGE = re.compile(r"support range requests|^bytes=.* bytes, expected")

# fsspec's block cache marks a block as held before it has fetched it, so a second thread would read zeros.
_block_cache_lock = threading.RLock()


class Location:
    def __init__(self, url: str | os.PathLike, storage_options: Mapping[str, Any] | None = None) -> None:
        from fsspec.core import url_to_fs

        url, options = os.fspath(url), dict(storage_options or {})
        self._has_secrets = remember(url, options)
        self._credentials = url, options
        self.name = without_credentials(url)
        if url.startswith(("s3://", "s3a://")) and (user_info := USER_INFO.search(url)):
            # s3fs would take them for the bucket's name, and repeat them in its complaint.
            key, _, secret = user_info[1].partition(":")
            url, options = url.replace(user_info[0], ""), {"key": key, "secret": unquote(secret), **options}
        with self._guarded(lambda error: InputError(f"Cannot open {self.name}: {_describe(error)}")):
            # A local path comes back absolute, so a worker's own folder does not matter.
            self.fs, self.path = url_to_fs(url, **options)

    @classmethod
    def on(cls, fs: Any, path: str) -> Location:
        """A path on an fsspec filesystem that the user made."""
        options = {key: value for key, value in fs.storage_options.items() if key != "asynchronous"}
        return cls(fs.unstrip_protocol(path), options)

    @classmethod
    def nowhere(cls, name: str) -> Location:
        """Stands for storage that has no URL. Nothing is ever stored here, so it overlaps no output."""
        location = cls("memory://peakmeans-unlisted-store")
        location.name = name
        return location

    def __repr__(self) -> str:
        return f"Location({self.name!r})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        remember(*self._credentials)

    @property
    def is_local(self) -> bool:
        return "file" in self.protocols

    @property
    def protocols(self) -> tuple[str, ...]:
        return (self.fs.protocol,) if isinstance(self.fs.protocol, str) else tuple(self.fs.protocol)

    @property
    def basename(self) -> str:
        path = self.path.partition("?")[0] if "http" in self.protocols else self.path
        return path.rstrip("/").rpartition("/")[2]

    def at(self, path: str) -> Location:
        """Another path on the same filesystem."""
        other = copy.copy(self)
        other.path = path
        if path.startswith(self.path) and "?" not in self.name:
            other.name = self.name.rstrip("/") + path[len(self.path.rstrip("/")) :]
        else:
            other.name = without_credentials(path if self.is_local else self.fs.unstrip_protocol(path))
        return other

    def __truediv__(self, name: str) -> Location:
        return self.at(f"{self.path.rstrip('/')}/{name}")

    def make_folder(self) -> None:
        """An object store has no folders, and asking it for one would create a bucket whose name was mistyped."""
        if self.is_local or self.path.startswith("/"):
            self.fs.makedirs(self.path, exist_ok=True)

    def listing(self) -> dict[str, dict[str, Any]]:
        """Every file at or under the path, as the storage has it now."""
        with self.reading():
            return self._listing()

    def _listing(self) -> dict[str, dict[str, Any]]:
        self.fs.invalidate_cache()
        if self.is_local:
            return dict(_walk(self.path))
        own = {self.path: self.fs.info(self.path)} if self.fs.isfile(self.path) else {}
        found = own if own and own[self.path]["size"] != 0 else own | self.fs.find(self.path, detail=True)
        # Tools for object stores mark a folder with an empty key, which may or may not end in a slash.
        folders = {posixpath.dirname(path) for path in found}
        return {
            path: details
            for path, details in found.items()
            if details.get("size") or not (path.endswith("/") or path in folders)
        }

    def fingerprint(self) -> str:
        # A server may give out a store's files and yet refuse to list them.
        with self.reading(), unless_forbidden():
            return digest(self._listing())
        return digest({})

    def open(self, *, read_ahead: bool = False) -> RangedFile:
        """A remote file, to be read by byte range within `reading`."""
        return RangedFile(self, read_ahead)

    def masking_logs(self) -> contextlib.AbstractContextManager[None]:
        return LOG_MASK.applied() if self._has_secrets else contextlib.nullcontext()

    def reading(self, what: str | None = None) -> contextlib.AbstractContextManager[None]:
        """Turn whatever the storage raises into our own error, free of credentials."""

        def explain(error: Exception) -> Exception:
            if isinstance(error, FileNotFoundError):
                return invisible(what or self.name)
            if WRONG_RANGE.search(str(error)):
                return no_ranges(what or self.name)
            return ReadError(f"Cannot read {what or self.name}: {_describe(error)}")

        return self._guarded(explain)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._guarded(lambda error: WriteError(f"Cannot write {self.name}: {_describe(error)}"))

    @contextlib.contextmanager
    def _guarded(self, explain: Callable[[Exception], Exception]) -> Iterator[None]:
        try:
            with self.masking_logs():
                yield
        except MemoryError:
            raise
        except Exception as error:
            while isinstance(error, ExceptionGroup):  # Zarr's concurrent reads fail as a group, which says nothing.
                error = error.exceptions[0]
            _raise_alone(error if isinstance(error, PeakmeansError) else explain(error))


class RangedFile(io.BufferedIOBase):
    """Checks that each read brings as many bytes as were asked for."""

    def __init__(self, location: Location, read_ahead: bool) -> None:
        self._name, cached = location.name, "blockcache" in location.protocols
        self._lock = _block_cache_lock if cached else contextlib.nullcontext()
        # The block cache chooses the file's cache itself.
        settings = {} if cached or read_ahead else {"cache_type": "none"}
        self._closing = contextlib.ExitStack()
        with self._lock:
            self._file = self._closing.enter_context(location.fs.open(location.path, "rb", **settings))
        if not self._file.seekable() or getattr(self._file, "size", 0) is None:
            raise no_ranges(self._name)
        self._size = self._file.seek(0, os.SEEK_END)
        self._file.seek(0)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        rest = max(self._size - self._file.tell(), 0)
        wanted = rest if size is None or size < 0 else min(size, rest)
        try:
            with self._lock:
                content = self._file.read(wanted)
        except Exception as error:
            if WRONG_RANGE.search(str(error)):
                raise no_ranges(self._name) from None
            raise
        if len(content) != wanted:
            raise no_ranges(self._name)
        return content

    def close(self) -> None:
        with self._lock:
            self._closing.close()
        super().close()


def no_ranges(name: str) -> ReadError:
    return ReadError(
        f"Cannot read {name}: the server did not send the range of bytes that was asked for. "
        "Copy the data to a disk, or to a server that honours Range requests."
    )


@contextlib.contextmanager
def unless_forbidden() -> Iterator[None]:
    """Leave the block quietly if the storage denies access."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, PermissionError) and getattr(error, "status", None) != 403:
            raise


def invisible(name: str) -> PathNotFoundError:
    return PathNotFoundError(
        f"{name} cannot be found from {socket.gethostname()}. It has been moved, or is on a disk that "
        "this process does not see: every worker must reach the data at the same path or URL."
    )


def digest(listing: Mapping[str, Mapping[str, Any]]) -> str:
    versions = [(path, *map(listing[path].get, VERSION_FIELDS)) for path in sorted(listing)]
    return hashlib.sha256(repr(versions).encode()).hexdigest()


def _walk(path: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """fsspec's own walk is slower, and leaves out the folders behind symbolic links."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            for name in os.listdir(path):
                # Always a slash, as in fsspec's paths: os.walk would join with a backslash on Windows.
                yield from _walk(f"{path}/{name}")
        else:
            yield path, {"size": status.st_size, "mtime": status.st_mtime_ns}


def _describe(error: Exception) -> str:
    return scrub(" ".join(str(error).split()) or type(error).__name__)


def _raise_alone(error: Exception) -> NoReturn:
    """`from None` only hides the original, which may hold a whole URL. This drops it."""
    try:
        raise error from None
    finally:
        error.__context__ = None
