"""Rerun the experiments of the InoFrep paper (Tables 2 to 8) and the ElAgha paper (Tables 1 to 6).

python examples/papers.py [--uci FOLDER] [--page docs/papers.md]

Each cell gives our figure, then the paper's in brackets.
"""

import argparse
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist
from sklearn.datasets import load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import peakmeans as pm
from peakmeans.experiments.synthetic import make, mixture

FCM = {"m": 2, "stop": "memberships", "tol": 1e-6, "max_iter": 1000, "algorithm": "bezdek", "random_state": 0}
STARTS = ("inofrep", "k-means++", "random")
PFCM = {"m": 2, "max_iter": 1000, "random_state": 0}
EVERY_START = [name for name in pm.init.STARTS if name != "auto"]
CLASSES = {"iris": 3, "forest": 4, "wine": 3, "glass": 6}
FAR_ABOVE = "Objective over 1% above the best start's"
#: Each index, and how its best value is found.
INDICES = {
    "xie_beni": min,
    "kwon": min,
    "pbmf": max,
    "modified_partition_coefficient": max,
    "partition_entropy": min,
}

# Cebeci and Cebeci 2020. Table 2: mean, deviation, and the peaks' values and counts.
TABLE_2 = [
    (12.29, 2.86, [11.5], [52]),
    (70.02, 22.69, [42.5, 57.5, 77.5, 102.5], [46, 43, 40, 47]),
    (133.94, 22.02, [97.5, 127.5, 152.5], [32, 40, 86]),
]
# Table 3, for c = 2 to 7 and in the order of STARTS: least, mean, most and total iterations; fit and start time in ms.
TABLE_3 = [
    [(29, 29, 29, 290, 345, 33.7), (34, 35, 35, 351, 402, 35.2), (34, 35, 36, 352, 383, 34.0)],
    [(29, 29, 29, 290, 435, 34.0), (29, 34, 34, 341, 508, 36.0), (29, 32, 32, 319, 426, 33.9)],
    [(14, 14, 14, 140, 326, 33.7), (17, 22, 23, 273, 478, 36.7), (14, 24, 25, 245, 462, 33.8)],
    [(47, 47, 47, 470, 910, 33.6), (48, 104, 132, 1038, 1934, 37.6), (43, 229, 250, 2292, 3971, 34.0)],
    [(80, 80, 80, 800, 1722, 33.8), (57, 142, 193, 1423, 3052, 38.4), (83, 146, 150, 1457, 3008, 34.0)],
    [(80, 131, 147, 1311, 3147, 34.0), (77, 120, 132, 1205, 3060, 39.4), (78, 131, 136, 1660, 3194, 35.8)],
]
# Table 4, for c = 2 to 7 and in the order of INDICES.
TABLE_4 = [
    (0.0640, 25.84, 1.112e4, 0.686, 0.200),
    (0.0588, 24.19, 4.466e5, 0.749, 0.194),
    (0.0775, 33.07, 70.96, 0.785, 0.177),
    (0.653, 279.3, 1.285e6, 0.679, 0.280),
    (0.709, 306.8, 8.638e6, 0.624, 0.335),
    (0.791, 345.1, 7.019e6, 0.547, 0.418),
]
# Table 5: rows, features, the indices' number of clusters, and the selected feature, counted from 1.
TABLE_5 = {
    "iris": (150, 4, "2", 2),
    "forest": (198, 27, "4–5", 5),
    "wine": (178, 13, "2", 8),
    "glass": (214, 9, "2–3", 7),
    "waveform": (5000, 21, "2–3", 8),
    "wilt": (4889, 6, "2", 1),
}
# Tables 6 to 8, in the order of STARTS: mean iterations for c = 2 to 6.
TABLES_6_TO_8 = {
    "iris": ([16, 37, 69, 55, 157], [17, 40, 68, 78, 98], [16, 42, 66, 69, 107]),
    "forest": ([46, 57, 32, 105, 146], [43, 63, 33, 98, 123], [44, 63, 34, 104, 113]),
    "wine": ([24, 70, 57, 93, 256], [26, 69, 57, 199, 107], [26, 65, 58, 172, 96]),
    "glass": ([28, 43, 55, 175, 94], [27, 91, 59, 75, 95], [28, 183, 58, 105, 95]),
    "waveform": ([32, 50, 210, 433, 233], [33, 57, 231, 443, 234], [32, 52, 214, 447, 234]),
    "wilt": ([39, 94, 116, 316, 258], [43, 105, 179, 303, 197], [40, 100, 167, 258, 294]),
}
# El Agha and Ashour 2012, Tables 1 to 6. For each set of rows and clusters, and for a random start and then ElAgha's:
# the mean error, the mean error index in percent, and the mean iterations of the runs that found the clusters.
DRAWN_SETS = {
    (320, 8): {"random": (168270, 65, 23), "elagha": (125802, 2.27, 14)},
    (373, 3): {"random": (193050, 43.4, "never"), "elagha": (51569, 5, 33)},
    (211, 6): {"random": (105126, 56.47, "never"), "elagha": (93330, 4.44, 36)},
}
IRIS = {"random": (196329, 48), "elagha": (44803, 11.3)}


