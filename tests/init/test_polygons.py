import json
import pickle
from fractions import Fraction

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from init.stores import counted
from sklearn.datasets import load_iris, load_wine

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.init import polygons as polygons_module
from peakmeans.init.bins import round_edges
from peakmeans.init.peaks import find_peaks

CONFIGS = {"usr20": 20, "sqr": "sqrt", "sturges": "sturges", "scott": "scott", "fd": "fd"}


def reference(shared, name):
    return json.loads((shared / "reference" / f"{name}.json").read_text())


def slow_counts(column, edges):
    return np.bincount(np.searchsorted(edges, column).clip(1) - 1, minlength=len(edges) - 1)


def assert_same(found, expected):
    assert len(found) == len(expected)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(a.edges, b.edges)
        np.testing.assert_array_equal(a.counts, b.counts)


def assert_matches_r(X, config, bins, chunked):
    polygons = pm.frequency_polygons(chunked, bins)
    for polygon, expected in zip(polygons, config["features"], strict=True):
        if "r_error" in expected:
            continue
        np.testing.assert_allclose(polygon.edges, expected["breaks"], rtol=1e-12, atol=1e-14)
        np.testing.assert_allclose(polygon.mids, expected["mids"], rtol=1e-12, atol=1e-14)
        assert polygon.counts.tolist() == expected["counts"]
        for threshold in range(3):
            if "r_error" not in (peaks := expected["peaks"][f"tc{threshold}"]):
                np.testing.assert_allclose(polygon.peaks(threshold).values, peaks["values"], rtol=1e-12)
                assert polygon.peaks(threshold).counts.tolist() == peaks["freqs"]
    if any("r_error" in feature for feature in config["features"]):
        return
    if "r_error" in (expected := config["inofrep"]["tc1"]):
        return
    feature, _, n_peaks = polygons.selected()
    assert (feature, n_peaks) == (expected["selected_feature0"], expected["n_peaks"])
    centers = pm.initial_centers(chunked, n_peaks, pm.init.InoFrep(bins))
    rows = X[expected["rows0"]]
    exact = ~np.array(expected["nearest_value_is_rounding_tie"])
    np.testing.assert_array_equal(centers[exact], rows[exact])
    peaks = expected["sorted_peak_values"]
    np.testing.assert_allclose(abs(centers[:, feature] - peaks), abs(rows[:, feature] - peaks), atol=1e-9)


def uci(shared, name):
    return pd.read_csv(shared / "data" / "uci" / f"{name}.csv").to_numpy()[:, :-1].astype(float)


