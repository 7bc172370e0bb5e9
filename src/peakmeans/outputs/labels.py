"""Labelling every row of a dataset straight to storage."""

from __future__ import annotations

import os
import socket
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import DataWarning, InputError
from peakmeans.outputs.labeller import Counts, Labeller
from peakmeans.outputs.staging import check_target, staged
from peakmeans.outputs.writing_tasks import WritingTasks
from peakmeans.sources.base import Region, Rows, Source
from peakmeans.sources.formats import CSV_SUFFIXES, PARQUET_SUFFIXES
from peakmeans.sources.storage.location import Location

SUFFIXES = {"zarr": (".zarr",), "parquet": PARQUET_SUFFIXES}
OTHER_SUFFIXES = (*CSV_SUFFIXES, ".npy", ".json", ".nc", ".tif", ".tiff", ".xlsx", ".zip")


@dataclass(frozen=True)
class Written:
    """What `write` made.

    Attributes
    ----------
    path : str
        Where the labels are.
    format : str
        Either "zarr" or "parquet".
    n_rows : int
        All rows, the skipped ones included.
    n_skipped : int
        Rows that got the label -1.
    cluster_sizes : ndarray of shape (n_clusters,)
        The rows of each label, unweighted.
    n_outside : int or None
        Rows with a feature below or above all of its training values. None if the model file has no ranges.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> model.write([[1.0, 1.0], [7.0, 1.0], [50.0, 1.0]], "labels.parquet").n_outside
    1
    """

    path: str
    format: str
    n_rows: int
    n_skipped: int
    cluster_sizes: NDArray
    n_outside: int | None


class Writer(Protocol):
    def write(self, number: int, region: Region, stream: Iterable[Rows]) -> Counts:
        """Label and write one partition, with the same effect however often. Returns the labeller's counts."""

    def final_tasks(self) -> Iterable[Callable[[], None]]:
        """Tasks to run once every partition is written."""

    def finish(self) -> None: ...


def write_labels(
    data: Dataset,
    labeller: Labeller,
    path: str | os.PathLike,
    *,
    overwrite: bool = False,
    format: str | None = None,
    partition_by_label: bool = False,
    chunks: Any = None,
    shards: Any = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Written:
    """Write the labeller's fields, the first of which is "label", in one pass."""
    source = data.source
    target = check_target(path, overwrite=overwrite, inputs=source.locations, storage_options=storage_options)
    format = _format(target, format, source, partition_by_label)
    if format == "zarr" and partition_by_label:
        raise InputError("partition_by_label needs a Parquet output.")
    if format == "parquet" and (chunks is not None or shards is not None):
        raise InputError("chunks and shards need a Zarr output.")
    with staged(target, "labels", overwrite=overwrite) as stage:
        writer: Writer
        if format == "zarr":
            from peakmeans.outputs.zarr_labels import ZarrWriter

            writer = ZarrWriter(stage, source, labeller, chunks, shards)
        else:
            from peakmeans.outputs.parquet_labels import ParquetWriter

            writer = ParquetWriter(stage, source, labeller, partition_by_label)
        with WritingTasks(stage) as tasks:
            counts, processes = data.reduce(_Write(writer, tasks, cost=8 + labeller.model.n_clusters))
            counts.check_some_labelled(source)
            tasks.run(writer.final_tasks(), here=processes == {_this_process()})
        writer.finish()
    if 2 * counts.n_outside > counts.sizes.sum():
        warnings.warn(
            f"{counts.n_outside:,} of the {source.n_rows:,} rows of {source.name} lie farther out than any training "
            "row did. Check that the features have the same units as in the fit.",
            DataWarning,
            stacklevel=3,
        )
    n_outside = None if labeller.model.schema.ranges is None else counts.n_outside
    return Written(target.name, format, source.n_rows, counts.n_skipped, counts.sizes, n_outside)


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
    counts: Counts
    processes: set[tuple[str, int]]


class _Write(Job[_Tally]):
    name = "write"

    def __init__(self, writer: Writer, tasks: WritingTasks, cost: float) -> None:
        self.writer, self.tasks, self.cost = writer, tasks, cost

    def visit(self, visit: Visit) -> _Tally:
        region = visit.partition.region
        with self.tasks.signed_in(str(visit.number)):
            return _Tally(self.writer.write(visit.number, region, visit.rows(carried=True)), {_this_process()})

    def merge(self, left: _Tally, right: _Tally) -> _Tally:
        return _Tally(left.counts + right.counts, left.processes | right.processes)
