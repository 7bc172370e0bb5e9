"""The right panel: the run's figures and clusters, the earlier runs, and the means to keep or repeat one."""

from bokeh.events import ValueSubmit
from bokeh.models import CustomJS, RadioButtonGroup, TextInput

from peakmeans.explorer import recipe
from peakmeans.explorer.bench import Bench
from peakmeans.explorer.colors import cluster_palette
from peakmeans.explorer.run_table import RunTable
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.widgets import Bindings, button, column, heading, html, keyed, make, on_change, row, tag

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
LANGUAGES = {"Python": recipe.python, "Command": recipe.command}


class Results:
    def __init__(self, bench: Bench) -> None:
        self.bench, self._bound, self._table = bench, Bindings(), RunTable(bench)
        self._figures, self._description, self._code = html("statistics"), html("description"), html("code")
        names, bind = list(LANGUAGES), self._bound.add
        language = make(RadioButtonGroup, "language", labels=names)
        bind(language, "active", lambda: names.index(bench.view.language), lambda i: bench.look(language=names[i]))
        self._copy = button("Copy", lambda: bench.say("Copied."), width=96)
        self._copy.js_on_click(CustomJS(code="navigator.clipboard.writeText(cb_obj.origin.tags[0])"))
        target = make(TextInput, "model-name")
        bind(target, "value", lambda: bench.view.model_name, bench.name_model)
        on_change(target, "value_input", lambda _: bench.withdraw_offer())
        target.on_event(ValueSubmit, lambda _: bench.save_model())
        self._save = button("Save model", bench.save_model, width=96)
        self.layout = column(
            heading("Statistics"),
            self._figures,
            heading("Runs on this data"),
            self._table.layout,
            heading("Clusters"),
            self._description,
            heading("Repeat or keep the run"),
            row(language, self._copy),
            self._code,
            row(target, self._save),
            name="results",
        )

    def refresh(self) -> None:
        bench, run = self.bench, self.bench.run
        self._table.refresh()
        code = "" if run is None else LANGUAGES[bench.view.language](bench.subject, run)
        self._code.text, self._copy.tags = tag("pre", code), [code]
        self._copy.disabled = self._save.disabled = run is None
        self._figures.text, self._description.text = _statistics(bench), _description(run, bench.at)
        self._bound.refresh()


def _description(run: FitRecord | None, at: int) -> str:
    if run is None or run.description is None or at < run.last:
        return f"<section>{tag('p', 'What sets each cluster apart shows at the end of a run.', 'muted')}</section>"
    pairs = zip(cluster_palette(run.model.n_clusters), run.description.lines, strict=True)
    lines = [f"<p>{keyed('●', color, line)}</p>" for color, line in pairs]
    # A run that was stopped for stepping needs no advice on converging.
    notes = [tag("p", note, "muted") for note in (*run.description.notes, *([] if run.paused else run.model.hints_))]
    return f"<section>{''.join(lines + notes)}</section>"


def _statistics(bench: Bench) -> str:
    run = bench.run
    figures, indices = dict.fromkeys(("Objective", "Iterations", "Passes", "Error index"), "–"), {}
    note = "Run, or step, to see the figures."
    if run is not None:
        model, frame, last = run.model, run.frames[bench.at], bench.at == run.last
        figures["Iterations"] = str(frame.iteration)
        if frame.objective is not None:
            figures["Objective"] = f"{frame.objective:,.7g}"
        note = "The other figures come with the last iteration."
        if last:
            figures["Passes"] = str(model.n_passes_)
            if run.scores is not None and run.scores.error_index is not None:
                figures["Error index"] = f"{run.scores.error_index:.1%}"
            validity = {} if run.scores is None else run.scores.validity
            indices = {label: _brief(validity[name]) for name, label in INDICES.items() if name in validity}
            note = "Converged" if model.converged_ else "Not yet converged"
            note += "".join(f", {name} = {value:g}" for name, value in model.model_.scalars.items()) + "."
    return (
        f'<div style="min-height: 160px"><div class="figures">{_pairs(figures)}</div>'
        f'<div class="indices">{_pairs(indices)}</div>{tag("p", note, "muted")}</div>'
    )


def _brief(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"


def _pairs(values: dict[str, str]) -> str:
    return "".join(
        f"<div>{tag('span', label)}{tag('b', value, label.lower().replace(' ', '-'))}</div>"
        for label, value in values.items()
    )
