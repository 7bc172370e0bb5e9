import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pytest
import zarr
from engine.probes import bits, overlapping_rows
from sklearn.base import clone

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.errors import InputError, WriteError
from peakmeans.outputs.archive import read_archive, write_archive

SAMPLE = Path(__file__).parents[1] / "samples/checkpoint_v1.pkc"
ROWS = overlapping_rows()


def interrupted(model, data, passes):
    """Whether the fit was still going, and so stopped, when this many passes were complete."""

    def listener(step):
        if (step.passes or 0) >= passes:
            raise KeyboardInterrupt

    try:
        with progress.watch(listener):
            model.fit(data)
    except KeyboardInterrupt:
        return True
    return False


def everything(model):
    history = [{key: np.asarray(value).tobytes() for key, value in entry.items()} for entry in model.history_]
    for entry in history:
        del entry["passes"]
    return bits(model), model.initial_centers_.tobytes(), model.init_, model.converged_, history


@pytest.mark.parametrize(
    "model",
    [
        pm.KMeans(9, tol=0),
        pm.KMeans(6, init="random", n_init=3, metric="mahalanobis", max_iter=12),
        pm.KMeans(5, init="k-means||", algorithm="lloyd", metric="cosine", max_iter=4),
        pm.FuzzyCMeans(5),
        pm.FuzzyCMeans(3, init="inofrep", algorithm="bezdek", stop="memberships", tol=900),
    ],
)
def test_a_fit_stopped_at_every_pass_reaches_the_uninterrupted_bits(model, tmp_path):
    whole = clone(model).set_params(random_state=1).fit(ROWS)
    resumed = clone(whole).set_params(checkpoint=tmp_path / "fit")
    stops = next(passes for passes in itertools.count(2) if not interrupted(resumed, ROWS, passes))
    assert stops > 2
    assert everything(resumed) == everything(whole)
    assert everything(clone(resumed).fit(ROWS)) == everything(whole)
    assert os.listdir(tmp_path) == ["fit"]


