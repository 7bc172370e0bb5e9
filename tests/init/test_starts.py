import dataclasses
import json

import dask.array as da
import numpy as np
import pytest
from init.stores import counted
from sklearn.datasets import load_iris

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.fitting.fit import survey_for
from peakmeans.init import STARTS, as_start
from peakmeans.init.base import Request
from peakmeans.statistics import ranks

#: Their centres are rows of the data.
ROW_STARTS = ("inofrep", "al-daoud", "k-means++", "random", "subtractive")
NORM = np.array([[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]])
TRUE_CENTERS = np.array([[20.0, 0, 0], [0, 30, 0], [0, 0, 40], [50, 50, 50]])
every_start = pytest.mark.parametrize("init", STARTS)


def blobs(n=60_000):
    """More rows than the sample holds, sorted by cluster."""
    return np.repeat(TRUE_CENTERS, n // 4, axis=0) + np.random.default_rng(0).normal(size=(n, 3))


def n_distinct(centers):
    return len(np.unique(centers, axis=0))


@every_start
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "mahalanobis", "cosine", NORM], ids=str)
def test_centres_are_distinct_and_ignore_skipped_and_weightless_rows(init, metric):
    X, weights = blobs(), np.random.default_rng(1).integers(0, 3, 60_000)
    X[weights == 0] = [-1e6, 1e6, -1e6]
    X[::50] = [np.nan, -1e6, 1e6]
    centers = pm.initial_centers(pm.open_dataset(X, weights=weights), 6, init, 0, metric=metric)
    usable = X[(weights > 0) & ~np.isnan(X[:, 0])]
    if metric is not NORM and metric == "cosine":
        usable /= np.linalg.norm(usable, axis=1, keepdims=True)
        np.testing.assert_allclose(np.linalg.norm(centers, axis=1), 1)
    assert centers.shape == (6, 3)
    assert n_distinct(centers) == 6
    assert abs(centers).max() < 60
    if init in ROW_STARTS:
        assert all(abs(usable - center).max(axis=1).min() < 1e-9 for center in centers)


@every_start
def test_a_seed_gives_the_same_centres_under_any_chunking(init):
    X = blobs()
    chunked = pm.open_dataset(da.from_array(X, chunks=(17_000, 2)))
    assert chunked.source.grid != pm.open_dataset(X).source.grid
    np.testing.assert_allclose(pm.initial_centers(chunked, 9, init, 5), pm.initial_centers(X, 9, init, 5), atol=1e-9)


def test_a_cluster_gives_the_same_bits_as_threads(request):
    X = blobs()
    here = {init: pm.initial_centers(X, 5, init, 5) for init in STARTS}
    request.getfixturevalue("cluster")
    for init, centers in here.items():
        np.testing.assert_array_equal(pm.initial_centers(X, 5, init, 5), centers)


