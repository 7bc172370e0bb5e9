"""How the time of a pass changes with the workers and the rows."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.base import clone

from peakmeans.checks import check_choice, check_count
from peakmeans.engine.connecting import local_cluster
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer, checked_method
from peakmeans.estimators.kmeans import KMeans
from peakmeans.experiments.projection import PARTS, Rates, project
from peakmeans.experiments.report import csv_bytes, write_file
from peakmeans.experiments.stopwatch import seconds_per_task, timed_passes
from peakmeans.experiments.synthetic import generate
from peakmeans.features.learning import open_prepared
from peakmeans.outputs.staging import check_target
from peakmeans.sources.scheduler import active_client
from peakmeans.sources.storage.location import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = ("runs.csv", "table.csv", "projection.csv", "scaling.png")
EXPERIMENTS = ("strong", "weak", "size")
SIZE_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
MAX_REPEATS = 1000


@dataclass(frozen=True, eq=False)
class Scaling:
    """What `scale` measured. All seconds are wall time for one pass; reading, computing and scheduling add up to it.

    Attributes
    ----------
    runs : DataFrame
        A row for each timed pass: experiment, workers, threads, rows, repeat, seconds and its three parts.
    table : DataFrame
        A row for each point, with mean times, speed-up and efficiency.
    projection : DataFrame
        Not measured: the same columns for 1,000 workers, worked out from the measured costs, with `limit` and `why`.
    remarks : list of str
        The projection, in words.
    serial_seconds : float
        What a whole fit spent on the client alone, loading its kernels included. More workers do not shorten it.

    Examples
    --------
    >>> import peakmeans as pm
    >>> result = pm.scale(workers=1, experiments="strong", repeats=1, n_rows=10_000)
    >>> result.runs["rows"].tolist()
    [10000]
    >>> figure = result.figure()
    >>> result.save("scaling")
    """

    runs: pd.DataFrame
    projection: pd.DataFrame
    serial_seconds: float

    @property
    def table(self) -> pd.DataFrame:
        """A row for each point, with means. Speed-up is rows per second over those of the experiment's first point."""
        means = {name: (name, "mean") for name in ("seconds", *PARTS)}
        points = self.runs.groupby(["experiment", "workers", "threads", "rows"], sort=False, as_index=False)
        table = points.agg(**means, fastest=("seconds", "min"), slowest=("seconds", "max"))
        first = table.groupby("experiment").transform("first")
        table["speed_up"] = (table["rows"] / table["seconds"]) / (first["rows"] / first["seconds"])
        table["efficiency"] = table["speed_up"] * first["threads"] / table["threads"]
        return table

    @property
    def remarks(self) -> list[str]:
        """The projection, in words."""
        return [
            *(
                f"Projection (not measured), {row['experiment']} scaling to {row['workers']:,} workers: "
                f"{row['rows']:,} rows in {row['seconds']:.3g} s a pass, at {row['efficiency']:.1%} efficiency. "
                f"Limit: {row['limit']}. {row['why']}"
                for row in self.projection.to_dict("records")
            ),
            f"A fit also spends {self.serial_seconds:.2g} s on the client, whatever the number of workers.",
        ]

    def figure(self) -> Figure:
        """Draw the speed-up, the efficiency and the split of the time.

        Returns
        -------
        matplotlib.figure.Figure
            Save it with `savefig`, or show it in a notebook.
        """
        from peakmeans.plots.scaling import scaling

        return scaling(self)

    def save(self, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Write runs.csv, table.csv, projection.csv and scaling.png.

        Parameters
        ----------
        folder : str or path-like
            Where to put them.
        overwrite : bool, default False
            Replace an earlier output of peakmeans at that place.
        """
        from peakmeans.plots.style import png

        targets = [check_target(Location(folder) / name, "scaling", overwrite=overwrite) for name in FILES]
        contents = [*map(csv_bytes, (self.runs, self.table, self.projection)), png(self.figure(), 150)]
        for content, target in zip(contents, targets, strict=True):
            write_file(content, target, "scaling", overwrite)

    def __repr__(self) -> str:
        return "\n".join([self.table.to_string(index=False, float_format="{:.3g}".format), *self.remarks])


def scale(
    estimator: Clusterer | None = None,
    X: Any = None,
    *,
    workers: int | Iterable[int] | None = None,
    experiments: str | Iterable[str] = EXPERIMENTS,
    repeats: int = 3,
    n_rows: int = 4_000_000,
    n_features: int = 16,
    memory_limit: int | str | None = None,
) -> Scaling:
    """Time passes on the active Dask client's cluster, or else on a local one that is started for the purpose.

    Parameters
    ----------
    estimator : Clusterer, optional
        A `KMeans` (the default) or `FuzzyCMeans`, which is not changed. The passes are its textbook iteration.
    X : path or Dataset, optional
        Stored data, as a path or an opened dataset; smaller sizes are its leading partitions. Every pass reads the
        storage unless the dataset was opened with a `cache` size. By default, synthetic rows in a temporary folder.
    workers : int or iterable of int, optional
        The numbers of workers to try, or the most. By default, powers of two up to the cluster's, or to the cores.
    experiments : str or iterable of str, default all three
        With "strong", all rows on each number of workers. With "weak", rows in proportion to the workers. With "size",
        from an eighth of the rows to all of them, on the most workers.
    repeats : int, default 3
        Timed passes at each point.
    n_rows : int, default 4,000,000
        The number of synthetic rows.
    n_features : int, default 16
        The number of their features.
    memory_limit : int or str, optional
        For each worker of a local cluster.

    Returns
    -------
    Scaling
        The times, and a projection to 1,000 workers.

    Examples
    --------
    >>> import peakmeans as pm
    >>> result = pm.scale(workers=1, experiments="strong", repeats=1, n_rows=10_000)
    >>> result.table["speed_up"].tolist()
    [1.0]
    """
    import dask
    from dask.system import CPU_COUNT

    from peakmeans.engine.workers import WorkerPool

    estimator = KMeans(random_state=0) if estimator is None else estimator
    if not isinstance(estimator, Clusterer):
        raise InputError(f"scale takes a peakmeans KMeans or FuzzyCMeans first, not {type(estimator).__name__}.")
    model = clone(estimator).set_params(checkpoint=None, verbose=0, max_iter=2)
    checked_method(model)
    chosen, repeats = _experiments(experiments), check_count("repeats", repeats, MAX_REPEATS)
    data, counts = None if X is None else _stored(X), None if workers is None else _counts(workers)
    with ExitStack() as stack:
        if (client := active_client(stack)) is None:
            client = stack.enter_context(local_cluster(counts[-1] if counts else CPU_COUNT, memory_limit))
        threads = stack.enter_context(closing(WorkerPool(client))).workers()
        counts = counts or _counts(len(threads))
        if counts[-1] > len(threads):
            raise InputError(f"The cluster has {len(threads)} workers, not {counts[-1]}. Start more, or ask for fewer.")
        if data is None:
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/rows.zarr"
            chunk_rows = max(1, min(check_count("n_rows", n_rows) // (8 * counts[-1]), 2**21 // max(n_features, 1)))
            generate(path, n_rows, n_features=n_features, n_clusters=model.n_clusters, chunk_rows=chunk_rows)
            data = _stored(path)
        if (n_partitions := len(data.source.partitions)) < counts[-1]:
            raise InputError(
                f"{data.source.name} has {n_partitions} partitions, too few for {counts[-1]} workers. Use more rows."
            )
        stack.enter_context(dask.annotate(workers=list(threads)[: counts[-1]]))
        data = open_prepared(data, None, model.prepare)
        serial_seconds = _serial_seconds(model.set_params(prepare=None), data)
        data = model.model_.schema.open(data)  # A model given as `init` brings a preparation of its own.
        job, view = model.model_.statistic(), model.model_.schema.space.view
        runs = []
        for experiment, count, size in _points(chosen, counts, n_partitions):
            with dask.annotate(workers=list(threads)[:count]):
                part, n_threads = data.subset(range(size)).through(view), sum(list(threads.values())[:count])
                rows = sum(partition.n_rows for partition in part.source.partitions)
                point = {"experiment": experiment, "workers": count, "threads": n_threads, "rows": rows}
                runs += [point | timed for timed in timed_passes(part, job, n_threads, repeats)]
        frame = pd.DataFrame(runs)
        rates = Rates.measured(frame, data.source, seconds_per_task())
    return Scaling(frame, project(rates), serial_seconds)


def _stored(X: Any) -> Dataset:
    data = as_dataset(X)
    if data.source.in_memory or data.source.partitions[0].inputs:
        raise InputError("scale times workers that read their own rows. Give it a path to stored data.")
    return replace(data, cache=data.cache or 0)


def _experiments(experiments: str | Iterable[str]) -> list[str]:
    chosen = [experiments] if isinstance(experiments, str) else list(dict.fromkeys(experiments))
    for name in chosen or [""]:
        check_choice("experiments", name, EXPERIMENTS)
    return chosen


def _counts(workers: int | Iterable[int]) -> list[int]:
    if isinstance(workers, Iterable):
        return sorted({check_count("workers", count) for count in list(workers) or [0]})
    most = check_count("workers", workers)
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def _points(experiments: list[str], counts: list[int], n_partitions: int) -> Iterator[tuple[str, int, int]]:
    """Each point's experiment, workers and partitions."""
    most = counts[-1]
    each = n_partitions // most
    points = {
        "strong": [(count, n_partitions) for count in counts],
        "weak": [(count, each * count) for count in counts],
        "size": sorted({(most, most * max(1, round(each * share))) for share in SIZE_SHARES}),
    }
    return ((name, *point) for name in experiments for point in points[name])


def _serial_seconds(model: Clusterer, data: Dataset) -> float:
    """Fit the model, for centres to time, and return the seconds that the client took alone."""
    with data.session() as live:
        started = time.perf_counter()
        model.fit(live)
        return time.perf_counter() - started - live.costs.wall_seconds
