"""Advice on a fit's data. An argument in backticks is one that the command line shows as its own option."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.errors import DataWarning
from peakmeans.features.preparation import PreparedSource
from peakmeans.features.survey import Survey, sparsest

#: A feature with this share of the variance decides the clusters nearly alone.
DOMINANT_SHARE = 0.9
#: A value this many standard deviations from its feature's mean may well be given a cluster to itself.
WILD_DEVIATIONS = 12
CLASS_NAMES = ("class", "label", "target")
#: Values that often mark missing data. One is suspect if it lies this many ranges beyond the feature's other values.
SENTINELS, SENTINEL_GAP = (-99, -999, -9999, -99999, -32768, -32767, 9999, 99999, 65535), 2


class MisreadingWarning(DataWarning):
    """A hint as a warning, which a caller that shows the hints can leave out."""


class Hint(NamedTuple):
    text: str
    #: The data was probably not read as the user meant, so the hint is a warning too.
    misreading: bool = False


def hints_on(survey: Survey) -> Iterator[Hint]:
    """What the first pass suggests."""
    source, moments = survey.data.source, survey.moments
    if survey.space.partial and moments.n_incomplete:
        yield Hint(
            f"{moments.n_incomplete:,} of {moments.n_rows:,} rows have gaps ({sparsest(survey.data, moments)}), and "
            "were clustered by the values that they have. To leave them out, use `missing='skip'`."
        )
    chosen = survey.data.opened_as is not None and survey.data.opened_as[1].get("columns") is not None
    if isinstance(source, PreparedSource):
        names, columns = source.inner.selection.titles, list(map(str, source.preparation.steps))
        seen = source.seen
    else:
        names = columns = source.selection.titles
        seen = np.array([moments.low, moments.high]), survey.sample.values
        yield from _on_scales(survey, names)
    if not chosen and (name := next((name for name in columns if name.lower() in CLASS_NAMES), None)):
        yield Hint(f"{name} was used as a feature. If it holds known classes, add `keep={name!r}`.", misreading=True)
    if seen is not None:
        yield from _on_sentinels(names, *seen)


def _on_scales(survey: Survey, names: list[str]) -> Iterator[Hint]:
    """At most one hint that the columns need preparing."""
    moments, variances = survey.moments, survey.moments.variance
    dominated = np.count_nonzero(variances) > 1 and variances.max() >= DOMINANT_SHARE * variances.sum()
    if survey.space.kind == "euclidean" and dominated:
        yield Hint(
            f"{names[variances.argmax()]} holds {variances.max() / variances.sum():.1%} of the variance, so it nearly "
            "decides the clusters alone. If the features are in different units, use `metric='standardized'`; or "
            "`prepare='auto'`, which also handles skew, wild values and categories."
        )
    elif survey.data.source.tabular and not survey.space.spherical:
        offsets = np.array([moments.mean - moments.low, moments.high - moments.mean])
        deviations = offsets / np.sqrt(np.where(variances > 0, variances, np.inf))
        end, feature = np.unravel_index(deviations.argmax(), deviations.shape)
        if deviations[end, feature] > WILD_DEVIATIONS:
            yield Hint(
                f"{names[feature]} reaches {(moments.low, moments.high)[end][feature]:g}, which is "
                f"{deviations[end, feature]:.0f} standard deviations from its mean, so a few rows may take a cluster. "
                "`prepare='auto'` logs skewed columns and clips wild values."
            )


def _on_sentinels(names: list[str], ends: NDArray, sample: NDArray) -> Iterator[Hint]:
    for end, feature in np.argwhere((ends[..., None] == SENTINELS).any(axis=-1))[:8]:
        value, column = ends[end, feature], sample[:, feature]
        others = column[(column != value) & np.isfinite(column)]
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
