"""Telling our own outputs from everything else. Nothing else is ever replaced.

An output is known by the marker in it and by its layout. A file whose format has no room for a marker, such as CSV,
is known by its receipt: a hidden file beside it that holds its checksum.
"""

import contextlib
import csv
import glob
import hashlib
import io
import json
import os
import posixpath
import re
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from peakmeans.errors import OutputExistsError
from peakmeans.outputs.formats import WRITERS, load
from peakmeans.outputs.results import FORMAT_KEY
from peakmeans.sources.coordinates import CLUSTER_DIM
from peakmeans.sources.storage.location import Location

#: Markers, in Zarr's attributes and Parquet's metadata.
GENERATED_KEY, DRAWING_KEY = "peakmeans_generated", "peakmeans_drawing"
#: The names of the arrays that we put in a group of labels. It lies in an array's folder, where Zarr does not look.
ARRAY_LIST = "label/.peakmeans"
#: Files of a command's folder.
MODEL, SUMMARY, FIGURE, PHOTO, PICTURE = "model.pkm", "summary.json", "scaling.png", "photo.zarr", "clusters.png"
#: A summary holds all the keys of one of these: the first is for `scale`.
SUMMARY_KEYS = (
    {"table", "runs", "projection", "serial_seconds", "remarks"},
    {"data", "n_rows", "features", "carried", "ignored", "method"},
)
#: A receipt's checksum covers this much of each end, so that a huge file need not be read again.
CHECKED_BYTES = 2**20
#: What parsers raise for a file of another format, or of another structure.
MISREAD = (ValueError, LookupError, TypeError, AttributeError, FileNotFoundError, zipfile.BadZipFile, csv.Error)


def _is_archive(kind: str, file: Location) -> bool:
    with file.fs.open(file.path, "rb") as stream, zipfile.ZipFile(stream) as archive:
        if not all(re.fullmatch(r"manifest\.json|\d+\.npy", name) for name in archive.namelist()):
            return False
        with archive.open("manifest.json") as manifest:
            return b"".join(manifest.read(100).split()).startswith(f'{{"peakmeans":"{kind}",'.encode())


def _is_report(file: Location) -> bool:
    _, head, tail = _ends(file)
    return b'<body class="peakmeans">' in head and bool(re.search(rb"<footer>peakmeans \S+</html>\n\Z", tail))


def _is_parquet(marker: str, file: Location) -> bool:
    import pyarrow.parquet as pq

    with file.fs.open(file.path, "rb", cache_type="none") as stream:
        try:
            return marker.encode() in (pq.read_metadata(stream).metadata or {})
        except OSError as error:
            # Arrow reports a damaged footer in the same way as a failing disk.
            raise ValueError(error) from None


def _parquet_files(marker: str, folder: Location, names: Collection[str]) -> Iterator[str]:
    parts = [name for name in names if re.fullmatch(r"(label=-?\d+/)?part-\d+\.parquet", name)]
    # On an object store, each footer is a request.
    with ThreadPoolExecutor(1 if folder.is_local else 16) as pool:
        marked = list(pool.map(lambda name: _passes(partial(_is_parquet, marker), folder / name), parts))
    yield from (name for name, is_marked in zip(parts, marked, strict=True) if is_marked)
    if any(marked) and "_SUCCESS" in names and folder.fs.size((folder / "_SUCCESS").path) == 0:
        yield "_SUCCESS"


def _field_in(file: Location) -> str | None:
    """The first field of a single file of labels, by its marker. None if it has no marker of ours."""
    rows = [row for row in WRITERS.values() if row.marker]
    # `format` may have overruled the suffix.
    for row in [row for row in rows if file.basename.lower().endswith(row.suffixes)] or rows:
        with contextlib.suppress(ImportError, *MISREAD):
            if field := load(str(row.marker))(file):
                return field
    return None


def _holds(field: str, file: Location) -> bool:
    return _field_in(file) == field


def _is_labels(file: Location) -> bool:
    return _field_in(file) is not None


def _tile_files(folder: Location, names: Collection[str]) -> Iterator[str]:
    suffixes = tuple(suffix for row in WRITERS.values() if row.tiles for suffix in row.suffixes)
    return (name for name in names if name.lower().endswith(suffixes) and _passes(_is_labels, folder / name))


def companion(file: Location, field: str) -> Location:
    """Where a field goes that has a file of its own: beside classes.tif, classes_membership.tif."""
    stem, suffix = posixpath.splitext(posixpath.normpath(file.path))
    return file.at(f"{stem}_{field}{suffix}")


def companions_of(file: Location) -> list[Location]:
    """Those that we wrote with an earlier output at this place, which would not match a new one."""
    if not file.fs.isfile(file.path) or not _passes(_is_labels, file):
        return []
    stem, suffix = posixpath.splitext(file.path)
    paths = file.fs.glob(f"{glob.escape(stem)}_*{glob.escape(suffix)}")
    fields = {path[len(stem) + 1 :].removesuffix(suffix): file.at(path) for path in paths}
    return [place for field, place in fields.items() if field != "label" and _passes(partial(_holds, field), place)]


