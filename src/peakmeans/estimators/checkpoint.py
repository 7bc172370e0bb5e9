"""A fit's progress in a file, from which it goes on to the same bits.

The survey is not kept: it is one pass, and making it again shows whether the data is the same.
"""

from __future__ import annotations

import contextlib
import copy
import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.algorithms.loop import Run
from peakmeans.engine import plans
from peakmeans.engine.job import Together
from peakmeans.errors import InputError, PathNotFoundError, WriteError
from peakmeans.init import as_start
from peakmeans.init.base import Opening, Start
from peakmeans.outputs.archive import damaged, read_archive, write_archive
from peakmeans.outputs.staging import check_target
from peakmeans.sources.base import Source
from peakmeans.statistics.survey import Survey
from peakmeans.statistics.totals import HardSums, Totals

if TYPE_CHECKING:
    from peakmeans.estimators.attempt import Attempt
    from peakmeans.estimators.base import Clusterer

KIND, VERSION = "checkpoint", 2
#: A write slower than this is followed by at least four times as long without one.
SLOW_WRITE_SECONDS = 0.05
#: A start is saved by itself only if it took this long.
SLOW_START_SECONDS = 5
#: Another kind of processor may round the survey's sums differently.
ROUNDING = 1e-8


class Checkpoint:
    def __init__(self, models: Sequence[Clusterer], source: Source, fingerprint: str, seed: int) -> None:
        """Read the file if it is there, and refuse it at once if it is for other settings or visibly other data."""
        assert models[0].checkpoint is not None
        self._target = check_target(models[0].checkpoint, overwrite=True, inputs=source.locations)
        data = [source.shape, source.n_features, source.dtype.name, source.feature_names]
        self._tree: dict[str, Any] = {
            "settings": _settings(models),
            "source": _text([*data, fingerprint]),
            "seed": seed,
        }
        # A stage is one run of every attempt. FCM has a further one for each m that it falls back to.
        self._tree |= {"survey": None, "checksum": None, "openings": None, "passes": 0.0, "stages": []}
        self._stage, self._unsaved, self._next_write = -1, False, 0.0
        self._opened = time.monotonic()
        try:
            saved = read_archive(self._target, KIND, VERSION)
        except PathNotFoundError:
            return
        with self._parsing():
            for name, value in self._tree["settings"].items():
                if (was := saved["settings"].get(name)) != value:
                    raise self._refusal(f"other settings ({name} was {was})")
            # Version 1 has no fingerprint of the files behind a Dask collection.
            if saved["source"] not in (self._tree["source"], _text([*data, ""])):
                raise self._refusal(f"other data, or {source.name} has changed since")
            saved.setdefault("checksum", None)  # Version 1 has none.
            self._tree = {name: saved[name] for name in self._tree}

    @property
    def seed(self) -> int:
        return self._tree["seed"]

    def openings(self, survey: Survey, checksum: int, choose: Callable[[], list[Opening]]) -> list[Opening]:
        """The saved starts, once the survey has shown the same data; for a new fit, those that `choose` gives."""
        tree, signature = self._tree, _signature(survey)
        if tree["openings"] is None:
            chosen = choose()
            tree |= {"survey": signature, "checksum": checksum, "openings": chosen}
            tree["passes"], self._unsaved = survey.data.costs.passes, True
            if time.monotonic() - self._opened > SLOW_START_SECONDS:
                self._write()
            return chosen
        same = _agree(tree["survey"], signature)
        if not same or not (self._same_inertia(survey) if tree["checksum"] is None else tree["checksum"] == checksum):
            raise self._refusal("other data: the values differ")
        tree["checksum"] = checksum
        survey.data.costs.passes = tree["passes"]
        return [Opening(*opening) for opening in tree["openings"]]

    def _same_inertia(self, survey: Survey) -> bool:
        """Stands in for the checksum that version 1 lacks. Unfinished runs get their figures from the rows anyway."""
        with self._parsing():
            runs = [_unpacked(s["run"]) for stage in self._tree["stages"] for s in stage if s and s["finished"]]
        saved = [run.hard_totals or run.totals for run in runs]
        found = survey.projected_data.reduce(Together([HardSums(run.centers) for run in runs])) if runs else []
        return all(a and np.isclose(a.objective, b.objective, 1e-6, 0) for a, b in zip(saved, found, strict=True))

    def run(self, attempts: Sequence[Attempt]) -> None:
        """Run the attempts from where they were, saving them before each pass and at the end."""
        self._stage += 1
        if self._stage == len(self._tree["stages"]):
            self._tree["stages"].append([None] * len(attempts))
        data, states = attempts[0].survey.projected_data, self._tree["stages"][self._stage]
        plan = plans.together([self._plan(attempt, states, slot) for slot, attempt in enumerate(attempts)])
        try:
            plans.run(data, self._saving(plan))
        except BaseException:
            with contextlib.suppress(WriteError):  # The first failure is the one to report.
                self._write()
            raise
        self._write()

    def _plan(self, attempt: Attempt, states: list[Any], slot: int) -> plans.Plan[None]:
        def keep(run: Run, finished: bool = False) -> None:
            # Until the first update, the start may still be reviewed.
            if run.n_iter or finished:
                states[slot] = {"start": attempt.start_centers, "run": _packed(run, finished), "finished": finished}
                self._tree["passes"], self._unsaved = attempt.survey.data.costs.passes, True

        attempt.before_pass = keep
        if (state := states[slot]) is None:
            yield from attempt.plan()
        else:
            with self._parsing():
                attempt.start_centers, attempt.run = state["start"], _unpacked(state["run"])
            if state["finished"]:
                return
            yield from attempt.carry_on()
        keep(attempt.run, finished=True)

    def _saving(self, plan: plans.Plan[Any]) -> plans.Plan[None]:
        answer = None
        with contextlib.suppress(StopIteration):
            while True:
                statistic = plan.send(answer)
                if not statistic.recallable and any(self._tree["stages"][0]) and time.monotonic() >= self._next_write:
                    self._write()
                answer = yield statistic

    def _write(self) -> None:
        if self._unsaved:
            started = time.monotonic()
            write_archive(self._target, KIND, VERSION, self._tree, overwrite=True)
            seconds, self._unsaved = time.monotonic() - started, False
            self._next_write = started + 5 * seconds * (seconds > SLOW_WRITE_SECONDS)

    def _refusal(self, what: str) -> InputError:
        return InputError(f"The checkpoint {self._target.name} is for {what}. Remove it, or give another path.")

    @contextlib.contextmanager
    def _parsing(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, AttributeError) as error:
            raise damaged(self._target.name, KIND, repr(error)) from None