def text(value):
    if isinstance(value, list | np.ndarray):
        return " ".join(map(text, value))
    return value if isinstance(value, str) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def beside(ours, papers):
    return [f"{text(a)} ({text(b)})" for a, b in zip(ours, papers, strict=True)]


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(text, line))} |" for line in lines).replace("k-means||", r"k-means\|\|")


def indices_at(X, c):
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        found = pm.FuzzyCMeans(c, init="inofrep", **FCM).fit(X).validity(X)
    return [found[name] for name in INDICES]


def choices(indices):
    """The number of clusters that each index prefers, from the indices for c = 2 upwards."""
    return [
        2 + column.index(best(column))
        for best, column in zip(INDICES.values(), zip(*indices, strict=True), strict=True)
    ]


def synthetic_tables(repeats):
    X, _ = make("3p4c", n_rows=400, seed=0)
    rows = [
        [f"p{i + 1}", *beside([X[:, i].mean(), X[:, i].std(ddof=1), *polygon.peaks()], TABLE_2[i])]
        for i, polygon in enumerate(pm.frequency_polygons(X))
    ]
    yield "inofrep-2", markdown(["Feature", "Mean", "Deviation", "Peaks at", "Their counts"], rows)

    table = pm.compare(pm.FuzzyCMeans(**FCM), X, range(2, 8), STARTS, repeats).table.set_index(["k", "start"])
    rows = []
    for c, (i, start) in itertools.product(range(2, 8), enumerate(STARTS)):
        own = table.loc[c, start]
        times = [round(own.fit_seconds * repeats * 1e3), round(own.start_seconds * 1e3, 1)]
        rows.append([c, start, *beside([*own.iloc[:4], *times], TABLE_3[c - 2][i]), own.objective])
    header = ["c", "Start", "Least", "Mean", "Most", "Total", "All fits, ms", "One start, ms", "Objective"]
    yield "inofrep-3", markdown(header, rows)

    indices = [indices_at(X, c) for c in range(2, 8)]
    rows = [[c, *beside(ours, papers)] for c, ours, papers in zip(range(2, 8), indices, TABLE_4, strict=True)]
    rows.append(["Chosen c", *beside(choices(indices), [3, 3, 4, 4, 4])])
    yield "inofrep-4", markdown(["c", "Xie-Beni", "Kwon", "PBMF", "Modified PC", "Partition entropy"], rows)


def sample_tables(repeats, samples):
    """Table 3 rests on one sample of 3P_4C. This repeats its case of four clusters on others."""
    tables = [
        pm.compare(pm.FuzzyCMeans(4, **FCM), make("3p4c", 400, seed)[0], None, STARTS, repeats).table
        for seed in range(samples)
    ]
    yield "inofrep-samples", tally(tables, "Samples")


