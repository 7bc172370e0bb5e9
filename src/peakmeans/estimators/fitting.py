"""Fitting any number of estimators, and their restarts, in shared passes. A single fit is the case of one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from peakmeans.engine import plans
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.estimators.attempt import Attempt
from peakmeans.estimators.settings import as_seed, check_size
from peakmeans.init import Given, as_start
from peakmeans.init.auto import Auto
from peakmeans.init.base import Request, Start
from peakmeans.statistics.checksum import Checksum
from peakmeans.statistics.survey import Survey, take_survey

if TYPE_CHECKING:
    from peakmeans.estimators.base import Clusterer


def survey_for(
    data: Dataset, start: Start, metric: object, n_clusters: int, seed: int, riders: Sequence[Statistic[Any]] = ()
) -> Survey:
    """The first pass. Whatever the start needs of it rides before `riders`."""
    check_size(data.source, n_clusters)
    rider = start.rider(data.source.n_rows, data.source.n_features)
    return take_survey(
        data, metric, n_clusters, seed, riders if rider is None else [rider, *riders], isinstance(start, Auto)
    )


def fit_together(models: Sequence[Clusterer], data: Dataset, riders: Sequence[Statistic[Any]] = ()) -> Survey:
    """Fit estimators that differ only in `n_clusters`. The survey's last riders are the totals of `riders`."""
    for model in models:
        model._check_settings()
    lead, source = models[0], data.source
    start, seed, fingerprint = as_start(lead.init), as_seed(lead.random_state), source.fingerprint()
    restarts = 1 if isinstance(start, Given) else start.restarts if lead.n_init == "auto" else int(lead.n_init)
    checkpoint = None
    if lead.checkpoint is not None:
        from peakmeans.estimators.checkpoint import Checkpoint

        checkpoint = Checkpoint(models, source, fingerprint, seed)
        seed, riders = checkpoint.seed, [Checksum(), *riders]
    with data.session() as live:
        survey = survey_for(live, start, lead.metric, max(model.n_clusters for model in models), seed, riders)
        entries = [(model, Request(model.n_clusters, seed + i)) for model in models for i in range(restarts)]
        choose = partial(start.choose, survey, next(iter(survey.riders), None), [request for _, request in entries])
        openings = choose() if checkpoint is None else checkpoint.openings(survey, survey.riders[-len(riders)], choose)
        attempts = [
            Attempt(model, survey, start, opening, request.seed, (slot, len(entries)))
            for slot, ((model, request), opening) in enumerate(zip(entries, openings, strict=True))
        ]
        lead._solve(attempts, partial(_run if checkpoint is None else checkpoint.run, attempts))
        if source.fingerprint() != fingerprint:
            raise InputError(f"{source.name} changed during the fit. Fit again once it is complete.")
        for model in models:
            model._adopt(min((a for a in attempts if a.model is model), key=lambda a: a.objective), data)
    return survey


def _run(attempts: Sequence[Attempt]) -> None:
    plans.run(attempts[0].survey.projected_data, plans.together([attempt.plan() for attempt in attempts]))
