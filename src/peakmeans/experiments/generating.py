"""Storing synthetic rows. The engine runs it as a pass over partitions that draw their rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job
from peakmeans.engine.visit import Visit
from peakmeans.errors import InputError
from peakmeans.features.limits import MAX_PARTITIONS
from peakmeans.outputs.labels import SUFFIXES
from peakmeans.outputs.ownership import GENERATED_KEY
from peakmeans.outputs.staging import check_target, staged
from peakmeans.outputs.writing_tasks import WritingTasks
from peakmeans.sources.base import Partition, Region, Rows, Source, working_dtype
from peakmeans.sources.layout import spans
from peakmeans.sources.options import Selection
from peakmeans.sources.storage.location import Location

if TYPE_CHECKING:
    from peakmeans.experiments.synthetic import Mixture

#: Named as an identifier, so that a fit carries it to the output rather than clustering on it.
CLASS_NAME = "class_id"
MAX_CHUNK_BYTES = 2**30

#: Stores one chunk, given its number, its rows, and their values and classes.
Store = Callable[[int, slice, NDArray, NDArray | None], None]


@dataclass(frozen=True)
class Generated:
    """What `generate` made."""

    path: str
    format: str
    n_rows: int
    #: The true centres.
    centers: NDArray


def write_mixture(
    mixture: Mixture,
    path: str | os.PathLike[str],
    n_rows: int,
    chunk_rows: int,
    classes: bool,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> Generated:
    target = check_target(path, overwrite=overwrite, storage_options=storage_options)
    format = next((name for name, ends in SUFFIXES.items() if target.basename.lower().endswith(ends)), None)
    if format is None:
        raise InputError(f"Cannot tell the format of {target.name}. End the name in .zarr or .parquet.")
    if n_rows > chunk_rows * MAX_PARTITIONS:
        raise InputError(f"That takes over {MAX_PARTITIONS:,} chunks. Raise chunk_rows, or ask for fewer rows.")
    if chunk_rows * len(mixture.names) * mixture.dtype.itemsize > MAX_CHUNK_BYTES:
        raise InputError(f"A chunk of {chunk_rows:,} rows is past the limit of 1 GB. Lower chunk_rows.")
    source = _Drawn(mixture, n_rows, chunk_rows, target.name)
    with staged(target, "generated data", overwrite=overwrite) as stage:
        with stage.writing():
            store: Store = partial(_store_parquet, stage, mixture.names)
            if format == "zarr":
                store = partial(_store_zarr, *_create_zarr(stage, mixture, n_rows, chunk_rows, classes))
        with WritingTasks(stage) as tasks:
            Dataset(source, cache=0).reduce(_Generate(mixture, store, classes, tasks, stage))
        if format == "parquet":
            with stage.writing():
                stage.fs.pipe_file((stage / "_SUCCESS").path, b"")
    return Generated(target.name, format, n_rows, mixture.centers)


@dataclass(frozen=True)
class _Span(Partition):
    mixture: Mixture
    region: Region

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        yield Rows(self.mixture.rows(self.region[0].start, self.region[0].stop)[0])


class _Drawn(Source):
    def __init__(self, mixture: Mixture, n_rows: int, chunk_rows: int, name: str) -> None:
        lengths = tuple(min(chunk_rows, n_rows - start) for start in range(0, n_rows, chunk_rows))
        self.name, self.grid = name, (lengths,)
        self.selection, self.dtype = Selection(len(mixture.names)), working_dtype(mixture.dtype)
        self.partitions = [_Span(mixture, (rows,)) for rows in spans(lengths)]


class _Generate(Job[None]):
    name = "generate"
    #: Drawing and compressing a value takes as long as this many of a kernel's operations.
    cost = 200

    def __init__(self, mixture: Mixture, store: Store, classes: bool, tasks: WritingTasks, stage: Location) -> None:
        self.mixture, self.store, self.classes, self.tasks, self.stage = mixture, store, classes, tasks, stage

    def visit(self, visit: Visit) -> None:
        [rows] = visit.partition.region
        values, classes = self.mixture.rows(rows.start, rows.stop)
        with self.tasks.signed_in(str(visit.number)), self.stage.writing():
            self.store(visit.number, rows, values, classes if self.classes else None)

    def merge(self, left: None, right: None) -> None:
        return None


def _create_zarr(stage: Location, mixture: Mixture, n_rows: int, chunk_rows: int, classes: bool) -> tuple[Any, Any]:
    """A plain array; or, with classes, a group that holds it beside them."""
    import zarr

    from peakmeans.sources.storage.zarr_location import store_at

    store, d = store_at(stage, read_only=False), len(mixture.names)
    values = zarr.create_array(
        store, name="values" if classes else None, shape=(n_rows, d), chunks=(chunk_rows, d), dtype=mixture.dtype
    )
    if not classes:
        values.attrs[GENERATED_KEY] = 1
        return values, None
    zarr.open_group(store, mode="r+").attrs[GENERATED_KEY] = 1
    return values, zarr.create_array(store, name=CLASS_NAME, shape=(n_rows,), chunks=(chunk_rows,), dtype="int32")


def _store_zarr(
    stored_values: Any, stored_classes: Any, number: int, rows: slice, values: NDArray, classes: NDArray | None
) -> None:
    stored_values[rows] = values
    if classes is not None:
        stored_classes[rows] = classes


def _store_parquet(
    stage: Location, names: tuple[str, ...], number: int, rows: slice, values: NDArray, classes: NDArray | None
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = dict(zip(names, values.T, strict=True)) | ({} if classes is None else {CLASS_NAME: classes})
    with stage.fs.open((stage / f"part-{number:06}.parquet").path, "wb") as file:
        table = pa.table(columns, metadata={GENERATED_KEY: "1"})
        pq.write_table(table, file, use_dictionary=values.itemsize == 1 or [CLASS_NAME])
