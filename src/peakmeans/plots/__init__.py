"""Figures, drawn from summaries or a sample. Each is a matplotlib `Figure` that pyplot knows nothing of."""

from importlib.util import find_spec

if find_spec("matplotlib") is None:
    from peakmeans.errors import PeakmeansError

    raise PeakmeansError("Pictures and reports need matplotlib. Install peakmeans with its `plot` extra.")

from peakmeans.plots.charts import comparison, convergence, indices, polygons
from peakmeans.plots.density import clusters
from peakmeans.plots.maps import raster
from peakmeans.plots.scores import heat_map

__all__ = ["clusters", "comparison", "convergence", "heat_map", "indices", "polygons", "raster"]
