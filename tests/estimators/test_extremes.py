"""Weights, values and m near the ends of what floats hold."""

import dask.array as da
import naive
import numpy as np
import pytest

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.init import STARTS

both = pytest.mark.parametrize("method", [pm.KMeans, pm.FuzzyCMeans])
SCALES = [1e-50, 1e-40, 1e36, 1e50]


def weighted_rows(n=600, d=3):
    return naive.blobs(n, d, 4, 4)[0].astype(np.float32), np.random.default_rng(1).uniform(0.5, 3, n)


def assert_scale_is_immaterial(make, X, weights, scales):
    usual = make().fit(X, sample_weight=weights)
    for scale in scales:
        model = make().fit(X, sample_weight=weights * scale)
        np.testing.assert_allclose(model.cluster_centers_, usual.cluster_centers_, atol=5e-3)
        assert model.inertia_ / scale == pytest.approx(usual.inertia_, rel=1e-3)
        assert model.score(X, sample_weight=weights * scale) / scale == pytest.approx(
            usual.score(X, sample_weight=weights), rel=1e-4
        )


@both
@pytest.mark.parametrize("init", STARTS)
def test_the_scale_of_the_weights_changes_no_fit(method, init):
    assert_scale_is_immaterial(lambda: method(4, init=init, n_init=1, random_state=0), *weighted_rows(), SCALES)


@both
def test_nor_a_fit_of_more_rows_than_the_sample(method):
    assert_scale_is_immaterial(lambda: method(4, random_state=0), *weighted_rows(50_000), [1e-50, 1e36])


def test_nor_a_fit_by_matrix_products():
    X, weights = weighted_rows(d=16)
    settings = {"init": X[:32] + 0.1, "m": 1.2, "max_iter": 3, "algorithm": "bezdek"}
    assert_scale_is_immaterial(lambda: pm.FuzzyCMeans(32, **settings), X, weights, SCALES)


@pytest.mark.parametrize("scale", SCALES)
def test_nor_when_memberships_have_settled(scale):
    X, weights = weighted_rows()
    model = pm.FuzzyCMeans(4, m=2, init=X[:4], stop="memberships", tol=0.1, algorithm="bezdek")
    assert model.fit(X, sample_weight=weights).n_iter_ == model.fit(X, sample_weight=weights * scale).n_iter_


@both
@pytest.mark.parametrize("counts", [False, True])
def test_nor_the_validity_indices(method, counts):
    X, weights = weighted_rows()
    weights = weights.round() if counts else weights
    model = method(4, random_state=0).fit(X)
    usual = model.validity(X, sample_weight=weights)
    for scale in SCALES:
        assert model.validity(X, sample_weight=weights * scale) == pytest.approx(usual, rel=1e-9)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scale", [1e-315, 1e307])
def test_weights_past_float64_are_refused(scale):
    X, weights = weighted_rows()
    with pytest.raises(InputError, match="Divide them by the largest"):
        pm.KMeans(4).fit(X, sample_weight=weights * scale)


@pytest.mark.parametrize("lazy_rows", [False, True])
@pytest.mark.parametrize("lazy_weights", [False, True])
def test_a_masked_weight_skips_its_row(lazy_rows, lazy_weights):
    X, _ = weighted_rows()
    hidden = np.arange(len(X)) % 3 == 0
    weights = np.ma.array(np.where(hidden, 1000, 1), mask=hidden)
    model = pm.KMeans(4, init=X[:4]).fit(
        da.from_array(X, (250, 3)) if lazy_rows else X,
        sample_weight=da.from_array(weights, 170, asarray=False) if lazy_weights else weights,
    )
    assert model.n_skipped_ == hidden.sum()
    assert model.inertia_ == pytest.approx(pm.KMeans(4, init=X[:4]).fit(X[~hidden]).inertia_, rel=1e-5)


@pytest.mark.filterwarnings("ignore:Some centres have merged")
@pytest.mark.parametrize("d", [3, 16])
@pytest.mark.parametrize("m", [10, 20, 60])
def test_a_large_m_in_float32(m, d):
    X, _ = weighted_rows(d=d)
    start = X[:60] + np.float32(0.5)
    model = pm.FuzzyCMeans(60, m=m, init=start, max_iter=1, algorithm="bezdek").fit(X)
    np.testing.assert_allclose(model.cluster_centers_, naive.bezdek_step(X, start, m)[0], atol=1e-3)
    assert model.objective_ / naive.bezdek_step(X, model.cluster_centers_, m)[1] == pytest.approx(1, rel=1e-3)
    assert model.validity(X) == pytest.approx(model.validity(X.astype(float)), rel=1e-3, abs=0)


