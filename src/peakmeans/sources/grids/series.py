"""Several files as one: each holds other variables, or a stretch of one dimension such as time."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import InputError
from peakmeans.sources.arrays.decoding import PACKING_ATTRIBUTES, Packing, declared_packing
from peakmeans.sources.arrays.layers import Stored, enclosing, within
from peakmeans.sources.base import Grid
from peakmeans.sources.grids.dimensions import is_time
from peakmeans.sources.grids.stored import outline
from peakmeans.sources.layout import spans


class Part(NamedTuple):
    """What a file holds, as `raster_source` takes it."""

    name: str
    dataset: Any
    stored: dict[str, Stored]


@dataclass(frozen=True, repr=False)
class Joined:
    """Arrays end to end along an axis, as one `layers.Stored`."""

    arrays: tuple[Stored, ...]
    axis: int
    spans: tuple[slice, ...]
    #: Where the files are packed differently, each is unpacked as it is read.
    packings: tuple[Packing, ...] | None
    dtype: np.dtype

    def chunks(self) -> Grid:
        grids = [array.chunks() for array in self.arrays]
        along = tuple(itertools.chain.from_iterable(grid[self.axis] for grid in grids))
        return (*grids[0][: self.axis], along, *grids[0][self.axis + 1 :])

    def fingerprint(self) -> str:
        return "".join(array.fingerprint() for array in self.arrays)

    def read(self, selection: tuple[Any, ...]) -> NDArray:
        if isinstance(selection[self.axis], list):
            return within(self.read(enclosing(selection)), selection)
        wanted, blocks = selection[self.axis], []
        for number, span in enumerate(self.spans):
            own = slice(max(wanted.start, span.start) - span.start, min(wanted.stop, span.stop) - span.start)
            if own.start < own.stop:
                blocks.append(
                    block := self.arrays[number].read((*selection[: self.axis], own, *selection[self.axis + 1 :]))
                )
                if self.packings is not None:
                    blocks[-1] = np.empty(block.shape, self.dtype)
                    self.packings[number].unpack(block, blocks[-1])
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, self.axis)


@dataclass(frozen=True, repr=False)
class Step:
    """An array with a new first axis of length 1."""

    array: Stored

    def chunks(self) -> Grid:
        return ((1,), *self.array.chunks())

    def fingerprint(self) -> str:
        return self.array.fingerprint()

    def read(self, selection: tuple[Any, ...]) -> NDArray:
        return self.array.read(selection[1:])[None]


def join(arrays: Sequence[Stored], outlines: Sequence[Any], axis: int, nodata: Any) -> tuple[Joined, NDArray, dict]:
    """The joined array, its outline and its attributes. `outlines` have the arrays' shapes, types and attributes."""
    packings = [declared_packing(one.attrs, nodata) for one in outlines]
    dtype, attrs = outlines[0].dtype, dict(outlines[0].attrs)
    alike = len(set(packings)) == len({one.dtype for one in outlines}) == 1
    if not alike:
        dtype = np.result_type(*(packing.dtype(one.dtype) for packing, one in zip(packings, outlines, strict=True)))
        attrs = {key: value for key, value in attrs.items() if key not in PACKING_ATTRIBUTES}
    places, shape = spans(one.shape[axis] for one in outlines), list(outlines[0].shape)
    shape[axis] = places[-1].stop
    joined = Joined(tuple(arrays), axis, tuple(places), None if alike else tuple(packings), dtype)
    return joined, outline(tuple(shape), dtype), attrs


def combined(parts: Sequence[Part], nodata: Any) -> Part:
    """Files of the same variables are joined in the order of their coordinate, and the others lie side by side."""
    series: dict[frozenset[str], list[Part]] = {}
    for part in parts:
        most = max((array.ndim for array in part.dataset.data_vars.values()), default=0)
        largest = frozenset(name for name, array in part.dataset.data_vars.items() if array.ndim == most)
        if other := next((names for names in series if names != largest and names & largest), None):
            raise InputError(
                f"{part.name} has the variables {sorted(largest)}, and {series[other][0].name} has {sorted(other)}. "
                "Give files that have the same ones, or none in common."
            )
        series.setdefault(largest, []).append(part)
    whole, *others = (_end_to_end(files, nodata) if files[1:] else files[0] for files in series.values())
    for part in others:
        _check_same_grid(whole, part, None)
        new = [name for name in part.dataset.data_vars if name not in whole.dataset.variables]
        dataset = whole.dataset.assign({name: part.dataset[name].variable for name in new})
        lacking = {name: part.dataset[name].variable for name in part.dataset.indexes if name not in dataset.coords}
        whole = Part(whole.name, dataset.assign_coords(lacking), part.stored | whole.stored)
    return whole


