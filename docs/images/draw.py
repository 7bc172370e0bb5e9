"""Draw the manual's pictures, from generated data: python docs/images/draw.py"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import peakmeans as pm


def save(figure, name):
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    picture = Image.open(buffer).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2)
    picture.save(Path(__file__).with_name(name), optimize=True)


rng = np.random.default_rng(0)
centers = np.array([[-9, 3], [-5.5, -2.5], [-2, 3.5], [1.5, -3], [4.5, 2.5], [9, -1]])
shapes = np.eye(2) + rng.uniform(-0.3, 0.3, (6, 2, 2))
rows = np.concatenate([rng.normal(size=(200_000, 2)) @ shape + at for at, shape in zip(centers, shapes, strict=True)])
frame = pd.DataFrame(rows, columns=["x", "y"])

model = pm.FuzzyCMeans(6, init="random", n_init=1, algorithm="bezdek", random_state=0).fit(frame)
save(pm.plots.clusters(model, frame), "clusters.png")
save(pm.plots.indices(pm.sweep(pm.KMeans(random_state=0), frame)), "indices.png")
