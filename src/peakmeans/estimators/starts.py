"""What a value of `init` stands for, and a start on its own for use with any library."""

import os
from typing import Any

from numpy.typing import NDArray

from peakmeans.checks import as_seed, check_count
from peakmeans.engine.dataset import Dataset
from peakmeans.features.learning import open_prepared
from peakmeans.features.limits import MAX_CLUSTERS
from peakmeans.features.matching import prepared_centers
from peakmeans.features.preparation import preparation_of
from peakmeans.fitting.fit import survey_for
from peakmeans.init import STARTS, Given, as_start
from peakmeans.init.base import Request, Start
from peakmeans.outputs.model_file import read_model
from peakmeans.sources.storage.location import Location


def open_for_start(init: Any, X: Any, weights: Any = None, prepare: Any = None) -> tuple[Dataset, Start]:
    """The prepared data and the start. If `init` is a model or its path, `X` is read as that model's data was."""
    if hasattr(init, "model_"):
        centers, selection = init.cluster_centers_, init.model_.schema.selection
    elif isinstance(init, os.PathLike | Location) or (isinstance(init, str) and _is_path(init)):
        _, saved = read_model(init)
        centers, selection = saved.fitted["cluster_centers_"], saved.schema.selection
    else:
        start = as_start(init)  # A misspelt name should not wait for the data to be opened.
        data = open_prepared(X, weights, prepare)
        return data, start_for(data, start)
    data = open_prepared(X, weights, prepare, selection)
    return data, Given(prepared_centers(centers, data.source.selection, selection))


def start_for(data: Dataset, start: Start) -> Start:
    """Given centres are in the data's units, and a start works in those of the prepared rows."""
    return Given(prepared_centers(start.centers, data.source.selection)) if type(start) is Given else start


def _is_path(text: str) -> bool:
    return text.lower() not in STARTS and (bool(set(text) & set("./\\")) or os.path.exists(text))


def initial_centers(
    X: Any,
    n_clusters: int,
    init: Any = "auto",
    random_state: Any = None,
    *,
    metric: Any = "euclidean",
    prepare: Any = None,
) -> NDArray:
    """The centres from which an estimator with these settings begins, for use with any library.

    Parameters
    ----------
    X : array-like, frame, path or Dataset
        The rows: anything that `open_dataset` reads, or what it returned.
    n_clusters : int
        How many centres to choose.
    init : str, Start or any other value of an estimator's `init`, default "auto"
        The way to choose them.
    random_state : int, RandomState or None
        The seed of every random choice.
    metric : str or array-like, default "euclidean"
        As in `KMeans`.
    prepare : None, "auto" or dict, default None
        As in `KMeans`.

    Returns
    -------
    ndarray of shape (n_clusters, n_features)
        The centres, in the data's units.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> pm.initial_centers(X, 2, "al-daoud").tolist()
    [[0.0, 0.0], [8.0, 0.0]]
    """
    request = Request(check_count("n_clusters", n_clusters, MAX_CLUSTERS), as_seed(random_state))
    opened, start = open_for_start(init, X, prepare=prepare)
    with opened.session() as data:
        [initial] = start.choose(survey_for(data, start, metric, *request), [request])
    if (preparation := preparation_of(data.source.selection)) is not None:
        return preparation.undo(initial.centers)
    return initial.centers.astype(data.source.dtype)
