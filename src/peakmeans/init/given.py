"""Centres that the user supplies."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from peakmeans.errors import InputError
from peakmeans.features.matching import matched_centers
from peakmeans.features.survey import Survey
from peakmeans.init.base import InitialCenters, Request, Start


@dataclass(frozen=True, eq=False)
class Given(Start):
    """Centres that the user supplies.

    Parameters
    ----------
    centers : array-like or frame of shape (n_clusters, n_features)
        In the data's units. A frame's columns are matched by name.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> pm.initial_centers(X, 4, pm.init.Given(X[:4]), random_state=0).shape
    (4, 3)
    """

    name = "given"

    centers: Any

    def choose(self, survey: Survey, requests: Sequence[Request]) -> list[InitialCenters]:
        matched = matched_centers(self.centers, survey.data.source.selection)
        try:
            centers = np.array(matched, np.float64)
        except TypeError, ValueError:
            raise InputError(f"init={self.centers!r} is neither a start's name nor an array of centres.") from None
        for request in requests:
            if centers.shape != (shape := (request.n_clusters, survey.data.source.n_features)):
                raise InputError(f"The given centres have shape {centers.shape}; clusters × features is {shape}.")
        if not np.isfinite(centers).all() or (survey.space.spherical and not centers.any(axis=1).all()):
            raise InputError("The given centres must be finite and, for the cosine metric, not zero.")
        return [InitialCenters(centers, self.name) for _ in requests]
