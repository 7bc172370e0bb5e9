"""Which reader opens what. A reader is imported only once it is picked."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from peakmeans.errors import InputError, PathNotFoundError
from peakmeans.sources.base import Source
from peakmeans.sources.options import Options, listed
from peakmeans.sources.storage.files import Files, find_files, list_files
from peakmeans.sources.storage.location import Location

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf", ".nc.gz", ".h5", ".hdf5", ".he5", ".hdf")
COMPRESSIONS = ("", ".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")
CSV_SUFFIXES = tuple(text + packed for text in (".csv", ".tsv") for packed in COMPRESSIONS)


class Format(NamedTuple):
    name: str
    #: It takes an object of `types`, the location of `markers` or the files of `suffixes`, and the options.
    reader: str
    types: tuple[str, ...] = ()
    #: Files that mark a folder as this format's.
    markers: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    #: How its files begin, to tell those that have no suffix.
    magic: bytes | tuple[bytes, ...] | None = None
    #: Suffixes that count only for a file given by name, since in a folder they would match strays.
    lone_suffixes: tuple[str, ...] = ()


#: Also the format of a file that is given by name and is of no other.
TEXT = Format("CSV", "tables.csv_table.open_csv", suffixes=CSV_SUFFIXES)
FORMATS = (
    Format("memory map", "arrays.mapped.open_memmap", types=("numpy.memmap",)),
    Format("NumPy array", "arrays.memory.open_array", types=("numpy.ndarray",)),
    Format("sparse matrix", "arrays.sparse.SparseSource", types=("scipy.sparse.sparray", "scipy.sparse.spmatrix")),
    Format("Dask array", "arrays.dask_array.open_dask_array", types=("dask.array.Array",)),
    Format("Dask frame", "tables.dask_frame.DaskFrameSource", types=("dask.dataframe.DataFrame",)),
    Format("pandas frame", "tables.arrow.open_frame", types=("pandas.DataFrame",)),
    Format(
        "Arrow table", "tables.arrow.open_table", types=("pyarrow.Table", "pyarrow.RecordBatch", "polars.DataFrame")
    ),
    Format("lazy polars frame", "tables.parsed.open_lazy_frame", types=("polars.LazyFrame",)),
    Format("Arrow dataset", "tables.arrow_dataset.open_arrow_dataset", types=("pyarrow.dataset.Dataset",)),
    Format("DataArray", "grids.labelled.open_data_array", types=("xarray.DataArray",)),
    Format("AnnData", "annotated.objects.open_anndata", types=("anndata.AnnData",)),
    Format("DataTree", "grids.labelled.open_data_tree", types=("xarray.DataTree",)),
    Format("Dataset", "grids.labelled.open_dataset", types=("xarray.Dataset",)),
    Format(
        "Zarr object",
        "grids.zarr_store.open_zarr_object",
        types=("zarr.Array", "zarr.Group", "zarr.abc.store.Store"),
    ),
    Format("Zarr", "grids.zarr_store.open_zarr_path", markers=("zarr.json", ".zarray", ".zgroup")),
    Format("Parquet", "tables.parquet.open_parquet", suffixes=PARQUET_SUFFIXES, magic=b"PAR1"),
    Format("GeoTIFF", "grids.geotiff.open_geotiff", suffixes=(".tif", ".tiff"), magic=b"II*\0"),
    Format("VRT", "grids.geotiff.open_geotiff", suffixes=(".vrt",)),
    Format("Arrow IPC", "tables.ipc.open_ipc", suffixes=(".arrow", ".arrows", ".feather", ".ipc"), magic=b"ARROW1"),
    TEXT,
    Format("zipped Zarr", "grids.zarr_store.open_zarr_zip", lone_suffixes=(".zarr.zip",)),
    Format(
        "NetCDF or HDF5",
        "grids.netcdf.open_netcdf",
        suffixes=NETCDF_SUFFIXES,
        magic=(b"\x89HDF", b"CDF\1", b"CDF\2", b"CDF\5"),
    ),
    Format(".h5ad", "annotated.files.open_h5ad", suffixes=(".h5ad",)),
    Format(".npy", "arrays.mapped.open_npy", suffixes=(".npy",)),
)


def open_object(source: Any, options: Options) -> Source:
    for candidate in FORMATS:
        for path in candidate.types:
            module, _, name = path.rpartition(".")
            # An object cannot be of a class whose module was never imported.
            if isinstance(source, getattr(sys.modules.get(module), name, ())):
                return _load(candidate.reader)(source, options)
    # Some libraries answer for any attribute of an object, so its class is asked.
    kind = type(source)
    if isinstance(source, Sequence) or hasattr(kind, "__array__") or hasattr(kind, "__array_interface__"):
        return _load("arrays.memory.open_array")(source, options)
    if hasattr(kind, "__arrow_c_stream__"):
        return _load("tables.parsed.open_stream")(source, options)
    raise InputError(
        f"An object of type {kind.__name__} cannot be clustered. Pass a path or a list of paths, an array, a frame, or "
        "an object with Arrow's stream interface; or save the rows as Parquet or Zarr."
    )


def _marked_format(location: Location) -> Format | None:
    with location.reading():
        location.fs.invalidate_cache()
        # A web server may answer for any path under a file's URL.
        is_file = "http" in location.protocols and ("?" in location.path or _suffix_format(location) is not None)
        marked = [c for c in FORMATS if not is_file and any(location.fs.exists((location / m).path) for m in c.markers)]
    return marked[0] if marked else None


def open_paths(locations: Sequence[Location], options: Options) -> Source:
    """Files, folders and globs of one format, in the order given."""
    if len(locations) == 1:
        return open_path(locations[0], options)
    for location in locations:
        if location.basename.lower().endswith(".zarr.zip") or (
            not _suffix_format(location) and _marked_format(location)
        ):
            raise InputError(
                f"{location.name} is a Zarr store, and those are read one at a time. "
                "Join them with dask.array.concatenate or xarray.concat, and pass the result."
            )
    files = list_files(locations)
    candidate, own = _files_format(files) or _refuse_unknown(locations[0])
    served = {files.entries[path] for path in own}
    if other := next((location for location in locations if location not in served), None):
        raise InputError(
            f"{other.name} is not {candidate.name}, as {files.at(own[0]).name} is. Give files of one format."
        )
    return _load(candidate.reader)(files.only(own), options)


def open_path(location: Location, options: Options) -> Source:
    if marked := _marked_format(location):
        return _load(marked.reader)(location, options)
    files = find_files(location)
    candidate, own = _files_format(files) or _refuse_unknown(location)
    return _load(candidate.reader)(files.only(own), options)


def _files_format(files: Files) -> tuple[Format, list[str]] | None:
    for candidate in FORMATS:
        if (candidate.suffixes or candidate.lone_suffixes) and (own := _own_files(candidate, files)):
            return candidate, own
    return (TEXT, list(files.details)) if files.details and files.named == files.details.keys() else None


def _refuse_unknown(location: Location) -> NoReturn:
    with location.reading():
        if not find_files(location).details and not location.fs.exists(location.path):
            raise PathNotFoundError(f"There is nothing at {location.name}. Check the path.")
    names = listed([candidate.name for candidate in FORMATS if not candidate.types]).replace("'", "")
    raise InputError(f"{location.name} holds no data in a known format ({names}). Check the path and its suffix.")


def _suffix_format(file: Location) -> Format | None:
    name = file.basename.lower()
    return next((candidate for candidate in FORMATS if name.endswith(candidate.suffixes)), None)


def _own_files(candidate: Format, files: Files) -> list[str]:
    named = files.named

    def is_own(file: Location) -> bool:
        if file.path in named and file.basename.lower().endswith(candidate.lone_suffixes):
            return True
        if known := _suffix_format(file):
            return known is candidate
        if candidate is TEXT:
            # A list may mix a.csv with b.txt.
            return file.path in named and any(_suffix_format(other) is TEXT for other in map(files.at, named))
        # Hive's files have no suffix. In a folder, one with another suffix is a stray, such as a backup.
        if candidate.magic is None or not (file.path in named or "." not in file.basename):
            return False
        if files.details[file.path]["size"] == 0:
            return False
        with file.reading(), file.open() as content:
            return content.read(8).startswith(candidate.magic)

    return [path for path in files.details if is_own(files.at(path))]


def _load(reader: str) -> Callable[[Any, Options], Source]:
    module, _, name = reader.rpartition(".")
    return getattr(importlib.import_module(f"peakmeans.sources.{module}"), name)
