"""Learning a preparation from one pass: what each column needs, and the constants for it."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import check_choice
from peakmeans.engine.block import Block, contiguous
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.engine.opening import reopened
from peakmeans.errors import InputError
from peakmeans.features.limits import check_size
from peakmeans.features.preparation import (
    NO_LIMIT,
    STEPS,
    Category,
    Number,
    Preparation,
    PreparedSource,
    levels_in,
    open_stored,
    places_of,
    preparation_of,
    signed_log,
)
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.preparing import widen_ranges
from peakmeans.sources.base import Rows
from peakmeans.sources.options import ELEMENT, Selection, listed
from peakmeans.statistics.sample import uniform_draws

if TYPE_CHECKING:
    import pyarrow as pa

SAMPLE_ROWS, SAMPLE_VALUES, FEWEST_SAMPLE_ROWS = 2**17, 2**22, 256
#: The share of a column at each end that may be wild. A value is wild if it lies half the rest's range beyond the rest.
TAIL, REACH = 0.01, 0.5
#: A column is logged if its skewness is above the first, and the logarithm leaves at most the second share of that.
HEAVY_SKEW, SKEW_LEFT = 1.0, 0.75
#: Levels under the first share are pooled, unless they are needed to cover the second.
RARE, COVERED = 0.01, 0.9
#: "auto" takes columns of at most the first number of levels. Any other pools those past the second.
FEW_LEVELS, MAX_LEVELS = 32, 256
#: Of a longer text only the beginning is sampled, and it is never a level.
LONGEST_LEVEL = 200


def checked_steps(prepare: Any) -> dict[str, str] | None:
    """The steps that `prepare` names, by column. None for no preparation."""
    if prepare is None or (isinstance(prepare, str) and prepare == "auto"):
        return None if prepare is None else {}
    if not isinstance(prepare, Mapping):
        raise InputError(f"prepare must be None, 'auto' or a dict such as {{'income': 'log'}}, not {prepare!r}.")
    for column, step in prepare.items():
        check_choice(f"prepare[{column!r}]", step, ("auto", *STEPS))
    return {str(column): step for column, step in prepare.items()}


def open_prepared(X: Any, weights: Any = None, prepare: Any = None, remembered: Selection | None = None) -> Dataset:
    """`X` as the features that `prepare` asks for.

    With an earlier model's selection, it has that model's columns, and is prepared if that model's data was.
    """
    earlier = preparation_of(remembered)
    if prepare is None and earlier is not None:
        prepare = {number.column: "raw" for number in earlier.numbers if number.step == "raw"}
    if (steps := checked_steps(prepare)) is None:
        is_prepared = isinstance(X, Dataset) and isinstance(X.source, PreparedSource) and weights is remembered is None
        return X if is_prepared else _without_text(open_stored(X, weights, remembered))
    if earlier is not None:
        steps = {category.column: "onehot" for category in earlier.categories} | steps
    data = open_stored(X, weights, remembered, categories=remembered is None)
    numeric = places_of(data.source.selection)
    if texts := [column for column, step in steps.items() if step == "onehot" and column not in numeric]:
        data = open_stored(data, None, remembered, texts)
    check_size(data.source, 1)
    _check_columns(data, steps)
    ranges, samples = data.reduce(_SampleOfColumns(data))
    sample = _joined(samples)
    preparation = _learn(data, steps, earlier, ranges, sample)
    source = data.source
    # Text that was not taken would be read in every pass. But a text file would have to be parsed again.
    parsed = source.in_memory or hasattr(source.partitions[0], "scratch")
    if data.opened_as and not parsed and len(preparation.text_columns) < len(source.categorical_names):
        data = reopened(data, categories=preparation.text_columns)
    prepared = preparation.of(data)
    assert isinstance(prepared.source, PreparedSource)
    prepared.source.seen = ranges, sample.values
    return prepared


def _without_text(data: Dataset) -> Dataset:
    if texts := [column for column in data.source.categorical_names if column in _chosen(data)]:
        raise InputError(
            f"Column {texts[0]!r} of {data.source.name} holds text, not numbers. "
            "Add `prepare='auto'` to use it as a category, or choose the features with `columns`."
        )
    return data


def _chosen(data: Dataset) -> list[str]:
    """The columns that the user named."""
    columns = data.opened_as[1].get("columns") if data.opened_as else None
    return [] if columns is None else list(map(str, np.atleast_1d(columns)))


def _check_columns(data: Dataset, steps: Mapping[str, str]) -> None:
    source = data.source
    keys, texts = source.selection.keys, source.categorical_names
    known = {*keys, *texts, *(ELEMENT.sub("", key) for key in keys)}
    for column, step in steps.items():
        if column not in known:
            raise InputError(
                f"`prepare` names {column!r}, which is not among the features of {source.name}: "
                f"{listed([*keys, *texts])}. Correct it, or add it to `columns`."
            )
        if column in texts and step not in ("auto", "onehot"):
            raise InputError(f"Column {column!r} of {source.name} holds text, so it takes 'onehot' and not {step!r}.")


class _Summary(NamedTuple):
    ranges: NDArray
    #: Rows of the sample, with their positions in the source.
    samples: list[tuple[NDArray, Rows]]


class _SampleOfColumns(Job[_Summary]):
    """The range of each numeric column, and rows as they are stored, gaps and all.

    The draws have a seed of their own, so the data alone decides the preparation, and a resumed fit finds it again.
    """

    name = "preparation"

    def __init__(self, data: Dataset) -> None:
        source = data.source
        width = source.n_features + len(source.categorical_names)
        self.share = max(min(SAMPLE_ROWS, SAMPLE_VALUES // width), FEWEST_SAMPLE_ROWS) / source.n_rows

    def visit(self, visit: Visit) -> _Summary:
        found, first, layout = [], 0, visit.block_format
        for rows in (dense for stored in visit.rows() for dense in stored.dense()):
            values = contiguous(rows.values, layout.dtype)
            positions = Block(values, place=(layout.shape, visit.partition.region, first)).positions()
            first += len(values)
            weights = np.ones(len(values)) if rows.weights is None else np.ma.filled(rows.weights.astype(float), 0)
            # The fit will refuse a negative weight.
            counted = np.isfinite(weights) & (weights != 0)
            ranges = np.repeat([[np.inf], [-np.inf]], values.shape[1], axis=1)
            widen_ranges(frozen(values if counted.all() else values[counted]), ranges)
            drawn = np.flatnonzero(counted & (uniform_draws(positions, 0) <= self.share))
            texts = None if rows.categories is None else _shortened(rows.categories.take(drawn))
            sample = Rows(values[drawn], np.abs(weights[drawn]), categories=texts)
            found.append(_Summary(ranges, [(positions[drawn], sample)]))
        ranges, samples = reduce(self.merge, found)
        # Thousands of tiny tables would cost more to send than their rows.
        return _Summary(ranges, [(np.sort(np.concatenate([at for at, _ in samples])), _joined(samples))])

    def merge(self, left: _Summary, right: _Summary) -> _Summary:
        low, high = np.minimum(left.ranges[0], right.ranges[0]), np.maximum(left.ranges[1], right.ranges[1])
        return _Summary(np.array([low, high]), left.samples + right.samples)


def _shortened(texts: pa.Table) -> pa.Table:
    import pyarrow as pa
    import pyarrow.compute as pc

    columns = [pc.utf8_slice_codeunits(column.cast(pa.string()), 0, LONGEST_LEVEL + 1) for column in texts.columns]
    return pa.table(columns, names=texts.column_names)


def _joined(samples: list[tuple[NDArray, Rows]]) -> Rows:
    """In the source's order, so that sums have the same bits under any chunking."""
    order = np.argsort(np.concatenate([positions for positions, _ in samples]))
    parts, texts = [rows for _, rows in samples], None
    if parts[0].categories is not None:
        import pyarrow as pa

        texts = pa.concat_tables([rows.categories for rows in parts]).take(order)
    values, weights = (np.concatenate([getattr(rows, name) for rows in parts]) for name in ("values", "weights"))
    return Rows(values[order], weights[order], categories=texts)


