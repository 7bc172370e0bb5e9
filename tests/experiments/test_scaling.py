import os
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engine.probes import CHUNK_ROWS, CHUNKS, Probed
from PIL import Image

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.experiments.projection import Rates, project
from peakmeans.experiments.scaling import FILES, Scaling

RATES = Rates(1e-7, 2e-7, 0.01, 1e-3, rows=10**8, partitions=400, row_bytes=64, workers=2, threads=2)


def test_the_three_experiments_on_a_given_cluster(cluster, tmp_path):
    probed = Probed(tmp_path)
    result = pm.scale(pm.KMeans(3, random_state=0), probed.array, repeats=2)
    points = [(name, workers, rows // CHUNK_ROWS) for name, workers, _, rows in result.table.iloc[:, :4].to_numpy()]
    assert points[:4] == [("strong", 1, 8), ("strong", 2, 8), ("weak", 1, 4), ("weak", 2, 8)]
    assert points[4:] == [("size", 2, 2), ("size", 2, 4), ("size", 2, 8)]
    parts = result.runs[["reading", "computing", "scheduling"]]
    assert len(parts) == 14
    assert (parts > 0).all(axis=None)
    np.testing.assert_allclose(parts.sum(axis=1), result.runs["seconds"])
    # The first chunk is in every point and the last in four, each of three passes.
    assert probed.reads()["c/0/0"] - probed.reads()[f"c/{CHUNKS - 1}/0"] == 3 * 3
    assert "Projection (not measured), weak scaling to 1,000 workers" in repr(result)

    result.save(tmp_path / "out")
    assert {name for name in os.listdir(tmp_path / "out") if not name.startswith(".")} == set(FILES)
    result.save(tmp_path / "out", overwrite=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out/runs.csv"), result.runs)
    assert Image.open(tmp_path / "out/scaling.png").width > 1000
    with pytest.raises(OutputExistsError):
        result.save(tmp_path / "out")


def test_synthetic_rows_and_one_experiment(cluster):
    result = pm.scale(pm.FuzzyCMeans(2, m=2), experiments="weak", repeats=1, n_rows=2**16, n_features=8)
    assert result.table["rows"].tolist() == [2**15, 2**16]
    assert [axes.get_title("left") for axes in result.figure().axes[:2]] == ["speed-up", "efficiency"]


def test_speed_up_and_efficiency():
    points = [("strong", 1, 100, 8.0), ("strong", 4, 100, 2.5), ("weak", 1, 25, 2.0), ("weak", 4, 100, 4.0)]
    runs = pd.DataFrame(points, columns=["experiment", "workers", "rows", "seconds"])
    runs = runs.assign(threads=2 * runs["workers"], reading=0, computing=0, scheduling=0)
    table = Scaling(runs, project(RATES), 0).table
    assert table["speed_up"].tolist() == pytest.approx([1, 3.2, 1, 2])
    assert table["efficiency"].tolist() == pytest.approx([1, 0.8, 1, 0.5])


def test_the_projection_by_hand():
    strong, weak = project(RATES).to_dict("records")
    assert (strong["seconds"], strong["limit"]) == (pytest.approx(30 / 400 + 0.01 + 0.4), "partitions")
    # 15 s of work on each thread goes as two tasks.
    assert (weak["seconds"], weak["limit"]) == (pytest.approx(15 + 0.01 + 2), "computing")
    assert weak["efficiency"] == pytest.approx(15 / 17.01)
    assert project(replace(RATES, reading=1e-6))["limit"][1] == "storage"
    assert project(replace(RATES, task=0.1))["limit"][1] == "scheduler"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "rows.zarr"}, "KMeans or FuzzyCMeans"),
        ({"X": np.ones((9, 2))}, "stored data"),
        ({"workers": [1, 3]}, "has 2 workers"),
        ({"workers": []}, "whole number"),
        ({"experiments": ["stronger"]}, "unknown"),
        ({"repeats": 0}, "whole number"),
        ({"n_rows": 100}, "too few"),
    ],
)
def test_bad_settings_are_refused(cluster, options, message):
    with pytest.raises(InputError, match=message):
        pm.scale(**options)
