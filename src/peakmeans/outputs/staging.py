"""Outputs that appear complete or not at all."""

import contextlib
import copy
import errno
import glob
import os
import posixpath
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from peakmeans.errors import InputError, OutputExistsError, WriteError
from peakmeans.outputs.overlap import touched_input
from peakmeans.outputs.ownership import companions_of, files_at, receipt_for, replaceable_files, within
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.origins import uncached

#: Files that tell a reader that their folder is complete.
MARKERS = ("_SUCCESS", "zarr.json", ".zgroup", ".zarray", ".zmetadata")


def check_target(
    path: str | os.PathLike | Location,
    kind: str | None = None,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Location:
    """Refuse an output that may not be written. Call it before long work, to fail early.

    `inputs` are what the output must not touch: a source's `locations`. With a `kind`, what `overwrite` would replace
    is examined too, as `staged` always does.
    """
    target = copy.copy(path) if isinstance(path, Location) else Location(path, storage_options)
    # A cache would show what used to be there, and drops the condition from a conditional write.
    target.fs = uncached(target.fs)
    if source := touched_input(target, inputs):
        raise InputError(f"The output {target.name} would touch the input {source.name}. Write it elsewhere.")
    is_bucket = not target.path.startswith("/") and "/" not in posixpath.normpath(target.path)
    if Path.cwd().is_relative_to(os.path.realpath(target.path)) if target.is_local else is_bucket:
        raise InputError(f"The output cannot be all of {target.name}. Give a new name inside it.")
    if not target.is_local and glob.has_magic(target.path):
        # fsspec would remove whatever else the name matches.
        raise InputError(f"The output {target.name} has *, ? or [ in its name. Choose a plainer one.")
    if kind or not overwrite:
        _old_files(target, kind or "", overwrite)
    return target


@contextlib.contextmanager
def staged(
    path: str | os.PathLike | Location,
    kind: str,
    *,
    overwrite: bool = False,
    inputs: Iterable[Location] = (),
    storage_options: Mapping[str, Any] | None = None,
) -> Iterator[Location]:
    """Give a hidden place beside `path`, at which to make a file or a folder. It becomes `path` on success.

    `overwrite` replaces only an output of ours of the same `kind`, such as "labels": see `ownership`.
    """
    target = check_target(path, kind, overwrite=overwrite, inputs=inputs, storage_options=storage_options)
    with _hidden_beside(target) as stage:
        yield stage
        with target.writing():
            _publish(stage, target, kind, overwrite)


@contextlib.contextmanager
def staged_with_companions(target: Location, kind: str, *, overwrite: bool) -> Iterator[tuple[Location, Location]]:
    """Like `staged`, with a scratch folder. Files made beside the stage appear with it, or none does."""
    target = check_target(target, kind, overwrite=overwrite)
    with _hidden_beside(target) as hidden:
        folder, scratch = hidden / "new", hidden / "scratch"
        stage = folder / target.basename
        folder.name = scratch.name = stage.name = target.name
        with target.writing():
            folder.make_folder()
        yield stage, scratch
        with target.writing():
            folder.fs.invalidate_cache()
            made = {posixpath.basename(path.rstrip("/")) for path in folder.fs.ls(folder.path, detail=False)}
            others, stale = sorted(made - {target.basename}), companions_of(target) if overwrite else []
            if others or stale:
                _publish_together([*(folder / name for name in others), stage], target, stale, kind, overwrite)
            else:
                _publish(stage, target, kind, overwrite)


@contextlib.contextmanager
def _hidden_beside(target: Location) -> Iterator[Location]:
    stage = _beside(target, f"{uuid.uuid4().hex[:12]}.partial")
    stage.name = target.name
    with _parent_folders(target):
        try:
            yield stage
        except _SwapError as error:
            raise WriteError(*error.args) from None
        except BaseException:
            _discard(stage)
            raise
    _discard(stage)


class _SwapError(WriteError):
    """The old output is gone, so the staged one must stay."""


def _taken(target: Location) -> OutputExistsError:
    return OutputExistsError(f"{target.name} exists. Choose another path, or replace it with `overwrite`.")


def _old_files(target: Location, kind: str, overwrite: bool) -> set[str]:
    """The files that the output will replace."""
    if not _exists(target):
        return set()
    if not overwrite:
        raise _taken(target)
    return replaceable_files(target, kind)


def _exists(location: Location) -> bool:
    with location.writing():
        location.fs.invalidate_cache()
        return os.path.lexists(location.path) if location.is_local else location.fs.exists(location.path)


def _beside(target: Location, purpose: str) -> Location:
    parent, name = posixpath.split(posixpath.normpath(target.path))
    return target.at(posixpath.join(parent, f".{name[:50]}.{purpose}"))


@contextlib.contextmanager
def _parent_folders(target: Location) -> Iterator[None]:
    """Make them, and remove them again on failure."""
    made, folder = [], posixpath.dirname(target.path)
    # The root of a missing drive is its own parent.
    while target.is_local and not os.path.exists(folder) and folder not in made:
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
    with contextlib.suppress(Exception), location.writing():
        remove(location)


def _publish(stage: Location, target: Location, kind: str, overwrite: bool) -> None:
    is_file = stage.fs.isfile(stage.path)
    receipt = receipt_for(stage, target, kind) if is_file else None
    # A file is replaced in one step. With no lock to leave behind, a killed fit can always go on from its checkpoint.
    with contextlib.nullcontext() if target.is_local or (is_file and overwrite) else _locked(target):
        # Files may have arrived during the work.
        old = _old_files(target, kind, overwrite)
        if not target.is_local:
            _copy(stage, target, old)
        elif not overwrite:
            _rename_to_new(stage, target)
        elif os.path.isdir(target.path) or (old and not is_file):
            _exchange(stage, target, old)
        else:
            os.replace(stage.path, target.path)
        if receipt:
            target.fs.pipe_file(*receipt)


def _publish_together(
    stages: list[Location], target: Location, stale: list[Location], kind: str, overwrite: bool
) -> None:
    """The main file, which is the last, leaves first and arrives last, so no mixture looks whole."""
    parent = posixpath.dirname(posixpath.normpath(target.path))
    places = [target.at(posixpath.join(parent, stage.basename)) for stage in stages]
    old = {place.path: place for place in [*reversed(places), *stale] if _old_files(place, kind, overwrite)}
    hidden = posixpath.dirname(posixpath.dirname(stages[0].path))
    with contextlib.ExitStack() as undo:
        for number, place in enumerate(old.values()):
            aside = posixpath.join(hidden, f"old-{number}")
            _move(place, place.path, aside)
            undo.callback(_put_back, aside, place)
        for stage, place in zip(stages, places, strict=True):
            _publish(stage, place, kind, overwrite=False)
            undo.callback(_discard, place)
        undo.pop_all()


def _put_back(aside: str, place: Location) -> None:
    try:
        _move(place, aside, place.path)
    except Exception as error:
        raise _SwapError(f"Replacing {place.name} was cut short ({error}). The old data is at {aside}.") from None


def _move(storage: Location, path: str, to: str) -> None:
    if storage.is_local:
        os.rename(path, to)
    else:
        storage.fs.mv(path, to, recursive=True)


@contextlib.contextmanager
def _locked(target: Location) -> Iterator[None]:
    """Keep other writers out while the files are copied, by a key that only one of them can create."""
    # The digest tells apart long names that begin alike.
    lock = _beside(target, f"{zlib.crc32(target.basename.encode()):08x}.lock")
    try:
        lock.fs.pipe_file(lock.path, b"", mode="create")
    except OSError as error:
        # s3fs raises FileExistsError only if the server names the condition that failed.
        if isinstance(error, FileExistsError) or "pre-condition" in str(error) or _exists(lock):
            raise OutputExistsError(
                f"Another run is writing {target.name}. Choose another path; or, if that run was killed, "
                f"remove {lock.name}."
            ) from None
        if error.errno != errno.ENOSYS:
            raise
        # This store has no conditional write.
        lock.fs.pipe_file(lock.path, b"")
    try:
        yield
    finally:
        _discard(lock)


def _rename_to_new(stage: Location, target: Location) -> None:
    """Of several writers, only one succeeds."""
    try:
        if os.path.isdir(stage.path):
            os.rename(stage.path, target.path)  # It fails on a file, and on a folder that holds any.
            return
        Path(target.path).touch(exist_ok=False)
    except OSError:
        if os.path.lexists(target.path):
            raise _taken(target) from None
        raise
    try:
        os.replace(stage.path, target.path)
    except OSError:
        os.unlink(target.path)
        raise


def _exchange(stage: Location, target: Location, old: set[str]) -> None:
    aside = _beside(target, f"{uuid.uuid4().hex[:12]}.old")
    os.rename(target.path, aside.path)
    try:
        if files_at(aside) - old:
            raise OutputExistsError(f"{target.name} gained files while it was being replaced, so it was kept.")
        os.rename(stage.path, target.path)
    except BaseException:
        os.rename(aside.path, target.path)
        raise
    _discard(aside)


def _copy(stage: Location, target: Location, old_files: set[str]) -> None:
    """An object store cannot rename. Markers leave first and arrive last, so no mixture looks whole."""
    fs, old = target.fs, {within(target, name) for name in old_files}
    moves = {within(stage, name): within(target, name) for name in files_at(stage)}
    try:
        with target.writing():
            for paths in reversed(_markers_last(old - {target.path} if stage.path in moves else old)):
                fs.rm(paths)
            if old and stage.path in moves and fs.isdir(target.path) and not fs.find(target.path):
                fs.rm(target.path, recursive=True)  # Where folders are real, the emptied one is in the file's way.
            for paths in _markers_last(moves):
                fs.copy(paths, [moves[path] for path in paths], on_error="raise")
    except BaseException as error:
        if old:
            raise _SwapError(
                f"Replacing {target.name} was cut short ({error}). The new data is at {stage.path}."
            ) from None
        for path in moves.values():
            with contextlib.suppress(Exception):
                fs.rm_file(path)
        raise


def _markers_last(paths: Iterable[str]) -> list[list[str]]:
    """In groups: the data, and then the markers from the deepest folders up."""
    groups: dict[float, list[str]] = {}
    for path in paths:
        groups.setdefault(path.count("/") if posixpath.basename(path) in MARKERS else float("inf"), []).append(path)
    return [groups[depth] for depth in sorted(groups, reverse=True)]
