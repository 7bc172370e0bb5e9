"""The middle of the page: the tools, the picture, and the controls that run or step."""

from __future__ import annotations

from typing import Any

import numpy as np
from bokeh.events import RangesUpdate
from bokeh.models import GridPlot, RadioButtonGroup, Select, Slider

from peakmeans.explorer.bench import Bench
from peakmeans.explorer.canvas import Canvas
from peakmeans.explorer.gestures import ERASE, MOVE, SPRAY, STARTS, TOOLS, Gestures
from peakmeans.explorer.plane import Plane, axes_of
from peakmeans.explorer.reasons import Reasons
from peakmeans.explorer.runs import BY_HAND
from peakmeans.explorer.widgets import button, column, html, make, on_change, row, tag

HINTS = {
    MOVE: "Drag to move the picture, and scroll to zoom.",
    SPRAY: "Drag to spray points. A stroke on empty space begins a new class; one on earlier points continues theirs.",
    ERASE: "Drag over points to erase them.",
    STARTS: "Click to place a start (◇), drag one to move it, or click one to remove it.",
}


class Stage:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.canvas = bench, Canvas()
        self._reasons = Reasons(self.canvas.figure)
        self._tools = make(RadioButtonGroup, "tools", labels=list(TOOLS), active=0, width=224)
        self._brush = make(Slider, "brush", start=8, end=80, value=32, show_value=False, title="Brush", width=64)
        self._undo = button("Undo", bench.undo, width=54)
        self._axes = [make(Select, name) for name in ("x-axis", "y-axis")]
        self._caption, self._progress = html("caption"), html("progress")
        self._run = button("Run", bench.fit, width=76, button_type="primary")
        self._step, self._cancel = button("Step", bench.step, width=64), button("Cancel", bench.cancel, width=70)
        self._frames = make(Slider, "frames", start=0, end=1, value=0, show_value=False)
        self._frames.margin, self._brush.margin = (0, 12), (0, 6)
        self._frames.tooltips = self._brush.tooltips = False
        plots = [(self._reasons.top, 0, 0), (self.canvas.figure, 1, 0), (self._reasons.side, 1, 1)]
        grid = GridPlot(children=plots, toolbar_location=None, sizing_mode="stretch_both")
        grid.update(rows=["auto", "minmax(0, 1fr)"], cols=["minmax(0, 1fr)", "auto"], styles={"min-height": "0"})
        fit_view = button("Fit view", self._frame, width=70)
        self.layout = column(
            row(self._tools, self._brush, self._undo, *self._axes),
            grid,
            self._caption,
            row(self._run, self._step, self._frames, self._progress, self._cancel, fit_view, height=36),
            name="stage",
            sizing_mode="stretch_both",
        )
        self._seen: dict[str, Any] = {}
        self._refreshing = False
        Gestures(self)
        for widget, name in ((self._tools, "active"), *((axis, "value") for axis in self._axes)):
            on_change(widget, name, lambda _: self.refresh())
        on_change(self._frames, "value", self._seek)
        for name in ("inner_width", "inner_height"):
            on_change(self.canvas.figure, name, self._resized)
        self.canvas.figure.on_event(RangesUpdate, self.refresh)

    @property
    def tool(self) -> str:
        return TOOLS[self._tools.active]

    @property
    def radius(self) -> float:
        return self._brush.value

    def refresh(self) -> None:
        if self._refreshing:
            return
        self._refreshing = True
        try:
            self._refresh_plane()
            self._refresh_picture()
            self._refresh_controls()
        finally:
            self._refreshing = False

    def _is_new(self, what: str, *state: Any) -> bool:
        """Whether `state` differs from that of the last call for `what`. It saves sending arrays again."""
        old, self._seen[what] = self._seen.get(what), state
        return old != state

    def _refresh_plane(self) -> None:
        bench, subject, start = self.bench, self.bench.subject, self.bench.settings.start
        axes = axes_of(subject)
        x, y = (min(int(select.value or 0), len(axes) - 1) for select in self._axes)
        if self._is_new("opening", bench.openings):
            x = len(subject.names) if len(axes) == len(subject.names) + 2 > 4 else 0
            y = x + 1
            self._tools.active = TOOLS.index(SPRAY if subject.data is None else MOVE)
        if self._is_new("start", start, bench.openings) and subject.preview is not None:
            # The reasons for these starts show only along features.
            if start == "inofrep" and (chosen := subject.preview.polygons.selected().feature) not in (x, y):
                x = chosen
            elif start == "elagha" and max(x, y) >= len(subject.names):
                x, y = 0, 1
            elif start == BY_HAND:
                self._tools.active = TOOLS.index(STARTS)
        for select, arrow, shown in zip(self._axes, "→↑", (x, y), strict=True):
            select.options = [(str(number), f"{arrow} {axis.label}") for number, axis in enumerate(axes)]
            select.value = str(shown)
        if self._is_new("plane", subject, x, y):
            self.plane = Plane(subject, (axes[x], axes[y]))
            self.canvas.label(self.plane)

    def _refresh_picture(self) -> None:
        bench, canvas, plane = self.bench, self.canvas, self.plane
        starts = np.empty((0, 2)) if bench.start is None else plane.project(bench.start)
        is_start_hidden = False
        if self._is_new("starts", plane, bench.settings, starts.tolist()):
            canvas.show_starts(starts)
            self._reason = self._reasons.show(plane, bench.settings)
            # ElAgha's can lie outside the data. A user who has zoomed in keeps that view.
            is_start_hidden = canvas.holds(plane.points) and not canvas.holds(starts)
        if self._is_new("view", bench.openings, [axis[1:] for axis in plane.axes]) or is_start_hidden:
            canvas.frame(plane, starts)
        if self._is_new("rows", plane, bench.run, bench.at):
            canvas.show(plane, bench.run, bench.at)
        if self._is_new("shading", plane, bench.run, bench.at, canvas.window.tolist()):
            canvas.shade(plane, bench.run, bench.at)

    def _refresh_controls(self) -> None:
        bench, run, task = self.bench, self.bench.run, self.bench.worker.task
        self.canvas.figure.toolbar.active_drag = self.canvas.pan if self.tool == MOVE else None
        brushing = self.tool in (SPRAY, ERASE)
        self._brush.disabled, self._undo.disabled = not brushing, not bench.earlier
        hint = HINTS[self.tool]
        if brushing and not self.plane.is_sheet:
            hint = "The brush works on a drawing, with x and y as the axes. Choose New drawing to begin one."
        elif self._reason and self.tool != STARTS:
            hint = self._reason
        self._caption.text = tag("p", hint)
        busy = task is not None and (task.progress is not None or task.title == "Reading" or not bench.subject.is_small)
        self._cancel.visible = self._progress.visible = busy
        self._run.disabled = self._step.disabled = busy and task is not None and not task.is_aside
        if task is not None and busy:
            name, passes, _, done = task.progress or ("", None, 0.0, 0.0)
            text = task.title + ("" if passes is None else f", pass {passes + 1}") + (f": {name}" if name else "")
            self._progress.text = f'{tag("p", text, "line")}<progress value="{done:.2f}"></progress>'
        if run is None:
            self._frames.update(end=1, value=0, disabled=True, title="Iteration")
        else:
            title = f"Iteration {run.frames[bench.at].iteration} of {run.model.n_iter_}{'+' * run.paused}"
            self._frames.update(end=max(len(run.frames) - 1, 1), value=bench.at, disabled=False, title=title)

    def _seek(self, at: float) -> None:
        if not self._refreshing and self.bench.run is not None:
            self.bench.show(self.bench.run, round(at))

    def _frame(self) -> None:
        self._seen["view"] = None
        self.refresh()

    def _resized(self, _: int) -> None:
        """A sheet keeps one scale on both axes, so that what looks near is near."""
        if self.plane.is_sheet:
            showed_all = self.canvas.holds(self.plane.points)
            self.canvas.keep_scale(np.repeat(self.canvas.pixel[0], 2))
            if showed_all and not self.canvas.holds(self.plane.points):
                self._seen["view"] = None
            self.refresh()
