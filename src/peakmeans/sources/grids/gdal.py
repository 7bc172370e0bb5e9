"""Opening a location with rasterio. Remote files go through fsspec, as those of other formats do."""

import contextlib
import io
import posixpath
import re
import threading
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from peakmeans.sources.extras import require
from peakmeans.sources.storage.location import Location, invisible

rasterio = require("rasterio", "geotiff", "GeoTIFF")
FileContainer: Any = require("rasterio.abc", "geotiff", "GeoTIFF").FileContainer

#: GDAL reads a file's header a few bytes at a time.
BUFFER_BYTES = 2**16
#: Files that GDAL looks for beside each image, at a request apiece, and that say nothing of its pixels or its place.
UNNEEDED = re.compile(r"(?i)(\.(aux|ovr|imd|pvl|txt|dim|rpc|pass|tab|msk\..*|mkw|mskw)|(?<!\.aux)\.xml)$")

# Neither Python's warning filters nor GDAL's table of openers may be changed by two threads at once.
_opening = threading.Lock()


def open_quietly(path: str, mode: str = "r", **settings: Any) -> Any:
    """`rasterio.open`, without its warning about an image that is no map."""
    with _opening, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, **settings)


@contextlib.contextmanager
def opened(
    location: Location, parts: Collection[Location] | None = None, placed: bool = True
) -> Iterator[tuple[Any, Storage]]:
    """The dataset. If its `parts` are known, no remote storage is asked for other files.

    Looking up the CRS is most of the cost of opening, so a file that need not be `placed` comes without one.
    """
    storage = Storage(location, parts)
    # Without a listing, GDAL asks for each file by name. A bucket may be huge, and a server may list nothing.
    settings = {} if location.is_local else {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
    settings |= {} if placed else {"GDAL_GEOREF_SOURCES": "PAM"}
    with location.reading(), rasterio.Env(**settings), first_cause():
        try:
            dataset = open_quietly(storage.path, opener=None if location.is_local else storage)
            try:
                yield dataset, storage
            finally:
                with _opening:
                    dataset.close()
        except rasterio.errors.RasterioIOError:
            if not storage.failure and not location.fs.exists(location.path):
                raise invisible(location.name) from None
            raise
        finally:
            # GDAL would go on without a mask or a world file that it failed to read.
            if storage.failure:
                raise storage.failure


@contextlib.contextmanager
def first_cause() -> Iterator[None]:
    """rasterio's own message may say only "See previous exception"."""
    try:
        yield
    except rasterio.errors.RasterioError as error:
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise OSError(str(cause)) from None


class Storage(FileContainer):
    """A file and those near it, for GDAL. No exception can pass through GDAL, so `failure` keeps it."""

    def __init__(self, location: Location, parts: Collection[Location] | None) -> None:
        self.location, self.failure = location, None
        # GDAL is shown no host, and no query, which may hold a token.
        path = location.path.partition("?")[0] if "http" in location.protocols else location.path
        start = path.index("/", path.index("://") + 3) if "://" in path else 0
        self._root, self.path = path[:start], path[start:]
        if parts is None and path != location.path:
            parts = [location]
        self._known = None if parts is None else {part.path for part in parts}
        self._sizes: dict[str, int | None] = {}

    def locate(self, path: str) -> Location:
        """One of the paths that GDAL uses."""
        if self.location.is_local:
            return self.location.at(posixpath.abspath(path))
        if path.startswith("/vsiriopener"):
            path = path.split("/", 2)[2]
        path = posixpath.normpath(path)
        return self.location if path == posixpath.normpath(self.path) else self.location.at(self._root + path)

    @contextlib.contextmanager
    def noting_failure(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.failure = self.failure or error  # type: ignore[assignment]

    def _size(self, path: str) -> int | None:
        # rasterio tries its opener on the name "test", which would be another bucket or host.
        if path.split("/")[0] != self.path.split("/")[0] or UNNEEDED.search(path):
            return None
        file = self.locate(path)
        if file.path not in self._sizes:
            self._sizes[file.path] = None
            with self.noting_failure():
                if file.fs.isfile(file.path) if self._known is None else file.path in self._known:
                    self._sizes[file.path] = file.fs.size(file.path) or 0
        return self._sizes[file.path]

    def open(self, path: str, mode: str = "rb", **_: Any) -> Any:
        if self.isfile(path):
            with self.noting_failure():
                return _Stream(self.locate(path).open(), self)
        raise FileNotFoundError(path)

    def isfile(self, path: str) -> bool:
        return self._size(path) is not None

    def size(self, path: str) -> int:
        return self._size(path) or 0

    def isdir(self, path: str) -> bool:
        return False

    def ls(self, path: str) -> list[str]:
        return []

    def mtime(self, path: str) -> int:
        return 0

    def rm(self, path: str) -> None:
        raise PermissionError(path)


class _Stream(io.BufferedReader):
    def __init__(self, file: Any, storage: Storage) -> None:
        super().__init__(file, BUFFER_BYTES)
        self._storage = storage

    def read(self, size: int | None = -1) -> bytes:
        with self._storage.noting_failure():
            return super().read(size)
        return b""
