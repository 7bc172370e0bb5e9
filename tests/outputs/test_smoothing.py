import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.outputs import labeller, smoothing
from peakmeans.sources import base


def scene(**sizes):
    rng = np.random.default_rng(len(sizes))
    shape = tuple(sizes.values())
    values = rng.normal(size=(*shape, 3)) + 2 * rng.integers(3, size=(*shape, 1))
    values[rng.random(shape) < 0.05] = np.nan
    return xr.DataArray(values.astype(np.float32), dims=[*sizes, "band"])


def opened(array):
    return pm.open_dataset(array, feature_dim="band")


def window_sums(u, radii):
    sums = np.empty(u.shape)
    for cell in np.ndindex(u.shape[:-1]):
        window = tuple(slice(max(i - r, 0), i + r + 1) for i, r in zip(cell, radii, strict=True))
        sums[cell] = np.nansum(u[window].reshape(-1, u.shape[-1]), axis=0)
    return sums


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr(base, "SMALLEST_PARTITION_BYTES", 1)
    monkeypatch.setattr(base, "PREFERRED_PARTITIONS", 40)


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
@pytest.mark.parametrize(
    ("sizes", "radii"),
    [
        ({"y": 17, "x": 23}, (3, 3)),
        ({"z": 7, "y": 9, "x": 8}, (1, 1, 1)),
        ({"time": 3, "member": 2, "y": 6, "x": 7}, (0, 0, 2, 2)),
    ],
)
def test_memberships_match_a_loop_and_have_the_same_bits_under_any_chunking(monkeypatch, sizes, radii, metric):
    array, r = scene(**sizes), max(radii)
    model = pm.FuzzyCMeans(9, m=1.7, metric=metric, max_iter=3, tol=1, random_state=0).fit(opened(array))
    u = model.predict_proba(array).values
    expected = u * window_sums(u, radii) ** 2
    found = model.predict_proba(array, smooth=r).values
    assert_allclose(found, expected / expected.sum(-1, keepdims=True), atol=1e-6)
    assert_array_equal(model.predict(array, smooth=r), np.where(np.isnan(u[..., 0]), -1, found.argmax(-1)))
    monkeypatch.setattr(smoothing, "TILE_VALUES", 100)
    monkeypatch.setattr(labeller, "LARGEST_RESULT_BYTES", 200)
    for chunks in (2, 5, {"x": 1}, -1):
        assert_array_equal(model.predict_proba(array.chunk(chunks), smooth=r), found)


@pytest.mark.parametrize("name", ["out.zarr", "out.nc", "out.csv"])
def test_a_cluster_writes_the_same_smoothed_fields(tmp_path, cluster, name):
    array = scene(y=20, x=24)
    model = pm.FuzzyCMeans(3, random_state=0).fit(array)
    labels, u = model.predict(array, smooth=2), model.predict_proba(array, smooth=2)
    array.to_dataset(name="a").to_zarr(tmp_path / "in", encoding={"a": {"chunks": (3, 5, 3)}}, consolidated=False)
    written = model.write(tmp_path / "in", tmp_path / name, smooth=2, memberships=True, distances=True)
    if name == "out.csv":
        found = pd.read_csv(tmp_path / name).set_index(["y", "x"]).sort_index().to_xarray()
    else:
        found = xr.load_dataset(tmp_path / name, mask_and_scale=False)
        assert_array_equal(found.membership.transpose(*u.dims), u)
    assert_array_equal(found.label, labels)
    assert (labels != model.labels_).any()
    assert_allclose(found.distance, model.transform(array).isel(cluster=labels), rtol=1e-5)
    assert [written.n_skipped, *written.cluster_sizes] == np.bincount(labels.values.ravel() + 1).tolist()


def test_a_plain_volume_is_smoothed_within_its_mask():
    volume = np.nan_to_num(scene(z=6, y=7, x=8).values[..., 0])
    mask = np.indices(volume.shape).sum(0) < 12
    data = pm.open_dataset(volume, feature_dim=(), mask=mask)
    model = pm.FuzzyCMeans(3, random_state=0).fit(data)
    u = model.predict_proba(data)
    expected = (u * window_sums(u, (1, 1, 1)) ** 2).argmax(-1)
    assert_array_equal(model.predict(data, smooth=1), np.where(mask, expected, -1))


def test_crisp_labels_go_to_the_majority_and_stay_in_a_tie():
    array = scene(y=15, x=15)
    model = pm.KMeans(3, random_state=0).fit(array)
    plain = model.labels_.values
    votes = window_sums(plain[..., None] == np.arange(3), (1, 1))
    own = np.take_along_axis(votes, plain[..., None], -1)[..., 0]
    expected = np.where((plain < 0) | (own == votes.max(-1)), plain, votes.argmax(-1))
    assert (expected != plain).any()
    assert_array_equal(model.predict(array.chunk(4), smooth=1), expected)


@pytest.mark.parametrize(
    ("data", "smooth", "message"),
    [
        (np.eye(3), 1, "table of rows"),
        (scene(time=4, station=5), 1, "two or three dimensions of space"),
        (scene(y=4, x=5), 11, "from 0 to 10"),
        (scene(y=4, x=5), 1.5, "whole number"),
        (scene(y=4, x=5), -1, "whole number"),
        (scene(y=4, x=5) * np.nan, 1, "No row"),
        (xr.DataArray(da.zeros((99, 2048, 2048, 3), chunks=(1, -1, -1, 3)), dims=[*"zyx", "band"]), 9, "limit is 256"),
    ],
)
def test_unsuitable_smoothing_is_refused(tmp_path, data, smooth, message):
    model, data = pm.FuzzyCMeans(2, random_state=0).fit(np.eye(3)), opened(data) if hasattr(data, "dims") else data
    with pytest.raises(InputError, match=message):
        model.write(data, tmp_path / "out.zarr", smooth=smooth)
    with pytest.raises(InputError, match=message):
        model.predict_proba(data, smooth=smooth)
    assert not list(tmp_path.iterdir())
