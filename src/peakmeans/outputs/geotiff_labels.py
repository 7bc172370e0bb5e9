"""Labels as a GeoTIFF with a colour table, and each other field in a GeoTIFF beside it. Tiles give a folder."""

import contextlib
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import ReadError, WriteError
from peakmeans.outputs.colors import cluster_colors
from peakmeans.outputs.labeller import Labeller, Results
from peakmeans.outputs.ownership import companion
from peakmeans.outputs.results import Labelled, Writer
from peakmeans.outputs.spool import Spool, local_file
from peakmeans.sources.base import Region, Source
from peakmeans.sources.grids.gdal import first_cause, open_quietly, opened, rasterio
from peakmeans.sources.grids.georeference import FileCoordinates, Georeference, georeference_of
from peakmeans.sources.grids.tiles import MARKER
from peakmeans.sources.layout import extent, regions, regular
from peakmeans.sources.scheduler import thread_count
from peakmeans.sources.storage.location import Location

BLOCK = 256
#: GDAL would keep a twentieth of the machine's memory in blocks that it has written.
CACHE_BYTES = 2**26
# At the usual level of 6, compressing a map takes longer than labelling it.
CREATION = {
    "driver": "GTiff",
    "tiled": True,
    "compress": "deflate",
    "zlevel": 1,
    "interleave": "band",
    "bigtiff": "if_safer",
}


def field_in(file: Location) -> str | None:
    """The field that a GeoTIFF of ours holds."""
    with file.fs.open(file.path, "rb", cache_type="none") as stream:
        if stream.read(2) not in (b"II", b"MM"):
            return None
    with contextlib.suppress(ReadError), opened(file, [file]) as (dataset, _):
        # GDAL's tools copy tags to whatever they make of a file, so the tag alone does not show that it is ours.
        tags = dataset.tags()
        return tags.get(MARKER) if tags.get(f"{MARKER}_FILE") == _signature(file.basename, dataset) else None
    return None


def _signature(name: str, dataset: Any) -> str:
    return f"{dataset.count} {dataset.height} {dataset.width} {name}"


class GeoTiffWriter(Writer):
    def __init__(self, stage: Location, scratch: Location, source: Source, labeller: Labeller) -> None:
        super().__init__(stage, scratch, source, labeller)
        self.spool = Spool(scratch, labeller)
        if len(_images(source)[0]) == 1:
            self.companions = labeller.fields[1:]

    def write(self, number: int, region: Region, stream: Iterable[Labelled]) -> None:
        self.spool.put(region, stream)

    def finish(self, source: Source) -> None:
        images, axes = _images(source)
        with rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_NUM_THREADS=thread_count(), ZLEVEL_OVERVIEW=1):
            for name, place, start in images:
                file = self.stage if len(images) == 1 else self.stage / f"{name}.tif"
                with contextlib.ExitStack() as stack:
                    maps = {
                        field: stack.enter_context(self._map(companion(file, field) if n else file, field, place))
                        for n, field in enumerate(self.labeller.fields)
                    }
                    for window, results in self._windows(place, start, axes):
                        for field, values in results.items():
                            maps[field].write(window, values)

    def _windows(
        self, place: Georeference, start: tuple[int, ...], axes: tuple[int, ...]
    ) -> Iterator[tuple[Region, Results]]:
        """An image in whole blocks, each field as (y, x, band)."""
        width = BLOCK * max(1, self.labeller.most_rows // BLOCK**2) if axes else place.width
        for window in regions((regular(place.height, BLOCK), regular(place.width, width))):
            if axes:
                box = [slice(0, 1)] * len(start)
                for axis, span in zip(axes, window, strict=True):
                    box[axis] = slice(start[axis] + span.start, start[axis] + span.stop)
            else:
                box = [slice(start[0] + window[0].start * width, start[0] + window[0].stop * width)]
            results = self.spool.read(tuple(box)).items()
            yield (
                window,
                {name: np.moveaxis(v, axes, range(len(axes))).reshape(*extent(window), -1) for name, v in results},
            )

    @contextlib.contextmanager
    def _map(self, file: Location, field: str, place: Georeference) -> Iterator[_Map]:
        dtype, tail = self.labeller.layout(field)
        k = self.labeller.model.n_clusters
        # A colour table needs unsigned labels, so -1 becomes the type's highest value.
        if dtype.kind == "i" and k < 2**16:
            dtype = np.min_scalar_type(k)
        is_float = dtype.kind == "f"
        nodata = np.nan if is_float else np.array(-1).astype(dtype).item()
        settings = {"count": math.prod(tail), "dtype": dtype, "nodata": nodata, "predictor": 3 if is_float else 1}
        with local_file(file) as path, first_cause():
            with open_quietly(
                path, "w", blockxsize=BLOCK, blockysize=BLOCK, **CREATION, **settings, **place.profile()
            ) as out:
                out.update_tags(**{MARKER: field, f"{MARKER}_FILE": _signature(file.basename, out)})
                out.descriptions = [f"{field} {n}" for n in range(out.count)] if tail else [field]
                if dtype.kind == "u" and not tail:
                    table = {
                        n: (*rgb, 255) for n, rgb in enumerate(np.rint(255 * cluster_colors(k)).astype(int).tolist())
                    }
                    out.write_colormap(1, table | {nodata: (0, 0, 0, 0)})
                yield (written := _Map(out))
                levels = max(1, math.ceil(math.log2(max(out.shape) / BLOCK)))
                resampling = rasterio.enums.Resampling["average" if is_float else "nearest"]
                out.build_overviews([2**level for level in range(1, levels + 1)], resampling)
            written.check(path, levels, file.name)


class _Map:
    """GDAL may only log a failure to write, as on a full disk, so what was written is read back."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.checksums: list[tuple[Any, int]] = []

    def write(self, region: Region, values: NDArray) -> None:
        bands = np.moveaxis(values, -1, 0).astype(self.dataset.dtypes[0], order="C")
        window = rasterio.windows.Window.from_slices(*region)
        self.dataset.write(bands, window=window)
        self.checksums.append((window, zlib.crc32(bands.data)))

    def check(self, path: str, levels: int, name: str) -> None:
        with contextlib.suppress(rasterio.errors.RasterioError), open_quietly(path) as file:
            whole = all(zlib.crc32(file.read(window=window)) == checksum for window, checksum in self.checksums)
            if whole and len(file.overviews(1)) == levels:
                with open_quietly(path, overview_level=levels - 1) as smallest:
                    smallest.read(smallest.count)
                    smallest.block_size(smallest.count, 0, 0)
                return
        raise WriteError(f"Cannot write {name}: it does not read back as it was written. Check the disk's free space.")


def _images(source: Source) -> tuple[Any, tuple[int, ...]]:
    """Like `FileCoordinates.tiles`, and the source's y and x axes: none, if tiles follow each other as rows."""
    if isinstance(source.coordinates, FileCoordinates):
        return source.coordinates.tiles, (0, 1) if len(source.shape) == 2 else ()
    place, axes = georeference_of(source)
    return [("", place, (0,) * len(source.shape))], axes
