import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn import mixture
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.kernels.compiling import frozen

both = pytest.mark.parametrize("kind", [pm.GustafsonKessel, pm.GaussianMixture])
each_type = pytest.mark.parametrize("covariance_type", ["full", "tied", "diag", "spherical"])


def ellipsoids(n, d, k, seed=0, spread=3):
    rng = np.random.default_rng(seed)
    classes, centers = rng.integers(k, size=n), rng.normal(size=(k, d)) * spread
    shapes = np.eye(d) + rng.normal(size=(k, d, d)) * 0.5 / d**0.5
    return centers[classes] + np.einsum("nd,nde->ne", rng.normal(size=(n, d)), shapes[classes]), centers


def long_clusters(n, d, k, seed):
    """Side by side, fifteen times as long as wide, and turned at random."""
    rng = np.random.default_rng(seed)
    classes, X = rng.integers(k, size=n), rng.normal(size=(n, d))
    X[:, 0] = 15 * X[:, 0] + rng.normal(size=k)[classes] * 5
    X[:, 1] += 8 * classes
    return X @ np.linalg.qr(rng.normal(size=(d, d)))[0], classes


def naive_gk_step(X, centers, covariances, m, weights):
    """The next centres and covariances; and the memberships, squared distances and objective at these."""
    norms = [np.linalg.det(F) ** (1 / X.shape[1]) * np.linalg.inv(F) for F in covariances]
    squares = np.array([((X - v) @ A * (X - v)).sum(axis=1) for v, A in zip(centers, norms, strict=True)]).T
    u = squares ** (-1 / (m - 1))
    u /= u.sum(axis=1, keepdims=True)
    pulls = u.T**m * weights
    centers = np.array([np.average(X, 0, pull) for pull in pulls])
    covariances = np.array([np.cov(X.T, aweights=pull, ddof=0) for pull in pulls])
    return centers, covariances, u, squares, (pulls.T * squares).sum()


@parametrize_with_checks(
    [pm.GustafsonKessel(2, random_state=0), pm.GaussianMixture(2, random_state=0)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{layout}_data": "Repeated rows and weights draw different starts."
        for layout in ("dense", "sparse")
    },
)
@pytest.mark.filterwarnings("ignore::peakmeans.DataWarning", "ignore:Some clusters have merged")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@each_type
@pytest.mark.parametrize(("d", "chunk"), [(1, 997), (4, 37), (11, 500)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mixture_gives_scikit_learns_iterates(covariance_type, d, chunk):
    X, centers = ellipsoids(997, d, 3, spread=1)
    precisions = {"full": [np.eye(d)] * 3, "tied": np.eye(d), "diag": np.ones((3, d)), "spherical": [1, 2, 3]}
    for stop in ({"max_iter": 1}, {"max_iter": 5, "tol": 0}, {}):
        given = {"weights_init": [0.2, 0.3, 0.5], "means_init": centers, "precisions_init": precisions[covariance_type]}
        given |= {"covariance_type": covariance_type, "reg_covar": 1e-3, **stop}
        theirs = mixture.GaussianMixture(3, **given).fit(X)
        ours = pm.GaussianMixture(3, **given).fit(da.from_array(X, (chunk, d)))
        assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
        for name in ("weights", "means", "covariances", "precisions", "precisions_cholesky", "lower_bound"):
            np.testing.assert_allclose(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), 1e-8, 1e-10, strict=True)
    for name in ("predict", "predict_proba", "score", "score_samples", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), 1e-8, 1e-10)
    np.testing.assert_array_equal(ours.cluster_sizes_, np.bincount(theirs.predict(X), minlength=3))


