"""What the page shows of each method and kind of data, in headless Chromium."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class

NOISE = np.random.default_rng(0).normal(size=(300, 3))


def check_ellipses(user, model):
    """Each outline lies two standard deviations from its centre."""
    xs, ys = (
        user.page.evaluate(f"Bokeh.documents[0].get_model_by_name('ellipses').data.{name}.map(each => [...each])")
        for name in ("xs", "ys")
    )
    for outline, center, covariance in zip(
        np.dstack([xs, ys]), model.cluster_centers_, model.covariances_, strict=True
    ):
        offsets = outline - center
        np.testing.assert_allclose((offsets @ np.linalg.inv(covariance) * offsets).sum(axis=1), 4, rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_shows_its_clusters_and_any_covariances(user, bench, method):
    kind = estimator_class(method)
    user.shown("Stripes")
    user.choose("method", kind.method.model.title)
    user.choose("start", "Random")
    user.wait_for_layer("starts", 3)
    user.run()
    points, settings = user.layer("rows"), {"init": user.layer("starts"), "algorithm": kind.method.textbook}
    model = kind(3, **settings).fit(bench.subject.data)
    np.testing.assert_array_equal(user.layer("rows", "hue").ravel(), model.predict(points))
    assert user.part("m").is_visible() == ("m" in model.get_params())
    for line in model.describe(bench.subject.data).lines:
        user.sees("description", line)
    if not hasattr(model, "covariances_"):
        user.wait_for_layer("ellipses", 0)
        return
    check_ellipses(user, model)
    for count in (0, 3):
        user.click("Step")
        user.wait_for_layer("ellipses", count)
    check_ellipses(user, kind(3, **settings, max_iter=1).fit(bench.subject.data))


def test_prepare_shows_and_fits_the_prepared_columns(user):
    frame = pd.DataFrame({"income": np.exp(2 * NOISE[:, 0]), "age": NOISE[:, 1], "plan": ["a", "b", "c"] * 100})
    frame.assign(**{"class": ["x", "y"] * 150}).to_csv("customers.csv", index=False)
    user.open("customers.csv")
    user.sees("header", "2 features")
    user.part("prepare").locator("input").check()
    user.sees("header", "5 features")
    user.choose("x-axis", "→ income (log, scaled)")
    user.run()
    names = {}
    exec(user.copied("Python"), names)
    assert names["model"].prepare_ == {"income": "log", "age": "standardize", "plan": "onehot"}
    assert user.objective == pytest.approx(names["model"].inertia_, rel=1e-6)
    assert user.layer("rows")[:, 0].std() == pytest.approx(1, abs=0.01)
    user.sees("description", names["model"].describe("customers.csv").lines[0])


def test_rows_with_gaps_are_marked_and_coloured(user):
    rows = NOISE[:, :2].copy()
    rows[::4, 1] = np.nan
    user.shown(rows)
    user.sees("header", "75 rows with gaps")
    user.sees("legend", "has a gap")
    user.choose("start", "InoFrep")
    user.run()
    x, y, hue = user.layer("gaps", "x", "y", "hue").T
    np.testing.assert_array_equal(np.sort(x), np.sort(rows[::4, 0]))
    np.testing.assert_allclose(y, np.nanmean(rows[:, 1]))
    model = pm.KMeans(3, init="inofrep", algorithm="lloyd", random_state=0).fit(rows)
    np.testing.assert_array_equal(hue, model.predict(np.column_stack([x, x * np.nan])))
    user.choose("method", "Gaussian mixture")
    user.run()
    assert set(user.layer("gaps", "hue").ravel()) == {-1}


def test_a_raster_shows_as_its_label_map(user, bench):
    import io

    from matplotlib.image import imread

    from peakmeans.outputs.colors import cluster_colors

    thirds = np.repeat([0.0, 5, 10], 10) + np.random.default_rng(0).normal(0, 0.1, (2, 20, 30))
    user.shown(xr.DataArray(thirds, dims=("band", "y", "x")))
    user.run()
    user.sees("hint", "raster's labels")
    picture = imread(io.BytesIO(user.part("label-map").screenshot()))
    line = picture[len(picture) // 2, :, :3]
    columns = [np.flatnonzero(np.abs(line - color).max(axis=1) < 0.02) for color in cluster_colors(3)]
    assert min(map(len, columns)) > len(line) / 6
    assert np.argsort(list(map(np.mean, columns))).tolist() == np.asarray(bench.run.model.labels_)[0, ::10].tolist()
    user.click("Map")
    user.until(user.part("label-map").is_hidden)
