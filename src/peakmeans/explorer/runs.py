"""RunSettings, and the record of a fit that was made with them."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.sources.base import working_dtype

BY_HAND = "by hand"
MAX_CLUSTERS = 100


@dataclass(frozen=True)
class RunSettings:
    fuzzy: bool = False
    k: int = 3
    #: As typed: a number, or "auto".
    m: str = "auto"
    start: str = "auto"
    #: The centres of a start by hand.
    placed: tuple[tuple[float, ...], ...] = ()
    metric: str = "euclidean"
    seed: int = 0
    textbook: bool = True

    @property
    def estimator(self) -> str:
        return "FuzzyCMeans" if self.fuzzy else "KMeans"

    def arguments(self) -> dict[str, Any]:
        """For the estimator. There are no restarts, so that a run shows what one start does."""
        by_hand = self.start == BY_HAND
        k = len(self.placed) if by_hand else self.k
        if by_hand and not k:
            raise InputError("No start is placed yet. Click on the picture to place each one.")
        if k is None or not 1 <= k <= MAX_CLUSTERS:
            raise InputError(f"k must be from 1 to {MAX_CLUSTERS}. For more, use `peakmeans fit`.")
        arguments: dict[str, Any] = {"n_clusters": k}
        if self.fuzzy and self.m.strip() != "auto":
            try:
                arguments["m"] = float(self.m)
            except ValueError:
                raise InputError(f"m must be a number above 1, or auto, not {self.m!r}.") from None
        arguments |= {"init": [list(center) for center in self.placed] if by_hand else self.start, "n_init": 1}
        if self.textbook:
            arguments["algorithm"] = "bezdek" if self.fuzzy else "lloyd"
        if self.metric != "euclidean":
            arguments["metric"] = self.metric
        return arguments | {"random_state": self.seed}


class Frame(NamedTuple):
    iteration: int
    centers: NDArray
    #: None where no pass over all rows was made at these centres.
    objective: float | None


class Scores(NamedTuple):
    validity: dict[str, float]
    #: None where the classes are not known.
    error_index: float | None


@dataclass(eq=False)
class FitRecord:
    settings: RunSettings
    arguments: dict[str, Any]
    model: Any
    frames: list[Frame]
    warning: str
    #: They take further passes, so the run shows before it has them.
    scores: Scores | None = None

    @property
    def paused(self) -> bool:
        """It was cut short for stepping, and has further to go."""
        return "max_iter" in self.arguments and not self.model.converged_

    def assign(self, rows: NDArray, at: int) -> tuple[NDArray, NDArray]:
        """Each row's cluster at a frame, and its membership of that cluster."""
        from peakmeans.outputs.labeller import Labeller

        model = replace(self.model.model_, cluster_centers=self.frames[at].centers)
        found = Labeller(model, working_dtype(rows.dtype), ("label", "membership") if model.soft else ("label",))(rows)
        return found["label"], found["membership"].max(axis=1) if model.soft else np.ones(len(rows))


def fit(data: Dataset | None, settings: RunSettings, max_iter: int | None = None) -> FitRecord:
    # scikit-learn takes most of a second to import, and the first picture does not need it.
    from sklearn.exceptions import ConvergenceWarning

    arguments = settings.arguments() | ({} if max_iter is None else {"max_iter": max_iter})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = getattr(pm, settings.estimator)(**arguments).fit(data)
    warning = " ".join(str(each.message) for each in caught if each.category is ConvergenceWarning)
    return FitRecord(settings, arguments, model, _frames(model, settings), warning)


def score(data: Dataset | None, column: str | None, run: FitRecord) -> Scores:
    from peakmeans.experiments.classes import error_index

    validity = run.model.validity(data) if run.model.n_clusters > 1 else {}
    return Scores(validity, None if column is None else error_index(run.model, data, column))


def _frames(model: Any, settings: RunSettings) -> list[Frame]:
    """An entry of the history has the objective before its update, and the centres after it, unless they are many."""
    frames, centers = [], model.initial_centers_
    for iteration, entry in enumerate(model.history_):
        # Fast FCM leaves its start on the sample, before the first pass.
        known = entry["exact"] and (settings.textbook or not settings.fuzzy)
        if centers is not None:
            frames.append(Frame(iteration, centers, entry["objective"] if known else None))
        centers = entry.get("centers")
    return [*frames, Frame(model.n_iter_, model.cluster_centers_, model.objective_)]
