"""Cases that would give a wrong answer with no error."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import zarr

import peakmeans as pm
from peakmeans.errors import InputError

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(600, 2)) + 8 * RNG.integers(3, size=(600, 1))


def store(path, rows):
    if path.suffix == ".zarr":
        zarr.create_array(path, data=rows, chunks=(200, 2), overwrite=True)
    elif path.suffix == ".npy":
        np.save(path, rows)
    else:
        pd.DataFrame(rows, columns=["a", "b"]).to_parquet(path)


@pytest.mark.parametrize(
    ("name", "opener"),
    [
        ("rows.zarr", str),
        ("rows.npy", str),
        ("rows.parquet", str),
        ("rows.zarr", da.from_zarr),
        ("rows.parquet", dd.read_parquet),
    ],
)
def test_lazy_labels_refuse_a_source_that_was_rewritten(tmp_path, name, opener):
    store(path := tmp_path / name, ROWS)
    model = pm.KMeans(3, random_state=0).fit(opener(str(path)))
    np.testing.assert_array_equal(model.labels_, model.predict(ROWS))
    store(path, ROWS[::-1])
    with pytest.raises(InputError, match="has changed since"):
        model.labels_.compute()
    np.testing.assert_array_equal(model.predict(str(path)), model.predict(ROWS[::-1]))


def test_lazy_labels_may_be_stored_beside_their_source(tmp_path):
    group = zarr.open_group(tmp_path / "group.zarr")
    group.create_array("rows", data=ROWS)
    model = pm.KMeans(3, random_state=0).fit(tmp_path / "group.zarr")
    model.labels_.to_zarr(tmp_path / "group.zarr", component="labels")
    np.testing.assert_array_equal(group["labels"][:], model.predict(ROWS))


def test_weights_count_on_a_dataset_of_rows():
    weights = np.where(ROWS[:, 0] < 4, 100.0, 1.0)
    model = pm.KMeans(1).fit(pm.Dataset.of(ROWS), sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_[0], np.average(ROWS, axis=0, weights=weights))
    assert model.score(pm.Dataset.of(ROWS), sample_weight=weights) == pytest.approx(-model.inertia_)


@pytest.mark.parametrize("init", ["k-means++", "k-means||"])
def test_one_far_row_does_not_stop_a_named_start_early(init):
    rows = np.vstack([np.random.default_rng(1).normal(size=(5000, 4)), [[1e6, 0, 0, 0]]])
    model = pm.KMeans(9, init=init, random_state=0).fit(rows)
    converged = pm.KMeans(9, init=model.initial_centers_, tol=0).fit(rows)
    assert model.inertia_ < 1.002 * converged.inertia_
