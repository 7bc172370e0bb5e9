"""Ways in which the page could mislead its user or lose their work, in headless Chromium."""

import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from explorer.driving import User
from peakmeans.explorer.examples import example

NOISE = np.random.default_rng(0).normal(size=(300, 2))
BLOBS = (NOISE * 2 + np.repeat([(20, 15), (50, 55), (80, 25)], 100, axis=0)).round(2)


def erase(user, *places):
    user.click("Erase")
    for place in places:
        before = user.bench.subject
        user.tap(*place)
        user.until(lambda before=before: user.bench.subject is not before)
    user.sees("header", f"{user.bench.subject.preview.n_rows:,} rows")


@pytest.mark.parametrize("names", [("setosa", "B", "wild, type"), ("7", "30", "200")])
def test_an_edited_file_keeps_its_classes_and_their_colours(user, names):
    theirs = pd.DataFrame(BLOBS, columns=["x", "y"]).assign(**{"class": np.repeat(names, 100)})
    theirs.loc[::7, "class"] = None
    theirs.to_csv("theirs.csv", index=False)
    user.open("theirs.csv")
    user.wait_for_layer("unlabelled", 43)
    for name in (*names, "no class"):
        user.sees("legend", name)
    hues = {(x, y): hue for x, y, hue in user.layer("rows", "x", "y", "hue")}

    first = 100 * names.index(str(user.bench.subject.class_names[0]))
    user.on_server(lambda bench: bench.look(brush=80))
    erase(user, BLOBS[first : first + 100].mean(axis=0))
    assert f"● {names[first // 100]}" not in user.text("legend")
    assert all(hues[x, y] == hue for x, y, hue in user.layer("rows", "x", "y", "hue"))
    user.type("data-name", "mine.csv", "Enter")
    user.sees("header", "Saved")
    left = theirs.drop(range(first, first + 100)).reset_index(drop=True)
    pd.testing.assert_frame_equal(
        pd.read_csv("mine.csv", dtype=str).astype({"x": float, "y": float}).fillna(""),
        left.fillna(""),
        check_dtype=False,
    )


def test_replace_holds_only_for_the_name_in_the_box_and_never_for_a_folder(user):
    user.shown("Mouse")
    example("Iris").save("old.csv", overwrite=False)
    user.type("data-name", "old.csv", "Enter")
    user.sees("message", "old.csv exists")
    user.part("data-name").locator("input").fill("new.csv")
    user.until(user.button("Replace").is_hidden)
    user.click("Save data")
    user.sees("header", "new.csv")
    assert [len(pd.read_csv(name)) for name in ("old.csv", "new.csv")] == [150, 1100]

    Path("empty.csv").mkdir()
    pd.DataFrame(BLOBS, columns=["x", "y"]).assign(part=1).to_parquet("parts.parquet", partition_cols=["part"])
    for name in ("empty.csv", "parts.parquet"):
        user.type("data-name", name, "Enter")
        user.sees("message", f"{name} is a folder")
        assert user.button("Replace").is_hidden()
    assert len(pd.read_parquet("parts.parquet")) == 300


def test_options_show_while_in_force_and_belong_to_one_input(user):
    for name in ("first.csv", "second.csv"):
        pd.DataFrame(BLOBS * (np.arange(300) % 20 > 0)[:, None], columns=["a", "b"]).to_csv(name, index=False)
    user.click("Options")
    user.type("nodata", "0")
    user.click("Options")
    user.sees("in-force", "No-data value: 0")
    user.open("first.csv")
    user.sees("header", "285 rows × 2 features · 15 rows skipped · No-data value: 0")
    user.open("second.csv")
    user.sees("header", "300 rows")
    assert "No-data" not in user.text("header") and user.part("in-force").is_hidden()
    user.click("Undo")
    user.sees("in-force", "No-data value: 0")


def test_a_second_tab_has_everything_and_a_new_sheet_is_square(user, bench):
    from explorer.driving import User

    user.shown("Iris")
    user.choose("x-axis", "→ petal width (cm)")
    user.choose("y-axis", "↑ sepal length (cm)")
    user.run()
    whole = user.window
    user.page.mouse.move(*user.on_screen(1.5, 6))
    user.page.mouse.wheel(0, -300)
    user.until(lambda: bench.view.window is not None)
    user.click("Starts")
    user.type("data-name", "flowers.parquet")
    user.type("model-name", "flowers.pkm")
    user.until(lambda: bench.view.model_name == "flowers.pkm")
    assert np.ptp(user.window[:2, 0]) < 0.9 * np.ptp(whole[:2, 0])
    with closing(user.page.context.new_page()) as page:
        other = User(page, user.address)
        other.until(lambda: np.allclose(other.window, user.window))
        boxes = [other.value(name) for name in ("x-axis", "y-axis", "data-name", "model-name")]
        assert boxes == ["→ petal width (cm)", "↑ sepal length (cm)", "flowers.parquet", "flowers.pkm"]
        other.sees("hint", "Click to place")
        other.sees("statistics", "Converged")
        # Before the browser has told the server the picture's size.
        page.reload(wait_until="commit")
        user.on_server(lambda bench: bench.clear())
        other.wait_for_page()
        other.sees("header", "Blank sheet")
        for tab in (user, other):
            tab.until(lambda tab=tab: tab.aspect == pytest.approx(1, abs=0.005))


