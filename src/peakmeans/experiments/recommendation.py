"""Choosing k from a sweep's table."""

from __future__ import annotations

import numpy as np
import pandas as pd

from peakmeans.validity.indices import INDICES

#: An elbow gains this many times as much as every later k. A single later k is weak evidence, and needs more.
ELBOW, ELBOW_BEFORE_LAST = 2.0, 5.0
RULE = (
    "The larger of the silhouette's choice and the last elbow: "
    "a k that lowers the logarithm of the inertia at least twice as much as any later k does."
)


def _merits(table: pd.DataFrame) -> pd.DataFrame:
    """The indices that are defined at some k, with signs such that more is better."""
    signs = pd.Series({name: 1 if index.best == "high" else -1 for name, index in INDICES.items() if name in table})
    return (table.set_index("k")[signs.index] * signs).dropna(axis=1, how="all")


def choices_of(table: pd.DataFrame) -> dict[str, int]:
    """The k at which each index is best. Ties go to the smallest."""
    return {str(name): int(column.idxmax()) for name, column in _merits(table).items()}


def last_elbow(table: pd.DataFrame) -> int | None:
    """The largest k that gains much more than any later one. A gain is the fall in log inertia per added cluster."""
    ks = table["k"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        # The running minimum, or recovering from one poor fit would look like a gain.
        gains = -np.diff(np.log(np.minimum.accumulate(table["inertia"].to_numpy()))) / np.diff(ks)
    later = np.maximum.accumulate(gains[:0:-1])[::-1]
    factors = np.full(len(later), ELBOW)
    factors[-1:] = ELBOW_BEFORE_LAST
    elbows = ks[1:-1][(gains[:-1] >= factors * later) & (later > 0)]
    return int(elbows[-1]) if len(elbows) else None


def recommend(table: pd.DataFrame) -> int:
    """Both signs err low, so the larger wins.

    The silhouette merges clusters that touch or lie in groups; an elbow cannot show at either end of the range.
    """
    return max(choices_of(table).get("silhouette", int(table["k"].min())), last_elbow(table) or 0)
