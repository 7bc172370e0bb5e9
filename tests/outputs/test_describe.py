from collections import Counter

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from customers import customers as untidy_customers

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.experiments.report import write_report
from peakmeans.outputs.description import profile
from peakmeans.outputs.description.result import FRAMES

FEATURES = ["income", "age", "clock"]


def customers(n=30_000, seed=0):
    rng = np.random.default_rng(seed)
    segment = rng.choice(3, n, p=[0.6, 0.35, 0.05])
    frame = pd.DataFrame(
        {
            "customer_id": rng.permutation(n) + 2**60,
            "income": np.exp(rng.normal(10 + segment, 0.1)),
            "age": rng.normal(30 + 15 * (segment == 1), 3).round(),
            "clock": 1e9 + rng.normal(size=n),
            "plan": np.where(rng.random(n) < np.where(segment == 2, 0.9, 0.1), "gold", "basic"),
            "street": [f"{number} High Street" for number in rng.integers(0, 3000, n)],
        }
    )
    frame.loc[::50, "age"] = np.nan
    frame.loc[::7, "plan"] = None
    return frame


@pytest.fixture(scope="module")
def frame():
    return customers()


@pytest.fixture(scope="module")
def model(frame):
    return pm.KMeans(3, random_state=0).fit(frame)


def labelled(model, frame):
    rows = frame.assign(cluster=model.predict(frame), distance=model.transform(frame).min(axis=1))
    return rows[rows["cluster"] >= 0]


def wide(description, figure, features=FEATURES):
    return description.features.pivot(index="cluster", columns="feature", values=figure)[features]


def assert_same(one, other, **options):
    for name in FRAMES:
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), **options)


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
@pytest.mark.parametrize("metric", ["euclidean", "standardized"])
def test_it_matches_pandas(frame, kind, metric):
    model = kind(3, metric=metric, random_state=0).fit(frame)
    found, rows = model.describe(frame), labelled(model, frame)
    groups = rows.groupby("cluster")
    assert found.clusters["rows"].tolist() == groups.size().tolist() and found.n_skipped == 600
    np.testing.assert_allclose(found.clusters["radius"], groups["distance"].agg(lambda d: np.sqrt((d**2).mean())))
    np.testing.assert_allclose(found.clusters["max_distance"], groups["distance"].max())
    np.testing.assert_allclose(wide(found, "mean"), groups[FEATURES].mean(), rtol=1e-12)
    np.testing.assert_allclose(wide(found, "std"), groups[FEATURES].std(ddof=0), rtol=1e-6)
    scores = (groups[FEATURES].mean() - rows[FEATURES].mean()) / rows[FEATURES].std(ddof=0)
    np.testing.assert_allclose(wide(found, "score"), scores, atol=1e-5)
    assert (groups[FEATURES].quantile(0.5 - found.median_error) <= wide(found, "median")).all(axis=None)
    assert (groups[FEATURES].quantile(0.5 + found.median_error) >= wide(found, "median")).all(axis=None)
    shares = found.categories.fillna({"level": "none"}).pivot(index="cluster", columns="level", values="share")
    np.testing.assert_allclose(shares, pd.crosstab(rows["cluster"], rows["plan"].fillna("none"), normalize="index"))
    assert found.left_out == ("street",)
    for examples, ascending in ((found.typical, True), (found.outliers, False)):
        expected = rows.sort_values(["cluster", "distance"], ascending=[True, ascending]).groupby("cluster").head(5)
        assert examples["customer_id"].tolist() == expected["customer_id"].tolist()
        assert examples["row"].tolist() == expected.index.tolist()
    assert found.drift["shift"].abs().max() < 0.02 and not any("Since" in note for note in found.notes)


def test_the_words_name_what_sets_a_segment_apart(model, frame):
    lines = str(model.describe(frame)).splitlines()
    assert lines[1].startswith("Cluster 1 (35%): high age (45 against 35.")
    assert "high income" in lines[2] and "plan mostly gold" in lines[2] and "clock" not in "".join(lines)


