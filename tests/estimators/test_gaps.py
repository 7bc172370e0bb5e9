"""Partial distances, judged against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.metrics.pairwise import nan_euclidean_distances

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.init import STARTS


def blobs(n=3000, d=7, k=4, share=0.2, seed=0, spread=4.0):
    """The rows with gaps, the same rows whole, and their classes. No row is empty."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(k, size=n)
    whole = rng.normal(size=(k, d))[classes] * spread + rng.normal(size=(n, d))
    gaps = rng.random((n, d)) < share
    gaps[gaps.all(axis=1), 0] = False
    return np.where(gaps, np.nan, whole), whole, classes


def squares(X, centers, scale=1.0):
    offsets = (X[:, None].astype(float) - centers) * scale
    return np.nansum(offsets**2, axis=2) * (X.shape[1] / (~np.isnan(X)).sum(axis=1))[:, None]


def memberships(X, centers, m, scale=1.0):
    found = squares(X, centers, scale)
    if m is None:
        return np.eye(len(centers))[found.argmin(axis=1)]
    shares = found ** (-1 / (m - 1))
    return shares / shares.sum(axis=1, keepdims=True)


def iterated(X, centers, steps, m=None, weights=1.0, scale=1.0):
    has = ~np.isnan(X)
    for _ in range(steps):
        pulls = memberships(X, centers, m, scale).T ** (m or 1) * weights * X.shape[1] / has.sum(axis=1)
        held = pulls @ has
        centers = np.where(held > 0, pulls @ np.nan_to_num(X) / np.where(held > 0, held, 1), centers)
    return centers


@pytest.mark.parametrize("m", [None, 2.0, 1.5])
@pytest.mark.parametrize(("d", "k", "dtype"), [(2, 3, "f8"), (7, 5, "f4"), (23, 40, "f8"), (33, 6, "f4")])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_every_result_matches_plain_numpy(m, d, k, dtype):
    X, whole, _ = blobs(1003, d, k)
    X, start = X.astype(dtype), (whole[:k] + 0.25).astype(dtype)
    weights = np.random.default_rng(1).integers(4, size=len(X)) * 0.7 if d != 7 else None
    settings = {"init": start, "max_iter": 3, "tol": 0, "missing": "partial"}
    model = pm.KMeans(k, **settings) if m is None else pm.FuzzyCMeans(k, m=m, algorithm="bezdek", **settings)
    centers = model.fit(X, sample_weight=weights).cluster_centers_.astype(float)
    each = np.ones(len(X)) if weights is None else weights
    tolerance = 1e-10 if dtype == "f8" else 1e-6
    assert_allclose(centers, iterated(X, start, model.n_iter_, m, each), atol=10 * tolerance)
    expected, shares = squares(X, centers), memberships(X, centers, m)
    assert_allclose(model.transform(X), np.sqrt(expected), rtol=tolerance)
    assert_array_equal(model.labels_, expected.argmin(axis=1))
    assert_allclose(model.inertia_, each @ expected.min(axis=1), rtol=tolerance)
    assert_allclose(-model.score(X), (shares ** (m or 1) * expected).sum(), rtol=tolerance)
    if m is not None:
        assert_allclose(model.predict_proba(X), shares, atol=tolerance)


def test_shortcuts_keep_to_lloyds_iterates():
    X, whole, _ = blobs(150_000, 5, 6, share=0.4, spread=1.0)
    fast, plain = (pm.KMeans(6, init=whole[:6], tol=0, max_iter=40, algorithm=a).fit(X) for a in ("auto", "lloyd"))
    assert fast.n_passes_ < plain.n_passes_
    assert_allclose(fast.cluster_centers_, plain.cluster_centers_, atol=1e-10)
    assert (np.diff([entry["objective"] for entry in plain.history_]) <= 0).all()


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize("init", STARTS)
def test_every_start_ends_at_a_fixed_point(estimator, init):
    X, _, _ = blobs(40_000, 6, 3)
    X[:20_000, 2] = np.nan
    X = X[~np.isnan(X).all(axis=1)]
    model = estimator(3, init=init, n_init=1, tol=1e-12, metric="standardized", random_state=0).fit(X)
    scale, centers = 1 / np.nanstd(X, axis=0, ddof=1), model.cluster_centers_
    assert_allclose(model.model_.schema.space.factor, scale)
    assert len(np.unique(model.initial_centers_, axis=0)) == 3
    assert_allclose(iterated(X, centers, 1, getattr(model, "m_", None), scale=scale), centers, atol=1e-3)


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
def test_a_fifth_missing_costs_the_default_fit_little(estimator):
    X, whole, classes = blobs(60_000, 23, 12, spread=1.5)
    found, best = (estimator(12, random_state=0).fit(rows) for rows in (X, whole))
    assert found.labels_.min() == 0
    assert adjusted_rand_score(classes, found.labels_) > adjusted_rand_score(classes, best.labels_) - 0.02


