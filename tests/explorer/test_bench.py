"""The workbench's state, without a browser."""

import asyncio
import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from bokeh.document import Document
from sklearn.datasets import load_iris

import peakmeans as pm
from peakmeans.cli.app import run as run_command
from peakmeans.estimators import METHODS, estimator_class
from peakmeans.explorer import recipe
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.drawing import MAX_POINTS, Drawing, Stroke
from peakmeans.explorer.examples import EXAMPLES, example
from peakmeans.explorer.page import Page
from peakmeans.explorer.plane import Plane, axes_of
from peakmeans.explorer.runs import fit
from peakmeans.explorer.settings import BY_HAND, RunSettings
from peakmeans.explorer.subject import opened

ROWS = np.random.default_rng(0).normal(size=(60_000, 3))
IRIS = load_iris().data


def after(data, *actions):
    """The bench once each action, and the work that it began, is done. A page must be able to show each state."""

    async def main():
        loop = asyncio.get_running_loop()
        bench = Bench(loop.call_soon_threadsafe)
        for action in (lambda bench: bench.open(data), *actions):
            action(bench)
            while bench.worker.task is not None:
                await asyncio.sleep(0.002)
        Page(bench, loop, Document())
        bench.close()
        return bench

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, main()).result()


def saving_data(path):
    return lambda bench: (bench.name_data(str(path)), bench.save_data())


def saving_model(path):
    return lambda bench: (bench.name_model(str(path)), bench.save_model())


def test_steps_on_large_data_fit_only_a_little_ahead():
    bench = after(ROWS, lambda bench: bench.configure(start="random", k=5), *[Bench.step] * 7)
    [run] = bench.subject.runs
    assert (bench.at, run.model.n_iter_, run.paused) == (6, 8, True)
    model = pm.KMeans(5, init="random", n_init=1, random_state=0, algorithm="lloyd", max_iter=6).fit(ROWS)
    np.testing.assert_allclose(run.frames[6].centers, model.cluster_centers_)
    assert run.frames[6].objective == pytest.approx(model.inertia_)


def test_a_step_on_large_data_keeps_a_finished_run():
    settings = [lambda bench: bench.configure(start="random", k=5, textbook=True), Bench.fit]
    elsewhere_and_back = [lambda bench: bench.configure(k=6), lambda bench: bench.configure(k=5)]
    bench = after(ROWS, *settings, *elsewhere_and_back, Bench.step)
    [run] = bench.subject.runs
    assert (bench.run, bench.at, run.paused, run.model.converged_) == (run, 0, False, True)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_works_from_every_start(method):
    actions = [lambda bench: bench.open_example("Iris"), lambda bench: bench.configure(method=method)]
    for start in pm.init.STARTS:
        actions += [partial(Bench.configure, start=start), Bench.fit]
    bench = after(ROWS[:5], *actions, Bench.step, Bench.step, partial(Bench.place, centers=IRIS[::50]), Bench.fit)
    assert [run.settings.start for run in bench.subject.runs] == [*pm.init.STARTS, BY_HAND]
    for run in bench.subject.runs:
        assert run.scores.error_index < 0.7 and len(run.description.lines) == 3
    judge = estimator_class(method)(3, init=IRIS[::50], algorithm=bench.run.model.algorithm, random_state=0).fit(IRIS)
    np.testing.assert_allclose(bench.run.frames[-1].centers, judge.cluster_centers_)


def test_prepared_starts_by_hand_stay_where_they_were_put():
    frame = pd.DataFrame({"income": np.exp(2 * ROWS[:300, 0]), "age": ROWS[:300, 1], "plan": ["a", "b", "c"] * 100})
    prepare = partial(Bench.type, box="prepare", text="auto")
    bench = after(frame, prepare, lambda bench: bench.place(bench.subject.shown[:3]), Bench.fit)
    np.testing.assert_allclose(bench.run.frames[0].centers, bench.subject.shown[:3], atol=1e-9)
    assert bench.run.model.prepare_ == {"income": "log", "age": "standardize", "plan": "onehot"}


@pytest.mark.parametrize("start", ["inofrep", "elagha"])
@pytest.mark.parametrize(
    ("rows", "k"),
    [(ROWS[:50, :1], 2), (ROWS[:1], 1), (np.ones((5, 2)), 1), (ROWS[:50] * [1, 0, 1], 2), (ROWS.reshape(90, -1), 3)],
    ids=["one feature", "one row", "one point", "constant feature", "wide"],
)
def test_odd_shapes(rows, k, start):
    bench = after(rows, lambda bench: bench.configure(start=start, k=k), Bench.fit)
    assert bench.message.text == ""
    assert bench.run.frames[-1].objective == pytest.approx(-bench.run.model.score(rows))


def test_the_model_cannot_be_saved_over_its_data(tmp_path):
    np.save(path := str(tmp_path / "rows.npy"), ROWS[:50])
    bench = after(path, Bench.fit, saving_model(path))
    assert "would touch the input" in bench.message.text
    assert bench.message.replace is None


