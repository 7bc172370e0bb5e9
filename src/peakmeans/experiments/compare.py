"""The papers' protocol for comparing starts: each start, each number of clusters, repeated, on the textbook loops."""

import dataclasses
import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from peakmeans.checks import as_seed, check_count
from peakmeans.engine import plans
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.estimators import class_path
from peakmeans.estimators.base import Clusterer, checked_method
from peakmeans.estimators.starts import start_for
from peakmeans.experiments.classes import Classes, apart_from, error_index
from peakmeans.features.learning import open_prepared
from peakmeans.features.limits import MAX_RESTARTS
from peakmeans.fitting.fit import restart_from, survey_for
from peakmeans.fitting.restarts import Driver
from peakmeans.fitting.result import model_of
from peakmeans.init import Given, as_start
from peakmeans.init.base import Request, Start
from peakmeans.outputs import html
from peakmeans.outputs.labeller import Labeller

__all__ = ["Comparison", "compare", "error_index"]

MAX_RUNS = 100_000


@dataclass(frozen=True, eq=False)
class Comparison:
    """What `compare` measured. Seconds are wall time; the error index is a share of rows, and NaN without classes.

    Attributes
    ----------
    runs : DataFrame
        A row for each run: start, k, repeat, iterations, start_seconds, fit_seconds, objective, error_index.
    table : DataFrame
        A row for each start and k, summing up the repeats.
    m : float or None
        The fuzziness of every run; None for a method without one.
    settings : dict
        What all the runs share, such as the method, the metric and the repeats, by their labels on a page.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.compare(pm.KMeans(4, random_state=0), X, starts=["inofrep", "random"], repeats=2)
    >>> len(result.runs)
    4
    """

    runs: pd.DataFrame
    m: float | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each start and k. The seconds, the objective and the error index are means over the repeats."""
        kinds = {"min": "min", "mean": "mean", "max": "max", "total": "sum"}
        columns = {f"{name}_iterations": ("iterations", how) for name, how in kinds.items()}
        columns |= {name: (name, "mean") for name in ("start_seconds", "fit_seconds", "objective", "error_index")}
        return self.runs.groupby(["start", "k"], sort=False, as_index=False).agg(**columns)

    def __repr__(self) -> str:
        return self.table.to_string(index=False)

    def _repr_html_(self) -> str:
        return html.view("Comparison of starts", html.facts_html(self.settings), html.comparison_html(self.table))


class _Outcome(NamedTuple):
    figures: dict[str, Any]
    labeller: Labeller
    n_rows: int


def compare(
    estimator: Clusterer,
    X: Any,
    n_clusters: int | Iterable[int] | None = None,
    starts: Any = ("inofrep", "k-means++", "random"),
    repeats: int = 10,
    classes: Any = None,
) -> Comparison:
    """Fit from each start, for each number of clusters, `repeats` times, with the textbook loop and no restarts.

    The runs take turns, so that each has its own times. A start's time includes the first pass, which all starts need.

    Parameters
    ----------
    estimator : Clusterer
        Any of ours, which is not changed. It supplies the metric, the stopping rule, m and the seed.
    X : array-like, frame, path or Dataset
        The rows: anything that `open_dataset` reads, or what it returned.
    n_clusters : int or iterable of int, optional
        One number or several. By default, the estimator's.
    starts : sequence of str or Start, default ("inofrep", "k-means++", "random")
        Values of `init`.
    repeats : int, default 10
        Runs for each start and number of clusters. Each has its own seed, which all starts share.
    classes : str or array-like, optional
        For the error index: the name of a column, which is then not a feature, or a class for each row.

    Returns
    -------
    Comparison
        Iterations, times, objectives and error indices.

    References
    ----------
    .. [1] Z. Cebeci and C. Cebeci, "A Fast Algorithm to Initialize Cluster Centroids in Fuzzy Clustering Applications",
       Information 11(9), 446, 2020. doi:10.3390/info11090446
    .. [2] M. El Agha and W. M. Ashour, "Efficient and Fast Initialization Algorithm for K-means Clustering",
       International Journal of Intelligent Systems and Applications 4(1), 2012.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.compare(pm.KMeans(4, random_state=0), X, starts=["inofrep", "random"], repeats=2)
    >>> result.table["start"].tolist()
    ['inofrep', 'random']
    """
    if not isinstance(estimator, Clusterer):
        raise InputError(f"compare takes a peakmeans estimator, such as KMeans, not {class_path(type(estimator))}.")
    named, repeats = _by_name(starts), check_count("repeats", repeats, MAX_RESTARTS)
    models = _models(estimator, n_clusters, MAX_RUNS // (len(named) * repeats))
    seed, prepare = as_seed(estimator.random_state), estimator.prepare
    data = open_prepared(apart_from(X, classes, categories=prepare is not None), None, prepare)
    named = {name: start_for(data, start) for name, start in named.items()}
    known = None if classes is None else Classes.beside(data, classes)
    largest, fingerprint = max(models, key=lambda model: model.n_clusters), data.source.fingerprint()
    checked_method(largest).check_problem(data.source.n_features, largest.n_clusters, largest.metric)
    with data.session() as live:
        chosen = _chosen_by_fit(largest, live, seed)
        for model in models:
            model.set_params(**chosen)
        # Untimed: it compiles the kernels and fills the cache, and meets bad input before any long work.
        for start in named.values():
            trial = _run(clone(largest).set_params(max_iter=2, verbose=0), live, start, seed)
        if known is not None:
            known.error_indices([trial.labeller])
        runs = []
        for (name, start), model in itertools.product(named.items(), models):
            outcomes = [_run(model, live, start, seed + repeat) for repeat in range(repeats)]
            errors = [np.nan] * repeats if known is None else known.error_indices([o.labeller for o in outcomes])
            for repeat, (outcome, error) in enumerate(zip(outcomes, errors, strict=True)):
                runs.append(
                    {"start": name, "k": model.n_clusters, "repeat": repeat} | outcome.figures | {"error_index": error}
                )
    if data.source.fingerprint() != fingerprint:
        raise InputError(f"{data.source.name} changed during the comparison. Compare again once it is complete.")
    settings = html.setting_facts(trial.labeller.model) | {
        **({"Ignored": html.listing(ignored)} if (ignored := data.source.ignored_names) else {}),
        "Rows": f"{trial.n_rows:,} clustered, {data.source.n_rows - trial.n_rows:,} skipped",
        "Repeats": f"{repeats:,} for each start and k; the seconds, objectives and errors are their means",
    }
    if known is not None:
        settings["Classes"] = classes if isinstance(classes, str) else "given for each row"
    return Comparison(pd.DataFrame(runs), trial.labeller.model.scalars.get("m"), settings)


def _by_name(starts: Any) -> dict[str, Start]:
    named: dict[str, Start] = {}
    for start in map(as_start, [starts] if isinstance(starts, str | Start) else starts):
        fields = () if isinstance(start, Given) else dataclasses.fields(start)
        changed = [f"{f.name}={getattr(start, f.name)}" for f in fields if getattr(start, f.name) != f.default]
        name = f"{start.name}({', '.join(changed)})" if changed else start.name
        if name in named:
            raise InputError(f"starts holds {name!r} twice.")
        named[name] = start
    if not named:
        raise InputError("starts is empty. Name at least one, such as 'inofrep'.")
    return named


def _models(estimator: Clusterer, n_clusters: Any, most: int) -> list[Clusterer]:
    wanted = estimator.n_clusters if n_clusters is None else n_clusters
    counts = list(itertools.islice(wanted, most + 1)) if isinstance(wanted, Iterable) else [wanted]
    if not 1 <= len(counts) <= most:
        raise InputError(f"n_clusters must hold at least one number, and give at most {MAX_RUNS:,} runs in all.")
    textbook = {"algorithm": estimator.method.textbook, "n_init": 1, "checkpoint": None, "init": "auto"}
    models = [
        clone(estimator).set_params(n_clusters=k, **textbook)
        for k in dict.fromkeys(check_count("n_clusters", k) for k in counts)
    ]
    for model in models:
        checked_method(model)
    return models


def _chosen_by_fit(model: Clusterer, data: Dataset, seed: int) -> dict[str, Any]:
    """Objectives compare only under the same settings, so one left at "auto", such as m, is what a default fit uses."""
    given, own = model.get_params(), {field.name for field in dataclasses.fields(model.method.model)}
    if not (open_settings := [name for name in own if isinstance(given.get(name), str) and given[name] == "auto"]):
        return {}
    fitted = type(model)(model.n_clusters, metric=model.metric, missing=model.missing, random_state=seed).fit(data)
    return {name: fitted.model_.scalars[name] for name in open_settings}


def _run(model: Clusterer, data: Dataset, start: Start, seed: int) -> _Outcome:
    method, began = checked_method(model), time.perf_counter()
    survey = survey_for(data, start, model.metric, model.n_clusters, seed, missing=model.missing)
    [initial] = start.choose(survey, [Request(model.n_clusters, seed)])
    started = time.perf_counter()
    # As given centres, so that every start, "auto" too, meets the same loop and the same stopping rule.
    restart = restart_from(survey, initial._replace(name=Given.name), seed)
    iterations = []

    def run_stage() -> None:
        plans.run(survey.projected_data, Driver(method, model.verbose).from_start(restart))
        iterations.append(restart.state.n_iter)

    run_stage()
    method.refine([restart], run_stage)
    figures = {
        "iterations": sum(iterations),
        "start_seconds": started - began,
        "fit_seconds": time.perf_counter() - started,
        "objective": restart.objective * survey.space.objective_scale,
    }
    return _Outcome(figures, Labeller(model_of(restart, method), data.source.dtype), survey.moments.n_rows)