def test_weights_count_as_repeated_rows(model, frame):
    few = frame.head(900).drop(columns="street")
    weights = np.random.default_rng(1).integers(0, 4, len(few))
    found, repeated = model.describe(few, weights), model.describe(few.loc[few.index.repeat(weights)])
    assert found.median_error == 0 and found.clusters["weight"].tolist() == repeated.clusters["rows"].tolist()
    pd.testing.assert_frame_equal(found.features, repeated.features, atol=1e-5)
    pd.testing.assert_series_equal(found.categories["share"], repeated.categories["share"])
    np.testing.assert_allclose(found.clusters["radius"], repeated.clusters["radius"])
    assert weights[found.outliers["row"]].all()
    with pytest.raises(InputError, match="add up to 0"):
        model.describe(few, 0 * weights)


def test_a_sampled_median_follows_very_unequal_weights():
    x = np.random.default_rng(2).permutation(100_000)[:, None] / 1e5
    found = pm.KMeans(1).fit(x).describe(x, x[:, 0] ** 20)
    assert abs(found.features["median"][0] ** 21 - 0.5) < found.median_error < 0.025


def test_any_format_chunking_or_cluster_gives_one_result(model, frame, tmp_path, request):
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=1700)
    frame.to_csv(tmp_path / "a.csv", index=False)
    found = model.describe(tmp_path / "a.parquet")
    assert_same(found, model.describe(frame), atol=1e-5)
    assert_same(found, model.describe(tmp_path / "a.csv"), atol=1e-5, check_dtype=False)
    request.getfixturevalue("cluster")
    assert_same(found, model.describe(tmp_path / "a.parquet"), check_exact=True)


def test_drift_shows_a_moved_mean_and_an_emptied_cluster(model):
    later = customers(seed=1)
    later = later[later["income"] < 1e5]
    later.loc[later["income"] > 4e4, "age"] += 6
    found = model.describe(later[later.columns[::-1]])
    drift = found.drift.set_index(["cluster", "feature"])
    assert drift.loc[(1, "age"), "mean"] - drift.loc[(1, "age"), "fitted_mean"] == pytest.approx(6, abs=0.2)
    assert drift.loc[2, "mean"].isna().all() and found.lines[2] == "Cluster 2 (0%): empty."
    assert "cluster 2 has shrunk" in found.notes[0] and any("age in cluster 1 has risen" in n for n in found.notes)


def test_tied_rows_go_by_position_and_the_data_s_names_are_kept_apart():
    frame = pd.DataFrame({"distance": np.arange(80_000) % 2 * 1.0, "row": 7.0})
    found = pm.KMeans(2, random_state=0).fit(pm.open_dataset(frame, columns=["distance", "row"])).describe(frame)
    assert found.outliers["row"].tolist() == [0, 2, 4, 6, 8, 1, 3, 5, 7, 9]
    assert found.outliers["input_distance"].tolist() == [0] * 5 + [1] * 5
    assert found.features["score"].tolist() == [-1, 0, 1, 0]


def test_many_clusters_and_features_stay_bounded(monkeypatch):
    monkeypatch.setattr(profile, "MEDIAN_VALUES", 2**14)
    X = np.random.default_rng(0).normal(size=(2000, 70))
    found = pm.KMeans(40, init=X[:40], max_iter=1).fit(X).describe(X, n_examples=1)
    assert np.isnan(found.median_error) and found.features["median"].isna().all()
    assert found.typical.shape == (40, 3) and "first 32 of 40" in str(found)
    assert "16 of 40 clusters and 20 of 70 features" in pm.plots.heat_map(found).get_suptitle()


