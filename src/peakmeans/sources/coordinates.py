"""The labelled axes of a raster, which its results keep."""

from dataclasses import dataclass
from typing import Any

from peakmeans.errors import InputError

CLUSTER_DIM = "cluster"
RANK_DIM = "rank"


def last_dim(field: str) -> str:
    """Of a result that has several values for each row."""
    return RANK_DIM if field.startswith("nearest_") else CLUSTER_DIM


def taken_dimension(dim: str) -> InputError:
    return InputError(f"The data has a dimension called {dim!r}, a name that these results need. Rename it.")


@dataclass(frozen=True, repr=False)
class Coordinates:
    dims: tuple[str, ...]
    #: An xarray Dataset that holds only the coordinates along `dims`, and the CRS attributes.
    frame: Any
    #: The attributes that tie each variable to the CRS.
    attrs: dict[str, Any]

    def wrap(self, result: Any, name: str) -> Any:
        import xarray as xr

        dims = (*self.dims, last_dim(name))[: result.ndim]
        attrs = {**self.frame.attrs, **self.attrs}
        if name.endswith("label"):
            # rioxarray reads this. With _FillValue, xarray would load saved labels as floats.
            attrs["nodata"] = -1
        frame = self.frame
        if result.ndim > len(self.dims):
            if dims[-1] in self.dims:
                raise taken_dimension(dims[-1])
            frame = frame.rename({dims[-1]: f"input_{dims[-1]}"}) if dims[-1] in frame.coords else frame
        array = xr.DataArray(result, dims=dims, coords=frame.coords, name=name, attrs=attrs)
        if result.ndim > len(self.dims):
            return array.assign_coords({dims[-1]: range(result.shape[-1])})
        return array
