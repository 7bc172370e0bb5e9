"""The metadata and coordinates of a Zarr output."""

import contextlib
import json
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr
from zarr.errors import UnstableSpecificationWarning, ZarrUserWarning

from peakmeans.outputs.labeller import LABELS, Labeller
from peakmeans.outputs.ownership import ARRAY_LIST
from peakmeans.outputs.results import (
    FORMAT_KEY,
    FORMAT_VERSION,
    output_coordinates,
    output_names,
    plain_dtype,
    reserved_names,
)
from peakmeans.outputs.zarr_units import Shape
from peakmeans.sources.base import Source
from peakmeans.sources.coordinates import last_dim
from peakmeans.sources.storage.location import Location
from peakmeans.sources.storage.zarr_location import store_at


def create_arrays(
    stage: Location,
    source: Source,
    labeller: Labeller,
    dims: tuple[str, ...],
    chunks: Shape,
    shards: Shape | None,
) -> dict[str, zarr.Array]:
    """Empty arrays: the labeller's fields, and then the carried columns."""
    with stage.writing(), _known_warnings():
        store, attrs = store_at(stage, read_only=False), {}
        if source.coordinates:
            attrs = _write_coordinates(store, source, labeller)
        group = zarr.open_group(store, mode="a", zarr_format=3)
        group.attrs[FORMAT_KEY] = FORMAT_VERSION

        def create(name: str, dtype: Any, tail: Shape = (), **settings: Any) -> zarr.Array:
            return group.create_array(
                name,
                shape=source.shape + tail,
                dtype=dtype,
                chunks=chunks + tail,
                shards=shards and shards + tail,
                dimension_names=dims + (last_dim(name),) * len(tail),
                **settings,
            )

        arrays = {}
        for field in labeller.fields:
            # Not _FillValue, for which xarray would turn the labels into floats.
            fill, own = (-1, {"nodata": -1}) if field in LABELS else (np.nan, {})
            arrays[field] = create(field, *labeller.layout(field), fill_value=fill, attributes={**attrs, **own})
        for dim, length in labeller.last_dims.items():
            group.create_array(dim, data=np.arange(length), dimension_names=[dim])
        carried = list(source.carried_schema or ())
        # Zarr takes a slash for a group, and reserves names that begin with two underscores.
        safe = (field.name.replace("/", "_").replace("\\", "_").strip("_.") or "_" for field in carried)
        for name, field in zip(output_names(safe, [*reserved_names(labeller), "zarr.json"]), carried, strict=True):
            arrays[name] = create(name, plain_dtype(field, "Zarr"))
        stage.fs.pipe_file((stage / ARRAY_LIST).path, json.dumps(sorted(group.array_keys())).encode())
    return arrays


def consolidate(stage: Location) -> None:
    with _known_warnings():
        zarr.consolidate_metadata(store_at(stage, read_only=False))


def _write_coordinates(store: Any, source: Source, labeller: Labeller) -> dict[str, Any]:
    """Returns the attributes that tie a variable to them."""
    from xarray.backends.zarr import encode_zarr_attr_value

    frame, attrs = output_coordinates(source, labeller)
    frame.to_zarr(store, mode="w", zarr_format=3, consolidated=False)
    return {name: encode_zarr_attr_value(value) for name, value in attrs.items()}


@contextlib.contextmanager
def _known_warnings() -> Iterator[None]:
    """Zarr warns about consolidated metadata and fixed-width text, both of which xarray expects."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata", ZarrUserWarning)
        warnings.simplefilter("ignore", UnstableSpecificationWarning)
        yield
