"""Labels as one NetCDF-4 file. HDF5 allows one writer, so the client fills it from the spool, a chunk at a time."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from peakmeans.outputs.labeller import Labeller
from peakmeans.outputs.results import (
    FORMAT_KEY,
    FORMAT_VERSION,
    Labelled,
    Writer,
    output_coordinates,
    output_names,
    plain_dtype,
    reserved_names,
    row_dims,
    with_carried,
)
from peakmeans.outputs.spool import Spool, local_file
from peakmeans.outputs.zarr_units import output_chunks
from peakmeans.sources.base import Region, Source
from peakmeans.sources.coordinates import last_dim
from peakmeans.sources.extras import require
from peakmeans.sources.layout import cuts
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.location import Location

h5py = require("h5py", "netcdf", "Writing NetCDF")
h5netcdf = require("h5netcdf", "netcdf", "Writing NetCDF")

HDF5_MAGIC = b"\x89HDF"
MOST_CHUNK_ROWS = 2**20


def field_in(file: Location) -> str | None:
    """The file is ours if it still has just the variables that its marker lists."""
    with file.fs.open(file.path, "rb") as stream:
        if stream.read(len(HDF5_MAGIC)) != HDF5_MAGIC:
            return None
        try:
            with h5netcdf.File(stream, "r") as content:
                listed = json.loads(content.attrs[f"{FORMAT_KEY}_variables"])
                return "label" if listed == sorted(content.variables) and not content.groups else None
        except OSError:
            return None


class NetcdfWriter(Writer):
    def __init__(self, stage: Location, scratch: Location, source: Source, labeller: Labeller) -> None:
        super().__init__(stage, scratch, source, labeller)
        self.spool, fields = Spool(scratch, labeller), list(source.carried_schema or ())
        legal = (re.sub(r"^\W|[/\x00-\x1f]|\s$", "_", field.name) or "_" for field in fields)
        names = output_names(legal, [*reserved_names(labeller), *row_dims(source)])
        self.carried = {name: plain_dtype(field, "NetCDF") for name, field in zip(names, fields, strict=True)}

    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        self.spool.put(region, (with_carried(rows, list(self.carried), "NetCDF") for rows in stream))

    def finish(self, source: Source) -> None:
        dims, most_rows = row_dims(source), min(self.labeller.most_rows, MOST_CHUNK_ROWS)
        chunks, _ = output_chunks(source.grid, dims, most_rows, None, None)
        with local_file(self.stage) as path:
            attrs = self._write_coordinates(path, source)
            with h5netcdf.File(path, "a") as file:
                for dim, length in zip(dims, source.shape, strict=True):
                    if dim not in file.dimensions:
                        file.dimensions[dim] = length
                variables = self._create_variables(file, dims, chunks, attrs)
                for window in itertools.product(
                    *map(cuts, (slice(0, length) for length in source.shape), chunks, strict=False)
                ):
                    for name, values in self.spool.read(window).items():
                        ordered = values if values.ndim == len(dims) else np.moveaxis(values, -1, 0)
                        variables[name][..., *window] = ordered
                file.attrs[FORMAT_KEY] = FORMAT_VERSION
                file.attrs[f"{FORMAT_KEY}_variables"] = json.dumps(sorted(file.variables))

    def _write_coordinates(self, path: str, source: Source) -> dict[str, Any]:
        """Returns the attributes that tie a variable to them."""
        frame, attrs = output_coordinates(source, self.labeller)
        frame = frame.assign_coords({dim: np.arange(n, dtype=np.int32) for dim, n in self.labeller.last_dims.items()})
        frame = frame.copy()
        frame.attrs = _storable(frame.attrs)
        for name, variable in frame.variables.items():
            variable.attrs = _storable(variable.attrs)
            if name in frame.dims and "_FillValue" not in variable.attrs:
                variable.encoding["_FillValue"] = None
        # Only this process may open the file.
        compute(frame.to_netcdf(path, engine="h5netcdf", compute=False), here=True)
        return _storable(attrs)

    def _create_variables(
        self, file: Any, dims: tuple[str, ...], chunks: tuple[int, ...], attrs: dict[str, Any]
    ) -> dict[str, Any]:
        variables = {}
        for name in self.labeller.fields:
            dtype, tail = self.labeller.layout(name)
            # Floats would shrink little, and slowly.
            own = {"fillvalue": np.nan} if dtype.kind == "f" else {"fillvalue": -1, "compression": "gzip"}
            own |= {} if dtype.kind == "f" else {"compression_opts": 1, "shuffle": True}
            # Clusters go first, since GDAL takes the last two dimensions for y and x.
            axes, sides = (last_dim(name),) * len(tail) + dims, (1,) * len(tail) + chunks
            variables[name] = file.create_variable(name, axes, dtype, chunks=sides, **own)
            variables[name].attrs.update(attrs)
        for name, dtype in self.carried.items():
            stored = h5py.string_dtype() if dtype is str else np.int8 if dtype is np.bool_ else dtype
            variables[name] = file.create_variable(name, dims, stored, chunks=chunks)
            if dtype is np.bool_:
                variables[name].attrs["dtype"] = "bool"  # As xarray marks them.
        return variables


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """NetCDF's attributes are text, numbers, or flat lists of numbers. Zarr's may be any JSON."""

    def stored(value: Any) -> Any:
        items = value if isinstance(value, list | tuple) else [value]
        numbers = all(isinstance(item, int | float | np.number) and not isinstance(item, bool) for item in items)
        if isinstance(value, str) or (isinstance(value, np.ndarray) and value.ndim < 2 and value.dtype.kind in "iuf"):
            return value
        return np.array(value)[()] if numbers else json.dumps(value, default=str)

    return {str(name): stored(value) for name, value in attrs.items()}
