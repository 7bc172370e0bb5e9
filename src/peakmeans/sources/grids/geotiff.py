"""GeoTIFF, COG and VRT files, in partitions made of whole blocks."""

import itertools
import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import check_real
from peakmeans.sources.base import Grid, Partition, Region, Rows, Source, rows_per_partition
from peakmeans.sources.grids.gdal import opened, rasterio
from peakmeans.sources.grids.georeference import FileCoordinates, grid_frame
from peakmeans.sources.grids.tiles import Band, Tile, arrange, bounds, differing_words, read_header, tile_names
from peakmeans.sources.layout import check_partitions, chunked_grid, piece_rows, pieces, regions, regular, spans
from peakmeans.sources.options import Options, Selection, listed
from peakmeans.sources.storage.files import Files

BAND_DIM = "band"


def open_geotiff(files: Files, options: Options) -> Source:
    name = files.given.name
    options.refuse(f"{name}, which has only bands", "keep", "variable", "weights", "separator", "header")
    if options.feature_dim not in (None, BAND_DIM, 0, "0", ()):
        options.refuse(f"{name}, whose features are its bands", "feature_dim")
    with ThreadPoolExecutor(1 if files.given.is_local else 8) as pool:
        headers = list(pool.map(lambda file: read_header(file, options.nodata), files.each()))
    # A map that was written among its bands must not become one of them.
    named = files.named
    tiles = arrange([one for one in headers if not one.is_our_output or one.location.path in named] or headers)
    options = options.expecting(options.remembered.names if options.remembered else None)
    names, bands = _features(tiles, options)
    if options.feature_dim == () and len(names) > 1:
        raise InputError(f"{name} has {len(names)} bands, not one value to a cell. Choose one with `columns`.")
    return GeoTiffSource(name, tiles, names, bands)


def _features(tiles: Sequence[Tile], options: Options) -> tuple[list[str], list[list[Band]]]:
    """The features' names, and each tile's bands in their order."""
    first, known = tiles[0], options.remembered
    wanted = options.columns or options.expected
    if wanted is None and known and known.labels and known.naming == "positions":
        # The model was fitted to some columns of an array, which are counted from 0.
        wanted = [int(column) + 1 for column in options.columns_of(len(first.data_bands)) or ()]
    asked = [str(band) for band in wanted or first.names()]
    bands = [_find_bands(tile, asked) for tile in tiles]
    for tile in tiles if not wanted else ():
        if len(tile.data_bands) != len(asked):
            raise InputError(
                f"{tile.location.name} has {len(tile.data_bands)} bands, and {first.location.name} has {len(asked)}. "
                "Choose those that they share with `columns`."
            )
    if len(set(bands[0])) < len(asked):
        raise InputError(f"`columns` names a band of {first.location.name} twice: {listed(asked)}.")
    for band in itertools.chain(*bands):
        check_real(band.dtype, band.file.location.name)
    own = dict(zip(first.data_bands, first.names(), strict=True))
    return [own.get(band, name) if options.columns else name for band, name in zip(bands[0], asked, strict=True)], bands


def _find_bands(tile: Tile, names: Sequence[str]) -> list[Band]:
    """By description, by file name, by the part of that which tells the files apart, or by number."""
    data, file_names = tile.data_bands, tile.file_names()
    if len(data) == len(names) == 1 and not names[0].isdecimal() and not data[0].description:
        return data
    known = {str(number): band for number, band in enumerate(tile.bands if len(tile.files) == 1 else data, 1)}
    short = dict(zip(differing_words(file_names), data, strict=True)) if len(tile.files) > 1 else {}
    descriptions = [band.description for band in tile.bands]
    described = {str(b.description): b for b in tile.bands if b.description and descriptions.count(b.description) == 1}
    # Files called 1, 2 and 4 have no band 3, though there is a third of them.
    known = ({} if any(map(str.isdecimal, short)) else known) | short
    known |= dict(zip(file_names, data, strict=True)) | described
    if all(name in known for name in names):
        return [known[name] for name in names]
    # Another scene's files begin or end differently, but tell their bands apart by the same words.
    if all(word in short for word in differing_words(names)):
        return [short[word] for word in differing_words(names)]
    raise InputError(
        f"{tile.location.name} {'with the files on its grid ' * (len(tile.files) > 1)}has no band "
        f"{next(name for name in names if name not in known)!r}, only {listed(tile.names())}. "
        "Choose the bands, in order, with `columns`."
    )


