# mypy: warn-unused-ignores
"""A user's script, which mypy checks and nothing runs. Each `type: ignore` marks a mistake that mypy must find."""

from typing import assert_type

import peakmeans as pm
from peakmeans.experiments.sweep import Sweep
from peakmeans.outputs.labels import Written

model = pm.KMeans(3, init=pm.init.InoFrep(bins=30)).fit(pm.open_dataset("rows.csv", nodata=-999))
assert_type(model, pm.KMeans)
assert_type(model.hints_, list[str])
assert_type(model.write("rows.csv", "labels.parquet"), Written)
assert_type(pm.load("model.pkm", estimator=pm.FuzzyCMeans).m_, float)
assert_type(pm.sweep(model, "rows.csv"), Sweep)
assert_type(pm.DataWarning(), pm.DataWarning)
assert_type(pm.__version__, str)

pm.Kmeanz(3)  # type: ignore[attr-defined]
pm.KMeans(n_cluster=3)  # type: ignore[call-arg]
pm.init.InoFreq()  # type: ignore[attr-defined]
pm.plots.cluster(model, "rows.csv")  # type: ignore[attr-defined]
pm.plots.clusters(model, "rows.csv", max_partitions="all")  # type: ignore[arg-type]
