"""Data to try the workbench on. Each example has known classes."""

from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_uppercase
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peakmeans.experiments import synthetic
from peakmeans.explorer.drawing import CLASS, FEATURES
from peakmeans.explorer.subject import Subject, tabled


def _table(values: NDArray, names: Sequence[str], classes: Any) -> pa.Table:
    return pa.table([*values.T, pa.array(map(str, classes))], [*names, CLASS])


def _blobs(*blobs: tuple[float, float, float, int]) -> pa.Table:
    """Each is a centre's x and y, a deviation, and a number of points."""
    *_, counts = zip(*blobs, strict=True)
    classes = np.repeat(np.arange(len(blobs)), counts)
    shapes = np.array(blobs)[classes]
    points = np.random.default_rng(0).normal(shapes[:, :2], shapes[:, 2:3]).round(2)
    return _table(points, FEATURES, [ascii_uppercase[number] for number in classes])


def _stripes() -> pa.Table:
    """Long, tilted clusters, which round ones cut in two."""
    classes = np.repeat(np.arange(3), 300)
    along, across = np.random.default_rng(0).normal(0, [14, 1.6], (len(classes), 2)).T
    points = np.column_stack([34 + 16 * classes + 0.7 * (along - across), 35 + 0.7 * (along + across)])
    return _table(points.round(2), FEATURES, [ascii_uppercase[number] for number in classes])


def _generated(kind: str, names: Sequence[str], n_rows: int, **settings: Any) -> pa.Table:
    values, classes = synthetic.make(kind, n_rows, **settings)
    return _table(values.round(3), names, [f"C{number + 1}" for number in classes])


def _bundled(name: str) -> pa.Table:
    from sklearn import datasets

    found = getattr(datasets, f"load_{name}")()
    return _table(found.data, found.feature_names, found.target_names[found.target])


EXAMPLES: dict[str, Callable[[], pa.Table]] = {
    "Mouse": partial(_blobs, (50, 28, 8.5, 700), (28, 54, 3.8, 200), (72, 54, 3.8, 200)),
    "Falling diagonal": partial(_blobs, *((14 + 18 * i, 60 - 12 * i, 3, 120) for i in range(5))),
    "Stripes": _stripes,
    "Eight blobs": partial(_generated, "blobs", FEATURES, 1600, n_clusters=8, dtype="float64"),
    "3P_4C": partial(_generated, "3p4c", ("p1", "p2", "p3"), 400),
    "Iris": partial(_bundled, "iris"),
    "Wine": partial(_bundled, "wine"),
}


def example(name: str) -> Subject:
    return tabled(name, EXAMPLES[name]())
