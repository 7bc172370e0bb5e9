"""The method that the architecture page adds works everywhere, with no change to the package."""

import re
from pathlib import Path

import naive
import numpy as np
import pandas as pd
import pytest
from estimators.toy_method import CauchyMeans

import peakmeans as pm
from peakmeans.engine import progress

X = np.vstack([naive.blobs(600, 2, 3, 9)[0], np.full((5, 2), 60.0)])
FRAME = pd.DataFrame(X, columns=["a", "b"])


def test_the_architecture_page_shows_this_file():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text("utf-8")
    [shown] = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    assert Path(__file__).with_name("toy_method.py").read_text("utf-8").endswith(shown)


def test_it_reaches_its_own_fixed_point():
    model = CauchyMeans(3, radius=2.0, init=X[:3], tol=1e-20).fit(X)
    squares = naive.squared_distances(X, model.cluster_centers_)
    pulls = (squares.argmin(axis=1)[:, None] == np.arange(3)) / (1 + squares / 4)
    np.testing.assert_allclose(model.cluster_centers_, pulls.T @ X / pulls.sum(axis=0)[:, None], atol=1e-7)
    assert model.objective_ == pytest.approx(np.log1p(squares.min(axis=1) / 4).sum()) == -model.score(X)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum())
    np.testing.assert_array_equal(model.cluster_sizes_, np.bincount(model.labels_))


def test_it_saves_loads_and_writes_labels(tmp_path):
    model = CauchyMeans(3, radius=2.0, random_state=0).fit(FRAME)
    model.save(tmp_path / "model.pkm")
    loaded = pm.load(tmp_path / "model.pkm")
    assert (type(loaded), loaded.radius_, loaded.get_params()) == (CauchyMeans, 2.0, model.get_params())
    loaded.write(FRAME[["b", "a"]], tmp_path / "labels.parquet")
    np.testing.assert_array_equal(pd.read_parquet(tmp_path / "labels.parquet")["label"], model.labels_)


def test_it_resumes_from_a_checkpoint(tmp_path):
    whole = CauchyMeans(3, init=X[:3], tol=1e-20).fit(X)
    model, passes = CauchyMeans(3, init=X[:3], tol=1e-20, checkpoint=tmp_path / "fit"), []

    def interrupt(step):
        if step.passes == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.watch(interrupt):
        model.fit(X)
    with progress.watch(lambda step: passes.append(step.passes)):
        model.fit(X)
    assert not {2, 3, 4} & set(passes)
    np.testing.assert_array_equal(model.cluster_centers_, whole.cluster_centers_)


def test_it_can_be_swept():
    found = pm.sweep(CauchyMeans(random_state=0), X[:600], [2, 3, 4, 5])
    assert (found.best_k, list(found.table["radius"])) == (3, [1.0] * 4)