def _learn(
    data: Dataset, steps: Mapping[str, str], earlier: Preparation | None, ranges: NDArray, sample: Rows
) -> Preparation:
    source, places, chosen = data.source, places_of(data.source.selection), _chosen(data)
    assert sample.weights is not None
    weights = sample.weights / sample.weights.max(initial=np.finfo(float).tiny)
    # A refit keeps the logarithms as they were, or a column near the threshold could change the segments.
    logged = {} if earlier is None else {number.column: number.step == "log" for number in earlier.numbers}
    numbers, categories = [], []
    for column in (*places, *source.categorical_names):
        step = steps.get(column) or steps.get(ELEMENT.sub("", column), "auto")
        if column in places and step != "onehot":
            values = sample.values[:, places[column]].astype(np.float64)
            present = np.isfinite(values)
            ends = ranges[:, places[column]]
            numbers.append(_number(column, step, values[present], weights[present], ends, logged.get(column)))
            continue
        category, few = _category(column, levels_in(sample, column, places), weights)
        asked = column in steps or column in chosen
        if step == "onehot" or (few and (asked or (earlier is None and len(category.levels) > 1))):
            categories.append(category)
        elif asked:
            raise InputError(
                f"Column {column!r} of {source.name} is text with too many different values to be a category. "
                "Leave it out, or give it 'onehot' in `prepare` to use its commonest."
            )
    if not numbers and not categories:
        raise InputError(
            f"{source.name} has no numeric column to cluster, and none of {listed(source.categorical_names)} has "
            f"from 2 to {FEW_LEVELS} common values. Choose others with `columns`."
        )
    return Preparation(source.selection, tuple(numbers), tuple(categories))


