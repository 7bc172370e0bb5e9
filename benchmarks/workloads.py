"""The data that the benchmarks cluster."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

#: Rows, features, clusters.
SHAPES = {
    "A": (4_000_000, 4, 8),
    "B": (2_000_000, 16, 16),
    "C": (1_000_000, 32, 64),
    "D": (300_000, 128, 256),
    "E": (50_000, 768, 1024),
    "F": (10_000_000, 16, 16),
}


@dataclass
class Workload:
    name: str
    X: np.ndarray
    k: int
    truth: np.ndarray | None = None
    weights: np.ndarray | None = None
    metric: str = "euclidean"
    m: float = 2.0
    notes: list = field(default_factory=list)

    def __str__(self):
        traits = [self.X.dtype.name, *self.notes, *["weights"] * (self.weights is not None)]
        traits += [self.metric] * (self.metric != "euclidean")
        return f"{self.name}: {len(self.X):,} × {self.X.shape[1]}, k={self.k}, {', '.join(traits)}"

    def start(self):
        """k distinct rows, the same for every library."""
        drawn = self.X[np.random.default_rng(1).choice(len(self.X), min(len(self.X), 8 * self.k), replace=False)]
        return drawn[np.sort(np.unique(drawn, axis=0, return_index=True)[1])[: self.k]].astype(np.float32)


def blobs(n, d, k, deviation, rng):
    """A uniformly chosen centre plus unit normal noise."""
    centres = (rng.normal(size=(k, d)) * deviation).astype(np.float32)
    X = rng.standard_normal((n, d), np.float32)
    for start in range(0, n, 2**18):
        part = X[start : start + 2**18]
        part += centres[rng.integers(k, size=len(part))]
    return X, centres


def named(name):
    if name in REAL:
        return REAL[name]()
    n, d, k = SHAPES[name]
    X, centres = blobs(n, d, k, 1.5 if name == "F" else 2.5 / d**0.5, np.random.default_rng(0))
    return Workload(name, X, k, centres)


def drawn(seed, count, budget):
    """Shapes that nobody chose. `budget` bounds rows × (features + 4) × (clusters + 8), for the peers' sake."""
    rng = np.random.default_rng(seed)
    while count:
        n, d, k = (int(np.exp(rng.uniform(np.log(a), np.log(b + 1)))) for a, b in ((150, 1e8), (1, 1536), (2, 4096)))
        dtype = str(rng.choice(["uint8", "float16", "float32", "float64"]))
        metric = str(rng.choice(["euclidean"] * 3 + ["standardized", "mahalanobis", "cosine"]))
        few_distinct = (d < 3 and metric == "cosine") or (dtype == "uint8" and k > 20**d) or k > 500**d
        if n * (d + 4) * (k + 8) > budget or n < 8 * max(k, d) or few_distinct:
            continue
        count -= 1
        yield _dressed(f"seed {seed}", n, d, k, dtype, metric, rng)


def corners(seed):
    """The most rows, features and clusters, which draws within a budget seldom reach."""
    rng = np.random.default_rng(seed)
    for n, d, k, dtype in (10**8, 3, 5, "uint8"), (100_003, 1536, 13, "float16"), (100_003, 5, 4096, "float32"):
        yield _dressed("corner", n, d, k, dtype, "euclidean", rng)


def _dressed(name, n, d, k, dtype, metric, rng):
    X, _ = blobs(n, d, k, rng.choice([2.5, 6.0]) / d**0.5 * k ** (1 / d) / 1.5, rng)
    if dtype == "uint8":
        X = (X * (120 / np.abs(X).max()) + 128).round()
    fortran = rng.random() < 0.25
    weights = rng.uniform(0.5, 2, n) if rng.random() < 0.25 else None
    X, m = X.astype(dtype, order="F" if fortran else "C"), float(rng.choice([1.3, 2.7]))
    return Workload(name, X, k, None, weights, metric, m, ["Fortran"] * fortran)


def public_sets(folder):
    """The labelled sets in a folder of $PEAKMEANS_SHARED/data, with k the number of classes."""
    for path in sorted((Path(os.environ["PEAKMEANS_SHARED"]) / "data" / folder).glob("*.csv*")):
        frame = pd.read_csv(path)
        features = frame.iloc[:, :-1].astype(float)
        means = features.groupby(frame.iloc[:, -1]).mean().to_numpy()
        yield Workload(path.name.split(".")[0], np.ascontiguousarray(features), len(means), means, notes=[folder])


def photographs():
    from sklearn.datasets import load_sample_images

    return Workload("photographs", np.concatenate([image.reshape(-1, 3) for image in load_sample_images().images]), 8)


def skin():
    [found] = (workload for workload in public_sets("large") if workload.name == "skin")
    return Workload("skin", found.X.astype(np.uint8), 8)


def embeddings(count=30_000):
    """Lines of the docstrings of installed libraries, through all-MiniLM-L6-v2. Kept after the first run."""
    saved = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / f"peakmeans-embeddings-{count}.npy"
    if not saved.exists():
        saved.parent.mkdir(parents=True, exist_ok=True)
        np.save(saved, _embed(_sentences(count)))
    return Workload("embeddings", np.load(saved), 256)


def _sentences(count):
    import re

    import scipy
    import sklearn

    found = set()
    for library in (np, pd, scipy, sklearn):
        for path in Path(library.__file__).parent.rglob("*.py"):
            found.update(re.findall(r"^ +([A-Z][a-z]+(?: [a-zA-Z,-]+){4,11})", path.read_text("utf-8", "ignore"), re.M))
    return sorted(np.random.default_rng(0).permutation(sorted(found))[:count].tolist(), key=len)


def _embed(sentences):
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    repository = "Xenova/all-MiniLM-L6-v2"
    model = onnxruntime.InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json")).compile()
    tokens = [[token for token in tokenizer.encode(sentence).ids if token] for sentence in sentences]
    vectors = np.empty((len(tokens), 384), np.float32)
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):  # Batches of one length need no padding.
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 128)):
            ids = np.array([tokens[row] for row in batch], np.int64)
            inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return np.random.default_rng(0).permutation(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


REAL = {"photographs": photographs, "skin": skin, "embeddings": embeddings}
