"""xarray's DataArrays and Datasets, in memory or lazy."""

from dataclasses import replace
from typing import Any

import numpy as np

from peakmeans.sources.arrays.dask_array import DaskArraySource
from peakmeans.sources.arrays.decoding import Decoder
from peakmeans.sources.arrays.memory import ArraySource
from peakmeans.sources.base import Source
from peakmeans.sources.grids.plan import find_group, packing_of, plan_raster
from peakmeans.sources.internals.xarray import is_loaded
from peakmeans.sources.options import Options
from peakmeans.sources.storage.location import Location
from peakmeans.sources.weights import with_weights


def open_data_array(array: Any, options: Options) -> Source:
    options.refuse("a DataArray", "variable")
    name = "values" if array.name is None or array.name in array.coords else array.name
    source = open_dataset(array.to_dataset(name=name), replace(options, variable=name), "the DataArray")
    if array.name is None and source.feature_names == (name,):
        source.selection = replace(source.selection, naming="positions", labels=None)
    return source


def open_data_tree(tree: Any, options: Options) -> Source:
    """A node, with the coordinates that it inherits. `variable` may be a path to a variable or a node below it."""
    paths = {node.relative_to(tree): node for node in tree.subtree if node.data_vars}
    known = {*paths, *(f"{path}/{name}".removeprefix("./") for path, node in paths.items() for name in node.data_vars)}
    options = options.with_variable(lambda path: path.strip("/") in known)
    group, variable = find_group("the DataTree", list(paths), options.variable)
    source = open_dataset(paths[group].to_dataset(), replace(options, variable=variable), "the DataTree")
    source.selection = replace(source.selection, variable=options.variable or source.selection.variable)
    return source


def open_dataset(dataset: Any, options: Options, name: str = "the Dataset") -> Source:
    plan = plan_raster(name, dataset, options)
    arrays = [_lazy_if_stored(dataset[variable]) for variable in plan.decoders]
    decoders = list(plan.decoders.values())
    if len(arrays) == 1:
        values, decoder = arrays[0].data, decoders[0]
    else:
        dtype = np.result_type(*(decoder.dtype for decoder in decoders))
        bands = [_features_first(a, d, plan.coordinates.dims, dtype) for a, d in zip(arrays, decoders, strict=True)]
        # NumPy hands this to Dask if a band is lazy.
        values = np.concatenate(bands)
        decoder = Decoder(0, len(values), dtype)
    source = DaskArraySource(values, decoder) if hasattr(values, "rechunk") else ArraySource(values, None, decoder)
    source.name = name
    if not source.locations and isinstance(path := dataset.encoding.get("source"), str) and "://" not in path:
        source.locations += (Location(path),)
    plan.describe(source)
    if options.mask in dataset.variables:
        mask = _lazy_if_stored(dataset[options.mask])
        decoder = Decoder(None, 1, np.dtype(np.float64), None, packing_of(mask, None))
        source.named_mask = mask.copy(data=_unpacked(mask.data, decoder, decoder.dtype))
    return source if options.weights is None else with_weights(source, _lazy_if_stored(dataset[options.weights]))


def _lazy_if_stored(array: Any) -> Any:
    """`.data` would load an array that xarray opened without Dask."""
    if array.chunks is None and not is_loaded(array):
        preferred = array.encoding.get("preferred_chunks", {})
        return array.chunk({dim: preferred.get(dim, "auto") for dim in array.dims})
    return array


def _features_first(array: Any, decoder: Decoder, dims: tuple[str, ...], dtype: np.dtype) -> Any:
    along = [array.dims[axis] for axis in decoder.axes]
    values = _unpacked(array.transpose(*along, *dims).data, decoder, dtype)
    values = values.reshape(-1, *values.shape[len(along) :]) if along else values[None]
    return values if decoder.columns is None else values[list(decoder.columns)]


def _unpacked(band: Any, decoder: Decoder, dtype: np.dtype) -> Any:
    decode = replace(decoder, dtype=dtype, columns=None).decode
    if hasattr(band, "map_blocks"):
        return band.map_blocks(decode, meta=decode(np.empty((0,) * band.ndim, band.dtype)))
    return decode(band)
