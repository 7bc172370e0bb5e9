"""The look that the figures share."""

from __future__ import annotations

import io
import math
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from peakmeans.outputs.colors import PALETTE

INK, MUTED, FAINT = "#222222", "#666666", "#e4e4e4"
BLUE, ACCENT = PALETTE[0], PALETTE[5]
#: For any text that comes from the user, in which matplotlib would otherwise read $…$ as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_NAME_LENGTH = 26


class Picture(Figure):
    """A figure that a notebook shows without pyplot's help."""

    def _repr_png_(self) -> bytes:
        return png(self, 100)


def png(figure: Figure, dpi: int) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def panels(count: int, size: tuple[float, float], most_columns: int = 4) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each `size` inches, in rows that are as even as possible."""
    rows = math.ceil(count / most_columns)
    columns = math.ceil(count / rows)
    figure = Picture(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    found = [figure.add_subplot(rows, columns, number + 1) for number in range(count)]
    for axes in found:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(MUTED)
        axes.tick_params(colors=MUTED, labelsize=8)
        for axis in (axes.xaxis, axes.yaxis):
            axis.get_offset_text().set(size=8, color=MUTED)
    return figure, found


def headline(figure: Figure, text: str) -> None:
    figure.suptitle(text, x=0.01, ha="left", color=INK, size=11, weight="bold", **PLAIN)


def annotate(axes: Axes, title: str = "", x: str = "", y: str = "", color: str = INK) -> None:
    axes.set_title(title, loc="left", size=9, color=color, **PLAIN)
    axes.set_xlabel(x, size=9, color=INK, **PLAIN)
    axes.set_ylabel(y, size=9, color=INK, **PLAIN)


def as_chart(axes: Axes) -> None:
    """Whole numbers along x, and faint rules across."""
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.ticklabel_format(axis="y", useOffset=False)
    if axes.get_ylim()[1] >= 1e5:
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
    axes.grid(axis="y", color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)


def legend(figure: Figure, entries: dict[str, Any]) -> None:
    box = figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=min(len(entries), 7), frameon=False, fontsize=8
    )
    for text in box.get_texts():
        text.set(**PLAIN)


def short(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= MAX_NAME_LENGTH else text[: MAX_NAME_LENGTH - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
