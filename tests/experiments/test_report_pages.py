"""The reports as a browser lays them out."""

import base64
import contextlib
import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import peakmeans as pm
from peakmeans.experiments.report import write_report
from peakmeans.experiments.synthetic import make

NAMES = [f"Average monthly household spending on {goods}" for goods in ("food", "fuel", "rent")]
PHONE, TABLET, LAPTOP = 390, 768, 1366
#: The smallest text in a figure, in inches.
SMALLEST_TEXT = 8 / 72


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    from explorer.driving import browser_path, launch

    with playwright.sync_playwright() as driver:
        if browser_path(driver) is None:
            pytest.skip("Chromium is not installed")
        with contextlib.closing(launch(driver)) as chromium:
            yield chromium


@pytest.fixture(scope="module")
def show(browser, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("reports"), pd.DataFrame(make("3p4c")[0], columns=NAMES)
    scene = xr.DataArray(frame.to_numpy().reshape(20, 20, 3), dims=("y", "x", "band"))
    frame.to_csv(data := folder / f"{'a_long_name_' * 6}.csv", index=False)
    prepared = pm.KMeans(4, prepare="auto", random_state=0).fit(frame)
    results = {
        "sweep": (pm.sweep(pm.FuzzyCMeans(random_state=0), frame, range(2, 6)), None),
        "raster": (pm.FuzzyCMeans(2, init="random", algorithm="bezdek", random_state=0).fit(scene), scene),
        "describe": (prepared.describe(frame), data),
        "compare": (pm.compare(pm.KMeans(4, random_state=0), frame, repeats=2), data),
    }
    for name, (result, rows) in results.items():
        write_report(result, folder / f"{name}.html", rows)
    page = browser.new_page()

    def show(name, width):
        page.set_viewport_size({"width": width, "height": 700})
        page.goto((folder / f"{name}.html").as_uri())
        return page

    return show


@pytest.mark.parametrize("width", [PHONE, TABLET, LAPTOP])
@pytest.mark.parametrize("name", ["sweep", "raster", "describe", "compare"])
def test_the_page_fits_the_screen_and_its_figures_can_be_read(show, name, width):
    page = show(name, width)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    images = page.evaluate("[...document.images].map(image => [image.currentSrc, image.width, image.height])")
    assert images or name == "describe"
    for source, *size in images:
        image = Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))
        across, down = np.divide(size, image.size) * image.info["dpi"] * SMALLEST_TEXT
        assert across >= 9 and down == pytest.approx(across, rel=0.02)


def headings_in_sight(page):
    script = "cells => cells.filter(cell => cell.getBoundingClientRect().right <= innerWidth).map(c => c.innerText)"
    return page.locator(".scroll").first.locator("th").evaluate_all(script)


def test_a_sweep_s_deciding_columns_are_in_sight_under_their_titles(show):
    assert headings_in_sight(show("sweep", PHONE))[:3] == ["k", "Silhouette", "Inertia"]
    page = show("sweep", LAPTOP)
    assert {"Silhouette", "Modified partition coefficient", "Iterations"} <= set(headings_in_sight(page))
    assert "_" not in page.inner_text("body")


def test_a_phone_shows_whole_names_beside_the_clusters(show):
    assert set(NAMES) <= set(headings_in_sight(show("describe", PHONE)))
