"""What the mouse does on the picture."""

from typing import Any, Protocol

import numpy as np
from bokeh import events
from numpy.typing import NDArray

from peakmeans.explorer.bench import Bench
from peakmeans.explorer.canvas import Canvas
from peakmeans.explorer.drawing import Stroke
from peakmeans.explorer.plane import Plane
from peakmeans.explorer.view import ERASE, SPRAY, STARTS

#: How near to a start, in pixels, the mouse takes hold of it.
REACH = 14


class MouseTarget(Protocol):
    """What the mouse acts on."""

    bench: Bench
    canvas: Canvas
    plane: Plane


class Gestures:
    def __init__(self, picture: MouseTarget) -> None:
        self.picture, self.bench, self.canvas = picture, picture.bench, picture.canvas
        self._stroke: Stroke | None = None
        #: The data on which the drag began. Undo or another tab may replace it meanwhile.
        self._subject = self.bench.subject
        #: The starts during a drag, and the number of the one that is held.
        self._held: tuple[NDArray, int] | None = None
        # Bokeh calls a drag that begins with a pause a press, and the second of two quick clicks a double tap.
        for handler, kinds in (
            (self._begin, (events.PanStart, events.Press)),
            (self._move, (events.MouseMove,)),
            (self._end, (events.PanEnd, events.PressUp)),
            (self._click, (events.Tap, events.DoubleTap)),
            (self._leave, (events.MouseLeave,)),
        ):
            for kind in kinds:
                self.canvas.figure.on_event(kind, handler)

    @property
    def _can_brush(self) -> bool:
        return self.bench.view.tool in (SPRAY, ERASE) and self.picture.plane.is_sheet and not self.bench.is_reading

    def _begin(self, event: Any) -> None:
        at, view, drawing = _place(event), self.bench.view, self.bench.subject.drawing
        if not self.canvas.holds(at):
            return
        self._subject = self.bench.subject
        if self._can_brush and drawing is not None:
            self._stroke = Stroke(drawing, at, view.brush * self.canvas.pixel, view.tool == ERASE)
            self._move(event)
        elif view.tool in (SPRAY, ERASE) and self.bench.is_reading:
            self.bench.say("Other data is being read. Press Cancel to go on drawing.")
        elif view.tool == STARTS and self.bench.start is not None and (number := self._start_near(at)) is not None:
            self._held = self.bench.start.astype(np.float64), number

    def _move(self, event: Any) -> None:
        at, plane = np.clip(_place(event), *self.canvas.window), self.picture.plane
        self.canvas.show_brush(at if self._can_brush else None, self.bench.view.brush)
        if self._subject is not self.bench.subject:
            self._stroke = self._held = None
        elif self._stroke is not None:
            self._stroke.move(at)
            if len(self._stroke.drawing.points) != len(plane.points):
                drawing = self._stroke.drawing
                self.canvas.show_classes(drawing.points, drawing.classes if drawing.names else None)
        elif self._held is not None:
            centers, number = self._held
            centers[number] = plane.moved(centers[number], at)
            self.canvas.show_starts(plane.project(centers))

    def _end(self, event: Any) -> None:
        self._move(event)
        stroke, held, self._stroke, self._held = self._stroke, self._held, None, None
        if stroke is not None:
            self._hold_still()
            self.bench.draw(stroke.drawing)
        elif held is not None:
            self._place_starts(held[0])
        elif self.bench.view.tool == STARTS and isinstance(event, events.PressUp):
            self._click(event)

    def _click(self, event: Any) -> None:
        at, tool, start = _place(event), self.bench.view.tool, self.bench.start
        if tool in (SPRAY, ERASE):
            self._begin(event)
            self._end(event)
        elif tool == STARTS and self.canvas.holds(at):
            if start is not None and (number := self._start_near(at)) is not None:
                self._place_starts(np.delete(start, number, axis=0))
            else:
                new = self.picture.plane.lift(at, self.canvas.pixel)
                self._place_starts(np.array([*(() if start is None else start), new]))

    def _hold_still(self) -> None:
        """Keep the view from fitting itself to what the mouse has changed."""
        self.bench.look(window=self.canvas.window.tolist())

    def _leave(self, event: Any) -> None:
        self.canvas.show_brush(None, 0)

    def _place_starts(self, centers: NDArray) -> None:
        """Round to a ten-thousandth of each feature's range, which keeps the code that repeats the run short."""
        preview = self.bench.subject.preview
        spans = np.ones(centers.shape[1]) if preview is None else preview.high - preview.low
        digits = np.where(spans > 0, 4 - np.floor(np.log10(np.where(spans > 0, spans, 1))), 17).astype(int).tolist()
        self._hold_still()
        self.bench.place(np.array([list(map(round, center, digits, strict=False)) for center in centers.tolist()]))

    def _start_near(self, at: NDArray) -> int | None:
        assert self.bench.start is not None
        distances = np.hypot(*((self.picture.plane.project(self.bench.start) - at) / self.canvas.pixel).T)
        return int(distances.argmin()) if len(distances) and distances.min() <= REACH else None


def _place(event: Any) -> NDArray:
    return np.array([event.x, event.y], np.float64)
