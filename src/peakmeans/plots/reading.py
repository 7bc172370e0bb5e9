"""Reading a bounded part of the data, so that a picture costs the same at any size."""

from __future__ import annotations

import copy
from collections.abc import Iterable

import numpy as np

from peakmeans.engine.dataset import Dataset
from peakmeans.estimators.settings import check_count

MAX_PARTITIONS = 64


def allowance(max_partitions: int | None, available: int) -> int:
    return available if max_partitions is None else min(check_count("max_partitions", max_partitions), available)


def only_partitions(data: Dataset, numbers: Iterable[int]) -> Dataset:
    """For reductions alone. Rows keep their positions in the whole source."""
    source = copy.copy(data.source)
    source.partitions = [data.source.partitions[number] for number in numbers]
    return Dataset(source, 0, data.view, data.local)


def thinned(data: Dataset, max_partitions: int | None = MAX_PARTITIONS) -> tuple[Dataset, str]:
    """One partition from each of so many equal runs, and a remark if any are left out."""
    total = len(data.source.partitions)
    if (count := allowance(max_partitions, total)) == total:
        return data, ""
    # At random within each run: a fixed step could fall on one column of a raster's chunks.
    bounds = np.arange(count + 1) * total // count
    numbers = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return only_partitions(data, numbers), f" from {count:,} of {total:,} partitions"
