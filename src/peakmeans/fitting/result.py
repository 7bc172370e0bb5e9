"""What a finished restart gives: the model, and the record of its fit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.features.hints import Hint, hints_on
from peakmeans.features.survey import MOST_SKIPPED, Survey, sparsest
from peakmeans.methods.method import Method, Restart
from peakmeans.methods.model import LabelSums, Model
from peakmeans.statistics.totals import Totals

NOT_CONVERGED = Hint("The fit stopped before it converged. Raise `max_iter` or `tol`.")


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    #: The estimator's fitted attributes that are not the model's parameters, by name.
    record: dict[str, Any]
    hints: list[Hint]
    survey: Survey
    #: Of the rows of each label. With these, the validity indices of the same rows take one pass fewer.
    label_totals: Totals
    #: Of every row, if the last pass gave them.
    labels: NDArray | None = None


def model_of(restart: Restart, method: Method) -> Model:
    """With the clusters numbered as the initial centres are."""
    survey = restart.survey
    return method.model(survey.schema, _in_data_units(survey, restart.state.centers), **method.parameters(restart))


def fit_of(restart: Restart, method: Method, ordered: bool) -> Fit:
    """If `ordered`, the centres decide the clusters' numbers."""
    survey, state, model = restart.survey, restart.state, model_of(restart, method)
    space, moments = survey.space, survey.moments
    totals = state.totals if method.hard else state.hard_totals
    if totals is None:
        totals = Totals(model.centers.points, *survey.projected_data.reduce(LabelSums(model)))
    schema = survey.schema
    order = space.order_of(schema.prepared(model.cluster_centers)) if ordered else np.arange(model.n_clusters)
    # A row that the fit skipped for its weight alone still has a label.
    labels = None if restart.labels is None or moments.n_skipped else np.argsort(order).astype(np.int32)[restart.labels]
    labelling = survey.data.source.in_memory and labels is None
    hints = [*hints_on(survey), *([] if state.converged else [NOT_CONVERGED])]
    if not model.takes_gaps and moments.n_incomplete > MOST_SKIPPED * (moments.n_incomplete + moments.n_rows):
        hints.append(_on_skipped(survey, model))
    record = {
        "initial_centers_": _in_data_units(survey, restart.initial_centers)[order],
        "init_": restart.start_name,
        "history_": [
            entry | {"centers": schema.restore(entry["centers"])[order]} if "centers" in entry else entry
            for entry in state.history
        ],
        "objective_": restart.objective * space.objective_scale,
        "inertia_": totals.objective * space.objective_scale,
        "cluster_sizes_": totals.counts.astype(np.int64)[order],
        "n_iter_": state.n_iter,
        "converged_": state.converged,
        # Rows in memory are labelled at once, which is one more pass. So is learning a preparation.
        "n_passes_": survey.data.passes + labelling + (schema.preparation is not None),
        "n_skipped_": moments.n_skipped,
        "n_missing_": moments.missing,
        "feature_variances_": moments.variance,
        "hints_": [hint.text for hint in hints],
    }
    return Fit(model.renumbered(order), record, hints, survey, totals.renumbered(order), labels)


def _on_skipped(survey: Survey, model: Model) -> Hint:
    lost = survey.moments.n_incomplete
    return Hint(
        f"{lost:,} of {lost + survey.moments.n_rows:,} rows have gaps ({sparsest(survey.data, survey.moments)}) and "
        f"were skipped, since {model.title} needs whole rows. To keep them, leave such features out with `columns`.",
        misreading=True,
    )


def _in_data_units(survey: Survey, centers: NDArray) -> NDArray:
    # Centres that went through a map stay float64, so that mapping them again loses nothing.
    mapped = survey.space.factor is not None or survey.schema.preparation is not None
    return survey.schema.restore(centers).astype(float if mapped else survey.data.source.dtype)
