"""Labelling every row of a dataset straight to storage."""

from __future__ import annotations

import os
import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job
from peakmeans.engine.visit import Visit
from peakmeans.errors import InputError
from peakmeans.outputs.crew import Crew
from peakmeans.outputs.results import Labeller, Results
from peakmeans.outputs.staging import check_target, staged
from peakmeans.sources.base import Region, Rows, Source
from peakmeans.sources.formats import CSV_SUFFIXES, PARQUET_SUFFIXES
from peakmeans.sources.location import Location

SUFFIXES = {"zarr": (".zarr",), "parquet": PARQUET_SUFFIXES}
OTHER_SUFFIXES = (*CSV_SUFFIXES, ".npy", ".json", ".nc", ".tif", ".tiff", ".xlsx", ".zip")


@dataclass(frozen=True)
class Written:
    """What `write` made."""

    path: str
    format: str
    #: All rows, the skipped ones included.
    n_rows: int
    n_skipped: int
    #: The rows of each label, unweighted.
    cluster_sizes: NDArray


class Writer(Protocol):
    def write(self, number: int, region: Region, stream: Iterable[Rows]) -> NDArray:
        """Label and write one partition, with the same effect however often. Returns the labeller's counts."""

    def chores(self) -> Iterable[Callable[[], None]]:
        """Tasks to run once every partition is written."""

    def finish(self) -> None: ...


def write_labels(
    data: Dataset,
    label_rows: Callable[[NDArray], Results],
    path: str | os.PathLike,
    *,
    n_clusters: int,
    fields: tuple[str, ...],
    overwrite: bool = False,
    format: str | None = None,
    partition_by_label: bool = False,
    chunks: Any = None,
    shards: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write `fields`, which are "label" and any of "membership" and "distance", in one pass.

    `label_rows` takes rows as stored and returns those fields, with -1 or NaN for a skipped row.
    """
    source = data.source
    target = check_target(path, overwrite=overwrite, inputs=source.locations, storage_options=storage_options)
    format = _format(target, format, source, partition_by_label)
    if format == "zarr" and partition_by_label:
        raise InputError("partition_by_label needs a Parquet output.")
    if format == "parquet" and (chunks is not None or shards is not None):
        raise InputError("chunks and shards need a Zarr output.")
    labeller = Labeller(label_rows, fields, n_clusters, source.dtype)
    with staged(target, "labels", overwrite=overwrite) as stage:
        writer: Writer
        if format == "zarr":
            from peakmeans.outputs.zarr_labels import ZarrWriter

            writer = ZarrWriter(stage, source, labeller, chunks, shards)
        else:
            from peakmeans.outputs.parquet_labels import ParquetWriter

            writer = ParquetWriter(stage, source, labeller, partition_by_label)
        with Crew(stage) as crew:
            counts, processes = data.reduce(_Write(writer, crew, cost=8 + n_clusters))
            crew.run(writer.chores(), here=processes == {_this_process()})
        writer.finish()
    return Written(target.name, format, source.n_rows, int(counts[0]), counts[1:])


def _format(target: Location, given: str | None, source: Source, partition_by_label: bool) -> str:
    if given is not None:
        if given not in SUFFIXES:
            raise InputError(f"format must be 'zarr' or 'parquet', not {given!r}.")
        return given
    name = target.basename.lower()
    if name.endswith(OTHER_SUFFIXES):
        raise InputError(f"Labels cannot be written as {target.basename}. End the name in .zarr or .parquet.")
    usual = "parquet" if source.tabular or partition_by_label else "zarr"
    return next((format for format, suffixes in SUFFIXES.items() if name.endswith(suffixes)), usual)


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


class _Tally(NamedTuple):
    counts: NDArray
    processes: set[tuple[str, int]]


class _Write(Job[_Tally]):
    name = "write"

    def __init__(self, writer: Writer, crew: Crew, cost: float) -> None:
        self.writer, self.crew, self.cost = writer, crew, cost

    def visit(self, visit: Visit) -> _Tally:
        region = visit.partition.region
        with self.crew.signed_in(str(visit.number)):
            return _Tally(self.writer.write(visit.number, region, visit.rows(carried=True)), {_this_process()})

    def merge(self, left: _Tally, right: _Tally) -> _Tally:
        return _Tally(left.counts + right.counts, left.processes | right.processes)
