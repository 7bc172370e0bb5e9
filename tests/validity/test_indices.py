import json
import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn import metrics
from sklearn.datasets import make_blobs
from sklearn.exceptions import NotFittedError

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.validity import silhouette
from peakmeans.validity.silhouette import Estimate

REFERENCE_NAMES = {
    "pe": "partition_entropy",
    "pc": "partition_coefficient",
    "mpc": "modified_partition_coefficient",
    "xb": "xie_beni",
    "kwon_data_mean": "kwon",
    "pbmf_um": "pbmf",
}


def naive(X, centers, m=None, metric="euclidean"):
    """The formulas on the whole n × k matrix, and scikit-learn for the rest."""
    X, centers = np.asarray(X, float), np.asarray(centers, float)
    d, (n, c) = cdist(X, centers), (len(X), len(centers))
    labels = d.argmin(axis=1)
    found = {
        "calinski_harabasz": metrics.calinski_harabasz_score(X, labels),
        "davies_bouldin": metrics.davies_bouldin_score(X, labels),
        "silhouette": metrics.silhouette_score(cdist(X, X, metric), labels, metric="precomputed"),
    }
    if m is None:
        return found
    u = (d.min(axis=1, keepdims=True) / d) ** (2 / (m - 1))
    u /= u.sum(axis=1, keepdims=True)
    J, gaps, mean = (u**m * d**2).sum(), pdist(centers), X.mean(axis=0)
    return found | {
        "partition_entropy": -(u[u > 0] * np.log(u[u > 0])).sum() / n,
        "partition_coefficient": (u**2).sum() / n,
        "modified_partition_coefficient": 1 - c / (c - 1) * (1 - (u**2).sum() / n),
        "xie_beni": J / (n * gaps.min() ** 2),
        "kwon": (J + ((centers - mean) ** 2).sum(axis=1).mean()) / gaps.min() ** 2,
        "pbmf": (np.linalg.norm(X - mean, axis=1).sum() / (c * (u**m * d).sum()) * gaps.max()) ** 2,
    }


def blobs(n=300, d=3, k=4, seed=0):
    return make_blobs(n, d, centers=k, cluster_std=2.5, random_state=seed)[0]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.integers(2, 19),
    st.integers(2, 9),
    st.sampled_from([None, 1.1, 1.6, 2.0]),
    st.sampled_from(["float32", "float64"]),
    st.integers(20, 300),
)
def test_indices_are_the_formulas_under_any_chunking(d, k, m, dtype, chunk):
    X = blobs(257, d, k, seed=chunk).astype(dtype)
    model = (pm.KMeans(k, random_state=0) if m is None else pm.FuzzyCMeans(k, m=m, random_state=0)).fit(X)
    found = model.validity(da.from_array(X, chunks=(chunk, 2)))
    assert found == pytest.approx(naive(X, model.cluster_centers_, m), rel=1e-6)
    assert {type(value) for value in found.values()} == {float}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["iris", "wine", "glass"])
def test_indices_match_the_reference(shared, name):
    X = pd.read_csv(shared / "data" / "uci" / f"{name}.csv").iloc[:, :-1].to_numpy(float)
    runs = json.loads((shared / "reference" / f"fcm_{name}.json").read_text())["runs"]
    runs = [run for run in runs if "indices" in run and run["converged"] and not run["coincident_centres"]]
    assert runs
    for run in runs:
        metric = run["norm"].replace("diagonal", "standardized")
        model = pm.FuzzyCMeans(run["c"], m=run["m"], metric=metric, init=run["centres"], algorithm="bezdek", max_iter=1)
        found = model.fit(X).validity(X)
        for theirs, ours in REFERENCE_NAMES.items():
            assert found[ours] == pytest.approx(run["indices"]["formula"][theirs], rel=1e-6), (metric, run["c"], ours)


@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", "cosine", "matrix"])
def test_distances_are_in_the_metric(metric):
    X = blobs() * [1, 30, 0.1]
    norm = {
        "standardized": np.diag(1 / X.var(axis=0, ddof=1)),
        "mahalanobis": np.linalg.inv(np.cov(X.T)),
        "matrix": np.array([[2, 0.1, 0], [0.1, 0.01, 0], [0, 0, 50]]),
    }.get(metric)
    model = pm.FuzzyCMeans(3, metric=norm if metric == "matrix" else metric, random_state=0).fit(X)
    if norm is None:
        expected = naive(X / np.linalg.norm(X, axis=1, keepdims=True), model.cluster_centers_, model.m_, "cosine")
    else:
        factor = np.linalg.cholesky(norm)
        expected = naive(X @ factor, model.cluster_centers_ @ factor, model.m_)
    assert model.validity(X) == pytest.approx(expected, rel=1e-7)


