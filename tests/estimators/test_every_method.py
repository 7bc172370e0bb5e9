"""What every method in the table must do. A new row there is tested here with no more to write."""

import itertools
import json
import warnings
from functools import cache

import dask
import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
import zarr
from engine.probes import Probed
from engine.test_checkpoint import interrupted
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import estimator_checks_generator

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.engine import progress
from peakmeans.engine.connecting import local_cluster
from peakmeans.estimators import METHODS, estimator_class
from peakmeans.init import STARTS
from peakmeans.outputs.formats import WRITERS

TRUTH = np.array([[0.0, 0, 0], [9, 12, 3], [20, 22, 16]]) + 5
CLASSES = np.arange(600) % 3
X = TRUTH[CLASSES] + np.random.default_rng(0).normal(size=(600, 3))
FRAME = pd.DataFrame(X, columns=list("pqr"))
GRID = xr.DataArray(X.reshape(20, 30, 3), {"y": np.arange(20.0, 0, -1), "x": np.arange(30.0)}, ("y", "x", "band"))
METRICS = ["euclidean", "standardized", "mahalanobis", "cosine", [1, 2, 3], [[2, 0.5, 0], [0.5, 1, 0], [0, 0, 3]]]
#: The methods with covariances, which have no meaning for the cosine metric or for partial distances.
ELLIPTICAL = ("gk", "gmm")


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def make(method, k=3, **settings):
    return estimator_class(method)(k, **{"random_state": 0} | settings)


@cache
def fitted(method):
    return make(method).fit(FRAME)


def assert_finds_the_classes(model):
    assert adjusted_rand_score(CLASSES, np.ravel(model.labels_)) == 1


def assert_close(model, other, tolerance=1e-6):
    for name, value in other.model_.to_tree().items():
        if not isinstance(value, str):
            np.testing.assert_allclose(getattr(model, name), value, tolerance, tolerance, err_msg=name)


def bits(model):
    figures = model.model_.to_tree() | {name: vars(model)[name] for name in ("objective_", "n_iter_", "cluster_sizes_")}
    return {name: np.asarray(value).tobytes() for name, value in figures.items()}


def test_scikit_learns_checks(method):
    # Repeated rows and weights draw different starts, as in scikit-learn's KMeans.
    excused = "check_sample_weight_equivalence"
    for estimator, check in estimator_checks_generator(make(method, 2)):
        if not check.func.__name__.startswith((excused, "check_array_api")):
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                check(estimator)


def test_every_start(method):
    for init in (*STARTS, TRUTH[::-1], fitted("kmeans")):
        model = make(method, init=init).fit(FRAME)
        assert_finds_the_classes(model)
        assert model.converged_ and model.objective_ == pytest.approx(fitted(method).objective_, rel=1e-3), init
    np.testing.assert_array_equal(model.labels_, fitted("kmeans").labels_)


def test_every_metric(method):
    for metric in METRICS:
        if metric == "cosine" and method in ELLIPTICAL:
            with pytest.raises(pm.PeakmeansError, match="cosine"):
                make(method, metric=metric).fit(X)
            continue
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = make(method, metric=metric).fit(X)
        assert model.score(X) == pytest.approx(-model.objective_, rel=1e-6), metric
        np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


def test_the_textbook_loop_ends_where_the_default_does(method):
    settings = {"init": X[:3], "tol": 1e-14}
    textbook = make(method, algorithm=estimator_class(method).method.textbook, **settings).fit(X)
    assert_close(make(method, **settings).fit(X), textbook, 1e-5)


def test_every_kind_of_input(method, tmp_path):
    FRAME.to_parquet(tmp_path / "rows.parquet")
    FRAME.to_csv(tmp_path / "rows.csv", index=False)
    zarr.create_array(tmp_path / "rows.zarr", data=X, chunks=(170, 2))
    inputs = [X, da.from_array(X, (250, 2)), scipy.sparse.csr_array(X), GRID, *sorted(tmp_path.iterdir())]
    for data in inputs:
        model = make(method).fit(data)
        assert_close(model, fitted(method), 1e-4)
        np.testing.assert_array_equal(np.ravel(model.predict(data)), fitted(method).labels_)
    assert_close(make(method).fit(X.astype(np.float32)), fitted(method), 1e-3)