def tally(tables, cases, times=True):
    """How each start fares over cases, of which each is a data set and a number of clusters."""
    table = pd.concat(tables, keys=range(len(tables)), names=["set", None]).reset_index()
    wide = table.pivot(index=["set", "k"], columns="start")
    iterations, objective = wide["mean_iterations"], wide["objective"]
    rows = [
        [
            start,
            f"{(iterations[start] == iterations.min(axis=1)).sum()} of {len(wide)}",
            f"{np.exp(np.log(iterations[start] / iterations['random']).mean()):.2f}",
            f"{np.exp(np.log(wide['fit_seconds'][start] / wide['fit_seconds']['random']).mean()):.2f}",
            f"{(objective[start] > 1.01 * objective.min(axis=1)).sum()} of {len(wide)}",
        ]
        for start in table.start.unique()
    ]
    header = ["Start", f"{cases} with fewest iterations", "Iterations ÷ random's", "Fit time ÷ random's"]
    header, *rows = (line if times else line[:3] + line[4:] for line in [[*header, FAR_ABOVE], *rows])
    return markdown(header, rows)


def real_sets(folder):
    sets = {"iris": load_iris().data, "wine": load_wine().data}
    for name in TABLE_5:
        if folder is not None and name not in sets and (path := folder / f"{name}.csv").exists():
            sets[name] = pd.read_csv(path).iloc[:, :-1].to_numpy(float)
    return {name: sets[name] for name in TABLE_5 if name in sets}


def real_tables(folder, repeats):
    described, counted, tables = [], [], []
    for name, X in real_sets(folder).items():
        chosen = choices([indices_at(X, c) for c in range(2, 7)])
        selected = pm.frequency_polygons(X).selected()
        described.append([name, *beside([*X.shape, chosen, selected.feature + 1], TABLE_5[name]), selected.n_peaks])
        tables.append(table := pm.compare(pm.FuzzyCMeans(**FCM), X, range(2, 7), STARTS, repeats).table)
        for start, papers in zip(STARTS, TABLES_6_TO_8[name], strict=True):
            own = table[table.start == start]
            time = round(own.fit_seconds.sum() * repeats * 1e3)
            counted.append([name, start, *beside(own.mean_iterations.round(), papers), time])
    header = ["Set", "Rows", "Features", "c by each index", "Selected feature", "Its peaks"]
    yield "inofrep-5", markdown(header, described)
    yield "inofrep-6-8", markdown(["Set", "Start", *(f"c = {c}" for c in range(2, 7)), "All fits, ms"], counted)
    yield "inofrep-tally", tally(tables, "Cases")


def possibilistic_tables(folder, repeats, samples):
    """Every start, as the paper's closing claim asks: does InoFrep suit possibilistic clustering?"""
    sets = [(make("3p4c", 400, seed)[0], 4) for seed in range(samples)]
    real = [(X, CLASSES[name]) for name, X in real_sets(folder).items() if len(X) < 1000]
    for name, cases, kind in [
        ("starts-kmeans", sets, pm.KMeans(tol=0, random_state=0)),
        ("starts-pfcm", sets, pm.PossibilisticCMeans(**PFCM)),
        ("starts-pfcm-real", real, pm.PossibilisticCMeans(**PFCM)),
    ]:
        # The mountain start's grid would be too large for most of the real sets.
        starts = [start for start in EVERY_START if cases is sets or start != "mountain"]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tables = [pm.compare(kind, X, k, starts, repeats).table for X, k in cases]
        yield name, tally(tables, "Samples" if cases is sets else "Sets", times=False)
    yield "starts-pcm", unaided_table(sets, repeats)


def unaided_table(sets, repeats):
    """Pure possibilistic c-means straight from each start, with no fuzzy stage to mend it, and the spreads of FCM."""
    found = {start: [] for start in EVERY_START}
    for X, k in sets:
        best = pm.PossibilisticCMeans(k, m=2, random_state=0).fit(X)
        for start, seed in itertools.product(EVERY_START, range(repeats)):
            centers = pm.initial_centers(X, k, start, seed)
            for _ in range(100):
                pulls = (1 + cdist(X, centers, "sqeuclidean") / best.spreads_.mean()) ** -2
                centers = pulls.T @ X / pulls.sum(axis=0)[:, None]
            found[start].append(len(set(best.predict(centers))))
    rows = [[start, f"{np.mean(n):.2f}", round(100 * np.mean(np.equal(n, 4)))] for start, n in found.items()]
    return markdown(["Start", "Clusters found, of 4", "Runs that find all, %"], rows)