def test_a_cluster_with_no_value_in_a_feature_keeps_its_own():
    X = np.array([[0, np.nan], [1, np.inf], [10, 5], [11, 7], [np.nan, np.nan]])
    model = pm.KMeans(2, init=[[0, 3], [10, 0]]).fit(X)
    assert_array_equal(model.cluster_centers_, [[0.5, 3], [10.5, 6]])
    assert (model.labels_.tolist(), model.n_skipped_, X[1, 1]) == ([0, 0, 1, 1, -1], 1, np.inf)


def test_an_empty_cluster_takes_a_row_with_gaps():
    X, whole, _ = blobs(share=0.5)
    model = pm.KMeans(4, init=np.vstack([whole[:3], np.full(7, 50.0)])).fit(X)
    assert model.cluster_sizes_.min() > 0
    assert np.isfinite(model.cluster_centers_).all()


@pytest.mark.parametrize(("incomplete", "skipped"), [(100, 2100), (101, 2000)])
def test_auto_skips_up_to_a_tenth_of_the_rows_that_have_a_value(incomplete, skipped):
    X = blobs(share=0)[0]
    X[:incomplete, 1] = X[1000:] = np.nan
    model = pm.KMeans(4, random_state=0).fit(X)
    assert model.n_skipped_ == (model.labels_ < 0).sum() == skipped


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
def test_complete_rows_give_the_same_bits_and_passes_under_any_setting(estimator):
    X = blobs(50_000, share=0)[0]
    skip, *others = (estimator(4, missing=way, random_state=0).fit(X) for way in ("skip", "auto", "partial"))
    for model in others:
        assert_array_equal(model.cluster_centers_, skip.cluster_centers_)
        assert model.n_passes_ == skip.n_passes_
    assert [model.predict([[np.nan, *X[0, 1:]], X[1]])[0] for model in others] == [-1, skip.labels_[0]]


@pytest.mark.parametrize("metric", ["cosine", "mahalanobis", np.eye(7) + 0.1])
def test_a_metric_with_no_partial_form_names_the_columns(metric):
    frame = pd.DataFrame(blobs(share=0)[0], columns=list("abcdefg"))
    frame.loc[:999, "c"] = frame.loc[2900:, :] = np.nan
    with pytest.raises(InputError, match=r"1,000 of the 2,900 rows .*\([^,]*c'? lacks 1,000\).*missing='skip'"):
        pm.KMeans(4, metric=metric).fit(frame)
    with pytest.raises(InputError, match="not defined"):
        pm.KMeans(4, metric=metric, missing="partial").fit(frame)
    assert pm.KMeans(4, metric=metric, missing="skip").fit(frame).n_skipped_ == 1100


def test_a_column_with_no_value_is_named():
    with pytest.raises(InputError, match=r"spare.* has no value in any row"):
        pm.KMeans(2).fit(pd.DataFrame({"x": [0.5, 1.5, 4.5], "spare": np.nan}))


def test_validity_uses_partial_distances():
    X, _, _ = blobs(600, 12, share=0.1, spread=2.0)
    model = pm.FuzzyCMeans(4, m=2, random_state=0).fit(X)
    found, labels, centers = model.validity(X), model.labels_, model.cluster_centers_
    shares, has = memberships(X, centers, 2), ~np.isnan(X)
    least = min(((a - b) ** 2).sum() for i, a in enumerate(centers) for b in centers[:i])
    assert_allclose(found["xie_beni"], (shares**2 * squares(X, centers)).sum() / len(X) / least)
    assert_allclose(found["silhouette"], silhouette_score(nan_euclidean_distances(X), labels, metric="precomputed"))
    pulls = np.eye(4)[labels].T / has.sum(axis=1)
    means = pulls @ np.nan_to_num(X) / (pulls @ has)
    mean = pulls.sum(axis=0) @ np.nan_to_num(X) / (pulls.sum(axis=0) @ has)
    within, between = squares(X, means)[np.arange(len(X)), labels].sum(), ((means - mean)[labels] ** 2).sum()
    assert_allclose(found["calinski_harabasz"], between / within * (len(X) - 4) / 3)
