"""The middle of the page: the tools, the picture, and the controls that run or step."""

import base64
from typing import Any

import numpy as np
from bokeh.events import RangesUpdate
from bokeh.models import CustomJS, GridPlot, RadioButtonGroup, Select, Slider, Toggle

from peakmeans.explorer.bench import Bench
from peakmeans.explorer.canvas import Canvas
from peakmeans.explorer.gestures import Gestures
from peakmeans.explorer.legend import legend
from peakmeans.explorer.plane import Plane, axes_of
from peakmeans.explorer.reasons import Reasons
from peakmeans.explorer.view import ERASE, MOVE, SPRAY, STARTS, TOOLS
from peakmeans.explorer.widgets import Bindings, button, column, html, make, on_change, row, tag

HINTS = {
    MOVE: "Drag to move the picture, and scroll to zoom.",
    SPRAY: "Drag to spray: a new class on empty space, or that of the points there.",
    ERASE: "Drag over points to erase them.",
    STARTS: "Click to place a start (◇), drag one to move it, or click to remove it.",
}
NO_BRUSH = "The brush needs a drawing, along x and y. New drawing begins one."
MAP_HINT = "The raster's labels. Switch Map off to see its pixels as rows."


class Stage:
    def __init__(self, bench: Bench) -> None:
        self.bench, self.canvas, self._bound = bench, Canvas(), Bindings()
        self._reasons = Reasons(self.canvas.figure)
        self._seen: dict[str, Any] = {}
        plots = [(self._reasons.top, 0, 0), (self.canvas.figure, 1, 0), (self._reasons.side, 1, 1)]
        grid = GridPlot(children=plots, toolbar_location=None, sizing_mode="stretch_both")
        grid.update(rows=["auto", "minmax(0, 1fr)"], cols=["minmax(0, 1fr)", "auto"], styles={"min-height": "0"})
        self._map, self._legend, self._hint, self._caption = map(html, ("label-map", "legend", "hint", "caption"))
        # The map lies over the picture, which so keeps its size.
        self._map.styles = {"position": "absolute", "inset": "0", "z-index": "50", "background": "white"}
        picture = column(grid, self._map, sizing_mode="stretch_both", styles={"min-height": "0"})
        texts = column(self._legend, self._hint, self._caption, spacing=1)
        self.layout = column(self._tools(), picture, texts, self._player(), name="stage", sizing_mode="stretch_both")
        Gestures(self)
        for name in ("inner_width", "inner_height"):
            on_change(self.canvas.figure, name, lambda _: self.refresh())
        self.canvas.figure.on_event(RangesUpdate, self._panned)

    def _tools(self) -> Any:
        bench, bind = self.bench, self._bound.add
        tools = make(RadioButtonGroup, "tools", labels=list(TOOLS), width=224)
        bind(tools, "active", lambda: TOOLS.index(bench.view.tool), lambda number: bench.look(tool=TOOLS[number]))
        # The server's answer could come during the next drag, and a pan that is cut short breaks Bokeh's tool.
        parts = {"toolbar": self.canvas.figure.toolbar, "pan": self.canvas.pan, "move": TOOLS.index(MOVE)}
        tools.js_on_change(
            "active", CustomJS(args=parts, code="toolbar.active_drag = cb_obj.active == move ? pan : null")
        )
        self._brush = make(Slider, "brush", start=8, end=80, value=32, show_value=False, title="Brush", width=64)
        self._brush.update(margin=(0, 6), tooltips=False)
        on_change(self._brush, "value_throttled", lambda radius: bench.look(brush=radius))
        self._undo = button("Undo", bench.undo, width=54)
        self._axes = x, y = [make(Select, name) for name in ("x-axis", "y-axis")]
        bind(x, "value", lambda: str(self._axis_numbers[0]), lambda number: bench.look(x=int(number), window=None))
        bind(y, "value", lambda: str(self._axis_numbers[1]), lambda number: bench.look(y=int(number), window=None))
        self._use_map = make(Toggle, "map", label="Map", width=52)
        bind(self._use_map, "active", lambda: bench.view.prefers_map, lambda active: bench.look(prefers_map=active))
        axes = row(x, y, self._use_map, styles={"flex": "1 1 260px"})
        return row(tools, self._brush, self._undo, axes, styles={"flex-wrap": "wrap"})

    def _player(self) -> Any:
        bench = self.bench
        self._run = button("Run", bench.fit, width=70, button_type="primary")
        self._step, self._cancel = button("Step", bench.step, width=58), button("Cancel", bench.cancel, width=66)
        self._progress = html("progress")
        self._frames = make(Slider, "frames", start=0, end=1, value=0, show_value=False)
        self._frames.update(margin=(0, 12), tooltips=False)
        self._bound.add(self._frames, "value", lambda: 0 if bench.run is None else bench.at, self._seek)
        fit_view = button("Fit view", lambda: bench.look(window=None), width=70)
        return row(self._run, self._step, self._frames, self._progress, self._cancel, fit_view, height=36)

    @property
    def _axis_numbers(self) -> list[int]:
        """An edit can take the principal components away."""
        last = len(axes_of(self.bench.subject)) - 1
        return [min(number, last) for number in (self.bench.view.x, self.bench.view.y)]

    def refresh(self) -> None:
        self._refresh_plane()
        self._refresh_picture()
        self._refresh_texts()
        self._refresh_controls()
        self._bound.refresh()

    def _is_new(self, what: str, *state: Any) -> bool:
        """Whether `state` differs from that of the last call for `what`. It saves sending arrays again."""
        old, self._seen[what] = self._seen.get(what), state
        return old != state

    def _refresh_plane(self) -> None:
        subject, (x, y) = self.bench.subject, self._axis_numbers
        if self._is_new("plane", subject, x, y):
            axes = axes_of(subject)
            for select, arrow in zip(self._axes, "→↑", strict=True):
                select.options = [(str(number), f"{arrow} {axis.label}") for number, axis in enumerate(axes)]
            self.plane = Plane(subject, (axes[x], axes[y]))
            self.canvas.label(self.plane)

    def _refresh_picture(self) -> None:
        bench, canvas, plane, run, window = self.bench, self.canvas, self.plane, self.bench.run, self.bench.view.window
        starts = np.empty((0, 2)) if bench.start is None else plane.project(bench.start)
        if self._is_new("window", window or (plane, starts.tolist()), canvas.size.tolist()):
            canvas.frame(plane, starts, window)
        if self._is_new("starts", plane, bench.settings, starts.tolist()):
            canvas.show_starts(starts)
            self._caption.text = tag("p", self._reasons.show(plane, bench.settings))
            # ElAgha's can lie outside the data. A user who has zoomed in keeps that view.
            if canvas.holds(plane.points) and not canvas.holds(starts):
                bench.look(window=None)
        if run is not None and bench.subject.is_small and run.needs_replay(bench.at):
            return  # The frame's covariances are on their way.
        if self._is_new("rows", plane, run, bench.at):
            canvas.show(plane, run, bench.at)
        if self._is_new("shading", plane, run, bench.at, canvas.window.tolist()):
            canvas.shade(plane, run, bench.at)

    def _refresh_texts(self) -> None:
        bench, run, tool = self.bench, self.bench.run, self.bench.view.tool
        png = run.label_map if run is not None and bench.at == run.last and bench.view.prefers_map else None
        if self._is_new("map", png):
            self._map.visible = png is not None
            self._map.text = "" if png is None else _image(png, "The label map")
        self._legend.text = "<p></p>" if png else legend(self.plane, run, self.canvas)
        is_idle_brush = tool in (SPRAY, ERASE) and not self.plane.is_sheet
        self._hint.text = tag("p", MAP_HINT if png else NO_BRUSH if is_idle_brush else HINTS[tool], "line")

    def _refresh_controls(self) -> None:
        bench, run, task, view = self.bench, self.bench.run, self.bench.worker.task, self.bench.view
        self.canvas.figure.toolbar.active_drag = self.canvas.pan if view.tool == MOVE else None
        if self._is_new("brush", view.brush):
            self._brush.value = view.brush
        self._brush.disabled, self._undo.disabled = view.tool not in (SPRAY, ERASE), not bench.earlier
        self._use_map.visible = bench.subject.is_raster
        busy = task is not None and (task.progress is not None or bench.is_reading or not bench.subject.is_small)
        blocked = busy and task is not None and not task.is_aside
        self._cancel.visible = self._progress.visible = busy
        self._run.disabled = self._step.disabled = blocked
        self._frames.visible = not blocked
        if task is not None and busy:
            name, passes, _, done = task.progress or ("", None, 0.0, 0.0)
            text = task.title + ("" if passes is None else f", pass {passes + 1}") + (f": {name}" if name else "")
            self._progress.text = f'{tag("p", text, "line")}<progress value="{done:.2f}"></progress>'
        if run is None:
            self._frames.update(end=1, disabled=True, title="Iteration")
        else:
            title = f"Iteration {run.frames[bench.at].iteration} of {run.model.n_iter_}{'+' * run.paused}"
            self._frames.update(end=max(run.last, 1), disabled=False, title=title)

    def _seek(self, at: float) -> None:
        if self.bench.run is not None:
            self.bench.show(self.bench.run, round(at))

    def _panned(self, event: Any) -> None:
        window = [[event.x0, event.y0], [event.x1, event.y1]]
        # This tab shows that window already, and may have moved on since.
        self._is_new("window", window, self.canvas.size.tolist())
        self.bench.look(window=window)


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