class GeoTiffPartition(Partition):
    def __init__(
        self, region: Region, window: Region, bands: Sequence[Band], alphas: Sequence[Band], dtype: np.dtype
    ) -> None:
        #: `window` is the same pixels as `region`, within their files.
        self.region, self.window, self.bands, self.alphas, self.dtype = region, window, bands, alphas, dtype

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        stored, hidden = self._fetch()
        for piece in pieces(self.n_rows, piece_rows(len(self.bands), self.dtype, converted=True)):
            parts = [stored[band][piece] for band in self.bands]
            if not any(map(_needs_unpacking, self.bands, parts, strict=True)) and not any(hidden.values()):
                # The engine widens rows while it transposes them, which saves a copy.
                yield Rows(np.stack(parts).T)
                continue
            values = np.empty((len(self.bands), piece.stop - piece.start), self.dtype)
            for band, part, out in zip(self.bands, parts, values, strict=True):
                band.packing.unpack(part, out)
                for mask in hidden[band]:
                    np.copyto(out, np.nan, where=mask[piece])
            yield Rows(values.T)

    def _fetch(self) -> tuple[dict[Band, NDArray], dict[Band, list[NDArray]]]:
        """Each band's pixels as stored, and the masks of those that are not to be used."""
        stored: dict[Band, NDArray] = {}
        hidden: dict[Band, list[NDArray]] = {}
        window = rasterio.windows.Window.from_slices(*self.window)
        for file in dict.fromkeys(band.file for band in self.bands):
            bands, alphas = ([band for band in some if band.file is file] for some in (self.bands, self.alphas))
            # Closing the file frees the blocks that GDAL has cached, so memory does not grow.
            with opened(file.location, None if file.is_virtual else file.parts, placed=file.is_virtual) as (dataset, _):
                for dtype in {band.dtype for band in bands + alphas}:
                    alike = [band for band in bands + alphas if band.dtype == dtype]
                    block = dataset.read([band.index for band in alike], window=window)
                    stored.update(zip(alike, block.reshape(len(alike), -1), strict=True))
                masks = {n: [dataset.read_masks(n, window=window).ravel() == 0] for n in {b.mask for b in bands} if n}
            clear = [stored[alpha] == 0 for alpha in alphas]
            hidden |= {band: clear + masks.get(band.mask or 0, []) for band in bands}
        return stored, hidden


def _needs_unpacking(band: Band, stored: NDArray) -> bool:
    if stored.dtype.kind == "f" or (band.packing.scale, band.packing.offset) != (1, 0):
        return True
    return any((stored == sentinel).any() for sentinel in band.packing.missing)