def in_partitions(X, rows):
    """A dataset whose partitions are as small as its chunks, which opening would have grouped."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)
        patch.setattr("peakmeans.sources.base.PREFERRED_PARTITIONS", -(-len(X) // rows))
        data = pm.open_dataset(X)
    assert len(data.source.partitions) >= len(X) // rows
    return data


@pytest.mark.parametrize(("name", "rows"), [("iris", 1), ("iris", 150), ("wine", 3), ("wine", 100), ("glass", 7)])
def test_polygons_peaks_and_centres_match_r(shared, name, rows):
    X, configs = uci(shared, name), reference(shared, f"inofrep_{name}")["configs"]
    for key, bins in CONFIGS.items():
        assert_matches_r(X, configs[key], bins, in_partitions(X, rows))


def test_they_match_r_on_a_cluster(shared, cluster):
    X = uci(shared, "glass")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("peakmeans.sources.base.SMALLEST_PARTITION_BYTES", 1)
        data = pm.open_dataset(da.from_array(X, chunks=(30, 4)))
    assert len(data.source.partitions) > 2
    for key in ("usr20", "fd"):
        assert_matches_r(X, reference(shared, "inofrep_glass")["configs"][key], CONFIGS[key], data)


def test_the_ten_row_example_matches_r(shared):
    toy = reference(shared, "paper_examples")["toy"]
    X = np.array(toy["X"], float)
    for bins, config in toy["by_nbins"].items():
        assert_matches_r(X, config, int(bins), X)


def test_the_papers_counts_give_its_table_2(shared):
    for feature in reference(shared, "paper_examples")["table2"].values():
        values, counts = find_peaks(np.array(feature["mids"]), np.array(feature["counts"]))
        assert {"values": values.tolist(), "freqs": counts.tolist()} == feature["paper"]


def test_edge_cases_match_r(shared):
    cases = reference(shared, "edge_cases")
    for case in cases["findpolypeaks"]:
        for threshold in range(3):
            if "r_error" not in (expected := case[f"tc{threshold}"]):
                peaks = find_peaks(np.array(case["mids"]), np.array(case["counts"]), threshold)
                assert (peaks.values.tolist(), peaks.counts.tolist()) == (expected["values"], expected["freqs"])
    table = pd.DataFrame(cases["pretty_breaks"])
    lines = round_edges(*(table[name].to_numpy(float) for name in ("min", "max", "requested_bins")))
    edges = [lines.edges_and_mids(i)[0] for i in range(len(table))]
    assert [len(each) - 1 for each in edges] == table["n_bins"].tolist()
    np.testing.assert_allclose([each[[0, -1]] for each in edges], table[["first", "last"]], rtol=1e-12, atol=1e-18)


@pytest.mark.parametrize(
    ("counts", "threshold", "expected"),
    [
        ([5], 1, [0]),
        ([5, 3], 1, [0]),
        ([3, 5], 1, [1]),
        ([4, 4], 1, []),
        ([5, 5, 1], 1, []),
        ([1, 5, 5, 1], 1, [1]),
        ([9, 0, 0, 8, 0, 7], 1, [0]),
        ([9, 0, 0, 8, 0, 7], 0, [0, 3, 5]),
        ([1, 1], 2, []),
        ([2, 7, 33, 46, 13, 8, 43, 42, 7, 15, 40, 38, 6, 13, 30, 47, 9, 1], 1, [3, 6, 10, 15]),  # The paper's Table 2.
    ],
)
def test_the_peak_rule(counts, threshold, expected):
    assert find_peaks(np.arange(len(counts)), np.array(counts), threshold).values.tolist() == expected


@pytest.mark.parametrize("rows", [1, 1000])
def test_iris_and_wine_give_the_authors_numbers(rows):
    iris = pm.frequency_polygons(in_partitions(load_iris().data, rows))
    assert iris[0].edges.tolist() == [round(4.2 + 0.2 * i, 1) for i in range(20)]
    assert iris[0].counts.tolist() == [4, 5, 7, 16, 13, 7, 13, 15, 9, 10, 16, 7, 11, 5, 4, 2, 1, 4, 1]
    assert iris[0].peaks().values.tolist() == [4.9, 5.7, 6.3, 6.7, 7.7]
    assert [len(polygon.peaks().values) for polygon in iris] == [5, 7, 2, 7]
    assert iris.selected() == (1, "feature 1", 7)
    wine = load_wine().data
    centers = pm.initial_centers(in_partitions(wine, rows), 9, "inofrep")
    np.testing.assert_array_equal(centers, wine[[8, 21, 4, 47, 13, 25, 61, 19, 60]])


def test_polygons_are_found_by_name_and_pickle():
    polygons = pickle.loads(pickle.dumps(pm.frequency_polygons(load_wine(as_frame=True).data)))
    assert polygons.selected() == (7, "nonflavanoid_phenols", 10)
    assert polygons["proline"] is polygons[-1]
    with pytest.raises(KeyError, match=r"'tannin'.*'alcohol'"):
        polygons["tannin"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    digits=st.lists(st.integers(-(10**6), 10**6) | st.integers(-20, 20), min_size=2, max_size=25),
    offset=st.sampled_from([0, 10**7, -(10**9)]),
    power=st.integers(-12, 12) | st.sampled_from([-100, 100]),
    bins=st.sampled_from([1, 2, 7, 20, 300, "sqrt", "sturges", "scott", "fd"]),
)
def test_decimal_values_fall_in_their_true_bins_under_any_chunking(digits, offset, power, bins):
    exact = [(digit + offset) * Fraction(10) ** power for digit in digits]
    X = np.array(exact, float)[:, None]
    [polygon] = whole = pm.frequency_polygons(X, bins)
    assert_same(pm.frequency_polygons(in_partitions(X, 1), bins), whole)
    edges = np.array([Fraction(f"{edge:.14e}") for edge in polygon.edges])
    if len(set(exact)) > 1 and polygon.edges[1] - polygon.edges[0] > 1e-11 * abs(X).max():
        assert polygon.counts.tolist() == slow_counts(np.array(exact), edges).tolist()
    assert polygon.counts.sum() == len(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_sorted_weighted_and_missing_rows(dtype):
    rng = np.random.default_rng(0)
    X = np.sort(rng.lognormal(size=(60_000, 7)) * [1, -1, 30, 100, 0, 0.1, 5] + [0, 0, 0, -300, 7, 0, 0], 0)
    X, weights = X.astype(dtype), rng.integers(0, 3, len(X))
    X[::97, 2] = -999
    data = pm.open_dataset(X, weights=weights, nodata=-999)
    assert len(data.source.partitions) > 2
    polygons, kept = pm.frequency_polygons(data), X[(weights > 0) & (X[:, 2] != -999)]
    for polygon, column in zip(polygons, kept.T, strict=True):
        assert polygon.edges[0] <= column.min() <= column.max() <= polygon.edges[-1]
        np.testing.assert_array_equal(polygon.counts, slow_counts(column, polygon.edges))
    assert polygons[4].peaks() == ([7], [len(kept)])


def test_magnitudes_far_apart_merge():
    X = np.array([[0.0, 1e-300, 1e130], [1e-200, 0, 1e130], [-1e-200, 5e-324, 1e130], [1e100, 0, 1e130]])
    polygons = pm.frequency_polygons(in_partitions(X, 1))
    assert_same(polygons, pm.frequency_polygons(X))
    assert [polygon.counts.sum() for polygon in polygons] == [4, 4, 4]
    assert all((np.diff(polygon.edges) > 0).all() for polygon in polygons)


def test_a_raster_gives_the_polygons_and_centres_of_its_pixels():
    cube = np.random.default_rng(1).integers(0, 200, (3, 400, 300)).astype(np.uint8)
    raster = xr.DataArray(cube, dims=("band", "y", "x")).chunk(y=200, x=100)
    pixels = cube.reshape(3, -1).T
    assert len(pm.open_dataset(raster).source.grid[1]) > 1
    assert_same(pm.frequency_polygons(raster), pm.frequency_polygons(pixels))
    for init in ("inofrep", "al-daoud"):
        np.testing.assert_array_equal(pm.initial_centers(raster, 9, init, 0), pm.initial_centers(pixels, 9, init, 0))


@pytest.mark.parametrize("bins", [20, "fd"])
def test_very_wide_data_is_taken_in_groups_of_columns(monkeypatch, bins):
    X = np.random.default_rng(2).normal(size=(300, 23))
    polygons, centers = pm.frequency_polygons(X, bins), pm.initial_centers(X, 3, pm.init.InoFrep(bins), 0)
    monkeypatch.setattr(polygons_module, "SUMMARY_BYTES", 8 * 6 * (402 if bins == 20 else 20_002))
    with pm.open_dataset(X).session() as data:
        assert_same(pm.frequency_polygons(data, bins), polygons)
        assert data.passes == 4
    np.testing.assert_array_equal(pm.initial_centers(X, 3, pm.init.InoFrep(bins), 0), centers)


def test_rules_stop_at_their_limit_and_fall_back():
    X = np.random.default_rng(3).normal(size=(1000, 2))
    X[0, 0], X[:900, 1] = 1e9, 0
    wild, flat = pm.frequency_polygons(X, "fd")
    assert 500 <= len(wild.counts) <= 1400
    np.testing.assert_array_equal(flat.edges, pm.frequency_polygons(X, "sturges")[1].edges)


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_each_chunk_is_read_once_and_inofrep_adds_only_its_rows(request, tmp_path, where):
    if where == "cluster":
        request.getfixturevalue("cluster")
    rng = np.random.default_rng(4)
    X = rng.normal(size=(200_000, 2)) + 10 * rng.integers(0, 3, (200_000, 1))
    data, reads = counted(tmp_path, X, rows=5000)
    for bins in (20, "fd"):
        polygons = pm.frequency_polygons(data, bins)
        assert reads() == dict.fromkeys(range(40), 1)
    np.testing.assert_array_equal(polygons[1].counts, slow_counts(X[:, 1], polygons[1].edges))
    centers = pm.initial_centers(data, 3, "inofrep", 0)
    polygons = pm.frequency_polygons(X)
    feature = polygons.selected().feature
    peaks = polygons[feature].peaks()
    rows = [abs(X[:, feature] - peak).argmin() for peak in peaks.values[np.argsort(-peaks.counts)][:3]]
    np.testing.assert_array_equal(centers, X[rows])
    counts = reads()
    assert set(counts.values()) == {1, 2}
    assert {chunk for chunk, count in counts.items() if count == 2} <= {row // 5000 for row in rows}


@pytest.mark.parametrize("bins", [0, 10_001, 2.5, True, "rice", None])
def test_bad_bins_are_refused(bins):
    for make in (lambda: pm.frequency_polygons(np.eye(3), bins), lambda: pm.init.InoFrep(bins)):
        with pytest.raises(InputError, match="bins must be"):
            make()


def test_no_rows_and_a_bad_threshold_are_refused():
    with pytest.raises(InputError, match="no row to count"):
        pm.frequency_polygons(np.full((4, 2), np.nan))
    with pytest.raises(InputError, match="threshold"):
        pm.init.InoFrep(threshold=-1)