def test_chunking_changes_only_rounding_and_skipped_rows_keep_their_place(method):
    rows = naive.blobs(50_000, 3, 5, 4)[0]
    rows[:4_000], rows[40_001, 2] = np.nan, -np.inf
    whole, chunked = (make(method, 5, metric="mahalanobis") for _ in range(2))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert_close(chunked.fit(da.from_array(rows, (9_001, 2))), whole.fit(rows), 1e-7)
    assert isinstance(chunked.labels_, da.Array) and chunked.n_skipped_ == 4_001
    np.testing.assert_array_equal(chunked.labels_, whole.labels_)
    np.testing.assert_array_equal(whole.labels_ == -1, ~np.isfinite(rows).all(axis=1))
    np.testing.assert_array_equal(np.isnan(whole.transform(rows)).all(axis=1), whole.labels_ == -1)


def test_every_format_of_output(method, tmp_path):
    model = make(method).fit(GRID)
    labels, distances = model.predict(GRID).to_numpy(), model.transform(GRID).to_numpy()
    shares = np.asarray(model.predict_proba(GRID)) if model.model_.soft else np.eye(3)[labels]
    np.testing.assert_allclose(shares.sum(axis=-1), 1)
    np.testing.assert_array_equal(shares.argmax(axis=-1), labels)
    for name, format in WRITERS.items():
        path = tmp_path / f"labels{format.suffixes[0]}"
        written = model.write(GRID, path, memberships=True, distances=True)
        np.testing.assert_array_equal(written.cluster_sizes, model.cluster_sizes_, err_msg=name)
    with xr.open_zarr(tmp_path / "labels.zarr") as found:
        np.testing.assert_array_equal(found["label"], labels)
        np.testing.assert_allclose(found["membership"], shares)
        np.testing.assert_allclose(found["distance"], np.take_along_axis(distances, labels[..., None], -1)[..., 0])
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "labels.parquet")["label"], labels.ravel())
    assert model.predict(GRID, smooth=1).shape == labels.shape
    np.testing.assert_allclose(model.nearest(GRID, 2)[1], np.sort(distances)[..., :2], rtol=1e-6)


def test_whole_weights_equal_repeated_rows(method):
    rows, weights = naive.blobs(300, 2, 3, 4)[0], np.random.default_rng(0).integers(4, size=300)
    weighted = make(method, init=rows[:3], tol=1e-20, max_iter=2000).fit(rows, sample_weight=weights)
    assert_close(weighted, clone(weighted).fit(rows.repeat(weights, axis=0)), 1e-5)
    assert (weighted.labels_ >= 0).all()


def test_prepared_columns(method, tmp_path):
    table = FRAME.assign(p=FRAME["p"] * 1e4, plan=np.array(["basic", "plus", "max"])[CLASSES])
    model = make(method, prepare="auto").fit(table)
    assert_finds_the_classes(model)
    np.testing.assert_allclose(np.sort(model.cluster_centers_[:, 0]), TRUTH[:, 0] * 1e4, rtol=0.1)
    model.save(tmp_path / "model.pkm")
    np.testing.assert_array_equal(pm.load(tmp_path / "model.pkm").predict(table.iloc[:, ::-1]), model.labels_)


@pytest.mark.filterwarnings("ignore::peakmeans.DataWarning")
def test_rows_with_gaps(method):
    rows = X.copy()
    rows[::4, 2] = np.nan
    assert make(method, missing="skip").fit(rows).n_skipped_ == 150
    if method in ELLIPTICAL:
        with pytest.raises(pm.PeakmeansError, match="missing"):
            make(method, missing="partial").fit(rows)
    else:
        assert_finds_the_classes(make(method).fit(rows))


@pytest.mark.filterwarnings("ignore::peakmeans.DataWarning")
def test_degenerate_data(method):
    cases = {
        "a constant column": (np.column_stack([X, np.full(600, 7.0)]), CLASSES),
        "a repeated column": (X[:, [0, 1, 0]], CLASSES),
        "one column": (X[:, [1]], CLASSES),
        "a collapsed cluster": (np.where(CLASSES[:, None] == 0, TRUTH[0], X), CLASSES),
        "only copies": (TRUTH[CLASSES], CLASSES),
        "a row for each cluster": (X[:6], np.arange(6)),
        "equal rows": (np.ones((5, 2)), np.zeros(5)),
        "one cluster": (X, np.zeros(600)),
    }
    for (case, (rows, classes)), dtype in itertools.product(cases.items(), (np.float64, np.float32)):
        model = make(method, len(set(classes))).fit(rows.astype(dtype))
        assert adjusted_rand_score(classes, model.labels_) > 0.95, case
        numbers = [value for value in model.model_.to_tree().values() if not isinstance(value, str)]
        assert all(np.isfinite(part).all() for part in (*numbers, model.objective_, model.transform(rows))), case
    with pytest.raises(pm.PeakmeansError, match="3 distinct rows"):
        make(method, 4).fit(TRUTH[CLASSES])


