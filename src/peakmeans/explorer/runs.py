"""A fit, with a frame for each of its iterations, and what is worked out from it afterwards."""

from __future__ import annotations

import io
import warnings
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.explorer.settings import RunSettings
from peakmeans.features.preparation import Preparation
from peakmeans.methods.kmeans.method import KMeansModel
from peakmeans.methods.model import Model
from peakmeans.outputs.labeller import Labeller
from peakmeans.sources.base import working_dtype

if TYPE_CHECKING:
    from peakmeans.outputs.description.result import Description


class Frame(NamedTuple):
    iteration: int
    #: In the picture's units, which are those of the prepared rows.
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
    #: The rest take further passes, so the run shows before it has them.
    scores: Scores | None = None
    description: Description | None = None
    #: A raster's labels, as a PNG file.
    label_map: bytes | None = None
    #: By frame, the models that `replay` gave.
    replayed: dict[int, Model] = field(default_factory=dict)

    @property
    def last(self) -> int:
        """The number of the last frame."""
        return len(self.frames) - 1

    @property
    def paused(self) -> bool:
        """It was cut short for stepping, and has further to go."""
        return "max_iter" in self.arguments and not self.model.converged_

    def needs_replay(self, at: int) -> bool:
        """A fit's history has only centres. The textbook loop gives a frame's covariances if it is stopped there."""
        is_unknown = 0 < at < self.last and at not in self.replayed
        return is_unknown and self.settings.textbook and self.model.model_.shapes is not None

    def model_at(self, at: int) -> Model:
        """Where a frame's covariances are not known, its rows go to the nearest centre."""
        final, centers = self.model.model_, self.frames[at].centers
        if at == self.last or at in self.replayed:
            return self.replayed.get(at, final)
        if (preparation := final.schema.preparation) is not None:
            centers = preparation.undo(centers)
        return replace(final, cluster_centers=centers) if final.shapes is None else KMeansModel(final.schema, centers)


def assign(model: Model, rows: NDArray) -> tuple[NDArray, NDArray]:
    """Each row's cluster or -1, and how firmly it belongs there, from 0 to 1."""
    firmness = "typicality" if model.has_typicalities else "membership" if model.soft else None
    found = Labeller(model, working_dtype(rows.dtype), ("label", firmness) if firmness else ("label",))(rows)
    if firmness is None:
        return found["label"], np.ones(len(rows))
    # A row that all clusters share equally belongs to none.
    least = 1 / model.n_clusters if firmness == "membership" and model.n_clusters > 1 else 0
    return found["label"], np.nan_to_num((found[firmness].max(axis=1) - least) / (1 - least), nan=1).clip(0, 1)


def fit(
    data: Dataset, settings: RunSettings, preparation: Preparation | None = None, max_iter: int | None = None
) -> FitRecord:
    arguments = settings.arguments(preparation) | ({} if max_iter is None else {"max_iter": max_iter})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        model = settings.estimator(settings.n_clusters, **arguments).fit(data)
    run = FitRecord(settings, arguments, model, _frames(model, settings), "")
    if not run.paused:
        run.warning = " ".join(str(each.message) for each in caught if each.category is ConvergenceWarning)
    return run


def replay(data: Dataset, run: FitRecord, at: int) -> Model:
    frame = run.frames[at]
    again = fit(data, run.settings, run.model.model_.schema.preparation, frame.iteration)
    # Some starts number the clusters by where they end.
    offsets = frame.centers[:, None] - again.frames[-1].centers
    return again.model.model_.renumbered(np.abs(offsets).sum(axis=2).argmin(axis=1))


def score(data: Dataset, column: str | None, run: FitRecord) -> Scores:
    from peakmeans.experiments.classes import error_index

    validity = run.model.validity(data) if run.model.n_clusters > 1 else {}
    return Scores(validity, None if column is None else error_index(run.model, data, column))


def label_map(data: Dataset, run: FitRecord) -> bytes:
    png = io.BytesIO()
    pm.plots.raster(run.model, data).savefig(png, format="png", dpi=150)
    return png.getvalue()


def _frames(model: Any, settings: RunSettings) -> list[Frame]:
    """An entry of the history has the objective before its update, and the centres after it, unless they are many."""
    frames, centers, prepared = [], model.initial_centers_, model.model_.schema.prepared
    for iteration, entry in enumerate(model.history_):
        # A soft method may move the centres between one pass and the next, and always may before the first.
        known = entry["exact"] and (model.method.hard or (settings.textbook and iteration > 0))
        if centers is not None:
            frames.append(Frame(iteration, prepared(centers), entry["objective"] if known else None))
        centers = entry.get("centers")
    return [*frames, Frame(model.n_iter_, prepared(model.cluster_centers_), model.objective_)]
