import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import peakmeans as pm
from peakmeans import plots
from peakmeans.errors import InputError
from peakmeans.experiments.synthetic import make
from peakmeans.outputs.colors import cluster_colors
from peakmeans.plots import maps, style

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")


def drawn(figure):
    figure.draw_without_rendering()
    return figure.axes


def counted(array, chunks):
    """A Dask array, and the list that grows as its chunks are read."""
    reads = []
    return da.from_array(array, chunks).map_blocks(lambda block: (reads.append(1), block)[1], meta=array[:0]), reads


def scene(*shape):
    rng = np.random.default_rng(0)
    values = rng.integers(3, size=shape)[..., None] * [4.0, 7.0] + rng.normal(size=(*shape, 2))
    values[..., :3, :5, 0] = np.nan
    return xr.DataArray(values, dims=(*("time", "y", "x")[-len(shape) :], "band"))


def test_polygons_mark_the_peaks_and_always_show_the_chosen_feature():
    wide = np.column_stack([np.tile(np.arange(400.0) // 134, (14, 1)).T, make("3p4c")[0][:, 1]])
    figure, found = plots.polygons(wide), pm.frequency_polygons(wide)
    *others, chosen = drawn(figure)
    assert len(others) == 11 and figure.get_suptitle().endswith("12 of 15 features: InoFrep takes feature 14")
    np.testing.assert_array_equal(chosen.lines[0].get_data(), [found[14].mids, found[14].counts])
    np.testing.assert_array_equal(chosen.lines[1].get_data(), found[14].peaks())
    assert chosen.lines[0].get_color() != others[0].lines[0].get_color()


def test_clusters_show_each_row_s_label_and_each_centre_s_path_in_the_data_s_units():
    frame = pd.DataFrame(make("3p4c")[0], columns=["a", r"$\nosuchsymbol$", "c"])
    model = pm.KMeans(4, init="elagha", metric="standardized", random_state=0).fit(frame)
    [axes] = drawn(plots.clusters(model, frame, ["c", 1]))
    rows, trails, starts, ends = axes.collections
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("c", r"$\nosuchsymbol$")
    np.testing.assert_allclose(starts.get_offsets(), model.initial_centers_[:, [2, 1]])
    np.testing.assert_allclose(ends.get_offsets(), model.cluster_centers_[:, [2, 1]])
    np.testing.assert_allclose(trails.get_segments()[3][1], model.history_[0]["centers"][3, [2, 1]])
    colors = rows.get_facecolors()[np.argsort(rows.get_offsets()[:, 0]), :3]
    np.testing.assert_allclose(colors, cluster_colors(4)[model.labels_[np.argsort(frame["c"])]])


def test_the_density_is_solid_at_each_centre_and_an_outlier_does_not_squash_it():
    X = np.random.default_rng(0).normal(size=(6000, 2)) + np.tile([[0, 0], [12, 0], [0, 30]], (2000, 1))
    X[0] = 1e9
    model = pm.KMeans(4, random_state=0).fit(X)
    [axes] = drawn(plots.clusters(model, X))
    image, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    assert right < 20 and "1 centre far outside" in axes.get_title("left")
    for label in np.flatnonzero(model.cluster_sizes_ > 1):
        column, row = (
            (model.cluster_centers_[label] - [left, bottom]) / [right - left, top - bottom] * len(image)
        ).astype(int)
        np.testing.assert_allclose(image[row, column], [*cluster_colors(4)[label], 1], atol=0.15)


def test_the_principal_plane_keeps_three_centres_as_far_apart_as_they_are():
    X = make("blobs", 600, n_features=30, n_clusters=3)[0]
    model = pm.KMeans(3, random_state=0).fit(X)
    shown = drawn(plots.clusters(model, X))[0].collections[-1].get_offsets()
    lengths = [np.linalg.norm(np.diff(points, axis=0), axis=1) for points in (shown, model.cluster_centers_)]
    np.testing.assert_allclose(*lengths, rtol=1e-3)


@pytest.mark.parametrize(
    ("X", "k", "metric"),
    [
        (np.arange(50.0)[:, None], 3, "euclidean"),
        (np.ones((4000, 2)), 1, "euclidean"),
        (np.ones((1, 5)), 1, "standardized"),
        (make("blobs", 500, n_features=200)[0], 40, "cosine"),
    ],
)
def test_odd_data_is_still_in_the_frame(X, k, metric):
    model = pm.KMeans(k, metric=metric, init="random", n_init=1, random_state=0).fit(X)
    [axes] = drawn(plots.clusters(model, X))
    x = axes.collections[-1].get_offsets()[:, 0]
    assert len(x) == k and axes.get_xlim()[0] < x.min() <= x.max() < axes.get_xlim()[1]
    assert len(drawn(plots.convergence(model))[1].lines[0].get_xdata()) == model.n_iter_


def test_clusters_read_a_bounded_number_of_partitions():
    X = make("blobs", 400_000)[0]
    model, (lazy, reads) = pm.KMeans(4, random_state=0).fit(X[:1000]), counted(X, (50_000, 2))
    assert "from 3 of 8 partitions" in plots.clusters(model, lazy, max_partitions=3).axes[0].get_title("left")
    assert len(reads) == 3


def test_convergence_ends_at_the_final_objective():
    model = pm.FuzzyCMeans(4, init="elagha", algorithm="bezdek", max_iter=5, random_state=0).fit(make("3p4c")[0])
    figure = plots.convergence(model)
    objectives = drawn(figure)[0].lines[0].get_ydata()
    assert len(objectives) == 6 and objectives[-1] == model.objective_ and (np.diff(objectives) < 0).all()
    assert "not converged" in figure.get_suptitle()


def test_indices_mark_each_choice():
    found = pm.sweep(pm.FuzzyCMeans(random_state=0), make("3p4c")[0], range(1, 7))
    _, *panels = drawn(plots.indices(found))
    for axes, (name, k) in zip(panels, found.choices.items(), strict=True):
        np.testing.assert_array_equal(axes.lines[1].get_ydata(), found.table[name])
        assert axes.lines[2].get_xydata().tolist() == [[k, found.table[name][k]]]


def test_the_comparison_has_a_bar_for_each_start_and_k():
    X, classes = make("3p4c")
    result = pm.compare(pm.KMeans(random_state=0), X, [2, 4], ["inofrep", "random"], 3, classes)
    panels = drawn(plots.comparison(result))
    for axes, column in ((panels[0], "mean_iterations"), (panels[-1], "error_index")):
        assert [bar.get_height() for bar in axes.patches] == pytest.approx(list(result.table[column]))


def test_maps_hold_the_labels_and_memberships_of_every_so_many_pixels(monkeypatch):
    monkeypatch.setattr(maps, "MAX_SIDE", 20)
    X = scene(2, 45, 31)
    model = pm.FuzzyCMeans(3, metric="standardized", random_state=0).fit(X)
    panels = drawn(plots.raster(model, X.chunk(y=7, x=10), at={"time": 1}))
    labels, *memberships = (axes.images[0].get_array().filled(-1) for axes in panels[:4])
    np.testing.assert_array_equal(labels, model.predict(X)[1, ::3, ::3])
    np.testing.assert_allclose(np.dstack(memberships), model.predict_proba(X)[1, ::3, ::3].fillna(-1), rtol=1e-6)


@pytest.mark.parametrize("y", [np.arange(8.0), -np.arange(8.0), None])
def test_north_is_up_and_a_photograph_is_upright(y):
    X = scene(8, 9) if y is None else scene(8, 9).assign_coords(y=100 + 30 * y)
    [axes] = drawn(plots.raster(pm.KMeans(3).fit(X), X))
    first_row = axes.images[0].get_extent()[3]
    assert first_row == pytest.approx(-0.5 if y is None else 100 - 15 * y[1])
    assert axes.yaxis_inverted() == (y is None)


def test_a_large_raster_is_shown_by_its_middle():
    X = scene(600, 600)
    model, (lazy, reads) = pm.KMeans(3, random_state=0).fit(X[:20]), counted(X.values, (200, 200, 2))
    figure = plots.raster(model, X.copy(data=lazy), max_partitions=1)
    assert len(reads) == 1 and figure.get_suptitle().endswith("the middle 200 × 200 pixels")
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), model.predict(X)[200:400, 200:400])


def test_mistakes():
    X, cube = make("3p4c")[0], scene(2, 8, 9)
    model, mapper = pm.KMeans(2).fit(X), pm.KMeans(2).fit(cube)
    for message, draw in {
        "no feature 'p9'": lambda: plots.clusters(model, X, ["p9"]),
        "one or two": lambda: plots.clusters(model, X, [0, 1, 2]),
        "no usable row": lambda: plots.clusters(model, X * np.nan),
        "not a raster": lambda: plots.raster(model, X),
        "outside the raster": lambda: plots.raster(mapper, cube, {"time": 2}),
        "leave two": lambda: plots.raster(mapper, cube, {"time": 0, "y": 0}),
    }.items():
        with pytest.raises(InputError, match=message):
            draw()


def test_pyplot_and_the_settings_are_left_alone():
    code = """if True:
        import sys, matplotlib, peakmeans as pm
        before = list(dict.items(matplotlib.rcParams))  # Its own methods would import pyplot.
        assert pm.plots.polygons([[1.0], [2.0]])._repr_png_().startswith(b"\\x89PNG")
        assert "matplotlib.pyplot" not in sys.modules and list(dict.items(matplotlib.rcParams)) == before
    """
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("stem", ["Average monthly household spending on ", "word " * 40, "x" * 200])
def test_labels_keep_what_tells_names_apart(stem):
    endings = ["food", "fuel", "rent and then " + "more " * 30]
    labels = style.labels(stem + ending for ending in endings)
    assert all(ending[:4] in label.replace("\n", "") for ending, label in zip(endings, labels, strict=True))
    assert max(map(len, labels)) <= style.MAX_NAME_LENGTH + 3
    alike = [f"{stem}{a}{stem * 2}{b}" for a in "ab" for b in "cd"] + ["a  b", "a b"]
    assert len(set(style.labels(alike))) == len(alike)


def test_every_figure_tells_long_names_apart():
    goods = ["food", "fuel", "rent"]
    frame = pd.DataFrame(make("3p4c")[0], columns=[f"Average monthly household spending on {x}" for x in goods])
    model = pm.KMeans(4, random_state=0).fit(frame)
    [axes] = drawn(plots.clusters(model, frame, [0, 1]))
    assert axes.get_xlabel().endswith("food") and axes.get_ylabel().endswith("fuel")
    assert all(x in axes.get_title("left") for x, axes in zip(goods, drawn(plots.polygons(frame)), strict=True))
    rows = drawn(plots.heat_map(model.describe(frame)))[0].get_yticklabels()
    assert sorted(row.get_text() for row in rows) == list(frame)


@pytest.mark.parametrize(("init", "moved"), [("auto", False), ("elagha", True)])
def test_the_legend_has_a_path_only_if_there_is_one(init, moved):
    X = make("3p4c")[0]
    model = pm.KMeans(4, init=init, random_state=0).fit(X)
    legend = [text.get_text() for text in plots.clusters(model, X).legends[0].get_texts()]
    assert legend == ["start (elagha)", "path"] * moved + ["centre"]
    assert moved or "all but reached" in plots.convergence(model).get_supxlabel()


def test_renumbered_centres_have_no_path():
    X = make("3p4c")[0]
    model = pm.KMeans(4, random_state=0).fit(X)
    model.initial_centers_ = model.cluster_centers_[::-1]
    assert [text.get_text() for text in plots.clusters(model, X).legends[0].get_texts()] == ["centre"]


def test_polygons_leave_out_features_of_two_values():
    X = make("3p4c")[0]
    assert len(drawn(plots.polygons(np.column_stack([X, X.mean(axis=0) < X])))) == 3


def test_the_comparison_shows_real_losses_of_any_sign_and_not_rounding():
    result = pm.compare(pm.KMeans(4, random_state=0), make("3p4c")[0], starts=["inofrep", "random"], repeats=1)
    result.runs["objective"] = [-100.0, -90.0]
    assert [bar.get_height() for bar in drawn(plots.comparison(result))[1].patches] == pytest.approx([0, 10])
    result.runs["objective"] = [1, 1 + 1e-9]
    assert drawn(plots.comparison(result))[1].get_ylim()[1] == pytest.approx(0.1)


@pytest.mark.parametrize("method", [pm.KMeans, pm.GaussianMixture])
def test_a_stacked_figure_cuts_nothing_off(method):
    frame = pd.DataFrame(make("3p4c")[0], columns=[f"{'Average monthly spending ' * 4}{n}" for n in range(3)])
    model, X = method(3, init="random", random_state=0).fit(frame), scene(8, 9).fillna(0)
    mapped = plots.raster(method(2, random_state=0).fit(X), X)
    for figure in (plots.clusters(model, frame, [0, 1]), plots.polygons(frame), mapped):
        style.stack(figure)
        figure.draw_without_rendering()
        box = figure.get_tightbbox()
        assert min(box.x0, box.y0) >= 0 and box.x1 <= style.NARROW_WIDTH and box.y1 <= figure.get_figheight()
