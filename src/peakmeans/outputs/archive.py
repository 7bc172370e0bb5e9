"""A versioned file of JSON and arrays, with no pickle in it.

It is an uncompressed ZIP file, whose checksums show damage. `manifest.json` holds the kind, the version and the tree;
each array is an `.npy` member.
"""

import contextlib
import io
import json
import math
import os
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError, PathNotFoundError, PeakmeansError
from peakmeans.outputs.staging import staged
from peakmeans.sources.storage.location import Location

MANIFEST = "manifest.json"
#: What JSON cannot hold is written as an object with one of these as its only key.
ARRAY, FLOAT, PAIRS = "$array", "$float", "$pairs"

Place = str | os.PathLike | Location


def write_archive(
    path: Place,
    kind: str,
    version: int,
    tree: Any,
    *,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Write nested dicts and lists of JSON values and arrays. An earlier file stays whole until the new one is."""
    arrays: dict[str, NDArray] = {}
    manifest = json.dumps({"peakmeans": kind, "version": version, "tree": _encode(tree, arrays)}, indent=1)
    with (
        staged(path, kind, overwrite=overwrite, storage_options=storage_options) as stage,
        stage.writing(),
        stage.fs.open(stage.path, "wb") as file,
    ):
        # A bare ZipInfo has a fixed date, so equal trees give equal files.
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr(zipfile.ZipInfo(MANIFEST), manifest)
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(name), "w", force_zip64=array.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        if stage.is_local:
            file.flush()
            os.fsync(file.fileno())


def read_archive(path: Place, kind: str, newest_version: int, storage_options: Mapping[str, Any] | None = None) -> Any:
    """The tree that was written. Tuples come back as lists, and NumPy scalars as Python's."""
    location = path if isinstance(path, Location) else Location(path, storage_options)
    with location.reading():
        location.fs.invalidate_cache()
        if not location.fs.exists(location.path):
            raise PathNotFoundError(f"There is no {kind} at {location.name}. Check the path.")
        if not location.fs.isfile(location.path):
            raise InputError(f"{location.name} is a folder, not a peakmeans {kind} file.")
        with location.fs.open(location.path, "rb") as file:
            # Look at the start first: a slip may name a huge data file.
            start = file.read(4)
            if start != b"PK\x03\x04":
                raise _foreign(location, kind)
            content = io.BytesIO(start + file.read())
    try:
        return _unpack(content, location, kind, newest_version)
    except InputError:
        raise
    except Exception as error:  # Damage can surface as almost any error of zipfile, json or NumPy.
        raise damaged(location.name, kind, error) from None


def damaged(name: str, kind: str, cause: object) -> InputError:
    return InputError(f"The {kind} file {name} is damaged ({cause}). Restore it from a copy, or fit again.")


@contextlib.contextmanager
def parsing(name: str, kind: str) -> Iterator[None]:
    """Within this, a tree that is not as we write it means a damaged file."""
    try:
        yield
    except PeakmeansError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(name, kind, repr(error)) from None


def _foreign(location: Location, kind: str) -> InputError:
    return InputError(f"{location.name} is not a peakmeans {kind} file, or is damaged. Check the path.")


def _unpack(content: IO[bytes], location: Location, kind: str, newest_version: int) -> Any:
    with zipfile.ZipFile(content) as archive:
        # Ours are never compressed, so a file cannot claim more memory than its own size.
        if MANIFEST not in archive.namelist() or any(member.compress_type for member in archive.infolist()):
            raise _foreign(location, kind)
        manifest = json.loads(archive.read(MANIFEST))
        if "peakmeans" not in manifest:
            raise _foreign(location, kind)
        if manifest["peakmeans"] != kind:
            raise InputError(f"{location.name} is a peakmeans {manifest['peakmeans']} file, not a {kind}.")
        if manifest["version"] > newest_version:
            raise InputError(
                f"{location.name} is a {kind} file of version {manifest['version']}, and this peakmeans reads up to "
                f"version {newest_version}. Upgrade peakmeans."
            )
        arrays = {
            name: np.lib.format.read_array(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in set(archive.namelist()) - {MANIFEST}
        }
    return _decode(manifest["tree"], arrays)


def _encode(node: Any, arrays: dict[str, NDArray]) -> Any:
    match node:
        case np.ndarray() if not node.dtype.hasobject:
            arrays[name := f"{len(arrays)}.npy"] = node
            return {ARRAY: name}
        case np.generic():
            return _encode(node.item(), arrays)
        case float() if not math.isfinite(node):
            return {FLOAT: str(node)}
        case None | int() | float() | str():
            return node
        case list() | tuple():
            return [_encode(item, arrays) for item in node]
        case Mapping() if all(isinstance(key, str) and not key.startswith("$") for key in node):
            return {key: _encode(value, arrays) for key, value in node.items()}
        case Mapping():
            return {PAIRS: _encode(list(node.items()), arrays)}
    raise TypeError(f"An archive holds JSON values and arrays of numbers or text, not this {type(node).__name__}.")


def _decode(node: Any, arrays: Mapping[str, NDArray]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if ARRAY in node:
        return arrays[node[ARRAY]]
    if FLOAT in node:
        return float(node[FLOAT])
    if PAIRS in node:
        return dict(_decode(node[PAIRS], arrays))
    return {key: _decode(value, arrays) for key, value in node.items()}
