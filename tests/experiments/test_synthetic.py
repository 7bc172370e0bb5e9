import numpy as np
import pandas as pd
import pytest
import zarr

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.experiments.synthetic import DTYPES, make, mixture

BLOBS = {"seed": 5, "n_features": 40, "n_clusters": 3}


@pytest.mark.parametrize("dtype", DTYPES)
def test_blobs_lie_about_their_centres(dtype):
    values, classes = make("blobs", 30_000, dtype=dtype)
    truth = mixture("blobs", dtype=dtype)
    noise = (values - truth.centers[classes]) / truth.deviations
    assert values.dtype == dtype
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.03)
    np.testing.assert_allclose(np.bincount(classes), 7500, rtol=0.05)


def test_3p4c_has_the_statistics_of_the_paper():
    values, classes = make("3p4c", 40_000)
    np.testing.assert_allclose(values.mean(axis=0), [12.29, 70.02, 133.94], rtol=0.005)
    np.testing.assert_allclose(values.std(axis=0), [2.86, 22.69, 22.02], rtol=0.015)
    assert np.bincount(classes).tolist() == [10_000] * 4


def test_seeds_and_blocks_differ():
    values = np.concatenate([make(n_rows=5000, **BLOBS | {"seed": seed})[0] for seed in (0, 1)])
    assert len(np.unique(values, axis=0)) == 10_000


@pytest.mark.parametrize("chunk_rows", [None, 700])
@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_stored_rows_are_those_in_memory(tmp_path, request, where, chunk_rows):
    if where == "cluster":
        request.getfixturevalue("cluster")
    values, classes = make(n_rows=5000, **BLOBS)
    for name in ("data.zarr", "data.parquet"):
        pm.generate(tmp_path / name, 5000, classes=True, chunk_rows=chunk_rows, **BLOBS)
        assert pm.open_dataset(tmp_path / name).source.n_features == 40
    group, frame = zarr.open(tmp_path / "data.zarr", mode="r"), pd.read_parquet(tmp_path / "data.parquet")
    np.testing.assert_equal([group["class_id"][:], group["values"][:]], [classes, values])
    np.testing.assert_equal([frame.pop("class_id").to_numpy(), frame.to_numpy()], [classes, values])


def test_an_output_is_replaced_only_on_request(tmp_path):
    pm.generate(tmp_path / "data.zarr", 10)
    with pytest.raises(OutputExistsError):
        pm.generate(tmp_path / "data.zarr", 20)
    pm.generate(tmp_path / "data.zarr", 30, dtype=np.uint8, overwrite=True)
    np.testing.assert_array_equal(zarr.open(tmp_path / "data.zarr", mode="r")[:], make(n_rows=30, dtype="uint8")[0])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "rings"}, "blobs, 3p4c"),
        ({"kind": "3p4c", "n_features": 4}, "does not apply"),
        ({"n_rows": 0}, "n_rows"),
        ({"n_rows": 10**15}, "chunks"),
        ({"n_rows": 10**10, "chunk_rows": 10**9}, "1 GB"),
        ({"spread": float("nan")}, "spread"),
        ({"dtype": "complex64"}, "dtype"),
        ({"seed": -1}, "seed"),
        ({"path": "data.csv"}, "zarr or .parquet"),
    ],
)
def test_mistakes_write_nothing(tmp_path, monkeypatch, settings, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        pm.generate(**{"path": "data.zarr", "n_rows": 10} | settings)
    assert not list(tmp_path.iterdir())
