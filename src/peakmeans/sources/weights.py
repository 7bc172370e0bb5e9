"""Weights that come beside the data, as an array with one value for each row."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.dask_array import tasks_and_keys, with_known_chunks
from peakmeans.sources.base import Partition, Rows, Source, WrappedSource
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
            yield self.apply(rows, weights[start:stop])
            start = stop

    def apply(self, rows: Rows, per_row: NDArray) -> Rows:
        return replace(rows, weights=per_row)


class WeightedSource(WrappedSource):
    def __init__(self, inner: Source, weights: Any, kind: type[WeightedPartition] = WeightedPartition) -> None:
        super().__init__(inner)
        self._kind = kind
        self._tasks: dict[Hashable, Any] = {}
        self._held = weights if isinstance(weights, np.ndarray) else None
        if self._held is not None:
            self.partitions = self._weigh(inner.partitions, self._held)
        else:
            self._tasks, keys = tasks_and_keys(weights.rechunk(inner.grid, method="tasks"))
            self.partitions = [
                kind(partition, None, key) for partition, key in zip(inner.partitions, keys, strict=True)
            ]

    def _weigh(self, partitions: Sequence[Partition], weights: NDArray) -> list[Partition]:
        return [
            self._kind(
                partition,
                weights[
                    tuple(axis if n > 1 else slice(1) for axis, n in zip(partition.region, weights.shape, strict=True))
                ],
            )
            for partition in partitions
        ]

    def graph(self) -> Mapping[Hashable, Any]:
        return {**self._inner.graph(), **self._tasks}

    def covering(self, positions: Sequence[int]) -> Sequence[Partition]:
        if self._held is None:
            return super().covering(positions)
        return self._weigh(self._inner.covering(positions), self._held)


def with_weights(source: Source, weights: Any) -> Source:
    """The same rows with these weights, in place of any that they had. The engine checks their values."""
    return WeightedSource(source, for_each_row(weights, source))


def for_each_row(values: Any, source: Source, what: str = "weights", dtype: Any = np.float64) -> Any:
    """A Dask array of the source's shape, or a NumPy array of `dtype` that broadcasts to it."""
    labelled = hasattr(values, "dims") and source.coordinates and set(values.dims) & set(source.coordinates.dims)
    if hasattr(values, "dims"):
        values = aligned(values, source, what) if labelled else values.data
    if hasattr(values, "to_dask_array"):
        values = values.to_dask_array(lengths=True)
    elif hasattr(values, "store_path"):
        import dask.array as da

        values = da.from_array(values, chunks=values.chunks, name=False)
    if hasattr(values, "rechunk") and not source.in_memory:
        values = with_known_chunks(values)
    else:
        values = _as_numbers(values, what, dtype)
    if labelled or values.ndim == 0:
        # Values in memory stay small until a partition is read.
        shape = values.shape or (1,) * len(source.shape)
        return values.reshape(shape) if isinstance(values, np.ndarray) else np.broadcast_to(values, source.shape)
    if values.shape not in (source.shape, (source.n_rows,)):
        name = "sample_weight" if what == "weights" else "mask"
        raise InputError(f"{name}.shape == {values.shape}, expected {source.shape}: one {what[:-1]} for each row.")
    return values.reshape(source.shape)


def aligned(array: Any, source: Source, what: str) -> Any:
    """A DataArray's values in the order of the source's coordinates, with length 1 along a dimension it lacks."""
    assert source.coordinates is not None
    dims, frame = source.coordinates.dims, source.coordinates.frame
    array = array.squeeze([dim for dim in array.dims if dim not in dims and array.sizes[dim] == 1])
    if others := [dim for dim in array.dims if dim not in dims]:
        raise InputError(f"The {what} have the dimension {others[0]!r}, and the rows of {source.name} only {dims}.")
    for dim, length in zip(dims, source.shape, strict=True):
        if dim in array.indexes and dim in frame.indexes and not array.indexes[dim].equals(frame.indexes[dim]):
            array = array.isel({dim: places_of(array.indexes[dim], frame.indexes[dim], f"The {what}", repr(dim))})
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


def places_of(own: Any, wanted: Any, what: str, dim: str) -> NDArray:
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


def _as_numbers(values: Any, what: str, dtype: Any) -> NDArray:
    """A masked array stays one."""
    if hasattr(values, "rechunk") and hasattr(values, "compute"):
        [values] = compute(values)
    try:
        return values.astype(dtype) if np.ma.isMaskedArray(values) else np.asarray(values, dtype)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what.capitalize()} must be numbers: {error}") from None
