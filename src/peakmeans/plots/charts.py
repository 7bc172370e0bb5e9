"""Charts of results that are already small: polygons, a fit's history, a sweep and a comparison."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from peakmeans.estimators.base import Clusterer
from peakmeans.init.polygons import Polygons, frequency_polygons
from peakmeans.outputs.colors import cluster_colors
from peakmeans.outputs.html import model_title
from peakmeans.plots import style
from peakmeans.plots.style import ACCENT, BLUE, INK, MUTED
from peakmeans.validity.indices import INDICES

MAX_POLYGONS = 12
#: Iterations that change the objective by less than this share of it have no course worth drawing.
LEAST_CHANGE = 1e-3


def polygons(X: Any, bins: int | str = 20, threshold: float = 1) -> Figure:
    """Frequency polygons and their peaks, with InoFrep's feature in colour.

    Of many features, it shows the twelve with most peaks. It leaves out those of only two values.

    Parameters
    ----------
    X : Polygons, array-like, frame, path or Dataset
        What `frequency_polygons` returned, or data for it to count.
    bins : int or str, default 20
        As in `frequency_polygons`.
    threshold : float, default 1
        Bins with fewer rows than this are dropped before peaks are sought.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> figure = pm.plots.polygons(X)
    """
    found = X if isinstance(X, Polygons) else frequency_polygons(X, bins)
    peaks, selected = [polygon.peaks(threshold) for polygon in found], found.selected(threshold)
    # A feature of two values, such as a level of a category, has no shape to show.
    varied = [n for n, polygon in enumerate(found) if polygon.counts[1:-1].any() or n == selected.feature]
    shown = sorted(sorted(varied, key=lambda feature: -len(peaks[feature].values))[:MAX_POLYGONS])
    names = style.labels(polygon.name for polygon in found)
    figure, panels = style.panels(len(shown), (max(2.7, 6.4 / len(shown)), 2.2))
    for axes, feature in zip(panels, shown, strict=True):
        polygon, color = found[feature], ACCENT if feature == selected.feature else MUTED
        axes.stairs(polygon.counts, polygon.edges, fill=True, color=color, alpha=0.15)
        axes.plot(polygon.mids, polygon.counts, color=color, linewidth=1.3)
        axes.plot(
            *peaks[feature], "o", color=color, markersize=5, markeredgecolor="white", clip_on=False, in_layout=False
        )
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set(major_locator=MaxNLocator(4, integer=True), major_formatter=EngFormatter(sep=""))
        title = f"{names[feature]}: {style.counted(len(peaks[feature].values), 'peak')}"
        style.annotate(axes, textwrap.fill(title, style.LINE_LENGTH), y="rows", color=color)
    some = f" of {len(shown)} of {len(found):,} features" if len(shown) < len(found) else ""
    style.headline(figure, f"Frequency polygons{some}: InoFrep takes {names[selected.feature]}")
    return figure


def _objectives(model: Clusterer) -> NDArray:
    # An entry holds the objective before its update.
    return np.array([*(entry["objective"] for entry in model.history_), model.objective_])


def settled_at_start(model: Clusterer) -> str:
    """A sentence that says so, if the iterations had next to nothing left to do. Otherwise it is empty."""
    if not (model.converged_ and np.ptp(_objectives(model)) <= LEAST_CHANGE * abs(model.objective_)):
        return ""
    return (
        "The start and any work on the sample had all but reached the result. The fit converged after "
        f"{style.counted(model.n_iter_, 'iteration')} on all rows, with the objective within {LEAST_CHANGE:.1%} "
        "of where it began."
    )


def convergence(model: Clusterer) -> Figure:
    """The objective and the length of the step at each iteration, with those that needed a pass marked.

    Parameters
    ----------
    model : Clusterer
        A fitted estimator.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> figure = pm.plots.convergence(model)
    """
    check_is_fitted(model)
    shifts, passes = (np.array([entry[key] for entry in model.history_]) for key in ("shift", "passes"))
    figure, (left, right) = style.panels(2, (3.8, 2.8))
    left.plot(_objectives(model), ".-", color=BLUE, linewidth=1.3)
    iterations, passed = np.arange(1, len(shifts) + 1), np.diff(passes, prepend=0) > 0
    [steps] = right.plot(iterations, shifts, ".-", color=BLUE, linewidth=1.3)
    [marks] = right.plot(iterations[passed], shifts[passed], "o", color=ACCENT, markersize=4)
    for axes, title in ((left, "objective"), (right, "sum of the centres' squared steps")):
        style.as_chart(axes)
        style.annotate(axes, title, "iteration")
    if (shifts > 0).any():
        right.set_yscale("log", nonpositive="mask")
    if note := settled_at_start(model):
        figure.supxlabel(textwrap.fill(note, 100), x=0.01, ha="left", size=9, color=MUTED)
    if not passed.all() and not note:
        style.legend(figure, {"iteration": steps, "after a pass over all rows": marks})
    else:
        marks.remove()
    outcome = "converged after" if model.converged_ else "not converged after"
    style.headline(figure, f"{model_title(model)}: {outcome} {style.counted(model.n_iter_, 'iteration')}")
    return figure


def indices(sweep: Any) -> Figure:
    """A `Sweep`'s objective and each of its indices against k, with each one's choice and the recommendation.

    Parameters
    ----------
    sweep : Sweep
        What `peakmeans.sweep` returned.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.sweep(pm.KMeans(random_state=0), X, range(2, 5))
    >>> figure = pm.plots.indices(result)
    """
    table = sweep.table.replace([np.inf, -np.inf], np.nan)
    criteria = [name for name in ("bic", "aic") if name in table]
    names = [*criteria, *(name for name in INDICES if name in table)]
    figure, panels = style.panels(
        1 + len(names), (3.6, 2.3) if len(names) == 3 else (2.7, 2.1), 2 if len(names) == 3 else 4
    )
    entries = {}
    for axes, name in zip(panels, ["objective", *names], strict=True):
        entries["recommended"] = axes.axvline(sweep.best_k, color=INK, linewidth=0.8, linestyle=":")
        axes.plot(table["k"], table[name], ".-" if len(table) < 40 else "-", color=BLUE, linewidth=1.3)
        title = f"{name.upper()} ↓" if name in criteria else "Objective"
        if name in INDICES:
            sampled = name == "silhouette" and table["silhouette_is_estimate"].any()
            title = (
                f"{INDICES[name].title}{', estimated' * bool(sampled)} {'↑' if INDICES[name].best == 'high' else '↓'}"
            )
        if k := sweep.choices.get(name):
            [entries["the index's choice; its arrow points to better"]] = axes.plot(
                k, table[name][k], "o", color=ACCENT
            )
        style.as_chart(axes)
        style.annotate(axes, title, "k")
    style.legend(figure, entries)
    style.headline(figure, f"{sweep.best.model_.title}: k = {sweep.best_k} recommended")
    return figure


def comparison(result: Any) -> Figure:
    """A `Comparison`'s iterations, times, objective and error index, for each start and k.

    Parameters
    ----------
    result : Comparison
        What `peakmeans.compare` returned.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> result = pm.compare(pm.KMeans(4, random_state=0), X, starts=["inofrep", "random"], repeats=2)
    >>> figure = pm.plots.comparison(result)
    """
    table = result.table.reset_index(drop=True)
    lowest = table.groupby("k")["objective"].transform("min")
    measures = {
        "iterations: mean and range": table["mean_iterations"],
        "objective above the best start's, %": ((table["objective"] - lowest) / lowest.abs()).where(lowest != 0, 0)
        * 100,
        "mean seconds to start": table["start_seconds"],
        "mean seconds to fit": table["fit_seconds"],
    }
    if "error_index" in table and table["error_index"].notna().any():
        measures["error index"] = table["error_index"]
    starts, ks = table["start"].unique(), np.sort(table["k"].unique())
    figure, panels = style.panels(len(measures), (3.6, 2.4), 2 if len(measures) == 4 else 3)
    width, entries = 0.8 / len(starts), {}
    for number, (start, color) in enumerate(zip(starts, cluster_colors(len(starts)), strict=True)):
        rows = table[table["start"] == start]
        x = np.searchsorted(ks, rows["k"]) + (number + 0.5) * width - 0.4
        for axes, values in zip(panels, measures.values(), strict=True):
            entries[str(start)] = axes.bar(x, values[rows.index], width, color=color)
        panels[0].vlines(x, rows["min_iterations"], rows["max_iterations"], color=INK, linewidth=0.8)
    for axes, title in zip(panels, measures, strict=True):
        style.as_chart(axes)
        ticks = np.arange(0, len(ks), 1 + len(ks) // 13)
        axes.set_xticks(ticks, map(str, ks[ticks]))
        axes.set_ylim(0, None)
        style.annotate(axes, title, "k")
    # Otherwise rounding errors would fill the panel, as if one start were far worse.
    panels[1].set_ylim(0, max(panels[1].get_ylim()[1], 100 * LEAST_CHANGE))
    style.legend(figure, entries)
    style.headline(figure, "Starts compared: lower is better")
    return figure