def _generated_zarr_files(folder: Location, names: Collection[str]) -> Iterable[str]:
    root = _json(folder / "zarr.json")
    arrays = [""] if root["node_type"] == "array" else ["values", "class_id"]
    return _array_files(arrays, names) if GENERATED_KEY in root["attributes"] else ()


def _label_zarr_files(folder: Location, names: Collection[str]) -> Iterable[str]:
    root = _json(folder / "zarr.json")
    if FORMAT_KEY not in root["attributes"]:
        return ()
    arrays = _json(folder / ARRAY_LIST) if ARRAY_LIST in names else _unlisted_label_arrays(root)
    return [ARRAY_LIST, *_array_files(arrays, names)]


def _unlisted_label_arrays(root: dict[str, Any]) -> list[str]:
    """Labels from before there was a list hold the results, coordinates, and columns stored just like `label`."""
    arrays = root["consolidated_metadata"]["metadata"]
    label = arrays["label"]
    coordinates = [*label["dimension_names"], *label["attributes"].get("coordinates", "").split()]
    carried = [
        name
        for name, array in arrays.items()
        if not array.get("attributes")
        and all(array.get(key) == label[key] for key in ("chunk_grid", "dimension_names"))
    ]
    return ["label", "membership", "distance", CLUSTER_DIM, *coordinates, *carried]


def _array_files(arrays: Iterable[str], names: Collection[str]) -> Iterable[str]:
    """The metadata and chunks of these Zarr arrays. The root array has no name."""
    folders = "|".join(re.escape(posixpath.join(array, "")) for array in arrays)
    return filter(re.compile(rf"zarr\.json|({folders})(zarr\.json|c(/\d+)*)").fullmatch, names)


def _command_files(kind: str, folder: Location, names: Collection[str]) -> Iterator[str]:
    """The folder of `--out`. Its summary says which tables and pictures were written with it."""
    summary = _json(folder / SUMMARY)
    if not any(keys <= summary.keys() for keys in SUMMARY_KEYS) or ("credit" in summary) != (kind == "demo"):
        return
    tests: dict[str, Callable[[Location], bool]] = {name: _is_report for name in names if _is_page(name)}
    tests |= {f"{key}.csv": partial(_is_table, summary.get(key)) for key in ("table", "runs", "projection")}
    tests |= {f"{key}.csv": partial(_is_table, rows) for key, rows in dict(summary.get("description", {})).items()}
    tests[MODEL] = FILES["model"][0]
    if kind == "demo" or "projection" in summary:
        tests[PICTURE if kind == "demo" else FIGURE] = lambda file: _ends(file)[1].startswith(b"\x89PNG")
    yield SUMMARY
    yield from (name for name, test in tests.items() if name in names and _passes(test, folder / name))
    for labels in (f"labels{row.suffixes[0]}" for row in WRITERS.values()):
        yield from (f"{labels}/{name}" for name in _own_files("labels", folder / labels, _inside(labels, names)))
        if labels in names and _has_receipt(folder / labels, "labels"):
            yield from (labels, _receipt_of(folder / labels).basename)
        elif labels in names and _passes(_is_labels, folder / labels):
            yield from (labels, *(file.basename for file in companions_of(folder / labels)))
    if kind == "demo" and _json(folder / PHOTO / "zarr.json")["attributes"]["credit"] == summary["credit"]:
        yield from (f"{PHOTO}/{name}" for name in _array_files(["photo", "band"], _inside(PHOTO, names)))


def _is_page(name: str) -> bool:
    return "/" not in name and name.lower().endswith((".html", ".htm"))


def _is_table(records: list[dict[str, Any]], file: Location) -> bool:
    header, *rows = csv.reader(io.StringIO(file.fs.cat_file(file.path).decode(), newline=""))
    return header == list(records[0]) and len(rows) == len(records)


#: For each kind of output, the tests of a single file's marker, one for each format. Any other file gets a receipt.
FILES: dict[str, tuple[Callable[[Location], bool], ...]] = {
    "model": (partial(_is_archive, "model"),),
    "checkpoint": (partial(_is_archive, "checkpoint"),),
    "labels": (_is_labels,),
    "report": (_is_report,),
    "drawing": (partial(_is_parquet, DRAWING_KEY),),
}
#: Likewise for folders. Each is given the paths of the files within, and picks those that we wrote.
FOLDERS: dict[str, tuple[Callable[[Location, Collection[str]], Iterable[str]], ...]] = {
    "labels": (_label_zarr_files, partial(_parquet_files, FORMAT_KEY), _tile_files),
    "generated data": (_generated_zarr_files, partial(_parquet_files, GENERATED_KEY)),
    "results": (partial(_command_files, "results"),),
    "demo": (partial(_command_files, "demo"),),
}


