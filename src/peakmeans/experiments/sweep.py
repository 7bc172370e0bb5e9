"""Fitting a range of k in shared passes, and choosing among them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from peakmeans.checks import check_count
from peakmeans.engine import plans
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer, fit_together, open_for_fit
from peakmeans.experiments.descending import DescendingAuto, refit_rises
from peakmeans.features.limits import MAX_CENTER_VALUES, MAX_CLUSTERS
from peakmeans.features.preparation import PreparedSource
from peakmeans.features.survey import Survey
from peakmeans.fitting.result import Fit
from peakmeans.init import Auto, Given, InoFrep
from peakmeans.init.polygons import Polygons, count_polygons, first_count
from peakmeans.outputs import html
from peakmeans.validity.indices import INDICES
from peakmeans.validity.passes import assess
from peakmeans.validity.silhouette import Estimate

#: An elbow gains this many times as much as every later k. A single later k is weak evidence, and needs more.
ELBOW, ELBOW_BEFORE_LAST = 2.0, 5.0
RULE = (
    "The larger of the silhouette's choice and the last elbow: "
    "a k that lowers the logarithm of the inertia at least twice as much as any later k does."
)
BIC_RULE = "The k with the lowest Bayesian information criterion."
#: The columns that a model with a likelihood adds, and their titles. Lower is better.
CRITERIA = {"bic": "BIC", "aic": "AIC"}
MAX_MEMBERS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Sweep:
    """What `sweep` found.

    Attributes
    ----------
    table : DataFrame
        A row for each k, which is also its label: the objective, the iterations and every index.
    models : dict of int to Clusterer
        The fitted estimators, by k.
    choices : dict of str to int
        The k that each index prefers.
    best_k : int
        The k that `rule` recommends.
    best : Clusterer
        The recommended model.
    inofrep_estimate : int
        The number of peaks of the feature that InoFrep selects among `polygons`.
    polygons : Polygons
        The frequency polygon of each feature.
    n_passes : int
        Passes over all rows, for the fits and the indices together.
    rule : str
        How `best_k` was chosen, in words.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.sweep(pm.KMeans(random_state=0), X, range(2, 5))
    >>> result.best.n_clusters == result.best_k
    True
    """

    table: pd.DataFrame
    models: dict[int, Clusterer]
    choices: dict[str, int]
    best_k: int
    inofrep_estimate: int
    polygons: Polygons
    n_passes: int
    rule: str = RULE

    @property
    def best(self) -> Clusterer:
        """The recommended model."""
        return self.models[self.best_k]

    def facts(self) -> dict[str, str]:
        """The findings, as labelled text.

        Returns
        -------
        dict of str to str
            Each finding, by its label.

        Examples
        --------
        >>> import peakmeans as pm
        >>> from peakmeans.experiments.synthetic import make
        >>> X, classes = make("3p4c")
        >>> result = pm.sweep(pm.KMeans(random_state=0), X, range(2, 5))
        >>> "Recommended k" in result.facts()
        True
        """
        edge = len(self.models) > 1 and self.best_k in (max(self.models), min(self.models))
        advice = "; at the end of the range, so try a wider one" if edge and self.best_k > 2 else ""
        return {
            "Recommended k": f"{self.best_k}{advice}",
            "Rule": self.rule,
            "Last elbow": str(last_elbow(self.table) or "none"),
            "Each index's choice": ", ".join(f"{html.HEADINGS[name]} {k}" for name, k in self.choices.items())
            or "none",
            "InoFrep's estimate": str(self.inofrep_estimate),
            "Passes": str(self.n_passes),
        }

    def __repr__(self) -> str:
        kind, ks = type(self.best).__name__, list(self.models)
        return f"<Sweep of {kind}, {len(ks)} values of k from {ks[0]} to {ks[-1]}: {self.best_k} recommended>"

    def _repr_html_(self) -> str:
        title = f"Sweep of {type(self.best).__name__}"
        return html.view(title, html.facts_html(self.facts()), html.sweep_html(self.table, self.choices, self.best_k))


def sweep(estimator: Clusterer, X: Any, n_clusters: Iterable[int] = range(2, 13), sample_weight: Any = None) -> Sweep:
    """Fit a copy of `estimator` for each k, compute its validity indices, and recommend one.

    The fits share their passes, and each leaves as it converges. The indices of all take one or two more.

    Parameters
    ----------
    estimator : Clusterer
        Its own `n_clusters` is ignored. With m="auto", one m serves every k. A mixture's k is chosen by BIC.
    X : array-like, frame, path or Dataset
        The rows: anything that `open_dataset` reads, or what it returned.
    n_clusters : iterable of int, default range(2, 13)
        The values of k, at most 1,000.
    sample_weight : array-like or str, optional
        A weight for each row, or the name of the column or variable that holds them.

    Returns
    -------
    Sweep
        The models, their indices and the recommendation.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.sweep(pm.KMeans(random_state=0), X, range(2, 5))
    >>> list(result.models)
    [2, 3, 4]
    """
    if not isinstance(estimator, Clusterer):
        raise InputError(f"sweep takes a peakmeans estimator, such as KMeans, not {estimator!r}.")
    ks = _values_of_k(n_clusters)
    data, start = open_for_fit(estimator, X, sample_weight)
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
        passes = isinstance(source, PreparedSource) - live.passes
        found = fit_together(list(models.values()), live, DescendingAuto() if automatic else start, extras)
        fits, survey = dict(zip(ks, found, strict=True)), found[0].survey
        # Where the objective is the inertia, a larger k need never do worse.
        if automatic and estimator.method.hard:
            passes += refit_rises(models, fits, data)
        polygons = count_polygons(survey.data, inofrep.bins, survey.extras["polygons" if extras else "start"])
        indices = _indices(list(fits.values()), survey)
        passes += live.passes
    table = pd.DataFrame([_row(*pair, survey) for pair in zip(models.values(), indices, strict=True)], index=ks)
    estimate = polygons.selected(inofrep.threshold).n_peaks
    rule = BIC_RULE if "bic" in table else RULE
    return Sweep(table, models, choices_of(table), recommend(table), estimate, polygons, passes, rule)


def _indices(fits: list[Fit], survey: Survey) -> list[dict[str, float]]:
    # Reusing each fit's sums by label saves a pass. They do not serve if they counted rows of weight zero.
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


def _row(model: Clusterer, indices: dict[str, float], survey: Survey) -> dict[str, Any]:
    return {
        "k": model.n_clusters,
        **model.model_.scalars,
        "objective": model.objective_,
        "inertia": model.inertia_,
        "n_iter": model.n_iter_,
        "converged": model.converged_,
        **model.model_.criteria(model.objective_, survey.moments.weight, survey.moments.n_rows),
        **indices,
        "silhouette_is_estimate": isinstance(indices["silhouette"], Estimate),
    }


def _merits(table: pd.DataFrame) -> pd.DataFrame:
    """The indices that are defined at some k, with signs such that more is better."""
    best = dict.fromkeys(CRITERIA, "low") | {name: index.best for name, index in INDICES.items()}
    signs = pd.Series({name: 1 if best[name] == "high" else -1 for name in best if name in table})
    return (table.set_index("k")[signs.index] * signs).dropna(axis=1, how="all")


def choices_of(table: pd.DataFrame) -> dict[str, int]:
    """The k at which each index is best. Ties go to the smallest."""
    return {str(name): int(column.idxmax()) for name, column in _merits(table).items()}


def last_elbow(table: pd.DataFrame) -> int | None:
    """The largest k that gains much more than any later one. A gain is the fall in log inertia per added cluster."""
    ks = table["k"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        # Without the running minimum, recovering from one poor fit would look like a gain.
        gains = -np.diff(np.log(np.minimum.accumulate(table["inertia"].to_numpy()))) / np.diff(ks)
    later = np.maximum.accumulate(gains[:0:-1])[::-1]
    factors = np.full(len(later), ELBOW)
    factors[-1:] = ELBOW_BEFORE_LAST
    elbows = ks[1:-1][(gains[:-1] >= factors * later) & (later > 0)]
    return int(elbows[-1]) if len(elbows) else None


def recommend(table: pd.DataFrame) -> int:
    """BIC's choice, if there is one. Otherwise the larger of the silhouette's and the last elbow, which err low.

    The silhouette merges clusters that touch or lie in groups; an elbow cannot show at either end of the range.
    """
    if "bic" in (choices := choices_of(table)):
        return choices["bic"]
    return max(choices.get("silhouette", int(table["k"].min())), last_elbow(table) or 0)
