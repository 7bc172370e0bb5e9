"""The workbench in headless Chromium."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import peakmeans as pm
from peakmeans.cli.app import run as run_command
from peakmeans.explorer.examples import example

BLOBS = np.array([(20, 15), (50, 55), (80, 25)])


def test_three_drawn_blobs_from_three_starts(user, bench, capsys):
    for blob in BLOBS:
        user.spray(*blob)
    user.sees("header", "not saved")
    user.click("Save data")
    user.sees("header", "Saved")
    drawing = pd.read_csv("drawing.csv")
    points = drawing[["x", "y"]].to_numpy()
    np.testing.assert_allclose(drawing.groupby("class").mean(), BLOBS, atol=2)
    user.sees("header", f"{len(points)} rows")

    for label, start in (("ElAgha", "elagha"), ("InoFrep", "inofrep")):
        user.choose("start", label)
        user.sees("caption", label)
        user.run()
        model = pm.KMeans(3, init=start, n_init=1, algorithm="lloyd", random_state=0).fit("drawing.csv")
        assert user.objective == pytest.approx(model.inertia_, rel=1e-6)
        np.testing.assert_allclose(user.layer("starts"), model.initial_centers_)
        np.testing.assert_allclose(user.layer("centers"), model.cluster_centers_)
        user.wait_for_layer("grid", 8 if start == "elagha" else 0)
    peaks = pm.frequency_polygons("drawing.csv")["x"].peaks().values
    np.testing.assert_allclose(user.layer("peaks-x", "at").ravel(), peaks)

    user.choose("start", "By hand")
    user.wait_for_layer("starts", 0)
    for place in ((30, 5), (45, 40), (10, 60), (55, 20)):
        user.tap(*place)
    user.wait_for_layer("starts", 4)
    user.tap(10, 60)
    user.wait_for_layer("starts", 3)
    user.drag((55, 20), (90, 10), pause=400)
    user.run()
    placed = user.layer("starts")
    np.testing.assert_allclose(placed, [(30, 5), (45, 40), (90, 10)], atol=0.5)
    model = pm.KMeans(3, init=placed, algorithm="lloyd").fit(points)
    assert user.objective == pytest.approx(model.inertia_, rel=1e-6)
    user.sees("statistics", "Error index0.0%")
    user.sees("statistics", f"{model.validity(points)['davies_bouldin']:.3g}")
    assert [run.model.init_ for run in bench.subject.runs] == ["elagha", "inofrep", "given"]

    names = {}
    exec(user.copied("Python"), names)
    np.testing.assert_array_equal(names["model"].cluster_centers_, user.layer("centers"))
    assert not run_command([*shlex.split(user.copied("Command"))[1:], "--json"])
    np.testing.assert_array_equal(json.loads(capsys.readouterr().out)["centers"], user.layer("centers"))
    user.click("Save model")
    user.sees("header", "model.pkm")
    np.testing.assert_array_equal(pm.load("model.pkm").cluster_centers_, user.layer("centers"))

    user.part("runs").get_by_text("ElAgha").click()
    user.wait_for_layer("grid", 8)

    user.type("data-name", "drawing.parquet")
    user.click("Save data")
    user.sees("header", "drawing.parquet")
    for name in ("drawing.csv", "drawing.parquet"):
        user.click("New drawing")
        user.wait_for_layer("rows", 0)
        user.open(name)
        user.wait_for_layer("rows", len(points))
        np.testing.assert_allclose(np.unique(user.layer("rows"), axis=0), np.unique(points, axis=0), rtol=1e-14)


def test_erasing_undoing_stepping_and_replacing(user, bench):
    user.example("Mouse")
    user.wait_for_layer("rows", 1100)
    points = user.layer("rows")
    before = user.on_screen(50, 30)
    user.drag((50, 30), (60, 30))
    assert user.on_screen(50, 30)[0] > before[0] + 20
    user.click("Erase")
    user.drag((28, 54), (30, 54))
    user.sees("header", "Drawing")
    left = user.layer("rows")
    assert 800 < len(left) < 1100
    assert np.hypot(*(left - (28, 54)).T).min() > 3
    user.click("Undo")
    user.wait_for_layer("rows", 1100)

    user.choose("method", "Fuzzy c-means")
    user.type("m", "1.5")
    user.choose("start", "Random")
    user.wait_for_layer("starts", 3)
    for iteration in (1, 2):
        user.click("Step")
        user.sees("statistics", f"Iterations{iteration}")
        start = user.layer("starts")
        model = pm.FuzzyCMeans(3, m=1.5, init=start, algorithm="bezdek", max_iter=iteration).fit(points)
        assert user.objective == pytest.approx(model.objective_, rel=1e-6)
        np.testing.assert_allclose(user.layer("centers"), model.cluster_centers_)
    hue, alpha = user.layer("rows", "hue", "alpha").T
    np.testing.assert_array_equal(hue, model.predict(points))
    assert np.corrcoef(alpha, model.predict_proba(points).max(axis=1))[0, 1] > 0.999
    user.wait_for_layer("shading", 1)
    user.wait_for_layer("trails", 3)

    example("Iris").save("mouse.csv", overwrite=False)
    user.click("Save data")
    user.sees("message", "mouse.csv exists")
    user.click("Keep")
    assert len(pd.read_csv("mouse.csv")) == 150
    user.click("Save data")
    user.click("Replace")
    user.sees("header", "Saved")
    assert len(pd.read_csv("mouse.csv")) == 1100 == bench.subject.preview.n_rows


def test_names_stay_text_and_mistakes_get_a_message(user):
    user.click("Run")
    user.sees("message", "There is no data yet")
    user.open("<b>absent.csv")
    user.sees("message", "<b>absent.csv")
    Path("words.csv").write_text("a,b\nx,y\n")
    user.open("words.csv")
    user.sees("message", "no numeric column")

    names = ["<i>a</i>", "$$b$$", "c, 'd'"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=names).assign(
        kind=["<i>1", "<u>2"] * 20
    )
    frame.to_parquet("<u>it's.parquet")
    user.click("Options")
    user.type("path", "<u>it's.parquet")
    user.type("classes", "kind")
    user.click("Open")
    user.sees("header", "<u>it's.parquet · 40 rows × 3 features")
    user.sees("legend", "<u>2")
    user.choose("x-axis", "→ <i>a</i>")
    user.choose("y-axis", "↑ $$b$$")
    user.choose("start", "InoFrep")
    user.sees("caption", pm.frequency_polygons(frame[names]).selected().name)
    user.run()
    user.sees("statistics", "%")
    user.sees("code", "<u>it's.parquet")
    assert user.page.locator("i, u").count() == 0

    user.type("k", "41")
    user.sees("message", "more than the 40 distinct rows")
    user.type("k", "2")
    user.choose("method", "Fuzzy c-means")
    user.type("m", "1")
    user.click("Run")
    user.sees("message", "must be a number above 1")
