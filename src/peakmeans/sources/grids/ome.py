"""The metadata of OME-Zarr images, versions 0.4 and 0.5."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.sources.grids.stored import outline


def pyramid_levels(attrs: Mapping[str, Any]) -> list[str]:
    """The paths of an image's arrays, from full resolution down. Any other group has none."""
    try:
        image = attrs.get("ome", attrs)["multiscales"][0]
        return [level["path"] for level in image["datasets"]] if "axes" in image else []
    except LookupError, TypeError:
        return []


def outline_of_image(
    name: str, attrs: Mapping[str, Any], level: str, shape: tuple[int, ...], dtype: np.dtype
) -> tuple[Any, str | None]:
    """A Dataset with the level as "image", on its axes in physical units; and the axis of channels, if any."""
    import xarray as xr

    ome = attrs.get("ome", attrs)
    image = ome["multiscales"][0]
    try:
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image["axes"]]
        own = image["datasets"][pyramid_levels(attrs).index(level)]
        steps = [*own.get("coordinateTransformations", ()), *image.get("coordinateTransformations", ())]
        coords: dict[str, Any] = {}
        channels = None
        for number, (axis, length) in enumerate(zip(axes, shape, strict=True)):
            if axis.get("type", "channel" if axis["name"] == "c" else None) == "channel":
                channels = axis["name"]
                labels = [channel.get("label") for channel in ome.get("omero", {}).get("channels", ())]
                if len(labels) == length and all(labels):
                    coords[channels] = labels
                continue
            places = np.arange(length, dtype=np.float64)
            for step in steps:
                places = places * step["scale"][number] if "scale" in step else places
                places = places + step["translation"][number] if "translation" in step else places
            coords[axis["name"]] = (axis["name"], places, {"units": axis["unit"]} if "unit" in axis else {})
        return xr.Dataset({"image": ([axis["name"] for axis in axes], outline(shape, dtype))}, coords), channels
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The OME-Zarr metadata of {name} does not describe its array {level!r}, of shape {shape}: {error!r}. "
            "Export the image again."
        ) from None
