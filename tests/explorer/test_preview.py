import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import peakmeans as pm
from peakmeans.engine.progress import watch
from peakmeans.errors import InputError

ROWS = np.random.default_rng(0).normal(size=(50_000, 3)) @ [[3, 1, 0], [0, 1, 0.5], [0, 0, 0.2]] + 100


def test_one_pass_describes_all_rows():
    rows, reports = ROWS.copy(), []
    rows[5, 1] = np.nan
    with watch(reports.append):
        found = pm.preview(rows)
    usable = np.delete(rows, 5, axis=0)
    assert {report.passes for report in reports} == {0}
    assert (found.n_rows, found.n_skipped, found.complete) == (len(usable), 1, False)
    np.testing.assert_allclose([found.low, found.high, found.mean], [usable.min(0), usable.max(0), usable.mean(0)])
    np.testing.assert_array_equal(found.sample, rows[found.positions])
    for polygon, column in zip(found.polygons, usable.T, strict=True):
        np.testing.assert_array_equal(polygon.counts, np.histogram(column, polygon.edges)[0])
    judge = PCA(2).fit(usable)
    np.testing.assert_allclose(found.components, judge.components_, atol=0.01)
    np.testing.assert_allclose(found.explained, judge.explained_variance_ratio_, atol=0.01)


def test_classes_belong_to_the_sampled_rows(tmp_path):
    frame = pd.DataFrame(ROWS, columns=["a", "b", "c"]).assign(kind=np.where(ROWS[:, 0] > 100, 7.0, 3.0))
    frame.loc[::10, "kind"] = np.nan
    frame.to_parquet(tmp_path / "rows.parquet", row_group_size=9_000)
    found = pm.preview(tmp_path / "rows.parquet", classes="kind")
    assert (found.names, found.class_names) == (("a", "b", "c"), (3, 7))
    np.testing.assert_array_equal(found.classes, np.where(found.positions % 10, found.sample[:, 0] > 100, -1))


def test_rows_with_gaps_are_kept_where_a_fit_keeps_them():
    rows = ROWS[:600].copy()
    rows[::3, 1] = np.nan
    found = pm.preview(rows)
    assert (found.n_rows, found.n_incomplete, found.n_skipped) == (600, 200, 0)
    assert [polygon.counts.sum() for polygon in found.polygons] == [600, 400, 600]
    np.testing.assert_allclose(found.mean, np.nanmean(rows, axis=0))
    assert np.isfinite(found.components).all()


def test_prepared_features_leave_out_the_classes():
    frame = pd.DataFrame({"size": ROWS[:300, 0], "plan": ["a", "b"] * 150, "kind": ["x", "y", "z"] * 100})
    found = pm.preview(frame, classes="kind", prepare="auto")
    assert (found.names, found.class_names) == (("size", "plan=a", "plan=b"), ("x", "y", "z"))
    np.testing.assert_allclose(found.preparation.undo(found.sample)[:, 0], ROWS[found.positions, 0])


def test_an_array_has_no_class_column():
    with pytest.raises(InputError, match="not a table"):
        pm.preview(ROWS, classes="kind")
