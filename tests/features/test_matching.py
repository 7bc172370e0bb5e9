"""Columns, centres, norm matrices and weights go by name or coordinate."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import InputError

RNG = np.random.default_rng(0)
CENTERS = np.array([[20.0, 0, 5], [0, 10, 30], [10, 20, 0]])
CLASSES = np.arange(300) % 3
FRAME = pd.DataFrame(CENTERS[CLASSES] + RNG.normal(size=(300, 3)), columns=["a", "b", "c"])
GIVEN = pd.DataFrame(CENTERS, columns=FRAME.columns)
LATITUDES = np.linspace(-70.1, 85.3, 15)
FIELD = xr.DataArray(
    FRAME.to_numpy().reshape(15, 20, 3), {"lat": LATITUDES, "lon": np.arange(20) / 10}, ("lat", "lon", "band")
)
AREA = np.cos(np.deg2rad(FIELD.lat))


class Mine(pm.KMeans):
    pass


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_numbered_columns_go_by_number():
    numbered = FRAME.set_axis([5, 0, 1], axis=1)
    model = pm.KMeans(3, init=GIVEN.set_axis([5, 0, 1], axis=1)[[1, 5, 0]]).fit(numbered)
    np.testing.assert_array_equal([model.labels_, model.predict(numbered[[0, 1, 5]])], [CLASSES] * 2)
    with pytest.raises(InputError, match="no column '5'"):
        model.predict(numbered.rename(columns={5: 2}))


def test_given_centres_go_by_name():
    model = pm.KMeans(3, init=GIVEN.assign(note="text")[["c", "note", "a", "b"]]).fit(FRAME)
    np.testing.assert_array_equal(model.initial_centers_, CENTERS)
    with pytest.raises(InputError, match="'b'"):
        pm.KMeans(3, init=GIVEN.rename(columns={"b": "B"})).fit(FRAME)


def test_a_model_as_init_keeps_its_cluster_numbers():
    first = pm.KMeans(3, init=CENTERS).fit(FRAME)
    first.save("first.pkm")
    first.save("nameless")
    later = FRAME[["c", "a", "b"]].assign(extra=1e3 * RNG.normal(size=300))
    later.to_parquet("later.parquet")
    GIVEN[["b", "c", "a"]].to_csv("centres.csv", index=False)
    for init in (first, "first.pkm", "nameless"):
        np.testing.assert_array_equal(pm.FuzzyCMeans(3, init=init).fit(later).labels_, CLASSES)
    for number, init in enumerate(["first.pkm", "out0", "./nameless", "centres.csv --columns a,b,c"]):
        assert run(f"fit later.parquet -k 3 --out out{number} --init {init}".split()) == 0
        np.testing.assert_array_equal(pd.read_parquet(f"out{number}/labels.parquet").label, CLASSES)
    np.testing.assert_array_equal(pm.load("out0").predict(FRAME), CLASSES)
    with pytest.raises(InputError, match="shape"):
        pm.KMeans(4, init=first).fit(FRAME)


def test_a_model_as_init_reads_an_array_as_it_predicts_it():
    values = FRAME.to_numpy()
    for data in (pm.open_dataset(values, columns=[1, 0]), pd.DataFrame(values)[[1, 0]]):
        first = pm.KMeans(3, init=CENTERS[:, [1, 0]]).fit(data)
        second = pm.KMeans(3, init=first).fit(values[:, [1, 0]])
        np.testing.assert_array_equal(second.initial_centers_, first.cluster_centers_)


@pytest.mark.parametrize("name", ["init", "metric"])
def test_a_frame_survives_a_checkpoint_and_its_names_count(name):
    norm = pd.DataFrame(np.diag([1.0, 2, 3]), FRAME.columns, FRAME.columns)
    given = {"init": GIVEN.assign(since=pd.Timestamp(0))[["c", "a", "b", "since"]], "metric": norm.iloc[::-1, ::-1]}
    whole = pm.KMeans(3, init=CENTERS, metric=norm.to_numpy()).fit(FRAME)
    for _ in range(2):
        model = pm.KMeans(3, **given, checkpoint="fit").fit(FRAME)
        np.testing.assert_array_equal(model.transform(FRAME), whole.transform(FRAME))
    model.save("model.pkm")
    np.testing.assert_array_equal(pm.load("model.pkm").fit(FRAME).transform(FRAME), whole.transform(FRAME))
    given[name] = given[name].rename(columns={"a": "b", "b": "a"}, index={"a": "b", "b": "a"})
    with pytest.raises(InputError, match="other settings"):
        pm.KMeans(3, **given, checkpoint="fit").fit(FRAME)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    "weights",
    [
        AREA,
        AREA[::-1],
        AREA.assign_coords(lat=LATITUDES.astype(np.float32))[::-1],
        AREA.broadcast_like(FIELD[..., 0]).transpose("lon", "lat")[:, ::-1],
        AREA[::-1].chunk(lat=4),
    ],
    ids=["one dimension", "flipped", "float32", "transposed", "chunked"],
)
def test_weights_go_by_coordinate(weights, lazy):
    model = pm.KMeans(1).fit(FIELD.chunk(lat=6) if lazy else FIELD, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_[0], FIELD.weighted(AREA).mean(["lat", "lon"]), 1e-12)


def test_weights_on_other_coordinates_are_refused():
    with pytest.raises(InputError, match="no value at 'lat'"):
        pm.KMeans(1).fit(FIELD, sample_weight=AREA.assign_coords(lat=LATITUDES + 3))


def test_a_variable_of_weights_is_broadcast():
    dataset = xr.Dataset({"field": FIELD, "area": AREA})
    dataset.to_zarr("x.zarr", consolidated=False)
    for X in (dataset, "x.zarr"):
        model = pm.KMeans(1).fit(pm.open_dataset(X, weights="area"))
        np.testing.assert_allclose(model.cluster_centers_[0], FIELD.weighted(AREA).mean(["lat", "lon"]), 1e-12)


def test_a_series_of_weights_goes_by_index_unless_the_labels_repeat():
    weights, repeating = pd.Series(RNG.random(300)), FRAME.set_axis(np.arange(300) % 100)
    for X, given in ((FRAME, weights.sort_values()), (dd.from_pandas(FRAME, 2), weights[::-1]), (repeating, weights)):
        model = pm.KMeans(1).fit(X, sample_weight=given)
        np.testing.assert_allclose(model.cluster_centers_[0], np.average(FRAME, 0, weights))


def test_a_subclass_loads_as_itself_or_says_why_not():
    Mine(3).fit(FRAME).save("mine.pkm")
    assert type(pm.load("mine.pkm")) is Mine
    gone = type("Gone", (pm.KMeans,), {})
    gone(3).fit(FRAME).save("gone.pkm")
    gone.__name__ = "Renamed"
    with pytest.raises(InputError, match="Gone"):
        pm.load("gone.pkm")
    assert type(pm.load("gone.pkm", estimator=pm.KMeans)) is pm.KMeans


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "mahalanobis", "cosine"])
def test_seeds_that_find_one_optimum_number_it_alike(estimator, metric):
    first, *others = (estimator(3, metric=metric, random_state=seed).fit(FRAME) for seed in range(4))
    np.testing.assert_array_equal([model.labels_ for model in others], [first.labels_] * 3)


def test_the_clusters_of_one_feature_ascend():
    model = pm.KMeans(3, random_state=0).fit(FRAME[["a"]][:-2])
    np.testing.assert_allclose(model.cluster_centers_[:, 0], [0, 10, 20], atol=0.5)
    assert list(model.cluster_sizes_) == [99, 99, 100]
