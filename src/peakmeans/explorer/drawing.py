"""Data made with the mouse."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from string import ascii_uppercase

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

FEATURES, CLASS = ("x", "y"), "class"
MAX_POINTS = 10_000
#: Points in one puff, and the distance between puffs in brush radii.
PUFF, SPACING = 8, 0.3


@dataclass(frozen=True, eq=False)
class Drawing:
    points: NDArray = field(default_factory=lambda: np.empty((0, 2)))
    #: A number for each point.
    classes: NDArray = field(default_factory=lambda: np.empty(0, np.intp))

    def table(self) -> pa.Table:
        """Classes are letters, so that a reader of the file does not take them for a feature."""
        names = [f"{ascii_uppercase[number % 26]}{number // 26 or ''}" for number in self.classes]
        return pa.table([*self.points.T, pa.array(names, pa.string())], [*FEATURES, CLASS])


class Stroke:
    """One drag of the brush or eraser. `radii` is the brush's size in the data's units, along each axis."""

    def __init__(self, drawing: Drawing, at: NDArray, radii: NDArray, erasing: bool) -> None:
        self.drawing, self._at, self._radii, self._erasing = drawing, at, radii, erasing
        self._random = np.random.default_rng()
        # A stroke that begins on earlier points continues their class.
        distances = self._distances(at)
        touches = len(distances) > 0 and distances.min() <= 1
        self._class = drawing.classes[distances.argmin()] if touches else drawing.classes.max(initial=-1) + 1
        self._dab(at)

    def move(self, to: NDArray) -> None:
        """Dab at even distances, so that the result depends on the path and not on the rate of mouse events."""
        length = float(np.hypot(*((to - self._at) / self._radii)))
        step = (to - self._at) * (SPACING / max(length, SPACING))
        for _ in range(int(length / SPACING)):
            self._at = self._at + step
            self._dab(self._at)

    def _distances(self, at: NDArray) -> NDArray:
        return np.hypot(*((self.drawing.points - at) / self._radii).T)

    def _dab(self, at: NDArray) -> None:
        points, classes = self.drawing.points, self.drawing.classes
        if self._erasing:
            kept = self._distances(at) > 1
            self.drawing = Drawing(points[kept], classes[kept])
            return
        count = min(PUFF, MAX_POINTS - len(points))
        digits = 3 - math.floor(math.log10(self._radii.min()))
        puff = self._random.normal(at, self._radii / 2, (count, 2)).round(digits)
        self.drawing = Drawing(np.concatenate([points, puff]), np.append(classes, np.full(count, self._class)))
