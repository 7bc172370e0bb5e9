"""Results on their way into a file that only one process can write.

Workers leave their results in the staged folder, in boxes of bounded size, and the client copies them into the file.
"""

import contextlib
import os
import posixpath
import tempfile
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from peakmeans.errors import WriteError
from peakmeans.outputs.labeller import Labeller, Results
from peakmeans.outputs.results import Labelled, boxes, from_arrow, to_arrow
from peakmeans.sources.base import Region
from peakmeans.sources.layout import extent, overlap, within
from peakmeans.sources.storage.location import Location


class Spool:
    def __init__(self, folder: Location, labeller: Labeller) -> None:
        self.folder, self.labeller = folder, labeller

    def put(self, region: Region, stream: Iterable[Labelled]) -> None:
        """On a worker: keep a partition's results."""
        for box, rows in boxes(region, stream, self.labeller.most_rows):
            self.put_box(box, {name: v.reshape(extent(box) + v.shape[1:]) for name, v in rows.results.items()})

    def put_box(self, box: Region, results: Results) -> None:
        """Each field has the box's shape, with clusters last."""
        import pyarrow as pa

        table = to_arrow({name: values.reshape(-1, *values.shape[len(box) :]) for name, values in results.items()})
        fs = self.folder.fs
        with self.folder.writing():
            self.folder.make_folder()
            with fs.open(self._file(box).path, "wb") as file, pa.ipc.new_stream(file, table.schema) as out:
                out.write(table)

    @cached_property
    def boxes(self) -> list[Region]:
        """Those that were put, in C order of their corners. Ask only once all are there."""
        names = (posixpath.basename(path).split("_") for path in self.folder.listing())
        ends = sorted([tuple(map(int, axis.split("-"))) for axis in name] for name in names)
        return [tuple(slice(*axis) for axis in box) for box in ends]

    def read(self, window: Region, among: Iterable[Region] | None = None) -> Results:
        """Any window of the results: each field in its shape, with clusters last. `among` saves a search for boxes."""
        joined: Results = {}
        n_rows = 0
        for box in self._touching(window) if among is None else among:
            shared = overlap(box, window)
            n_rows += int(np.prod(extent(shared)))
            for name, values in self.read_box(box).items():
                if name not in joined:
                    joined[name] = np.empty(extent(window) + values.shape[len(box) :], values.dtype)
                joined[name][within(shared, window)] = values[within(shared, box)]
        if n_rows != np.prod(extent(window)):
            raise WriteError(f"Part of {self.folder.name} went missing while it was being written.")
        return joined

    def read_box(self, box: Region) -> Results:
        import pyarrow as pa

        file = self._file(box)
        with self.folder.writing():
            # Mapped, so that a small window of a large box reads little of it.
            content = pa.memory_map(file.path) if file.is_local else file.fs.cat_file(file.path)
            table = pa.ipc.open_stream(content).read_all()
        return {name: values.reshape(extent(box) + values.shape[1:]) for name, values in from_arrow(table).items()}

    def _file(self, box: Region) -> Location:
        return self.folder / "_".join(f"{axis.start}-{axis.stop}" for axis in box)

    def _touching(self, window: Region) -> list[Region]:
        starts, stops = self._ends
        found = ((starts < [axis.stop for axis in window]) & (stops > [axis.start for axis in window])).all(axis=1)
        return [self.boxes[index] for index in np.flatnonzero(found)]

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.moveaxis(np.array([[(axis.start, axis.stop) for axis in box] for box in self.boxes]), -1, 0)


@contextlib.contextmanager
def local_file(file: Location) -> Iterator[str]:
    """A path for a library that writes only to disks. For remote storage it is temporary, and uploaded at the end."""
    with file.writing():
        if file.is_local:
            os.makedirs(posixpath.dirname(file.path), exist_ok=True)
            yield file.path
            return
        with tempfile.TemporaryDirectory() as folder:
            yield (path := os.path.join(folder, "output"))
            file.fs.put_file(path, file.path)
