"""How the user looks at the data. It is part of the bench, so that it outlasts a tab."""

from dataclasses import dataclass, replace

from peakmeans.explorer.plane import axes_of
from peakmeans.explorer.settings import BY_HAND
from peakmeans.explorer.subject import Subject

MOVE, SPRAY, ERASE, STARTS = TOOLS = ("Move", "Spray", "Erase", "Starts")


@dataclass(frozen=True)
class View:
    #: The numbers of the two axes, among `axes_of` the data.
    x: int = 0
    y: int = 1
    #: The lower left and upper right corners; None to fit everything in.
    window: list[list[float]] | None = None
    tool: str = SPRAY
    #: The brush's radius, in pixels.
    brush: float = 32
    #: For a raster, the label map takes the picture's place once there is one.
    prefers_map: bool = True
    shows_options: bool = False
    language: str = "Python"
    model_name: str = "model.pkm"

    def of(self, subject: Subject) -> View:
        """For newly opened data: its principal components, if two features would hide others."""
        n_features = len(subject.names)
        x = n_features if n_features > 2 and len(axes_of(subject)) == n_features + 2 else 0
        return replace(self, x=x, y=x + 1, window=None, tool=SPRAY if subject.data is None else MOVE)

    def for_start(self, start: str, subject: Subject) -> View:
        """With the axes along which the start's reasons show, or the tool that it needs."""
        if subject.preview is None:
            return self
        if start == "inofrep" and (chosen := subject.preview.polygons.selected().feature) not in (self.x, self.y):
            return replace(self, x=chosen, window=None)
        if start == "elagha" and max(self.x, self.y) >= len(subject.names):
            return replace(self, x=0, y=1, window=None)
        if start == BY_HAND:
            return replace(self, tool=STARTS, prefers_map=False)
        return self
