"""Frequency polygons beside dask.array's minimum, maximum and a histogram for each feature, in memory.

python benchmarks/polygons.py [SHAPE ...]
"""

import sys

import dask
import dask.array as da
import numpy as np
from ratios import Ratio, report, timed
from workloads import SHAPES, named

import peakmeans as pm

#: The peer gets whichever of these numbers of chunks suits it best.
CHUNK_COUNTS = (2, 16)


def with_dask(array, polygons):
    """It is given our edges, which cover its range, so that the counts can be compared."""
    dask.compute(array.min(axis=0), array.max(axis=0))
    histograms = (
        da.histogram(array[:, i], bins=len(polygon.counts), range=polygon.edges[[0, -1]].tolist())[0]
        for i, polygon in enumerate(polygons)
    )
    return dask.compute(*histograms)


def contest(name):
    workload = named(name)
    X = workload.X
    pm.initial_centers(X[:1000], 2, "inofrep")
    ours, polygons = timed(lambda: pm.frequency_polygons(X))
    arrays = [da.from_array(X, (-(-len(X) // count), -1), name=False) for count in CHUNK_COUNTS]
    theirs, counts = min((timed(lambda a=a: with_dask(a, polygons), most=2) for a in arrays), key=lambda t: t[0])
    # Its bins are closed on the other side, and its edges are float32.
    moved = sum(np.abs(found - polygon.counts).sum() for found, polygon in zip(counts, polygons, strict=True))
    assert moved <= 1e-5 * X.size, f"The counts differ by {moved}."
    start, _ = timed(lambda: pm.initial_centers(X, workload.k, "inofrep", 0), most=3)
    return Ratio("polygons", str(workload), ours, "dask.array", theirs, 10, f"whole InoFrep start {start * 1e3:.0f} ms")


if __name__ == "__main__":
    report(map(contest, sys.argv[1:] or SHAPES))
