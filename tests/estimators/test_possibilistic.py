import warnings

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from engine.probes import overlapping_rows
from scipy.spatial.distance import pdist
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import roc_auc_score

import peakmeans as pm

IRIS = load_iris().data
TIGHT = {"tol": 1e-22, "max_iter": 5000, "random_state": 0}


def squares_and_scales(X, centers):
    """Partial distances, which are the plain ones for whole rows; and what each value counts for."""
    present = ~np.isnan(X)
    scales = present * (X.shape[1] / present.sum(axis=1, keepdims=True))
    return np.nansum((X[:, None] - centers) ** 2 * scales[:, None], axis=2), scales


def powered_memberships(squares, m):
    shares = (squares.min(axis=1, keepdims=True) / squares) ** (1 / (m - 1))
    return (shares / shares.sum(axis=1, keepdims=True)) ** m


def spreads_at(X, centers, m, weights):
    squares, _ = squares_and_scales(X, centers)
    pulls = powered_memberships(squares, m) * weights[:, None]
    return (pulls * squares).sum(axis=0) / pulls.sum(axis=0)


def step(X, centers, spreads, weights, m, eta, a, b):
    """The next centres, and the objective and the typicalities at these."""
    squares, scales = squares_and_scales(X, centers)
    t = 1 / (1 + (b * squares / spreads) ** (1 / (eta - 1)))
    pulls = (a * powered_memberships(squares, m) + b * t**eta) * weights[:, None]
    objective = (pulls * squares).sum() + weights @ (1 - t) ** eta @ spreads
    return pulls.T @ (np.nan_to_num(X) * scales) / (pulls.T @ scales), objective, t


@pytest.mark.parametrize(
    ("d", "k", "dtype", "gaps", "settings"),
    [
        (3, 4, "float64", False, {"m": 2, "eta": 2, "a": 1, "b": 1}),
        (5, 3, "float64", False, {"m": 1.6, "eta": 3.5, "a": 0.4, "b": 2.5}),
        (1, 2, "float64", False, {"m": 2, "eta": 1.1, "a": 0, "b": 1}),
        (9, 33, "float64", False, {"m": 1.3, "eta": 2, "a": 2, "b": 3}),
        (4, 3, "float64", True, {"m": 2, "eta": 1.7, "a": 1, "b": 2}),
        (6, 5, "float32", False, {"m": 2, "eta": 2.5, "a": 1, "b": 1}),
    ],
)
def test_it_takes_the_naive_steps_under_any_chunking(d, k, dtype, gaps, settings):
    X, rng = naive.blobs(1_203, d, k, 4)[0].astype(dtype), np.random.default_rng(0)
    start, weights = X[:k] + 0.1, rng.uniform(0, 2, len(X))
    X[:, 1:][gaps & (rng.random((len(X), d - 1)) < 0.2)] = np.nan
    centers, tolerance = start.astype(float), 1e-9 if dtype == "float64" else 1e-4
    for _ in range(4):
        squares, scales = squares_and_scales(X, centers)
        pulls = powered_memberships(squares, settings["m"]) * weights[:, None]
        centers = pulls.T @ (np.nan_to_num(X) * scales) / (pulls.T @ scales)
    spreads = spreads_at(X, centers, settings["m"], weights)
    for _ in range(4):
        centers = step(X, centers, spreads, weights, **settings)[0]
    _, objective, typicality = step(X, centers, spreads, weights, **settings)
    for data in (X, da.from_array(X, (257, 2))):
        model = pm.PossibilisticCMeans(k, init=start, algorithm="bezdek", max_iter=4, tol=0, **settings)
        model.fit(data, sample_weight=weights)
        np.testing.assert_allclose(model.cluster_centers_, centers, atol=tolerance)
        np.testing.assert_allclose(model.spreads_, spreads, rtol=tolerance)
        np.testing.assert_allclose(model.typicality(data), typicality, atol=tolerance)
        assert model.objective_ == pytest.approx(objective, rel=tolerance)
        np.testing.assert_array_equal(model.initial_centers_, start)


@pytest.mark.parametrize("algorithm", ["auto", "bezdek"])
def test_the_objective_on_iris(algorithm):
    model = pm.PossibilisticCMeans(3, m=2, algorithm=algorithm, **TIGHT).fit(IRIS)
    assert model.objective_ == pytest.approx(238.017083, abs=1e-6)
    objectives = [entry["objective"] for entry in model.history_]
    assert model.converged_ and (np.diff(objectives) < 1e-9).all()


def test_coincident_centres_are_reported():
    with pytest.warns(ConvergenceWarning, match="coincide at `a=0`.*raise `a`"):
        model = pm.PossibilisticCMeans(3, a=0, random_state=0).fit(IRIS)
    assert model.m_ == 2


def test_m_is_lowered_where_typicalities_would_pull_centres_together():
    X = overlapping_rows()
    assert pm.FuzzyCMeans(4, random_state=0).fit(X).m_ == 2
    with pytest.warns(ConvergenceWarning, match="coincide"):
        pm.PossibilisticCMeans(4, m=2, random_state=0).fit(X)
    with warnings.catch_warnings(action="error"):
        model = pm.PossibilisticCMeans(4, random_state=0).fit(X)
    fuzzy = pm.FuzzyCMeans(4, m=model.m_, init=model.cluster_centers_).fit(X)
    assert model.m_ < 2 and pdist(model.cluster_centers_).min() > 0.05 * pdist(fuzzy.cluster_centers_).min()
    np.testing.assert_allclose(model.spreads_, spreads_at(X, fuzzy.cluster_centers_, model.m_, np.ones(len(X))), 1e-3)


