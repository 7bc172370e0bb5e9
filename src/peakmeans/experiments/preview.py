"""A first look at data of any size."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import as_seed
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import InputError
from peakmeans.features.learning import open_prepared
from peakmeans.features.limits import check_size
from peakmeans.features.preparation import Preparation
from peakmeans.features.survey import take_survey
from peakmeans.init.bins import check_bins
from peakmeans.init.polygons import Polygons, count_polygons, first_count
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.sample import sample_size

#: The principal axes come from about this many of the sample's values, and no fewer rows than these.
AXES_VALUES, AXES_ROWS = 2**20, 256


@dataclass(frozen=True, eq=False, repr=False)
class Preview:
    """What `preview` found.

    Counts, ranges, means and polygons are those of all rows. The principal axes are the sample's.

    Attributes
    ----------
    names : tuple of str
        The features' names.
    n_rows : int
        The usable rows.
    n_skipped : int
        The other rows.
    n_incomplete : int
        The usable rows that have gaps. They are used, with NaN in `sample`, where a fit would use them by default.
    low : ndarray
        Each feature's least value.
    high : ndarray
        Each feature's greatest value.
    mean : ndarray
        Each feature's mean.
    polygons : Polygons
        Each feature's frequency polygon.
    sample : ndarray
        Rows in random order, so that the first few are a sample too.
    positions : ndarray
        The sample's row numbers in the data.
    complete : bool
        Whether the sample is all usable rows.
    components : ndarray
        The first two principal axes, as unit vectors.
    explained : ndarray
        The share of the variance along each of them.
    classes : ndarray or None
        For each row of the sample, the index of its class in `class_names`, or -1 where it has none.
    class_names : tuple
        The classes that occur in the sample.
    preparation : Preparation or None
        With `prepare`, the map from the stored columns to the features, in whose units everything else is.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.preview(X).high.tolist()
    [8.0, 2.0]
    """

    names: tuple[str, ...]
    n_rows: int
    n_skipped: int
    n_incomplete: int
    low: NDArray
    high: NDArray
    mean: NDArray
    polygons: Polygons
    sample: NDArray
    positions: NDArray
    complete: bool
    components: NDArray
    explained: NDArray
    classes: NDArray | None = None
    class_names: tuple[Any, ...] = ()
    preparation: Preparation | None = None

    def __repr__(self) -> str:
        return f"<Preview: {self.n_rows:,} × {len(self.names)}, with a sample of {len(self.sample):,}>"


def preview(
    X: Any, *, classes: str | None = None, prepare: Any = None, bins: int | str = 20, random_state: Any = 0
) -> Preview:
    """A sample, ranges, frequency polygons and principal axes, from one pass over `X`.

    Parameters
    ----------
    X : array-like, frame, path or Dataset
        The rows: anything that `open_dataset` reads, or what it returned.
    classes : str, optional
        A column of a table, which is then no feature. Reading it for the sample takes a second pass.
    prepare : None, "auto" or dict, default None
        As in `KMeans`. Learning the preparation takes a further pass.
    bins : int or str, default 20
        As in `frequency_polygons`.
    random_state : int, RandomState or None
        The seed of every random choice.

    Returns
    -------
    Preview
        The summaries and the sample.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.preview(X).mean.tolist()
    [4.0, 1.0]
    """
    check_bins(bins)
    # Nothing reads the blocks again, and keeping them would cost time.
    dataset = replace(open_prepared(X if classes is None else _without(X, classes), prepare=prepare), cache=0)
    source = dataset.source
    check_size(source, 1)
    if classes is not None and not source.tabular:
        raise InputError(f"{source.name} is not a table, so it has no column {classes!r} of classes.")
    with dataset.session() as data:
        counter = first_count(bins, source.n_rows, source.n_features)
        survey = take_survey(data, "euclidean", 1, as_seed(random_state), {"polygons": counter}, missing="auto")
        polygons = count_polygons(survey.data, bins, survey.extras["polygons"])
    moments, sample = survey.moments, survey.sample
    if is_sparse(sample.values):
        sample = sample.head(sample_size(1, source.n_features))
        sample = replace(sample, values=np.asarray(sample.values))
    components, explained = _principal_axes(sample.without_gaps.values, moments.mean)
    class_numbers, class_names = (None, ()) if classes is None else _classes_at(dataset, classes, sample.positions)
    return Preview(
        tuple(polygon.name for polygon in polygons),
        moments.n_rows,
        moments.n_skipped,
        moments.n_incomplete if survey.space.partial else 0,
        moments.low,
        moments.high,
        moments.mean,
        polygons,
        sample.values,
        sample.positions,
        sample.complete,
        components,
        explained,
        class_numbers,
        class_names,
        survey.schema.preparation,
    )


def _principal_axes(rows: NDArray, mean: NDArray) -> tuple[NDArray, NDArray]:
    _, lengths, axes = np.linalg.svd(rows[: max(AXES_ROWS, AXES_VALUES // len(mean))] - mean, full_matrices=False)
    axes = axes[:2]
    # An axis could point either way. Its largest entry decides, so that a picture does not flip between samples.
    signs = np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1))
    return axes * signs, lengths[:2] ** 2 / (lengths.dot(lengths) or 1)


def _without(X: Any, column: str) -> Dataset:
    from peakmeans.experiments.classes import apart_from  # It brings in scikit-learn and pandas.

    return apart_from(X, column)


def _classes_at(data: Dataset, column: str, positions: NDArray) -> tuple[NDArray, tuple[Any, ...]]:
    found = data.reduce(_ColumnAt(column, np.sort(positions)))
    values = [found[position] for position in positions.tolist()]
    names = sorted({value for value in values if value is not None and value == value}, key=lambda v: (len(str(v)), v))
    numbers = {name: number for number, name in enumerate(names)}
    return np.array([numbers.get(value, -1) for value in values]), tuple(names)


class _ColumnAt(Job[dict[int, Any]]):
    name = "read classes"

    def __init__(self, column: str, positions: NDArray) -> None:
        self.column, self.positions = column, positions

    def visit(self, visit: Visit) -> dict[int, Any]:
        found: dict[int, Any] = {}
        first = visit.partition.region[0].start
        for rows in visit.rows(carried=True):
            assert rows.carried is not None
            here = self.positions[slice(*self.positions.searchsorted([first, first + len(rows.values)]))]
            found.update(zip(here.tolist(), rows.carried[self.column].take(here - first).to_pylist(), strict=True))
            first += len(rows.values)
        return found

    def merge(self, left: dict[int, Any], right: dict[int, Any]) -> dict[int, Any]:
        return left | right
