"""A raster's label and membership maps."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from peakmeans.engine.block import Block
from peakmeans.engine.job import Statistic
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer
from peakmeans.kernels.compiling import frozen
from peakmeans.methods.model import Model
from peakmeans.outputs.colors import cluster_colors
from peakmeans.outputs.html import model_title
from peakmeans.plots import style
from peakmeans.plots.reading import MAX_PARTITIONS, allowance
from peakmeans.sources.base import Source, cells_holding
from peakmeans.statistics.totals import STRIP_CELLS

MAX_SIDE, MAX_MEMBERSHIP_MAPS, MAX_LEGEND = 600, 8, 14


class _Pixels(Statistic[list[tuple[NDArray, NDArray]]]):
    """For some sorted positions: their numbers among these, and each one's label and then its shown memberships."""

    name = "map"

    def __init__(self, wanted: NDArray, model: Model, shown: NDArray) -> None:
        self.wanted, self.model, self.shown = wanted, model, shown

    def summarize(self, block: Block) -> list[tuple[NDArray, NDArray]]:
        if not len(positions := block.positions()):
            return []
        numbers = np.arange(*np.searchsorted(self.wanted, [positions[0], positions[-1] + 1]))
        rows = np.searchsorted(positions, self.wanted[numbers])
        here = positions[rows] == self.wanted[numbers]
        numbers, rows, step = numbers[here], rows[here], max(16, STRIP_CELLS // self.model.n_clusters)
        return [
            (numbers[start : start + step], self._describe(frozen(block.values[rows[start : start + step]])))
            for start in range(0, len(rows), step)
        ]

    def merge(self, left: list[Any], right: list[Any]) -> list[Any]:
        return left + right

    def _describe(self, values: NDArray) -> NDArray:
        memberships = [self.model.memberships(values)[:, self.shown]] if len(self.shown) else []
        return np.column_stack([self.model.labels(values), *memberships]).astype(np.float32)


def raster(
    model: Clusterer, X: Any, at: Mapping[str, int] | None = None, max_partitions: int | None = MAX_PARTITIONS
) -> Figure:
    """The label map of `X` and, for fuzzy c-means, the membership maps of its eight largest clusters.

    Parameters
    ----------
    model : Clusterer
        A fitted estimator.
    X : DataArray, path or Dataset
        A raster: its rows lie along two or more dimensions.
    at : dict of str to int, optional
        An index along each dimension that is not drawn, such as {"time": 3}. By default the first.
    max_partitions : int or None, default 64
        The most partitions to read. A raster of more is shown by its middle; None shows all of it.

    Returns
    -------
    matplotlib.figure.Figure
        Save it with `savefig`, or show it in a notebook.

    Examples
    --------
    >>> import peakmeans as pm
    >>> import numpy as np
    >>> import xarray as xr
    >>> scene = xr.DataArray(np.random.default_rng(0).random((3, 20, 30)), dims=("band", "y", "x"))
    >>> figure = pm.plots.raster(pm.KMeans(2, random_state=0).fit(scene), scene)
    """
    fitted = model.model_
    data, k = fitted.schema.open(X), fitted.n_clusters
    source = data.source
    dims = source.coordinates.dims if source.coordinates else tuple(f"axis {i}" for i in range(len(source.shape)))
    fixed = _fixed_axes(source, dims, at or {})
    down, across = (axis for axis in range(len(dims)) if axis not in fixed)
    windows = _windows(source.grid[down], source.grid[across], max_partitions)
    step = math.ceil(max(map(len, windows)) / MAX_SIDE)
    picks = {axis: [index] for axis, index in fixed.items()} | {down: windows[0][::step], across: windows[1][::step]}
    wanted = np.ravel_multi_index(np.ix_(*(picks[axis] for axis in range(len(dims)))), source.shape).ravel()
    shown = np.sort(np.argsort(-model.cluster_sizes_, kind="stable")[: MAX_MEMBERSHIP_MAPS * fitted.soft])
    pixels = np.full((len(wanted), 1 + len(shown)), np.nan, np.float32)
    needed = data.through(fitted.schema.space.view).subset(cells_holding(source.grid, wanted.tolist()))
    for numbers, found in needed.reduce(_Pixels(wanted, fitted, shown)):
        pixels[numbers] = found
    maps = pixels.T.reshape(-1, len(picks[down]), len(picks[across]))

    width, shape = 3.0 if len(shown) else 6.4, float(np.clip(maps.shape[1] / maps.shape[2], 0.4, 1.2))
    figure, panels = style.panels(len(maps), (width, (width - 0.4) * shape + 0.6), 3)
    (left, right), (top, bottom) = (_extent(source, dims[axis], picks[axis], step) for axis in (across, down))
    frame: dict[str, Any] = {"extent": (left, right, bottom, top), "interpolation": "nearest"}
    palette = cluster_colors(k)
    panels[0].imshow(maps[0], cmap=ListedColormap(palette), vmin=-0.5, vmax=k - 0.5, **frame)
    names = style.labels(dims)
    style.annotate(panels[0], "label", names[across], names[down])
    for axes, cluster, membership in zip(panels[1:], shown, maps[1:], strict=True):
        image = axes.imshow(membership, cmap="viridis", vmin=0, vmax=1, **frame)
        style.annotate(axes, f"membership of cluster {cluster}")
        axes.set(xticks=[], yticks=[])
    for axes in panels:
        _orient(axes, north_up=_coordinate(source, dims[down]) is not None)
    panels[0].xaxis.set_major_locator(MaxNLocator(3))
    panels[0].ticklabel_format(useOffset=False, scilimits=(-5, 9))
    if len(shown):
        bar = figure.colorbar(image, ax=panels, location="bottom", shrink=0.6, aspect=30, pad=0.01)
        bar.ax.tick_params(colors=style.MUTED, labelsize=8)
    if k <= MAX_LEGEND:
        style.legend(figure, {f"cluster {number}": Patch(color=color) for number, color in enumerate(palette)})
    remarks = [f"{names[axis]} index {index}" for axis, index in fixed.items()]
    if [len(window) for window in windows] != [source.shape[down], source.shape[across]]:
        remarks.append(f"the middle {len(windows[0]):,} × {len(windows[1]):,} pixels")
    style.headline(figure, ", ".join([model_title(model), *remarks]))
    return figure


def _fixed_axes(source: Source, dims: tuple[str, ...], at: Mapping[str, int]) -> dict[int, int]:
    """An index for all but two axes. Those that `at` leaves open are time first, and then the leading ones."""
    if len(dims) < 2:
        raise InputError(f"{source.name} is not a raster: its rows lie along one axis. Use plots.clusters.")
    for dim, index in at.items():
        if dim not in dims or not isinstance(index, Integral) or not 0 <= int(index) < source.shape[dims.index(dim)]:
            raise InputError(f"{dim!r}: {index!r} is outside the raster, {dict(zip(dims, source.shape, strict=True))}.")
    if len(at) > len(dims) - 2:
        raise InputError(f"`at` must leave two of the dimensions {dims} to draw.")
    order = sorted(range(len(dims)), key=lambda axis: (dims[axis] not in at, dims[axis] != "time"))
    return {axis: at.get(dims[axis], 0) for axis in sorted(order[:-2])}


def _windows(heights: tuple[int, ...], widths: tuple[int, ...], max_partitions: int | None) -> list[range]:
    """The pixels of the middle partitions, as near to a square as they allow."""
    grid, most = (heights, widths), allowance(max_partitions, len(heights) * len(widths))
    counts = [len(heights), len(widths)]
    while counts[0] * counts[1] > most:
        counts[max((0, 1), key=lambda axis: (counts[axis] > 1, counts[axis] * grid[axis][0]))] -= 1
    firsts = [(len(lengths) - count) // 2 for lengths, count in zip(grid, counts, strict=True)]
    return [
        range(sum(g[:first]), sum(g[: first + count])) for g, first, count in zip(grid, firsts, counts, strict=True)
    ]


def _coordinate(source: Source, dim: str) -> NDArray | None:
    """The dimension's coordinates, if they are evenly spaced numbers."""
    if source.coordinates is None or dim not in source.coordinates.frame.coords:
        return None
    values = source.coordinates.frame[dim].to_numpy()
    if values.dtype.kind not in "iuf" or len(values) < 2:
        return None
    gaps = np.diff(values.astype(np.float64))
    return values.astype(np.float64) if gaps[0] and np.allclose(gaps, gaps[0], rtol=0.05, atol=0) else None


def _extent(source: Source, dim: str, picks: Any, step: int) -> tuple[float, float]:
    values = _coordinate(source, dim)
    origin, size = (0.0, 1.0) if values is None else (values[0], (values[-1] - values[0]) / (len(values) - 1))
    return origin + size * (picks[0] - 0.5), origin + size * (picks[-1] + step - 0.5)


def _orient(axes: Axes, north_up: bool) -> None:
    """Coordinates grow to the right and upwards; row numbers grow downwards, as in a photograph."""
    axes.set_xlim(*sorted(axes.get_xlim()))
    axes.set_ylim(*sorted(axes.get_ylim(), reverse=not north_up))
    axes.spines[:].set_visible(False)
    # Axes in unlike units, such as time and distance, would leave a sliver.
    if not 0.05 < abs(np.ptp(axes.get_ylim()) / np.ptp(axes.get_xlim())) < 20:
        axes.set_aspect("auto")