@pytest.mark.parametrize("size", [(1920, 1000), (1024, 640)])
def test_the_brush_is_its_circle_and_the_page_fits(user, bench, size):
    user.resize(*size)
    user.shown("Mouse")
    user.until(lambda: user.aspect == pytest.approx(1, abs=0.005))
    points, (low, high, pixels) = user.layer("rows"), user.window
    erase(user, (50, 28))
    left = set(map(tuple, user.layer("rows")))
    erased = np.array([tuple(point) not in left for point in points])
    reach = np.hypot(*((points - (50, 28)) * pixels / (high - low)).T)
    [[diameter]] = user.layer("brush-circle", "size")
    assert reach[erased].max() - 1.5 < diameter / 2 < reach[~erased].min() + 1.5
    np.testing.assert_allclose(user.window, [low, high, pixels])

    user.page.keyboard.press("Control+z")
    user.wait_for_layer("rows", 1100)
    overflows = "[...document.querySelectorAll('html, main, aside')].map(part => part.scrollWidth - part.clientWidth)"
    assert user.page.evaluate(overflows) == [0, 0, 0, 0]


def test_the_table_names_the_metric_and_sorts_errors_as_numbers(user):
    user.shown("Wine")
    for metric in ("Euclidean", "Standardized"):
        user.choose("metric", metric)
        user.run()
    assert user.table("Metric") == ["Eucl.", "Stand."]
    high, low = user.table("Error")
    assert float(low[:-1]) < float(high[:-1]) and low > high
    heading = user.part("slick-header-column").get_by_text("Error")
    heading.click()
    user.until(lambda: user.table("Error") == [low, high])


def test_settings_changed_during_a_fit_stay(user, bench, hold):
    user.shown("Iris")
    go_on = hold()
    user.click("Run")
    user.type("k", "5")
    user.until(lambda: bench.settings.k == 5)
    go_on()
    user.sees("header", "earlier settings")
    assert (user.value("k"), [run.model.n_clusters for run in bench.subject.runs]) == ("5", [3])


def test_a_click_leaves_an_open_alone(user, hold):
    pd.DataFrame(BLOBS, columns=["a", "b"]).to_csv("rows.csv", index=False)
    go_on = hold()
    user.open("rows.csv")
    user.sees("progress", "Reading")
    user.tap(50, 30)
    user.sees("header", "being read")
    go_on()
    user.sees("header", "300 rows")


def test_a_click_adds_to_a_methods_starts_and_hints_follow_the_tool(user):
    user.shown("Mouse")
    user.choose("start", "InoFrep")
    user.wait_for_layer("starts", 3)
    chosen = user.layer("starts")
    for tool, hint in (("Erase", "to erase"), ("Starts", "Click to place")):
        user.click(tool)
        user.sees("hint", hint)
        user.sees("caption", "InoFrep takes")
    user.tap(20, 10)
    user.wait_for_layer("starts", 4)
    np.testing.assert_allclose(user.layer("starts"), [*chosen, (20, 10)], atol=0.3)
    user.choose("start", "ElAgha")
    user.sees("hint", "Drag to move")


def test_a_bad_k_is_refused_as_typed(user, bench):
    user.shown("Iris")
    for text in ("0", "2.5"):
        user.part("k").locator("input").clear()
        user.part("k").locator("input").press_sequentially(text)
        user.click("Run")
        user.sees("message", f"k must be a whole number from 1 to 100, not '{text}'")
        user.until(lambda: bench.worker.task is None)
        assert (user.value("k"), bench.subject.runs) == (text, [])


def test_a_files_x_and_y_have_their_own_scales_and_a_change_is_noticed(user, bench):
    frame = pd.DataFrame(NOISE * [1, 1000], columns=["x", "y"])
    frame.to_csv("rows.csv", index=False)
    user.open("rows.csv")
    user.wait_for_layer("rows", 300)
    user.until(lambda: (np.ptp(frame, axis=0) > 0.8 * np.ptp(user.window[:2], axis=0)).all())
    frame[:200].to_csv("rows.csv", index=False)
    user.click("Run")
    user.sees("message", "has changed since it was opened")
    user.click("Open")
    user.wait_for_layer("rows", 200)
    user.run()
    assert bench.run.model.cluster_sizes_.sum() == 200


def test_clicks_and_finished_work_change_the_bench_on_one_thread(user):
    threads = set()

    def note():
        threads.add(threading.current_thread())

    user.on_server(lambda bench: bench.listeners.add(note))
    user.example("Mouse")
    user.run()
    user.on_server(lambda bench: bench.listeners.remove(note))
    assert len(threads) == 1


def test_a_change_just_after_another_tab_has_expired(user, bench):
    """Bokeh destroys the tab's document, and only then runs the hooks that tell of it."""
    known = set(bench.listeners)
    with closing(user.page.context.new_page()) as page:
        User(page, user.address)
        [listener] = bench.listeners - known
    document = listener.__self__.document
    session, server = document.session_context.session, document.session_context.server_context
    context = server.application_context
    user.until(lambda: session.connection_count == 0)
    forget, document.session_destroyed_callbacks = document.session_destroyed_callbacks, set()
    session.request_expiration()
    user.until(lambda: session.destroyed or context.io_loop.add_callback(context._cleanup_sessions, 60_000))
    user.example("Iris")
    user.on_server(lambda _: [hook(None) for hook in forget])
    assert listener not in bench.listeners


def test_a_drag_before_the_server_has_heard_of_the_tool_does_not_pan(user, bench):
    user.example("Mouse")
    user.wait_for_layer("rows", 1100)
    window, heard = user.window, threading.Event()
    bench.worker.post(heard.wait)
    try:
        user.click("Erase")
        user.drag((28, 54), (40, 54))
        np.testing.assert_allclose(user.window, window)
    finally:
        heard.set()
    user.sees("header", "Drawing")