def halves(**coords):
    """Cluster 1 is the first half of the first dimension."""
    shape = [len(values) for values in coords.values()]
    values = np.zeros((*shape, 1))
    values[: shape[0] // 2] = 1
    return xr.DataArray(values, coords, [*coords, "band"])


def areas(scene):
    found = pm.KMeans(2, random_state=0).fit(scene).describe(scene)
    return found.clusters["area"].tolist(), found.area_unit


def with_crs(scene, wkt):
    return scene.assign_coords(crs=((), 0, {"crs_wkt": wkt})).assign_attrs(grid_mapping="crs")


def test_areas_on_the_sphere():
    earth = 510_065_622
    north = halves(lat=np.arange(89.5, 30, -1), lon=(np.arange(0.5, 360) + 90) % 360)
    cap = earth * (1 - np.sin(np.radians(60))) / 2
    assert areas(north) == (pytest.approx([earth / 4 - cap, cap]), "km²")
    assert areas(with_crs(north.rename(lat="y", lon="x"), 'GEOGCS["WGS 84"]')) == areas(north)
    poles = halves(time=[0, 1], lat=np.linspace(-90, 90, 19), lon=np.arange(0, 360, 10))
    assert areas(poles)[0] == pytest.approx([earth / 2] * 2)


def test_areas_on_a_plane():
    scene = halves(y=np.arange(10) * -100.0, x=np.arange(20) * 100.0)
    assert areas(scene) == ([1e6, 1e6], "square units of x and y")
    assert areas(scene.drop_vars(["x", "y"])) == ([100, 100], "cells")
    feet = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.01745]],UNIT["foot",0.3048]]'
    assert areas(with_crs(scene, feet)) == (pytest.approx([0.3048**2] * 2), "km²")
    at_60_degrees = scene.assign_coords(y=scene["y"] + 8_399_738)
    web = 'PROJCS["WGS 84 / Pseudo-Mercator",UNIT["metre",1]]'
    assert areas(with_crs(at_60_degrees, web))[0] == pytest.approx([0.25] * 2, rel=1e-3)
    scene["x"].attrs["units"] = "m"
    assert areas(scene) == (pytest.approx([1, 1]), "km²")