def test_an_m_past_float64_is_refused():
    with pytest.raises(InputError, match="m=500 is too large for 60 clusters"):
        pm.FuzzyCMeans(60, m=500).fit(weighted_rows()[0])


@both
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_constant_feature_changes_nothing(method, dtype):
    X = weighted_rows()[0].astype(dtype)
    plain, dated = (np.insert(X, 1, value, axis=1) for value in (0, 1.7e18))
    usual, model = (method(4, init=rows[:4]).fit(rows) for rows in (plain, dated))
    assert model.inertia_ == pytest.approx(usual.inertia_, rel=1e-4)
    assert model.validity(dated) == pytest.approx(usual.validity(plain), rel=1e-3)


@pytest.mark.parametrize("init", STARTS)
def test_a_constant_feature_does_not_hide_tiny_ones_in_float32(init):
    X = weighted_rows()[0]
    usual, tiny = (np.insert(X * np.float32(scale), 0, 1, axis=1) for scale in (1, 1e-27))
    inertias = [pm.KMeans(4, init=init, random_state=0).fit(rows).inertia_ for rows in (usual, tiny)]
    assert inertias[1] * 1e54 == pytest.approx(inertias[0], rel=1e-3)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@both
@pytest.mark.parametrize(("scale", "row_scale"), [(1e20, 1e12), (1e45, 1e37), (1e-30, 0)])
def test_float32_rows_against_centres_that_float32_cannot_square(method, scale, row_scale):
    X = weighted_rows()[0].astype(float)
    model, rows = method(4, random_state=0).fit(X * scale), (X * row_scale).astype(np.float32)
    squares = naive.squared_distances(rows, model.cluster_centers_)
    for order in (slice(None), slice(None, None, -1)):  # Overflow gave label 0, which one order makes right.
        model.cluster_centers_, squares = model.cluster_centers_[order], squares[:, order]
        np.testing.assert_array_equal(model.predict(rows), squares.argmin(axis=1))
    np.testing.assert_allclose(model.transform(rows), np.sqrt(squares), rtol=1e-6)
    assert model.score(rows) / model.score(rows.astype(float)) == pytest.approx(1)
    if method is pm.FuzzyCMeans:
        expected = naive.memberships(rows, model.cluster_centers_, model.m_)
        np.testing.assert_allclose(model.predict_proba(rows), expected, rtol=1e-5)


@pytest.mark.parametrize("metric", ["standardized", "mahalanobis"])
def test_float32_rows_that_a_metric_takes_past_float32(metric):
    X = weighted_rows()[0]
    model, rows = pm.KMeans(4, metric=metric, random_state=0).fit(X.astype(float) * 1e-30), X * np.float32(1e12)
    np.testing.assert_allclose(model.transform(rows), model.transform(rows.astype(float)), rtol=1e-6)


@pytest.mark.parametrize("init", STARTS)
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "mahalanobis"])
def test_data_too_small_to_square_is_refused(init, metric):
    with pytest.raises(InputError, match="too little to square"):
        pm.KMeans(4, init=init, metric=metric).fit(weighted_rows()[0].astype(float) * 1e-170)


def test_one_tiny_feature_matters_only_to_a_metric_that_divides_by_it():
    X = weighted_rows()[0] * [1, 1e-170, 1]
    assert pm.KMeans(4, init=X[:4]).fit(X).inertia_ == pm.KMeans(4, init=X[:4]).fit(X * [1, 0, 1]).inertia_
    with pytest.raises(InputError, match="feature 1 varies by only"):
        pm.KMeans(4, metric="standardized").fit(X)


@pytest.mark.parametrize("scale", [1e-160, 1e-170, 1e-300])
def test_tiny_rows_have_directions(scale):
    X = weighted_rows()[0].astype(float)
    usual, tiny = (pm.KMeans(4, metric="cosine", init=rows[:4]).fit(rows) for rows in (X, X * scale))
    np.testing.assert_allclose(tiny.cluster_centers_, usual.cluster_centers_, atol=1e-12)
