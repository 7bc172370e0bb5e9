"""Whether an output would be, hold or lie inside an input, under any of its names."""

import contextlib
import os
import posixpath
from collections.abc import Iterable, Iterator
from functools import cache

from fsspec.implementations.local import LocalFileSystem

from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.origins import underlying


def touched_input(target: Location, inputs: Iterable[Location]) -> Location | None:
    """The first input that the target overlaps."""
    own_fs, own_path = underlying(target.fs, target.path)
    on_disk = isinstance(own_fs, LocalFileSystem)
    # On disk, places are compared by inode: a second mount, or a disk that ignores case, gives them other names.
    identity = cache(_identity if on_disk else str)
    own = list(map(identity, _upwards(os.path.realpath(own_path) if on_disk else posixpath.normpath(own_path))))
    for source in inputs:
        fs, path = underlying(source.fs, source.path)
        if fs.protocol == own_fs.protocol:
            for root in _linked(path, set()) if on_disk else [posixpath.normpath(path)]:
                if identity(root) in own or own[0] in map(identity, _upwards(root)):
                    return source
    return None


def _upwards(path: str) -> Iterator[str]:
    yield path
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _identity(path: str) -> object:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        if status.st_ino:  # Some network drives give 0 for every file.
            return status.st_dev, status.st_ino
    return path


def _linked(path: str, seen: set[str]) -> Iterator[str]:
    """The real path, and that of whatever the links below it lead to."""
    if (real := os.path.realpath(path)) in seen:
        return
    seen.add(real)
    yield real
    folders = [real]
    while folders:
        with contextlib.suppress(OSError):
            for entry in list(os.scandir(folders.pop())):
                if entry.is_symlink():
                    yield from _linked(entry.path, seen)
                elif entry.is_dir():
                    folders.append(entry.path)