def _number(column: str, step: str, values: NDArray, weights: NDArray, ends: NDArray, logged: bool | None) -> Number:
    """`values` are the sample's, and `ends` the lowest and highest of all rows."""
    if step == "raw" or not len(values):
        return Number(column, "standardize" if step == "auto" else step)
    order = np.argsort(values)
    values, weights = values[order], weights[order]
    # In a small table, even one row is more than the tail.
    tail = max(TAIL, 1.5 / len(values)) if len(values) >= 20 else 0
    usual = _quantiles(values, weights, [tail, 1 - tail])
    unit = _log_unit(values, weights, usual) if step in ("auto", "log") else 0.0
    if step == "auto":
        if logged is None:
            tame = np.clip(values, *usual)
            skew = _skewness(tame, weights)
            logged = skew > HEAVY_SKEW and _skewness(signed_log(tame, unit), weights) < SKEW_LEFT * skew
        step, unit = ("log", unit) if logged else ("auto", 0.0)
    low, high = _limits(usual, unit)
    if step == "auto":
        step = "clip" if ends[0] < low or ends[1] > high else "standardize"
    if step == "standardize":
        low, high = -NO_LIMIT, NO_LIMIT
    values = np.clip(values, low, high)
    mean, deviation = _mean_and_deviation(signed_log(values, unit) if unit else values, weights)
    # The sample may have missed the few rows that differ, and those should not count in the column's own units.
    spread = deviation or (0.0 if unit else float(ends[1] - ends[0]))
    return Number(column, step, low, high, unit, mean, 1 / spread if 1e-300 < spread < np.inf else 1.0)


def _quantiles(ascending: NDArray, weights: NDArray, shares: list[float]) -> NDArray:
    totals = np.cumsum(weights)
    return ascending[np.searchsorted(totals, np.multiply(shares, totals[-1]))]


def _log_unit(values: NDArray, weights: NDArray, usual: NDArray) -> float:
    """The size below which the logarithm is nearly linear. It comes from the data, so cents give what dollars do.

    With both signs it is the median size, since a small one would open a gap at zero.
    """
    sizes = np.abs(values)
    order = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    share = 0.5 if usual[0] < 0 < usual[1] else TAIL
    return float(_quantiles(sizes[order], weights[order], [share])[0]) if len(order) else 1.0


def _limits(usual: NDArray, unit: float) -> tuple[float, float]:
    """In the data's units. A column that is nearly constant has none, as they would leave nothing of it."""
    if usual[0] == usual[1]:
        return -NO_LIMIT, NO_LIMIT
    with np.errstate(over="ignore"):
        ends = signed_log(usual, unit) if unit else usual
        limits = ends + REACH * (ends - ends[::-1])
        limits = np.sign(limits) * np.expm1(np.abs(limits)) * unit if unit else limits
    low, high = np.clip(limits, -NO_LIMIT, NO_LIMIT).tolist()
    return low, high


def _mean_and_deviation(ascending: NDArray, weights: NDArray) -> tuple[float, float]:
    if ascending[0] == ascending[-1]:
        return float(ascending[0]), 0.0
    size = max(-ascending[0], ascending[-1])  # Dividing by it keeps the squares within range.
    mean = np.average(ascending / size, weights=weights)
    return float(mean * size), float(np.average((ascending / size - mean) ** 2, weights=weights) ** 0.5 * size)


def _skewness(ascending: NDArray, weights: NDArray) -> float:
    """Without its sign."""
    mean, deviation = _mean_and_deviation(ascending, weights)
    scores = (ascending - mean) / (deviation or 1)
    return abs(float(np.average(scores * scores * scores, weights=weights)))


def _category(column: str, text: pa.Array | pa.ChunkedArray, weights: NDArray) -> tuple[Category, bool]:
    """And whether its levels are few."""
    import pyarrow.compute as pc

    distinct = pc.unique(text).drop_null().sort()
    codes = pc.index_in(text, distinct).fill_null(-1).to_numpy()
    present = codes >= 0
    if not present.any():
        return Category(column, (), True, 1.0, (1.0,)), True
    shares = np.bincount(codes[present], weights[present]) / weights[present].sum()
    order = np.argsort(-shares, kind="stable")
    last_needed = order[np.searchsorted(np.cumsum(shares[order]), COVERED)]
    common = order[shares[order] >= min(RARE, shares[last_needed] / 2)]
    short = common[pc.utf8_length(distinct).to_numpy()[common] <= LONGEST_LEVEL]
    kept = np.sort(short[:MAX_LEVELS])
    pooled = len(kept) < len(distinct)
    own = np.append(shares[kept], [np.delete(shares, kept).sum()] * pooled)
    # The features' variances then add up to 1, as that of a standardised number does. Differences that are rare
    # altogether are not magnified further than those of one rare level.
    variance = max(1 - float((own * own).sum()), RARE)
    category = Category(column, tuple(distinct.take(kept).to_pylist()), pooled, variance**-0.5, tuple(own.tolist()))
    return category, len(common) <= FEW_LEVELS and 2 * len(distinct) <= int(present.sum())
