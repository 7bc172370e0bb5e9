"""The picture: rows, shading, starts, trails, centres and ellipses."""

from typing import Any

import numpy as np
from bokeh.core.property.descriptors import UnsetValueError
from bokeh.models import ColumnDataSource, LinearColorMapper, NoOverlap, PanTool, PlainText, Range1d, WheelZoomTool
from bokeh.plotting import figure
from numpy.typing import NDArray

from peakmeans.explorer.colors import CLASS_COLORS, GREY, cluster_palette
from peakmeans.explorer.plane import Plane
from peakmeans.explorer.runs import FitRecord, assign
from peakmeans.explorer.widgets import FONT, INK, MUTED
from peakmeans.methods.model import Model
from peakmeans.outputs.colors import cluster_colors

SHADING_CELLS = (210, 150)
BLANK_SHEET = np.array([[0.0, 0.0], [100.0, 70.0]])


def source(*columns: str, name: str | None = None) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name)


def fill(target: ColumnDataSource, **columns: Any) -> None:
    """Replace the data. With no columns, empty it."""
    target.data = columns or {name: [] for name in target.data}


class Canvas:
    def __init__(self) -> None:
        self.pan, zoom = PanTool(), WheelZoomTool(zoom_on_axis=False)
        self.figure = plot = figure(
            x_range=Range1d(0, 100),
            y_range=Range1d(0, 70),
            tools=[self.pan, zoom],
            active_scroll=zoom,
            toolbar_location=None,
            sizing_mode="stretch_both",
            min_border=2,
            # Room for most tick labels, so that a change of them does not resize the picture.
            min_border_left=60,
            outline_line_color="#d5dae1",
            name="picture",
        )
        plot.grid.visible = False
        for axis in plot.axis:
            axis.update(axis_line_color=None, minor_tick_line_color=None, major_tick_line_color="#b6bdc7")
            axis.update(major_label_text_color=MUTED, major_label_text_font=FONT, axis_label_text_font=FONT)
            axis.update(axis_label_text_font_style="normal", axis_label_text_color=INK)
            axis.major_label_policy, axis.formatter.power_limit_high = NoOverlap(), 8
        self._shading = source("image", "x", "y", "dw", "dh", name="shading")
        self._rows, self._gaps, self._unlabelled = (
            source("x", "y", "hue", "alpha", name=name) for name in ("rows", "gaps", "unlabelled")
        )
        self._starts, self._centers = source("x", "y", "hue", name="starts"), source("x", "y", "hue", name="centers")
        self._trails, self._ellipses = source("xs", "ys", name="trails"), source("xs", "ys", name="ellipses")
        self._stops, self._brush = source("x", "y"), source("x", "y", "size", name="brush-circle")
        self._row_colors, self._cluster_colors = (LinearColorMapper([GREY], low=-0.5, low_color=GREY) for _ in range(2))
        by_row, color = ({"field": "hue", "transform": each} for each in (self._row_colors, self._cluster_colors))
        plot.image_rgba(source=self._shading)
        self._dots = [
            plot.scatter(source=self._rows, fill_color=by_row, fill_alpha="alpha", line_color=None).glyph,
            plot.scatter(source=self._gaps, marker="x", line_color=by_row, line_alpha="alpha").glyph,
            plot.scatter(source=self._unlabelled, fill_color=None, line_color=GREY, line_alpha="alpha").glyph,
        ]
        above = {"level": "annotation"}
        plot.multi_line(source=self._ellipses, color=INK, line_width=1.3, line_dash="dashed")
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
        try:
            return np.maximum([self.figure.inner_width, self.figure.inner_height], 1)
        except UnsetValueError:
            return np.array([600, 420])

    @property
    def pixel(self) -> NDArray:
        """The size of a pixel, in the units of each axis."""
        return np.ptp(self.window, axis=0) / self.size

    def holds(self, points: NDArray) -> bool:
        low, high = self.window
        return bool(((low <= points) & (points <= high)).all())

    def shows(self, layer: str) -> bool:
        """Whether the layer of this name has anything in it."""
        return getattr(self, f"_{layer}").length > 0

    def frame(self, plane: Plane, starts: NDArray, window: Any = None) -> None:
        """Show the window, or else everything: at one scale, unless that would leave most of the picture empty."""
        if window is None:
            points = np.concatenate([plane.points if len(plane.points) else BLANK_SHEET, starts])
            middle, spans = (points.min(axis=0) + points.max(axis=0)) / 2, np.ptp(points, axis=0) * 1.16
            spans = np.where(spans > 0, spans, np.maximum(np.abs(middle), 1))
        else:
            middle, spans = np.mean(window, axis=0), np.ptp(window, axis=0)
        scales = spans / self.size
        if (plane.is_sheet and plane.subject.one_scale) or (window is None and scales.max() < 2 * scales.min()):
            spans = scales.max() * self.size
        for axis, at, span in zip((self.figure.x_range, self.figure.y_range), middle, spans, strict=True):
            axis.update(start=float(at - span / 2), end=float(at + span / 2))

    def label(self, plane: Plane) -> None:
        for axis, shown in zip((self.figure.xaxis, self.figure.yaxis), plane.axes, strict=True):
            if getattr(axis.axis_label, "text", None) != shown.label:
                axis.axis_label = PlainText(text=shown.label)

    def show_classes(self, points: NDArray, classes: NDArray | None, lacking: NDArray | bool = False) -> None:
        hues = None if classes is None else np.where(classes < 0, -1, classes % len(CLASS_COLORS))
        self._show_rows(points, hues, CLASS_COLORS, 1.0, lacking)

    def show_starts(self, points: NDArray) -> None:
        _set_palette(self._cluster_colors, cluster_palette(len(points)))
        fill(self._starts, x=points[:, 0], y=points[:, 1], hue=np.arange(len(points), dtype=np.int16))

    def show_brush(self, at: NDArray | None, radius: float) -> None:
        if at is not None:
            fill(self._brush, x=[at[0]], y=[at[1]], size=[2 * radius])
        elif self._brush.data["x"]:
            fill(self._brush)

    def show(self, plane: Plane, run: FitRecord | None, at: int) -> None:
        """Rows take the colour of their cluster, or before a run that of their class."""
        if run is None:
            self.show_classes(plane.points, plane.subject.classes, plane.lacking)
            for layer in (self._centers, self._trails, self._stops, self._ellipses):
                fill(layer)
            return
        model = run.model_at(at)
        labels, firmness = assign(model, plane.subject.shown)
        self._show_rows(plane.points, labels, cluster_palette(model.n_clusters), 0.2 + 0.8 * firmness, plane.lacking)
        path = np.array([plane.project(frame.centers) for frame in run.frames[: at + 1]])
        fill(self._trails, xs=list(path[..., 0].T), ys=list(path[..., 1].T))
        fill(self._stops, x=path[1:-1, :, 0].ravel(), y=path[1:-1, :, 1].ravel())
        centers = path[-1] if at or not run.last else np.empty((0, 2))
        fill(self._centers, x=centers[:, 0], y=centers[:, 1], hue=np.arange(len(centers), dtype=np.int16))
        outlines = _ellipses(plane, model)
        fill(self._ellipses, xs=[each[:, 0] for each in outlines], ys=[each[:, 1] for each in outlines])

    def shade(self, plane: Plane, run: FitRecord | None, at: int) -> None:
        """Colour the background by membership, where a place in the picture decides it."""
        if run is None or not plane.is_whole:
            fill(self._shading)
            return
        (low, high), model = self.window, run.model_at(at)
        xs, ys = (low[i] + (np.arange(n) + 0.5) * (high[i] - low[i]) / n for i, n in enumerate(SHADING_CELLS))
        places = np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2)
        labels, firmness = assign(model, plane.moved(np.zeros(len(plane.subject.names)), places))
        rgba = np.column_stack([cluster_colors(model.n_clusters)[labels] * 255, firmness * (60 if model.soft else 26)])
        image = rgba.astype(np.uint8).view(np.uint32).reshape(len(ys), -1)
        fill(self._shading, image=[image], x=[low[0]], y=[low[1]], dw=[high[0] - low[0]], dh=[high[1] - low[1]])

    def _show_rows(
        self, points: NDArray, hues: NDArray | None, palette: list[str], strengths: Any, lacking: NDArray | bool
    ) -> None:
        """Dots get smaller and fainter as they get more, so that a sample shows its density."""
        _set_palette(self._row_colors, palette)
        crowding = np.log10(max(len(points), 1))
        for glyph in self._dots:
            glyph.size = round(float(np.interp(crowding, [2.3, 4], [7, 3.5])))
        alpha = np.broadcast_to(np.interp(crowding, [3, 4], [0.85, 0.5]) * strengths, len(points)).astype(np.float32)
        hue = np.full(len(points), -1, np.int16) if hues is None else hues.astype(np.int16)
        gaps = np.broadcast_to(lacking, len(points))
        unlabelled = (hue < 0) & ~gaps & (hues is not None)
        for layer, chosen in ((self._rows, ~gaps & ~unlabelled), (self._gaps, gaps), (self._unlabelled, unlabelled)):
            fill(layer, x=points[chosen, 0], y=points[chosen, 1], hue=hue[chosen], alpha=alpha[chosen])


def _set_palette(mapper: LinearColorMapper, palette: list[str]) -> None:
    mapper.update(palette=palette, high=len(palette) - 0.5)


def _ellipses(plane: Plane, model: Model) -> list[NDArray]:
    if model.shapes is None:
        return []
    from peakmeans.plots.density import ellipse  # It brings in matplotlib.

    def place(points: NDArray) -> NDArray:
        return plane.project(model.schema.space.restore(points))

    return [ellipse(place, *cluster) for cluster in zip(model.centers.points, model.shapes, strict=True)]
