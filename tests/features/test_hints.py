"""What a fit and a labelling say about the data."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import DataWarning, InputError

IRIS = load_iris(as_frame=True).data.set_axis(["a", "b", "c", "<d>"], axis=1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        yield


def test_ordinary_data_raises_no_alarm():
    rng = np.random.default_rng(0)
    for X in (IRIS, np.arange(10_000.0)[:, None], rng.integers(-99, 100, (2000, 3)), rng.choice([0, 65535], (99, 5))):
        model = pm.KMeans(3, random_state=0).fit(X)
        assert model.hints_ == []
        assert model.write(X, "labels.zarr", overwrite=True).n_outside == 0


def test_a_column_chosen_by_name_is_no_misreading():
    data = pm.open_dataset(IRIS.assign(target=IRIS.b), columns=["a", "target"])
    assert pm.KMeans(3, random_state=0).fit(data).hints_ == []


@pytest.mark.parametrize(
    ("X", "advice"),
    [
        (IRIS.assign(target=np.arange(150) // 50), "keep='target'"),
        (IRIS.replace(5.0, -999), "nodata=-999"),
        ((IRIS * 1e4).replace(5e4, -999), "nodata=-999"),
    ],
)
def test_a_probable_misreading_is_a_warning(X, advice):
    with pytest.warns(DataWarning, match=advice) as caught:
        model = pm.KMeans(3, metric="standardized", random_state=0).fit(X)
    assert model.hints_ == [str(warning.message) for warning in caught]
    assert caught[0].filename == __file__


def test_hints_are_saved_and_shown(capsys):
    (IRIS * [1, 1, 1, 100]).to_parquet("x.parquet")
    assert run(["fit", "x.parquet", "-k3", "--out=result", "--report=page.html", "--json"]) == 0
    [hint] = json.loads(capsys.readouterr().out)["hints"]
    assert "--metric standardized" in hint
    model = pm.load("result")
    assert model.hints_[0].startswith("<d> holds 99.9% of the variance")
    for page in (model._repr_html_(), Path("page.html").read_text("utf-8")):
        assert "&lt;d&gt; holds 99.9%" in page


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis", "cosine"])
def test_rows_beyond_the_training_rows_are_counted(metric, dtype):
    X = IRIS.astype(dtype)
    model = pm.KMeans(3, metric=metric, random_state=0).fit(X)
    X.loc[:6, "b"], X.loc[6, "a"] = -50, np.nan
    written = model.write(X, "labels.parquet")
    assert (written.n_outside, written.n_skipped) == (6, 1)


def test_other_units_are_a_warning_and_a_line_of_the_summary(capsys):
    model = pm.KMeans(3, random_state=0).fit(IRIS)
    with pytest.warns(DataWarning, match="150 of the 150 rows"):
        model.write(IRIS * 10, "labels.parquet")
    model.save("model.pkm")
    IRIS.replace(7.9, 8).to_parquet("x.parquet")
    assert run(["predict", "model.pkm", "x.parquet", "--out=more.parquet"]) == 0
    assert "1 row farther out" in capsys.readouterr().out


@pytest.mark.parametrize("blank", [np.nan, None, pd.NA])
def test_labelling_no_row_is_an_error_that_names_the_column(blank, tmp_path):
    model, X = pm.FuzzyCMeans(3, random_state=0).fit(IRIS), IRIS.assign(c=blank)
    for label in (model.predict, model.predict_proba, model.transform, lambda X: model.write(X, "labels.zarr")):
        with pytest.raises(InputError, match="'c'"):
            label(X)
    assert list(tmp_path.iterdir()) == []