def test_a_killed_process_resumes_with_its_own_seed_and_repeats_only_the_survey(probed):
    path = probed.folder / "fit"
    settings = {"init": "k-means++", "algorithm": "lloyd", "tol": 0, "max_iter": 8, "checkpoint": str(path)}
    script = f"""
import os, signal, peakmeans as pm
from peakmeans.engine import progress
with progress.watch(lambda step: step.passes == 6 and os.kill(os.getpid(), signal.SIGKILL)):
    pm.KMeans(6, **{settings}).fit({str(probed.path)!r})
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    model = pm.KMeans(6, **settings)
    [(start, *_)] = read_archive(path, "checkpoint", 2)["initial_centers"]
    model.fit(pm.open_dataset(probed.array, cache=0))
    whole = clone(model).set_params(init=start, checkpoint=None).fit(probed.path)
    assert (bits(model), model.n_passes_) == (bits(whole), 10)
    assert set(probed.reads().values()) == {1 + 10 - 6}


def test_fcm_resumes_after_falling_back_to_a_lower_m(tmp_path, monkeypatch):
    monkeypatch.setattr("peakmeans.methods.fuzzy.method.workable_m", lambda *arguments: arguments[-1])
    rows = np.random.default_rng(0).normal(size=(600, 12))
    whole = pm.FuzzyCMeans(3, random_state=0).fit(rows)
    resumed = clone(whole).set_params(checkpoint=tmp_path / "fit")
    assert interrupted(resumed, rows, whole.n_passes_ - 2)
    assert len(read_archive(tmp_path / "fit", "checkpoint", 2)["stages"]) > 1
    assert (everything(resumed.fit(rows)), resumed.m_) == (everything(whole), whole.m_)


def test_a_sweep_resumes(tmp_path):
    model, ks = pm.KMeans(random_state=0), [3, 5]
    whole = pm.sweep(model, ROWS, n_clusters=ks)
    model.set_params(checkpoint=tmp_path / "fit")
    assert interrupted(SimpleNamespace(fit=lambda rows: pm.sweep(model, rows, n_clusters=ks)), ROWS, 2)
    assert os.listdir(tmp_path) == ["fit"]
    assert pm.sweep(model, ROWS, n_clusters=ks).table.equals(whole.table)


@pytest.fixture
def begun(tmp_path):
    model = pm.KMeans(6, init="k-means++", algorithm="lloyd", tol=0, random_state=0, checkpoint=tmp_path / "fit")
    assert interrupted(model, ROWS, 3)
    return model


@pytest.mark.parametrize(
    "change", [{"n_clusters": 5}, {"tol": 1e-3}, {"random_state": 1}, {"init": ROWS[:6]}, {"metric": np.eye(4)}]
)
def test_other_settings_are_refused_by_name(begun, change):
    before = begun.checkpoint.read_bytes()
    with pytest.raises(InputError, match=rf"other settings \({next(iter(change))} was"):
        begun.set_params(**change).fit(ROWS)
    assert begun.checkpoint.read_bytes() == before


def test_another_method_or_other_values_are_refused(begun):
    with pytest.raises(InputError, match="the method was"):
        pm.FuzzyCMeans(6, checkpoint=begun.checkpoint).fit(ROWS)
    edited = ROWS.copy()
    edited[77, 1] += 1
    for rows, weights in ((ROWS[1:], None), (edited, None), (ROWS[::-1], None), (ROWS, np.full(len(ROWS), 2))):
        with pytest.raises(InputError, match="other data"):
            begun.fit(rows, sample_weight=weights)


@pytest.mark.parametrize("estimator", [pm.KMeans, pm.FuzzyCMeans])
def test_other_rows_with_the_same_moments_are_refused(estimator, tmp_path):
    rows = ROWS[:3000].astype(np.float64)
    shuffled = np.random.default_rng(0).permuted(rows, axis=0)
    model = estimator(3, checkpoint=tmp_path / "fit").fit(rows)
    for other in (shuffled, rows[::-1]):
        with pytest.raises(InputError, match="other data"):
            model.fit(other)
    assert model.inertia_ == clone(model).fit(da.from_array(rows, chunks=(700, -1))).inertia_


def test_a_changed_store_is_refused_before_any_read(probed):
    model = pm.KMeans(3, checkpoint=probed.folder / "fit").fit(probed.path)
    zarr.open_array(probed.path)[0] = 1
    with pytest.raises(InputError, match="has changed since"):
        model.fit(probed.array)
    assert not probed.reads()
    with pytest.raises(InputError, match="would touch the input"):
        model.set_params(checkpoint=probed.path / "fit").fit(probed.path)


def test_a_damaged_foreign_or_newer_file_is_refused_and_kept(begun):
    path = begun.checkpoint

    def rewrite(version):
        path.unlink()
        write_archive(path, "checkpoint", version, {}, overwrite=False)

    spoilers = {
        "damaged": lambda: path.write_bytes(path.read_bytes()[:-200]),
        "not a peakmeans checkpoint": lambda: path.write_text("my notes"),
        "Upgrade": lambda: rewrite(version=3),
        "is damaged": lambda: rewrite(version=1),
    }
    for message, spoil in spoilers.items():
        spoil()
        before = path.read_bytes()
        with pytest.raises(InputError, match=message):
            begun.fit(ROWS)
        assert path.read_bytes() == before


def test_a_write_that_runs_out_of_room_leaves_the_earlier_file(begun):
    resource = pytest.importorskip("resource")
    before, limits = begun.checkpoint.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(WriteError):
            begun.fit(ROWS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert begun.checkpoint.read_bytes() == before
    assert os.listdir(begun.checkpoint.parent) == ["fit"]


def sample_fit(path):
    rows = (np.arange(600.0).reshape(300, 2) ** 2 % 101).round()
    return pm.KMeans(3, init=rows[:3], algorithm="lloyd", tol=0, checkpoint=path), rows


def test_the_saved_sample_still_resumes(tmp_path):
    model, rows = sample_fit(shutil.copy(SAMPLE, tmp_path))
    passes = []
    with progress.watch(lambda step: passes.append(step.passes)):
        model.fit(rows)
    assert not {1, 2} & set(passes)
    np.testing.assert_allclose(model.cluster_centers_, sample_fit(None)[0].fit(rows).cluster_centers_)
