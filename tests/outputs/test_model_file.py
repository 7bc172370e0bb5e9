from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.experiments.synthetic import make
from peakmeans.init import STARTS
from peakmeans.outputs.archive import read_archive, write_archive

SAMPLE = Path(__file__).parents[1] / "samples" / "model_v1.pkm"
FRAME = pd.DataFrame(make("3p4c")[0], columns=["p1", "p2", "p3"])


def saved_and_loaded(model, folder):
    model.save(folder / "model.pkm", overwrite=True)
    return pm.load(folder / "model.pkm")


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize("metric", ["euclidean", "standardized", "mahalanobis", "cosine", np.diag([1.0, 2, 3])])
def test_a_loaded_model_is_the_saved_one(tmp_path, estimator, metric):
    model = estimator(np.int64(4), init=FRAME[:4].to_numpy(), metric=metric, random_state=3).fit(FRAME)
    loaded = saved_and_loaded(model, tmp_path)
    assert type(loaded) is estimator
    np.testing.assert_equal(loaded.get_params(), model.get_params())
    fitted = [name for name in vars(model) if name.endswith("_") and name != "labels_"]
    np.testing.assert_equal(*({name: getattr(m, name) for name in fitted} for m in (loaded, model)))
    assert not hasattr(loaded, "labels_")
    np.testing.assert_array_equal(loaded.transform(FRAME[["p3", "p1", "p2"]]), model.transform(FRAME))


def test_every_start_object_is_kept(tmp_path):
    for start in STARTS.values():
        assert saved_and_loaded(pm.KMeans(3, init=start(), n_init=1).fit(FRAME), tmp_path).init == start()


def test_no_path_or_generator_is_kept(tmp_path):
    FRAME.to_parquet(tmp_path / "private.parquet")
    model = pm.KMeans(3, random_state=np.random.default_rng(0)).fit(tmp_path / "private.parquet")
    loaded = saved_and_loaded(model.set_params(checkpoint="s3://key:private@bucket/file"), tmp_path)
    assert (loaded.checkpoint, loaded.random_state) == (None, None)
    assert b"private" not in (tmp_path / "model.pkm").read_bytes()


def test_an_unfitted_model_is_not_saved(tmp_path):
    with pytest.raises(NotFittedError):
        pm.KMeans().save(tmp_path / "model.pkm")


def test_the_saved_sample_loads():
    model = pm.load(SAMPLE)
    assert (model.metric, model.m_, list(model.feature_names_in_)) == ("standardized", 2, ["width", "height"])
    rows = pd.DataFrame({"height": [0.0, 1000, 500], "width": [0.0, 10, 5]})
    np.testing.assert_allclose(model.predict_proba(rows), [[1, 0], [0, 1], [0.5, 0.5]], atol=1e-3)


@pytest.mark.parametrize(
    ("part", "name", "value"),
    [
        ("fitted", "n_features_in_", 3),
        ("fitted", "m_", 1),
        ("fitted", "predict", 1),
        ("space", "factor", np.ones(1)),
        ("parameters", "init", {"name": "unknown", "settings": {}}),
    ],
)
def test_inconsistent_contents_are_refused(tmp_path, part, name, value):
    tree = read_archive(SAMPLE, "model", 1)
    tree[part][name] = value
    write_archive(tmp_path / "model.pkm", "model", 1, tree, overwrite=False)
    with pytest.raises(InputError, match="damaged"):
        pm.load(tmp_path / "model.pkm")
