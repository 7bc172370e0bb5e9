import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from llvmlite.binding import get_host_cpu_features

from peakmeans.engine.block import prepare
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.scans import converted

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)
dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def problem(n, d, k, dtype, offset=0.0):
    rng = np.random.default_rng([n, d, k])
    X = frozen((rng.normal(size=(n, d)) + offset).astype(dtype))
    centers = (rng.normal(size=(k, d)) + offset).astype(dtype).astype(float)
    centers[0] = X[0]
    return X, centers, frozen(rng.random(n))


@dtypes
@pytest.mark.parametrize("screens", [False, True])
@quick
@given(n=st.integers(1, 300), d=st.integers(1, 70), k=st.integers(1, 40), offset=st.sampled_from([0, 1e4]))
def test_nearest_and_sums(dtype, screens, n, d, k, offset):
    X, points, weights = problem(n, d, k, dtype, offset)
    centers = Centers(points)
    centers.screens = lambda dtype: screens
    squares = naive.squared_distances(X, points)
    ordered = np.sort(np.column_stack([squares, np.full(n, np.inf)]), axis=1)
    labels, best, second = centers.nearest(X)
    np.testing.assert_array_equal(labels, squares.argmin(axis=1))
    np.testing.assert_allclose(best, ordered[:, 0], rtol=1e-5)
    assert (second <= ordered[:, 1] * (1 + 1e-5)).all()
    np.testing.assert_allclose(second, ordered[:, 1], rtol=0.01, atol=0.01)
    sums = centers.hard_sums(X, weights)
    member = (labels[:, None] == np.arange(k)) * weights[:, None]
    np.testing.assert_allclose(sums.residuals, member.T @ X - member.sum(axis=0)[:, None] * points, atol=1e-7)
    np.testing.assert_allclose(sums.weights, member.sum(axis=0))
    np.testing.assert_array_equal(sums.counts, np.bincount(labels, minlength=k))
    assert sums.objective == pytest.approx(ordered[:, 0] @ weights)
    for found, same in zip(centers.hard_sums(X, None)[:3], centers.hard_sums(X, None, labels), strict=False):
        np.testing.assert_allclose(found, same, atol=1e-7)


def check_ranked(centers, X, n):
    squares = naive.squared_distances(X, centers.points)
    labels, found = centers.ranked(X, n)
    close = 40 * np.finfo(X.dtype).eps
    np.testing.assert_allclose(found, np.sort(squares, axis=1)[:, :n], rtol=close)
    np.testing.assert_allclose(found, np.take_along_axis(squares, labels, axis=1), rtol=close)
    assert ((np.diff(found) > 0) | ((np.diff(found) == 0) & (np.diff(labels) > 0))).all()
    np.testing.assert_array_equal(labels[:, 0], centers.labels(X))
    np.testing.assert_array_equal(found[:, 0], centers.nearest(X).best)


