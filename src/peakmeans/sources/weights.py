"""Weights that come beside the data, as an array with one value for each row."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.base import Partition, Rows, Source
from peakmeans.sources.dask_array import tasks_and_keys, with_known_chunks


class WeightedPartition(Partition):
    """Its weights are `held`, or else they are its last input."""

    def __init__(self, inner: Partition, held: NDArray | None, key: Hashable = None) -> None:
        self.inner, self.held, self.region = inner, held, inner.region
        self.inputs = inner.inputs if held is not None else (*inner.inputs, key)

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        weights = np.ravel(inputs[-1] if self.held is None else self.held)
        start = 0
        for rows in self.inner.read(*inputs[: len(self.inner.inputs)], carried=carried):
            stop = start + len(rows.values)
            yield replace(rows, weights=weights[start:stop])
            start = stop


class WeightedSource(Source):
    def __init__(self, inner: Source, weights: Any) -> None:
        for field in Source.__annotations__:
            setattr(self, field, getattr(inner, field))
        self._inner = inner
        self._tasks: dict[Hashable, Any] = {}
        self._held = weights if isinstance(weights, np.ndarray) else None
        if self._held is not None:
            self.partitions = self._weigh(inner.partitions, self._held)
        else:
            self._tasks, keys = tasks_and_keys(weights.rechunk(inner.grid, method="tasks"))
            self.partitions = [
                WeightedPartition(partition, None, key) for partition, key in zip(inner.partitions, keys, strict=True)
            ]

    @staticmethod
    def _weigh(partitions: Sequence[Partition], weights: NDArray) -> list[Partition]:
        return [WeightedPartition(partition, weights[partition.region]) for partition in partitions]

    def graph(self) -> Mapping[Hashable, Any]:
        return {**self._inner.graph(), **self._tasks}

    def fingerprint(self) -> str:
        return self._inner.fingerprint()

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        if self._held is None:
            return super().covering(positions)
        return self._weigh(self._inner.covering(positions), self._held)


def with_weights(source: Source, weights: Any) -> Source:
    """The same rows with these weights, in place of any that they had. The engine checks their values."""
    if hasattr(weights, "dims"):
        dims = source.coordinates.dims if source.coordinates else ()
        weights = (weights.transpose(*dims) if set(weights.dims) == set(dims) else weights).data
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    elif hasattr(weights, "store_path"):
        import dask.array as da

        weights = da.from_array(weights, chunks=weights.chunks, name=False)
    if hasattr(weights, "rechunk") and not source.in_memory:
        weights = with_known_chunks(weights)
    else:
        weights = _as_floats(weights)
        if weights.ndim == 0:
            weights = np.broadcast_to(weights, source.shape)
    if weights.shape not in (source.shape, (source.n_rows,)):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {source.shape}: one weight for each row.")
    return WeightedSource(source, weights.reshape(source.shape))


def _as_floats(weights: Any) -> NDArray:
    """A masked array stays one."""
    if hasattr(weights, "rechunk") and hasattr(weights, "compute"):
        weights = weights.compute()
    try:
        return weights.astype(np.float64) if np.ma.isMaskedArray(weights) else np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Weights must be numbers: {error}") from None
