"""A dataset: a source's partitions, and the means to work on them."""

import copy
import math
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from peakmeans.engine.batch import JobSpec
from peakmeans.engine.block import Block, View
from peakmeans.engine.job import BlockFormat, Job, Statistic
from peakmeans.engine.session import Costs, Session, open_session
from peakmeans.errors import InputError
from peakmeans.sources.arrays.memory import ArraySource
from peakmeans.sources.arrays.sparse import SparseSource
from peakmeans.sources.base import Partition, Source
from peakmeans.sources.weights import with_weights
from peakmeans.sparse_rows import is_sparse


@dataclass(frozen=True, repr=False)
class Dataset:
    """Data opened for clustering, as `open_dataset` returns it.

    Attributes
    ----------
    source : Source
        What is read, with its `name`, `n_rows`, `n_features` and `feature_names`.
    cache : int or None
        Bytes of blocks that each process may keep between passes; None chooses from its memory.
    view : View or None
        The change of coordinates that a metric applies to each block.
    local : bool
        Stay in this process even when a cluster is active.
    opened_as : tuple or None
        The arguments of `open_dataset`, for opening it again with weights or a model's columns.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.open_dataset(X).source.n_rows
    4
    """

    source: Source
    cache: int | None = None
    view: View | None = None
    local: bool = False
    opened_as: tuple[Any, dict[str, Any]] | None = None
    _session: Session | None = None

    @classmethod
    def of(cls, values: NDArray, weights: NDArray | None = None) -> Dataset:
        """Rows that the client holds, such as the sample."""
        if is_sparse(values):
            source = SparseSource(values)
            return cls(source if weights is None else with_weights(source, weights), local=True)
        return cls(ArraySource(values, weights), local=True)

    def __repr__(self) -> str:
        source = self.source
        return f"<Dataset {source.name}: {source.n_rows:,} × {source.n_features}, {len(source.partitions)} partitions>"

    @contextmanager
    def session(self) -> Iterator[Dataset]:
        """The same dataset, with its cached blocks and per-block results kept from one pass to the next."""
        if self._session is not None:
            yield self
            return
        with open_session(self.source, self.source.partitions, self.cache, self.local) as session:
            yield replace(self, _session=session)

    @property
    def costs(self) -> Costs:
        """What the current session has cost so far."""
        assert self._session is not None
        return self._session.costs

    @property
    def passes(self) -> int:
        """The session's sweeps over the rows. A part of one counts as one."""
        return math.ceil(self.costs.passes - 1e-9)

    def through(self, view: View | None) -> Dataset:
        """The same rows and session, seen through a metric's view in place of the present one."""
        return replace(self, view=view)

    def subset(self, numbers: Iterable[int]) -> Dataset:
        """Only these partitions, for reductions. Their rows keep their positions in the whole source."""
        source = copy.copy(self.source)
        source.partitions = [self.source.partitions[number] for number in numbers]
        return Dataset(source, self.cache, self.view, self.local)

    def reduce[S](self, job: Job[S]) -> S:
        """Run a job over every partition and merge the results."""
        return self._reduce(job, self.source.partitions, self._session)

    def take(self, positions: Sequence[int] | NDArray) -> NDArray:
        """The usable rows at these positions, reading only the chunks that hold them."""
        wanted = [int(position) for position in positions]
        found = self._reduce(_RowsAt(np.array(wanted)), self.source.covering(wanted), None)
        return np.array([found[position] for position in wanted])

    def lazy(self, function: Callable[[NDArray], NDArray], dtype: DTypeLike, columns: int | None = None) -> Any:
        """A Dask array, shaped like the source, of `function(stored rows)`: a value or `columns` for each row."""
        return self.map_partitions(partial(_rows_of, function), dtype, columns)

    def map_partitions(self, function: Callable[..., NDArray], dtype: DTypeLike, columns: int | None = None) -> Any:
        """Like `lazy`, for `function(partition, *inputs)`, which gives the partition's results in its shape."""
        import dask.array
        from dask.task_spec import Task, TaskRef

        name, tail = f"peakmeans-rows-{uuid.uuid4().hex}", () if columns is None else (columns,)
        graph, check = dict(self.source.graph()), f"{name}-check"
        graph[check] = Task(check, partial(_check_unchanged, self.source, self.source.fingerprint()))
        cells = np.ndindex(*map(len, self.source.grid))
        for cell, partition in zip(cells, self.source.partitions, strict=True):
            key = (name, *cell, *(0 for _ in tail))
            graph[key] = Task(
                key, partial(_apply, function, partition), TaskRef(check), *map(TaskRef, partition.inputs)
            )
        chunks = (*self.source.grid, *((length,) for length in tail))
        return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype))

    def _reduce[S](self, job: Job[S], partitions: Sequence[Partition], session: Session | None) -> S:
        block_format = BlockFormat(self.source.shape, self.source.dtype, self.view, self.source.nonzeros is not None)
        spec = JobSpec(job, block_format, len(partitions))
        if session is not None:
            return session.reduce(spec)
        with open_session(self.source, partitions, 0, self.local) as single_use:
            return single_use.reduce(spec)


def _check_unchanged(source: Source, fingerprint: str) -> None:
    if source.fingerprint() != fingerprint:
        raise InputError(
            f"{source.name} has changed since this lazy result was defined. "
            "Call predict again to label the rows that it holds now."
        )


def _apply(function: Callable[..., NDArray], partition: Partition, _checked: None, *inputs: Any) -> NDArray:
    return function(partition, *inputs)


def _rows_of(function: Callable[[NDArray], NDArray], partition: Partition, *inputs: Any) -> NDArray:
    result = np.concatenate([function(rows.values) for rows in partition.read(*inputs)])
    return result.reshape(*(axis.stop - axis.start for axis in partition.region), *result.shape[1:])


class _RowsAt(Statistic[dict[int, NDArray]]):
    name = "fetch rows"

    def __init__(self, positions: NDArray) -> None:
        self.positions = positions

    def summarize(self, block: Block) -> dict[int, NDArray]:
        positions = block.positions()
        here = np.flatnonzero(np.isin(positions, self.positions))
        return dict(zip(positions[here].tolist(), block.values[here], strict=True))

    def merge(self, left: dict[int, NDArray], right: dict[int, NDArray]) -> dict[int, NDArray]:
        return left | right
