"""A true or false for each cell of a grid, with the grid's coordinates, as text that a model file can hold."""

import base64
import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def encode(flags: Any) -> str:
    """`flags` is a DataArray. Coordinates that are objects, such as dates of a model calendar, become text."""
    coords = {f"along{flags.dims.index(dim)}": np.asarray(flags[dim]) for dim in flags.dims if dim in flags.coords}
    coords = {key: values.astype(str) if values.dtype.hasobject else values for key, values in coords.items()}
    parts: dict[str, Any] = {"dims": np.array(flags.dims, str), "shape": np.array(flags.shape, np.int64), **coords}
    np.savez_compressed(content := io.BytesIO(), bits=np.packbits(flags.values, axis=None), **parts)
    return base64.b64encode(content.getvalue()).decode()


def decode(text: str) -> Any:
    import xarray as xr

    with np.load(io.BytesIO(base64.b64decode(text))) as parts:
        dims, shape = parts["dims"].tolist(), parts["shape"].tolist()
        values = np.unpackbits(parts["bits"], count=math.prod(shape)).view(bool).reshape(shape)
        coords = {dim: parts[f"along{axis}"] for axis, dim in enumerate(dims) if f"along{axis}" in parts}
    return xr.DataArray(values, coords, dims)


def of_positions(shape: Sequence[int], chosen: Sequence[int] | None) -> str:
    """For cells that have no coordinates, of which those at these flat positions, or else all, are true."""
    import xarray as xr

    values = np.zeros(shape, bool)
    values.flat[slice(None) if chosen is None else list(chosen)] = True
    return encode(xr.DataArray(values))
