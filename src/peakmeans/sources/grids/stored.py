"""Variables in storage. xarray says what their numbers mean, and the partitions read them without it."""

import contextlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.sources.arrays.decoding import Decoder, check_real, declared_packing
from peakmeans.sources.arrays.layers import Layer, LayeredSource, Stored
from peakmeans.sources.base import Source
from peakmeans.sources.grids.plan import plan_raster
from peakmeans.sources.lazy import lazy_rows
from peakmeans.sources.options import Options
from peakmeans.sources.scheduler import compute
from peakmeans.sources.storage.location import Location
from peakmeans.sources.weights import with_weights


def outline(shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    """Stands for an array's values, and takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def with_dates(dataset: Any) -> Any:
    """Times as dates. Those that xarray cannot decode, such as "months since", stay numbers."""
    from xarray import SerializationWarning
    from xarray.coders import CFDatetimeCoder

    for name, variable in list(dataset.variables.items()):
        if "since" in str(variable.attrs.get("units")):
            # xarray remarks on calendars and early years, which do not bear on the clusters.
            quietly = warnings.catch_warnings(action="ignore", category=SerializationWarning)
            with contextlib.suppress(ValueError, OverflowError, ImportError), quietly:
                dates = CFDatetimeCoder().decode(variable.to_base_variable(), name)
                dataset = (
                    dataset.assign_coords({name: dates}) if name in dataset.coords else dataset.assign({name: dates})
                )
    return dataset


def raster_source(
    dataset: Any, stored: Mapping[str, Stored], location: Location, options: Options, most_bytes: int | None = None
) -> Source:
    """`dataset` has the coordinates, and the shapes and attributes of the `stored` variables.

    `most_bytes` is as for `LayeredSource`.
    """
    plan = plan_raster(location.name, dataset, options)
    row_dims = plan.coordinates.dims

    def layer(name: str, decoder: Decoder) -> Layer:
        own = decoder.row_axes(dataset[name].dims)
        return Layer(stored[name], decoder, None if own == row_dims else tuple(map(row_dims.index, own)))

    def single(name: str) -> Decoder:
        check_real(dataset[name].dtype, f"{name!r} in {location.name}")
        return Decoder(None, 1, np.dtype(np.float64), None, declared_packing(dataset[name].attrs, None))

    def beside(name: str) -> Any:
        if name in dataset.coords or not dataset[name].ndim:
            with location.reading():
                return dataset[name].compute()
        values = lazy_rows(LayeredSource(location, [Layer(stored[name], single(name))]))
        return dataset[name].copy(data=values[..., 0])

    layers, name = [layer(*pair) for pair in plan.decoders.items()], options.weights
    is_layer = name in dataset.data_vars and dataset[name].ndim == len(row_dims)
    source = plan.describe(
        LayeredSource(location, layers, layer(name, single(name)) if name and is_layer else None, most_bytes)
    )
    if options.mask is not None and options.mask in dataset.variables:
        source.named_mask = beside(options.mask)
    if name is None or is_layer:
        return source
    # Weights that lack a dimension, such as the area at each latitude, are read once and broadcast.
    return with_weights(source, *compute(beside(name), here=True))
