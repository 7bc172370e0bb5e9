"""The fuzzy c-means estimator."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from numbers import Real
from typing import Any

from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import ClassifierTags

from peakmeans.algorithms.budget import Budget
from peakmeans.algorithms.fuzziness import LADDER, MERGED_SHARE, have_merged, least_distance, workable_m
from peakmeans.algorithms.fuzzy import Bezdek, CorrectedBezdek, has_levelled, start_on
from peakmeans.algorithms.loop import Method, Rule, shift_rule
from peakmeans.engine import plans
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.estimators.attempt import Attempt
from peakmeans.estimators.base import Clusterer
from peakmeans.estimators.settings import check_choice
from peakmeans.statistics.sample import Sample

#: The sample is converged this much further than the stopping rule asks, since its steps are cheap.
SAMPLE_TIGHTNESS = 0.01
#: The first convergence on the sample need be no closer than the sample is to the data.
SAMPLE_NOISE = 1e-7


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means for data of any size, on threads or on the active Dask client.

    It takes the parameters of `KMeans`, with "bezdek" as the textbook `algorithm`, and these:

    Parameters
    ----------
    m
        The fuzziness, above 1. "auto" is 2, or the largest lower value at which the centres stay distinct.
    stop
        "centers" is the K-means rule. "memberships" stops when Σ|ΔU| < `tol`.

    Attributes
    ----------
    objective_
        Σ w uᵐ d² at the final centres.
    m_
        The fuzziness that was used.
    """

    _textbook = "bezdek"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | str = "auto",
        tol: float = 1e-8,
        stop: str = "centers",
        init: Any = "auto",
        n_init: int | str = "auto",
        max_iter: int = 300,
        algorithm: str = "auto",
        metric: Any = "euclidean",
        random_state: Any = None,
        verbose: int = 0,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> None:
        self.m, self.stop = m, stop
        self.n_clusters, self.init, self.n_init = n_clusters, init, n_init
        self.max_iter, self.tol, self.algorithm, self.metric = max_iter, tol, algorithm, metric
        self.random_state, self.verbose, self.checkpoint = random_state, verbose, checkpoint

    def predict_proba(self, X: Any) -> Any:
        """Each row's membership of each cluster; NaN for a row with a missing value."""
        return self._per_row(self._open(X), "membership")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(
            multi_class=False
        )  # scikit-learn reads it wherever it finds predict_proba.
        return tags

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("stop", self.stop, ("centers", "memberships"))
        if self.m != "auto" and not (isinstance(self.m, Real) and 1 < float(self.m) < math.inf):
            raise InputError(f"m must be a number above 1, or 'auto', not {self.m!r}. For m = 1, use K-means.")

    def _sample_rule(self, attempt: Attempt, at_least: float = 0.0) -> Rule:
        tol = self.tol if self.stop == "centers" else 1e-20
        return shift_rule(max(SAMPLE_TIGHTNESS * tol, at_least) * attempt.survey.robust_variance, attempt.geometry)

    def _budget(self, attempt: Attempt) -> Budget:
        survey, (k, n_features) = attempt.survey, attempt.start_centers.shape
        return Budget.of(survey.moments.n_rows, len(survey.sample), n_features, k, self.max_iter)

    def _first_centers(self, attempt: Attempt, rows: Sample) -> NDArray:
        assert attempt.m is not None
        if self.algorithm == "bezdek":
            return attempt.start_centers
        rule = self._sample_rule(attempt, 0.0 if rows.complete else SAMPLE_NOISE)
        return start_on(rows, attempt.run, attempt.m, attempt.geometry, rule, self._budget(attempt))

    def _method(self, attempt: Attempt) -> tuple[Method, Rule, bool]:
        assert attempt.m is not None
        survey, geometry, compare = attempt.survey, attempt.geometry, self.stop == "memberships"
        if self.algorithm == "bezdek":
            method = Bezdek(geometry, attempt.m, compare)
        else:
            sample, rule = survey.projected_sample, self._sample_rule(attempt)
            method = CorrectedBezdek(
                geometry, attempt.m, compare, sample, survey.moments.weight, rule, self._budget(attempt)
            )
        if compare:
            return method, lambda *_: method.change < self.tol, False
        small = shift_rule(self.tol * survey.robust_variance, geometry)
        return method, lambda *step: small(*step) or has_levelled(attempt.run, self.tol), self.algorithm == "auto"

    def _solve(self, attempts: Sequence[Attempt], run_all: Callable[[], Any]) -> None:
        """Use one m for every attempt. If it was chosen here and centres still merge on all rows, lower it."""
        leads = list({id(attempt.model): attempt for attempt in reversed(attempts)}.values())
        m = LADDER[0] if self.m == "auto" else float(self.m)
        while True:
            if self.m == "auto":
                for lead in leads:
                    m = workable_m(lead.search_sample, lead.hard_centers, lead.geometry, m)
            lower = next((value for value in LADDER if value < m), None)
            # Other starts may pass through merged centres, and of several restarts only the best counts.
            watch = self.m == "auto" and lower is not None and leads[0].automatic and len(leads) == len(attempts)
            for attempt in attempts:
                attempt.m, attempt.is_futile = m, partial(_any_merged, attempt, attempts) if watch else lambda: False
            run_all()
            if self.m == "auto":
                # A finished run from a checkpoint that does not name its m may have had another.
                unsure = [attempt.carry_on() for attempt in attempts if attempt.run.notes.get("m") != m]
                plans.run(attempts[0].survey.projected_data, plans.together(unsure))
            best = [min((a for a in attempts if a.model is lead.model), key=lambda a: a.objective) for lead in leads]
            merged = next((a for a in best if "merged" in a.run.notes or _has_merged(a)), None)
            if merged is None:
                return
            if self.m != "auto" or lower is None:
                break
            m = lower
        advice = "the data may have fewer clusters"
        if lower is not None:
            advice = f"try m={workable_m(merged.search_sample, merged.hard_centers, merged.geometry, lower):g}"
        warnings.warn(f"Some centres have merged at m={m:g}; {advice}.", ConvergenceWarning, stacklevel=4)

    def _adopt(self, attempt: Attempt, data: Dataset) -> None:
        self.m_, self.objective_ = attempt.m, attempt.objective * attempt.survey.space.objective_scale
        super()._adopt(attempt, data)


def _any_merged(attempt: Attempt, attempts: Sequence[Attempt]) -> bool:
    """Look at one attempt's centres, and tell whether any attempt has merged so far. They all share one m."""
    if _has_merged(attempt):
        attempt.run.notes["merged"] = True
    return any("merged" in other.run.notes for other in attempts)


def _has_merged(attempt: Attempt) -> bool:
    centers = attempt.run.centers
    # The nearest two K-means centres are within a few deviations of each other, so most fits need no search.
    spread = math.sqrt(attempt.survey.variance * centers.shape[1])
    return least_distance(centers) < MERGED_SHARE * 3 * spread and have_merged(centers, attempt.hard_centers)