@pytest.mark.parametrize("metric", ["euclidean", "standardized"])
def test_the_default_ends_at_a_solution_of_all_rows_in_few_passes(metric):
    X = naive.blobs(400_000, 4, 5, 4, seed=3)[0]
    model = pm.PossibilisticCMeans(5, metric=metric, random_state=0).fit(da.from_array(X, (90_000, 4)))
    fuzzy = pm.FuzzyCMeans(5, metric=metric, random_state=0).fit(X)
    scale, ones = X.std(axis=0, ddof=1) if metric == "standardized" else 1, np.ones(len(X))
    spreads = spreads_at(X / scale, fuzzy.cluster_centers_ / scale, 2, ones)
    np.testing.assert_allclose(model.spreads_, spreads, rtol=1e-5)
    moved, objective, _ = step(X / scale, model.cluster_centers_ / scale, spreads, ones, 2, 2, 1, 1)
    np.testing.assert_allclose(moved * scale, model.cluster_centers_, atol=1e-3)
    assert model.objective_ == pytest.approx(objective, rel=1e-5)
    assert model.n_passes_ <= 8


@pytest.mark.parametrize("seed", range(3))
def test_noise_pulls_it_less_than_fcm_and_is_untypical(seed):
    rng, truth = np.random.default_rng(seed), np.array([[0.0, 0], [10, 0], [0, 10], [10, 10]])
    X = np.vstack([truth.repeat(900, axis=0) + rng.normal(size=(3600, 2)), rng.uniform(-15, 25, (400, 2))])
    model, fuzzy = (kind(4, random_state=seed).fit(X) for kind in (pm.PossibilisticCMeans, pm.FuzzyCMeans))
    assert naive.sse(truth, model.cluster_centers_) < naive.sse(truth, fuzzy.cluster_centers_)
    assert roc_auc_score(np.arange(4000) < 3600, model.typicality(X).max(axis=1)) > 0.95


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "cosine"])
def test_copies_of_a_row_are_typical_of_their_cluster_alone(dtype, metric):
    X = np.array([[0.1, 0.7], [3.3, 0.2], [-5, 9.1]], dtype).repeat(20, axis=0)
    model = pm.PossibilisticCMeans(3, metric=metric, random_state=0).fit(X)
    np.testing.assert_allclose(model.typicality(X), np.eye(3)[model.labels_], atol=0.02)


@pytest.mark.parametrize("scale", [1e-17, 1e17])
def test_the_scale_of_float32_rows_changes_no_typicality(scale):
    plain, scaled = IRIS.astype("float32"), (IRIS * scale).astype("float32")
    expected, found = (pm.PossibilisticCMeans(3, random_state=0).fit(X).typicality(X) for X in (plain, scaled))
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("wrong", [{"eta": 1}, {"eta": np.inf}, {"a": -1}, {"a": np.nan}, {"b": 0}, {"b": "1"}])
def test_mistakes_are_named(wrong):
    with pytest.raises(pm.PeakmeansError, match=f"`{next(iter(wrong))}` must be"):
        pm.PossibilisticCMeans(3, **wrong).fit(IRIS)


@pytest.mark.parametrize("suffix", ["zarr", "nc", "parquet", "csv", "tif"])
@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_every_format_holds_the_typicalities(suffix, tmp_path):
    coords = {"y": np.arange(10.0, 0, -1), "x": np.arange(15.0)}
    grid = xr.DataArray(IRIS.reshape(10, 15, 4).copy(), dims=("y", "x", "band"), coords=coords)
    grid[2, 3] = np.nan
    model, path = pm.PossibilisticCMeans(3, random_state=0).fit(grid), tmp_path / f"labels.{suffix}"
    for _ in range(2):
        model.write(grid, path, typicalities=True, overwrite=True)
    if suffix == "tif":
        with pytest.importorskip("rasterio").open(tmp_path / "labels_typicality.tif") as file:
            found = np.moveaxis(file.read(), 0, -1)
    elif suffix == "csv":
        found = pd.read_csv(path).filter(like="typicality_").to_numpy()
    elif suffix == "parquet":
        found = np.stack(pd.read_parquet(path)["typicality"])
    else:
        with xr.open_dataset(path, engine="zarr" if suffix == "zarr" else "h5netcdf") as written:
            found = written["typicality"].sel(cluster=[0, 1, 2]).transpose("y", "x", "cluster").to_numpy()
    np.testing.assert_allclose(found.reshape(10, 15, 3), model.typicality(grid), rtol=1e-12)
    assert np.isnan(found).sum() == 3


def test_the_command_line_takes_each_parameter_and_writes_typicalities(tmp_path, monkeypatch, capsys):
    from peakmeans.cli.app import run

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(IRIS, columns=list("pqrs")).to_parquet("iris.parquet")
    line = "fit iris.parquet -k 3 --seed 0 --typicalities --out result"
    assert run(line.split()) and "Add --method pfcm" in capsys.readouterr().err
    assert run(f"{line} --method pfcm -m 1.8 --eta 2.5 -a 2 -b 3".split()) == 0
    expected = pm.PossibilisticCMeans(3, m=1.8, eta=2.5, a=2, b=3, random_state=0).fit(IRIS).typicality(IRIS)
    np.testing.assert_allclose(np.stack(pd.read_parquet("result/labels.parquet")["typicality"]), expected)


def test_other_methods_refuse_to_write_typicalities(tmp_path):
    with pytest.raises(pm.PeakmeansError, match="no `typicalities`"):
        pm.FuzzyCMeans(3).fit(IRIS).write(IRIS, tmp_path / "labels.csv", typicalities=True)
    assert not list(tmp_path.iterdir())
