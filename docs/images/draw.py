"""Draw the manual's pictures, from generated data: python docs/images/draw.py"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, confusion_matrix

import peakmeans as pm
from peakmeans.estimators import METHODS, estimator_class

COLORS = np.array(["#0072b2", "#e69f00", "#009e73", "#b8b8b8"])
NOISE, LEAST_TYPICAL = 3, 0.25


def save(figure, name):
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    picture = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    picture.save(Path(__file__).with_name(name), optimize=True)


def plots():
    rng = np.random.default_rng(0)
    centers = np.array([[-9, 3], [-5.5, -2.5], [-2, 3.5], [1.5, -3], [4.5, 2.5], [9, -1]])
    shapes = np.eye(2) + rng.uniform(-0.3, 0.3, (6, 2, 2))
    rows = np.concatenate(
        [rng.normal(size=(200_000, 2)) @ shape + at for at, shape in zip(centers, shapes, strict=True)]
    )
    frame = pd.DataFrame(rows, columns=["x", "y"])

    model = pm.FuzzyCMeans(6, init="random", n_init=1, algorithm="bezdek", random_state=0).fit(frame)
    save(pm.plots.clusters(model, frame), "clusters.png")
    save(pm.plots.indices(pm.sweep(pm.KMeans(random_state=0), frame)), "indices.png")


def gaussians(rng, *clusters):
    """Each cluster is its rows, its centre, its two deviations and its tilt in degrees."""
    parts = []
    for n, center, deviations, tilt in clusters:
        cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
        parts.append(rng.normal(size=(n, 2)) * deviations @ [[cos, sin], [-sin, cos]] + center)
    return np.vstack(parts), np.repeat(range(len(parts)), list(map(len, parts)))


def data_sets(rng):
    X, classes = gaussians(rng, *((900, at, 1, 0) for at in [(-5, -3), (5, -3), (0, 5)]))
    yield "Round", X, classes
    yield "Round, in noise", np.vstack([X, rng.uniform(-14, 14, (600, 2))]), np.append(classes, [NOISE] * 600)
    yield "Long and tilted", *gaussians(rng, *((900, (x, 0), (4, 0.4), 55) for x in (-4, 0, 4)))
    yield "Unequal sizes", *gaussians(rng, (2400, (0, 0), 2.5, 0), (200, (7, 4), 0.5, 0), (200, (-7, 4), 0.5, 0))


def methods():
    """Which method suits which data."""
    figure = Figure(figsize=(10, 8.4), layout="constrained")
    panels = figure.subplots(4, len(METHODS), subplot_kw={"xticks": [], "yticks": []})
    for row, (name, X, classes) in zip(panels, data_sets(np.random.default_rng(0)), strict=True):
        row[0].set_ylabel(name, fontsize=11)
        for axes, method in zip(row, METHODS, strict=True):
            model = estimator_class(method)(3, random_state=0).fit(X)
            # Each cluster takes the colour of the class that it matches.
            agreement = confusion_matrix(model.labels_, classes)[:3, :3]
            labels = linear_sum_assignment(agreement, maximize=True)[1][model.labels_]
            if model.model_.has_typicalities and NOISE in classes:
                labels[model.typicality(X).max(axis=1) < LEAST_TYPICAL] = NOISE
            axes.scatter(*X.T, s=2.5, c=COLORS[labels], linewidths=0)
            axes.scatter(*model.cluster_centers_.T, s=45, c="black", marker="X", edgecolors="white", linewidths=0.7)
            axes.set_aspect("equal", "datalim")
            axes.set_xlabel(f"{adjusted_rand_score(classes, labels):.2f}", fontsize=10, labelpad=2)
            if axes in panels[0]:
                axes.set_title(type(model).__name__, fontsize=11)
    save(figure, "methods.png")


if __name__ == "__main__":
    plots()
    methods()
