import itertools

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn.cluster
import xarray as xr
import zarr
from sklearn.datasets import load_iris

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.experiments.compare import error_index

X, Y = load_iris(return_X_y=True)
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]
FRAME = pd.DataFrame(X, columns=list("abcd"))
MEASURES = ["start_seconds", "fit_seconds", "objective", "error_index"]


def slow_error(labels, classes):
    size = max(labels.max(), classes.max()) + 1
    return min(np.mean(np.array(order)[labels] != classes) for order in itertools.permutations(range(size)))


def test_runs_and_table():
    estimator = pm.KMeans(tol=0, random_state=0)
    found = pm.compare(estimator, X, n_clusters=[2, 3], repeats=4, classes=NAMES)
    runs, table = found.runs, found.table
    assert list(runs) == ["start", "k", "repeat", "iterations", *MEASURES]
    assert list(table) == ["start", "k", *(f"{n}_iterations" for n in ("min", "mean", "max", "total")), *MEASURES]
    assert list(zip(table.start, table.k, strict=True)) == [
        (start, k) for start in ("inofrep", "k-means++", "random") for k in (2, 3)
    ]
    own, last = runs[-4:], table.iloc[-1]
    assert own.repeat.tolist() == [0, 1, 2, 3]
    assert own.iterations.nunique() > 1
    assert last.iloc[2:6].tolist() == own.iterations.agg(["min", "mean", "max", "sum"]).tolist()
    np.testing.assert_allclose(last[MEASURES].astype(float), own[MEASURES].mean())
    assert not hasattr(estimator, "cluster_centers_")
    again = pm.compare(estimator, X, n_clusters=[2, 3], repeats=4)
    assert again.runs.objective.equals(runs.objective)
    assert again.runs.error_index.isna().all()
    assert "k-means++" in repr(found)
    assert "<table" in found._repr_html_()


def test_a_run_is_the_textbook_fit_from_that_start():
    [run] = pm.compare(pm.KMeans(3), X, starts="inofrep", repeats=1, classes=Y).runs.itertuples()
    peer = sklearn.cluster.KMeans(3, init=pm.initial_centers(X, 3, "inofrep")).fit(X)
    assert run.iterations == peer.n_iter_
    assert run.objective == pytest.approx(peer.inertia_)
    assert run.error_index == pytest.approx(slow_error(peer.labels_, Y))


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "cosine"])
def test_fuzzy_runs_keep_the_estimators_settings(metric):
    fcm = pm.FuzzyCMeans(3, stop="memberships", tol=1e-6, metric=metric, random_state=0)
    found = pm.compare(fcm, X, starts=[pm.init.InoFrep(bins=10), "al-daoud", "auto"], repeats=1, classes=Y)
    assert found.table.start.tolist() == ["inofrep(bins=10)", "al-daoud", "auto"]
    model = fcm.set_params(m=found.m, init="al-daoud", algorithm="bezdek").fit(X)
    run = found.runs.iloc[1]
    assert (run.iterations, run.objective) == (model.n_iter_, pytest.approx(model.objective_))
    assert run.error_index == pytest.approx(slow_error(model.labels_, Y))


def test_a_class_column_is_never_a_feature(tmp_path):
    FRAME.assign(kind=Y * 100).to_parquet(path := tmp_path / "iris.parquet")
    FRAME.assign(kind=NAMES).to_csv(tmp_path / "iris.csv", index=False)
    bands = xr.Dataset(
        {name: (("y", "x"), FRAME.assign(kind=Y * 100)[name].to_numpy().reshape(10, 15)) for name in [*"abcd", "kind"]}
    )
    sources = [
        path,
        tmp_path / "iris.csv",
        pm.open_dataset(path),
        pm.open_dataset(path, columns=[*"abcd", "kind"]),
        FRAME.assign(kind=pd.Categorical(NAMES)),
        pd.DataFrame({"vector": list(X), "kind": Y}),
        bands,
    ]
    expected = pm.compare(pm.KMeans(3), X, starts="al-daoud", repeats=1, classes=Y).runs
    for source in sources:
        runs = pm.compare(pm.KMeans(3), source, starts="al-daoud", repeats=1, classes="kind").runs
        np.testing.assert_allclose(runs[["objective", "error_index"]], expected[["objective", "error_index"]])


@pytest.mark.parametrize("k", [2, 3, 5])
def test_the_error_index_matches_clusters_to_classes_one_to_one(k):
    model = pm.KMeans(k, random_state=0).fit(FRAME)
    expected = pytest.approx(slow_error(model.labels_, Y))
    assert error_index(model, FRAME.assign(kind=Y, other=1.0)[["other", *"dcba", "kind"]], "kind") == expected
    for classes in (NAMES, list(Y), pd.Series(NAMES), da.from_array(Y, 40), zarr.array(Y), dd.from_array(Y, 40)):
        assert error_index(model, FRAME, classes) == expected


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_classes_are_counted_where_the_rows_are(request, tmp_path, where):
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], 30_000)
    frame = pd.DataFrame(rng.normal(size=(90_000, 2)) + 2 * classes[:, None], columns=["a", "b"])
    frame["kind"] = np.array(["x", "y", "z"], object)[classes]
    frame.loc[::7, "a"] = frame.loc[::11, "kind"] = None
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=10_000)
    model = pm.KMeans(3, missing="skip", random_state=0).fit(frame)
    known = frame.notna().all(axis=1).to_numpy()
    if where == "cluster":
        request.getfixturevalue("cluster")
    found = error_index(model, tmp_path / "rows.parquet", "kind")
    assert found == pytest.approx(slow_error(model.labels_[known], classes[known]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"starts": []}, "starts is empty"),
        ({"starts": ["random", "Random"]}, "twice"),
        ({"starts": ["best"]}, "unknown"),
        ({"repeats": 0}, "repeats"),
        ({"n_clusters": []}, "at least one"),
        ({"n_clusters": range(1, 10**12)}, "100,000 runs"),
        ({"n_clusters": [2, 200]}, "distinct rows"),
        ({"classes": "species"}, "no column 'species'"),
        ({"classes": Y[:10]}, "10 values"),
        ({"classes": [None] * 150}, "No row has both"),
        ({"X": X, "classes": "species"}, "as an array"),
        ({"X": np.arange(20_000.0)[:, None], "classes": np.arange(20_000)}, "10,000 distinct"),
        ({"estimator": sklearn.cluster.KMeans()}, "peakmeans estimator, such as KMeans, not sklearn"),
    ],
)
def test_mistakes_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        pm.compare(**{"estimator": pm.KMeans(3), "X": FRAME} | settings)


def test_a_model_fitted_on_the_class_column_is_refused():
    frame = FRAME.assign(kind=Y)
    with pytest.raises(InputError, match="fitted on 'kind'"):
        error_index(pm.KMeans(3).fit(frame), frame, "kind")
