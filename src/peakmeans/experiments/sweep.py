"""Fitting a range of k in shared passes, and choosing among them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import pandas as pd
from sklearn.base import clone

from peakmeans.checks import check_count
from peakmeans.engine import plans
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer, fit_together
from peakmeans.estimators.starts import open_for_start
from peakmeans.experiments.descending import DescendingAuto, refit_rises
from peakmeans.experiments.recommendation import RULE, choices_of, last_elbow, recommend
from peakmeans.features.limits import MAX_CENTER_VALUES, MAX_CLUSTERS
from peakmeans.features.survey import Survey
from peakmeans.fitting.result import Fit
from peakmeans.init import Auto, Given, InoFrep
from peakmeans.init.polygons import Polygons, count_polygons, first_count
from peakmeans.outputs import html
from peakmeans.validity.passes import assess
from peakmeans.validity.silhouette import Estimate

MAX_MEMBERS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """What `sweep` found."""

    #: A row for each k, which is also its label: the objective, the iterations and every index.
    table: pd.DataFrame
    #: The fitted estimators, by k.
    models: dict[int, Clusterer]
    #: The k that each index prefers.
    choices: dict[str, int]
    #: The k that `rule` recommends.
    best_k: int
    #: The number of peaks of the feature that InoFrep selects among `polygons`.
    inofrep_estimate: int
    polygons: Polygons
    #: Sweeps over all rows, for the fits and the indices together.
    n_passes: int
    rule: str = RULE

    @property
    def best(self) -> Clusterer:
        """The recommended model."""
        return self.models[self.best_k]

    def facts(self) -> dict[str, str]:
        """The findings, as labelled text."""
        edge = len(self.models) > 1 and self.best_k in (max(self.models), min(self.models))
        advice = "; at the end of the range, so try a wider one" if edge and self.best_k > 2 else ""
        return {
            "Recommended k": f"{self.best_k}{advice}",
            "Rule": self.rule,
            "Last elbow": str(last_elbow(self.table) or "none"),
            "Each index's choice": ", ".join(f"{name} {k}" for name, k in self.choices.items()) or "none",
            "InoFrep's estimate": str(self.inofrep_estimate),
            "Passes": str(self.n_passes),
        }

    def __repr__(self) -> str:
        kind, ks = type(self.best).__name__, list(self.models)
        return f"<Sweep of {kind}, {len(ks)} values of k from {ks[0]} to {ks[-1]}: {self.best_k} recommended>"

    def _repr_html_(self) -> str:
        title = f"Sweep of {type(self.best).__name__}"
        return html.view(title, html.facts_html(self.facts()), html.table_html(self.table, self.choices))


def sweep(estimator: Clusterer, X: Any, n_clusters: Iterable[int] = range(2, 13), sample_weight: Any = None) -> Sweep:
    """Fit a copy of `estimator` for each k, compute its validity indices, and recommend one.

    The fits share their passes, and each leaves as it converges. The indices of all take one or two more.

    Parameters
    ----------
    estimator
        A `KMeans` or `FuzzyCMeans`, whose own `n_clusters` is ignored. With m="auto", one m serves every k.
    X, sample_weight
        As in `fit`.
    n_clusters
        The values of k, at most 1,000.
    """
    if not isinstance(estimator, Clusterer):
        raise InputError(f"sweep takes a peakmeans KMeans or FuzzyCMeans, not {estimator!r}.")
    ks, (data, start) = _values_of_k(n_clusters), open_for_start(estimator.init, X, sample_weight)
    source, automatic = data.source, isinstance(start, Auto)
    if isinstance(start, Given) and len(ks) > 1:
        raise InputError("Given centres fit only one k. For a sweep, name a start, such as init='auto'.")
    if (values := sum(ks) * source.n_features) > MAX_CENTER_VALUES:
        raise InputError(
            f"The sweep's centres are {values:,} values together; the limit is {MAX_CENTER_VALUES:,}. Try fewer k."
        )
    models = {k: clone(estimator).set_params(n_clusters=k) for k in ks}
    inofrep = start if isinstance(start, InoFrep) else InoFrep()
    extras = {} if inofrep is start else {"polygons": first_count(inofrep.bins, source.n_rows, source.n_features)}
    with data.session() as live:
        passes = -live.passes
        found = fit_together(list(models.values()), live, DescendingAuto() if automatic else start, extras)
        fits, survey = dict(zip(ks, found, strict=True)), found[0].survey
        # Where the objective is the inertia, a larger k need never do worse.
        if automatic and estimator.method.hard:
            passes += refit_rises(models, fits, data)
        polygons = count_polygons(survey.data, inofrep.bins, survey.extras["polygons" if extras else "start"])
        indices = _indices(list(fits.values()), survey)
        passes += live.passes
    table = pd.DataFrame(list(map(_row, models.values(), indices)), index=ks)
    estimate = polygons.selected(inofrep.threshold).n_peaks
    return Sweep(table, models, choices_of(table), recommend(table), estimate, polygons, passes)


def _indices(fits: list[Fit], survey: Survey) -> list[dict[str, float]]:
    # The fits ended with the totals that the indices begin with, unless those count rows of no weight.
    totals = [fit.label_totals for fit in fits]
    known = totals if totals[0].counts.sum() == survey.moments.n_rows else ()
    return plans.run(survey.projected_data, assess([fit.model for fit in fits], known))


def _values_of_k(n_clusters: Any) -> list[int]:
    if isinstance(n_clusters, str) or not isinstance(n_clusters, Iterable):
        raise InputError(f"n_clusters must list the values of k, as range(2, 13) does, not {n_clusters!r}.")
    ks = [check_count("n_clusters", k, MAX_CLUSTERS) for k in islice(n_clusters, MAX_MEMBERS + 1)]
    if not 0 < len(ks) <= MAX_MEMBERS:
        raise InputError(f"A sweep takes from 1 to {MAX_MEMBERS:,} values of k; n_clusters has {'more' if ks else 0}.")
    return sorted(set(ks))


def _row(model: Clusterer, indices: dict[str, float]) -> dict[str, Any]:
    return {
        "k": model.n_clusters,
        **model.model_.scalars,
        "objective": model.objective_,
        "inertia": model.inertia_,
        "n_iter": model.n_iter_,
        "converged": model.converged_,
        **indices,
        "silhouette_is_estimate": isinstance(indices["silhouette"], Estimate),
    }
