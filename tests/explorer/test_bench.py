"""The workbench's state, without a browser."""

import asyncio
import json
import shlex
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import zarr
from bokeh.document import Document

import peakmeans as pm
from peakmeans.cli.app import run as run_command
from peakmeans.explorer import recipe
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.drawing import MAX_POINTS, Drawing, Stroke
from peakmeans.explorer.examples import EXAMPLES, example
from peakmeans.explorer.page import Page
from peakmeans.explorer.plane import Plane, axes_of
from peakmeans.explorer.runs import BY_HAND, RunSettings, fit
from peakmeans.explorer.subject import opened

ROWS = np.random.default_rng(0).normal(size=(60_000, 3))


def after(data, *actions):
    """The bench once each action, and the work that it began, is done. A page must be able to show each state."""

    async def main():
        bench = Bench()
        for action in (lambda bench: bench.open(data), *actions):
            action(bench)
            while bench.worker.task is not None:
                await asyncio.sleep(0.002)
        Page(bench, Document())
        bench.close()
        return bench

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, main()).result()


def test_steps_on_large_data_fit_only_a_little_ahead():
    bench = after(ROWS, lambda bench: bench.configure(start="random", k=5), *[Bench.step] * 7)
    [run] = bench.subject.runs
    assert (bench.at, run.model.n_iter_, run.paused) == (6, 8, True)
    model = pm.KMeans(5, init="random", n_init=1, random_state=0, algorithm="lloyd", max_iter=6).fit(ROWS)
    np.testing.assert_allclose(run.frames[6].centers, model.cluster_centers_)
    assert run.frames[6].objective == pytest.approx(model.inertia_)


def test_the_fit_runs_on_the_active_cluster(cluster, tmp_path):
    from distributed import get_task_stream

    zarr.create_array(tmp_path / "rows.zarr", data=ROWS, chunks=(20_000, 3))
    with get_task_stream(cluster) as stream:
        bench = after(tmp_path / "rows.zarr", Bench.fit)
    assert any("k-means" in str(task["key"]) for task in stream.data)
    assert bench.run.model.cluster_sizes_.sum() == len(ROWS)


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
    bench = after(path, Bench.fit, lambda bench: bench.save_model(path))
    assert "would touch the input" in bench.message.text
    assert bench.message.replace is None


def test_opening_other_data_can_be_undone():
    bench = after(ROWS[:50], Bench.fit, lambda bench: bench.open_example("Iris"), Bench.undo)
    assert (bench.subject.preview.n_rows, len(bench.subject.runs)) == (50, 1)


def test_undo_brings_back_a_drawing_whose_file_was_replaced(tmp_path):
    path, edited = str(tmp_path / "mine.csv"), Drawing(ROWS[:9, :2], np.zeros(9, int))
    example("Mouse").save(path, overwrite=False)
    save = [lambda bench: bench.save_data(path), lambda bench: bench.message.replace()]
    bench = after(path, lambda bench: bench.draw(edited), *save, Bench.undo, Bench.fit)
    assert len(pd.read_csv(path)) == 9
    assert bench.subject.is_unsaved
    assert bench.run.model.cluster_sizes_.sum() == 1100


@pytest.mark.parametrize("name", ["mine.csv", "mine.parquet"])
def test_replace_is_offered_only_for_a_file_that_the_workbench_wrote(tmp_path, name):
    path, edited = tmp_path / name, Drawing(ROWS[:9, :2], np.zeros(9, int))
    example("Mouse").save(str(path), overwrite=False)
    saving = [lambda bench: bench.draw(edited), lambda bench: bench.save_data(str(path))]
    assert after(path, *saving, lambda bench: bench.message.replace()).message.text.startswith("Saved")

    theirs = pd.DataFrame(ROWS[:20, :2], columns=["x", "y"])
    (theirs.to_csv if name.endswith(".csv") else theirs.to_parquet)(path, index=False)
    before = path.read_bytes()
    for actions in (saving, [lambda bench: bench.open(ROWS[:50]), Bench.fit, lambda b: b.save_model(str(path))]):
        message = after(path, *actions).message
        assert message.replace is None and "not replaced" in message.text
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "settings",
    [
        RunSettings(textbook=False),
        RunSettings(start="k-means||", metric="standardized", seed=7),
        RunSettings(fuzzy=True, m="1.5", start="elagha"),
        RunSettings(fuzzy=True, start=BY_HAND, placed=((-1.5, 0.1), (1e-7, 2.0))),
    ],
)
def test_the_recipes_repeat_the_run(settings, tmp_path, capsys):
    names, path = ["-a, 'b' $(c)", ' "d"', "unused"], tmp_path / "it's; here.parquet"
    pd.DataFrame(ROWS[:200], columns=names).assign(w=np.arange(200) % 3, kind="x").to_parquet(path)
    subject = opened(path, {"columns": names[:2], "weights": "w", "nodata": -9.0}, "kind")
    run, found = fit(subject.data, settings, max_iter=3), {}
    exec(recipe.python(subject, run), found)
    np.testing.assert_array_equal(found["model"].cluster_centers_, run.model.cluster_centers_)
    assert not run_command([*shlex.split(recipe.command(subject, run))[1:], "--json"])
    np.testing.assert_array_equal(json.loads(capsys.readouterr().out)["centers"], run.model.cluster_centers_)


def test_the_recipes_hold_no_credentials(tmp_path):
    np.save(tmp_path / "rows.npy", ROWS[:50])
    subject = opened(pm.open_dataset(tmp_path / "rows.npy", storage_options={"token": "a-dummy-token"}))
    run = fit(subject.data, RunSettings())
    for text in (recipe.python(subject, run), recipe.command(subject, run)):
        assert "storage" in text
        assert "a-dummy-token" not in text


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
