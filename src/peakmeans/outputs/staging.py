"""Outputs that appear complete or not at all."""

from __future__ import annotations

import contextlib
import glob
import os
import posixpath
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from peakmeans.errors import InputError, OutputExistsError, WriteError
from peakmeans.sources.location import Location

#: Files that tell a reader that their folder is complete.
MARKERS = ("_SUCCESS", "zarr.json", ".zgroup", ".zarray", ".zmetadata")


def check_target(
    path: str | os.PathLike | Location,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Location:
    """Refuse an output that may not be written. Call it before long work, to fail early."""
    target = path if isinstance(path, Location) else Location(path, storage_options)
    own = _canonical(target)
    for source in inputs:
        if source.protocols == target.protocols and _nested(own, _canonical(source)):
            raise InputError(f"The output {target.name} would touch the input {source.name}. Write it elsewhere.")
    is_bucket = not target.path.startswith("/") and "/" not in own.rstrip("/")
    if _canonical(Location(".")).startswith(own) if target.is_local else is_bucket:
        raise InputError(f"The output cannot be all of {target.name}. Give a new name inside it.")
    if not target.is_local and glob.has_magic(target.path):
        # fsspec would remove whatever else the name matches.
        raise InputError(f"The output {target.name} has *, ? or [ in its name. Choose a plainer one.")
    if not overwrite and _exists(target):
        raise OutputExistsError(f"{target.name} exists. Choose another path, or replace it with `overwrite`.")
    return target


@contextlib.contextmanager
def staged(
    path: str | os.PathLike | Location,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Iterator[Location]:
    """Give a hidden place beside `path`, at which to make a file or a folder. It becomes `path` on success.

    `inputs` are what the output must not touch: a source's `locations`.
    """
    target = check_target(path, overwrite=overwrite, inputs=inputs, storage_options=storage_options)
    stage = _beside(target, "partial")
    stage.name = target.name
    with _parent_folders(target):
        try:
            yield stage
            with target.writing():
                check_target(target, overwrite=overwrite)
                (_rename if target.is_local else _copy)(stage, target)
        except _SwapError as error:
            raise WriteError(*error.args) from None
        except BaseException:
            _discard(stage)
            raise
    _discard(stage)


class _SwapError(WriteError):
    """The old output is gone, so the staged one must stay."""


def _canonical(location: Location) -> str:
    path = os.path.realpath(location.path) if location.is_local else posixpath.normpath(location.path)
    return path.replace(os.sep, "/").rstrip("/") + "/"


def _nested(first: str, second: str) -> bool:
    return first.startswith(second) or second.startswith(first)


def _exists(location: Location) -> bool:
    with location.writing():
        location.fs.invalidate_cache()
        return os.path.lexists(location.path) if location.is_local else location.fs.exists(location.path)


def _beside(target: Location, purpose: str) -> Location:
    parent, name = posixpath.split(posixpath.normpath(target.path))
    return target.at(posixpath.join(parent, f".{name[:50]}.{uuid.uuid4().hex[:12]}.{purpose}"))


@contextlib.contextmanager
def _parent_folders(target: Location) -> Iterator[None]:
    """Make them, and remove them again on failure."""
    made, folder = [], posixpath.dirname(target.path)
    while target.is_local and not os.path.exists(folder):
        made.append(folder)
        folder = posixpath.dirname(folder)
    if made:
        with target.writing():
            os.makedirs(made[0], exist_ok=True)
    try:
        yield
    except BaseException:
        with contextlib.suppress(OSError):
            for folder in made:
                os.rmdir(folder)
        raise


def remove(location: Location) -> None:
    """A file or a folder, if it is there."""
    if location.is_local and os.path.islink(location.path):
        os.unlink(location.path)
    elif _exists(location):
        location.fs.rm(location.path, recursive=True)


def _discard(location: Location) -> None:
    """A failure to tidy up must not hide the result, or the failure that came first."""
    with contextlib.suppress(Exception):
        remove(location)


def _rename(stage: Location, target: Location) -> None:
    if not _exists(target) or not (os.path.isdir(target.path) or os.path.isdir(stage.path)):
        os.replace(stage.path, target.path)
        return
    old = _beside(target, "old")
    os.rename(target.path, old.path)
    try:
        os.rename(stage.path, target.path)
    except BaseException:
        os.rename(old.path, target.path)
        raise
    _discard(old)


def _copy(stage: Location, target: Location) -> None:
    """An object store cannot rename. Markers leave first and arrive last, so no mixture looks whole."""
    fs, old = target.fs, set(target.listing())
    moves = {path: target.path.rstrip("/") + path.removeprefix(stage.path) for path in stage.listing()}
    try:
        with target.writing():
            for paths in reversed(_markers_last(old - {target.path} if stage.path in moves else old)):
                fs.rm(paths)
            for paths in _markers_last(moves):
                fs.copy(paths, [moves[path] for path in paths], on_error="raise")
    except BaseException as error:
        if old:
            raise _SwapError(
                f"Replacing {target.name} was cut short ({error}). The new data is at {stage.path}."
            ) from None
        _discard(target)
        raise


def _markers_last(paths: Iterable[str]) -> list[list[str]]:
    """In groups: the data, and then the markers from the deepest folders up."""
    groups: dict[float, list[str]] = {}
    for path in paths:
        groups.setdefault(path.count("/") if posixpath.basename(path) in MARKERS else float("inf"), []).append(path)
    return [groups[depth] for depth in sorted(groups, reverse=True)]
