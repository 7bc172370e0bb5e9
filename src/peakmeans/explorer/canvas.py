"""The picture: rows, shading, starts, trails and centres."""

from __future__ import annotations

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, LinearColorMapper, PanTool, PlainText, Range1d, WheelZoomTool
from bokeh.palettes import Category10_10, Category20_20
from bokeh.plotting import figure
from numpy.typing import NDArray

from peakmeans.explorer.plane import Plane
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.widgets import FONT, INK, MUTED

#: Grey is left out: it marks rows of no known cluster or class.
PALETTE = [color for color in (*Category10_10, *Category20_20[1::2]) if color not in ("#7f7f7f", "#c7c7c7")]
RGB = np.array([list(bytes.fromhex(color[1:])) for color in PALETTE], np.uint8)
SHADING_CELLS = (210, 150)
BLANK_SHEET = np.array([[0.0, 0.0], [100.0, 70.0]])


def source(*columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns})


def fill(target: ColumnDataSource, **columns: Any) -> None:
    """Replace the data. With no columns, empty it."""
    target.data = columns or {name: [] for name in target.data}


def hues(numbers: NDArray) -> NDArray:
    return (numbers % len(PALETTE)).astype(np.int16)


class Canvas:
    def __init__(self) -> None:
        self.pan, zoom = PanTool(), WheelZoomTool()
        self.figure = plot = figure(
            x_range=Range1d(0, 100),
            y_range=Range1d(0, 70),
            tools=[self.pan, zoom],
            active_scroll=zoom,
            toolbar_location=None,
            sizing_mode="stretch_both",
            min_border=2,
            outline_line_color="#d5dae1",
            name="picture",
        )
        plot.grid.visible = False
        for axis in plot.axis:
            axis.update(axis_line_color=None, minor_tick_line_color=None, major_tick_line_color="#b6bdc7")
            axis.update(major_label_text_color=MUTED, major_label_text_font=FONT, axis_label_text_font=FONT)
            axis.update(axis_label_text_font_style="normal", axis_label_text_color=INK)
        self._shading, self._rows = source("image", "x", "y", "dw", "dh"), source("x", "y", "hue", "alpha")
        self._starts, self._centers = source("x", "y", "hue"), source("x", "y", "hue")
        self._trails, self._stops, self._brush = source("xs", "ys"), source("x", "y"), source("x", "y", "size")
        self._rows.name, self._starts.name, self._centers.name = "rows", "starts", "centers"
        self._shading.name, self._trails.name = "shading", "trails"
        mapper = LinearColorMapper(PALETTE, low=-0.5, high=len(PALETTE) - 0.5, low_color="#5b6675")
        color = {"field": "hue", "transform": mapper}
        plot.image_rgba(source=self._shading)
        self._dots = plot.scatter(source=self._rows, fill_color=color, fill_alpha="alpha", line_color=None).glyph
        above = {"level": "annotation"}
        plot.multi_line(source=self._trails, color="white", line_width=4, alpha=0.7, **above)
        plot.multi_line(source=self._trails, color=INK, line_width=1.5, **above)
        plot.scatter(source=self._stops, size=5, color=INK, line_color="white", **above)
        marks = {"line_color": INK, "line_width": 2, **above}
        plot.scatter(source=self._starts, marker="diamond", size=20, fill_color="white", **marks)
        plot.scatter(source=self._starts, marker="diamond", size=9, fill_color=color, line_color=None, **above)
        plot.scatter(source=self._centers, size=20, color="white", **above)
        plot.scatter(source=self._centers, size=15, fill_color=color, **marks)
        plot.scatter(source=self._brush, size="size", fill_color=None, line_color=MUTED, level="overlay")

    @property
    def window(self) -> NDArray:
        """The lower left and the upper right corner."""
        x, y = self.figure.x_range, self.figure.y_range
        return np.array([[x.start, y.start], [x.end, y.end]], np.float64)

    @property
    def size(self) -> NDArray:
        """In pixels; a guess until the browser has said."""
        known = self.figure.properties_with_values(include_defaults=False, include_undefined=False)
        return np.array([known.get("inner_width") or 600, known.get("inner_height") or 420])

    @property
    def pixel(self) -> NDArray:
        """The size of a pixel, in the units of each axis."""
        return np.ptp(self.window, axis=0) / self.size

    def holds(self, points: NDArray) -> bool:
        low, high = self.window
        return bool(((low <= points) & (points <= high)).all())

    def frame(self, plane: Plane, starts: NDArray) -> None:
        """Bring all into view, at one scale on both axes unless that would leave most of the picture empty."""
        points = np.concatenate([plane.points if len(plane.points) else BLANK_SHEET, starts])
        middle, spans = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0) * 1.16
        spans = np.where(spans > 0, spans, np.maximum(np.abs(middle), 1))
        scales = spans / self.size
        if plane.is_sheet or scales.max() < 2 * scales.min():
            spans = scales.max() * self.size
        self._look_at(middle, spans)

    def keep_scale(self, pixel: NDArray) -> None:
        """After a change of size, so that round blobs stay round."""
        self._look_at(self.window.mean(axis=0), pixel * self.size)

    def _look_at(self, middle: NDArray, spans: NDArray) -> None:
        for axis, at, span in zip((self.figure.x_range, self.figure.y_range), middle, spans, strict=True):
            axis.update(start=float(at - span / 2), end=float(at + span / 2))

    def label(self, plane: Plane) -> None:
        for axis, shown in zip((self.figure.xaxis, self.figure.yaxis), plane.axes, strict=True):
            if getattr(axis.axis_label, "text", None) != shown.label:
                axis.axis_label = PlainText(text=shown.label)

    def show_rows(self, points: NDArray, groups: NDArray | None, strengths: NDArray | float = 1.0) -> None:
        """Dots get smaller and fainter as they get more, so that a sample shows its density."""
        crowding = np.log10(max(len(points), 1))
        self._dots.size = round(float(np.interp(crowding, [2.3, 4], [7, 3.5])))
        alpha = np.broadcast_to(np.interp(crowding, [3, 4], [0.85, 0.5]) * strengths, len(points))
        hue = np.full(len(points), -1, np.int16) if groups is None else hues(groups)
        fill(self._rows, x=points[:, 0], y=points[:, 1], hue=hue, alpha=alpha.astype(np.float32))

    def show_starts(self, points: NDArray) -> None:
        fill(self._starts, x=points[:, 0], y=points[:, 1], hue=hues(np.arange(len(points))))

    def show_brush(self, at: NDArray | None, radius: float) -> None:
        if at is not None:
            fill(self._brush, x=[at[0]], y=[at[1]], size=[2 * radius])
        elif self._brush.data["x"]:
            fill(self._brush)

    def show(self, plane: Plane, run: FitRecord | None, at: int) -> None:
        """Rows take the colour of their cluster, or before a run that of their class."""
        if run is None:
            preview = plane.subject.preview
            classes = None if preview is None or preview.classes is None else preview.classes[: len(plane.points)]
            self.show_rows(plane.points, classes)
            for layer in (self._centers, self._trails, self._stops):
                fill(layer)
            return
        labels, memberships = run.assign(plane.subject.shown, at)
        self.show_rows(plane.points, labels, 0.2 + 0.8 * _certainty(memberships, run))
        path = np.array([plane.project(frame.centers) for frame in run.frames[: at + 1]])
        fill(self._trails, xs=list(path[..., 0].T), ys=list(path[..., 1].T))
        fill(self._stops, x=path[1:-1, :, 0].ravel(), y=path[1:-1, :, 1].ravel())
        centers = path[-1] if at else np.empty((0, 2))
        fill(self._centers, x=centers[:, 0], y=centers[:, 1], hue=hues(np.arange(len(centers))))

    def shade(self, plane: Plane, run: FitRecord | None, at: int) -> None:
        """Colour the background by membership, where a place in the picture decides it."""
        if run is None or not plane.is_whole:
            fill(self._shading)
            return
        low, high = self.window
        xs, ys = (low[i] + (np.arange(n) + 0.5) * (high[i] - low[i]) / n for i, n in enumerate(SHADING_CELLS))
        places = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
        labels, memberships = run.assign(plane.moved(np.zeros(len(plane.subject.names)), places), at)
        alpha = _certainty(memberships, run) * (80 if run.settings.fuzzy else 26)
        image = np.column_stack([RGB[hues(labels)], alpha.astype(np.uint8)]).view(np.uint32).reshape(len(ys), -1)
        fill(self._shading, image=[image], x=[low[0]], y=[low[1]], dw=[high[0] - low[0]], dh=[high[1] - low[1]])


def _certainty(memberships: NDArray, run: FitRecord) -> NDArray:
    """0 for a row shared equally by all clusters, and 1 for a row that belongs to one."""
    k = run.model.n_clusters
    return ((memberships * k - 1) / (k - 1)).clip(0, 1) if k > 1 else memberships
