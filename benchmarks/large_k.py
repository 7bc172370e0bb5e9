"""Thousands of clusters on embeddings, beside faiss and SuperKMeans.

    python benchmarks/large_k.py race vectors.npy 4096 results   # time every library; keeps the centres in results/
    python benchmarks/large_k.py report results                  # objectives, IVF recall, ratios and the figure
    python benchmarks/large_k.py stored vectors.npy 16384 folder # 2 million float16 rows on two 2 GB workers

`vectors.npy` holds any real embeddings, as float32. Each time is to centres and a label for every row. `stored`
makes its rows by blending each vector with others, and keeps them in the folder for the next run.
"""

import argparse
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from cluster import peak_megabytes, small_workers, spills
from ratios import timed

import peakmeans as pm
from peakmeans.engine import progress
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen

SEED = 7
#: The recall of the ten true neighbours, for this many rows as queries, when this share of the lists is searched.
QUERIES, NEIGHBOURS, PROBED = 1000, 10, 0.01
STORED_ROWS, FILE_ROWS = 2_000_000, 50_000


def ours(X, k, **settings):
    return pm.KMeans(k, random_state=SEED, **settings).fit(X).cluster_centers_


def superkmeans(X, k, **settings):
    from superkmeans import SuperKMeans

    model = SuperKMeans(k, X.shape[1], **settings)
    centres = model.train(X)
    model.assign_training_points(X, centres)  # Its quickest way to labels.
    return centres


def faiss_kmeans(X, k):
    import faiss

    model = faiss.Kmeans(X.shape[1], k)
    model.train(X)
    model.assign(X)
    return model.centroids


ROUGH = {f"peakmeans, max_iter={steps}": (ours, {"max_iter": steps}) for steps in (1, 2, 5, 10)}
ENTRANTS = {
    **ROUGH,
    "peakmeans": (ours, {}),
    "SuperKMeans, two levels": (superkmeans, {}),
    "SuperKMeans, two levels, refined": (superkmeans, {"iters_refinement": 3}),
    "SuperKMeans, flat": (superkmeans, {"hierarchical": False, "sampling_fraction": 1.0}),
    "faiss": (faiss_kmeans, {}),
}
#: For each peer, the least ratio of its time to ours.
GOALS = {"SuperKMeans, two levels": 2, "SuperKMeans, two levels, refined": 2, "SuperKMeans, flat": 2, "faiss": 8}


def race(vectors, k, folder, skip):
    X, file = np.load(vectors), folder / f"{vectors.stem}-{k}"
    file.mkdir(parents=True, exist_ok=True)
    ours(X[:30_000], 2048)  # Loads the kernels.
    for name, (fit, settings) in ENTRANTS.items():
        if name not in skip:
            seconds, centres = timed(lambda fit=fit, settings=settings: fit(X, k, **settings), 8, 3)
            np.savez(file / f"{name}.npz", seconds=seconds, centres=centres, vectors=str(vectors.resolve()))
            print(f"{name}: {seconds:.2f} s", flush=True)


def squared_distances(rows, points):
    return (rows**2).sum(axis=1)[:, None] - 2 * rows @ points.T + np.einsum("ij,ij->i", points, points)


def true_neighbours(X):
    queries = np.random.default_rng(SEED).choice(len(X), QUERIES, replace=False)
    found = []
    for some in np.array_split(queries, 10):
        squares = squared_distances(X[some], X)
        squares[np.arange(len(some)), some] = np.inf
        found.append(np.argpartition(squares, NEIGHBOURS)[:, :NEIGHBOURS].copy())
    return queries, np.concatenate(found)


def quality(X, centres, queries, neighbours):
    """The objective in float64, the recall of an IVF index, and the share of the rows that a search reads."""
    k, labels = len(centres), Centers(centres.astype(float)).labels(frozen(X))
    parts = np.array_split(np.arange(len(X)), 100)
    objective = sum(((X[part].astype(float) - centres[labels[part]]) ** 2).sum() for part in parts)
    probed = np.argsort(squared_distances(X[queries], centres))[:, : round(PROBED * k)]
    recall = (labels[neighbours][:, :, None] == probed[:, None, :]).any(axis=2).mean()
    return objective, recall, np.bincount(labels, minlength=k)[probed].sum(axis=1).mean() / len(X)


