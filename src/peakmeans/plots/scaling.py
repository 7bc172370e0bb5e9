"""The figure of a scaling experiment."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from peakmeans.plots import style
from peakmeans.plots.style import INK, MUTED, PALETTE

LINES = {"strong": (PALETTE[0], "o-"), "weak": (PALETTE[5], "s-")}
BARS = {"reading": PALETTE[4], "computing": PALETTE[2], "scheduling": PALETTE[1]}


def scaling(result: Any) -> Figure:
    """A `Scaling`'s speed-up, efficiency, time against size and split of the time, with its projection in words."""
    table = result.table
    by_workers, by_size = table[table["experiment"] != "size"], table[table["experiment"] == "size"]
    figure, panels = style.panels(2 * bool(len(by_workers)) + bool(len(by_size)) + 2, (4.0, 2.9), most_columns=3)
    *charts, split, words = panels
    for axes in (*charts, split):
        style.as_chart(axes)
    entries = _speed(charts[0], charts[1], by_workers) if len(by_workers) else {}
    if len(by_size):
        spread = [by_size["seconds"] - by_size["fastest"], by_size["slowest"] - by_size["seconds"]]
        charts[-1].errorbar(by_size["rows"], by_size["seconds"], np.maximum(spread, 0), fmt="o-", color=INK, capsize=2)
        charts[-1].set(xlim=(0, None), ylim=(0, None))
        charts[-1].xaxis.set_major_formatter(EngFormatter(sep=""))
        style.annotate(
            charts[-1], f"seconds a pass, on {style.counted(int(by_size['workers'].max()), 'worker')}", "rows"
        )
    entries |= _split(split, table)
    words.set_axis_off()
    text = "\n\n".join(textwrap.fill(remark, 60) for remark in result.remarks)
    words.text(0, 1, text, size=8, color=INK, va="top", transform=words.transAxes, **style.PLAIN)
    style.legend(figure, entries)
    style.headline(figure, f"Scaling of a pass over up to {style.counted(int(table['rows'].max()), 'row')}")
    return figure


def _speed(left: Axes, right: Axes, table: Any) -> dict[str, Any]:
    entries = {}
    for name, points in table.groupby("experiment", sort=False):
        color, marks = LINES[name]
        for axes, column in ((left, "speed_up"), (right, "efficiency")):
            [entries[f"{name} scaling"]] = axes.plot(points["workers"], points[column], marks, color=color)
            ends = (points[column] * points["seconds"] / points[end] for end in ("slowest", "fastest"))
            axes.vlines(points["workers"], *ends, color=color, linewidth=1)
    ideal: dict[str, Any] = {"color": MUTED, "linestyle": ":", "linewidth": 1}
    [entries["ideal"]] = left.plot(points["workers"], points["threads"] / points["threads"].min(), **ideal)
    right.axhline(1, **ideal)
    right.yaxis.set_major_formatter(PercentFormatter(1))
    for axes, title in ((left, "speed-up"), (right, "efficiency")):
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
        style.annotate(axes, title, "workers")
    return entries


def _split(axes: Axes, table: Any) -> dict[str, Any]:
    entries, places, rows = {}, np.arange(len(table)), EngFormatter(places=1, sep="")
    below = np.zeros(len(table))
    for part, color in BARS.items():
        entries[part] = axes.bar(places, table[part], bottom=below, color=color)
        below = below + table[part].to_numpy()
    names = [f"{point.experiment}, {point.workers}, {rows(point.rows)}" for point in table.itertuples()]
    axes.set_xticks(places, names, rotation=45, ha="right", size=7)
    style.annotate(axes, "seconds a pass", "experiment, workers, rows")
    return entries
