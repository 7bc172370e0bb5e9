"""What sets each cluster apart, as a heat map."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from peakmeans.errors import InputError
from peakmeans.outputs.description.result import Description
from peakmeans.outputs.description.words import percent
from peakmeans.plots import style

MAX_CLUSTERS, MAX_FEATURES, MAX_LEVELS, MAX_LEVELS_OF_COLUMN = 16, 20, 10, 4
#: In standard deviations: where the colours end, and what a level must reach in some cluster to be shown.
DARKEST, LEAST_LEVEL_SCORE = 2.0, 0.2
COLORS = colormaps["RdBu_r"]


class Scores(NamedTuple):
    """A heat map's content: a row for each feature and then each level; a column for each cluster and for all rows."""

    title: str
    names: list[str]
    headings: list[str]
    cells: np.ndarray
    texts: list[list[str]]
    n_features: int


def heat_map(description: Description) -> Figure:
    """Each cluster's means and shares of levels, coloured by how far they lie from those of all the rows.

    It shows the sixteen largest clusters, and the twenty features and ten levels that differ most among them.

    Parameters
    ----------
    description : Description
        What a model's `describe` returned.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> figure = pm.plots.heat_map(pm.KMeans(2, random_state=0).fit(X).describe(X))
    """
    if not isinstance(description, Description):
        raise InputError(f"A heat map shows what `model.describe(X)` returns, not a {type(description).__name__}.")
    title, names, headings, cells, texts, n_features = scores_of(description)
    names = style.labels(names, 2 * style.MAX_NAME_LENGTH)
    cell_width = max(0.62, 0.072 * max(len(text) for line in texts for text in line))
    width = cell_width * cells.shape[1] + 0.07 * max(map(len, names)) + 1.2
    figure, [axes] = style.panels(1, (max(width, 6.0), 0.27 * max(len(names), 5) + 0.8))
    image = axes.imshow(cells, cmap=COLORS, vmin=-DARKEST, vmax=DARKEST, aspect="auto", interpolation="nearest")
    for (y, x), score in np.ndenumerate(cells):
        axes.text(x, y, texts[y][x], ha="center", va="center", size=8, color=cell_colors(score)[1])
    axes.set_xticks(range(len(headings)), headings)
    axes.set_yticks(range(len(names)), names, **style.PLAIN)
    axes.tick_params(length=0, labelcolor=style.INK, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    axes.axvline(len(headings) - 1.5, color="white", linewidth=4)
    axes.axhline(n_features - 0.5, color="white", linewidth=4 * (len(names) > n_features))
    bar = figure.colorbar(image, ax=axes, extend="both", aspect=30, ticks=np.arange(-DARKEST, DARKEST + 1))
    bar.set_label("standard deviations\nfrom all rows", size=8, color=style.MUTED)
    bar.ax.tick_params(colors=style.MUTED, labelsize=8)
    style.headline(figure, title)
    return figure


def cell_colors(score: float) -> tuple[str, str]:
    """Of a cell, and of its text."""
    fill = "white" if np.isnan(score) else to_hex(COLORS(float(score) / (2 * DARKEST) + 0.5))
    return fill, "white" if abs(score) > 0.6 * DARKEST else style.INK


def scores_of(description: Description) -> Scores:
    shares = description.clusters["share"].to_numpy()
    shown = np.sort(np.argsort(-shares, kind="stable")[:MAX_CLUSTERS])
    names, scores, texts = [], [], []
    for rows in _strongest(description.features, shares, shown)[:MAX_FEATURES]:
        figure_name = "median" if rows["wild"].iloc[0] else "mean"
        names.append(str(rows["feature"].iloc[0]) + " (median)" * (figure_name == "median"))
        scores.append(rows["score"])
        texts.append(_numbers(np.append(rows[figure_name], rows[f"overall_{figure_name}"].iloc[0])))
    n_features = len(names)
    columns: list[str] = []
    for rows in _strongest(description.categories, shares, shown):
        column, level = rows[["column", "level"]].iloc[0]
        room = len(columns) < MAX_LEVELS and columns.count(column) < MAX_LEVELS_OF_COLUMN
        if room and rows["score"].abs().max() >= LEAST_LEVEL_SCORE * bool(names):
            columns.append(column)
            names.append(f"{column}: {'missing' if pd.isna(level) else level}")
            scores.append(rows["score"])
            texts.append(["" if np.isnan(x) else percent(x) for x in (*rows["share"], rows["overall_share"].iloc[0])])
    if not names:
        raise InputError("There is nothing to draw: the description has no features and no levels.")
    cells = np.pad(np.array(scores), [(0, 0), (0, 1)])
    headings = [*(f"{cluster}\n{percent(shares[cluster])}" for cluster in shown), "all\nrows"]
    limits = ((len(shown), len(shares), "clusters"), (n_features, len(description.features) // len(shares), "features"))
    parts = " and ".join(f"{some} of {total:,} {what}" for some, total, what in limits if some < total)
    title = "What sets each cluster apart" + f": {parts}" * bool(parts)
    return Scores(title, names, headings, cells, texts, n_features)


def _strongest(frame: pd.DataFrame, shares: np.ndarray, shown: np.ndarray) -> list[pd.DataFrame]:
    """For the features or levels whose variance the shown clusters explain best, the rows of those clusters."""
    n_keys = len(frame) // len(shares)
    scores = frame["score"].to_numpy().reshape(len(shares), n_keys)[shown]
    order = np.argsort(-np.nansum(shares[shown, None] * scores**2, axis=0), kind="stable")
    return [frame.iloc[shown * n_keys + key] for key in order[: 4 * MAX_FEATURES]]


def _numbers(values: np.ndarray) -> list[str]:
    """With the same decimals throughout: enough to tell them apart."""
    if not (present := values[np.isfinite(values)]).size:
        return [""] * len(values)
    size = np.abs(present).max()
    decimals = int(max(0, 1 - np.floor(np.log10(np.ptp(present) or size or 1))))
    if size >= 1e10 or decimals > 6:
        digits = int(np.clip(np.log10(size / (np.ptp(present) or size)) + 3, 3, 9))
        return ["" if np.isnan(x) else f"{x:.{digits}g}" for x in values]
    return ["" if np.isnan(x) else f"{x:z,.{decimals}f}" for x in values]