@pytest.mark.parametrize(("d", "m", "chunk"), [(2, 2, 41), (7, 1.4, 600)])
def test_gustafson_kessel_takes_the_naive_steps(d, m, chunk):
    X, centers = ellipsoids(1_201, d, 3)
    weights = np.random.default_rng(0).random(len(X))
    first, later = (
        pm.GustafsonKessel(3, m=m, init=centers, algorithm="textbook", max_iter=n, tol=0, random_state=0).fit(
            da.from_array(X, (chunk, d)), sample_weight=weights
        )
        for n in (1, 5)
    )
    found = first.cluster_centers_, first.covariances_
    for _ in range(4):
        found = naive_gk_step(X, *found[:2], m, weights)
    np.testing.assert_allclose(later.cluster_centers_, found[0], atol=1e-8)
    np.testing.assert_allclose(later.covariances_, found[1], atol=1e-8)
    *_, u, squares, objective = naive_gk_step(X, *found[:2], m, weights)
    np.testing.assert_allclose(later.predict_proba(X), u, atol=1e-8)
    np.testing.assert_allclose(later.transform(X) ** 2, squares, 1e-7)
    np.testing.assert_array_equal(later.labels_, u.argmax(axis=1))
    assert later.objective_ == pytest.approx(objective) == -later.score(X, sample_weight=weights)


@pytest.mark.parametrize("algorithm", ["auto", "textbook"])
def test_gustafson_kessel_on_iris(algorithm):
    for seed in range(3):
        model = pm.GustafsonKessel(3, algorithm=algorithm, random_state=seed).fit(load_iris().data)
        assert model.m_ == 2 and model.objective_ == pytest.approx(31.526681, abs=1e-6)


@both
@pytest.mark.parametrize(("n", "d", "k"), [(600, 2, 3), (5_000, 5, 4)])
def test_the_defaults_find_long_clusters(kind, n, d, k):
    for seed in range(10):
        X, classes = long_clusters(n, d, k, seed)
        assert adjusted_rand_score(classes, pm.KMeans(k, random_state=seed).fit_predict(X)) < 0.7
        assert adjusted_rand_score(classes, kind(k, random_state=seed).fit_predict(X)) >= 0.95


@both
def test_few_passes_reach_a_solution_of_all_the_rows(kind):
    X, _ = ellipsoids(150_000, 3, 4, seed=3)
    model = kind(4, random_state=0, tol=1e-8).fit(da.from_array(X, (40_000, 3)))
    if kind is pm.GustafsonKessel:
        centers, covariances, *_ = naive_gk_step(X, model.cluster_centers_, model.covariances_, model.m_, 1)
    else:
        given = {"weights_init": model.weights_, "means_init": model.means_, "precisions_init": model.precisions_}
        step = mixture.GaussianMixture(4, init_params="random_from_data", tol=1e9, max_iter=2, **given).fit(X)
        centers, covariances = step.means_, step.covariances_
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=5e-4)
    np.testing.assert_allclose(model.covariances_, covariances, atol=2e-3)
    assert model.converged_ and model.n_passes_ <= 8
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.predict(X)))


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("trouble", ["constant", "dependent", "collapsed", "offset", "tiny", "huge", "units"])
def test_flat_and_badly_scaled_data(kind, dtype, trouble):
    rng = np.random.default_rng(0)
    classes = np.arange(900) % 3
    X = rng.normal(size=(900, 3)) + 12 * np.eye(3)[classes]
    X = {
        "constant": np.column_stack([X, np.full(900, 0.1)]),
        "dependent": np.column_stack([X, X[:, 0] - X[:, 1]]) * 1e4,
        "collapsed": np.where(classes[:, None] == 0, X[0], X),
        "offset": X + 1e5,
        "tiny": X * 1e-15,
        "huge": X * 1e15,
        "units": X * [1e6, 1, 1e-2],
    }[trouble].astype(dtype)
    model = kind(3, random_state=0, **{"reg_covar": 0} if trouble == "tiny" and kind is pm.GaussianMixture else {})
    assert adjusted_rand_score(classes, model.fit_predict(X)) > (0.9 if trouble == "collapsed" else 0.99)
    assert model.converged_ and np.isfinite([model.objective_, *model.covariances_.flat]).all()
    np.testing.assert_allclose(model.predict_proba(X * 1e3).sum(axis=1), 1, 1e-5)


