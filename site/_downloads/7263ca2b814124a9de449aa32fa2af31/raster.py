"""Land-cover classes from a packed, chunked satellite scene with holes in it.

python examples/raster.py
"""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm

BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]
SPECTRA = {
    "water": [0.06, 0.05, 0.03, 0.02, 0.01, 0.01],
    "forest": [0.03, 0.06, 0.04, 0.35, 0.16, 0.07],
    "crops": [0.05, 0.10, 0.07, 0.50, 0.25, 0.13],
    "soil": [0.12, 0.16, 0.22, 0.28, 0.38, 0.32],
    "town": [0.18, 0.19, 0.20, 0.22, 0.24, 0.22],
}
FIELD = 16


def make_scene(path, side=192, chunk=80, times=2):
    """Store a synthetic (time, band, y, x) scene. Returns each pixel's true class, or -1 where it has a gap."""
    rng = np.random.default_rng(0)
    classes = rng.integers(len(SPECTRA), size=(times, side // FIELD, side // FIELD)).repeat(FIELD, 1).repeat(FIELD, 2)
    values = np.array(list(SPECTRA.values()), np.float32)[classes]
    values += 0.01 * rng.standard_normal(values.shape, np.float32)
    values[:, : side // 8, : side // 3] = np.nan
    values[rng.random(classes.shape) < 0.001, 2] = np.nan
    coords = {
        "time": np.datetime64("2024-05-01", "ns") + np.arange(times) * np.timedelta64(16, "D"),
        "y": 5_400_000.0 - 30 * np.arange(side),
        "x": 450_000.0 + 30 * np.arange(side),
    }
    scene = xr.Dataset(
        {
            "reflectance": (
                ("time", "band", "y", "x"),
                np.moveaxis(values, -1, 1),
                {"grid_mapping": "spatial_ref"},
            )
        },
        {**coords, "band": np.array(BANDS, object), "spatial_ref": ((), 0, {"crs_wkt": "EPSG:32631"})},
    )
    packing = {"dtype": "uint16", "scale_factor": 1e-4, "add_offset": -0.1, "_FillValue": 0}
    scene.to_zarr(path, encoding={"reflectance": {**packing, "chunks": (1, 1, chunk, chunk)}}, consolidated=False)
    return xr.DataArray(np.where(np.isnan(values).any(-1), -1, classes), coords)


def main(folder):
    truth = make_scene(folder / "scene.zarr")

    model = pm.FuzzyCMeans(n_clusters=5, random_state=0).fit(folder / "scene.zarr")
    model.write(folder / "scene.zarr", folder / "classes.zarr", memberships=True)

    classes = xr.open_zarr(folder / "classes.zarr")
    found = classes.label.sel(truth.coords)
    agreement = adjusted_rand_score(truth.values.ravel(), found.values.ravel())
    print(classes)
    print(f"{model.n_skipped_} pixels skipped; adjusted Rand index {agreement:.4f}")
    return agreement


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
