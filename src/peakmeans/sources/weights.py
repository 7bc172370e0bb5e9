"""Weights that come beside the data, as an array with one value for each row."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.dask_array import tasks_and_keys, with_known_chunks
from peakmeans.sources.base import Partition, Rows, Source
from peakmeans.sources.layout import extent
from peakmeans.sources.scheduler import compute


class WeightedPartition(Partition):
    """Its weights are `held`, or else they are its last input."""

    def __init__(self, inner: Partition, held: NDArray | None, key: Hashable = None) -> None:
        self.inner, self.held, self.region = inner, held, inner.region
        self.inputs = inner.inputs if held is not None else (*inner.inputs, key)

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        weights, shape = inputs[-1] if self.held is None else self.held, extent(self.region)
        weights, start = np.ravel(weights if weights.shape == shape else np.broadcast_to(weights, shape)), 0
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
        return [
            WeightedPartition(
                partition,
                weights[
                    tuple(axis if n > 1 else slice(1) for axis, n in zip(partition.region, weights.shape, strict=True))
                ],
            )
            for partition in partitions
        ]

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
    labelled = hasattr(weights, "dims") and source.coordinates and set(weights.dims) & set(source.coordinates.dims)
    if hasattr(weights, "dims"):
        weights = aligned(weights, source, "weights") if labelled else weights.data
    if hasattr(weights, "to_dask_array"):
        weights = weights.to_dask_array(lengths=True)
    elif hasattr(weights, "store_path"):
        import dask.array as da

        weights = da.from_array(weights, chunks=weights.chunks, name=False)
    if hasattr(weights, "rechunk") and not source.in_memory:
        weights = with_known_chunks(weights)
    else:
        weights = _as_floats(weights)
    if labelled or weights.ndim == 0:
        # Weights in memory stay small until a partition is read.
        shape = weights.shape or (1,) * len(source.shape)
        held = isinstance(weights, np.ndarray)
        return WeightedSource(source, weights.reshape(shape) if held else np.broadcast_to(weights, source.shape))
    if weights.shape not in (source.shape, (source.n_rows,)):
        raise InputError(f"sample_weight.shape == {weights.shape}, expected {source.shape}: one weight for each row.")
    return WeightedSource(source, weights.reshape(source.shape))


def aligned(array: Any, source: Source, what: str) -> Any:
    """A DataArray's values in the order of the source's coordinates, with length 1 along a dimension it lacks."""
    assert source.coordinates is not None
    dims, frame = source.coordinates.dims, source.coordinates.frame
    array = array.squeeze([dim for dim in array.dims if dim not in dims and array.sizes[dim] == 1])
    if others := [dim for dim in array.dims if dim not in dims]:
        raise InputError(f"The {what} have the dimension {others[0]!r}, and the rows of {source.name} only {dims}.")
    for dim, length in zip(dims, source.shape, strict=True):
        if dim in array.indexes and dim in frame.indexes and not array.indexes[dim].equals(frame.indexes[dim]):
            array = array.isel({dim: _places(array.indexes[dim], frame.indexes[dim], f"The {what}", repr(dim))})
        if array.sizes.get(dim, length) != length:
            raise InputError(
                f"The {what} have {array.sizes[dim]} values along {dim!r}, and {source.name} has {length}."
            )
    return array.expand_dims([dim for dim in dims if dim not in array.dims]).transpose(*dims).data


def by_index(weights: Any, frame: Any) -> Any:
    """A pandas Series in the order of a pandas or Dask frame's rows, if its index has all of their labels."""
    own: Any = getattr(weights, "index", None)
    wanted: Any = getattr(frame, "index", None)
    if not hasattr(own, "get_indexer"):
        return weights
    if hasattr(wanted, "compute"):
        [wanted] = compute(wanted)
    # Labels that repeat, as after concat, do not say which of as many weights is whose.
    if not hasattr(wanted, "get_indexer") or (len(own) == len(wanted) and not wanted.is_unique):
        return weights
    # An index that lacks some of the frame's labels, as after reset_index, only numbers the weights.
    if own.equals(wanted) or not own.is_unique or ((places := own.get_indexer(wanted)) < 0).any():
        return weights
    return weights.iloc[places]


def _places(own: Any, wanted: Any, what: str, dim: str) -> NDArray:
    """Where each wanted coordinate lies among `own`. One of the two may have been rounded to float32."""
    if not own.is_unique:
        raise InputError(f"{what} have a coordinate twice along {dim}, so they cannot be matched to the data.")
    if own.dtype.kind == wanted.dtype.kind == "f" and len(own) > 1:
        order = own.argsort()
        near = own[order].astype(np.float64)
        found = near.get_indexer(wanted.astype(np.float64), "nearest", tolerance=np.diff(near).min() / 20)
        places = np.where(found < 0, -1, order[found])
    else:
        places = own.get_indexer(wanted)
    if (places < 0).any():
        raise InputError(
            f"{what} have no value at {dim} = {wanted[places.argmin()]}. Give them the data's coordinates."
        )
    return places


def _as_floats(weights: Any) -> NDArray:
    """A masked array stays one."""
    if hasattr(weights, "rechunk") and hasattr(weights, "compute"):
        [weights] = compute(weights)
    try:
        return weights.astype(np.float64) if np.ma.isMaskedArray(weights) else np.asarray(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Weights must be numbers: {error}") from None
