"""Fitting one method for any number of values of k, with their restarts, in shared passes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from peakmeans.engine import plans, progress
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.features.limits import check_size
from peakmeans.features.matching import matched_metric
from peakmeans.features.preparation import PreparedSource
from peakmeans.features.space import partial_form
from peakmeans.features.survey import MOST_SKIPPED, NO_EXTRAS, Extras, Survey, take_survey
from peakmeans.fitting.checkpoint import Checkpoint
from peakmeans.fitting.restarts import Driver
from peakmeans.fitting.result import Fit, fit_of
from peakmeans.init.base import InitialCenters, Request, Start
from peakmeans.methods.loop import Geometry
from peakmeans.methods.method import Method, Restart, best_of_each_k
from peakmeans.sources.base import Source
from peakmeans.statistics.checksum import Checksum


@dataclass(frozen=True)
class Settings:
    """All that decides a fit, other than the data and k."""

    method: Method
    start: Start
    metric: Any
    seed: int
    n_restarts: int = 1
    verbose: int = 0
    missing: str = "auto"


def survey_for(
    data: Dataset,
    start: Start,
    metric: Any,
    n_clusters: int,
    seed: int,
    extras: Extras = NO_EXTRAS,
    missing: str = "auto",
) -> Survey:
    """The first pass. It also takes the statistic that the start needs, as the extra "start"."""
    source = data.source
    check_size(source, n_clusters)
    own = start.first_pass(source.n_rows, source.n_features)
    extras = {**extras, **({} if own is None else {"start": own})}
    metric = matched_metric(metric, source.selection)
    if missing == "auto" and _shows_many_gaps(source) and partial_form(metric, source.n_features) is not None:
        missing = "partial"
    return take_survey(data, metric, n_clusters, seed, extras, start.searches, missing)


def _shows_many_gaps(source: Source) -> bool:
    """Whether the preparation's sample leaves no doubt that skipping would lose too much. Knowing saves a pass."""
    if not isinstance(source, PreparedSource) or source.seen is None:
        return False
    present = np.isfinite(source.seen[1])
    some = present.any(axis=1)
    return bool((some & ~present.all(axis=1)).sum() > 2 * MOST_SKIPPED * some.sum())


def restart_from(survey: Survey, initial: InitialCenters, seed: int, **others: Any) -> Restart:
    """`others` are further fields of the restart."""
    snap, project = Geometry.of(survey).snap, survey.space.project
    centers, *rivals = (snap(project(points)) for points in (initial.centers, *initial.rivals))
    return Restart(survey, centers, initial.name, seed, rivals=rivals, **others)


def fit(
    data: Dataset,
    settings: Settings,
    n_clusters: Sequence[int],
    checkpoint: Checkpoint | None = None,
    extras: Extras = NO_EXTRAS,
) -> list[Fit]:
    """The best restart for each k. `extras` are further statistics for the first pass."""
    source, start, fingerprint = data.source, settings.start, data.source.fingerprint()
    if checkpoint is not None:
        settings = replace(settings, seed=checkpoint.open(source, fingerprint, settings.seed))
        extras = {**extras, "checksum": Checksum()}
        if checkpoint.predates_missing and settings.missing == "auto":
            settings = replace(settings, missing="skip")
    requests = [Request(k, settings.seed + i) for k in n_clusters for i in range(settings.n_restarts)]
    check_size(source, max(n_clusters), settings.method.max_center_values)
    with data.session() as live, progress.as_one():
        survey = survey_for(live, start, settings.metric, max(n_clusters), settings.seed, extras, settings.missing)
        choose = partial(_initial_centers, survey, settings, requests)
        chosen = choose() if checkpoint is None else checkpoint.initial_centers(survey, choose)
        restarts = [
            restart_from(survey, initial, request.seed, automatic=start.searches, slot=(slot, len(requests)))
            for slot, (request, initial) in enumerate(zip(requests, chosen, strict=True))
        ]
        driver = Driver(settings.method, settings.verbose)
        run = partial(_run if checkpoint is None else checkpoint.run, driver)
        settings.method.solve(restarts, partial(run, restarts))
        best = best_of_each_k(restarts)
        settings.method.refine(best, partial(run, best))
        ordered = start.orders_clusters and (checkpoint is None or checkpoint.orders_clusters)
        fits = [fit_of(restart, settings.method, ordered) for restart in best]
    if source.fingerprint() != fingerprint:
        raise InputError(f"{source.name} changed during the fit. Fit again once it is complete.")
    return fits


def _initial_centers(survey: Survey, settings: Settings, requests: Sequence[Request]) -> list[InitialCenters]:
    start, chosen = settings.start, {}
    for request in requests if start.searches else ():
        if (own := settings.method.own_start(survey, *request)) is not None:
            chosen[request] = InitialCenters(survey.space.restore(own[0]), own[1])
    rest = [request for request in requests if request not in chosen]
    chosen |= zip(rest, start.choose(survey, rest) if rest else (), strict=True)
    return [chosen[request] for request in requests]


def _run(driver: Driver, restarts: Sequence[Restart]) -> None:
    plans.run(restarts[0].survey.projected_data, plans.together(list(map(driver.from_start, restarts))))
