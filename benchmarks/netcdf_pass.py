"""One pass over a compressed NetCDF cube, beside reading it with xarray.

python benchmarks/netcdf_pass.py FILE writes the cube if it is not there, and otherwise times it.
"""

import sys
import time
from pathlib import Path

import numpy as np
import xarray as xr

import peakmeans as pm

SHAPE, CHUNKS = (5, 4000, 4400), (1, 500, 550)


def write(path):
    rng = np.random.default_rng(1)
    cover = rng.integers(8, size=(SHAPE[1] // 40, SHAPE[2] // 40), dtype="u1").repeat(40, 0).repeat(40, 1)
    values = rng.integers(500, 9000, (SHAPE[0], 8), "u2")[:, cover] + rng.integers(200, size=SHAPE, dtype="u2")
    cube = xr.DataArray(values, dims=("band", "y", "x"), name="reflectance")
    cube.to_netcdf(path, encoding={"reflectance": {"zlib": True, "complevel": 1, "chunksizes": CHUNKS}})


def read(path, **options):
    with xr.open_dataset(path, **options) as cube:
        cube.load()


def main(path):
    model = pm.KMeans(8, random_state=0).fit(xr.open_dataset(path).reflectance[:, :400, :400].load())
    jobs = {
        "a pass (score)": lambda: model.score(path),
        "xarray, netcdf4": lambda: read(path, engine="netcdf4"),
        "xarray, h5netcdf": lambda: read(path, engine="h5netcdf"),
        "xarray on Dask's threads": lambda: read(path, chunks={}),
    }
    for name, job in jobs.items():
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            job()
            seconds.append(time.perf_counter() - start)
        print(f"{name}: {min(seconds):.2f} s")


if __name__ == "__main__":
    file = Path(sys.argv[1])
    main(file) if file.exists() else write(file)
