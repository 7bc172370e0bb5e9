"""Which writer makes what. A writer is imported only once it is picked."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from peakmeans.errors import InputError

if TYPE_CHECKING:
    from peakmeans.sources.base import Source


class Format(NamedTuple):
    title: str
    #: A `Writer`, as "module:name" in this package.
    writer: str
    #: The first is the one that `--out` uses.
    suffixes: tuple[str, ...]
    #: The arguments of `write` that only this format takes. Those that are given go to its writer.
    options: tuple[str, ...] = ()
    #: Whether an input's labels take this format when nothing else decides. The first such row wins.
    default_for: Callable[[Source], bool] = lambda source: False
    #: For a format of single files, a function like `writer`. Given a file's location, it returns the first field in it
    #: if we wrote the file, and otherwise None. Without it, files get a receipt.
    marker: str | None = None
    #: Whether its output may also be a folder of such files.
    tiles: bool = False


WRITERS = {
    "geotiff": Format(
        "GeoTIFF",
        "geotiff_labels:GeoTiffWriter",
        (".tif", ".tiff"),
        default_for=lambda source: hasattr(source.coordinates, "tiles"),
        marker="geotiff_labels:field_in",
        tiles=True,
    ),
    "csv": Format("CSV", "csv_labels:CsvWriter", (".csv",)),
    "netcdf": Format(
        "NetCDF",
        "netcdf_labels:NetcdfWriter",
        (".nc", ".nc4"),
        default_for=lambda source: source.stored_as == "NetCDF",
        marker="netcdf_labels:field_in",
    ),
    "zarr": Format(
        "Zarr",
        "zarr_labels:ZarrWriter",
        (".zarr",),
        options=("chunks", "shards"),
        default_for=lambda source: not source.tabular,
    ),
    "parquet": Format(
        "Parquet",
        "parquet_labels:ParquetWriter",
        (".parquet", ".parq", ".pq"),
        options=("partition_by_label",),
        default_for=lambda source: source.tabular,
    ),
}
#: Names that promise a format, which would mislead if they held another.
KNOWN_SUFFIXES = (".tsv", ".npy", ".json", ".tif", ".tiff", ".xlsx", ".h5", ".hdf5", ".h5ad")
PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".lz4", ".zip")


def load(name: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{name}")


def choose_format(source: Source, given: str | None, options: Collection[str], name: str = "") -> str:
    """By `format`, else by the name's suffix, else the input's own kind among the formats that take the options."""
    by_suffix = next((key for key, row in WRITERS.items() if name.lower().endswith(row.suffixes)), None)
    if given is None and by_suffix is None and name.lower().endswith(KNOWN_SUFFIXES + PACKED_SUFFIXES):
        suffixes = _either([row.suffixes[0] for row in WRITERS.values()])
        raise InputError(f"Labels cannot be written as {name}. End the name in {suffixes}.")
    able = [key for key, row in WRITERS.items() if set(options) <= set(row.options)] or list(WRITERS)
    usual = next((key for key in able if WRITERS[key].default_for(source)), able[0])
    chosen = given if given is not None else by_suffix or usual
    check_format(chosen, options)
    return chosen


def check_format(format: str, options: Collection[str]) -> None:
    if format not in WRITERS:
        raise InputError(f"format must be {_either([repr(key) for key in WRITERS])}, not {format!r}.")
    for option in options:
        taker = next((row for row in WRITERS.values() if option in row.options), None)
        if taker is None:
            raise TypeError(f"write() got an unexpected keyword argument {option!r}")
        if option not in WRITERS[format].options:
            names = " and ".join(f"`{name}`" for name in taker.options)
            raise InputError(f"{names} {'need' if taker.options[1:] else 'needs'} a {taker.title} output.")


def given_options(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def _either(words: list[str]) -> str:
    return " or ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