@both
def test_a_row_for_each_cluster_and_a_wild_row(kind):
    X, _ = ellipsoids(60_000, 2, 2, spread=9)
    assert sorted(kind(4).fit_predict(X[:4])) == [0, 1, 2, 3]
    assert np.isfinite(kind(1).fit(np.ones((5, 2))).objective_)
    X[7] = 1e7
    assert sorted(kind(3, random_state=0).fit(X).cluster_sizes_)[0] == 1


def test_float32_agrees_with_float64():
    X, centers = ellipsoids(3_000, 9, 5)
    X = X.astype(np.float32)
    weights = np.random.default_rng(0).random(3_000) * 1e60
    for kind in (pm.GustafsonKessel, pm.GaussianMixture):
        ellipses = kind(5, init=centers, max_iter=3).fit(X).model_.ellipsoids
        narrow, wide = (ellipses.sums(frozen(rows), weights)[0] for rows in (X, X.astype(float)))
        for a, b in zip(narrow, wide, strict=True):
            np.testing.assert_allclose(np.divide(a, 1e63), np.divide(b, 1e63), 1e-4, 1e-5)


@each_type
def test_weights_count_as_rows_and_the_best_restart_may_be_negative(covariance_type):
    X, centers = ellipsoids(400, 2, 3)
    X, counts = X / 100, np.random.default_rng(0).integers(4, size=400)
    make = pm.GaussianMixture(3, covariance_type=covariance_type, init=centers / 100, tol=1e-13, max_iter=999)
    weighted = make.fit(X, sample_weight=counts).bic(X, counts)
    assert make.fit(X.repeat(counts, axis=0)).bic(X.repeat(counts, axis=0)) == pytest.approx(weighted)
    one, many = (make.set_params(init="random", n_init=n, random_state=0, tol=1e-3).fit(X).objective_ for n in (1, 5))
    assert many <= one < 0


@pytest.mark.parametrize("metric", ["standardized", "mahalanobis", [1, 9, 0.2]])
def test_a_metric_leaves_the_mixture_in_the_datas_units(metric):
    X, centers = ellipsoids(900, 3, 3)
    plain, other = (
        pm.GaussianMixture(3, init=centers, metric=name, reg_covar=0, tol=1e-12).fit(X)
        for name in ("euclidean", metric)
    )
    np.testing.assert_allclose(other.covariances_, plain.covariances_, atol=1e-5)
    np.testing.assert_allclose(other.score_samples(X), plain.score_samples(X), atol=1e-4)
    drawn, labels = other.set_params(random_state=0).sample(60_000)
    np.testing.assert_allclose(np.cov(drawn[labels == 1].T), plain.covariances_[1], atol=0.1)


@each_type
def test_a_warm_start_goes_on_and_a_file_keeps_all(covariance_type, tmp_path):
    X, centers = ellipsoids(500, 3, 3, spread=1)
    given = {"covariance_type": covariance_type, "means_init": centers, "tol": 0, "random_state": 0}
    whole = pm.GaussianMixture(3, max_iter=4, **given).fit(X)
    pm.GaussianMixture(3, max_iter=2, warm_start=True, **given).fit(X).save(tmp_path / "m.pkm")
    resumed = pm.load(tmp_path / "m.pkm").fit(X)
    np.testing.assert_allclose(resumed.covariances_, whole.covariances_, atol=1e-10)
    assert resumed.lower_bound_ == pytest.approx(whole.lower_bound_)


@both
def test_a_checkpoint_resumes_to_the_same_bits(kind, tmp_path):
    X = da.from_array(ellipsoids(70_000, 2, 3, spread=2)[0], (20_000, 2))
    whole = kind(3, tol=1e-10, random_state=0).fit(X)

    def interrupt(event):
        if event.passes and event.passes >= 3:
            raise KeyboardInterrupt

    model = kind(3, tol=1e-10, random_state=0, checkpoint=tmp_path / "c.pkc")
    with progress.watch(interrupt), pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert (tmp_path / "c.pkc").exists()
    for _ in range(2):
        np.testing.assert_array_equal(model.fit(X).covariances_, whole.covariances_)


