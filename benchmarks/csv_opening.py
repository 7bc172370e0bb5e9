"""Opening a CSV file of 2 million rows and 11 columns, against pyarrow's own reading on the same cores.

python benchmarks/csv_opening.py FILE.csv    # writes the file if it is not there
"""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import peakmeans as pm

N_ROWS, N_FEATURES, REPEATS = 2_000_000, 10, 3


def main(path: Path) -> None:
    if not path.exists():
        rng = np.random.default_rng(0)
        features = {f"x{number}": rng.normal(size=N_ROWS).round(6) for number in range(N_FEATURES)}
        csv.write_csv(pa.table({"customer_id": rng.permutation(N_ROWS), **features}), path)
    readers = {"pyarrow": csv.read_csv, "peakmeans": pm.open_dataset}
    seconds: dict[str, list[float]] = {name: [] for name in readers}
    for _ in range(1 + REPEATS):
        for name, reader in readers.items():
            start = time.perf_counter()
            table = reader(path)
            seconds[name].append(time.perf_counter() - start)
            del table
    # The first round pays for imports.
    theirs, ours = (statistics.median(own[1:]) for own in seconds.values())
    print(f"{pa.cpu_count()} threads: pyarrow {theirs:.2f} s, peakmeans {ours:.2f} s, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
