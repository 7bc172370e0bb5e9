"""Why a start chose its points: the frequency polygons with InoFrep's peaks, and ElAgha's grid."""

from typing import Any

import numpy as np
from bokeh.models import Range1d
from bokeh.plotting import figure

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.experiments.preview import Preview
from peakmeans.explorer.canvas import fill, source
from peakmeans.explorer.plane import Plane
from peakmeans.explorer.settings import RunSettings
from peakmeans.explorer.widgets import MUTED

GUIDE, THICKNESS = "#c2410c", 58
REASONS = {
    "auto": "The automatic start tries several on the sample, and improves the best.",
    "al-daoud": "Al-Daoud cuts the feature of largest variance into k equal groups, and takes each one's median row.",
    "random": "The random start takes k distinct rows. Change the seed for another draw.",
    "k-means++": "k-means++ draws rows one by one, favouring those far from the rows that it has.",
    "k-means||": "k-means|| draws many far rows in a few passes, and clusters those.",
    "subtractive": "The subtractive start takes the row with most others near it, discounts those, and repeats.",
    "mountain": "The mountain start takes the node of a grid with most rows near it, discounts those, and repeats.",
    "grid-block": "The grid-block start takes the means of the fullest cells of a grid that do not touch.",
}


class Margin:
    """The polygon of the axis that it runs along: 0 for x, above the picture, and 1 for y, beside it."""

    def __init__(self, picture: Any, along: int) -> None:
        self._along = along
        self._outline, self._peaks, self._lines = source("at", "count"), source("at", "count"), source("at")
        self._peaks.name = f"peaks-{'xy'[along]}"
        if along:
            shape = {"x_range": Range1d(0, 1.15), "y_range": picture.y_range, "width": THICKNESS}
        else:
            shape = {"x_range": picture.x_range, "y_range": Range1d(0, 1.15), "height": THICKNESS}
        self.figure = plot = figure(
            **shape,
            sizing_mode=("stretch_width", "stretch_height")[along],
            tools=[],
            toolbar_location=None,
            x_axis_location=None,
            y_axis_location=None,
            outline_line_color=None,
            min_border=2,
        )
        plot.grid.visible = False
        x, y = ("count", "at") if along else ("at", "count")
        self._area = plot.patch(x, y, source=self._outline, fill_alpha=0.14, line_width=1.3, color=MUTED).glyph
        self._dots = plot.scatter(x, y, source=self._peaks, size=8, color=MUTED, line_color="white").glyph
        span = picture.hspan if along else picture.vspan
        span("at", source=self._lines, line_color=GUIDE, line_dash="dashed", line_alpha=0.7)

    def show(self, plane: Plane, chosen: int | None) -> None:
        """`chosen` is InoFrep's feature, if InoFrep is the start."""
        preview, feature = plane.subject.preview, plane.axes[self._along].feature
        for layer in (self._peaks, self._lines):
            fill(layer)
        if preview is None:
            fill(self._outline)
            return
        if feature is None:
            [polygon] = pm.frequency_polygons(plane.points[:, [self._along]])
        else:
            polygon = preview.polygons[feature]
        top, peaks = polygon.counts.max(), polygon.peaks()
        at = np.concatenate([polygon.edges[:1], polygon.mids, polygon.edges[-1:]])
        fill(self._outline, at=at, count=np.pad(polygon.counts, 1) / top)
        if feature is not None:
            fill(self._peaks, at=peaks.values, count=peaks.counts / top)
        is_chosen = feature is not None and feature == chosen
        self._area.fill_color = self._area.line_color = self._dots.fill_color = GUIDE if is_chosen else MUTED
        if is_chosen:
            fill(self._lines, at=peaks.values)


class Reasons:
    def __init__(self, picture: Any) -> None:
        self._margins = Margin(picture, 0), Margin(picture, 1)
        self.top, self.side = (margin.figure for margin in self._margins)
        self._grid, self._diagonal = source("xs", "ys"), source("x", "y")
        self._boxes = source("left", "right", "bottom", "top")
        self._grid.name = "grid"
        picture.quad(source=self._boxes, fill_color=GUIDE, fill_alpha=0.06, line_color=None)
        picture.multi_line(source=self._grid, line_color=GUIDE, line_alpha=0.35)
        picture.line(source=self._diagonal, line_color=GUIDE, line_dash="dashed", line_width=1.5)

    def show(self, plane: Plane, settings: RunSettings) -> str:
        """Draw the reasons, and put them into words."""
        preview = plane.subject.preview
        chosen = preview.polygons.selected() if preview is not None and settings.start == "inofrep" else None
        for margin in self._margins:
            margin.show(plane, None if chosen is None else chosen.feature)
        for layer in (self._grid, self._diagonal, self._boxes):
            fill(layer)
        try:
            k = settings.n_clusters
        except InputError:
            return ""
        if preview is None:
            return ""
        if settings.start == "elagha":
            return self._show_grid(plane, preview, k)
        if chosen is None:
            return REASONS.get(settings.start, "")
        text = f"InoFrep takes the feature with most peaks, “{chosen.name}” with {chosen.n_peaks}, "
        text += "and starts (◇) from the rows nearest the highest."
        if chosen.n_peaks < k:
            text += " Random rows make up the rest."
        if chosen.feature not in [axis.feature for axis in plane.axes]:
            text += " Choose it as an axis to see them."
        return text

    def _show_grid(self, plane: Plane, preview: Preview, k: int) -> str:
        low, high = plane.project(np.array([preview.low, preview.high]))
        fill(self._diagonal, x=[low[0], high[0]], y=[low[1], high[1]])
        text = f"ElAgha cuts each feature's range into {k}, and draws each start (◇) near the diagonal"
        if any(axis.feature is None for axis in plane.axes):
            return text + ". Choose two features as axes to see the grid."
        cuts, cell = np.linspace(low, high, k + 1).reshape(-1, 2), (high - low) / k
        xs, ys = cuts.T.tolist()
        across, up = [xs[0], xs[-1]], [ys[0], ys[-1]]
        fill(self._grid, xs=[[x, x] for x in xs] + [across] * len(ys), ys=[up] * len(xs) + [[y, y] for y in ys])
        (left, bottom), (right, top) = (cuts[:-1] - cell / 2).T, cuts[1:].T
        fill(self._boxes, left=left, right=right, bottom=bottom, top=top)
        return text + ", in a tinted box."
