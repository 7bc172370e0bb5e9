"""Labelling every row of a dataset straight to storage."""

import os
import socket
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import DataWarning
from peakmeans.outputs.formats import WRITERS, choose_format, given_options, load
from peakmeans.outputs.labeller import Counts, Labeller
from peakmeans.outputs.ownership import companion
from peakmeans.outputs.results import Labelled, Writer
from peakmeans.outputs.smoothing import Smoother, smoothing_radii
from peakmeans.outputs.staging import check_target, staged_with_companions
from peakmeans.outputs.writing_tasks import WritingTasks


@dataclass(frozen=True)
class Written:
    """What `write` made.

    Attributes
    ----------
    path : str
        Where the labels are.
    format : str
        Such as "zarr" or "parquet".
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


def write_labels(
    data: Dataset,
    labeller: Labeller,
    path: str | os.PathLike,
    *,
    overwrite: bool = False,
    format: str | None = None,
    smooth: int | None = 0,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Written:
    """Write the labeller's fields, the first of which is "label", in one pass. `options` are those of a format."""
    source, options = data.source, given_options(**options)
    target = check_target(path, overwrite=overwrite, inputs=source.locations, storage_options=storage_options)
    format = choose_format(source, format, options, target.basename)
    smoother = Smoother(labeller, radii) if (radii := smoothing_radii(source, smooth)) else None
    data = smoother.with_halos(data) if smoother else data
    with staged_with_companions(target, "labels", overwrite=overwrite) as (stage, scratch):
        parts = scratch / "results"
        parts.name = target.name
        writer: Writer = load(WRITERS[format].writer)(stage, parts, source, labeller, **options)
        for field in writer.companions:
            check_target(companion(target, field), "labels", overwrite=overwrite, inputs=source.locations)
        with WritingTasks(scratch) as tasks:
            counts, processes = data.reduce(_Write(writer, tasks, labeller, smoother))
            counts.check_some_labelled(source)
            tasks.run(writer.final_tasks(), here=processes == {_this_process()})
        writer.finish(source)
    if 2 * counts.n_outside > counts.sizes.sum():
        warnings.warn(
            f"{counts.n_outside:,} of the {source.n_rows:,} rows of {source.name} lie farther out than any training "
            "row did. Check that the features have the same units as in the fit.",
            DataWarning,
            stacklevel=3,
        )
    n_outside = None if labeller.model.schema.ranges is None else counts.n_outside
    return Written(target.name, format, source.n_rows, counts.n_skipped, counts.sizes, n_outside)


def _this_process() -> tuple[str, int]:
    return socket.gethostname(), os.getpid()


class _Tally(NamedTuple):
    counts: Counts
    processes: set[tuple[str, int]]


class _Write(Job[_Tally]):
    name = "write"

    def __init__(self, writer: Writer, tasks: WritingTasks, labeller: Labeller, smoother: Smoother | None) -> None:
        self.writer, self.tasks, self.labeller, self.smoother = writer, tasks, labeller, smoother
        self.cost = 8 + labeller.model.n_clusters

    def visit(self, visit: Visit) -> _Tally:
        counts = self.labeller.no_counts()
        with self.tasks.signed_in(str(visit.number)):
            self.writer.write(visit.number, visit.partition.region, self._labelled(visit, counts))
        return _Tally(counts, {_this_process()})

    def _labelled(self, visit: Visit, counts: Counts) -> Iterator[Labelled]:
        if self.smoother:
            return map(Labelled, self.smoother.results(visit.partition, *visit.inputs, counts=counts))
        pieces = self.labeller.bounded(visit.rows(carried=True))
        return (Labelled(self.labeller(rows.values, counts), rows.carried) for rows in pieces)

    def merge(self, left: _Tally, right: _Tally) -> _Tally:
        return _Tally(left.counts + right.counts, left.processes | right.processes)
