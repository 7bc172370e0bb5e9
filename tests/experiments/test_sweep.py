import itertools

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans as PeerKMeans

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.experiments import descending
from peakmeans.experiments.sweep import last_elbow, recommend
from peakmeans.experiments.synthetic import make
from peakmeans.init import auto
from peakmeans.init.base import InitialCenters

METHODS = [pm.KMeans, pm.FuzzyCMeans]


@pytest.mark.parametrize("method", METHODS)
def test_the_table_describes_the_models_that_separate_fits_give(method):
    X, _ = make("3p4c")
    estimator = method(99, metric="standardized", random_state=1)
    found = pm.sweep(estimator, X, [5, 3, 2, 3])
    assert list(found.models) == list(found.table["k"]) == list(found.table.index) == [2, 3, 5]
    assert estimator.n_clusters == 99 and not hasattr(estimator, "cluster_centers_")
    for k, model in found.models.items():
        alone = method(k, metric="standardized", random_state=1).fit(X)
        assert model.get_params() == alone.get_params()
        np.testing.assert_allclose(model.cluster_centers_, alone.cluster_centers_)
        expected = alone.validity(X) | {"objective": -alone.score(X), "silhouette_is_estimate": False}
        assert found.table.loc[k, list(expected)].to_dict() == pytest.approx(expected)
    assert found.choices["davies_bouldin"] == found.table["davies_bouldin"].idxmin()
    assert found.choices["silhouette"] == found.table["silhouette"].idxmax()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(3))
def test_the_papers_set_has_four_clusters(method, seed):
    found = pm.sweep(method(random_state=0), make("3p4c", seed=seed)[0], range(2, 8))
    assert found.best is found.models[4] and found.inofrep_estimate == 4


