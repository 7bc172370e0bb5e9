"""Clusters as a density plot, with their centres and the centres' path from the start."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree
from sklearn.utils.extmath import randomized_svd

from peakmeans.engine.block import prepare
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.outputs.colors import cluster_colors
from peakmeans.outputs.html import feature_names, model_title
from peakmeans.plots import style
from peakmeans.plots.reading import MAX_PARTITIONS, thinned
from peakmeans.sources.options import listed
from peakmeans.statistics.sample import SAMPLE_BYTES, SampleOf

SAMPLE_ROWS, CELLS = 100_000, 220
#: Fewer rows than this make a lumpy density, and are drawn one by one.
MIN_ROWS_FOR_DENSITY = 3000
MAX_NUMBERED = 30
#: A centre that moves by less than this share of the frame hides its own path.
LEAST_MOVE = 0.02


def clusters(
    model: Clusterer, X: Any, features: Sequence[str | int] | None = None, max_partitions: int | None = MAX_PARTITIONS
) -> Figure:
    """A sample of `X`, coloured by cluster and shaded by density, with the path of the centres if they moved.

    Where the method has covariances, an ellipse shows each.

    Parameters
    ----------
    model : Clusterer
        A fitted estimator.
    X : array-like, frame, path or Dataset
        The rows: anything that `open_dataset` reads, or what it returned.
    features : sequence of str or int, optional
        One or two, by name or number. By default, data of more is seen in the plane that best separates the centres.
    max_partitions : int or None, default 64
        The most partitions to draw the sample from, spread over the data. None takes all.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> X = [[0.0, 0.0], [0.0, 2.0], [8.0, 0.0], [8.0, 2.0]]
    >>> model = pm.KMeans(2, random_state=0).fit(X)
    >>> pm.plots.clusters(model, X).savefig("clusters.png")
    """
    fitted = model.model_
    data, space = fitted.schema.open(X), fitted.schema.space
    chosen = _chosen_features(features, feature_names(model))
    data, remark = thinned(data.through(space.view), max_partitions)
    sampler = SampleOf(min(SAMPLE_ROWS, SAMPLE_BYTES // (4 * model.n_features_in_)), 0)
    sample = sampler.sample(data.reduce(sampler))
    if not len(sample):
        raise InputError(f"There is no usable row to draw in {data.source.name}{remark}.")
    rows = prepare(sample.values, None, sample.values.dtype, partial=space.partial).values
    labels, rows = fitted.labels(rows), fitted.centers.filled(rows)
    place, names = _principal_plane(model, rows) if chosen is None else _feature_plane(model, chosen)
    steps = [entry["centers"] for entry in model.history_ if "centers" in entry]
    path = np.array(
        [place(fitted.schema.project(at)) for at in (model.initial_centers_, *steps, model.cluster_centers_)]
    )
    points, palette = place(rows), cluster_colors(len(model.cluster_centers_))
    limits = _limits(points, path)

    figure, [axes] = style.panels(1, (7.2, 4.4))
    if len(names) == 1:
        _draw_histogram(axes, points[:, 0], palette, labels, sample.row_weights, limits[0])
        path = np.concatenate([path, np.zeros_like(path)], axis=2)
    else:
        _draw_rows(axes, points, palette[labels], sample.row_weights, limits)
        axes.set_ylim(*limits[1])
    axes.set_xlim(*limits[0])
    ends = path[-1, :, : len(names)]
    visible = np.asarray(((ends >= limits[:, 0]) & (ends <= limits[:, 1])).all(axis=1))
    # A search on the sample may only have renumbered the centres, so each point is measured to the nearest one.
    framed = path[:, :, : len(names)] / np.ptp(limits, axis=1)
    moved = KDTree(framed[-1]).query(framed)[0].max() > LEAST_MOVE
    entries = _draw_centers(axes, path, visible, f"start ({model.init_})" if moved else None)
    if fitted.shapes is not None and len(names) == 2:
        pairs = zip(fitted.centers.points, fitted.shapes, strict=True)
        curves = [ellipse(place, center, shape) for center, shape in pairs]
        outlines = LineCollection(curves, colors=style.INK, linewidths=0.8, linestyles="--")
        entries["two standard deviations"] = axes.add_collection(outlines, False)
    style.legend(figure, entries)
    shown = style.counted(len(sample), "row")
    note = f"{shown}{remark}" if sample.complete else f"A sample of {shown}{remark}"
    note += "" if visible.all() else f"; {style.counted(int((~visible).sum()), 'centre')} far outside the frame"
    style.annotate(axes, note, names[0], names[1] if len(names) > 1 else "share of rows", style.MUTED)
    style.headline(figure, model_title(model))
    return figure


def _chosen_features(features: Sequence[str | int] | None, names: list[str]) -> list[int] | None:
    if features is None:
        return list(range(len(names))) if len(names) <= 2 else None
    wanted = [features] if isinstance(features, str | Integral) else list(features)
    if not 1 <= len(wanted) <= 2:
        raise InputError(f"A picture shows one or two features, not {len(wanted)}.")
    for feature in wanted:
        if feature not in (range(len(names)) if isinstance(feature, Integral) else names):
            raise InputError(f"There is no feature {feature!r}. Give a number from 0, or one of {listed(names)}.")
    return [names.index(feature) if isinstance(feature, str) else int(feature) for feature in wanted]


#: Takes points of the metric's space to the picture's coordinates; and those coordinates' names.
Plane = tuple[Callable[[NDArray], NDArray], list[str]]


def _feature_plane(model: Clusterer, chosen: list[int]) -> Plane:
    schema = model.model_.schema
    names, unit = style.labels(feature_names(model), 40), " (of the unit vector)" if schema.space.spherical else ""
    return (
        lambda points: schema.restore(points)[:, chosen].astype(np.float64),
        [names[feature] + unit for feature in chosen],
    )


def _principal_plane(model: Clusterer, values: NDArray) -> Plane:
    shares, head = model.cluster_sizes_ / model.cluster_sizes_.sum(), values[:512]
    centers = model.model_.centers.points
    mean = shares @ centers
    # A faint part of the sample decides whatever the centres leave open, as two of them do the second axis.
    spread = np.vstack([(centers - mean) * np.sqrt(shares)[:, None], (head - mean) * 0.1 / np.sqrt(len(head))])
    directions = randomized_svd(spread, 2, random_state=0)[2].T.astype(values.dtype)
    origin = mean.astype(values.dtype)
    names = [f"{ordinal} principal axis of the centres" for ordinal in ("first", "second")]
    return lambda points: ((points - origin) @ directions).astype(np.float64), names


def ellipse(place: Callable[[NDArray], NDArray], center: NDArray, covariance: NDArray) -> NDArray:
    """The outline of a covariance, or of a diagonal one, at two standard deviations in the picture.

    `place` takes points of the metric's space to the picture. It may bend each axis, as undoing a logarithm does.
    """
    variances = covariance if covariance.ndim == 1 else covariance.diagonal()
    slopes = np.empty((len(center), 2))
    for start in range(0, len(center), 256):
        deviations = np.sqrt(variances[start : start + 256])[:, None]
        steps = deviations * np.eye(len(deviations), len(center), start)
        slopes[start : start + 256] = (place(center + steps) - place(center[None])) / deviations
    pulled = covariance[:, None] * slopes if covariance.ndim == 1 else covariance @ slopes
    # The picture's axes may be in very different units.
    units = np.sqrt((slopes * pulled).sum(axis=0)) + np.finfo(float).tiny
    strengths, directions = np.linalg.eigh((slopes / units).T @ (pulled / units))
    reach = pulled / units @ directions / np.sqrt(np.where(strengths > 1e-12, strengths, np.inf))
    angles = np.linspace(0, 2 * np.pi, 97)
    return place(center + 2 * np.column_stack([np.cos(angles), np.sin(angles)]) @ reach.T)


def _limits(points: NDArray, path: NDArray) -> NDArray:
    """For each axis, a range that holds nearly all the rows, and the centres unless they would dwarf the rows."""
    low, high = np.quantile(points, [0.001, 0.999], axis=0)
    span = np.where(high > low, high - low, np.maximum(np.abs(high) * 1e-3, 1))
    ends = np.vstack([low, high, path[0], path[-1], *([points] if len(points) < MIN_ROWS_FOR_DENSITY else [])])
    ends = np.where((ends >= low - 3 * span) & (ends <= high + 3 * span), ends, low)
    return np.column_stack([ends.min(axis=0) - 0.06 * span, ends.max(axis=0) + 0.06 * span])


def _draw_histogram(axes: Axes, x: NDArray, palette: NDArray, labels: NDArray, weights: NDArray, span: NDArray) -> None:
    edges = np.linspace(span[0], span[1], int(np.clip(np.sqrt(len(x)), 20, 120)) + 1)
    # Stacked by colour; past a few dozen clusters, colours repeat.
    bands = min(len(palette), MAX_NUMBERED)
    heights = np.histogram2d(labels % bands, x, [np.arange(bands + 1), edges], weights=weights / weights.sum())[0]
    for top, height, color in zip(heights.cumsum(axis=0), heights, palette, strict=False):
        axes.stairs(top, edges, baseline=top - height, fill=True, color=color, linewidth=0)
    axes.set_ylim(np.array([-0.05, 1.05]) * heights.sum(axis=0).max())


def _draw_rows(axes: Axes, points: NDArray, tints: NDArray, weights: NDArray, limits: NDArray) -> None:
    x, y = points.T
    if len(points) < MIN_ROWS_FOR_DENSITY:
        axes.scatter(x, y, s=14, c=tints, alpha=0.7, linewidths=0)
        return
    blur = 0.9 * (SAMPLE_ROWS / len(points)) ** 0.15
    density, *channels = (
        gaussian_filter(np.histogram2d(x, y, CELLS, limits, weights=weights * part)[0].T, blur)
        for part in (1, *tints.T)
    )
    filled = density > 0
    # A root keeps thin clusters in sight beside dense ones.
    opacity = np.sqrt(density / np.quantile(density[filled], 0.995)) if filled.any() else density
    image = np.dstack([*(channel / np.where(filled, density, 1) for channel in channels), opacity])
    axes.imshow(image.clip(0, 1), extent=tuple(limits.ravel()), origin="lower", aspect="auto", interpolation="bilinear")


def _draw_centers(axes: Axes, path: NDArray, visible: NDArray, start: str | None) -> dict[str, Any]:
    """`path` is steps × centres × 2, and is drawn only if its `start` is named. Returns the legend's entries."""
    few, (x, y) = path.shape[1] <= MAX_NUMBERED, path.transpose(2, 0, 1)
    entries: dict[str, Any] = {}
    if start is not None:
        trails = LineCollection(list(path.swapaxes(0, 1)), colors=style.INK, linewidths=0.9)
        axes.add_collection(trails, False)
        starts = axes.scatter(x[0], y[0], s=22 if few else 6, marker="x", color=style.INK, linewidths=1, zorder=3)
        entries = {start: starts, "path": trails}
    ends = axes.scatter(x[-1], y[-1], s=150 if few else 14, color="white", edgecolors=style.INK, linewidths=1, zorder=4)
    for number in np.flatnonzero(visible & few):
        axes.text(
            x[-1, number],
            y[-1, number],
            str(number),
            size=8,
            ha="center",
            va="center_baseline",
            color=style.INK,
            zorder=5,
        )
    return entries | {"centre": ends}
