"""Choosing k from a sweep's table."""

from __future__ import annotations

import pandas as pd

from peakmeans.validity.indices import INDICES

RULE = "the highest Calinski-Harabasz index"


def _merits(table: pd.DataFrame) -> pd.DataFrame:
    """The indices that are defined at some k, with signs such that more is better."""
    signs = pd.Series({name: 1 if index.best == "high" else -1 for name, index in INDICES.items() if name in table})
    return (table.set_index("k")[signs.index] * signs).dropna(axis=1, how="all")


def choices_of(table: pd.DataFrame) -> dict[str, int]:
    """The k at which each index is best. Ties go to the smallest."""
    return {str(name): int(column.idxmax()) for name, column in _merits(table).items()}


def recommend(table: pd.DataFrame) -> int:
    return choices_of(table).get("calinski_harabasz", int(table["k"].min()))
