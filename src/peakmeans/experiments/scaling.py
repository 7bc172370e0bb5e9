"""How the time of a pass changes with the workers and the rows."""

from __future__ import annotations

import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import pandas as pd
from sklearn.base import clone

from peakmeans.checks import check_choice, check_count
from peakmeans.engine.connecting import local_cluster
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.opening import as_dataset
from peakmeans.errors import InputError
from peakmeans.estimators.base import Clusterer, checked_method
from peakmeans.estimators.kmeans import KMeans
from peakmeans.experiments.projection import Rates, project
from peakmeans.experiments.scaling_result import Scaling
from peakmeans.experiments.stopwatch import seconds_per_task, timed_passes
from peakmeans.experiments.synthetic import generate
from peakmeans.sources.scheduler import active_client

EXPERIMENTS = ("strong", "weak", "size")
SIZE_SHARES = (1 / 8, 1 / 4, 1 / 2, 1)
MAX_REPEATS = 1000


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
    estimator
        A `KMeans` (the default) or `FuzzyCMeans`, which is not changed. The passes are its textbook iteration.
    X
        Stored data, as a path or an opened dataset; smaller sizes are its leading partitions. Every pass reads the
        storage unless the dataset was opened with a `cache` size. By default, synthetic rows in a temporary folder.
    workers
        The numbers of workers to try, or the most. By default, powers of two up to the cluster's, or to the cores.
    experiments
        "strong": all rows on each number of workers. "weak": rows in proportion to the workers. "size": from an
        eighth of the rows to all of them, on the most workers.
    repeats
        Timed passes at each point.
    n_rows, n_features
        Of the synthetic rows.
    memory_limit
        For each worker of a local cluster.
    """
    import dask
    from dask.system import CPU_COUNT

    from peakmeans.engine.link import Link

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
        threads = stack.enter_context(closing(Link(client))).workers()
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
        serial_seconds = _serial_seconds(model, data)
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
