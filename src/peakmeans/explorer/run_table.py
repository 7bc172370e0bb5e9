"""The table of the runs on the present data."""

import math
from typing import Any

from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    DataTable,
    HTMLTemplateFormatter,
    NumberFormatter,
    ScientificFormatter,
    StringFormatter,
    TableColumn,
)

from peakmeans.explorer.bench import Bench
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.settings import METRICS, start_name
from peakmeans.explorer.widgets import Bindings, make

WIDTHS = {"Method": 52, "k": 30, "Start": 48, "Metric": 40, "Iter.": 30, "Passes": 44, "Objective": 66, "Error": 42}


class RunTable:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._bound = bench, Bindings()
        self._source = ColumnDataSource({name: [] for name in (*WIDTHS, "more")})
        columns = [
            TableColumn(field=name, title=name, width=width, formatter=_formatter(name))
            for name, width in WIDTHS.items()
        ]
        self.layout = make(DataTable, "runs", source=self._source, columns=columns, index_position=None, height=144)
        self.layout.update(row_height=23, reorderable=False)
        # Bokeh draws a table again only when the number of its rows changes.
        self._source.js_on_change("data", CustomJS(args={"view": self.layout.view}, code="view.change.emit()"))
        self._bound.add(self._source.selected, "indices", self._chosen, self._choose)

    def refresh(self) -> None:
        rows = [_cells(run) for run in self.bench.subject.runs]
        data = {name: [cells[name] for cells in rows] for name in self._source.data}
        if data != self._source.data:
            self._source.data = data
        self._bound.refresh()

    def _chosen(self) -> list[int]:
        return [number for number, run in enumerate(self.bench.subject.runs) if run is self.bench.run]

    def _choose(self, indices: list[int]) -> None:
        if indices and indices[0] < len(self.bench.subject.runs):
            self.bench.show(self.bench.subject.runs[indices[0]])


def _formatter(name: str) -> Any:
    """Cells hold numbers wherever they can, so that they sort as numbers."""
    if name == "Objective":
        return ScientificFormatter(precision=3, power_limit_high=4, text_align="right")
    if name == "Error":
        return NumberFormatter(format="0.0%", nan_format="–", text_align="right")
    if name == "Iter.":
        return HTMLTemplateFormatter(template='<div style="text-align: right"><%- value %><%- more %></div>')
    return StringFormatter(text_align="right" if name in ("k", "Passes") else "left")


def _cells(run: FitRecord) -> dict[str, Any]:
    settings, model, scores = run.settings, run.model, run.scores
    changed = [run.arguments[name] for name in settings.defaults if name in run.arguments]
    return {
        "Method": " ".join([settings.method, *(str(value).removesuffix(".0") for value in changed)]),
        "k": model.n_clusters,
        "Start": start_name(settings.start) + (f" #{model.random_state}" if model.random_state else ""),
        "Metric": METRICS[settings.metric],
        "Iter.": model.n_iter_,
        "more": "+" * run.paused,
        "Passes": model.n_passes_,
        "Objective": run.frames[-1].objective,
        "Error": math.nan if scores is None or scores.error_index is None else scores.error_index,
    }