def replaceable_files(target: Location, kind: str) -> set[str]:
    """The `files_at` the target, if they are all one output of ours of this kind. Anything else is refused.

    The kind must match so that, say, labels never replace the generated data that they were computed from.
    """
    with target.writing():
        names = files_at(target)
        if links := [name for name in names if target.is_local and os.path.islink(within(target, name))]:
            raise _refusal(target, f"holds the link {min(links)}" if min(links) else "is a link")
        if "" in names and not (_is_marked(target, kind) or _has_receipt(target, kind)):
            raise _refusal(target, f"is no {kind} file that peakmeans wrote, or has been changed since")
        if "" not in names and kind not in FOLDERS and target.fs.isdir(target.path):
            raise _refusal(target, "is a folder")
        if strays := names - {""} - _own_files(kind, target, names):
            shown = ", ".join(sorted(strays)[:3]) + (f" and {len(strays) - 3:,} more" if len(strays) > 3 else "")
            raise _refusal(target, f"holds {shown}, which peakmeans did not write there as {kind}")
    return names


def files_at(place: Location) -> set[str]:
    """Paths relative to the place, with "" for the place itself. A link counts as a file, and is not followed."""
    root = place.path.rstrip("/")
    if not place.is_local:
        place.fs.invalidate_cache()
        # An object store can hold both a key and others below it. Empty keys that end in a slash stand for folders.
        paths = [root] * place.fs.isfile(root)
        found = place.fs.find(root, detail=True)
        paths += [path for path, details in found.items() if details["size"] or not path.endswith("/")]
    elif os.path.islink(root) or not os.path.isdir(root):
        paths = [root] * os.path.lexists(root)
    else:
        paths = list(_walk(root))
    return {path[len(root) + 1 :] for path in paths}


def within(place: Location, name: str) -> str:
    """The full path of one of the `files_at` the place."""
    return f"{place.path.rstrip('/')}/{name}" if name else place.path


def receipt_for(stage: Location, target: Location, kind: str) -> tuple[str, bytes] | None:
    """The path and content of the receipt that a staged file needs, if it has no marker."""
    if _is_marked(stage, kind):
        return None
    receipt = _receipt_of(target)
    if files_at(receipt) and not _passes(lambda file: _json(file).keys() == {"peakmeans", "checksum"}, receipt):
        raise _refusal(receipt, "is in the way of a receipt")
    return receipt.path, json.dumps(_receipt(stage, kind)).encode()


def _receipt_of(file: Location) -> Location:
    parent, name = posixpath.split(file.path)
    return file.at(posixpath.join(parent, f".{name[:200]}.peakmeans"))


def _receipt(file: Location, kind: str) -> dict[str, str]:
    size, head, tail = _ends(file)
    return {"peakmeans": kind, "checksum": hashlib.sha256(b"%d %b%b" % (size, head, tail)).hexdigest()}


def _has_receipt(file: Location, kind: str) -> bool:
    return _passes(lambda receipt: _json(receipt) == _receipt(file, kind), _receipt_of(file))


def _is_marked(file: Location, kind: str) -> bool:
    return any(_passes(test, file) for test in FILES.get(kind, ()))


def _passes(test: Callable[[Location], bool], file: Location) -> bool:
    try:
        # Reading a named pipe would never end.
        return (not file.is_local or os.path.isfile(file.path)) and test(file)
    except MISREAD:
        return False


def _own_files(kind: str, folder: Location, names: Collection[str]) -> set[str]:
    """Those of the first format that fits."""
    own: set[str] = set()
    for pick in FOLDERS.get(kind, ()) if any(names) else ():
        with contextlib.suppress(*MISREAD, IsADirectoryError):
            own.update(pick(folder, names))
        if own:
            break
    return own


def _inside(folder: str, names: Iterable[str]) -> list[str]:
    return [name.removeprefix(f"{folder}/") for name in names if name.startswith(f"{folder}/")]


def _walk(folder: str) -> Iterator[str]:
    for entry in list(os.scandir(folder)):
        path = f"{folder}/{entry.name}"
        yield from _walk(path) if entry.is_dir(follow_symlinks=False) else [path]


def _ends(file: Location) -> tuple[int, bytes, bytes]:
    """The size, and the first and last bytes."""
    size = file.fs.size(file.path)
    with file.fs.open(file.path, "rb", cache_type="none") as stream:
        head = stream.read(CHECKED_BYTES)
        stream.seek(max(0, size - CHECKED_BYTES))
        return size, head, stream.read(CHECKED_BYTES)


def _json(file: Location) -> Any:
    return json.loads(file.fs.cat_file(file.path))


def _refusal(target: Location, reason: str) -> OutputExistsError:
    return OutputExistsError(
        f"{target.name} {reason}, so it is not replaced. Choose another path, or remove it yourself."
    )
