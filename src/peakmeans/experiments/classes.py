"""Known classes beside the data, and the error index of a clustering against them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import open_with, reopened
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.features.preparation import open_stored, preparation_of, reading_options
from peakmeans.outputs.labeller import Labeller
from peakmeans.sources import with_weights
from peakmeans.sources.options import Selection
from peakmeans.statistics.contingency import ContingencyOf


@dataclass(frozen=True)
class Classes:
    """The rows together with their classes: in the carried `column`, or else in the place of their weights."""

    data: Dataset
    column: str | None

    @classmethod
    def beside(cls, data: Dataset, classes: Any) -> Classes:
        if isinstance(classes, str):
            if data.source.tabular:
                return cls(data, classes)
            try:
                preparation, weighted = preparation_of(data.source.selection), reopened(data, weights=classes)
                return cls(weighted if preparation is None else preparation.of(weighted), None)
            except InputError as error:
                raise InputError(
                    f"classes={classes!r} is not a numeric variable beside {data.source.name}. "
                    "Name one that has a value for each row, or give the classes as an array."
                ) from error
        numbers, n_rows = _as_numbers(classes), data.source.n_rows
        # The length of a Dask collection may not be known yet.
        if isinstance(numbers.size, int) and numbers.size != n_rows:
            raise InputError(f"classes has {numbers.size:,} values; give one for each of the {n_rows:,} rows.")
        return cls(Dataset(with_weights(data.source, numbers), 0), None)

    def error_indices(self, labellers: Sequence[Labeller]) -> list[float]:
        """From one pass."""
        job = ContingencyOf([(labeller.model.n_clusters, labeller.only) for labeller in labellers], self.column)
        return [_misclassified(table) for table in self.data.reduce(job).tables]


def error_index(model: Clusterer, data: Any, classes: Any) -> float:
    """The share of rows, from 0 to 1, that are misclassified under the best matching of clusters to classes.

    The matching is one to one. Rows count once each; those with a missing value or no class are left out.

    Parameters
    ----------
    model : Clusterer
        A fitted estimator.
    data : array-like, frame, path or Dataset
        Anything that `predict` takes.
    classes : str or array-like
        The name of a column or variable of `data`, or a class for each row.

    Returns
    -------
    float
        Zero if the clusters are the classes.

    References
    ----------
    .. [1] M. El Agha and W. M. Ashour, "Efficient and Fast Initialization Algorithm for K-means Clustering",
       International Journal of Intelligent Systems and Applications 4(1), 2012.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.compare import error_index
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> error_index(model, X, ["a", "a", "b", "a"])
    0.25
    """
    fitted = model.model_
    selection = fitted.schema.selection
    if isinstance(classes, str) and classes in (model.prepare_ or selection.names or ()):
        raise InputError(f"The model was fitted on {classes!r}. Fit it again without that column.")
    opened = fitted.schema.open(apart_from(data, classes, selection))
    [index] = Classes.beside(opened, classes).error_indices([Labeller(fitted, opened.source.dtype)])
    return index


def apart_from(X: Any, classes: Any, remembered: Selection | None = None, categories: bool = False) -> Dataset:
    """`X` as a dataset in which a class column is carried, and is not a feature. It is not prepared."""
    if not isinstance(classes, str):
        return open_stored(X, None, remembered, categories)
    if not isinstance(X, Dataset):
        # Only tables carry columns. For one that cannot, the error comes again below.
        with suppress(InputError):
            if (table := open_with(X, {"keep": [classes]} | reading_options(remembered, categories))).source.tabular:
                return table
    X = open_stored(X, None, remembered, categories)
    source = X.source
    changes: dict[str, Any] = {}
    chosen = X.opened_as[1].get("columns") if source.tabular and X.opened_as else source.feature_names
    if chosen is not None and classes in list(chosen):
        changes["columns"] = [name for name in chosen if name != classes]
    if source.tabular and classes not in source.carried_names:
        changes["keep"] = [*source.carried_names, classes]
    return reopened(X, **changes) if changes else X


def _as_numbers(classes: Any) -> Any:
    """Classes that are in memory become their numbers; stored ones stay where they are."""
    from dask.base import is_dask_collection

    if is_dask_collection(classes) or hasattr(classes, "store_path"):
        if getattr(classes.dtype, "kind", "O") not in "biuf":
            raise InputError(f"Stored classes must be numbers, not {classes.dtype}. Or name their column.")
        return classes
    values = np.asarray(classes)
    codes = pd.factorize(values.ravel())[0].reshape(values.shape)
    numbers = np.where(codes < 0, np.nan, codes)
    return classes.copy(data=numbers) if hasattr(classes, "dims") else numbers


def _misclassified(table: NDArray) -> float:
    from scipy.optimize import linear_sum_assignment

    if not table.any():
        raise InputError("No row has both a class and all its features, so there is no error index.")
    return float(1 - table[linear_sum_assignment(table, maximize=True)].sum() / table.sum())
