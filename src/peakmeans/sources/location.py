"""A path or URL with its storage options: picklable, and safe to print."""

from __future__ import annotations

import contextlib
import copy
import hashlib
import os
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn
from urllib.parse import unquote

from peakmeans.errors import InputError, PathNotFoundError, PeakmeansError, ReadError, WriteError
from peakmeans.sources.secrets import USER_INFO, remember, scrub, without_credentials

VERSION_FIELDS = ("size", "mtime", "ETag", "etag", "LastModified", "last_modified", "generation", "created")


class Location:
    def __init__(self, url: str | os.PathLike, storage_options: Mapping[str, Any] | None = None) -> None:
        from fsspec.core import url_to_fs

        url, options = os.fspath(url), dict(storage_options or {})
        remember(url, options)
        self._credentials = url, options
        self.name = without_credentials(url)
        if url.startswith(("s3://", "s3a://")) and (user_info := USER_INFO.search(url)):
            # s3fs would take them for the bucket's name, and repeat them in its complaint.
            key, _, secret = user_info[1].partition(":")
            url, options = url.replace(user_info[0], ""), {"key": key, "secret": unquote(secret), **options}
        with _translated(lambda error: InputError(f"Cannot open {self.name}: {_describe(error)}")):
            # A local path comes back absolute, so a worker's own folder does not matter.
            self.fs, self.path = url_to_fs(url, **options)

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

    def listing(self) -> dict[str, dict[str, Any]]:
        """Every file at or under the path, as the storage has it now."""
        with self.reading():
            self.fs.invalidate_cache()
            if self.is_local:
                return dict(_walk(self.path))
            if self.fs.isfile(self.path):
                return {self.path: self.fs.info(self.path)}
            return self.fs.find(self.path, detail=True)

    def fingerprint(self) -> str:
        return digest(self.listing())

    def reading(self, what: str | None = None) -> contextlib.AbstractContextManager[None]:
        """Turn whatever the storage raises into our own error, free of credentials."""

        def explain(error: Exception) -> Exception:
            if isinstance(error, FileNotFoundError):
                return invisible(what or self.name)
            return ReadError(f"Cannot read {what or self.name}: {_describe(error)}")

        return _translated(explain)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return _translated(lambda error: WriteError(f"Cannot write {self.name}: {_describe(error)}"))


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
    files = [path] if os.path.isfile(path) else []
    for folder, _, names in os.walk(path, onerror=_raise_unless_absent, followlinks=True):
        files += (f"{folder}/{name}" for name in names)
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(file)
            yield file, {"size": status.st_size, "mtime": status.st_mtime_ns}


def _raise_unless_absent(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def _describe(error: Exception) -> str:
    return scrub(" ".join(str(error).split()) or type(error).__name__)


@contextlib.contextmanager
def _translated(explain: Callable[[Exception], Exception]) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        _raise_alone(error if isinstance(error, PeakmeansError) else explain(error))


def _raise_alone(error: Exception) -> NoReturn:
    """`from None` only hides the original, which may hold a whole URL. This drops it."""
    try:
        raise error from None
    finally:
        error.__context__ = None
