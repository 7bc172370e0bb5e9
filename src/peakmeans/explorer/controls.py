"""The left panel: which data, and how to fit it."""

from functools import partial
from typing import Any

from bokeh.events import ValueSubmit
from bokeh.models import Checkbox, Dropdown, Select, TextInput, Toggle

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.examples import EXAMPLES
from peakmeans.explorer.inputs import OPTIONS, in_words
from peakmeans.explorer.settings import BY_HAND, METRICS, PARAMETERS, start_name
from peakmeans.explorer.widgets import Bindings, button, column, heading, html, make, on_change, pairs, row, tag
from peakmeans.methods.elliptical.mixture import COVARIANCE_TYPES

#: The parameters that are chosen from a list.
CHOICES = {"covariance_type": COVARIANCE_TYPES, "missing": ("auto", "skip", "partial")}


class DataControls:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._bound = bench, Bindings()
        bind = self._bound.add
        examples = make(Dropdown, "examples", label="Examples", menu=list(EXAMPLES))
        examples.on_click(lambda event: bench.open_example(event.item))
        path = self._box("path", placeholder="File, folder, glob or URL")
        self._options = pairs(*(self._box(name, title=title) for name, title in OPTIONS.items()))
        self._in_force = html("in-force")
        more = make(Toggle, "options", label="Options")
        bind(more, "active", lambda: bench.view.shows_options, lambda active: bench.look(shows_options=active))
        prepare = make(Checkbox, "prepare", label="Prepare the columns")
        bind(prepare, "active", lambda: bool(bench.form["prepare"]), lambda on: bench.type("prepare", "auto" * on))
        target = make(TextInput, "data-name")
        bind(target, "value", lambda: bench.subject.file_name, bench.name_data)
        on_change(target, "value_input", lambda _: bench.withdraw_offer())
        target.on_event(ValueSubmit, lambda _: bench.save_data())
        self._save = button("Save data", bench.save_data, width=84)
        self.layout = column(
            heading("Data"),
            row(button("New drawing", bench.clear), examples),
            path,
            self._options,
            self._in_force,
            row(button("Open", bench.open_form), more),
            prepare,
            row(target, self._save),
        )

    def refresh(self) -> None:
        bench, in_force = self.bench, in_words(self.bench.form)
        self._save.disabled = bench.subject.table is None
        self._options.visible = bench.view.shows_options
        self._in_force.update(text=tag("p", in_force), visible=bool(in_force) and not bench.view.shows_options)
        self._bound.refresh()

    def _box(self, name: str, **properties: Any) -> TextInput:
        box = make(TextInput, name.replace("_", "-"), **properties)
        self._bound.add(box, "value", lambda: self.bench.form[name], partial(self.bench.type, name))
        box.on_event(ValueSubmit, lambda _: self.bench.open_form())
        return box


class FitControls:
    """Numbers are typed into plain boxes: Bokeh's own for numbers drop or undo what they do not like, unseen."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self._bound = bench, Bindings()
        methods = [(name, estimator_class(name).method.model.title) for name in METHODS]
        starts = [(name, start_name(name)) for name in (*pm.init.STARTS, BY_HAND)]
        method = self._setting(Select, "method", options=methods)
        self._k = self._setting(TextInput, "k", title="Clusters, k")
        start = self._setting(Select, "start", title="Start", options=starts)
        seed = self._setting(TextInput, "seed", title="Seed", width=56)
        metric = self._setting(Select, "metric", title="Distance", options=[(name, name.title()) for name in METRICS])
        self._parameters = {name: self._parameter(name, title) for name, title in PARAMETERS.items()}
        textbook = make(Checkbox, "textbook", label="Textbook loop: a pass a step")
        self._bound.add(textbook, "active", lambda: bench.settings.textbook, lambda on: bench.configure(textbook=on))
        numbers = pairs(self._k, *self._parameters.values())
        self.layout = column(heading("Method"), method, numbers, row(start, seed), metric, textbook)

    def refresh(self) -> None:
        settings, preview = self.bench.settings, self.bench.subject.preview
        offered = set(settings.defaults)
        if preview is None or not (preview.n_incomplete or preview.n_skipped):
            offered.discard("missing")
        # Changes reach the browser one by one, and a box must have its value before the user can type in it.
        self._bound.refresh()
        for name, widget in self._parameters.items():
            widget.visible = name in offered
        self._k.disabled = settings.start == BY_HAND

    def _setting(self, kind: Any, name: str, **properties: Any) -> Any:
        def read() -> str:
            settings = self.bench.settings
            return str(len(settings.placed) if name == "k" and settings.start == BY_HAND else getattr(settings, name))

        def write(text: str) -> None:
            # As a number, it equals that of an earlier run.
            self.bench.configure(**{name: int(text) if text.isdecimal() and len(text) < 20 else text})

        widget = make(kind, name, **properties)
        self._bound.add(widget, "value", read, write)
        return widget

    def _parameter(self, name: str, title: str) -> Any:
        def read() -> str:
            settings = self.bench.settings
            return settings.typed.get(name) or str(settings.defaults.get(name, "")).removesuffix(".0")

        def write(text: str) -> None:
            self.bench.configure(typed={**self.bench.settings.typed, name: text})

        kind, options = (Select, {"options": list(CHOICES[name])}) if name in CHOICES else (TextInput, {})
        widget = make(kind, name.replace("_", "-"), title=title, **options)
        self._bound.add(widget, "value", read, write)
        return widget
