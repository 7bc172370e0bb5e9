"""The two axes on show, and the way between them and the data's features."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from peakmeans.explorer.subject import Subject
from peakmeans.statistics.distinct import filled


class Axis(NamedTuple):
    label: str
    #: The feature's number; None for a principal component.
    feature: int | None = None
    component: int | None = None


def axes_of(subject: Subject) -> list[Axis]:
    labels = list(subject.names)
    for number, column in enumerate(() if subject.preparation is None else subject.preparation.numbers):
        labels[number] += " (log, scaled)" if column.step == "log" else " (scaled)"
    features = [Axis(label, number) for number, label in enumerate(labels)]
    if len(features) == 1:
        return [*features, Axis("(spread at random)")]
    shares = () if subject.preview is None else subject.preview.explained
    return features + [Axis(f"PC {i + 1} ({share:.0%})", None, i) for i, share in enumerate(shares)]


@dataclass(frozen=True)
class Plane:
    subject: Subject
    axes: tuple[Axis, Axis]

    @property
    def is_sheet(self) -> bool:
        """The brush can work here."""
        return self.subject.drawing is not None and [axis.feature for axis in self.axes] == [0, 1]

    @cached_property
    def _map(self) -> tuple[NDArray, NDArray]:
        basis, offset = np.zeros((2, len(self.subject.names))), np.zeros(2)
        for i, axis in enumerate(self.axes):
            if axis.feature is not None:
                basis[i, axis.feature] = 1
            elif axis.component is not None and (preview := self.subject.preview) is not None:
                basis[i] = preview.components[axis.component]
                offset[i] = basis[i] @ preview.mean
        return basis, offset

    def project(self, rows: NDArray) -> NDArray:
        basis, offset = self._map
        return rows @ basis.T - offset

    @cached_property
    def _filled(self) -> NDArray:
        """The rows on the screen, with the feature's mean in each gap."""
        shown, preview = self.subject.shown, self.subject.preview
        return shown if preview is None or not preview.n_incomplete else filled(shown, preview.mean)

    @cached_property
    def lacking(self) -> NDArray:
        """Which rows lack a value that their place in the picture depends on."""
        return np.isnan(self.subject.shown[:, self._map[0].any(axis=0)]).any(axis=1)

    @cached_property
    def points(self) -> NDArray:
        points = self.project(self._filled)
        for i, axis in enumerate(self.axes):
            if axis.feature is None and axis.component is None:
                points[:, i] = np.linspace(-1, 1, len(points))  # The sample is in random order.
        return points

    @property
    def is_whole(self) -> bool:
        """No direction of the data is hidden, so each place in the picture is one point."""
        return len(self.subject.names) <= 2 and np.linalg.matrix_rank(self._map[0]) == len(self.subject.names)

    def moved(self, rows: NDArray, to: NDArray) -> NDArray:
        """The rows, changed as little as possible so that they appear at `to`."""
        return rows + (to - self.project(rows)) @ np.linalg.pinv(self._map[0]).T

    def lift(self, at: NDArray, pixel: NDArray) -> NDArray:
        """A point that appears at `at`. Its hidden features are those of the row that appears nearest."""
        if self.is_whole:
            return self.moved(np.zeros(len(self.subject.names)), at)
        return self.moved(self._filled[np.hypot(*((self.points - at) / pixel).T).argmin()], at)
