import naive
import numpy as np
import pytest
import sklearn.cluster
from sklearn.datasets import load_wine

import peakmeans as pm
from peakmeans.kernels.centers import Centers


@pytest.mark.parametrize("algorithm", ["lloyd", "auto"])
@pytest.mark.parametrize(
    ("n", "d", "k", "tol", "weighted"),
    [(500, 3, 4, 1e-4, False), (60_000, 4, 8, 0, True), (40_000, 6, 260, 1e-4, False), (3_000, 100, 130, 0, True)],
)
def test_same_centres_and_iterations_as_scikit_learn(algorithm, n, d, k, tol, weighted):
    X, *_ = naive.blobs(n, d, k, 2.5 / d**0.5)
    weights = np.random.default_rng(1).random(n) if weighted else None
    options = {"init": X[:k], "n_init": 1, "tol": tol}
    expected = sklearn.cluster.KMeans(k, **options).fit(X, sample_weight=weights)
    model = pm.KMeans(k, algorithm=algorithm, **options).fit(X, sample_weight=weights)
    assert model.n_iter_ == expected.n_iter_ == len(model.history_)
    np.testing.assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-10)
    np.testing.assert_array_equal(model.labels_, expected.labels_)
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(expected.labels_))
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-10) == -model.score(X, sample_weight=weights)


def test_boundary_iterates_are_lloyds_in_fewer_passes():
    X, *_ = naive.blobs(80_000, 3, 6, 1.5)
    fast, plain = (pm.KMeans(6, init=X[:6], tol=0, algorithm=name).fit(X) for name in ("auto", "lloyd"))
    centers = X[:6]
    for entry in fast.history_[:: len(fast.history_)] + fast.history_[1:12]:
        assert entry["objective"] == pytest.approx(naive.sse(X, centers))
        centers = naive.lloyd_step(X, centers)
        np.testing.assert_allclose(entry["centers"], centers, atol=1e-11)
    for ours, theirs in zip(fast.history_, plain.history_, strict=True):
        np.testing.assert_allclose(ours["centers"], theirs["centers"], atol=1e-11)
        assert ours["objective"] == pytest.approx(theirs["objective"], rel=1e-11)
    assert fast.n_passes_ < plain.n_passes_ / 2


@pytest.mark.parametrize("algorithm", ["lloyd", "auto"])
def test_an_empty_cluster_takes_the_farthest_row(algorithm):
    X, *_ = naive.blobs(400, 2, 3, 5)
    options = {"init": np.vstack([X[:2], [[1e3, 1e3]]]), "n_init": 1, "max_iter": 1}
    model = pm.KMeans(3, algorithm=algorithm, **options).fit(X)
    np.testing.assert_allclose(model.cluster_centers_, sklearn.cluster.KMeans(3, **options).fit(X).cluster_centers_)
    assert not model.converged_


def test_float32_far_from_the_origin_gets_its_true_nearest_centres():
    rng = np.random.default_rng(0)
    truth = np.array([48.85, 122.35]) + 0.02 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    X = (truth[rng.integers(4, size=100_000)] + 0.004 * rng.normal(size=(100_000, 2))).astype(np.float32)
    for model in (pm.KMeans(4, random_state=0).fit(X), pm.FuzzyCMeans(4, random_state=0).fit(X)):
        assert model.converged_ and model.cluster_centers_.dtype == np.float32
        assert naive.squared_distances(truth, model.cluster_centers_).min(axis=1).max() < 2e-4**2
        squares = naive.squared_distances(X, model.cluster_centers_)
        np.testing.assert_array_equal(squares[np.arange(len(X)), model.predict(X)], squares.min(axis=1))


@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", "matrix"])
def test_metrics_equal_euclidean_on_transformed_rows(metric):
    X = load_wine().data
    norm = {"standardized": np.diag(1 / X.var(axis=0, ddof=1)), "mahalanobis": np.linalg.inv(np.cov(X.T))}.get(metric)
    norm = np.eye(13) + 0.5 if norm is None else norm
    factor = np.linalg.cholesky(norm)
    model = pm.KMeans(3, init=X[::60], metric=norm if metric == "matrix" else metric).fit(X)
    expected = sklearn.cluster.KMeans(3, init=X[::60] @ factor, n_init=1).fit(X @ factor)
    np.testing.assert_allclose(model.cluster_centers_ @ factor, expected.cluster_centers_, atol=1e-8)
    np.testing.assert_allclose(model.transform(X), expected.transform(X @ factor), atol=1e-6)
    assert (model.n_iter_, model.inertia_) == (expected.n_iter_, pytest.approx(expected.inertia_))


def test_cosine_ignores_length_and_skips_zero_rows():
    X, _, classes = naive.blobs(900, 6, 3, 6)
    X *= np.random.default_rng(0).uniform(0.01, 100, (900, 1))
    X[5] = 0
    model = pm.KMeans(3, metric="cosine", random_state=0).fit(X)
    X, labels = np.delete(X, 5, axis=0), np.delete(model.labels_, 5)
    gaps = 1 - X / np.linalg.norm(X, axis=1, keepdims=True) @ model.cluster_centers_.T
    assert (model.labels_[5], model.n_skipped_) == (-1, 1)
    assert len(set(zip(labels, np.delete(classes, 5), strict=True))) == 3
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(model.transform(X), gaps, atol=1e-12)
    assert model.inertia_ == pytest.approx(gaps.min(axis=1).sum())


def test_restarts_share_their_passes_and_keep_the_best():
    X, *_ = naive.blobs(3_000, 2, 12, 12)
    one, ten = (pm.KMeans(12, init="random", n_init=n, algorithm="lloyd", random_state=0).fit(X) for n in (1, 10))
    assert ten.inertia_ < one.inertia_
    assert ten.n_passes_ < 4 * one.n_passes_


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_float32_whose_squares_leave_its_range(scale):
    X, *_ = naive.blobs(2_000, 3, 4, 10)
    plain, scaled = (pm.KMeans(4, random_state=0).fit((X * s).astype(np.float32)) for s in (1, scale))
    assert scaled.inertia_ / scale**2 == pytest.approx(plain.inertia_, rel=1e-5)


@pytest.mark.parametrize(("n", "d", "k"), [(20_000, 3, 400), (4_000, 100, 300)])
def test_bounds_skip_distances_and_change_no_iterate(monkeypatch, n, d, k):
    X, *_ = naive.blobs(n, d, k, 12 if d == 3 else 0.25)
    plain = pm.KMeans(k, init=X[:k], tol=0, algorithm="lloyd").fit(X)
    monkeypatch.setattr(
        "peakmeans.methods.kmeans.lloyd.BOUNDS_COST_PER_FEATURE", 16
    )  # So small a fit would do without.
    work, nearest = [], Centers.nearest
    monkeypatch.setattr(
        Centers, "nearest", lambda self, rows, **how: work.append(self.k * len(rows)) or nearest(self, rows, **how)
    )
    fast = pm.KMeans(k, init=X[:k], tol=0).fit(X)
    assert fast.n_iter_ == plain.n_iter_
    np.testing.assert_allclose(fast.cluster_centers_, plain.cluster_centers_, atol=1e-11)
    assert 0.1 < sum(work) / (n * k * (fast.n_iter_ + 2)) < 0.8
