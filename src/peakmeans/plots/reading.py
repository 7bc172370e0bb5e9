"""Reading a bounded part of the data, so that a picture costs the same at any size."""

from dataclasses import replace

import numpy as np

from peakmeans.checks import check_count
from peakmeans.engine.dataset import Dataset

MAX_PARTITIONS = 64


def allowance(max_partitions: int | None, available: int) -> int:
    return available if max_partitions is None else min(check_count("max_partitions", max_partitions), available)


def thinned(data: Dataset, max_partitions: int | None = MAX_PARTITIONS) -> tuple[Dataset, str]:
    """One partition from each of so many equal runs, and a remark if any are left out."""
    total = len(data.source.partitions)
    if (count := allowance(max_partitions, total)) == total:
        return data, ""
    # At random within each run: a fixed step could fall on one column of a raster's chunks.
    bounds = np.arange(count + 1) * total // count
    numbers = np.random.default_rng(0).integers(bounds[:-1], bounds[1:])
    return replace(data.subset(numbers), cache=0), f" from {count:,} of {total:,} partitions"
