"""A fit's progress, from which it goes on to the same bits.

The first pass is not kept: making it again shows whether the data is the same.
"""

import contextlib
import copy
import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine import plans
from peakmeans.engine.job import Together
from peakmeans.errors import InputError, WriteError
from peakmeans.features.matching import matched_centers, matched_metric
from peakmeans.features.survey import Survey
from peakmeans.fitting.restarts import Driver
from peakmeans.init.base import InitialCenters, Start
from peakmeans.init.given import Given
from peakmeans.methods.loop import State
from peakmeans.methods.method import Restart
from peakmeans.sources.base import Source
from peakmeans.sparse_rows import is_sparse
from peakmeans.statistics.sample import sample_size
from peakmeans.statistics.totals import HardSums, Totals

#: A write slower than this is followed by at least four times as long without one.
SLOW_WRITE_SECONDS = 0.05
#: Initial centres are saved by themselves only if they took this long.
SLOW_START_SECONDS = 5
#: Another kind of processor may round the first pass's sums differently.
ROUNDING = 1e-8


class Storage(Protocol):
    """Where a checkpoint's tree is kept."""

    name: str

    def read(self) -> dict[str, Any] | None: ...

    def write(self, tree: dict[str, Any]) -> None: ...

    def parsing(self) -> contextlib.AbstractContextManager[None]:
        """Within this, a tree that is not as we write it means a damaged file."""


class Checkpoint:
    def __init__(self, storage: Storage, settings: Mapping[str, Any]) -> None:
        self._storage, self._settings = storage, dict(settings)
        self._tree: dict[str, Any] = {
            "moments": None,
            "checksum": None,
            "initial_centers": None,
            "orders_clusters": True,
        }
        # A stage is one run of every restart. FCM has a further one for each m that it falls back to.
        self._tree |= {"passes": 0.0, "stages": []}
        self._stage, self._unsaved, self._next_write = -1, False, 0.0
        self._opened = time.monotonic()

    @property
    def orders_clusters(self) -> bool:
        """False for a fit that was begun when the centres did not decide the clusters' numbers."""
        return self._tree["orders_clusters"]

    @property
    def predates_missing(self) -> bool:
        """True for a fit that was begun when every row with a missing value was skipped."""
        return "missing" not in self._tree["settings"]

    def open(self, source: Source, fingerprint: str, seed: int) -> int:
        """Read what was saved, and refuse it if it is for other settings or visibly other data. Returns its seed."""
        # Frames are compared in the features' order, so that their columns' names count and their order does not.
        settings = self._settings | {"metric": matched_metric(self._settings.get("metric"), source.selection)}
        if isinstance(start := settings.get("init"), Given):
            settings["init"] = Given(matched_centers(start.centers, source.selection))
        self._tree["settings"] = {name: _text(value) for name, value in settings.items()}
        data = [source.shape, source.n_features, source.dtype.name, source.feature_names]
        self._tree |= {"source": _text([*data, fingerprint]), "seed": seed}
        if (saved := self._storage.read()) is None:
            return seed
        with self._storage.parsing():
            for name, was in saved["settings"].items():
                if self._tree["settings"].get(name) != was:
                    raise self._refusal(f"other settings ({name} was {was})")
            # Version 1 has no fingerprint of the files behind a Dask collection.
            if saved["source"] not in (self._tree["source"], _text([*data, ""])):
                raise self._refusal(f"other data, or {source.name} has changed since")
            self._tree = {name: saved[name] for name in self._tree}
        return self._tree["seed"]

    def initial_centers(self, survey: Survey, choose: Callable[[], list[InitialCenters]]) -> list[InitialCenters]:
        """The saved ones, once the first pass has shown the same rows; for a new fit, those that `choose` gives."""
        tree, checksum = self._tree, survey.extras["checksum"]
        if tree["initial_centers"] is None:
            tree |= {"checksum": checksum, "initial_centers": choose(), "passes": survey.data.costs.passes}
            self._unsaved = True
            if time.monotonic() - self._opened > SLOW_START_SECONDS:
                self._write()
        elif not (self._looks_the_same(survey) if tree["checksum"] is None else tree["checksum"] == checksum):
            raise self._refusal("other data: the values differ")
        tree["checksum"], survey.data.costs.passes = checksum, tree["passes"]
        return [InitialCenters(*initial) for initial in tree["initial_centers"]]

    def run(self, driver: Driver, restarts: Sequence[Restart]) -> None:
        """Run the restarts from where they were, saving them before each pass and at the end."""
        self._stage += 1
        if self._stage == len(self._tree["stages"]):
            self._tree["stages"].append([None] * len(restarts))
        data, saved = restarts[0].survey.projected_data, self._tree["stages"][self._stage]
        plan = plans.together([self._plan(driver, restart, saved, slot) for slot, restart in enumerate(restarts)])
        try:
            plans.run(data, self._saving(plan))
        except BaseException:
            with contextlib.suppress(WriteError):  # The first failure is the one to report.
                self._write()
            raise
        self._write()

    def _plan(self, driver: Driver, restart: Restart, saved: list[Any], slot: int) -> plans.Plan[None]:
        def keep(state: State, finished: bool = False) -> None:
            # Until the first update, the initial centres may still be replaced.
            if state.n_iter or finished:
                saved[slot] = {"start": restart.initial_centers, "run": _packed(state, finished)}
                saved[slot] |= {"finished": finished, "chosen": restart.chosen}
                self._tree["passes"], self._unsaved = restart.survey.data.costs.passes, True

        restart.before_pass = keep
        if (entry := saved[slot]) is None:
            yield from driver.from_start(restart)
        else:
            with self._storage.parsing():
                restart.initial_centers, restart.state = entry["start"], _unpacked(entry["run"])
            if entry["finished"] and entry["chosen"] == restart.chosen:
                return
            yield from driver.from_state(restart)
        keep(restart.state, finished=True)

    def _saving(self, plan: plans.Plan[Any]) -> plans.Plan[None]:
        total = None
        with contextlib.suppress(StopIteration):
            while True:
                statistic = plan.send(total)
                if not statistic.recallable and any(self._tree["stages"][0]) and time.monotonic() >= self._next_write:
                    self._write()
                total = yield statistic

    def _write(self) -> None:
        if self._unsaved:
            started = time.monotonic()
            self._storage.write(self._tree)
            seconds, self._unsaved = time.monotonic() - started, False
            self._next_write = started + 5 * seconds * (seconds > SLOW_WRITE_SECONDS)

    def _looks_the_same(self, survey: Survey) -> bool:
        """Version 1 has moments in place of a checksum, and standardised arrays all share those.

        So the inertia of each finished restart is measured again. An unfinished one will measure its own.
        """
        with self._storage.parsing():
            pairs = zip(self._tree["moments"], _moments(survey, self._tree["initial_centers"]), strict=True)
            if not all((abs(a - b) <= ROUNDING * abs(b).max(axis=0)).all() for a, b in pairs):
                return False
            entries = [entry for stage in self._tree["stages"] for entry in stage if entry and entry["finished"]]
            states = [_unpacked(entry["run"]) for entry in entries]
        saved = [state.hard_totals or state.totals for state in states]
        found = survey.projected_data.reduce(Together([HardSums(state.centers) for state in states])) if states else []
        return all(a and np.isclose(a.objective, b.objective, 1e-6, 0) for a, b in zip(saved, found, strict=True))

    def _refusal(self, what: str) -> InputError:
        return InputError(f"The checkpoint {self._storage.name} is for {what}. Remove it, or give another path.")


