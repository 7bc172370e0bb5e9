import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peakmeans.kernels import layouts, pruner
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.pruning import rank_pruned


def problem(n, d, k, decay, dtype=np.float32):
    """With `decay`, the spread falls from one feature to the next, so that a few components hold most of it."""
    rows = np.random.default_rng([n, d, k]).normal(size=(n + k, d)) / np.arange(1, d + 1) ** decay + 3
    return rows[:n].astype(dtype), rows[n:].astype(dtype).astype(float)


def screening(points):
    centers = Centers(points)
    centers.prunes = lambda values: False
    return centers


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("components", [0, 32])
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(d=st.integers(64, 150), k=st.integers(256, 400), n=st.integers(1, 8), decay=st.sampled_from([0, 0.7, 1.2]))
def test_pruning_gives_the_bits_of_screening(dtype, components, d, k, n, decay):
    X, points = problem(200 + k % 64, d, k, decay, dtype)
    points[5:9], points[-1], points[20] = points[4], points[4], points[21] * (1 + 1e-6)
    points[30] += 1e4
    X[:30], X[40], X[41] = points[:30], 3 + 5 * (X[40] - 3), 3
    X, found = frozen(X), (np.empty((len(X), n), np.int32), np.empty((len(X), n), dtype))
    described = pruner.for_pruning(layouts.for_screening(frozen(points.astype(dtype))), components)
    assert rank_pruned(X, described, np.inf, *found) == (len(X), False)
    np.testing.assert_equal(found, screening(points).ranked(X, n))
    expected = np.sort(naive.squared_distances(X, points.astype(dtype).astype(float)), axis=1)[:, :n]
    np.testing.assert_allclose(found[1], expected, rtol=50 * np.finfo(dtype).eps)


@pytest.mark.parametrize("rows", ["embeddings", "noise", "tight groups"])
def test_rows_get_the_quickest_way_that_works_for_them(rows):
    X, points = problem(6000, 300, 1500, 0.7 * (rows == "embeddings"))
    if rows == "tight groups":
        X[::2, 0] += 1e3
        points[::2, 0] += 1e3
    X, centers = frozen(X), Centers(points)
    np.testing.assert_array_equal(centers.labels(X), screening(points).labels(X))
    failed = {count for _, count in centers._layouts[pruner.Pruner, X.dtype]._failed}
    assert failed == {"embeddings": set(), "noise": {128}, "tight groups": {128, 0}}[rows]
    np.testing.assert_equal(centers.ranked(X[:500], 8), screening(points).ranked(X[:500], 8))
    np.testing.assert_equal(centers.closest(X[:500]), centers.nearest(X[:500])[:2])


def test_a_far_row_has_one_label_however_many_rows_come_with_it():
    X, points = problem(1200, 256, 256, 0.7)
    X[300:310] *= 1e8
    np.testing.assert_equal(Centers(points).ranked(frozen(X), 2), screening(points).ranked(frozen(X), 2))
    assert (Centers(points).labels(frozen(X))[300:310] == Centers(points).labels(frozen(X[300:310]))).all()


def test_a_gap_is_noticed_and_does_not_slow_later_rows():
    X, points = problem(1200, 256, 256, 0.7)
    X[300, 7], centers = np.nan, Centers(points)
    assert centers.unchecked_labels(frozen(X)) is None
    assert centers._prune(frozen(X[:300]), np.empty((300, 1), np.int32), np.empty((300, 1), np.float32)) == 300


BYTE_PRODUCTS = """
import numba, numpy as np
from peakmeans.kernels.simd.bytes import add_byte_products
from peakmeans.kernels.simd.vectors import load, store
rng = np.random.default_rng(0)
a, b, sums = rng.integers(128, size=64, dtype="u1"), rng.integers(-127, 128, 64, "i1"), np.full(32, 30_000, "i2")
expected = (sums + (a.astype(int) * b).reshape(32, 2).sum(axis=1)).astype("i2")
add = numba.njit(lambda s, a, b: store(s, 0, add_byte_products(load(s, 0), load(a, 0), load(b, 0))))
add(sums.view("i4"), a.view("i4"), b.view("i4"))
assert (sums == expected).all()
"""


@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}], ids=["own", "generic"])
def test_byte_products_wrap_alike_on_any_cpu(cpu):
    subprocess.run([sys.executable, "-c", BYTE_PRODUCTS], env=os.environ | cpu, check=True)
