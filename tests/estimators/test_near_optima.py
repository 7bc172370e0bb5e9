"""Optima that a sample cannot tell apart, and those of FCM that K-means does not lead to."""

from dataclasses import replace

import naive
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.settling import settle_at_once


def three_groups(n=300_000):
    """On a line, with two centres. Joining the left pair is better by about 0.3%, which a sample's noise can hide."""
    rng = np.random.default_rng(0)
    X = np.tile([[-10.0, 0], [0, 0], [10.017, 0]], (n // 3, 1)) + 0.5 * rng.normal(size=(n, 2))
    return np.hstack([X, np.zeros((n, 14))]).astype(np.float32)


def joins_left_pair(model):
    return model.labels_[0] == model.labels_[1] != model.labels_[2]


@pytest.mark.parametrize("change", ["none", "weights", "gaps", "standardized"])
def test_all_rows_decide_between_near_optima_in_one_more_pass(change):
    X, settings, weights = three_groups(), {}, None
    if change == "weights":
        weights = np.repeat(np.random.default_rng(1).uniform(0.5, 2, len(X) // 3), 3)
    elif change == "gaps":
        X[::2, 5], settings = np.nan, {"missing": "partial"}
    elif change == "standardized":
        settings = {"metric": np.full(16, 4.0)}
    fits = [pm.KMeans(2, random_state=seed, **settings).fit(X, sample_weight=weights) for seed in range(8)]
    assert all(map(joins_left_pair, fits))
    passes = {fit.n_passes_ for fit in fits}
    assert passes == {min(passes), min(passes) + 1}  # The sample was right for some seeds, and wrong for others.


def test_centres_that_all_rows_refute_are_dropped_for_good(monkeypatch):
    X, proposals = three_groups(), []
    worse = np.array([X[::3].mean(axis=0), (X[1::3] + X[2::3]).mean(axis=0) / 2], float)

    def misled_review(survey, *_):
        proposals.append(worse)
        return replace(survey.projected_sample), worse

    monkeypatch.setattr("peakmeans.fitting.restarts.reconsider", misled_review)
    assert joins_left_pair(pm.KMeans(2, random_state=0).fit(X))
    assert len(proposals) == 1


def test_rivals_survive_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr("peakmeans.fitting.checkpoint.SLOW_START_SECONDS", -1)
    X = three_groups()
    whole = max((pm.KMeans(2, random_state=seed).fit(X) for seed in range(8)), key=lambda fit: fit.n_passes_)
    resumed = clone(whole).set_params(checkpoint=tmp_path / "fit")

    def interrupt(_):
        if (tmp_path / "fit").exists():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watch(interrupt):
        resumed.fit(X)
    np.testing.assert_array_equal(resumed.fit(X).cluster_centers_, whole.cluster_centers_)
    assert resumed.n_passes_ == whole.n_passes_


@pytest.mark.parametrize("weighted", [False, True])
def test_fcm_is_as_good_as_twenty_random_starts(weighted):
    X = load_wine().data
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X)) if weighted else None
    model = pm.FuzzyCMeans(5, m=1.2, metric="mahalanobis", random_state=0)
    best = clone(model).set_params(init="random", n_init=20).fit(X, sample_weight=weights).objective_
    for seed in range(5):
        assert model.set_params(random_state=seed).fit(X, sample_weight=weights).objective_ <= 1.001 * best


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("m", [None, 1.5])
def test_steps_in_one_call_end_where_the_textbook_rests(m, dtype):
    X = frozen(naive.blobs(700, 5, 6, 2)[0].astype(dtype))
    centers, sums, steps = settle_at_once(X, None, X[:6].astype(float), False, 1e-13, 2000, m)
    X = X.astype(float)
    stepped, objective = (
        naive.bezdek_step(X, centers, m) if m else (naive.lloyd_step(X, centers), naive.sse(X, centers))
    )
    assert 1 < steps < 2000
    np.testing.assert_allclose(centers, stepped, atol=1e-4)
    assert sums.objective == pytest.approx(objective, rel=1e-5)


def test_steps_in_one_call_keep_to_the_sphere_and_leave_empty_clusters_to_the_caller():
    X = np.random.default_rng(0).normal(size=(300, 4))
    X = frozen(X / np.linalg.norm(X, axis=1, keepdims=True))
    np.testing.assert_allclose(np.linalg.norm(settle_at_once(X, None, X[:5], True, 0, 7)[0], axis=1), 1)
    assert settle_at_once(X, None, X[[0, 0, 1]], False, 0, 7) is None
