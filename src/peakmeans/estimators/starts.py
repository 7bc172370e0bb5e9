"""A start on its own, for use with any library."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from peakmeans.engine.opening import as_dataset
from peakmeans.estimators.fitting import survey_for
from peakmeans.estimators.settings import MAX_CLUSTERS, as_seed, check_count
from peakmeans.init import as_start
from peakmeans.init.base import Request


def initial_centers(
    X: Any, n_clusters: int, init: Any = "auto", random_state: Any = None, *, metric: Any = "euclidean"
) -> NDArray:
    """The centres from which an estimator with these settings begins, as a clusters × features array."""
    start, seed = as_start(init), as_seed(random_state)
    request = Request(check_count("n_clusters", n_clusters, MAX_CLUSTERS), seed)
    with as_dataset(X).session() as data:
        survey = survey_for(data, start, metric, n_clusters, seed)
        [opening] = start.choose(survey, next(iter(survey.riders), None), [request])
    return opening.centers.astype(data.source.dtype)
