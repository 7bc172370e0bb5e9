"""Advice on a fit's data. An argument in backticks is one that the command line shows as its own option."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from peakmeans.features.survey import Survey, sparsest

#: A feature with this share of the variance decides the clusters nearly alone.
DOMINANT_SHARE = 0.9
CLASS_NAMES = ("class", "label", "target")
#: Values that often mark missing data. One is suspect if it lies this many ranges beyond the feature's other values.
SENTINELS, SENTINEL_GAP = (-99, -999, -9999, -99999, -32768, -32767, 9999, 99999, 65535), 2


class Hint(NamedTuple):
    text: str
    #: The data was probably not read as the user meant, so the hint is a warning too.
    misreading: bool = False


def hints_on(survey: Survey) -> Iterator[Hint]:
    """What the first pass suggests."""
    names, moments = survey.data.source.selection.titles, survey.moments
    if survey.space.partial and moments.n_incomplete:
        yield Hint(
            f"{moments.n_incomplete:,} of {moments.n_rows:,} rows have gaps ({sparsest(survey.data, moments)}), and "
            "were clustered by the values that they have. To leave them out, use `missing='skip'`."
        )
    variances = moments.variance
    dominated = np.count_nonzero(variances) > 1 and variances.max() >= DOMINANT_SHARE * variances.sum()
    if survey.space.kind == "euclidean" and dominated:
        yield Hint(
            f"{names[variances.argmax()]} holds {variances.max() / variances.sum():.1%} of the variance, so it nearly "
            "decides the clusters alone. If the features are in different units, use `metric='standardized'`."
        )
    chosen = survey.data.opened_as is not None and survey.data.opened_as[1].get("columns") is not None
    if not chosen and (name := next((name for name in names if name.lower() in CLASS_NAMES), None)):
        yield Hint(f"{name} was used as a feature. If it holds known classes, add `keep={name!r}`.", misreading=True)
    ends = np.array([moments.low, moments.high])
    for end, feature in np.argwhere((ends[..., None] == SENTINELS).any(axis=-1))[:8]:
        value, column = ends[end, feature], survey.sample.values[:, feature]
        others = column[(column != value) & ~np.isnan(column)]
        if not len(others) or not np.ptp(others):
            continue
        # Among incomes, -999 is not far out, but it recurs and is the only negative value.
        only_negative = value < 0 <= others.min() and np.count_nonzero(column == value) > 1
        if only_negative or SENTINEL_GAP * np.ptp(others) < np.abs(others - value).min():
            yield Hint(
                f"{names[feature]} holds {value:g}, apart from its other values. "
                f"If that marks missing data, add `nodata={value:g}`.",
                misreading=True,
            )
            break
