"""The colours of classes and clusters."""

from bokeh.colors import RGB
from bokeh.palettes import Category10_10, Category20_20

from peakmeans.outputs.colors import cluster_colors

#: Grey is left out: it marks rows that belong nowhere. Past the last, they begin again.
CLASS_COLORS = [color for color in (*Category10_10, *Category20_20[1::2]) if color not in ("#7f7f7f", "#c7c7c7")]
GREY = "#5b6675"


def cluster_palette(k: int) -> list[str]:
    """The same as in the library's figures and maps."""
    return [RGB(*color).to_hex() for color in (cluster_colors(max(k, 1)) * 255).round().astype(int).tolist()]