def _settings(models: Sequence[Clusterer]) -> dict[str, str]:
    lead = models[0]
    settings = {"the method": type(lead).__name__, **lead.get_params(deep=False)}
    del settings["checkpoint"], settings["verbose"]
    # Where the seed is drawn afresh for each fit, the saved one serves.
    settings["random_state"] = lead.random_state if isinstance(lead.random_state, Integral) else None
    settings["init"] = as_start(lead.init)
    settings["n_clusters"] = [model.n_clusters for model in models] if len(models) > 1 else lead.n_clusters
    return {name: _text(value) for name, value in settings.items()}


def _text(value: Any) -> str:
    """The same for equal settings in any process: a short one as it reads, and a long one as a digest."""

    def plain(item: Any) -> Any:
        if isinstance(item, Start):
            return [item.name, *vars(item).values()]
        return np.asarray(item).tolist() if hasattr(item, "__array__") else repr(item)

    text = json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, default=plain)
    return text if len(text) <= 60 else f"another, with digest {hashlib.sha256(text.encode()).hexdigest()[:32]}"


def _signature(survey: Survey) -> list[NDArray]:
    moments = survey.moments
    sample_mean = survey.sample.values.mean(axis=0, dtype=np.float64)
    return [np.array([[moments.n_rows, moments.weight]]), np.array([moments.mean, moments.variance**0.5, sample_mean])]


def _agree(saved: list[NDArray], found: list[NDArray]) -> bool:
    return all((abs(a - b) <= ROUNDING * abs(b).max(axis=0)).all() for a, b in zip(saved, found, strict=True))


def _packed(run: Run, finished: bool) -> dict[str, Any]:
    packed: dict[str, Any] = vars(run) | {"notes": copy.deepcopy(run.notes)}
    for name in ("totals", "hard_totals"):
        packed[name] = asdict(packed[name]) if finished and packed[name] is not None else None
    # By column, so that the path of the centres is one array and not hundreds.
    packed["history"] = {key: np.array([entry[key] for entry in run.history]) for key in next(iter(run.history), ())}
    return packed


def _unpacked(packed: dict[str, Any]) -> Run:
    totals = {name: packed[name] and Totals(**packed[name]) for name in ("totals", "hard_totals")}
    columns = {key: list(column) if column.ndim > 1 else column.tolist() for key, column in packed["history"].items()}
    history = [dict(zip(columns, entry, strict=True)) for entry in zip(*columns.values(), strict=True)]
    fields: dict[str, Any] = {**packed, **totals, "history": history, "notes": copy.deepcopy(packed["notes"])}
    return Run(**fields)