@pytest.mark.parametrize("name", ["s4", "a1", "unbalance"])
def test_the_true_k_of_public_sets(shared, name):
    frame = pd.read_csv(shared / "data" / "sipu" / f"{name}.csv.gz")
    k = frame.pop("class").nunique()
    assert pm.sweep(pm.KMeans(random_state=0), frame, range(k // 2, 3 * k // 2 + 1)).best_k == k


@pytest.mark.parametrize("method", METHODS)
def test_the_indices_and_the_peak_count_cost_at_most_two_reads(method):
    X, reads = make("blobs", 80_000, n_features=4, n_clusters=5)[0], []

    def counting(block):
        reads.append(len(block))
        return block

    lazy = da.from_array(X, chunks=(20_000, 4)).map_blocks(counting, meta=X[:0])
    found = pm.sweep(method(random_state=0), pm.open_dataset(lazy, cache=0), range(2, 7))
    assert sum(reads) == found.n_passes * len(X)
    slowest = max(method(k, random_state=0).fit(pm.open_dataset(lazy, cache=0)).n_passes_ for k in found.models)
    assert found.n_passes <= slowest + 2
    assert found.table["silhouette_is_estimate"].all()
    assert found.inofrep_estimate == pm.frequency_polygons(X).selected().n_peaks


def test_inofrep_s_own_settings_give_the_estimate():
    X = make("3p4c")[0]
    found = pm.sweep(pm.KMeans(init=pm.init.InoFrep(bins=100, threshold=3)), X, [2, 3])
    assert found.inofrep_estimate == pm.frequency_polygons(X, 100).selected(3).n_peaks > 4


def test_one_m_serves_every_k():
    X = make("blobs", 600, n_features=24, n_clusters=6, spread=1.0)[0]
    X[:300] += 10
    found = pm.sweep(pm.FuzzyCMeans(random_state=0), X, [2, 6])
    alone = [pm.FuzzyCMeans(k, random_state=0).fit(X).m_ for k in (2, 6)]
    assert alone[0] != alone[1]
    assert {model.m_ for model in found.models.values()} == set(found.table["m"]) == {min(alone)}


@pytest.mark.parametrize("metric", ["euclidean", "standardized"])
@pytest.mark.parametrize("sample_check", [True, False])
def test_the_objective_never_rises_even_when_the_search_fails(sample_check, metric, monkeypatch):
    rng = np.random.default_rng(0)
    X = np.repeat(100.0 * np.arange(8), 40)[:, None] + rng.normal(size=(320, 2))
    search = auto.best_on_sample

    def crowded(survey, k, seed):
        """From k = 5, all the centres but one are stuck in the first cluster."""
        return (
            search(survey, k, seed)
            if k < 5
            else InitialCenters(survey.space.project(X[[*range(k - 1), 40]]), "crowded")
        )

    monkeypatch.setattr(auto, "best_on_sample", crowded)
    if not sample_check:
        monkeypatch.setattr(descending.DescendingAuto, "choose", auto.Auto.choose)
    estimator = pm.KMeans(metric=metric, random_state=0)
    assert pm.KMeans(7, metric=metric).fit(X).inertia_ > pm.KMeans(4, metric=metric).fit(X).inertia_
    found = pm.sweep(estimator, X, [2, 4, 5, 6, 7, 10])
    assert (np.diff(found.table["objective"]) < 0).all()
    assert (found.n_passes <= 4) == sample_check
    for k, model in found.models.items():
        assert -model.score(X) == pytest.approx(found.table["objective"][k])
        assert model.get_params() == estimator.get_params() | {"n_clusters": k}


@pytest.mark.parametrize(
    ("ks", "falls", "elbow"),
    [
        (range(2, 9), [9, 1, 3, 1, 1, 1], 5),  # Clusters in groups: the later elbow, though it is the weaker.
        (range(2, 7), [5, 4, 3, 2], None),
        (range(2, 6), [3, 3, 1], None),
        (range(2, 6), [6, 6, 1], 4),
        ([2, 4, 8, 16, 32], [2, 4, 2, 4], 8),
        (range(2, 10), [9, 1, 1, -6, 7, 1, 1], 3),  # One poor fit.
        (range(2, 6), [1, 0, 0], None),
        ([3], [], None),
    ],
)
def test_the_rule(ks, falls, elbow):
    table = pd.DataFrame({"k": ks, "inertia": np.exp(-np.cumsum([0, *falls])), "silhouette": -np.array(ks)})
    assert last_elbow(table) == elbow and recommend(table) == (elbow or ks[0])
    assert recommend(table.assign(silhouette=ks)) == ks[-1]


def test_weights_decide_the_recommendation():
    rng = np.random.default_rng(0)
    X = np.repeat([[0, 0], [20, 0], [0, 20], [20, 20], [40, 0]], 50, axis=0) + rng.normal(size=(250, 2))
    assert pm.sweep(pm.KMeans(random_state=0), X, range(2, 8)).best_k == 5
    for weights in (np.arange(250) < 150, np.where(np.arange(250) < 150, 2, 1e-6)):
        found = pm.sweep(pm.KMeans(random_state=0), X, range(2, 8), sample_weight=weights)
        expected = found.best.validity(X, sample_weight=weights)
        assert found.best_k == 3 and found.table.loc[3, list(expected)].to_dict() == pytest.approx(expected)


def test_one_cluster_has_a_row_but_no_indices():
    X = make("3p4c")[0]
    found = pm.sweep(pm.KMeans(random_state=0), X, range(1, 7))
    assert found.best_k == 4 and found.table["objective"][1] == pytest.approx(X.var(axis=0).sum() * len(X))
    alone = pm.sweep(pm.KMeans(), X, [1])
    assert alone.best_k == 1 and alone.choices == {}


def test_as_many_clusters_as_distinct_rows():
    assert pm.sweep(pm.KMeans(random_state=0), np.repeat([[0.0], [1], [5], [7]], 5, axis=0), range(2, 5)).best_k == 4


def test_the_end_of_the_range_is_pointed_out():
    X = make("3p4c")[0]
    assert "wider" in pm.sweep(pm.KMeans(), X, range(4, 8))._repr_html_()
    assert "wider" not in pm.sweep(pm.KMeans(), X, range(2, 8))._repr_html_()


def test_a_member_can_be_saved(tmp_path):
    found = pm.sweep(pm.KMeans(random_state=0), X := make("3p4c")[0], range(3, 6))
    found.best.save(tmp_path / "model")
    np.testing.assert_array_equal(pm.load(tmp_path / "model").predict(X), found.best.labels_)


@pytest.mark.parametrize(
    ("estimator", "ks", "message"),
    [
        (PeerKMeans(), [2], "takes a peakmeans"),
        (pm.KMeans(), 5, "must list"),
        (pm.KMeans(), [], "has 0"),
        (pm.KMeans(), itertools.count(2), "has more"),
        (pm.KMeans(), [2, 2.5], "whole number"),
        (pm.KMeans(), [2, 401], "400 distinct rows"),
        (pm.KMeans(init=np.eye(3)), [2, 3], "only one k"),
    ],
)
def test_mistakes(estimator, ks, message):
    with pytest.raises(InputError, match=message):
        pm.sweep(estimator, make("3p4c")[0], ks)
