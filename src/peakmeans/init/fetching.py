"""The rows that starts have chosen by position."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from peakmeans.statistics.survey import Survey


def rows_at(survey: Survey, lists: Sequence[NDArray]) -> list[NDArray]:
    """The rows for each list of positions: from the sample where it has them, and the rest in one fetch."""
    sample, wanted = survey.sample, np.unique(np.concatenate(lists))
    rows = np.empty((len(wanted), sample.values.shape[1]))
    held = np.flatnonzero(np.isin(sample.positions, wanted))
    rows[np.searchsorted(wanted, sample.positions[held])] = sample.values[held]
    if (absent := ~np.isin(wanted, sample.positions[held])).any():
        rows[absent] = survey.data.take(wanted[absent])
    return [rows[np.searchsorted(wanted, positions)] for positions in lists]