def test_threads_and_a_cluster_that_loses_a_worker_give_the_same_bits(forked_workers, tmp_path):
    probed = Probed(tmp_path)
    with dask.config.set(num_workers=1):
        expected = {method: bits(make(method, 4).fit(probed.path)) for method in METHODS}
    with local_cluster(2):
        for method in METHODS:
            # In the second pass, when the workers hold the blocks and the method's own totals are under way.
            armed = []

            def arm(step, armed=armed):
                if step.passes == 1 and not armed:
                    armed.append(probed.trap(5, "die"))

            with progress.watch(arm):
                assert bits(make(method, 4).fit(pm.open_dataset(probed.array, cache=0))) == expected[method], method
            assert armed and not probed.traps_left()


def test_a_fit_stopped_at_every_pass_resumes_to_the_same_bits(method, tmp_path):
    rows = naive.blobs(40_000, 4, 3, 1.5)[0]
    textbook = {"algorithm": estimator_class(method).method.textbook, "init": "random", "n_init": 2, "max_iter": 3}
    for number, settings in enumerate(({}, textbook)):
        resumed = make(method, checkpoint=tmp_path / f"fit-{number}", **settings)
        assert next(passes for passes in itertools.count(2) if not interrupted(resumed, rows, passes)) > 2
        whole = make(method, **settings).fit(rows)
        assert bits(resumed) == bits(whole) == bits(clone(resumed).fit(rows))
        np.testing.assert_array_equal(resumed.initial_centers_, whole.initial_centers_)
    with pytest.raises(pm.PeakmeansError, match="other settings"):
        resumed.set_params(tol=0.5).fit(rows)


def test_a_loaded_model_is_the_saved_one(method, tmp_path):
    model = fitted(method)
    model.save(tmp_path / "model.pkm")
    loaded = pm.load(tmp_path / "model.pkm")
    assert (type(loaded), loaded.get_params(), bits(loaded)) == (type(model), model.get_params(), bits(model))
    np.testing.assert_array_equal(loaded.transform(FRAME[list("rpq")]), model.transform(FRAME))
    assert loaded.score(FRAME) == model.score(FRAME)


def test_sweep_finds_k_and_the_model_of_a_separate_fit(method):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = pm.sweep(make(method, 9), FRAME, range(2, 5))
    assert found.best_k == 3
    shared = {"m": found.best.m_} if hasattr(found.best, "m_") else {}  # One m serves every k.
    assert_close(found.best, make(method, **shared).fit(FRAME), 1e-4)
    assert found.table.loc[3, "calinski_harabasz"] == pytest.approx(found.best.validity(FRAME)["calinski_harabasz"])


def test_compare_runs_the_textbook_loop(method):
    runs = pm.compare(make(method), FRAME, starts=["al-daoud"], repeats=1, classes=CLASSES).runs
    model = make(method, init="al-daoud", algorithm=estimator_class(method).method.textbook).fit(FRAME)
    assert runs.loc[0, "objective"] == pytest.approx(model.objective_)
    assert runs.loc[0, "error_index"] == 0 and runs.loc[0, "iterations"] >= model.n_iter_


def test_describe_counts_the_labelled_rows(method):
    model = fitted(method)
    found = model.describe(FRAME)
    assert found.clusters["rows"].tolist() == np.bincount(model.labels_).tolist()
    assert str(found).count("Cluster") == 3 and type(model).__name__ in model._repr_html_()


def test_plots(method):
    model = fitted(method)
    figures = [pm.plots.clusters(model, FRAME), pm.plots.convergence(model), pm.plots.heat_map(model.describe(FRAME))]
    figures.append(pm.plots.raster(make(method).fit(GRID), GRID))
    assert all(any(axes.has_data() for axes in figure.axes) for figure in figures)


def test_the_command_line(method, tmp_path, monkeypatch, capsys):
    def command(line):
        assert run([*line.split(), "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    monkeypatch.chdir(tmp_path)
    FRAME.to_parquet("rows.parquet")
    given = f"rows.parquet --method {method} --seed 0"
    command(f"fit {given} -k 3 --memberships --out result")
    assert_close(pm.load("result"), fitted(method))
    command("predict result rows.parquet --out labels.csv")
    np.testing.assert_array_equal(pd.read_csv("labels.csv")["label"], fitted(method).labels_)
    assert command(f"sweep {given} -k 2..3")["best_k"] == 3
    assert command(f"compare {given} -k 3 --starts subtractive --repeats 1")
    assert command("describe result rows.parquet")
    assert run(f"fit {given} -k 3".split()) == 0 and fitted(method).model_.title in capsys.readouterr().out
