import dask
import dask.array
import numpy as np
import pytest
import zarr
from engine.probes import bits
from engine.test_checkpoint import everything, interrupted
from engine.test_faults import kill_one, striking
from sklearn.metrics import pairwise_distances_argmin

import peakmeans as pm
from peakmeans.engine import cache, progress
from peakmeans.engine.block import prepare
from peakmeans.errors import InputError
from peakmeans.features.limits import check_size
from peakmeans.features.survey import take_survey
from peakmeans.methods.kmeans.many import start
from peakmeans.statistics import totals

N, D, K = 32_000, 128, 500


def kmeans(**settings):
    return pm.KMeans(K, random_state=0, **settings)


def blobs(count, spread, seed=0):
    rng = np.random.default_rng(seed)
    means, classes = spread * rng.normal(size=(count, D)) / np.arange(1, D + 1) ** 0.5, rng.integers(count, size=N)
    return (means[classes] + rng.normal(size=(N, D)) / np.arange(1, D + 1) ** 0.5).astype(np.float32), classes


@pytest.fixture(scope="module")
def X():
    return blobs(100, 0.7)[0]


@pytest.fixture(scope="module")
def fitted(X):
    return kmeans().fit(X)


@pytest.fixture(scope="module")
def stored(X, tmp_path_factory):
    path = tmp_path_factory.mktemp("many") / "rows.zarr"
    zarr.create_array(path, data=X, chunks=(4000, D), compressors=None)
    return path, kmeans().fit(path)


def errors(X, model):
    centers = model.cluster_centers_.astype(float)
    return ((X - centers[pairwise_distances_argmin(X.astype(float), centers)]) ** 2).sum(axis=1)


def test_the_results_are_exact_and_beat_lloyds(X, fitted):
    assert (fitted.init_, fitted.converged_) == (start.NAME, True)
    assert fitted.inertia_ == pytest.approx(errors(X, fitted).sum(), rel=1e-9)
    np.testing.assert_array_equal(fitted.labels_, fitted.predict(X))
    np.testing.assert_array_equal(fitted.cluster_sizes_, np.bincount(fitted.labels_))
    assert fitted.n_passes_ == fitted.n_iter_ + 2
    assert fitted.inertia_ < kmeans(init="k-means++").fit(X).inertia_
    assert kmeans(init=fitted, max_iter=1).fit(X).inertia_ > fitted.inertia_ * (1 - 1e-3)


def test_without_tolerance_it_ends_at_a_fixed_point_of_lloyds(X):
    model = kmeans(tol=0).fit(X)
    means = [X[model.labels_ == cluster].mean(axis=0, dtype=float) for cluster in range(K)]
    np.testing.assert_allclose(model.cluster_centers_, means, atol=1e-6)


@pytest.mark.parametrize("max_iter", [1, 4])
def test_a_short_fit_is_still_exact(X, max_iter):
    model = kmeans(max_iter=max_iter).fit(X)
    assert (model.n_iter_, len(model.history_), model.converged_) == (max_iter, max_iter, False)
    assert model.inertia_ == pytest.approx(errors(X, model).sum(), rel=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "standardized"])
def test_weights_metrics_and_skipped_rows(X, metric):
    X, weights = X.copy(), np.random.default_rng(0).integers(3, size=N) * 1e-3
    X[5], weights[6] = np.nan, np.nan
    model = pm.KMeans(800, metric=metric, random_state=0).fit(X, sample_weight=weights)
    assert (model.init_, model.converged_) == (start.NAME, True)
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    assert model.inertia_ == pytest.approx(-model.score(X, sample_weight=weights), rel=1e-6)
    lloyd = pm.KMeans(800, init="random", n_init=1, metric=metric, random_state=0).fit(X, sample_weight=weights)
    assert model.inertia_ < lloyd.inertia_


def test_it_finds_every_true_cluster_and_rows_that_seeding_did_not_see():
    X, classes = blobs(K - 2, 2)
    X[:2], classes[:2] = X[0] + 300, K - 2
    X[2], classes[2] = 1e7, K - 1
    model = kmeans().fit(X)
    assert (model.init_, model.converged_) == (start.NAME, True)
    truth = sum(X[classes == c].var(axis=0, dtype=float).sum() * (classes == c).sum() for c in range(K))
    assert model.inertia_ < truth * 1.002


def test_repeated_rows_leave_no_cluster_empty(X):
    model = kmeans().fit(X[np.arange(N) % (K + 20)])
    assert model.converged_
    assert model.cluster_sizes_.min() > 0


def test_groups_too_far_apart_for_int16_are_left_to_the_search(X):
    survey = take_survey(pm.open_dataset(X + np.arange(N)[:, None] % 4 * 1e5), "euclidean", K, 0)
    assert start.batched_seeds(survey, K, 0) is None


def test_threads_workers_and_faults_change_no_bit(stored, expendable):
    path, expected = stored
    step = "shortlist step"
    listener, plan = striking(*[(step, lambda: None)] * 3, (step, lambda: kill_one(expendable)))
    with progress.watch(listener):
        assert bits(kmeans().fit(path)) == bits(expected)
    assert not plan


def test_keeping_nothing_changes_no_bit(stored, monkeypatch):
    monkeypatch.setattr(cache, "MEMO_SHARE", 0)
    with dask.config.set(num_workers=1):
        assert bits(kmeans().fit(pm.open_dataset(stored[0], cache=0))) == bits(stored[1])


def test_a_checkpoint_resumes_to_the_same_bits(stored, tmp_path):
    path, expected = stored
    model = kmeans(checkpoint=tmp_path / "fit.pkc")
    for passes in (2, 4, 6, expected.n_passes_ - 1):
        assert interrupted(model, path, passes)
    assert everything(model.fit(path)) == everything(expected)


@pytest.mark.parametrize("k", [5, K])
def test_progress_only_moves_forward(X, k):
    shares = []
    with progress.watch(lambda step: shares.append(step.overall)):
        pm.KMeans(k, random_state=0).fit(dask.array.from_array(X, chunks=(4000, D)))
    assert shares == sorted(shares)
    assert shares[0] == 0
    assert (0.9 if k == K else 0.2) < shares[-1] <= 1


def test_large_sums_hold_only_the_clusters_touched(X, monkeypatch):
    expected = kmeans(init=X[:K], algorithm="lloyd", max_iter=3).fit(X)
    monkeypatch.setattr(totals, "DENSE_VALUES", 0)
    sums = totals.HardSums(X[:K].astype(float))
    few, none = (sums.summarize(prepare(rows, None, X.dtype)) for rows in (X[:7], X[:0]))
    assert sums.merge(few, none).sums.residuals.shape == (7, D)
    found = kmeans(init=X[:K], algorithm="lloyd", max_iter=3).fit(X)
    np.testing.assert_array_equal(found.cluster_centers_, expected.cluster_centers_)


def test_only_k_means_takes_a_hundred_thousand_wide_centres():
    rows = dask.array.zeros((10**6, 1536), chunks=(10**4, 1536))
    check_size(pm.open_dataset(rows).source, 100_000)
    with pytest.raises(InputError, match="the limit is 33,554,432"):
        pm.FuzzyCMeans(100_000).fit(rows)
    with pytest.raises(InputError, match="the limit is 153,600,000"):
        pm.KMeans(100_000).fit(dask.array.zeros((10**6, 1537), chunks=(10**4, 1537)))