@every_start
@pytest.mark.parametrize("n_rows", [30, 200_000])
def test_barely_enough_distinct_rows(init, n_rows):
    X = np.ones((n_rows, 2), np.float32)
    X[[3, n_rows // 2, -2, -1]] = [[1, 2], [1, 3], [2, 1], [2, 2]]
    assert n_distinct(pm.initial_centers(X, 5, init, 0)) == 5
    assert pm.initial_centers(X[:1], 1, init, 0).tolist() == [[1, 1]]
    with pytest.raises(InputError, match="5 distinct rows"):
        pm.initial_centers(X, 6, init, 0)


@every_start
def test_it_leads_to_the_known_optima_of_iris(init):
    X = load_iris().data
    assert pm.KMeans(2, init=init, random_state=0).fit(X).inertia_ == pytest.approx(152.348, abs=0.001)
    assert pm.FuzzyCMeans(3, m=2, init=init, random_state=0).fit(X).objective_ == pytest.approx(60.506, abs=0.001)


@every_start
def test_requests_share_passes_and_get_what_each_would_alone(init):
    start, requests = as_start(init.upper()), [Request(3, 1), Request(3, 2), Request(7, 1)]
    assert type(start)(**json.loads(json.dumps(dataclasses.asdict(start)))) == start
    with pm.open_dataset(blobs(200_000)).session() as data:
        survey = survey_for(data, start, "euclidean", 7, 0)
        initials = start.choose(survey, requests)
        assert data.passes == {"al-daoud": 3, "k-means||": 7, "grid-block": 2}.get(init, 1)
        for request, initial in zip(requests, initials, strict=True):
            np.testing.assert_array_equal(start.choose(survey, [request])[0].centers, initial.centers)


def test_inofrep_fills_with_unused_values_even_where_the_sample_has_none():
    X = np.column_stack([np.tile([0.0, 0, 0, 5, 10, 10], 50_000), np.arange(300_000) ** 0.5])
    X[[77_777, 222_222], 0] = 4.8, 4.9
    assert pm.frequency_polygons(X).selected()[::2] == (0, 2)
    centers = pm.initial_centers(X, 7, "inofrep", 0)
    np.testing.assert_array_equal(centers[:2], X[[0, 4]])
    assert sorted(centers[2:5, 0]) == [4.8, 4.9, 5]
    assert n_distinct(centers) == 7
    assert not np.array_equal(pm.initial_centers(X, 7, "inofrep", 1), centers)


def test_inofrep_with_no_peak_takes_random_rows():
    X = np.arange(12.0)[:, None]
    centers = pm.initial_centers(X, 4, pm.init.InoFrep(threshold=50), 0)
    assert n_distinct(centers) == 4
    assert np.isin(centers, X).all()


def initials(init, data, k, count):
    with pm.open_dataset(data).session() if isinstance(data, np.ndarray) else data.session() as live:
        start = as_start(init)
        survey = survey_for(live, start, "euclidean", k, 0)
        return np.array([o.centers for o in start.choose(survey, [Request(k, seed) for seed in range(count)])])


def test_elagha_follows_its_formula():
    X = np.random.default_rng(0).uniform([0, 100], [8, 500], (50, 2))
    X[:2] = [0, 100], [8, 500]
    offsets = (initials("elagha", X, 4, 1000) - [0, 100]) / [2, 100] - np.arange(4)[:, None]
    assert -0.5 < offsets.min() < -0.45
    assert 0.95 < offsets.max() < 1
    np.testing.assert_allclose(offsets.mean(axis=0), 1 / 4, atol=0.04)
    np.testing.assert_allclose(offsets.var(axis=0), 5 / 48, atol=0.02)
    assert abs(np.corrcoef(offsets[:, 0].T)[0, 1]) < 0.1


def test_random_rows_are_drawn_in_proportion_to_weight():
    data = pm.open_dataset(np.arange(4.0)[:, None], weights=[1, 0, 3, 6])
    drawn = initials("random", data, 1, 2000).ravel().astype(int)
    np.testing.assert_allclose(np.bincount(drawn) / 2000, [0.1, 0, 0.3, 0.6], atol=0.03)
    assert (STARTS["random"].restarts, STARTS["elagha"].restarts) == (10, 10)


@pytest.mark.parametrize("held_rows", [100, ranks.HELD_ROWS])
@pytest.mark.parametrize("values", ["smooth", "tied", "wild"])
@pytest.mark.parametrize("weighted", [False, True])
def test_al_daoud_takes_the_rows_that_a_sort_would(monkeypatch, held_rows, values, weighted):
    if held_rows == 100:
        monkeypatch.setattr(ranks, "HELD_ROWS", held_rows)
        monkeypatch.setattr(ranks, "HELD_PER_RANK", 4)
        monkeypatch.setattr(ranks, "FIRST_SPLITTERS", 3)
    rng = np.random.default_rng(2)
    X = rng.normal(size=(140_000, 3)) * [1, 3, 1]
    X[:, 1] = {"smooth": X[:, 1], "tied": 9.0 * (X[:, 1] > 1), "wild": X[:, 1] ** 41}[values]
    weights = rng.integers(0, 4, len(X)) if weighted else None
    repeated = X if weights is None else np.repeat(X, weights, axis=0)
    ordered = repeated[np.argsort(repeated[:, 1], kind="stable")]
    middles = [-(-(2 * i + 1) * len(ordered) // 14) - 1 for i in range(7)]
    centers = pm.initial_centers(pm.open_dataset(X, weights=weights), 7, "al-daoud")
    np.testing.assert_array_equal(centers, ordered[middles])


def test_al_daoud_out_of_core_adds_two_passes_and_a_fetch(tmp_path):
    X = np.random.default_rng(3).normal(size=(200_000, 2)) * [1, 2]
    data, reads = counted(tmp_path, X, rows=5000)
    rows = np.argsort(X[:, 1])[[49_999, 149_999]]
    np.testing.assert_array_equal(pm.initial_centers(data, 2, "al-daoud", 0), X[rows])
    assert {chunk for chunk, count in reads().items() if count != 3} <= set(rows // 5000)


@pytest.mark.parametrize("seed", range(3))
def test_kmeans_parallel_finds_every_cluster_and_rows_that_the_sample_missed(seed):
    X = blobs(400_000)
    X[123_456] = far = [1e4, 0, 0]
    centers = pm.initial_centers(X, 5, "k-means||", seed)
    assert np.linalg.norm(np.vstack([TRUE_CENTERS, far])[:, None] - centers, axis=2).min(axis=1).max() < 2.5


def test_kmeans_parallel_is_not_stalled_by_an_outlier_in_the_sample(monkeypatch):
    monkeypatch.setattr("peakmeans.statistics.sample.SAMPLE_ROWS", 100)
    monkeypatch.setattr("peakmeans.statistics.sample.ROWS_PER_CLUSTER", 1)
    X, start = blobs(400_000), pm.init.KMeansParallel(rounds=2)
    X[survey_for(pm.open_dataset(X), start, "euclidean", 5, 0).sample.positions[0]] = far = [1e6, 0, 0]
    [initial] = start.choose(survey_for(pm.open_dataset(X), start, "euclidean", 5, 0), [Request(5, 0)])
    assert far in initial.centers.tolist()


def test_kmeans_parallel_weighs_its_candidates():
    data = pm.open_dataset(np.array([[0.0], [1], [100], [101]]), weights=[9, 1, 1, 3])
    centers = pm.initial_centers(data, 2, "k-means||", 0)
    np.testing.assert_allclose(np.sort(centers.ravel()), [0.1, 100.75])
    with pytest.raises(InputError, match="rounds"):
        pm.init.KMeansParallel(rounds=0)
