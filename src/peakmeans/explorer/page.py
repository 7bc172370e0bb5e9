"""One browser tab: its panels, kept in step with the bench."""

from asyncio import AbstractEventLoop
from importlib.resources import files

from bokeh.document import Document

from peakmeans.explorer.bench import Bench
from peakmeans.explorer.controls import DataControls, FitControls
from peakmeans.explorer.inputs import in_words
from peakmeans.explorer.results import Results
from peakmeans.explorer.stage import Stage
from peakmeans.explorer.subject import Subject
from peakmeans.explorer.widgets import button, column, html, row, tag

NOTICE = {
    "align-items": "center",
    "padding": "7px 10px",
    "border": "1px solid #0002",
    "border-radius": "6px",
    "box-shadow": "0 2px 8px #0002",
}


class Page:
    def __init__(self, bench: Bench, loop: AbstractEventLoop, document: Document) -> None:
        self.bench, self.document, self._loop, self._due = bench, document, loop, False
        self._header, self._message = html("header"), html("message")
        self._replace = button("Replace", self._agree, width=76, button_type="danger")
        self._close = button("Close", bench.say, width=60)
        self._notice = row(self._message, self._replace, self._close, name="notice")
        data, fit, stage, results = self._panels = DataControls(bench), FitControls(bench), Stage(bench), Results(bench)
        self._refresh()
        document.title = "peakmeans workbench"
        document.template = files(__package__).joinpath("page.html").read_text("utf-8")
        controls = column(data.layout, fit.layout, name="controls")
        for root in (self._header, controls, stage.layout, self._notice, results.layout):
            document.add_root(root)
        bench.listeners.add(self._changed)
        document.on_session_destroyed(lambda _: bench.listeners.discard(self._changed))

    def _changed(self) -> None:
        if not self._due:
            self._due = True
            self._loop.call_soon_threadsafe(self._request_refresh)

    def _request_refresh(self) -> None:
        # Bokeh destroys a closed tab's document on the event loop, and reports it later. Only there is this test safe.
        if self.document.session_context is not None:
            self.document.add_next_tick_callback(self._refresh)

    def _refresh(self) -> None:
        self._due = False
        for panel in self._panels:
            panel.refresh()
        subject, message = self.bench.subject, self.bench.message
        # News goes into the header. What needs reading or an answer floats over the picture.
        floats = message.is_error or message.replace is not None
        about = f'<p class="line name">{tag("b", subject.title)}</p>{tag("p", _size(subject), "line muted facts")}'
        self._header.text = about + tag("p", "" if floats else message.text, "line news")
        self._message.text = tag("p", message.text if floats else "", "error" if message.is_error else "")
        self._replace.visible = message.replace is not None
        self._close.label = "Close" if message.replace is None else "Keep"
        self._notice.styles = NOTICE | {"background": "#fdf0f0" if message.is_error else "#fff8e6"}
        self._notice.visible = floats

    def _agree(self) -> None:
        if self.bench.message.replace is not None:
            self.bench.message.replace()


def _size(subject: Subject) -> str:
    if (preview := subject.preview) is None:
        return ""
    parts = [f"{preview.n_rows:,} rows × {len(preview.names):,} features"]
    if preview.n_skipped:
        parts.append(f"{preview.n_skipped:,} rows skipped")
    if preview.n_incomplete:
        parts.append(f"{preview.n_incomplete:,} rows with gaps")
    if options := in_words(subject.input.texts):
        parts.append(options)
    if len(subject.shown) < preview.n_rows:
        parts.append(f"showing a sample of {len(subject.shown):,}; fits use all rows")
    if subject.is_unsaved:
        parts.append("not saved")
    return "".join(f" · {part}" for part in parts)
