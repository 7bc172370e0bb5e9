"""The workbench's state, and what a user can do to it. Every tab shows this one state, so reloading loses nothing.

Only one thread changes it or draws from it, so it needs no lock.
"""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import peakmeans as pm
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError, OutputExistsError
from peakmeans.explorer import runs
from peakmeans.explorer.drawing import MAX_POINTS, Drawing
from peakmeans.explorer.examples import example
from peakmeans.explorer.inputs import stored_name
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.settings import BY_HAND, RunSettings
from peakmeans.explorer.subject import Subject, blank_sheet, opened
from peakmeans.explorer.view import MOVE, STARTS, View
from peakmeans.explorer.worker import Schedule, Worker, explain
from peakmeans.outputs.staging import check_target

UNDO_DEPTH = 100
#: Stepping on large data fits this many iterations ahead, and twice as many whenever they run out.
FIRST_STEPS = 4
READING = "Reading"


class Message(NamedTuple):
    text: str = ""
    is_error: bool = False
    #: What to do if the user agrees to replace a file.
    replace: Callable[[], None] | None = None


class Bench:
    def __init__(self, schedule: Schedule) -> None:
        self.subject = blank_sheet()
        #: Each with whether the next one was an edit of it.
        self.earlier: deque[tuple[Subject, bool]] = deque(maxlen=UNDO_DEPTH)
        #: The text in the boxes that say what to open.
        self.form = self.subject.input.texts
        self.settings, self.view, self.message = RunSettings(), View(), Message()
        #: The run on show and the number of its frame, or else the centres from which the next run will start.
        self.run: FitRecord | None = None
        self.at = 0
        self.start: NDArray | None = None
        self.listeners: set[Callable[[], None]] = set()
        self.worker = Worker(schedule, self._changed, partial(self.say, is_error=True))

    @property
    def is_reading(self) -> bool:
        return self.worker.task is not None and self.worker.task.title == READING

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

    def look(self, **changes: Any) -> None:
        self.view = replace(self.view, **changes)
        self._changed()

    def type(self, box: str, text: str) -> None:
        """Fill in a box of the form. The options of the data that is open do not pass to another path."""
        own = self.subject.input.texts
        if box == "path" and self.form["path"].strip() == own["path"] != text.strip():
            self.form = {name: "" if typed == own[name] else typed for name, typed in self.form.items()}
        self.form = self.form | {box: text}
        if box == "prepare" and self.subject.data is not None and self.form["path"].strip() == own["path"]:
            self.open_form()
        self._changed()

    def open_form(self) -> None:
        subject, form = self.subject, self.form
        self._work(READING, lambda: subject.followed_by(subject.input.edited(form)), self._replace)

    def open(self, source: Any) -> None:
        self._work(READING, partial(opened, source), self._replace)

    def open_example(self, name: str) -> None:
        self._work(READING, partial(example, name), self._replace)

    def clear(self) -> None:
        self._replace(blank_sheet())

    def draw(self, drawing: Drawing) -> None:
        if self.subject.drawing is None or len(drawing.points) != len(self.subject.drawing.points):
            self.earlier.append((self.subject, True))
            self._show_subject(self.subject.edited(drawing), is_edit=True)
        if len(drawing.points) == MAX_POINTS:
            self.say(f"A drawing holds at most {MAX_POINTS:,} points. Erase some to go on.")

    def undo(self) -> None:
        if self.earlier:
            subject, is_edit = self.earlier.pop()
            if is_edit:
                subject.file_name = self.subject.file_name
            self._show_subject(subject, is_edit)

    def configure(self, **changes: Any) -> None:
        if (settings := replace(self.settings, **changes)) != self.settings:
            self._adopt(settings)
            self._show_start()

    def place(self, centers: NDArray) -> None:
        self.configure(start=BY_HAND, placed=tuple(map(tuple, centers.tolist())))

    def fit(self) -> None:
        self._fit(None, -1)

    def step(self) -> None:
        """Show the next iteration of the textbook loop; after the last, its start again."""
        run = self.run
        if run is not None and self.at < run.last:
            self.show(run, self.at + 1)
        elif run is not None and run.paused:
            self._fit(2 * run.arguments["max_iter"], self.at + 1)
        elif run is not None and run.settings.textbook:
            self.show(run, 0)
        else:
            # A start that is on show already is not a step.
            at = int(run is None and self.start is not None)
            self.settings = replace(self.settings, textbook=True)
            if earlier := next((each for each in self.subject.runs if each.settings == self.settings), None):
                self.show(earlier, at)
            else:
                self._fit(None if self.subject.is_small else FIRST_STEPS, at)

    def cancel(self) -> None:
        if self.worker.task is not None:
            self.worker.cancel()
            self.say("Cancelled.")

    def show(self, run: FitRecord, at: int = -1) -> None:
        if run is not self.run:
            self.worker.drop_aside()
        self._adopt(run.settings)
        self.run, self.start = run, run.frames[0].centers
        self.at = run.last if at < 0 else min(at, run.last)
        self._complete(run)
        self.say(run.warning, is_error=bool(run.warning))

    def name_data(self, name: str) -> None:
        self.subject.file_name = name
        self.withdraw_offer()

    def name_model(self, name: str) -> None:
        self.look(model_name=name)
        self.withdraw_offer()

    def withdraw_offer(self) -> None:
        """The offer to replace a file holds only while its name is in the box."""
        self.message = self.message if self.message.replace is None else Message()
        self._changed()

    def save_data(self) -> None:
        subject, path = self.subject, self.subject.file_name.strip()

        def write(overwrite: bool) -> None:
            subject.save(path, overwrite)
            # What was saved there before can no longer be repeated from that file.
            for other, _ in self.earlier:
                if other.path == stored_name(path):
                    other.forget_file()
            subject.path = stored_name(path)

        self._save(path, "drawing", write)

    def save_model(self) -> None:
        run, data, path = self.run, self.subject.data, self.view.model_name.strip()

        def write(overwrite: bool) -> None:
            if run is None or data is None:
                raise InputError("There is no model yet. Press Run first.")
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
        subject, settings = self.subject, self.settings

        def keep(run: FitRecord) -> None:
            # The same settings give the same run, so it takes the place of the earlier one.
            same = (number for number, old in enumerate(subject.runs) if old.settings == settings)
            number = next(same, len(subject.runs))
            subject.runs[number : number + 1] = [run]
            if self.settings == settings:
                self.show(run, at)
            elif self.run is None:
                self._show_start("The run with the earlier settings is in the table.")

        if subject.data is None:
            self.say("There is no data yet. Spray some points, or open a file or an example.", True)
        elif not self.is_reading:
            self._work(
                "Fitting", lambda: runs.fit(subject.unchanged_data(), settings, subject.preparation, max_iter), keep
            )

    def _complete(self, run: FitRecord) -> None:
        """Work out what the run on show still lacks, one thing after another."""
        subject, at = self.subject, self.at

        def find(title: str, work: Callable[[Dataset], Any], keep: Callable[[Any], None]) -> None:
            def then(result: Any) -> None:
                keep(result)
                self._complete(run)

            self.worker.start_aside(title, lambda: work(subject.unchanged_data()), then)

        if subject.is_small and run.needs_replay(at):
            find("Stepping", lambda data: runs.replay(data, run, at), lambda model: run.replayed.update({at: model}))
        elif not subject.is_small and at < run.last:
            return
        elif subject.is_raster and run.label_map is None:
            find("Mapping", lambda data: runs.label_map(data, run), partial(setattr, run, "label_map"))
        elif run.scores is None:
            find("Scoring", lambda data: runs.score(data, subject.class_column, run), partial(setattr, run, "scores"))
        elif run.description is None:
            find("Describing", run.model.describe, partial(setattr, run, "description"))

    def _work(self, title: str, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        self.worker.start(title, work, then)
        self.say()

    def _adopt(self, settings: RunSettings) -> None:
        if settings.start != self.settings.start:
            # The tool that came with a start by hand leaves with it.
            if self.settings.start == BY_HAND and self.view.tool == STARTS:
                self.view = replace(self.view, tool=MOVE)
            self.view = self.view.for_start(settings.start, self.subject)
        self.settings = settings

    def _replace(self, subject: Subject) -> None:
        self.earlier.append((self.subject, False))
        self._show_subject(subject, is_edit=False)
        if subject.is_small:
            self.worker.when_idle(_load_kernels)

    def _show_subject(self, subject: Subject, is_edit: bool) -> None:
        task = self.worker.task
        self.worker.cancel()
        # An edit leaves alone what the user is typing.
        if not is_edit or self.form == self.subject.input.texts:
            self.form = subject.input.texts
        if not is_edit:
            typed = {name: text for name, text in self.settings.typed.items() if name != "missing"}
            self.settings = replace(self.settings, placed=(), textbook=subject.is_small, typed=typed)
            self.view = self.view.of(subject).for_start(self.settings.start, subject)
        self.subject = subject
        self._show_start("" if task is None or task.is_aside else f"{task.title} was cancelled.")

    def _show_start(self, news: str = "") -> None:
        settings, subject = self.settings, self.subject
        self.run, self.start = None, None
        self.worker.drop_aside()
        if settings.start == BY_HAND:
            self.start = np.reshape(settings.placed, (-1, len(subject.names)))
        try:
            if settings.start != BY_HAND or settings.placed:
                settings.check()
        except InputError as error:
            self.say(explain(error), True)
            return
        # A start costs passes, so on large data it shows only with its run. With gaps, it depends on the method too.
        is_known = settings.start not in ("auto", BY_HAND) and subject.is_small and not subject.has_gaps
        if is_known and subject.data is not None:
            self.worker.start_aside("Starting", partial(_start_of, subject, settings), partial(setattr, self, "start"))
        self.say(news)

    def _changed(self) -> None:
        for listener in self.listeners:
            listener()


def _start_of(subject: Subject, settings: RunSettings) -> NDArray:
    preparation = subject.preparation
    given = settings.arguments(preparation)
    arguments = {name: given[name] for name in ("init", "random_state", "metric", "prepare") if name in given}
    centers = pm.initial_centers(subject.unchanged_data(), settings.n_clusters, **arguments)
    return centers if preparation is None else preparation.apply(centers)


@cache
def _load_kernels() -> None:
    """Once, while the user looks or draws, so that the first stroke and the first step need not wait for them."""
    subject = example("Mouse")
    data = subject.unchanged_data()
    run = runs.fit(data, RunSettings(start="inofrep"))
    runs.assign(run.model_at(0), subject.shown)
    runs.score(data, subject.class_column, run)
