import json

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

import peakmeans as pm
from peakmeans.methods.fuzzy.fuzziness import least_distance

METRICS = {"euclidean": "euclidean", "diagonal": "standardized", "mahalanobis": "mahalanobis"}


def reference_runs(shared, name):
    X = pd.read_csv(shared / "data/uci" / f"{name}.csv").iloc[:, :-1].to_numpy(float)
    for run in json.loads((shared / "reference" / f"fcm_{name}.json").read_text())["runs"]:
        if run["converged"] and not run["coincident_centres"]:
            options = {"m": run["m"], "metric": METRICS[run["norm"]], "init": X[run["start_rows0"]]}
            yield X, run, {"n_clusters": run["c"], "max_iter": 20_000, **options}


@pytest.mark.filterwarnings("ignore:Some centres have merged")
@pytest.mark.parametrize("name", ["iris", "wine", "glass"])
def test_reference_solutions(shared, name):
    for X, run, options in reference_runs(shared, name):
        for algorithm in ("bezdek", "auto"):
            model = pm.FuzzyCMeans(tol=1e-22, algorithm=algorithm, **options).fit(X)
            np.testing.assert_allclose(model.cluster_centers_, run["centres"], rtol=1e-6, atol=1e-7)
            np.testing.assert_allclose(model.predict_proba(X[:5]), run["u_first5"], atol=1e-6)
            assert model.objective_ == pytest.approx(run["objective"], rel=1e-9)
        paper = pm.FuzzyCMeans(tol=1e-6, stop="memberships", algorithm="bezdek", **options).fit(X)
        assert paper.n_iter_ == run["iterations"]["sum_abs_dU_1e6"]


def test_reference_solution_in_chunks_on_a_cluster(shared, cluster):
    X, run, options = next(reference_runs(shared, "wine"))
    for chunks in (1, 13), (50, 4):
        model = pm.FuzzyCMeans(tol=1e-22, **options).fit(da.from_array(X, chunks))
        np.testing.assert_allclose(model.cluster_centers_, run["centres"], rtol=1e-7)


def test_iris_reaches_the_published_solution():
    X = load_iris().data
    model = pm.FuzzyCMeans(2, m=2, init=X[[37, 112]], stop="memberships", tol=1e-6, algorithm="bezdek").fit(X)
    assert (model.n_iter_, model.objective_) == (15, pytest.approx(128.894897485923))
    np.testing.assert_allclose(model.cluster_centers_[0], [5.0233176, 3.3806713, 1.5718382, 0.2904830], atol=1e-6)
    assert model.inertia_ == pytest.approx(naive.sse(X, model.cluster_centers_))
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


@pytest.mark.parametrize("m", [1.01, 1.5, 2, 3])
def test_textbook_steps(m):
    X, *_ = naive.blobs(700, 5, 4, 3)
    weights, centers = np.random.default_rng(0).random(700), X[:4]
    model = pm.FuzzyCMeans(4, m=m, init=centers, max_iter=3, algorithm="bezdek").fit(X, sample_weight=weights)
    for entry in model.history_:
        centers, objective = naive.bezdek_step(X, centers, m, weights)
        np.testing.assert_allclose(entry["centers"], centers, atol=1e-10)
        assert entry["objective"] == pytest.approx(objective)
    assert model.objective_ == pytest.approx(naive.bezdek_step(X, centers, m, weights)[1])


@pytest.mark.parametrize("metric", ["euclidean", "standardized", "cosine"])
def test_corrected_passes_reach_the_textbook_solution(metric):
    X = np.random.default_rng(0).lognormal(0, 0.6, (70_000, 3))
    X[:: 11 if metric == "cosine" else 9, 0] = np.nan  # Over a tenth get partial distances.
    weights = np.random.default_rng(1).uniform(0, 2, len(X))
    fast = pm.FuzzyCMeans(4, m=2, metric=metric, tol=1e-12, random_state=0).fit(X, sample_weight=weights)
    options = {"init": fast.initial_centers_, "tol": 1e-14, "max_iter": 2000, "algorithm": "bezdek"}
    plain = pm.FuzzyCMeans(4, m=2, metric=metric, **options).fit(X, sample_weight=weights)
    np.testing.assert_allclose(fast.cluster_centers_, plain.cluster_centers_, atol=1e-4)
    objectives = [entry["objective"] for entry in fast.history_] + [fast.objective_]
    assert (np.diff(objectives) <= 1e-12 * objectives[0]).all()
    assert fast.n_passes_ <= 8 < plain.n_passes_ / 4


def test_a_bad_accelerated_update_is_replaced_by_the_plain_step(monkeypatch):
    from peakmeans.methods.fuzzy import bezdek as fuzzy

    honest = fuzzy._Corrected.evaluate

    def misled(self, run, last):
        totals = yield from honest(self, run, last)
        totals.residuals[:] += 0.5 * totals.weights[:, None]
        return totals

    monkeypatch.setattr(fuzzy._Corrected, "evaluate", misled)
    X, *_ = naive.blobs(50_000, 2, 3, 6)
    model = pm.FuzzyCMeans(3, m=2, tol=0, max_iter=2, random_state=0).fit(X)
    first, second = (entry["centers"] for entry in model.history_)
    np.testing.assert_allclose(second, naive.bezdek_step(X, first, 2)[0], atol=1e-10)
    np.testing.assert_array_equal(second, model.cluster_centers_)


def test_default_m_recovers_clusters_in_128_dimensions():
    X, truth, _ = naive.blobs(6_000, 128, 20, 0.8)
    model = pm.FuzzyCMeans(20, random_state=0).fit(X.astype(np.float32))
    assert model.m_ < 2
    assert naive.centroid_index(model.cluster_centers_, truth) == 0
    assert least_distance(model.cluster_centers_.astype(float)) > 0.3 * least_distance(truth)
    with pytest.warns(ConvergenceWarning, match=rf"merged at m=2; try m={model.m_}"):
        assert pm.FuzzyCMeans(20, m=2, random_state=0).fit(X.astype(np.float32)).m_ == 2


def test_default_m_is_2_on_iris_and_keeps_waveform_distinct(shared):
    assert pm.FuzzyCMeans(3, random_state=0).fit(load_iris().data).m_ == 2
    X = pd.read_csv(shared / "data/uci/waveform.csv").iloc[:, :-1]
    fuzzy, hard = (kind(6, random_state=0).fit(X).cluster_centers_ for kind in (pm.FuzzyCMeans, pm.KMeans))
    assert least_distance(fuzzy) > 0.05 * least_distance(hard)
