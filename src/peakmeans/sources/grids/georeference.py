"""Where an image lies on the Earth: as GDAL says it, and as xarray's coordinates do."""

import contextlib
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.base import Source
from peakmeans.sources.coordinates import Coordinates
from peakmeans.sources.extras import require
from peakmeans.sources.grids.gdal import rasterio

#: In pixels: edges nearer than this are the same edge.
TOLERANCE = 0.01
X_DIM = re.compile(r"(?i)x|xdim|r?lon(g|gitude)?|easting|west_east|ni")
Y_DIM = re.compile(r"(?i)y|ydim|r?lat(itude)?|northing|south_north|nj")
CRS_ATTRIBUTES = ("crs_wkt", "spatial_ref", "proj:wkt2", "proj:code", "proj:epsg", "epsg")


@dataclass(frozen=True)
class Georeference:
    height: int
    width: int
    crs: Any = None
    transform: Any = field(default_factory=rasterio.Affine.identity)
    #: For a scene that is not yet rectified: ground control points with their CRS, and a sensor model.
    gcps: Any = None
    rpcs: Any = None

    @classmethod
    def of(cls, dataset: Any) -> Georeference:
        gcps = dataset.gcps if dataset.gcps[0] else None
        return cls(dataset.height, dataset.width, dataset.crs, dataset.transform, gcps, dataset.tags(ns="RPC") or None)

    def profile(self) -> dict[str, Any]:
        """Arguments of `rasterio.open`."""
        profile = {"height": self.height, "width": self.width, "crs": self.crs, "rpcs": self.rpcs}
        if not self.transform.is_identity:
            return profile | {"transform": self.transform}
        return profile | ({"gcps": self.gcps[0], "crs": self.gcps[1] or rasterio.CRS()} if self.gcps else {})


@dataclass(frozen=True, repr=False)
class FileCoordinates(Coordinates):
    """Of GeoTIFF input, whose files its labels mirror."""

    #: For each tile: its name, where it lies, and its first row along each of the source's axes.
    tiles: tuple[tuple[str, Georeference, tuple[int, ...]], ...] = ()


def grid_frame(place: Georeference, *, axes: bool) -> Any:
    """The coordinates that rioxarray gives: `spatial_ref` and, with `axes`, the centres of the pixels."""
    import xarray as xr

    require("rioxarray", "geotiff", "GeoTIFF")
    t, coords = place.transform, {}
    # A rotated grid would need two coordinates for every pixel. Its transform says as much.
    if axes and t.b == t.d == 0:
        coords = {
            "y": np.arange(place.height) * t.e + (t.f + t.e / 2),
            "x": np.arange(place.width) * t.a + (t.c + t.a / 2),
        }
    frame = xr.Dataset(coords=coords).rio.write_transform(t)
    return frame.rio.write_crs(place.crs) if place.crs else frame


def georeference_of(source: Source) -> tuple[Georeference, tuple[int, int]]:
    """Of any source that is one image, with the numbers of its y and x axes."""
    dims = source.coordinates.dims if source.coordinates else tuple(range(len(source.shape)))
    x, y = ([axis for axis, dim in enumerate(dims) if pattern.fullmatch(str(dim))] for pattern in (X_DIM, Y_DIM))
    axes = (*y, *x) if len(y) == len(x) == 1 else tuple(range(len(dims)))[-2:]
    if len(axes) < 2 or source.shape[axes[0]] * source.shape[axes[1]] != source.n_rows:
        sizes = dict(zip(dims, source.shape, strict=True)) if source.coordinates else source.shape
        raise InputError(
            f"A GeoTIFF holds one image, and the rows of {source.name} have the shape {sizes}. "
            f"End the name in {'.parquet or ' * (len(axes) < 2)}.zarr."
        )
    y_axis, x_axis = axes
    height, width = source.shape[y_axis], source.shape[x_axis]
    if source.coordinates is None:
        return Georeference(height, width), (y_axis, x_axis)
    require("rioxarray", "geotiff", "GeoTIFF")
    outline = source.coordinates.wrap(np.broadcast_to(np.int32(0), source.shape), "label")
    outline.rio.set_spatial_dims(dims[x_axis], dims[y_axis], inplace=True)
    transform = _transform(outline, dims[y_axis], dims[x_axis], source.name)
    return Georeference(height, width, _crs(outline, dims[x_axis]), transform), (y_axis, x_axis)


