"""How several raster files belong together: those on one grid are its bands, and those beside it are more tiles."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import Packing, sentinels
from peakmeans.sources.grids.gdal import opened, rasterio
from peakmeans.sources.grids.georeference import TOLERANCE, Georeference
from peakmeans.sources.options import listed
from peakmeans.sources.storage.files import common_prefix
from peakmeans.sources.storage.location import Location

#: The tag that marks the files that we write. Its value is the name of the field in the file.
MARKER = "PEAKMEANS_LABELS"


@dataclass(frozen=True, repr=False, eq=False)
class RasterFile:
    location: Location
    #: All that GDAL reads for it: masks, world files, the sources of a VRT.
    parts: tuple[Location, ...]
    #: The sources of a VRT may have parts of their own, which GDAL does not list.
    is_virtual: bool


@dataclass(frozen=True, repr=False, eq=False)
class Band:
    file: RasterFile
    #: From 1, as in GDAL.
    index: int
    description: str | None
    dtype: np.dtype
    block: tuple[int, int]
    packing: Packing
    is_alpha: bool
    #: The band whose GDAL mask applies to this one, if that says more than nodata and alpha do.
    mask: int | None


@dataclass(frozen=True, repr=False, eq=False)
class Tile:
    place: Georeference
    bands: tuple[Band, ...]
    #: Its first row and column, counted from another tile's.
    corner: tuple[int, int] = (0, 0)
    is_our_output: bool = False

    @property
    def location(self) -> Location:
        return self.bands[0].file.location

    @property
    def files(self) -> list[RasterFile]:
        return list(dict.fromkeys(band.file for band in self.bands))

    @property
    def data_bands(self) -> list[Band]:
        return [band for band in self.bands if not band.is_alpha] or list(self.bands)

    def descriptions(self) -> list[str] | None:
        """Those of the data bands, if they tell them apart."""
        found = [band.description for band in self.data_bands if band.description]
        return found if len(set(found)) == len(self.data_bands) else None

    def file_names(self) -> list[str]:
        """For each data band: its file's name, with its number if the file has several. One file needs no name."""
        if len(self.files) == 1:
            return [str(band.index) for band in self.data_bands]
        names = dict(zip(self.files, stems([file.location for file in self.files]), strict=True))
        counts = Counter(band.file for band in self.data_bands)
        return [names[band.file] + f":{band.index}" * (counts[band.file] > 1) for band in self.data_bands]

    def names(self) -> list[str]:
        return self.descriptions() or self.file_names()


def stems(files: Sequence[Location]) -> list[str]:
    """The names without their suffixes, and with as many folders as it takes to tell them apart."""
    paths = [[*file.path.partition("?")[0].split("/")[:-1], posixpath.splitext(file.basename)[0]] for file in files]
    for depth in range(1, max(map(len, paths)) + 1):
        if len(set(names := ["_".join(path[-depth:]) for path in paths])) == len(paths):
            return names
    return [f"{path[-1]}_{number}" for number, path in enumerate(paths, 1)]


def tile_names(tiles: Sequence[Tile]) -> list[str]:
    """That of each tile's file, or else the words that its bands' files begin with."""
    words = [[name.split("_") for name in stems([file.location for file in tile.files])] for tile in tiles]
    names = ["_".join(common_prefix(own)) for own in words]
    return names if all(names) and len(set(names)) == len(names) else stems([tile.location for tile in tiles])


def differing_words(names: Sequence[str]) -> list[str]:
    """Each name without the words that all begin and end with: of "may_B4_sr" and "may_B5_sr", "B4" and "B5"."""
    words = [re.split(r"[\W_]+", name) for name in names]
    start, end = (len(common_prefix(side)) for side in (words, [own[::-1] for own in words]))
    return ["_".join(own[start : len(own) - end]) or name for own, name in zip(words, names, strict=True)]


def read_header(location: Location, nodata: Any) -> Tile:
    with opened(location) as (dataset, storage):
        if not dataset.count:
            raise InputError(f"{location.name} has no bands of its own. Extract one of its images with gdal_translate.")
        own = (path for path in dataset.files if path.startswith("/vsiriopener") or not re.match("/vsi|.*:/", path))
        file = RasterFile(location, (location, *list(map(storage.locate, own))[1:]), dataset.driver == "VRT")
        flags, bands = rasterio.enums.MaskFlags, []
        for index, dtype, block, description, colour, missing, scale, offset, masks in zip(
            *(dataset.indexes, dataset.dtypes, dataset.block_shapes, dataset.descriptions, dataset.colorinterp),
            *(dataset.nodatavals, dataset.scales, dataset.offsets, dataset.mask_flag_enums),
            strict=True,
        ):
            # GDAL calls any fourth band of bytes alpha, unless told otherwise. A description such as "nir" wins.
            is_alpha = colour.name == "alpha" and bool(re.search("(?i)alpha|mask|transp", description or "alpha"))
            has_mask = not {flags.all_valid, flags.alpha} & set(masks) and list(masks) != [flags.nodata]
            mask = None if not has_mask else 1 if flags.per_dataset in masks else index
            packing = Packing(sentinels(nodata, missing), scale, offset)
            stored = np.dtype("complex64" if dtype == "complex_int16" else dtype)
            bands.append(Band(file, index, description, stored, block, packing, is_alpha, mask))
        return Tile(Georeference.of(dataset), tuple(bands), is_our_output=MARKER in dataset.tags())


