"""NetCDF and HDF5 files, one or many."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.hdf5 import Hdf5Array, filters_of, open_file, path_or_stream
from peakmeans.sources.arrays.layers import Stored, enclosing, plain_source, within, without_chunks
from peakmeans.sources.base import Grid, Source
from peakmeans.sources.extras import require
from peakmeans.sources.grids.plan import find_group
from peakmeans.sources.grids.series import Part, combined, join
from peakmeans.sources.grids.stored import outline, raster_source, with_dates
from peakmeans.sources.layout import regular
from peakmeans.sources.options import Options, listed
from peakmeans.sources.storage.files import Files
from peakmeans.sources.storage.location import Location

#: xarray's back end for a file that begins so. An HDF5 file may begin with anything.
ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"CDF\x05": "netcdf4"}
UNREADABLE = {
    b"\x0e\x03\x13\x01": "is HDF4, which cannot be read. Convert it with h4toh5 or gdal_translate",
    b"\x1f\x8b": "is compressed as a whole, so it cannot be read in parts. Unpack it with gunzip",
}
#: SciPy fetches all of a remote classic file for each read.
LARGEST_REMOTE_CLASSIC_BYTES = 2**27
#: NetCDF's default is a chunk for each map, so with time as the features the whole file would be one partition.
LARGEST_PARTITION_BYTES = 2**27


@dataclass(frozen=True, repr=False)
class XarrayVariable:
    """A variable that h5py cannot read alone, as a `layers.Stored`."""

    location: Location
    engine: str
    group: str
    name: str
    shape: tuple[int, ...]
    chunk_shape: tuple[int, ...] | None

    def chunks(self) -> Grid:
        return (
            tuple(map(regular, self.shape, self.chunk_shape, strict=True))
            if self.chunk_shape
            else without_chunks(self.shape)
        )

    def fingerprint(self) -> str:
        return self.location.fingerprint()

    def read(self, selection: tuple[Any, ...]) -> NDArray:
        with _open_xarray(self.location, self.engine, self.group) as dataset:
            return within(dataset.variables[self.name][enclosing(selection)].values, selection)


def open_netcdf(files: Files, options: Options) -> Source:
    first, *others = locations = files.each()
    place, groups = files.given if others else first, ["."]
    plain: list[str] = []
    if _engine(first) == "h5netcdf":
        with open_file(first) as file:
            if file.attrs.get("encoding-type") == "anndata":
                from peakmeans.sources.annotated.files import open_h5ad

                return open_h5ad(files, options)
            groups, plain = _contents(file, first)
    # A remembered variable of the root group is looked for later, once that is open.
    options = options.with_variable(
        lambda path: path.strip("/") in (*plain, *groups) or posixpath.dirname(path.strip("/")) in groups
    )
    if not groups or (options.variable or "").strip("/") in plain:
        source = _open_plain(locations, plain, place, options)
    else:
        group, variable = find_group(place.name, groups, options.variable)
        parts: list[Part] = []
        for location in locations:
            parts.append(_read_part(location, group, parts[-1].dataset if parts else None))
        _, dataset, stored = combined(parts, options.nodata)
        source = raster_source(dataset, stored, place, replace(options, variable=variable), LARGEST_PARTITION_BYTES)
        source.stored_as = "NetCDF"
        if group != ".":
            path = posixpath.join(group, source.selection.variable or "").rstrip("/")
            source.selection = replace(source.selection, variable=path)
    source.locations = files.locations
    return source


def _engine(location: Location) -> str:
    with location.reading(), location.open() as content:
        start, size = content.read(4), content.seek(0, 2)
    for signature, fault in UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"{location.name} {fault}.")
    engine = ENGINES.get(start, "h5netcdf")
    if not location.is_local and (engine == "netcdf4" or (engine == "scipy" and size > LARGEST_REMOTE_CLASSIC_BYTES)):
        raise InputError(
            f"{location.name} is classic NetCDF, which is not read in parts from a server. "
            "Copy it to a disk, or convert it with nccopy -k nc4."
        )
    return engine


def _contents(file: Any, location: Location) -> tuple[list[str], list[str]]:
    """The groups that have NetCDF variables, and the arrays of numbers whose dimensions have no names."""
    groups: dict[str, None] = {}
    plain = []

    def note(path: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise InputError(
                f"{location.name} was written by pandas. Read it with pandas.read_hdf, and pass the frame."
            )
        if getattr(node, "shape", None) and node.dtype.kind in "biufc" and not node.is_scale:
            if "DIMENSION_LIST" in node.attrs and all(len(dim) for dim in node.dims):
                groups[posixpath.dirname(path) or "."] = None
            else:
                plain.append(path)

    file.visititems(note)
    return list(groups), plain


def _open_plain(locations: list[Location], arrays: list[str], place: Location, options: Options) -> Source:
    """The rows of several files follow one another."""
    path = (options.variable or "").strip("/")
    if not path:
        with open_file(locations[0]) as file:
            arrays = [name for name in arrays if file[name].ndim > 1 and name != options.mask] or arrays
    if not arrays:
        raise InputError(f"{place.name} holds no array of numbers.")
    if path not in arrays and (path or arrays[1:]):
        fault = f"has no array {path!r}" if path else "holds several arrays"
        raise InputError(f"{place.name} {fault}. Choose one with `variable`: {listed(arrays)}.")
    path, stored = path or arrays[0], []
    outlines: list[Any] = []
    for location in locations:
        with open_file(location) as file:
            if (array := file.get(path)) is None or (outlines and array.shape[1:] != outlines[0].shape[1:]):
                raise InputError(f"{location.name} has no array {path!r} with rows like those of {locations[0].name}.")
            stored.append(Hdf5Array.of(array, location))
            outlines.append(xr.DataArray(outline(array.shape, array.dtype), attrs=dict(array.attrs)))
    whole, values, attrs = join(stored, outlines, 0, options.nodata)
    source = plain_source(whole, values.shape, values.dtype, attrs, place, replace(options, variable=None))
    source.selection = replace(source.selection, variable=path)
    return source


@contextmanager
def _open_xarray(location: Location, engine: str, group: str) -> Iterator[Any]:
    """With the numbers as they are stored."""
    settings: dict[str, Any] = {"phony_dims": "access"} if engine == "h5netcdf" else {}
    if engine != "scipy":
        require("netCDF4" if engine == "netcdf4" else engine, "netcdf", f"Reading {location.name}")
        settings["group"] = None if group == "." else group
    settings |= {"mask_and_scale": False, "decode_times": False, "decode_timedelta": False}
    with location.reading(), ExitStack() as stack:
        content = stack.enter_context(path_or_stream(location))
        yield stack.enter_context(xr.open_dataset(content, engine=engine, create_default_indexes=False, **settings))


def _coordinates(dataset: Any) -> dict[Any, Any]:
    decoded = xr.decode_cf(dataset.coords.to_dataset(), decode_times=False, decode_timedelta=False)
    return {name: variable.to_base_variable().load() for name, variable in decoded.variables.items()}


def _read_part(location: Location, group: str, before: Any) -> Part:
    """A file's coordinates, and outlines of its variables. `before` is the same for the file before it."""
    engine = _engine(location)
    with _open_xarray(location, engine, group) as opened:
        coords = _coordinates(opened)
        variables = {
            name: variable.copy(data=outline(variable.shape, variable.dtype)) if variable.ndim else variable.load()
            for name, variable in opened.data_vars.variables.items()
        }
        attrs, encoding, sizes = opened.attrs, opened.encoding, dict(opened.sizes)
    # As in a DataTree, a group inherits the coordinates of those above it.
    above = group
    while above != "." and set(sizes) - set(coords):
        with _open_xarray(location, engine, above := posixpath.dirname(above) or ".") as opened:
            inherited = _coordinates(opened)
            coords = {
                dim: inherited[dim] for dim in sizes if dim in inherited and inherited[dim].shape == (sizes[dim],)
            } | coords
    for name, coordinate in coords.items():
        # The files of a series share one copy of a large grid of latitudes.
        if (
            coordinate.ndim > 1
            and before is not None
            and name in before.coords
            and coordinate.equals(before[name].variable)
        ):
            coords[name] = before[name].variable
    dataset = with_dates(xr.Dataset(variables, coords, attrs))
    dataset.encoding = encoding
    return Part(location.name, dataset, _stored(location, engine, group, variables))


def _stored(location: Location, engine: str, group: str, variables: dict[str, Any]) -> dict[str, Stored]:
    def through_xarray(name: str, engine: str) -> XarrayVariable:
        return XarrayVariable(
            location, engine, group, name, variables[name].shape, variables[name].encoding.get("chunksizes")
        )

    found: dict[str, Stored] = {name: through_xarray(name, engine) for name in variables}
    if engine == "h5netcdf":
        with open_file(location) as file:
            has_filter = require("h5py", "netcdf", "HDF5").h5z.filter_avail
            for name, variable in variables.items():
                # A variable may be stored under another name, or be shorter than its unlimited dimension.
                if (array := file[group].get(name)) is None or array.shape != variable.shape or array.is_scale:
                    continue
                if all(map(has_filter, filters_of(array))):
                    found[name] = Hdf5Array.of(array, location)
                elif location.is_local:  # The NetCDF library brings more compressors, such as Zstandard.
                    found[name] = through_xarray(name, "netcdf4")
    return found