def separated_sets(n_rows, k):
    """Round clusters in the plane, from each seed that puts all the centres at least ten deviations apart."""
    settings = {"n_features": 2, "n_clusters": k, "spread": 20.0, "dtype": "float64"}
    for seed in itertools.count():
        if pdist(mixture("blobs", seed, **settings).centers).min() >= 10:
            yield make("blobs", n_rows, seed, **settings)


def kmeans_runs(X, classes, repeats):
    estimator = pm.KMeans(len(set(classes)), tol=0, random_state=0)
    runs = pm.compare(estimator, X, None, ("random", "elagha", "k-means++"), repeats, classes).runs
    return dict(list(runs.assign(percent=100 * runs.error_index).groupby("start", sort=False)))


def elagha_tables(repeats, samples):
    means, each, layouts = [], [], []
    for (n_rows, k), papers in DRAWN_SETS.items():
        name = f"{n_rows} rows, {k} clusters"
        found = [kmeans_runs(*drawn, repeats) for drawn in itertools.islice(separated_sets(n_rows, k), samples)]
        first = found[0]
        for start, (error, percent, iterations) in papers.items():
            runs, correct = first[start], first[start].iterations[first[start].error_index == 0]
            share = runs.objective.mean() / first["random"].objective.mean()
            ours = [
                round(share, 2),
                round(runs.percent.mean(), 1),
                round(correct.mean(), 1) if len(correct) else "never",
            ]
            theirs = [round(error / papers["random"][0], 2), percent, iterations]
            means.append([name, start, runs.objective.mean(), *beside(ours, theirs)])
            each.append([name, start, *runs.percent.round(1)])
        for start in first:
            every = pd.concat(layout[start] for layout in found)
            wins = sum(layout[start].objective.mean() < layout["random"].objective.mean() for layout in found)
            better = "" if start == "random" else f"{wins} of {samples}"
            layouts.append(
                [name, start, better, round(every.percent.mean(), 1), round(100 * (every.percent == 0).mean())]
            )
    header = ["Set", "Start", "Mean SSE", "SSE ÷ random's", "Error index, %", "Iterations when correct"]
    yield "elagha-1-5", markdown(header, means)
    yield "elagha-2-4", markdown(["Set", "Start", *range(1, repeats + 1)], each)
    header = ["Set", "Start", "Layouts with lower SSE than random", "Error index, %", "Correct runs, %"]
    yield "elagha-layouts", markdown(header, layouts)

    iris, rows = kmeans_runs(*load_iris(return_X_y=True), repeats), []
    for start, (error, percent) in IRIS.items():
        runs = iris[start]
        ours = [round(runs.objective.mean() / iris["random"].objective.mean(), 2), round(runs.percent.mean(), 1)]
        theirs = [round(error / IRIS["random"][0], 2), percent]
        rows.append([start, runs.objective.round(1).to_numpy(), *beside(ours, theirs)])
    yield "elagha-6", markdown(["Start", "SSE of each run", "SSE ÷ random's", "Error index, %"], rows)


def main(folder=None, page=None, repeats=10, samples=20):
    """Print the tables, and put each between its two markers in `page`."""
    tables = {}
    for name, table in itertools.chain(
        synthetic_tables(repeats),
        sample_tables(repeats, samples),
        real_tables(folder, repeats),
        elagha_tables(repeats, samples),
        possibilistic_tables(folder, min(repeats, 3), samples),
    ):
        print(f"{name}\n\n{table}\n", flush=True)
        tables[name] = table
    if page is not None:
        markers = r"(<!-- ([\w-]+) -->\n).*?(<!-- end -->)"
        filled = re.sub(markers, lambda m: f"{m[1]}\n{tables[m[2]]}\n\n{m[3]}", page.read_text("utf-8"), flags=re.S)
        page.write_text(filled, "utf-8")
    return tables


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--uci", type=Path, help="a folder of forest, glass, waveform and wilt .csv, with the class last"
    )
    parser.add_argument("--page", type=Path, help="the manual page whose tables to replace")
    arguments = parser.parse_args()
    if arguments.uci is not None and len(real_sets(arguments.uci)) == 2:
        parser.error(f"{arguments.uci} holds none of forest.csv, glass.csv, waveform.csv and wilt.csv")
    if arguments.page is not None and not arguments.page.is_file():
        parser.error(f"there is no page at {arguments.page}")
    main(arguments.uci, arguments.page)
