"""The workbench's state, and what a user can do to it. Every tab shows this one state, so reloading loses nothing.

Only the server's thread changes it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import peakmeans as pm
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.explorer.drawing import MAX_POINTS, Drawing
from peakmeans.explorer.examples import example
from peakmeans.explorer.runs import BY_HAND, FitRecord, RunSettings, fit, score
from peakmeans.explorer.subject import Subject, drawn, opened, stored_name
from peakmeans.explorer.worker import Worker, explain
from peakmeans.outputs.staging import check_target

UNDO_DEPTH = 100
#: Stepping on large data fits this many iterations ahead, and twice as many whenever they run out.
FIRST_STEPS = 4


class Message(NamedTuple):
    text: str = ""
    is_error: bool = False
    #: What to do if the user agrees to replace a file.
    replace: Callable[[], None] | None = None


class Bench:
    def __init__(self) -> None:
        self.subject = drawn(Drawing())
        #: Each with whether the next one was an edit of it.
        self.earlier: deque[tuple[Subject, bool]] = deque(maxlen=UNDO_DEPTH)
        #: Counts the times that other data came, as opposed to an edit of the present data.
        self.openings = 0
        self.settings, self.message = RunSettings(), Message()
        #: The run on show and the number of its frame, or else the centres from which the next run will start.
        self.run: FitRecord | None = None
        self.at = 0
        self.start: NDArray | None = None
        self.listeners: set[Callable[[], None]] = set()
        self.worker = Worker(self._changed, partial(self.say, is_error=True))

    def begin(self, data: Any) -> None:
        if data is None:
            self.worker.when_idle(_load_kernels)
            # A large store is the likeliest thing to be opened next, and these would add a second to its picture.
            for module in ("zarr", "distributed"):
                self.worker.when_idle(partial(import_module, module))
        else:
            self.open(data)

    def close(self) -> None:
        self.listeners.clear()
        self.worker.close()

    def say(self, text: str = "", is_error: bool = False) -> None:
        self.message = Message(text, is_error)
        self._changed()

    def open(self, source: Any, options: dict[str, Any] | None = None, class_column: str | None = None) -> None:
        self._work("Reading", partial(opened, source, options, class_column), self._replace)

    def open_example(self, name: str) -> None:
        self._work("Reading", partial(example, name), self._replace)

    def clear(self) -> None:
        self._replace(drawn(Drawing()))

    def draw(self, drawing: Drawing) -> None:
        if self.subject.drawing is None or len(drawing.points) != len(self.subject.drawing.points):
            self.earlier.append((self.subject, True))
            self._show_subject(drawn(drawing))
        if len(drawing.points) == MAX_POINTS:
            self.say(f"A drawing holds at most {MAX_POINTS:,} points. Erase some to go on.")

    def undo(self) -> None:
        if self.earlier:
            subject, was_edited = self.earlier.pop()
            if not was_edited:
                self._reset_for(subject)
            self._show_subject(subject)

    def configure(self, **changes: Any) -> None:
        if (settings := replace(self.settings, **changes)) != self.settings:
            self.settings = settings
            self._show_start()

    def place(self, centers: NDArray) -> None:
        self.configure(start=BY_HAND, placed=tuple(map(tuple, centers.tolist())))

    def fit(self) -> None:
        self._fit(None, -1)

    def step(self) -> None:
        """Show the next iteration of the textbook loop; after the last, its start again."""
        run = self.run
        if run is not None and self.at + 1 < len(run.frames):
            self.show(run, self.at + 1)
        elif run is not None and run.paused:
            self._fit(2 * run.arguments["max_iter"], self.at + 1)
        elif run is not None and run.settings.textbook:
            self.show(run, 0)
        else:
            # A start that is on show already is not a step.
            at = int(run is None and self.start is not None)
            self.settings = replace(self.settings, textbook=True)
            self._fit(None if self.subject.is_small else FIRST_STEPS, at)

    def cancel(self) -> None:
        if self.worker.task is not None:
            self.worker.cancel()
            self.say("Cancelled.")

    def show(self, run: FitRecord, at: int = -1) -> None:
        if run is not self.run:
            self.worker.drop_aside()
        self.run, self.settings, self.start = run, run.settings, run.frames[0].centers
        self.at = len(run.frames) - 1 if at < 0 else min(at, len(run.frames) - 1)
        if run.scores is None and (self.subject.is_small or self.at == len(run.frames) - 1):
            self.worker.start_aside(
                "Scoring",
                partial(score, self.subject.data, self.subject.class_column, run),
                partial(setattr, run, "scores"),
            )
        self.say(run.warning, is_error=bool(run.warning))

    def save_data(self, path: str) -> None:
        subject = self.subject

        def write(overwrite: bool) -> None:
            subject.save(path, overwrite)
            # What was saved there before can no longer be repeated from that file.
            for other, _ in self.earlier:
                if other.path == stored_name(path):
                    other.forget_file()
            subject.path = stored_name(path)

        self._save(path, "drawing", write)

    def save_model(self, path: str) -> None:
        run, data = self.run, self.subject.data
        assert run is not None and data is not None

        def write(overwrite: bool) -> None:
            check_target(path, overwrite=overwrite, inputs=data.source.locations)
            run.model.save(path, overwrite=overwrite)

        self._save(path, "model", write)

    def _save(self, path: str, kind: str, write: Callable[[bool], None], overwrite: bool = False) -> None:
        try:
            if not path:
                raise InputError("Type a name for the file.")
            try:
                write(overwrite)
                self.message = Message(f"Saved {stored_name(path)}.")
            except OutputExistsError:
                # Offer to replace only what can be replaced.
                check_target(path, kind, overwrite=True)
                if overwrite:
                    raise
                replace_it = partial(self._save, path, kind, write, True)
                self.message = Message(f"{stored_name(path)} exists.", False, replace_it)
        except Exception as error:
            self.message = Message(explain(error), True)
        self._changed()

    def _fit(self, max_iter: int | None, at: int) -> None:
        subject = self.subject

        def keep(run: FitRecord) -> None:
            # The same settings give the same run, so it takes the place of the earlier one.
            same = (number for number, old in enumerate(subject.runs) if old.settings == run.settings)
            number = next(same, len(subject.runs))
            subject.runs[number : number + 1] = [run]
            self.show(run, at)

        if subject.data is None:
            self.say("There is no data yet. Spray some points, or open a file or an example.", True)
        else:
            self._work("Fitting", partial(fit, subject.data, self.settings, max_iter), keep)

    def _work(self, title: str, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self.worker.start(title, work, then)
        self.say()

    def _replace(self, subject: Subject) -> None:
        self.earlier.append((self.subject, False))
        self._reset_for(subject)
        self._show_subject(subject)
        if subject.is_small:
            self.worker.when_idle(_load_kernels)

    def _reset_for(self, subject: Subject) -> None:
        self.openings += 1
        self.settings = replace(self.settings, placed=(), textbook=subject.is_small)

    def _show_subject(self, subject: Subject) -> None:
        self.worker.cancel()
        self.subject = subject
        self._show_start()

    def _show_start(self) -> None:
        """A start costs passes, so on large data it shows only with its run."""
        settings, subject = self.settings, self.subject
        self.run, self.start = None, None
        self.worker.drop_aside()
        if settings.start == BY_HAND:
            self.start = np.reshape(settings.placed, (-1, len(subject.names)))
        elif subject.data is not None and subject.is_small and settings.start != "auto":
            choose = partial(_start_of, subject, settings)
            self.worker.start_aside("Starting", choose, partial(setattr, self, "start"))
        self.say()

    def _changed(self) -> None:
        for listener in self.listeners:
            listener()


def _start_of(subject: Subject, settings: RunSettings) -> NDArray:
    k = settings.arguments()["n_clusters"]
    return pm.initial_centers(subject.data, k, settings.start, settings.seed, metric=settings.metric)


@cache
def _load_kernels() -> None:
    """Once, while the user looks or draws, so that the first stroke and the first step need not wait for them."""
    subject = drawn(Drawing(np.random.default_rng(0).random((50, 2)), np.arange(50) % 2))
    for fuzzy in (False, True):
        run = fit(subject.data, RunSettings(fuzzy=fuzzy, start="inofrep"))
        run.assign(subject.shown, 0)
        score(subject.data, subject.class_column, run)