def test_opening_other_data_can_be_undone():
    bench = after(ROWS[:50], Bench.fit, lambda bench: bench.open_example("Iris"), Bench.undo)
    assert (bench.subject.preview.n_rows, len(bench.subject.runs)) == (50, 1)


def test_undo_brings_back_a_drawing_whose_file_was_replaced(tmp_path):
    path, edited = str(tmp_path / "mine.csv"), Drawing(ROWS[:9, :2], np.zeros(9, int), ("A",))
    example("Mouse").save(path, overwrite=False)
    save = [saving_data(path), lambda bench: bench.message.replace()]
    bench = after(path, lambda bench: bench.draw(edited), *save, Bench.undo, Bench.fit)
    assert len(pd.read_csv(path)) == 9
    assert bench.subject.is_unsaved
    assert bench.run.model.cluster_sizes_.sum() == 1100


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_replace_is_offered_only_for_a_file_that_the_workbench_wrote(tmp_path, name):
    path, edited = tmp_path / name, Drawing(ROWS[:9, :2], np.zeros(9, int), ("A",))
    example("Mouse").save(str(path), overwrite=False)
    saving = [lambda bench: bench.draw(edited), saving_data(path)]
    assert after(path, *saving, lambda bench: bench.message.replace()).message.text.startswith("Saved")

    theirs = pd.DataFrame(ROWS[:20, :2], columns=["x", "y"])
    (theirs.to_csv if name.endswith(".csv") else theirs.to_parquet)(path, index=False)
    before = path.read_bytes()
    for actions in (saving, [lambda bench: bench.open(ROWS[:50]), Bench.fit, saving_model(path)]):
        message = after(path, *actions).message
        assert message.replace is None and "not replaced" in message.text
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "settings",
    [
        RunSettings(textbook=False),
        RunSettings(start="k-means||", metric="standardized", seed=7),
        RunSettings(method="fcm", typed={"m": "1.5"}, start="elagha"),
        RunSettings(method="pfcm", typed={"a": "2", "eta": "3"}, start=BY_HAND, placed=((-1.5, 0.1), (1e-7, 2.0))),
        RunSettings(method="gk", typed={"missing": "auto"}),
        RunSettings(method="gmm", typed={"covariance_type": "diag"}),
    ],
)
def test_the_recipes_repeat_the_run(settings, tmp_path, capsys):
    names, path = ["-a, 'b' $(c)", ' "d"', "unused"], tmp_path / "it's; here.parquet"
    pd.DataFrame(ROWS[:200], columns=names).assign(w=np.arange(200) % 3, kind="x").to_parquet(path)
    subject = opened(path, {"columns": names[:2], "weights": "w", "nodata": -9.0, "classes": "kind"})
    run, found = fit(subject.data, settings, max_iter=3), {}
    exec(recipe.python(subject, run), found)
    np.testing.assert_array_equal(found["model"].cluster_centers_, run.model.cluster_centers_)
    assert not run_command([*shlex.split(recipe.command(subject, run))[1:], "--json"])
    np.testing.assert_array_equal(json.loads(capsys.readouterr().out)["centers"], run.model.cluster_centers_)


def test_the_recipes_repeat_a_prepared_run_on_one_column_without_a_header(tmp_path, capsys):
    np.savetxt(path := tmp_path / "rows.csv", np.exp(ROWS[:200]), delimiter=",")
    subject = opened(path, {"header": False, "columns": ["column_2"], "prepare": "auto"})
    run = fit(subject.data, RunSettings(), subject.preparation)
    assert not run_command([*shlex.split(recipe.command(subject, run))[1:], "--json"])
    np.testing.assert_array_equal(json.loads(capsys.readouterr().out)["centers"], run.model.cluster_centers_)


@pytest.mark.parametrize("name", EXAMPLES)
def test_examples_have_classes(name):
    subject = example(name)
    assert len(subject.preview.class_names) >= 3
    assert (subject.drawing is not None) == (len(subject.names) == 2)


def test_a_start_placed_on_hidden_features_appears_at_the_mouse():
    subject = example("Iris")
    axes = axes_of(subject)
    for pair in ((0, 2), (4, 5), (2, 4)):
        plane = Plane(subject, tuple(axes[i] for i in pair))
        at = plane.points[7] + 1e-4
        point = plane.lift(at, np.ones(2))
        np.testing.assert_allclose(plane.project(point), at)
        assert np.abs(subject.shown - point).max(axis=1).min() < 1e-2


def test_strokes_continue_a_class_and_stop_at_the_limit():
    drawing = Drawing()
    for x in (0, 50, 0.1):
        drawing = Stroke(drawing, np.array([x, 0.0]), np.ones(2), erasing=False).drawing
    np.testing.assert_array_equal(drawing.classes, drawing.points[:, 0] > 25)
    stroke = Stroke(drawing, np.zeros(2), np.ones(2), erasing=False)
    stroke.move(np.array([400.0, 0]))
    assert len(stroke.drawing.points) == MAX_POINTS