def _crs(array: Any, x: Any) -> Any:
    if array.rio.crs:
        return array.rio.crs
    for name in CRS_ATTRIBUTES:
        with contextlib.suppress(KeyError, rasterio.errors.CRSError):
            return rasterio.CRS.from_user_input(array.attrs[name])
    units = str(array[x].attrs.get("units", ""))
    is_longitude = re.fullmatch(r"(?i)lon(g|gitude)?", str(x)) or re.fullmatch(r"(?i)degrees?_?e(ast)?", units)
    return rasterio.CRS.from_epsg(4326) if is_longitude else None


def _transform(array: Any, y: Any, x: Any, name: str) -> Any:
    """Coordinates come first: slicing an array leaves its declared transform as it was."""
    declared = _declared_transform(array)
    if not all(dim in array.coords and array[dim].dtype.kind in "iuf" for dim in (y, x)):
        return _without_axes(array, declared, y, x, name)
    a, c = _step_and_edge(array[x], declared.a, declared.c, name)
    e, f = _step_and_edge(array[y], declared.e, declared.f, name)
    return rasterio.Affine(a, 0, c, 0, e, f)


def _without_axes(array: Any, declared: Any, y: Any, x: Any, name: str) -> Any:
    """rioxarray gives a rotated grid the coordinates `xc` and `yc`. Others on both axes mean a curved one."""
    planes = {key: coordinate for key, coordinate in array.coords.items() if set(coordinate.dims) == {y, x}}
    if {"xc", "yc"} <= planes.keys() and min(planes["xc"].shape) > 1:
        terms = []
        for key in ("xc", "yc"):
            (first, right), (below, _) = planes[key].transpose(y, x)[:2, :2].values
            terms += [right - first, below - first, first - (right + below - 2 * first) / 2]
        return declared if declared.almost_equals(found := rasterio.Affine(*terms), 1e-8) else found
    if planes and declared.is_identity:
        raise InputError(
            f"The grid of {name} is placed by {next(iter(planes))!r}, which has a value for each cell. "
            "A GeoTIFF cannot hold that. End the name in .zarr."
        )
    return declared


def _declared_transform(array: Any) -> Any:
    mapping = array.coords.get(array.rio.grid_mapping)
    attrs = array.attrs | ({} if mapping is None else mapping.attrs)
    for name in ("GeoTransform", "transform", "spatial:transform", "proj:transform"):
        with contextlib.suppress(KeyError, TypeError, ValueError):
            numbers = [float(n) for n in (attrs[name].split() if isinstance(attrs[name], str) else attrs[name])][:6]
            return (rasterio.Affine.from_gdal if name == "GeoTransform" else rasterio.Affine)(*numbers)
    return rasterio.Affine.identity()


def _step_and_edge(coordinate: Any, step: float, edge: float, name: str) -> tuple[float, float]:
    """The declared ones if they fit, since they have not been rounded."""
    centres = coordinate.values.astype(np.float64)
    rounding = 2 * np.spacing(np.abs(coordinate.values).max()) if coordinate.dtype.kind == "f" else 0
    found = (centres[-1] - centres[0]) / (len(centres) - 1) if len(centres) > 1 else step
    for size, start, share in (step, edge, 1e-6), (found, centres[0] - found / 2, TOLERANCE):
        error = np.abs(start + size * (np.arange(len(centres)) + 0.5) - centres).max()
        if size and error <= share * abs(size) + rounding:
            return size, start
    raise InputError(
        f"The {coordinate.name!r} coordinates of {name} are not evenly spaced, as a GeoTIFF's must be. "
        "End the name in .zarr."
    )
