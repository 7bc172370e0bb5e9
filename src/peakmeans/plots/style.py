"""The look that the figures share."""

import io
import itertools
import math
import textwrap
from collections import Counter
from collections.abc import Iterable
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from peakmeans.outputs.colors import PALETTE
from peakmeans.sources.storage.files import common_prefix

INK, MUTED, FAINT = "#222222", "#666666", "#e4e4e4"
BLUE, ACCENT = PALETTE[0], PALETTE[5]
#: For any text that comes from the user, in which matplotlib would otherwise read $…$ as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: In characters. A name takes up to three lines.
MAX_NAME_LENGTH, LINE_LENGTH = 72, 32
#: Inches that fill a phone's screen, and the characters of a panel's title that fit in them.
NARROW_WIDTH, NARROW_TITLE = 3.6, 42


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


def stack(figure: Figure) -> None:
    """Lay a figure of `panels` out again in one narrow column. Its text keeps its size, and wraps."""
    found = [axes for axes in figure.axes if axes.get_subplotspec() is not None]
    height = min((figure.get_figheight() - 0.4) / found[0].get_gridspec().nrows, 3.3)  # type: ignore[union-attr]
    grid = figure.add_gridspec(len(found), 1)
    for number, axes in enumerate(found):
        axes.set_subplotspec(grid[number])
        axes.set_title(_wrapped(axes.get_title("left"), NARROW_TITLE), {}, "left", size=9)
    figure.set_figwidth(NARROW_WIDTH)
    headline(figure, figure.get_suptitle())
    lines = figure.get_suptitle().count("\n")
    for box in list(figure.legends):
        entries = dict(zip((text.get_text() for text in box.get_texts()), box.legend_handles, strict=True))
        columns = max(1, 48 // (max(map(len, entries)) + 6))
        box.remove()
        legend(figure, {_wrapped(label, NARROW_TITLE): handle for label, handle in entries.items()}, columns)
        lines += math.ceil(len(entries) / columns)
    figure.set_figheight(height * len(found) + 0.3 + 0.18 * lines)


def _wrapped(text: str, length: int) -> str:
    return "\n".join(textwrap.fill(line, length) for line in text.split("\n"))


def headline(figure: Figure, text: str) -> None:
    text = textwrap.fill(text, round(10 * figure.get_figwidth()))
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


def legend(figure: Figure, entries: dict[str, Any], columns: int = 7) -> None:
    box = figure.legend(
        entries.values(),
        entries,
        loc="outside lower center",
        ncols=min(len(entries), columns),
        frameon=False,
        fontsize=8,
    )
    for text in box.get_texts():
        text.set(**PLAIN)


def labels(names: Iterable[object], line_length: int = LINE_LENGTH) -> list[str]:
    """Names in short lines. A long one keeps the part that tells it from the others, or else gets its number."""
    texts = [" ".join(str(name).split()) for name in names]
    ordered = sorted(set(texts))
    # The name that shares the longest beginning with another is next to it in order.
    shared = [0, *(len(common_prefix(pair)) for pair in itertools.pairwise(ordered)), 0]
    cut = {text: _shortened(text, max(shared[number : number + 2])) for number, text in enumerate(ordered)}
    uses = Counter(cut[text] for text in texts)
    return [
        textwrap.fill(cut[text] + f" (#{number})" * (uses[cut[text]] > 1), line_length)
        for number, text in enumerate(texts)
    ]


def _shortened(text: str, n_shared: int) -> str:
    third = MAX_NAME_LENGTH // 3
    if len(text) > MAX_NAME_LENGTH and n_shared > 2 * third:
        resume = min(n_shared, len(text) - third)
        # At whole words, if there are any.
        resume = max(text.rfind(" ", resume - third, resume) + 1, resume - third)
        text = f"{text[: third - 3].rsplit(' ', 1)[0]} … {text[resume:]}"
    return text if len(text) <= MAX_NAME_LENGTH else text[: MAX_NAME_LENGTH - 1] + "…"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