def arrange(files: Sequence[Tile]) -> list[Tile]:
    """Join the files that are bands of one grid, and give each tile its corner."""
    grids: dict[tuple[int, ...], list[Tile]] = {}
    # Measured against the usual grid, so that an error names the odd file even if it comes first.
    looks = [(file.place.crs and file.place.crs.to_wkt(), *file.place.transform[:2]) for file in files]
    usual = files[looks.index(Counter(looks).most_common(1)[0][0])]
    for file in files:
        corner = _corner(file, usual)
        grids.setdefault((*corner, file.place.height, file.place.width), []).append(replace(file, corner=corner))
    tiles = []
    for group in grids.values():
        # Files that each hold the same several bands are scenes of one place, such as two dates.
        scenes = len(group[0].data_bands) > 1 and len({frozenset(file.names()) for file in group}) == 1
        tiles += group if scenes else [replace(group[0], bands=tuple(band for file in group for band in file.bands))]
    _check_alike(tiles)
    return tiles


def _corner(file: Tile, usual: Tile) -> tuple[int, int]:
    own, other = file.place, usual.place
    if own.crs != other.crs:
        raise _disagreement(file, usual, f"its CRS is {_crs_name(own.crs)}, not {_crs_name(other.crs)}")
    if own.transform == other.transform:
        return 0, 0
    # From this file's pixels to the other's.
    t = rasterio.Affine(*np.linalg.solve(*(np.reshape(p.transform[:9], (3, 3)) for p in (other, own))).flat[:6])
    if max(abs(t.a - 1), abs(t.d)) * own.width > TOLERANCE or max(abs(t.e - 1), abs(t.b)) * own.height > TOLERANCE:
        sizes = (f"{place.transform.a:.10g} by {-place.transform.e:.10g}" for place in (own, other))
        raise _disagreement(file, usual, "its pixels are {}, not {}".format(*sizes))
    if max(abs(t.c - round(t.c)), abs(t.f - round(t.f))) > TOLERANCE:
        raise _disagreement(file, usual, f"it is shifted by {t.c:.6g} columns and {t.f:.6g} rows")
    return round(t.f), round(t.c)


def _check_alike(tiles: Sequence[Tile]) -> None:
    usual = max(tiles, key=lambda tile: len(tile.files))
    for tile in tiles:
        if len(tile.files) < len(usual.files) and len(tile.data_bands) < len(usual.data_bands):
            raise _disagreement(tile, usual, _extents(tile, usual))
    if len(usual.files) == len(usual.data_bands):
        # Tiles may share a margin. Single bands that mostly coincide were meant as bands of one grid.
        starts, stops = bounds(tiles)
        areas = (stops - starts).prod(axis=1)
        for n, tile in enumerate(tiles):
            shared = (np.minimum(stops[:n], stops[n]) - np.maximum(starts[:n], starts[n])).clip(0).prod(axis=1)
            if (same := np.flatnonzero(2 * shared > np.minimum(areas[:n], areas[n]))).size:
                raise _disagreement(tile, tiles[same[0]], _extents(tile, tiles[same[0]]))


def bounds(tiles: Sequence[Tile]) -> tuple[np.ndarray, np.ndarray]:
    """Each tile's first row and column, and those past its last, from the corner of the box around them all."""
    starts = np.array([tile.corner for tile in tiles])
    starts -= starts.min(axis=0)
    return starts, starts + [(tile.place.height, tile.place.width) for tile in tiles]


def _extents(tile: Tile, other: Tile) -> str:
    rows, columns = np.subtract(tile.corner, other.corner)
    if rows or columns:
        return f"it is shifted by {columns} columns and {rows} rows"
    return f"it has {tile.place.height} by {tile.place.width} pixels, not {other.place.height} by {other.place.width}"


def _crs_name(crs: Any) -> str:
    return "absent" if not crs else ":".join(crs.to_authority() or ()) or listed([crs.to_proj4()])


def _disagreement(file: Tile, other: Tile, how: str) -> InputError:
    return InputError(
        f"{file.location.name} is not on the grid of {other.location.name}: {how}. "
        "Leave it out, or resample it to that grid, as with gdalwarp."
    )
