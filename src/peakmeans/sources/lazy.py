"""A source's rows as a Dask array, for the little that is read while data is being opened."""

import uuid
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.base import Partition, Source
from peakmeans.sources.layout import extent
from peakmeans.sparse_rows import is_sparse


def lazy_rows(source: Source) -> Any:
    """It has the source's shape and a last axis of features, with a block for each partition.

    Sparse rows stay sparse, so that a few can be taken from a block.
    """
    import dask.array
    from dask.task_spec import Task, TaskRef

    name, graph = f"peakmeans-values-{uuid.uuid4().hex}", dict(source.graph())
    for cell, partition in zip(np.ndindex(*map(len, source.grid)), source.partitions, strict=True):
        key = (name, *cell, 0)
        graph[key] = Task(key, partial(_read, partition, source.dtype), *map(TaskRef, partition.inputs))
    chunks = (*source.grid, (source.n_features,))
    return dask.array.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), source.dtype))


def _read(partition: Partition, dtype: np.dtype, *inputs: Any) -> NDArray:
    values = np.concatenate([rows.values for rows in partition.read(*inputs)], dtype=dtype)
    return values if is_sparse(values) else values.reshape(*extent(partition.region), values.shape[1])
