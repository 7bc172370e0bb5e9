"""Customer segments from an untidy, Hive-partitioned Parquet folder.

python examples/table.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm

# Yearly spend, visits, basket price, years as a customer, and whether they have a loyalty card.
SEGMENTS = np.array([[900, 12, 15, 2, 0], [4000, 60, 20, 9, 1], [7000, 14, 90, 5, 1], [2500, 40, 55, 12, 0]])
SPREAD = np.array([200, 2, 3, 0.4, 0])


def make_customers(path, rows_per_file=3000, years=(2023, 2024), regions=("north", "south")):
    """Store a synthetic table. Returns each customer's true segment, or -1 where a value is missing."""
    rng = np.random.default_rng(0)
    folders = [path / f"year={year}" / f"region={region}" for year in years for region in regions]
    ids = rng.permutation(len(folders) * rows_per_file).reshape(len(folders), -1)
    truths = []
    for number, folder in enumerate(folders):
        segments = rng.integers(len(SEGMENTS), size=rows_per_file)
        spend, visits, basket, tenure, card = (SEGMENTS[segments] + SPREAD * rng.normal(size=(rows_per_file, 5))).T
        missing = rng.random(rows_per_file) < 0.01
        columns = {
            "customer_id": 10**9 + ids[number],
            "plan": rng.choice(["basic", "plus", "family"], rows_per_file),
            "joined": np.datetime64("2015-01-01") + rng.integers(3000, size=rows_per_file),
            "spend": spend,
            "visits": pd.arrays.IntegerArray(visits.round().astype(np.int64), missing),
            "basket": pd.arrays.ArrowExtensionArray(pa.array(basket).cast(pa.decimal128(9, 2))),
            "tenure": tenure,
            "has_card": card > 0,
        }
        frame = pd.DataFrame(columns, index=rng.permutation(rows_per_file))
        if number % 2:  # as another version of the exporter might write it
            frame = frame.astype({"spend": "float32", "visits": "Int16"}).iloc[:, ::-1]
        folder.mkdir(parents=True)
        frame.to_parquet(folder / "part-0.parquet")
        truths.append(pd.Series(np.where(missing, -1, segments), columns["customer_id"]))
    (path / "_SUCCESS").touch()
    (path / "README.txt").write_text("Synthetic customers.\n")
    return pd.concat(truths)


def main(folder):
    truth = make_customers(folder / "customers")

    model = pm.KMeans(n_clusters=4, metric="standardized", random_state=0).fit(folder / "customers")
    model.write(folder / "customers", folder / "segments")

    segments = pd.read_parquet(folder / "segments").set_index("customer_id")
    agreement = adjusted_rand_score(truth, segments.label[truth.index])
    print(pd.DataFrame(model.cluster_centers_, columns=model.feature_names_in_).round(1))
    print(segments.head())
    print(f"{model.n_skipped_} rows skipped; adjusted Rand index {agreement:.4f}")
    return agreement


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
