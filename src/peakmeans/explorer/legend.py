"""The line that says what the picture's colours and marks mean."""

import numpy as np

from peakmeans.explorer.canvas import Canvas
from peakmeans.explorer.colors import CLASS_COLORS, GREY
from peakmeans.explorer.plane import Plane
from peakmeans.explorer.runs import FitRecord
from peakmeans.explorer.widgets import keyed, tag


def legend(plane: Plane, run: FitRecord | None, canvas: Canvas) -> str:
    """As HTML. The clusters' colours are beside their descriptions."""
    subject, classes, entries = plane.subject, [], []
    if run is None and subject.classes is not None:
        present = np.unique(subject.classes[subject.classes >= 0]).tolist()
        for number in present[: len(CLASS_COLORS)]:
            classes.append(keyed("●", CLASS_COLORS[number % len(CLASS_COLORS)], subject.class_names[number]))
        if len(present) > len(CLASS_COLORS):
            classes.append(tag("span", f"and {len(present) - len(CLASS_COLORS):,} more"))
    if canvas.shows("unlabelled"):
        entries.append(keyed("○", GREY, "no class" if run is None else "left out of the fit"))
    if canvas.shows("gaps"):
        entries.append(keyed("×", GREY, "has a gap, drawn at the mean"))
    if canvas.shows("ellipses"):
        entries.append(keyed("- -", GREY, "two standard deviations"))
    return f"<p>{''.join(entries + classes)}</p>"
