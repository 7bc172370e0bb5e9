"""From measured costs to a cluster that was not measured."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd
from dask.utils import format_bytes

from peakmeans.engine.placement import task_seconds
from peakmeans.features.limits import MAX_PARTITIONS
from peakmeans.sources.base import Source

PARTS = ("reading", "computing", "scheduling")
WORKERS = 1000


@dataclass(frozen=True)
class Rates:
    #: One thread's seconds for one row.
    reading: float
    computing: float
    #: Seconds for each round, and for each task in it.
    latency: float
    task: float
    rows: int
    partitions: int
    row_bytes: int
    #: The largest cluster that was measured.
    workers: int
    threads: int

    @classmethod
    def measured(cls, runs: pd.DataFrame, source: Source, task: float) -> Rates:
        """Rates come from the most workers, which already compete for storage and memory."""
        largest = runs[runs["workers"] == runs["workers"].max()]
        workers, threads = int(largest["workers"].iloc[0]), int(largest["threads"].iloc[0])
        reading, computing = (float(largest[part].sum() * threads / largest["rows"].sum()) for part in PARTS[:2])
        shape = source.n_rows, len(source.partitions), source.n_features * source.dtype.itemsize
        return cls(reading, computing, float(runs["scheduling"].min()), task, *shape, workers, threads)


def project(rates: Rates, workers: int = WORKERS) -> pd.DataFrame:
    """A pass over the same rows ("strong"), and over as many for each worker as were measured ("weak")."""
    growths = {"strong": 1.0, "weak": workers / rates.workers}
    return pd.DataFrame([{"experiment": name, **_pass(rates, workers, growth)} for name, growth in growths.items()])


def _pass(rates: Rates, workers: int, growth: float) -> dict[str, Any]:
    threads = round(workers * rates.threads / rates.workers)
    rows, partitions = round(rates.rows * growth), round(rates.partitions * growth)
    busy = min(threads, partitions)
    reading, computing = rates.reading * rows / busy, rates.computing * rows / busy
    tasks = min(partitions, busy * math.ceil((reading + computing) / task_seconds(threads)))
    # As if none of the scheduler's work overlapped the workers'.
    scheduling = rates.latency + tasks * rates.task
    seconds = reading + computing + scheduling
    if partitions > MAX_PARTITIONS:
        limit, why = "partitions", f"{partitions:,} are past the limit of {MAX_PARTITIONS:,}."
    elif partitions < threads:
        limit, why = "partitions", f"{partitions:,} partitions cannot keep {threads:,} threads busy."
    elif scheduling > max(reading, computing):
        limit = "scheduler"
        why = (
            f"It handles {tasks:,} tasks at {rates.task * 1e3:.2g} ms each. More rows for each worker would hide that."
        )
    elif reading > computing:
        limit = "storage"
        why = f"It must deliver {format_bytes(round(rows * rates.row_bytes / seconds))}/s of decoded values."
    else:
        limit, why = "computing", "The kernels take most of the time, so more workers would still help."
    point = {"kind": "projection", "workers": workers, "threads": threads, "rows": rows, "seconds": seconds}
    efficiency = (reading + computing) * busy / threads / seconds
    parts = dict(zip(PARTS, (reading, computing, scheduling), strict=True))
    return point | parts | {"efficiency": efficiency, "limit": limit, "why": why}
