import pickle

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import zarr
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class

every_method = pytest.mark.parametrize("kind", [estimator_class(method) for method in METHODS])


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
def test_one_cluster_and_one_row_for_each_cluster(kind):
    X, *_ = naive.blobs(50_000, 2, 2, 3)
    np.testing.assert_allclose(kind(1).fit(X).cluster_centers_, [X.mean(axis=0)])
    assert kind(6).fit(X[:6]).inertia_ == 0
    assert kind(1).fit(np.ones((5, 2))).inertia_ == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"m": 1}, "above 1"),
        ({"n_clusters": 0}, "n_clusters"),
        ({"n_clusters": 10**6}, "limit"),
        ({"n_clusters": 21}, "20 distinct rows"),
        ({"tol": -1}, "tol"),
        ({"stop": "never"}, "stop"),
        ({"algorithm": "lloyd"}, "bezdek"),
        ({"init": "best"}, "inofrep"),
        ({"init": np.zeros((2, 2))}, "shape"),
        ({"metric": "manhattan"}, "cosine"),
        ({"metric": -np.eye(3)}, "positive definite"),
        ({"metric": "mahalanobis"}, "feature 0, feature 2"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_mistakes_are_named(options, message):
    X = np.random.default_rng(0).normal(size=(20, 2))[:, [0, 1, 0]]
    with pytest.raises(pm.PeakmeansError, match=message):
        pm.FuzzyCMeans(**{"n_clusters": 3} | options).fit(X)


def test_unusable_rows_and_weights_are_named():
    X = np.ones((4, 2))
    with pytest.raises(ValueError, match="negative"):
        pm.KMeans(1).fit(X, sample_weight=[1, -1, 1, 1])
    with pytest.raises(ValueError, match="feature 1 has no value in any row"):
        pm.KMeans(1).fit(X * [1, np.nan])
    with pytest.raises(ValueError, match="nodata"):
        pm.KMeans(1).fit(X * 1e200)


@every_method
def test_pipelines_searches_and_frames(kind):
    X, _, classes = naive.blobs(300, 3, 3, 8)
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(300) * 2)
    pipeline = make_pipeline(StandardScaler(), kind(random_state=0)).set_output(transform="pandas")
    name = kind.__name__.lower()
    search = GridSearchCV(pipeline, {f"{name}__n_clusters": [2, 3, 5]}, scoring="adjusted_rand_score", cv=2)
    best = pickle.loads(pickle.dumps(search.fit(frame, classes).best_estimator_))
    distances = best.transform(frame)
    assert list(distances.columns) == [f"{name}{j}" for j in range(3)] and distances.index.equals(frame.index)
    np.testing.assert_array_equal(distances.to_numpy().argmin(axis=1), best[-1].labels_)
    assert clone(best[-1]).get_params() == best[-1].get_params()


def test_the_callers_arrays_are_never_written_to():
    X = np.random.default_rng(0).normal(size=(5_000, 3))
    X[7] = np.nan
    before = X.copy()
    for data in (X, pd.DataFrame(X, copy=False), da.from_array(X, (1_000, 3)).persist()):
        for metric in ("cosine", "standardized"):
            pm.KMeans(2, metric=metric).fit(data).predict(data)
            np.testing.assert_array_equal(np.asarray(data), before)


def test_a_pickle_holds_no_credential_of_remote_data():
    url, options = "memory://contract/rows.zarr", {"secret": "not-for-pickles"}
    zarr.create_array(url, data=naive.blobs(100, 2, 2, 5)[0], overwrite=True)
    model = pm.KMeans(2).fit(pm.open_dataset(url, storage_options=options))
    assert b"not-for-pickles" in pickle.dumps(model.labels_)
    assert b"not-for-pickles" not in pickle.dumps(model)
