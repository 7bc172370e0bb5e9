"""From a GeoTIFF to a map of labels, beside rasterio with scikit-learn; and a scene far larger than its workers.

python benchmarks/geotiff.py make scene.tif && python benchmarks/geotiff.py race scene.tif
python benchmarks/geotiff.py make-large large.tif && python benchmarks/geotiff.py large large.tif
"""

import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

import peakmeans as pm
from peakmeans.sources.scheduler import thread_count

K, BANDS = 8, 5
PLACE = {"crs": "EPSG:32631", "transform": rasterio.Affine(10, 0, 500_000, 0, -10, 4_000_000)}


def make(path, height=4000, width=4400, **creation):
    """Patches of twelve kinds of cover, with noise."""
    rng = np.random.default_rng(41)
    covers = rng.uniform(800, 6000, (BANDS, 12)).astype(np.uint16)
    noise = rng.normal(1500, 300, (BANDS, 512, width + 1000)).astype(np.uint16)
    settings = {"dtype": "uint16", "nodata": 0, "tiled": True, "blockxsize": 512, "blockysize": 512}
    with rasterio.open(path, "w", "GTiff", width, height, BANDS, **settings, **PLACE, **creation) as file:
        for top in range(0, height, 512):
            patches = covers[:, rng.integers(12, size=(32, width // 16))].repeat(16, 2).repeat(16, 1)
            values = (patches + noise[:, :, (shift := rng.integers(1000)) : shift + width])[:, : height - top]
            file.write(values, window=Window(0, top, width, values.shape[1]))


def best_of(n, call):
    seconds = []
    for _ in range(n):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def race(path):
    from sklearn.cluster import KMeans

    out = Path(path).with_name("map.tif")

    def read(**settings):
        with rasterio.open(path, **settings) as file:
            return file.read(), file.profile

    def theirs():
        values, profile = read()
        model = KMeans(K, random_state=0).fit(values.reshape(BANDS, -1).T.astype(np.float32, order="C"))
        with rasterio.open(
            out.with_name("their-map.tif"), "w", **profile | {"count": 1, "dtype": "uint8", "nodata": 255}
        ) as file:
            file.write(model.labels_.reshape(1, *values.shape[1:]).astype(np.uint8))
        return model

    def ours():
        model = pm.KMeans(K, random_state=0).fit(path)
        model.write(path, out, overwrite=True)
        return model

    def read_blocks():
        def some(first):
            with rasterio.open(path) as file:
                for _, window in list(file.block_windows())[first :: thread_count()]:
                    file.read(window=window)

        with ThreadPoolExecutor(thread_count()) as pool:
            list(pool.map(some, range(thread_count())))

    (first, _), (fast, model), (slow, peer) = best_of(1, ours), best_of(2, ours), best_of(1, theirs)
    print(f"peakmeans {fast:.2f} s ({first:.2f} s at first), scikit-learn {slow:.2f} s: {slow / fast:.1f} times")
    one_pass, score = best_of(3, lambda: model.score(path))
    floors = [best_of(3, call)[0] for call in (read, lambda: read(num_threads=thread_count()), read_blocks)]
    print(f"a pass {one_pass:.2f} s; rasterio on one thread, on GDAL's threads and on Python's:", np.round(floors, 2))
    print(f"a pass is {one_pass / min(floors):.2f} times the quickest read")
    rows = read()[0].reshape(BANDS, -1).T
    objective = sum(
        ((rows[n : n + 2**20] - peer.cluster_centers_[peer.labels_[n : n + 2**20]]) ** 2).sum(dtype=np.float64)
        for n in range(0, len(rows), 2**20)
    )
    print(f"our objective is {-score / objective:.4f} times theirs")


def large(path):
    from distributed import Client, LocalCluster

    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024

    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        workers = client.run(peak).keys()
        seconds, model = best_of(1, lambda: pm.KMeans(K, random_state=0).fit(path))
        print(f"fit of {Path(path).stat().st_size / 1e9:.1f} GB: {seconds:.0f} s", flush=True)
        seconds, written = best_of(1, lambda: model.write(path, Path(path).with_name("large-map.tif"), overwrite=True))
        peaks = client.run(peak)
        print(
            f"write of {written.n_rows:,} labels: {seconds:.0f} s; no worker was restarted: {peaks.keys() == workers}"
        )
        print(f"peak MiB: workers {list(peaks.values())}, client {peak()}")


if __name__ == "__main__":
    jobs = {
        "make": lambda path: make(path, compress="deflate"),
        "make-large": lambda path: make(path, 32_000, 32_000, bigtiff="yes"),
        "race": race,
        "large": large,
    }
    jobs[sys.argv[1]](sys.argv[2])
