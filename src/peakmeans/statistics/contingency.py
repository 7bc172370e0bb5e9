"""How many rows of each known class fall in each cluster."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from peakmeans.engine.job import Job, Visit
from peakmeans.errors import InputError
from peakmeans.sources.base import Rows

MAX_CLASSES = 10_000


class Contingency(NamedTuple):
    classes: NDArray
    #: For each clustering, a table of classes × clusters.
    tables: list[NDArray]


class ContingencyOf(Job[Contingency]):
    """For several clusterings from one read. Rows with no class, or with the label -1, are left out.

    Each clustering is its number of clusters and a function from stored rows to labels. The classes are the carried
    `column`; or, without one, they travel in the place of the weights.
    """

    name = "error index"

    def __init__(self, clusterings: Sequence[tuple[int, Callable[[NDArray], NDArray]]], column: str | None) -> None:
        self.clusterings, self.column = clusterings, column
        self.cost = sum(k + 8 for k, _ in clusterings)

    def visit(self, visit: Visit) -> Contingency:
        return reduce(self.merge, map(self._count, visit.rows(carried=self.column is not None)))

    def merge(self, left: Contingency, right: Contingency) -> Contingency:
        codes, classes = _numbered(np.concatenate([left.classes, right.classes]))
        tables = [np.zeros((len(classes), k), np.int64) for k, _ in self.clusterings]
        for table, a, b in zip(tables, left.tables, right.tables, strict=True):
            table[codes[: len(a)]] += a
            table[codes[len(a) :]] += b
        return Contingency(classes, tables)

    def _count(self, rows: Rows) -> Contingency:
        carried = self.column is not None and rows.carried is not None
        codes, classes = _numbered(rows.carried[self.column].to_pandas() if carried else rows.weights)  # type: ignore[index]
        tables = []
        for k, label in self.clusterings:
            labels = label(rows.values)
            pairs = (codes * k + labels)[(codes >= 0) & (labels >= 0)]
            tables.append(np.bincount(pairs, minlength=len(classes) * k).reshape(-1, k))
        return Contingency(classes, tables)


def _numbered(values: NDArray | pd.Series | None) -> tuple[NDArray, NDArray]:
    codes, classes = pd.factorize(values)
    if len(classes) > MAX_CLASSES:
        raise InputError(f"classes has more than {MAX_CLASSES:,} distinct values. Is it the right column?")
    return codes, np.asarray(classes, object)
