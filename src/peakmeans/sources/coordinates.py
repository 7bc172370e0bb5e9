"""The labelled axes of a raster, which its results keep."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

CLUSTER_DIM = "cluster"


@dataclass(frozen=True, repr=False)
class Coordinates:
    dims: tuple[str, ...]
    #: An xarray Dataset that holds only the coordinates along `dims`, and the CRS attributes.
    frame: Any
    #: The attributes that tie each variable to the CRS.
    attrs: dict[str, Any]

    def wrap(self, result: Any, name: str) -> Any:
        import xarray as xr

        dims = (*self.dims, CLUSTER_DIM)[: result.ndim]
        attrs = {**self.frame.attrs, **self.attrs}
        if name == "label":
            # rioxarray reads this. With _FillValue, xarray would load saved labels as floats.
            attrs["nodata"] = -1
        array = xr.DataArray(result, dims=dims, coords=self.frame.coords, name=name, attrs=attrs)
        if result.ndim > len(self.dims):
            return array.assign_coords({CLUSTER_DIM: range(result.shape[-1])})
        return array
