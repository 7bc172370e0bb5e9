import os
import subprocess
import sys

import naive
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.greedy import pick_greedily
from peakmeans.kernels.rounded import Index, Rounded
from peakmeans.statistics.moves import Moves, compacted


def problem(n, d, k, dtype=np.float32):
    """Rows whose spread falls from one direction to the next, as that of embeddings does, far from zero."""
    rng = np.random.default_rng(d)
    rows = rng.normal(size=(n + k, d)) / np.arange(1, d + 1) ** 0.7 @ np.linalg.qr(rng.normal(size=(d, d)))[0] + 5
    return frozen(rows[:n].astype(dtype)), rows[n:], Rounded.of(rows[n:], rows.mean(axis=0), 0.7)


@pytest.mark.parametrize(
    ("d", "k", "components", "dtype"), [(33, 64, 0, np.float32), (64, 131, 0, np.float64), (203, 700, 64, np.float32)]
)
@pytest.mark.parametrize("in_bytes", [False, True])
def test_lists_hold_the_nearest_centres_in_order(d, k, components, dtype, in_bytes):
    X, points, rounded = problem(301, d, k, dtype)
    index, exact = Index(rounded, rounded.basis(components), in_bytes), naive.squared_distances(X, points)
    lists, squares = index.nearest(X, 4)
    np.testing.assert_allclose(squares, np.take_along_axis(exact, lists, axis=1), rtol=2e-3)
    assert (lists == np.argsort(exact)[:, :4]).mean() > 0.98
    np.testing.assert_array_equal(index.lists(X, 4, 1.2), np.where(squares <= 1.2 * squares[:, :1], lists, -1))


def test_equal_centres_and_far_rows_still_get_lists():
    X, points, _ = problem(40, 48, 70)
    X, points[1:] = X.copy(), points[1]
    points[0] = X[0] = 1e7
    rounded = Rounded.of(points, points[1], 1.0)
    lists, squares = Index(rounded, rounded.basis(0)).nearest(frozen(X), 8)
    assert lists[0, 0] == 0
    assert squares[0, 0] < 1e3
    assert all(len(set(row)) == 8 and 0 < row.min() <= row.max() < 70 for row in lists[1:])


def test_the_choice_is_hartigans():
    X, points, rounded = problem(500, 40, 64)
    rng = np.random.default_rng(0)
    weights, sizes = rng.integers(3, size=500).astype(float), rng.uniform(1, 9, 64)
    lists = np.tile(np.arange(64, dtype=np.int32), (500, 1))
    exact, expected = naive.squared_distances(X, points), []
    for squares, weight in zip(exact, weights, strict=True):
        costs, own = squares * sizes / (sizes + weight), squares.argmin()
        costs[own] = squares[own] * sizes[own] / (sizes[own] - weight) if sizes[own] > weight else 0
        expected.append(costs.argmin())
    assert (expected != exact.argmin(axis=1)).mean() > 0.2
    assert (rounded.choose(X, weights, sizes, lists)[0] == expected).mean() > 0.995


def test_greedy_picks_are_those_of_the_plain_loop():
    rng = np.random.default_rng(0)
    costs, present, gains = rng.random((200, 30)), rng.random(200), np.empty(9)
    left, expected = present.copy(), []
    for _ in gains:
        expected.append(np.maximum(left[:, None] - costs, 0).sum(axis=0).argmax())
        left = np.minimum(left, costs[:, expected[-1]])
    lists, before = np.tile(np.arange(30, dtype=np.int32), (200, 1)), present.sum()
    assert pick_greedily(lists, costs, present, np.empty(200, np.int32), 0, gains).tolist() == expected
    assert gains.sum() == pytest.approx(before - left.sum())


@pytest.mark.parametrize(("touched", "size"), [(5, 5), (5000, 100)])
def test_moves_travel_in_the_smaller_form(touched, size):
    rng = np.random.default_rng(0)
    X, rows, weights = rng.normal(size=(300, 11)), np.arange(0, 300, 3), rng.random(100)
    joined, left = (rng.integers(low, touched, size=100, dtype=np.int32) for low in (0, -1))
    [moves] = compacted([Moves(X, X[0], weights, joined, left)], 5000, rows)
    found, expected = np.zeros((5000, 11)), np.zeros((5001, 11))
    moves.add_to(found)
    for clusters, sign in (joined, 1), (left, -1):
        np.add.at(expected, clusters, sign * weights[:, None] * (X[rows] - X[0]))
    np.testing.assert_allclose(found, expected[:-1], atol=1e-12)
    assert len(moves.values) == size


DIGEST = """
import hashlib, numpy as np
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.rounded import Index, Rounded
X = frozen(np.random.default_rng(0).random((1001, 150), np.float32))
rounded = Rounded.of(X[:300], np.full(150, 0.5), 1.0)
lists, squares = Index(rounded, rounded.basis(64), True).nearest(X, 8)
parts = lists, squares, *rounded.choose(X, np.ones(1001), np.full(300, 3.0), lists)
print(hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest())
"""


@pytest.mark.skipif(not get_host_cpu_features().get("avx512bw"), reason="needs a CPU with AVX-512")
def test_avx2_and_avx512_give_the_same_bits(tmp_path, capsys):
    avx2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma", "OPENBLAS_CORETYPE": "Haswell"}
    environment = os.environ | avx2 | {"NUMBA_CACHE_DIR": str(tmp_path)}
    narrow = subprocess.run([sys.executable, "-c", DIGEST], env=environment, capture_output=True, check=True, text=True)
    exec(DIGEST, {})
    assert narrow.stdout == capsys.readouterr().out
