"""A cloudy scene in storage, through everything that a fitted model does."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from engine.probes import bits
from engine.test_checkpoint import interrupted
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.init.polygons import count_polygons, first_count

BANDS = ["blue", "green", "red", "nir", "swir"]


@pytest.fixture(scope="module")
def scene():
    """Sea in the first 40 rows. Clouds hide a band in whole chunks, and others in scattered pixels."""
    rng = np.random.default_rng(0)
    pixels = rng.normal(size=(4, 5))[rng.integers(4, size=(280, 250))] * 1.5 + rng.normal(size=(280, 250, 5)) + 100
    pixels[..., 1:][rng.random((280, 250, 4)) < 0.15] = np.nan
    pixels[:40] = pixels[:140, :, 3] = np.nan
    cube = xr.DataArray(pixels.astype("f4"), {"band": BANDS}, ("y", "x", "band"), "v")
    return cube.transpose("band", ...)


@pytest.fixture(scope="module")
def store(scene, tmp_path_factory):
    path = tmp_path_factory.mktemp("gaps") / "scene.zarr"
    scene.chunk(y=70, x=125).to_zarr(path, consolidated=False, zarr_format=2)
    return path


@pytest.fixture(autouse=True)
def small_partitions(monkeypatch):
    monkeypatch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
def test_the_same_bits_uncached_resumed_and_on_a_cluster(estimator, store, tmp_path, request):
    assert len(pm.open_dataset(store).source.partitions) > 2
    whole = estimator(6, metric="standardized", tol=1e-9, random_state=0).fit(store)
    assert (whole.missing_, whole.n_skipped_) == ("partial", 40 * 250)
    assert bits(clone(whole).fit(pm.open_dataset(store, cache=0))) == bits(whole)
    resumed = clone(whole).set_params(checkpoint=tmp_path / "fit")
    assert interrupted(resumed, store, whole.n_passes_ - 1)
    assert bits(resumed.fit(store)) == bits(whole)
    assert bits(resumed.fit(store)) == bits(whole)
    request.getfixturevalue("cluster")
    assert bits(clone(whole).fit(store)) == bits(whole)


def test_a_saved_model_labels_writes_describes_and_draws_every_pixel_with_a_value(scene, store, tmp_path):
    fitted = pm.FuzzyCMeans(4, random_state=0).fit(store)
    assert any("'nir' lacks" in hint for hint in fitted.hints_)
    fitted.save(tmp_path / "model.pkm")
    model = pm.load(tmp_path / "model.pkm")
    labels = model.predict(scene)
    assert model.missing_ == "partial"
    assert_array_equal(labels < 0, scene.isnull().all("band"))
    written = model.write(store, tmp_path / "labels.zarr", memberships=True)
    assert_array_equal(xr.open_zarr(written.path, consolidated=False)["label"], labels)
    assert_array_equal(written.cluster_sizes, fitted.cluster_sizes_)
    assert_array_equal(model.describe(store).clusters["rows"], fitted.cluster_sizes_)
    assert_array_equal(pm.plots.raster(model, store).axes[0].images[0].get_array().filled(-1), labels)
    assert np.isfinite(pm.plots.clusters(model, store).axes[0].get_xlim()).all()


def test_a_sweep_scores_every_k(store):
    table = pm.sweep(pm.KMeans(random_state=0), store, range(2, 7)).table
    assert table["calinski_harabasz"].notna().all()
    assert table["silhouette"].notna().all()


@pytest.mark.parametrize("bins", [20, "fd", "scott"])
def test_polygons_count_the_values_present(scene, store, bins):
    model = pm.KMeans(2, random_state=0).fit(store).model_
    data = model.schema.open(store).through(model.schema.space.view)
    for polygon in count_polygons(data, bins, data.reduce(first_count(bins, 70_000, 5))):
        values = scene.sel(band=polygon.name).to_numpy().astype(float)
        expected = pd.Series(pd.cut(values.ravel(), polygon.edges, include_lowest=True)).value_counts(sort=False)
        assert_array_equal(polygon.counts, expected)


@pytest.mark.parametrize("missing", ["skip", "partial"])
def test_feature_weights_are_the_diagonal_of_a_norm_matrix(scene, missing, tmp_path):
    weights = pd.Series([1, 4, 0.25, 2, 9.0], BANDS)
    by_name = weights[::-1], xr.DataArray(weights[::-1].rename_axis("band"))
    first, *others = (
        pm.KMeans(4, metric=metric, missing=missing, random_state=0).fit(scene)
        for metric in (list(weights), np.diag(weights), *by_name)
    )
    for model in others:
        assert_allclose(model.cluster_centers_, first.cluster_centers_, rtol=1e-6)
    others[-1].save(tmp_path / "model.pkm")
    row = np.arange(5.0) + 98
    expected = np.sqrt((row - first.cluster_centers_) ** 2 @ weights.to_numpy())
    assert_allclose(pm.load(tmp_path / "model.pkm").transform(pd.DataFrame([row], columns=BANDS)), [expected], 1e-6)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "2 weights.* 5 features"),
        ([1, 1, 0, 1, 1], "red the weight 0"),
        ([1, np.nan, 1, 1, 1], "green the weight nan"),
        (list("abcde"), "must be numbers"),
        (pd.Series(1.0, [*BANDS[:4], "thermal"]), "swir"),
    ],
)
def test_unusable_feature_weights_are_named(scene, weights, message):
    with pytest.raises(InputError, match=message):
        pm.KMeans(2, metric=weights).fit(scene)
