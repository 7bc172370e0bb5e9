import dask
import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.outputs.labeller import Labeller

X = np.random.default_rng(0).normal(size=(300, 3))
X[7] = np.nan
IMAGE = xr.DataArray(
    X.reshape(20, 15, 3), dims=["y", "x", "band"], coords={"y": np.arange(20.0)[::-1], "x": np.arange(15.0)}
)


@pytest.fixture(scope="module")
def model():
    return pm.KMeans(6, random_state=0).fit(X)


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize(
    "settings", [{}, {"metric": "cosine"}, {"metric": "mahalanobis"}, {"missing": "partial"}, {"prepare": "auto"}]
)
def test_it_is_the_start_of_the_sorted_distances(estimator, settings):
    rows = X.copy()
    rows[::9, 1] = np.nan
    model = estimator(6, random_state=0, **settings).fit(X if "metric" in settings else rows)
    labels, distances = model.nearest(rows, 4)
    every = model.transform(rows)
    assert_allclose(distances, np.sort(every)[:, :4])
    assert_array_equal(labels, np.where(np.isnan(distances), -1, np.argsort(every)[:, :4]))
    assert_array_equal(labels[:, 0], model.predict(rows))
    assert labels.dtype == np.int32 and labels[7].tolist() == [-1] * 4


def test_a_model_with_its_own_labels_and_distances(model, monkeypatch):
    class Stretched(type(model.model_)):
        def labels(self, values):
            return np.zeros(len(values), np.int32)

        def results(self, values, wanted):
            found = super().results(values, wanted)
            return found | {"distances": self.centers.distances(values) * np.arange(1, 7)}

    monkeypatch.setattr("peakmeans.methods.model.STRIP_DISTANCES", 50)
    labeller = Labeller(Stretched(model.model_.schema, model.cluster_centers_), X.dtype).with_nearest(3, "n")
    found, every = labeller(X[8:]), model.transform(X[8:]) * np.arange(1, 7)
    assert not found["label"].any()
    assert_array_equal(found["nearest_label"], np.argsort(every)[:, :3])
    assert_array_equal(found["nearest_distance"], np.sort(every)[:, :3])


def test_sparse_rows():
    rows = sparse.random(200, 400, density=0.02, format="csr", random_state=0)
    model = pm.KMeans(7, random_state=0).fit(rows)
    squares = naive.squared_distances(rows.toarray(), model.cluster_centers_)
    labels, distances = model.nearest(rows, 3)
    assert_allclose(distances**2, np.sort(squares)[:, :3], atol=1e-12)
    assert_array_equal(labels[:, 0], model.predict(rows))


def test_lazy_results_share_one_reading(model):
    reads = []
    rows = da.from_array(X, chunks=(100, 3)).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])
    lazy = model.nearest(rows, 2)
    reads.clear()
    found = dask.compute(*lazy)
    assert len(reads) == 3 and [part.dtype for part in found] == [part.dtype for part in lazy]
    np.testing.assert_equal(found, model.nearest(X, 2))


def test_a_raster_keeps_its_coordinates():
    model = pm.KMeans(3, random_state=0).fit(IMAGE)
    labels, distances = model.nearest(IMAGE.assign_coords(rank=5), 3)
    assert labels.dims == distances.dims == ("y", "x", "rank") and labels.input_rank == 5
    assert_array_equal(labels.sel(rank=0), model.predict(IMAGE))
    with pytest.raises(InputError, match="dimension called 'rank'"):
        model.nearest(IMAGE.rename(y="rank"), 2)


def from_csv(path, field):
    return pd.read_csv(path).filter(regex=rf"^{field}_\d$").to_numpy()


READERS = {
    "zarr": lambda path, field: xr.open_zarr(path)[field].transpose("row", "rank"),
    "nc": lambda path, field: xr.load_dataset(path, mask_and_scale=False)[field].transpose("row", "rank"),
    "parquet": lambda path, field: np.stack(pd.read_parquet(path)[field]),
    "csv": from_csv,
}


@pytest.mark.parametrize("n", [1, 6])
@pytest.mark.parametrize("suffix", READERS)
def test_each_format_holds_them(tmp_path, model, suffix, n):
    frame, path = pd.DataFrame(X).assign(rank="mine", nearest_label="mine"), tmp_path / f"out.{suffix}"
    data = pm.open_dataset(frame, keep=["rank", "nearest_label"])
    for overwrite in (False, True):
        written = model.write(data, path, nearest=n, memberships=True, distances=True, overwrite=overwrite)
    assert_array_equal(written.cluster_sizes, model.cluster_sizes_)
    for field, expected in zip(("nearest_label", "nearest_distance"), model.nearest(X, n), strict=True):
        assert_allclose(READERS[suffix](path, field), expected)


def test_geotiff_has_a_band_for_each_and_smoothing_leaves_them(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    model = pm.KMeans(5, random_state=0).fit(IMAGE)
    model.write(IMAGE, tmp_path / "map.tif", nearest=3, distances=True, smooth=1)
    for field, expected in zip(("nearest_label", "nearest_distance"), model.nearest(IMAGE, 3), strict=True):
        with rasterio.open(tmp_path / f"map_{field}.tif") as file:
            found = np.moveaxis(file.read(masked=True).astype(float).filled(np.nan), 0, -1)
        assert_array_equal(found, expected.where(expected >= 0))
    model.write(IMAGE, tmp_path / "map.tif", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["map.tif"]


@pytest.mark.parametrize("n", [0, -1, 7, 2.0, "2", True])
def test_an_unsuitable_number_is_refused(tmp_path, model, n):
    with pytest.raises(InputError, match="from 1 to 6"):
        model.nearest(X, n)
    with pytest.raises(InputError, match="`nearest` counts"):
        model.write(X, tmp_path / "out.zarr", nearest=n)
    assert not list(tmp_path.iterdir())