def test_weights_are_repeats_and_skipped_rows_count_for_nothing():
    X, weights = blobs(), np.random.default_rng(0).integers(0, 4, 300)
    model = pm.FuzzyCMeans(4, random_state=0).fit(X)
    expected = naive(X.repeat(weights, axis=0), model.cluster_centers_, model.m_)
    holed = np.vstack([X, [[np.nan, 0, 0]]])
    assert model.validity(holed, sample_weight=np.append(weights, 5)) == pytest.approx(expected, rel=1e-9)


def test_weights_that_add_up_to_one_mean_what_they_would_at_a_mean_of_one():
    X = blobs()
    model = pm.FuzzyCMeans(4, random_state=0).fit(X)
    assert model.validity(X, sample_weight=np.full(300, 1 / 300)) == pytest.approx(model.validity(X), rel=1e-9)


def test_float32_far_from_the_origin():
    X = (blobs(d=2) * 1e-3 + [48.85, 122.35]).astype(np.float32)
    model = pm.KMeans(4, random_state=0).fit(X)
    origin = X[0].astype(float)
    assert model.validity(X) == pytest.approx(naive(X - origin, model.cluster_centers_ - origin), rel=1e-6)


def test_other_rows_may_leave_a_cluster_empty_or_with_one_row():
    X = blobs()
    model = pm.KMeans(4, random_state=0).fit(X)
    other = np.vstack([X[model.labels_ < 2], X[model.labels_ == 3][:1]])
    assert model.validity(other) == pytest.approx(naive(other, model.cluster_centers_), rel=1e-9)
    assert np.isnan(list(model.validity(X[model.labels_ == 0]).values())).all()


def test_rows_on_the_centres_and_a_single_cluster():
    X = np.array([[0.0], [1], [5]]).repeat(4, axis=0)
    found = pm.FuzzyCMeans(3, random_state=0).fit(X).validity(X)
    assert found["partition_entropy"] == pytest.approx(0, abs=1e-12)
    assert (found["xie_beni"], found["silhouette"], found["calinski_harabasz"]) == (0, 1, np.inf)
    assert np.isnan(list(pm.FuzzyCMeans(1).fit(X).validity(X).values())).all()


@pytest.mark.parametrize("weighted", [False, True])
def test_a_sampled_silhouette_is_close_marked_and_the_same_under_any_chunking(weighted, monkeypatch):
    X, _ = make_blobs([3500, 400, 100], 2, centers=[[0, 0], [9, 0], [0, 30]], cluster_std=[2, 1, 0.2], random_state=0)
    weights = np.where(X[:, 0] > 1, 9, 1) if weighted else None
    model = pm.KMeans(3, init=[[0, 0], [9, 0], [0, 30]]).fit(X)
    exact = model.validity(X, sample_weight=weights)["silhouette"]
    monkeypatch.setattr(silhouette, "SAMPLE_ROWS", 1000)
    estimate = model.validity(X, sample_weight=weights)["silhouette"]
    assert isinstance(estimate, Estimate) and not isinstance(exact, Estimate)
    assert estimate != exact and estimate == pytest.approx(exact, abs=0.02)
    chunked = model.validity(da.from_array(X, chunks=(333, 1)), sample_weight=weights)["silhouette"]
    assert chunked == pytest.approx(estimate, rel=1e-12)
    assert "Estimate" in repr(pickle.loads(pickle.dumps(estimate))) and json.loads(json.dumps(estimate)) == estimate


def test_more_clusters_than_the_sample_has_room_for(monkeypatch):
    X = np.random.default_rng(0).uniform(size=(4000, 2))
    model = pm.KMeans(100, init="k-means++", random_state=0).fit(X)
    monkeypatch.setattr(silhouette, "SAMPLE_ROWS", 500)
    monkeypatch.setattr("peakmeans.validity.indices.STRIP_CELLS", 900)
    found, expected = model.validity(X), naive(X, model.cluster_centers_)
    assert found.pop("silhouette") == pytest.approx(expected.pop("silhouette"), abs=0.03)
    assert found == pytest.approx(expected, rel=1e-9)


def test_there_is_no_matrix_of_rows_by_clusters():
    X = np.random.default_rng(0).uniform(size=(200_000, 2)).astype(np.float32)
    model = pm.FuzzyCMeans(200, m=2, init=X[:200], algorithm="bezdek", max_iter=1).fit(X[:5000])
    model.validity(X[:6000])
    tracemalloc.start()
    model.validity(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000 * 200 * 4 / 10


def test_a_cluster_gives_the_same_bits(request):
    X = blobs(100_000)
    model = pm.FuzzyCMeans(4, random_state=0).fit(X[:1000])
    on_threads = model.validity(X)
    request.getfixturevalue("cluster")
    assert model.validity(X) == on_threads


def test_mistakes():
    with pytest.raises(NotFittedError):
        pm.KMeans().validity(blobs())
    with pytest.raises(InputError, match="missing value"):
        pm.KMeans(2).fit(blobs()).validity(np.full((5, 3), np.nan))
