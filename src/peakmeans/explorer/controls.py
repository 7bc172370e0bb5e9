"""The left panel: which data, and how to fit it."""

from __future__ import annotations

import csv
from functools import partial
from typing import Any

from bokeh.events import ValueSubmit
from bokeh.models import Checkbox, Dropdown, NumericInput, RadioButtonGroup, Select, Spinner, TextInput, Toggle

import peakmeans as pm
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.examples import EXAMPLES
from peakmeans.explorer.runs import BY_HAND
from peakmeans.explorer.widgets import button, column, heading, make, on_change, row

START_NAMES = {"auto": "Automatic", "inofrep": "InoFrep", "elagha": "ElAgha", "al-daoud": "Al-Daoud"}
START_NAMES |= {"random": "Random", BY_HAND: "By hand"}
#: Cosine is left out: its centres are unit vectors, which have no place among the rows.
METRICS = ["euclidean", "standardized", "mahalanobis"]


class DataControls:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        examples = make(Dropdown, "examples", label="Examples", menu=list(EXAMPLES))
        examples.on_click(lambda event: bench.open_example(event.item))
        self._path = make(TextInput, "path", placeholder="File, folder, glob or URL")
        self._path.on_event(ValueSubmit, self._open)
        self._texts = {
            "columns": make(TextInput, "columns", title="Feature columns", placeholder="a, b, c (default: numbers)"),
            "classes": make(TextInput, "classes", title="Class column"),
            "weights": make(TextInput, "weights", title="Weights"),
            "variable": make(TextInput, "variable", title="Variable"),
            "feature_dim": make(TextInput, "feature-dim", title="Feature axis"),
        }
        self._nodata = make(NumericInput, "nodata", title="No-data value", mode="float")
        columns, *texts = self._texts.values()
        options = column(columns, row(*texts[:2]), row(*texts[2:]), self._nodata, visible=False)
        more = make(Toggle, "options", label="Options")
        on_change(more, "active", partial(setattr, options, "visible"))
        self._suggested = bench.subject.file_name
        self._target = target = make(TextInput, "data-name", value=self._suggested)
        self._save = button("Save data", lambda: bench.save_data(target.value.strip()), width=84)
        self.layout = column(
            heading("Data"),
            row(button("New drawing", bench.clear), examples),
            self._path,
            options,
            row(button("Open", self._open), more),
            row(target, self._save),
        )

    def refresh(self) -> None:
        self._save.disabled = self.bench.subject.table is None
        if self._suggested != self.bench.subject.file_name:
            self._suggested = self._target.value = self.bench.subject.file_name

    def _open(self) -> None:
        if not (path := self._path.value.strip()):
            self.bench.say("Type the path or URL of a Zarr store, or of Parquet, CSV or NumPy files.", True)
            return
        options: dict[str, Any] = {name: box.value.strip() or None for name, box in self._texts.items()}
        if options["columns"]:
            [options["columns"]] = csv.reader([options["columns"]], skipinitialspace=True)
        classes = options.pop("classes")
        self.bench.open(path, options | {"nodata": self._nodata.value}, classes)


class FitControls:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        starts = [(name, START_NAMES.get(name, name)) for name in (*pm.init.STARTS, BY_HAND)]
        self._method = make(RadioButtonGroup, "method", labels=["K-means", "Fuzzy c-means"], active=0)
        self._textbook = make(Checkbox, "textbook", label="Textbook loop: a pass per iteration")
        self._values = {
            "k": make(Spinner, "k", title="Clusters, k", low=1, step=1, mode="int"),
            "m": make(TextInput, "m", title="Fuzziness, m"),
            "start": make(Select, "start", title="Start", options=starts),
            "seed": make(Spinner, "seed", title="Seed", low=0, step=1, mode="int", width=76),
            "metric": make(Select, "metric", title="Distance", options=[(name, name.title()) for name in METRICS]),
        }
        self._refreshing = False
        for name, widget in self._values.items():
            on_change(widget, "value", partial(self._set, name))
        on_change(self._method, "active", lambda active: self._set("fuzzy", bool(active)))
        on_change(self._textbook, "active", partial(self._set, "textbook"))
        k, m, start, seed, metric = self._values.values()
        self.layout = column(heading("Method"), self._method, row(k, m), row(start, seed), metric, self._textbook)

    def refresh(self) -> None:
        settings, self._refreshing = self.bench.settings, True
        by_hand = settings.start == BY_HAND
        for name, widget in self._values.items():
            widget.value = len(settings.placed) or None if name == "k" and by_hand else getattr(settings, name)
        self._method.active, self._textbook.active = int(settings.fuzzy), settings.textbook
        self._values["k"].disabled, self._values["m"].disabled = by_hand, not settings.fuzzy
        self._refreshing = False

    def _set(self, name: str, value: Any) -> None:
        # A fit without a seed could not be repeated.
        if not self._refreshing:
            self.bench.configure(**{name: (value or 0) if name == "seed" else value})
