"""Topics from a Parquet column of embeddings, by cosine distance, written one folder to a topic.

python examples/embeddings.py
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_rand_score

import peakmeans as pm

TOPICS = 12


def make_documents(path, rows_per_file=2000, files=3, width=64):
    """Store synthetic embeddings. Returns each document's true topic, or -1 for a null or zero vector."""
    rng = np.random.default_rng(0)
    directions = rng.standard_normal((TOPICS, width), np.float32)
    path.mkdir()
    truths = []
    for number in range(files):
        topics = rng.integers(TOPICS, size=rows_per_file)
        vectors = directions[topics] + 0.5 * rng.standard_normal((rows_per_file, width), np.float32)
        # Lengths vary widely and say nothing about the topic.
        vectors *= rng.lognormal(size=(rows_per_file, 1)).astype(np.float32)
        null, zero = rng.random((2, rows_per_file)) < 0.005
        vectors[zero] = 0
        ids = [f"doc-{number}-{row}" for row in range(rows_per_file)]
        embedding = pa.FixedSizeListArray.from_arrays(vectors.ravel(), width, mask=pa.array(null))
        table = pa.table({"doc_id": ids, "embedding": embedding.cast(pa.list_(pa.float32()))})
        pq.write_table(table, path / f"part-{number}.parquet")
        truths.append(pd.Series(np.where(null | zero, -1, topics), ids))
    return pd.concat(truths)


def main(folder):
    truth = make_documents(folder / "documents")

    model = pm.KMeans(n_clusters=TOPICS, metric="cosine", random_state=0).fit(folder / "documents")
    model.write(folder / "documents", folder / "topics", distances=True, partition_by_label=True)

    topics = pd.read_parquet(folder / "topics").set_index("doc_id")
    agreement = adjusted_rand_score(truth, topics.label[truth.index])
    print(topics.sort_values("distance").head())
    print(f"{model.n_skipped_} vectors skipped; adjusted Rand index {agreement:.4f}")
    return agreement


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
