"""The subtractive, mountain and grid-block starts, against their definitions."""

import itertools

import dask.array as da
import naive
import numpy as np
import pandas as pd
import pytest

import peakmeans as pm
from peakmeans.init import GridBlock, Mountain, Subtractive

X = naive.blobs(700, 3, 5, 5)[0] * [1, 100, 0.01] + 7
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, len(X))
LOW, SPAN = X.min(axis=0), np.ptp(X, axis=0)
SCALED = (X - LOW) / SPAN


def start(init, k):
    return pm.initial_centers(pm.open_dataset(da.from_array(X, (150, 2)), weights=WEIGHTS), k, init)


def peaks(candidates, adding, removing, k):
    potentials, found = adding(naive.squared_distances(candidates, SCALED)) @ WEIGHTS, []
    for _ in range(k):
        found.append(candidates[potentials.argmax()])
        potentials = potentials - potentials.max() * removing(naive.squared_distances(candidates, found[-1:])[:, 0])
    return LOW + SPAN * np.array(found)


@pytest.mark.parametrize(("init", "r"), [("subtractive", 0.5), (Subtractive(0.2), 0.2)])
def test_subtractive(init, r):
    expected = peaks(SCALED, lambda d2: np.exp(-4 * d2 / r**2), lambda d2: np.exp(-4 * d2 / (1.5 * r) ** 2), 4)
    np.testing.assert_allclose(start(init, 4), expected)


@pytest.mark.parametrize(("init", "nodes", "alpha"), [("mountain", 16, 5.4), (Mountain(7, 9), 7, 9)])
def test_mountain(init, nodes, alpha):
    def falloff(squares):
        return np.exp(-alpha * np.sqrt(squares))

    grid = np.array(list(itertools.product(np.linspace(0, 1, nodes), repeat=3)))
    np.testing.assert_allclose(start(init, 4), peaks(grid, falloff, falloff, 4))


def test_grid_block_weighs_all_rows_and_not_only_the_sample():
    rows = naive.blobs(100_000, 2, 5, 6)[0]
    cells = np.minimum((rows - rows.min(axis=0)) / np.ptp(rows, axis=0) * 12, 11).astype(int)
    groups, taken = pd.DataFrame(rows).groupby(list(cells.T)), []
    for cell in groups.size().sort_values(ascending=False, kind="stable").index:
        if all(np.abs(np.subtract(cell, other)).max() > 1 for other in taken):
            taken.append(cell)
    found = pm.initial_centers(da.from_array(rows, (30_000, 2)), 5, GridBlock(12), 0)
    np.testing.assert_allclose(found, groups.mean().loc[taken[:5]])


@pytest.mark.parametrize("init", [Subtractive(100), Mountain(2), GridBlock(1), GridBlock(2)], ids=str)
def test_coarse_settings_still_give_distinct_centres(init):
    assert len(np.unique(start(init, 20), axis=0)) == 20


@pytest.mark.parametrize(("init", "d"), [("mountain", 11), ("mountain", 60_000), (Mountain(300), 2)])
def test_a_large_grid_is_refused_before_any_row_is_read(init, d):
    unreadable = da.zeros((50, d)).map_blocks(lambda block: pytest.fail("It was read."), meta=np.empty((0, 0)))
    with pytest.raises(pm.PeakmeansError, match=r"limit is 65,536.*subtractive"):
        pm.KMeans(2, init=init).fit(unreadable)


@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [(Subtractive, "radius", 0), (Mountain, "nodes", 1), (Mountain, "alpha", np.nan), (GridBlock, "cells", 2.5)],
)
def test_mistakes_are_named(kind, name, value):
    with pytest.raises(pm.PeakmeansError, match=name):
        kind(**{name: value})
