"""Data made with the mouse."""

import itertools
import math
from dataclasses import dataclass, field, replace
from string import ascii_uppercase
from typing import Any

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
    #: For each point, an index in `names`, or -1 if it has no class.
    classes: NDArray = field(default_factory=lambda: np.empty(0, np.intp))
    #: Texts or numbers. A class whose points are all erased keeps its place.
    names: tuple[Any, ...] = ()

    def table(self) -> pa.Table:
        table = pa.table(list(self.points.T), FEATURES)
        if not self.names:
            return table
        return table.append_column(CLASS, pa.array(self.names).take(pa.array(self.classes, mask=self.classes < 0)))

    def with_new_class(self) -> Drawing:
        """Its name is the next number, or else the first letter that is free."""
        if self.names and not isinstance(self.names[0], str):
            return replace(self, names=(*self.names, max(self.names) + 1))
        letters = (f"{letter}{lap or ''}" for lap in itertools.count() for letter in ascii_uppercase)
        return replace(self, names=(*self.names, next(name for name in letters if name not in self.names)))


class Stroke:
    """One drag of the brush or eraser. `radii` is the brush's size in the data's units, along each axis."""

    def __init__(self, drawing: Drawing, at: NDArray, radii: NDArray, erasing: bool) -> None:
        self.drawing, self._at, self._radii, self._erasing = drawing, at, radii, erasing
        self._random = np.random.default_rng()
        # A stroke that begins on earlier points continues their class.
        if (distances := self._distances(at)).min(initial=np.inf) <= 1:
            self._class = drawing.classes[distances.argmin()]
        elif not erasing:
            self._class, self.drawing = len(drawing.names), drawing.with_new_class()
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
            points, classes = points[kept], classes[kept]
        else:
            # A normal spread, cut off at the brush's circle.
            offsets = self._random.normal(0, 0.5, (4 * PUFF, 2))
            offsets = offsets[np.hypot(*offsets.T) < 1][: min(PUFF, MAX_POINTS - len(points))]
            puff = (at + offsets * self._radii).round(3 - math.floor(math.log10(self._radii.min())))
            points, classes = np.concatenate([points, puff]), np.append(classes, np.full(len(puff), self._class))
        self.drawing = replace(self.drawing, points=points, classes=classes)