class GeoTiffSource(Source):
    """Tiles that fill a rectangle are one image. Any others follow each other as rows."""

    def __init__(self, name: str, tiles: Sequence[Tile], names: Sequence[str], bands: Sequence[list[Band]]) -> None:
        self.name, self._tiles, self._bands = name, tiles, bands
        self.locations = tuple(part for tile in tiles for file in tile.files for part in file.parts)
        self.dtype = np.result_type(*{band.packing.dtype(band.dtype) for own in bands for band in own})
        first = tiles[0]
        self.selection = Selection(len(names), "names", tuple(names), 3, 0, len(first.data_bands), feature_dim=BAND_DIM)
        unused = (name for name, band in zip(first.names(), first.data_bands, strict=True) if band not in bands[0])
        self.ignored_names = (*unused, *(band.description or "alpha" for band in self._alphas(0)))
        starts, stops = bounds(tiles)
        sizes = (stops - starts).prod(axis=1)
        self._target = rows_per_partition(int(sizes.sum()), len(names), self.dtype)
        check_partitions(int(sizes.sum()) // max(2 * self._target, math.prod(self._block(0))))
        if is_image := _fill_their_box(starts, stops):
            self._cut_image(starts, stops)
            corner = tiles[int(starts.sum(axis=1).argmin())]
            place = replace(corner.place, height=self.shape[0], width=self.shape[1])
        else:
            self._cut_rows()
            place, starts = first.place, (sizes.cumsum() - sizes)[:, None]
        files = zip(tile_names(tiles), (t.place for t in tiles), map(tuple, starts.tolist()), strict=True)
        self.coordinates = FileCoordinates(
            ("y", "x") if is_image else ("pixel",),
            grid_frame(place, axes=is_image).drop_attrs(deep=False),
            {"grid_mapping": "spatial_ref"},
            tiles=tuple(files),
        )

    def _alphas(self, tile: int) -> list[Band]:
        """One that was asked for as a feature hides nothing."""
        return [band for band in self._tiles[tile].bands if band.is_alpha and band not in self._bands[tile]]

    def _block(self, tile: int) -> tuple[int, int]:
        """Where the bands' blocks differ, the largest are the ones that are dearest to read twice."""
        place, (height, width) = self._tiles[tile].place, max((b.block for b in self._bands[tile]), key=math.prod)
        return min(height, place.height), min(width, place.width)

    def _partition(self, region: Region, window: Region, tile: int) -> Partition:
        return GeoTiffPartition(region, window, self._bands[tile], self._alphas(tile), self.dtype)

    def _cut_image(self, starts: NDArray, stops: NDArray) -> None:
        edges = [np.unique([starts[:, axis], stops[:, axis]]) for axis in (0, 1)]
        self.grid = self._image_grid([np.diff(own).tolist() for own in edges])
        owners = np.empty([len(own) - 1 for own in edges], int)
        for tile, ends in enumerate(zip(starts, stops, strict=True)):
            owners[tuple(slice(*own.searchsorted(pair)) for own, *pair in zip(edges, *ends, strict=True))] = tile
        self.partitions = []
        for region in regions(self.grid):
            tile = owners[
                tuple(own.searchsorted(axis.start, "right") - 1 for own, axis in zip(edges, region, strict=True))
            ]
            corner = starts[tile].tolist()
            window = tuple(slice(axis.start - by, axis.stop - by) for axis, by in zip(region, corner, strict=True))
            self.partitions.append(self._partition(region, window, tile))

    def _image_grid(self, between_edges: Sequence[Sequence[int]]) -> Grid:
        """No cell crosses the edge of a tile."""
        height, width = self._block(0)
        if len(self._tiles) == 1:
            blocks = regular(between_edges[0][0], height), regular(between_edges[1][0], width)
            return chunked_grid(blocks, self.n_features, self.dtype)
        width = min(max(between_edges[1]), width * max(1, self._target // (height * width)))
        height *= max(1, self._target // (height * width))
        return tuple(
            tuple(part for length in lengths for part in regular(length, step))
            for lengths, step in zip(between_edges, (height, width), strict=True)
        )

    def _cut_rows(self) -> None:
        windows = []
        for number, tile in enumerate(self._tiles):
            height, width = self._block(number)[0], tile.place.width
            lines = regular(tile.place.height, height * max(1, self._target // (height * width)))
            windows += [((span, slice(0, width)), number) for span in spans(lines)]
        self.grid = (tuple((y.stop - y.start) * x.stop for (y, x), _ in windows),)
        self.partitions = [self._partition(cell, *own) for cell, own in zip(regions(self.grid), windows, strict=True)]


def _fill_their_box(starts: NDArray, stops: NDArray) -> bool:
    """Whether the tiles leave no gap, and do not overlap."""
    if (stops - starts).prod(axis=1).sum() != stops.max(axis=0).prod():
        return False
    return not any(((starts[:n] < stops[n]) & (stops[:n] > starts[n])).all(axis=1).any() for n in range(len(starts)))