def _end_to_end(parts: list[Part], nodata: Any) -> Part:
    import xarray as xr

    dim = _joining_dim(parts[0], parts[1])
    if dim not in parts[0].dataset.dims:
        parts = [_as_step(part, dim) for part in parts]
    for part in parts[1:]:
        _check_same_grid(parts[0], part, dim)
    parts = _in_order(parts, dim)
    first = parts[0].dataset
    along = [name for name, variable in first.variables.items() if dim in variable.dims]
    along = [name for name in along if all(name in part.dataset.variables for part in parts)]
    dataset, stored = first.drop_dims(dim), dict(parts[0].stored)
    for name in along:
        variables = [part.dataset[name].variable for part in parts]
        if other := next((p for p, v in zip(parts, variables, strict=True) if v.dims != variables[0].dims), None):
            raise InputError(
                f"{name!r} is on other dimensions in {other.name} than in {parts[0].name}. Store it alike."
            )
        if name in first.coords:
            dataset = dataset.assign_coords({name: xr.Variable.concat(variables, dim)})
        elif variables[0].dtype.kind in "biuf":
            arrays = [part.stored[name] for part in parts]
            stored[name], values, attrs = join(arrays, variables, variables[0].dims.index(dim), nodata)
            dataset = dataset.assign({name: xr.Variable(variables[0].dims, values, attrs, variables[0].encoding)})
    return Part(parts[0].name, dataset, stored)


def _joining_dim(first: Part, second: Part) -> Any:
    """A dimension, or a scalar coordinate that becomes one."""
    one, other = first.dataset, second.dataset
    differing = [
        name for name in one.coords if name in other.coords and not one[name].variable.equals(other[name].variable)
    ]
    times = [dim for dim in one.dims if is_time(one, dim) or dim in one.encoding.get("unlimited_dims", ())]
    for candidates in (
        [dim for dim in times if dim not in one.coords or any(dim in one[name].dims for name in differing)],
        [name for name in differing if not one[name].ndim and is_time(one, name)],
        [name for name in differing if name in one.dims],
        [name for name in differing if not one[name].ndim],
    ):
        if candidates:
            return candidates[0]
    raise InputError(
        f"{second.name} has the same variables and coordinates as {first.name}, so nothing says how to join them. "
        "Join them with xarray.concat, and pass the result."
    )


def _as_step(part: Part, dim: str) -> Part:
    if dim not in part.dataset.coords:
        raise InputError(f"{part.name} has no {dim!r}, by which the other files are joined. Leave it out.")
    flat = [name for name, array in part.dataset.data_vars.items() if array.ndim]
    dataset = part.dataset[flat].expand_dims(dim).assign(part.dataset.drop_vars([*flat, dim]).data_vars)
    return Part(part.name, dataset, {name: Step(part.stored[name]) for name in flat})


def _in_order(parts: list[Part], dim: Any) -> list[Part]:
    parts = [part for part in parts if part.dataset.sizes[dim]] or parts[:1]
    indexes = [part.dataset.indexes.get(dim) for part in parts]
    # Some models restart a counter in each file, and keep the time in another coordinate.
    if any(index is None for index in indexes) or all(index.equals(indexes[0]) for index in indexes):
        return parts
    for part, index in zip(parts, indexes, strict=True):
        ours, theirs = (one.dataset[dim].attrs.get("units") for one in (part, parts[0]))
        if ours != theirs or getattr(index, "calendar", None) != getattr(indexes[0], "calendar", None):
            raise InputError(f"{dim!r} has other units or another calendar in {part.name} than in {parts[0].name}.")
    falling = len(indexes[0]) > 1 and indexes[0].is_monotonic_decreasing
    parts = sorted(parts, key=lambda part: part.dataset.indexes[dim][0], reverse=falling)
    for before, after in itertools.pairwise(parts):
        if len(shared := before.dataset.indexes[dim].intersection(after.dataset.indexes[dim])):
            raise InputError(f"{after.name} and {before.name} both have {dim} = {shared[0]}. Leave one of them out.")
    return parts


def _check_same_grid(first: Part, part: Part, joined: Any) -> None:
    one, other = first.dataset, part.dataset
    if joined is not None and joined not in other.dims:
        raise InputError(f"{part.name} has no {joined!r}, along which the other files are joined. Leave it out.")
    differing = [dim for dim, n in one.sizes.items() if dim != joined and other.sizes.get(dim, n) != n]
    differing += [
        name
        for name, coordinate in one.coords.items()
        if name in other.coords and coordinate.ndim and joined not in coordinate.dims
        if not coordinate.variable.equals(other[name].variable)
    ]
    if differing:
        raise InputError(
            f"{part.name} has other values of {differing[0]!r} than {first.name}. Give files on one grid, "
            "or combine them with xarray.open_mfdataset and pass the result."
        )