def _text(value: Any) -> str:
    """The same for equal settings in any process: a short one as it reads, and a long one as a digest."""

    def plain(item: Any) -> Any:
        if isinstance(item, Start):
            return [item.name, *vars(item).values()]
        return np.asarray(item).tolist() if hasattr(item, "__array__") else repr(item)

    text = json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, default=plain)
    return text if len(text) <= 60 else f"another, with digest {hashlib.sha256(text.encode()).hexdigest()[:32]}"


def _moments(survey: Survey, initial: Sequence[Any]) -> list[NDArray]:
    moments = survey.moments
    rows = survey.sample.values
    if is_sparse(rows):  # Version 1 drew as few of them as of dense rows.
        rows = np.asarray(rows[: sample_size(max(len(centers) for centers, *_ in initial), rows.shape[1])])
    sample_mean = rows.mean(axis=0, dtype=np.float64)
    return [np.array([[moments.n_rows, moments.weight]]), np.array([moments.mean, moments.variance**0.5, sample_mean])]


def _packed(state: State, finished: bool) -> dict[str, Any]:
    packed: dict[str, Any] = vars(state).copy()
    packed["notes"] = copy.deepcopy(packed.pop("variables"))
    for name in ("totals", "hard_totals"):
        packed[name] = asdict(packed[name]) if finished and packed[name] is not None else None
    # By column, so that the path of the centres is one array and not hundreds.
    history = state.history
    packed["history"] = {key: np.array([entry[key] for entry in history]) for key in next(iter(history), ())}
    return packed


def _unpacked(packed: dict[str, Any]) -> State:
    totals = {name: packed[name] and Totals(**packed[name]) for name in ("totals", "hard_totals")}
    columns = {key: list(column) if column.ndim > 1 else column.tolist() for key, column in packed["history"].items()}
    history = [dict(zip(columns, entry, strict=True)) for entry in zip(*columns.values(), strict=True)]
    fields: dict[str, Any] = {**packed, **totals, "history": history}
    fields["variables"] = copy.deepcopy(fields.pop("notes"))
    return State(**fields)