def test_a_sweep_chooses_by_bic():
    X, _ = long_clusters(3_000, 2, 3, 0)
    found = pm.sweep(pm.GaussianMixture(random_state=0), X, range(1, 7))
    assert found.best_k == found.choices["bic"] == found.best.n_components == 3 and "Bayesian" in found.rule
    assert found.table["bic"][3] == pytest.approx(found.best.bic(X))
    assert pm.plots.indices(found).axes[1].get_title("left").startswith("BIC")


@both
def test_descriptions_comparisons_and_ellipses(kind):
    X, classes = long_clusters(2_000, 3, 3, 1)
    model = kind(3, metric="standardized", random_state=0).fit(X)
    described = model.describe(X)
    np.testing.assert_array_equal(described.clusters["rows"], model.cluster_sizes_)
    assert described.drift["shift"].abs().max() < 1e-3
    u = model.predict_proba(X)
    assert model.validity(X)["partition_coefficient"] == pytest.approx((u**2).sum() / len(X))
    assert len(pm.compare(kind(3, random_state=0), X, repeats=1, classes=classes).runs) == 3
    outlines = pm.plots.clusters(model, X, features=[2, 0]).axes[0].collections[-1].get_segments()
    for outline, center, covariance in zip(outlines, model.cluster_centers_, model.covariances_, strict=True):
        gaps = outline - center[[2, 0]]
        np.testing.assert_allclose((gaps @ np.linalg.inv(covariance[[2, 0]][:, [2, 0]]) * gaps).sum(axis=1), 4)


@both
def test_sparse_rows_prepared_tables_and_gaps(kind):
    X, centers = ellipsoids(600, 4, 2, spread=5)
    X[np.abs(X) < 1] = 0
    dense, sparse = (kind(2, random_state=0).fit(rows) for rows in (X, scipy.sparse.csr_array(X)))
    np.testing.assert_allclose(sparse.predict_proba(scipy.sparse.csr_array(X)), dense.predict_proba(X), atol=1e-3)
    table = pd.DataFrame(X, columns=list("abcd")).assign(plan=np.where(dense.labels_, "basic", "plus"))
    assert adjusted_rand_score(dense.labels_, kind(2, prepare="auto", random_state=0).fit_predict(table)) == 1
    X[::3, 1] = np.nan
    with pytest.warns(pm.DataWarning, match="200 of 600 rows have gaps"):
        assert (kind(2, init=centers).fit_predict(X)[::3] == -1).all()
    for missing in ("auto", "partial"):
        with pytest.raises(pm.PeakmeansError, match="needs whole rows"):
            kind(2, missing=missing).fit(X)


def test_m_is_lowered_until_clusters_stay_apart():
    rng = np.random.default_rng(0)
    classes = rng.integers(6, size=6_000)
    X = rng.normal(size=(6, 24))[classes] + rng.normal(size=(6_000, 24))
    with warnings.catch_warnings(action="error"):
        model = pm.GustafsonKessel(6, random_state=0).fit(X)
    assert model.m_ < 2 and adjusted_rand_score(classes, model.labels_) > 0.9
    with pytest.warns(ConvergenceWarning, match="merged"):
        pm.GustafsonKessel(6, m=2, random_state=0).fit(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 0}, "n_components"),
        ({"metric": "cosine"}, "no meaning"),
        ({"covariance_type": "round"}, "spherical"),
        ({"covariance_type": "diag", "metric": "mahalanobis"}, "data's units"),
        ({"reg_covar": -1}, "reg_covar"),
        ({"init_params": "best"}, "random_from_data"),
        ({"weights_init": [0.5, 0.6]}, "1 in all"),
        ({"precisions_init": np.ones((2, 2))}, r"\(2, 2, 2\)"),
        ({"precisions_init": [[[1, 2], [2, 1]]] * 2}, "positive definite"),
        ({"means_init": np.eye(2), "init": "random"}, "only one"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(pm.PeakmeansError, match=message):
        pm.GaussianMixture(**{"n_components": 2} | options).fit(ellipsoids(50, 2, 2)[0])


@both
def test_too_many_covariance_values_are_refused_unread(kind):
    with pytest.raises(pm.PeakmeansError, match="16,777,216"):
        kind(5).fit(da.zeros((10**7, 2_000), chunks=(10**4, 2_000)))
