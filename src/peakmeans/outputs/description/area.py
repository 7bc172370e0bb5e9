"""The area of a raster's cells."""

import math
import re
from collections import ChainMap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.base import Source

#: In km: the radius of the sphere that has the Earth's area, and of the one that Web Mercator projects.
EARTH_RADIUS, MERCATOR_RADIUS = 6371.0072, 6378.137
KILOMETRES = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1e-3),
    **dict.fromkeys(("km", "kilometre", "kilometres", "kilometer", "kilometers"), 1.0),
}
LATITUDE = re.compile(r"(?i)(grid_)?latitude|r?lat|degrees?_?n(orth)?")
LONGITUDE = re.compile(r"(?i)(grid_)?longitude|r?lon|degrees?_?e(ast)?")
NORTHING = re.compile(r"(?i)y|projection_y_coordinate|northing")
EASTING = re.compile(r"(?i)x|projection_x_coordinate|easting")
#: Well-known text of either version. A projected system gives its unit of length, in metres, after any other unit.
GEOGRAPHIC, PROJECTED = re.compile(r"\s*GEO(GCS|GCRS|DCRS)\["), re.compile(r"PROJ(CS|CRS)\[")
UNIT = re.compile(r'UNIT\["[^"]*",\s*([\d.eE+-]+)')
WEB_MERCATOR = re.compile(r"(?i)pseudo.mercator|mercator.auxiliary.sphere")


@dataclass(frozen=True)
class CellAreas:
    """A cell's area is the product of one factor for each axis."""

    factors: tuple[NDArray, ...]
    unit: str

    def at(self, positions: NDArray) -> NDArray:
        indices = np.unravel_index(positions, [len(factor) for factor in self.factors])
        return np.prod([factor[index] for factor, index in zip(self.factors, indices, strict=True)], axis=0)


@dataclass(frozen=True)
class TileAreas:
    """Of images that follow each other as rows."""

    firsts: NDArray
    tiles: list[CellAreas]
    unit: str

    def at(self, positions: NDArray) -> NDArray:
        numbers, areas = np.searchsorted(self.firsts, positions, side="right") - 1, np.empty(len(positions))
        for number in np.flatnonzero(np.bincount(numbers)):
            areas[numbers == number] = self.tiles[number].at(positions[numbers == number] - self.firsts[number])
        return areas


def cell_areas(source: Source) -> CellAreas | TileAreas | None:
    """None unless the source is a raster. Over further axes, such as time, areas add up to the mean of the layers."""
    coordinates = source.coordinates
    if len(source.shape) > 1:
        return _of_grid(coordinates and coordinates.frame, coordinates.dims if coordinates else (), source.shape)
    if not (files := getattr(coordinates, "tiles", ())):
        return None
    from peakmeans.sources.grids.georeference import grid_frame

    tiles = [_of_grid(grid_frame(place, axes=True), ("y", "x"), (place.height, place.width)) for _, place, _ in files]
    if len({tile.unit for tile in tiles}) > 1:
        tiles = [_of_grid(None, (), (place.height, place.width)) for _, place, _ in files]
    return TileAreas(np.array([first for _, _, (first,) in files]), tiles, tiles[0].unit)


def _of_grid(frame: Any, dims: tuple[str, ...], shape: tuple[int, ...]) -> CellAreas:
    sides, unit = ({}, "cells") if frame is None else _on_map(frame, dims)
    if not sides:
        return CellAreas(tuple(np.ones(length) for length in shape), unit)
    factors = (np.broadcast_to(sides.get(dim, 1 / length), length) for dim, length in zip(dims, shape, strict=True))
    return CellAreas(tuple(factors), unit)


def _on_map(frame: Any, dims: tuple[str, ...]) -> tuple[dict[str, Any], str]:
    """The factors of the two axes of the map, if there is one, and their product's unit."""
    attrs = ChainMap(frame.attrs, *(coordinate.attrs for coordinate in frame.coords.values()))
    crs = str(attrs.get("crs_wkt") or attrs.get("spatial_ref"))
    scale = float(units[-1]) / 1000 if PROJECTED.search(crs) and (units := UNIT.findall(crs)) else None
    y, x = _axis(frame, dims, LATITUDE), _axis(frame, dims, LONGITUDE)
    if not (spherical := bool(y and x)):
        y, x, spherical = _axis(frame, dims, NORTHING), _axis(frame, dims, EASTING), bool(GEOGRAPHIC.match(crs))
    if y is None or x is None:
        # A rotated grid has no coordinates along its axes, but its transform gives the sides of every cell.
        if scale and {"y", "x"} <= set(dims) and len(transform := str(attrs.get("GeoTransform")).split()) == 6:
            return {"y": scale**2, "x": abs(np.linalg.det(np.array(transform, float).reshape(2, 3)[:, 1:]))}, "km²"
        return {}, "cells"
    ys, xs = (frame[dim].to_numpy().astype(np.float64) for dim in (y, x))
    if spherical:
        # Longitudes may jump at the date line.
        bands, arcs = np.sin(np.radians(_edges(ys).clip(-90, 90))), np.radians(_edges(np.unwrap(xs, period=360)))
        return {y: EARTH_RADIUS * _widths(bands), x: EARTH_RADIUS * _widths(arcs)}, "km²"
    scale = KILOMETRES.get(str(frame[x].attrs.get("units")).lower(), scale)
    heights, widths = (_widths(_edges(centres)) * (scale or 1) for centres in (ys, xs))
    if scale and WEB_MERCATOR.search(crs):  # It enlarges areas fourfold at 60°.
        heights /= np.cosh(ys * scale / MERCATOR_RADIUS) ** 2
    return {y: heights, x: widths}, "km²" if scale else f"square units of {x} and {y}"


def _axis(frame: Any, dims: tuple[str, ...], pattern: re.Pattern[str]) -> str | None:
    """The dimension whose name or attributes match, if its coordinates can give its cells' sizes."""
    for dim in dims:
        if dim in frame.coords and frame[dim].dtype.kind in "iuf" and frame[dim].size > 1:
            names = (dim, *(frame[dim].attrs.get(name) for name in ("standard_name", "units", "axis")))
            if any(pattern.fullmatch(str(name)) for name in names) and math.isfinite(frame[dim].sum(skipna=False)):
                return dim
    return None


def _edges(centres: NDArray) -> NDArray:
    """Half way between neighbours."""
    extended = np.pad(centres, 1, "reflect", reflect_type="odd")
    return (extended[1:] + extended[:-1]) / 2


def _widths(edges: NDArray) -> NDArray:
    return np.abs(np.diff(edges))