def report(folder):
    cases, truth = defaultdict(dict), {}
    print("| Data | Library | Time | Objective | Recall | Rows read |\n|---|---|---|---|---|---|")
    for case in sorted(path for path in folder.iterdir() if path.is_dir()):
        for name in (name for name in ENTRANTS if (case / f"{name}.npz").exists()):
            saved = np.load(case / f"{name}.npz")
            X = np.load(vectors := str(saved["vectors"]), mmap_mode="r").view(np.ndarray)
            if vectors not in truth:
                truth[vectors] = true_neighbours(X)
            objective, recall, read = quality(X, saved["centres"], *truth[vectors])
            title = f"{Path(vectors).stem}, k = {len(saved['centres']):,}"
            cases[title][name] = seconds, _ = float(saved["seconds"]), objective
            print(f"| {title} | {name} | {seconds:.2f} s | {objective:,.0f} | {recall:.3f} | {read:.2%} |", flush=True)
    for title, found in cases.items():
        for peer, goal in (item for item in GOALS.items() if item[0] in found):
            # The rough settings of the peer meet our first that reaches their objective; the others meet our default.
            level = (name for name in ROUGH if "two levels" in peer and found[name][1] <= found[peer][1])
            own = next(level, "peakmeans")
            speed, gap = found[peer][0] / found[own][0], found[own][1] / found[peer][1] - 1
            print(f"{title}: {own} against {peer}: {speed:.1f}× (goal {goal}×), objective {gap:+.2%}")
    draw({title: found for title, found in cases.items() if len(found) == len(ENTRANTS)}).savefig(
        folder / "large-k.png", dpi=90
    )


def draw(cases):
    from matplotlib.figure import Figure

    figure = Figure((max(8, 2.4 * len(cases)), 4.2), layout="constrained")
    colours = {"peakmeans": "#0072b2", "SuperKMeans": "#d55e00", "faiss": "#555555"}
    [panels] = figure.subplots(1, len(cases), sharex=True, sharey=True, squeeze=False)
    for axes, (title, found) in zip(panels, cases.items(), strict=True):
        for (name, (seconds, objective)), marker in zip(found.items(), "<^>so^soD", strict=True):
            above = 100 * (objective / found["faiss"][1] - 1)
            axes.plot(seconds, above, marker, color=colours[name.split(",")[0]], label=name)
        axes.set(title=title, xscale="log", xlabel="seconds")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    panels[0].set_ylabel("objective, % above faiss's")
    figure.legend(
        *panels[0].get_legend_handles_labels(),
        loc="outside lower center",
        ncols=5 if len(cases) > 3 else 3,
        frameon=False,
    )
    return figure


def write_blends(vectors, path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    X, rng = np.load(vectors), np.random.default_rng(SEED)
    path.mkdir(parents=True)
    for number in range(STORED_ROWS // FILE_ROWS):
        rows = X[rng.integers(len(X), size=FILE_ROWS)] + 0.5 * X[rng.integers(len(X), size=FILE_ROWS)]
        rows = (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float16)
        table = pa.table({"embedding": pa.FixedSizeListArray.from_arrays(rows.ravel(), X.shape[1])})
        pq.write_table(table, path / f"part-{number}.parquet", row_group_size=10_000, use_dictionary=False)


def stored(vectors, k, folder, max_iter):
    if not (path := folder / "blends.parquet").exists():
        write_blends(vectors, path)
    with small_workers("2GB") as client:
        started, begun = time.perf_counter(), set()

        def announce(step):
            if step.passes is not None and step.passes not in begun:
                begun.add(step.passes)
                peak, now = max(client.run(peak_megabytes).values()), time.perf_counter() - started
                print(f"{now:.0f} s: {step.name}; so far peak {peak:.0f} MB, {spills(client):.0f} spills", flush=True)

        with progress.watch(announce), pm.open_dataset(path).session() as data:
            model, costs = pm.KMeans(k, random_state=SEED, max_iter=max_iter, verbose=1).fit(data), data.costs
        fitted = time.perf_counter()
        print(f"fit {fitted - started:.0f} s in {model.n_passes_} passes; converged: {model.converged_}")
        print(
            f"  passes {costs.wall_seconds:.0f} s; tasks {costs.task_seconds:.0f} s, {costs.read_seconds:.0f} s reading"
        )
        written = model.write(path, folder / "labels.parquet", overwrite=True)
        print(f"{written.n_rows:,} labels in {time.perf_counter() - fitted:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(required=True)
    for action in (race, report, stored):
        command = commands.add_parser(action.__name__)
        command.set_defaults(action=action)
        if action is not report:
            command.add_argument("vectors", type=Path)
            command.add_argument("k", type=int)
        command.add_argument("folder", type=Path)
        if action is stored:
            command.add_argument("--max-iter", type=int, default=pm.KMeans().max_iter)
        if action is race:
            command.add_argument("--skip", action="append", default=[], choices=ENTRANTS)
    arguments = vars(parser.parse_args())
    arguments.pop("action")(**arguments)
