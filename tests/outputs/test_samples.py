"""Files that earlier releases wrote keep their meaning. `write_samples` makes those of the current formats."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.errors import InputError

SAMPLES = Path(__file__).parents[1] / "samples"


def standardised(step):
    rows = np.sin(np.arange(200)[:, None] * [step, 2.3])
    return (rows - rows.mean(axis=0)) / rows.std(axis=0)


ROWS = standardised(0.7)
TABLE = pd.DataFrame(ROWS, columns=["a", "b"]).assign(c=1.0)
FITS = {
    "finished": lambda path: pm.KMeans(3, init="random", n_init=2, random_state=0, checkpoint=path),
    "stopped": lambda path: pm.FuzzyCMeans(3, init=ROWS[:3], algorithm="bezdek", max_iter=9, checkpoint=path),
}


def table_model():
    data = pm.open_dataset(TABLE, columns=["b", "a"], nodata=-999)
    return pm.KMeans(3, init=ROWS[:3], metric="mahalanobis").fit(data)


def write_samples(version):
    def stop(step):
        if step.passes == 5:
            raise KeyboardInterrupt

    table_model().save(SAMPLES / f"kmeans_v{version}.pkm")
    FITS["finished"](SAMPLES / f"finished_v{version}.pkc").fit(ROWS)
    with contextlib.suppress(KeyboardInterrupt), progress.watch(stop):
        FITS["stopped"](SAMPLES / f"stopped_v{version}.pkc").fit(ROWS)


@pytest.mark.parametrize("version", [1, 2])
def test_a_model_gives_the_same_distances(version):
    loaded = pm.load(SAMPLES / f"kmeans_v{version}.pkm")
    np.testing.assert_allclose(loaded.transform(TABLE), table_model().transform(TABLE))
    assert (loaded.predict(TABLE.assign(a=[-999] + [0] * 199))[0] == -1) == (version > 1)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", FITS)
def test_a_checkpoint_resumes(name, version, tmp_path):
    passes, path = [], shutil.copy(SAMPLES / f"{name}_v{version}.pkc", tmp_path)
    with progress.watch(lambda step: passes.append(step.passes)):
        resumed = FITS[name](path).fit(ROWS)
    whole = FITS[name](None).fit(ROWS)
    np.testing.assert_allclose(resumed.cluster_centers_, whole.cluster_centers_)
    np.testing.assert_array_equal(resumed.cluster_sizes_, whole.cluster_sizes_)
    assert resumed.n_iter_ == whole.n_iter_
    assert 3 not in passes


@pytest.mark.parametrize("version", [1, 2])
def test_a_finished_checkpoint_refuses_other_rows_with_the_same_moments(version, tmp_path):
    path = shutil.copy(SAMPLES / f"finished_v{version}.pkc", tmp_path)
    with pytest.raises(InputError, match="the values differ"):
        FITS["finished"](path).fit(standardised(0.9))
