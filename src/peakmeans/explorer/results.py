"""The right panel: the run's figures, the earlier runs, and the means to keep or repeat one."""

from __future__ import annotations

from typing import Any

from bokeh.models import (
    ColumnDataSource,
    CustomJS,
    DataTable,
    RadioButtonGroup,
    ScientificFormatter,
    StringFormatter,
    TableColumn,
    TextInput,
)

from peakmeans.explorer import recipe
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.controls import START_NAMES
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.widgets import button, column, heading, html, make, on_change, row, tag

#: The arrow points to the better values.
INDICES = {
    "silhouette": "Silhouette (est.) ↑",
    "calinski_harabasz": "Calinski-Harabasz ↑",
    "davies_bouldin": "Davies-Bouldin ↓",
    "xie_beni": "Xie-Beni ↓",
    "kwon": "Kwon ↓",
    "pbmf": "PBMF ↑",
    "partition_entropy": "Partition entropy ↓",
    "partition_coefficient": "Partition coeff. ↑",
    "modified_partition_coefficient": "Modified coeff. ↑",
}
WIDTHS = {"Method": 62, "k": 26, "Start": 74, "Iter.": 32, "Passes": 50, "Objective": 74, "Error": 48}


class Results:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._refreshing = bench, False
        self._figures, self._code = html("statistics"), html("code")
        self._runs = ColumnDataSource({name: [] for name in WIDTHS})
        columns = [
            TableColumn(field=name, title=name, width=width, formatter=_formatter(name))
            for name, width in WIDTHS.items()
        ]
        table = make(DataTable, "runs", source=self._runs, columns=columns, index_position=None, height=190)
        table.update(row_height=23, reorderable=False)
        # Bokeh draws a table again only when the number of its rows changes.
        self._runs.js_on_change("data", CustomJS(args={"view": table.view}, code="view.change.emit()"))
        on_change(self._runs.selected, "indices", self._choose)
        self._language = make(RadioButtonGroup, "language", labels=["Python", "Command"], active=0)
        on_change(self._language, "active", lambda _: self.refresh())
        self._copy = button("Copy", lambda: bench.say("Copied."), width=92)
        self._copy.js_on_click(CustomJS(code="navigator.clipboard.writeText(cb_obj.origin.tags[0])"))
        target = make(TextInput, "model-name", value="model.pkm")
        self._save = button("Save model", lambda: bench.save_model(target.value.strip()), width=92)
        self.layout = column(
            heading("Statistics"),
            self._figures,
            heading("Runs on this data"),
            table,
            heading("Repeat or keep the run"),
            row(self._language, self._copy),
            self._code,
            row(target, self._save),
            name="results",
        )

    def refresh(self) -> None:
        bench, run, self._refreshing = self.bench, self.bench.run, True
        rows = [_summary(each) for each in bench.subject.runs]
        data = {name: [summary[i] for summary in rows] for i, name in enumerate(WIDTHS)}
        if data != self._runs.data:
            self._runs.data = data
        self._runs.selected.indices = [number for number, each in enumerate(bench.subject.runs) if each is run]
        write = (recipe.python, recipe.command)[self._language.active]
        code = "" if run is None else write(bench.subject, run)
        self._code.text, self._copy.tags = tag("pre", code), [code]
        self._copy.disabled = self._save.disabled = run is None
        self._figures.text = _statistics(bench)
        self._refreshing = False

    def _choose(self, indices: list[int]) -> None:
        if not self._refreshing and indices and indices[0] < len(self.bench.subject.runs):
            self.bench.show(self.bench.subject.runs[indices[0]])


def _formatter(name: str) -> Any:
    if name == "Objective":
        return ScientificFormatter(precision=4, power_limit_high=4, text_align="right")
    return StringFormatter(text_align="left" if name in ("Method", "Start") else "right")


def _summary(run: FitRecord) -> tuple[Any, ...]:
    settings, model = run.settings, run.model
    method = f"FCM {model.m_:g}" if settings.fuzzy else "K-means"
    start = START_NAMES.get(settings.start, settings.start) + (f" #{settings.seed}" if settings.seed else "")
    iterations = f"{model.n_iter_}+" if run.paused else model.n_iter_
    return method, model.n_clusters, start, iterations, model.n_passes_, run.frames[-1].objective, _error(run)


def _error(run: FitRecord) -> str:
    return "–" if run.scores is None or run.scores.error_index is None else f"{run.scores.error_index:.1%}"


def _statistics(bench: Bench) -> str:
    run = bench.run
    figures, indices = dict.fromkeys(("Objective", "Iterations", "Passes", "Error index"), "–"), {}
    note = "Run, or step, to see the figures."
    if run is not None:
        model, frame, last = run.model, run.frames[bench.at], bench.at == len(run.frames) - 1
        figures["Iterations"] = str(frame.iteration)
        if frame.objective is not None:
            figures["Objective"] = f"{frame.objective:,.7g}"
        note = "The other figures come with the last iteration."
        if last:
            figures["Passes"], figures["Error index"] = str(model.n_passes_), _error(run)
            validity = {} if run.scores is None else run.scores.validity
            indices = {label: _brief(validity[name]) for name, label in INDICES.items() if name in validity}
            note = "Converged" if model.converged_ else "Not yet converged"
            note += f", with m = {model.m_:g}." if run.settings.fuzzy else "."
    return (
        f'<div style="height: 160px"><div class="figures">{_pairs(figures)}</div>'
        f'<div class="indices">{_pairs(indices)}</div>{tag("p", note, "muted")}</div>'
    )


def _brief(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def _pairs(values: dict[str, str]) -> str:
    return "".join(
        f"<div>{tag('span', label)}{tag('b', value, label.lower().replace(' ', '-'))}</div>"
        for label, value in values.items()
    )