@pytest.mark.parametrize("n_levels", [1, 999, 1000])
def test_levels_of_any_text_are_counted_up_to_the_limit(n_levels):
    rng = np.random.default_rng(n_levels)
    names = [None, *("\0" * (i % 3) + "é" * (i % 11) + str(i // 3) for i in range(n_levels))]
    frame = pd.DataFrame({"x": rng.normal(size=60_000), "name": rng.choice(np.array(names, object), 60_000)})[3:]
    model = pm.KMeans(2, random_state=0).fit(frame)
    found = model.describe(frame)
    counts = {(row.cluster, row.level): row.rows for row in found.categories.fillna("none").itertuples() if row.rows}
    expected = Counter(zip(model.labels_.tolist(), frame["name"].fillna("none"), strict=True))
    assert (counts, found.left_out) == ((expected, ()) if n_levels < 1000 else ({}, ("name",)))


def test_long_levels_with_one_hash_stay_apart():
    # A polynomial hash modulo 2 ** 64 cannot tell the Thue-Morse sequence from its complement.
    twins = ["".join(letters[i.bit_count() % 2] for i in range(2048)) for letters in ("ab", "ba")]
    frame = pd.DataFrame({"x": [0.0, 1.0, 2.0], "name": [*twins, twins[0]]})
    assert pm.KMeans(1).fit(frame).describe(frame).categories["rows"].tolist() == [2, 1]


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
def test_rows_with_gaps_count_with_the_values_that_they_have(frame, kind, tmp_path):
    holed = frame.assign(age=frame["age"].mask(frame["income"] > 1e5).mask(frame.index % 3 == 0, np.inf))
    model = kind(3, missing="partial", random_state=0).fit(holed)
    found, rows = model.describe(holed), labelled(model, holed).replace(np.inf, np.nan)
    groups = rows.groupby("cluster")
    assert found.n_skipped == 0 and "nan" not in str(found)
    np.testing.assert_allclose(wide(found, "mean"), groups[FEATURES].mean(), rtol=1e-12)
    np.testing.assert_allclose(wide(found, "median"), groups[FEATURES].median(), rtol=0.01)
    np.testing.assert_allclose(wide(found, "missing"), rows[FEATURES].isna().groupby(rows["cluster"]).mean())
    write_report(model, tmp_path / "report.html", holed)
    assert found.lines[2] in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize("kind", [pm.KMeans, pm.FuzzyCMeans])
def test_a_prepared_model_speaks_in_the_data_s_own_units_and_columns(kind, tmp_path):
    table, _ = untidy_customers(4000, seed=5)
    table["region"] = np.random.default_rng(0).integers(1, 4, len(table))
    model = kind(5, prepare={"region": "onehot"}, random_state=0).fit(table)
    found, groups = model.describe(table), table.groupby(model.labels_)
    numbers = ["income", "spend", "age", "visits", "tenure_days"]
    assert found.features["feature"].unique().tolist() == numbers and found.n_skipped == 0
    np.testing.assert_allclose(wide(found, "mean", numbers), groups[numbers].mean())
    np.testing.assert_allclose(wide(found, "median", numbers), groups[numbers].median())
    rows = found.categories.set_index(["cluster", "column", "level"])["rows"]
    assert rows[2, "region", "3"] == (groups.get_group(2)["region"] == 3).sum()
    assert rows[1, "plan", "basic"] == (groups.get_group(1)["plan"] == "basic").sum()
    assert found.drift["shift"].abs().max() < 0.02
    # One income of 66 million does not hide the others.
    income = found.features.query("feature == 'income'").set_index("cluster")
    assert income["wild"].all() and found.features["wild"].sum() == 5
    assert income["overall_median"][0] == table["income"].median()
    assert "high income (median 1" in found.lines[income["median"].idxmax()]
    dearer = model.describe(table.assign(spend=table["spend"] * 1.1)).drift.query("feature == 'spend'")
    np.testing.assert_allclose(dearer["mean"] / dearer["fitted_mean"], 1.1, atol=0.04)
    write_report(model, tmp_path / "report.html", table)
    assert found.lines[2] in (tmp_path / "report.html").read_text()
    centres = pm.plots.clusters(model, table, ["income", "spend"]).axes[0].collections[-1].get_offsets()
    np.testing.assert_allclose(centres, model.cluster_centers_[:, :2])
    with pytest.raises(InputError, match="'plan'"):
        model.describe(table.drop(columns="plan"))


def test_a_model_of_categories_alone(tmp_path):
    table = untidy_customers(500, seed=5, gaps=0)[0][["plan", "channel"]]
    model = pm.KMeans(3, prepare="auto", random_state=0).fit(table)
    found = model.describe(table)
    assert found.features.empty and all("mostly" in line for line in found.lines)
    write_report(model, tmp_path / "report.html", table)


@pytest.mark.parametrize("turn", [0, 30])
@pytest.mark.parametrize("n_tiles", [1, 2])
def test_areas_of_geotiff_files_rotated_or_apart(turn, n_tiles, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    for tile in range(n_tiles):
        c, s = 100 * np.cos(np.radians(turn)), 100 * np.sin(np.radians(turn))
        place = rasterio.Affine(c, s, 5000 * tile * c / 100, s, -c, 5000 * tile * s / 100)
        with rasterio.open(tmp_path / f"{tile}.tif", "w", "GTiff", 20, 10, 1, "EPSG:32617", place, "uint8") as file:
            file.write(np.arange(200).reshape(10, 20) < 50, 1)
    assert areas(str(tmp_path / "*.tif")) == (pytest.approx([1.5 * n_tiles, 0.5 * n_tiles]), "km²")


def test_a_column_of_other_objects_is_passed_over(model, frame):
    found = model.describe(frame.assign(shape=object(), code=[7, "n/a"] * (len(frame) // 2)))
    assert "plan" in set(found.categories["column"]) and "shape" not in set(found.categories["column"])
