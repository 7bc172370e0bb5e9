import dask.array as da
import numpy as np
import pytest

import peakmeans as pm
from peakmeans.features.survey import take_survey


@pytest.fixture(scope="module")
def holed():
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(90_000, 5)) @ rng.normal(size=(5, 5)) + 1e6, rng.exponential(size=90_000) ** 2
    X[::7, 1], X[3, 4], weights[::5] = np.nan, np.inf, 0
    return X, weights, np.isfinite(X).all(axis=1)


def test_moments_match_numpy(holed):
    X, weights, finite = holed
    moments = take_survey(pm.open_dataset(X, weights=weights), "mahalanobis", 2, 0).moments
    assert (moments.n_rows, moments.n_skipped) == ((finite & (weights > 0)).sum(), (~finite).sum())
    np.testing.assert_array_equal(moments.missing, (~np.isfinite(X)).sum(axis=0))
    np.testing.assert_array_equal(moments.high, X[finite & (weights > 0)].max(axis=0))
    np.testing.assert_allclose(moments.mean, np.average(X[finite], 0, weights[finite]), rtol=1e-13)
    covariance = np.cov(X[finite].T, aweights=weights[finite], ddof=0)
    np.testing.assert_allclose(moments.scatter / moments.weight, covariance, rtol=1e-7)


@pytest.mark.parametrize("weighted", [False, True])
def test_the_sample_ignores_chunking_and_is_unbiased(holed, weighted):
    X, weights, finite = holed
    weights = weights if weighted else None
    whole = take_survey(pm.open_dataset(X, weights=weights), "euclidean", 2, 5).sample
    chunked = take_survey(pm.open_dataset(da.from_array(X, (7_001, 2)), weights=weights), "euclidean", 2, 5).sample
    np.testing.assert_array_equal(whole.positions, chunked.positions)
    np.testing.assert_array_equal(whole.values, X[whole.positions])
    assert len(whole) == len(set(whole.positions)) == 32_768
    if weighted:
        heavy = weights > np.quantile(weights, 0.9)
        share = whole.weights[heavy[whole.positions]].sum() / whole.weights.sum()
        assert share == pytest.approx(weights[heavy & finite].sum() / weights[finite].sum(), abs=0.01)
    else:
        assert whole.positions.mean() == pytest.approx(45_000, rel=0.02)


def test_distinct_rows_that_the_sample_missed_are_found():
    X = np.zeros((600_000, 2), np.uint8)
    X[[5, 300_000, 599_999]] = [[1, 0], [0, 2], [3, 3]]
    assert sorted(pm.KMeans(4, random_state=0).fit(X).cluster_sizes_) == [1, 1, 1, 599_997]
    with pytest.raises(ValueError, match="4 distinct rows"):
        pm.KMeans(5).fit(X)


@pytest.mark.parametrize(("usable", "complete"), [(40, True), (20_000, True), (100_000, False)])
def test_mostly_missing_data_still_gives_a_sample(usable, complete):
    X = np.full((2_000_000, 1), np.nan, np.float32)
    X[-usable:, 0] = np.arange(usable)
    sample = take_survey(pm.open_dataset(X), "euclidean", 2, 0).sample
    assert (len(sample), sample.complete) == (min(usable, 32_768), complete)