@dtypes
@pytest.mark.parametrize("screens", [False, True])
@quick
@given(n=st.integers(1, 200), d=st.integers(1, 70), k=st.integers(1, 300), wanted=st.integers(1, 40))
def test_ranked_centres(dtype, screens, n, d, k, wanted):
    X, points, _ = problem(n, d, k, dtype, offset=1e3 * (n % 2))
    points[k // 2] = points[0]
    centers = Centers(points)
    centers.screens, centers.in_groups = lambda dtype: screens, lambda values: False
    check_ranked(centers, X, min(wanted, k))


@dtypes
@pytest.mark.parametrize("rows", ["plain", "whole numbers", "some far", "all far"])
@settings(quick, max_examples=8)
@given(d=st.integers(2, 32), k=st.integers(360, 900), wanted=st.integers(1, 20), offset=st.sampled_from([0, 1e3]))
def test_groups_give_the_bits_of_measuring_every_centre(dtype, rows, d, k, wanted, offset):
    X, points, weights = problem(2048 + k % 70, d, k, dtype, offset)
    X = X.copy()
    if rows == "whole numbers":
        X, points = np.rint(X * 10), np.rint(points * 10)
    X[:: 1 if rows == "all far" else 50] += 100 * ("far" in rows)
    X, centers, plain = frozen(X), Centers(points), Centers(points)
    plain.screens = plain.in_groups = plain.in_tree = centers.in_tree = lambda _: False
    assert centers.in_groups(X)
    found, expected = centers.nearest(X), plain.nearest(X)
    np.testing.assert_equal(found[:2], expected[:2])
    np.testing.assert_array_equal(centers.labels(X), expected.labels)
    assert (found.second <= expected.second).all()
    np.testing.assert_allclose(found.second, expected.second, rtol=0.03, atol=0.01)
    np.testing.assert_equal(centers.ranked(X, wanted), plain.ranked(X, wanted))
    np.testing.assert_allclose(centers.hard_sums(X, weights).residuals, plain.hard_sums(X, weights).residuals)


@dtypes
@pytest.mark.parametrize("rows", ["plain", "whole numbers", "some far", "few centres differ"])
@settings(quick, max_examples=8)
@given(n=st.integers(1, 700), d=st.integers(1, 8), k=st.integers(20, 1100), wanted=st.integers(1, 20))
def test_the_tree_gives_the_bits_of_measuring_every_centre(dtype, rows, n, d, k, wanted):
    X, points, _ = problem(n, d, k, dtype, offset=1e3 * (n % 2))
    X = X.copy()
    if rows == "whole numbers":
        X, points = np.rint(X * 3), np.rint(points * 3)
    elif rows == "few centres differ":
        points = points[np.arange(k) % 3]
    X[::7] += 100 * (rows == "some far")
    X, centers, plain = frozen(X), Centers(points), Centers(points)
    plain.screens = plain.in_groups = plain.in_tree = lambda _: False
    centers.in_tree = lambda _: True
    np.testing.assert_equal(tuple(centers.nearest(X)), tuple(plain.nearest(X)))
    np.testing.assert_array_equal(centers.labels(X), plain.labels(X))
    np.testing.assert_equal(centers.ranked(X, wanted), plain.ranked(X, wanted))
    check_ranked(centers, X, wanted)


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_the_tree_reports_rows_that_it_cannot_label(value):
    X, points, _ = problem(3000, 2, 600, np.float32)
    centers, flawed = Centers(points), X.copy()
    assert centers.in_tree(X)
    np.testing.assert_array_equal(centers.unchecked_labels(X), naive.squared_distances(X, points).argmin(axis=1))
    flawed[1234, 1] = value
    assert centers.unchecked_labels(frozen(flawed)) is None


def test_a_far_centre_rules_out_groups():
    X, points, _ = problem(2048, 16, 400, np.float32)
    points[3] = 2**20
    assert not Centers(points).in_groups(X)
    check_ranked(Centers(points), X, 5)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_screening_decides_near_ties_and_survives_outliers(scale):
    X, points, _ = problem(500, 96, 80, np.float64)
    points[1::2] = points[::2] + 1e-7 * points[1::2]
    X = X.copy()
    points[7], points[9], X[3], X[4] = 1e12, -3e38, -1e30, -3e38
    X, points = frozen(X * scale), points * scale
    assert Centers(points).screens(X.dtype)
    squares = naive.squared_distances(X, points)
    labels = Centers(points).nearest(X).labels
    np.testing.assert_allclose(squares[np.arange(500), labels], squares.min(axis=1), rtol=1e-13)


@dtypes
@pytest.mark.parametrize("multiplies", [False, True])
@quick
@given(
    n=st.integers(1, 600),
    d=st.integers(1, 70),
    k=st.integers(1, 19),
    m=st.sampled_from([1.01, 1.3, 2, 2.7, 10]),
    offset=st.sampled_from([0, 1e4]),
)
def test_fuzzy_sums_and_tables(dtype, multiplies, n, d, k, m, offset):
    X, points, weights = problem(n, d, k, dtype, offset)
    centers, close = Centers(points), 300 * float(np.finfo(dtype).eps) / min(m - 1, 1)
    centers.multiplies = lambda dtype: multiplies
    expected, squares = naive.memberships(X, points, m), naive.squared_distances(X, points)
    np.testing.assert_allclose(centers.memberships(X, m), expected, atol=close)
    np.testing.assert_allclose(centers.distances(X), np.sqrt(squares), rtol=close)
    pulls = expected**m * weights[:, None]
    sums = centers.fuzzy_sums(X, weights, m)
    np.testing.assert_allclose(sums.weights, pulls.sum(axis=0), atol=close * n)
    np.testing.assert_allclose(sums.residuals, np.einsum("nk,nkd->kd", pulls, X[:, None] - points), atol=close * n)
    assert sums.objective == pytest.approx((pulls * squares).sum(), rel=close)


@pytest.mark.parametrize("tight", [slice(0), slice(None, None, 9), slice(700, None), slice(None)])
def test_fuzzy_products_leave_tight_clusters_their_digits(tight):
    X, points, weights = problem(1500, 24, 40, np.float32)
    X, points = X * 100, (points * 100).astype(np.float32).astype(float)
    X[tight] = points[np.arange(1500)[tight] % 40] + X[tight] * 1e-4
    points[5] = 1e14
    assert Centers(points).multiplies(X.dtype)
    pulls = naive.memberships(X, points, 1.5) ** 1.5 * weights[:, None]
    sums = Centers(points).fuzzy_sums(frozen(X), weights, 1.5)
    assert sums.objective == pytest.approx((pulls * naive.squared_distances(X, points)).sum(), rel=1e-5)
    expected = np.einsum("ij,ijk->jk", pulls, X[:, None] - points)
    sizes = np.einsum("ij,ijk->jk", pulls, np.abs(X[:, None] - points))
    near = np.arange(40) != 5
    assert (np.abs(sums.residuals - expected) <= 1e-5 * sizes)[near].all()


def test_a_row_on_coincident_centres_is_shared_equally():
    centers = Centers(np.array([[1.0, 2], [1, 2], [5, 5]]))
    for m in (1.01, 2, 3):
        np.testing.assert_allclose(centers.memberships(frozen(np.array([[1.0, 2]])), m), [[0.5, 0.5, 0]], atol=1e-15)


@quick
@given(n=st.integers(1, 2500), d=st.integers(1, 300), stored=st.sampled_from(["u1", ">f4", "f2", "i8"]))
def test_blocks_of_any_dtype_and_order_hold_the_same_rows(n, d, stored):
    X = np.random.default_rng(n).integers(200, size=(n, d)).astype(stored, order="F")
    block = prepare(X, None, np.dtype(np.float64 if stored == "i8" else np.float32))
    assert block.values.flags.c_contiguous
    np.testing.assert_array_equal(block.values, X)


def test_every_float16_widens_as_in_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(-1, 8)
    for part in (halves, halves[::3, 1:6], halves.T):
        found, expected = converted(part, np.dtype(np.float32)), part.astype(np.float32)
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(np.signbit(found), np.signbit(expected))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -3e38])
@pytest.mark.parametrize("row", [0, 17, 99])
@pytest.mark.parametrize(("d", "k"), [(5, 6), (33, 50), (12, 300)])
def test_unchecked_labels_give_way_to_any_bad_row(bad, row, d, k):
    X, points, _ = problem(100, d, k, np.float32)
    np.testing.assert_array_equal(
        Centers(points).unchecked_labels(X), naive.squared_distances(X, points).argmin(axis=1)
    )
    X = X.copy()
    X[row, 4] = bad
    assert Centers(points).unchecked_labels(frozen(X)) is None


DIGEST = """
import hashlib, numpy as np
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import marked
for d, k, share in (3, 5, 0), (19, 9, 0), (50, 37, 0), (13, 300, 0), (23, 9, 0.2):
    X = frozen(np.random.default_rng(0).random((1001, d), np.float32))
    centers = Centers(X[:k].astype(float))
    X = marked(np.where(X < share, np.nan, X))
    parts = *centers.nearest(X), *centers.ranked(X, 4), *centers.hard_sums(X, None), *centers.fuzzy_sums(X, None, 1.7)
    print([hashlib.sha256(np.array(part).tobytes()).hexdigest() for part in parts if part is not None])
"""


@pytest.mark.skipif(not get_host_cpu_features().get("avx512bw"), reason="needs a CPU with AVX-512")
def test_avx2_and_avx512_give_the_same_bits(tmp_path):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "NUMBA_CACHE_DIR": str(tmp_path)}
    narrow, broad = (
        subprocess.run([sys.executable, "-c", DIGEST], env=os.environ | own, capture_output=True, check=True).stdout
        for own in (avx2, {})
    )
    assert narrow.count(b"\n") == 5
    assert narrow == broad
