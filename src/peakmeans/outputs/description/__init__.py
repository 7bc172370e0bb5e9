"""What a model's clusters are like in some data, from one pass."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.checks import check_count
from peakmeans.engine.dataset import Dataset
from peakmeans.errors import InputError
from peakmeans.methods.model import Model
from peakmeans.outputs.description import frames
from peakmeans.outputs.description.profile import ProfileOf
from peakmeans.outputs.description.result import Description
from peakmeans.outputs.html import setting_facts

MAX_EXAMPLES = 1000


def open_with_categories(model: Model, X: Any, weights: Any = None, reader: str = "the model") -> Dataset:
    """The model's columns before any preparation, with all of a table's text and categorical columns."""
    return model.schema.open_stored(X, weights, reader, categories=True)


def describe(
    model: Model, data: Dataset, fitted_sizes: NDArray, fitted_variances: NDArray, n_examples: int
) -> Description:
    """The sizes of the clusters and the variances of the features are those of the training data."""
    source, preparation = data.source, model.schema.preparation
    names = (preparation.stored if preparation else model.schema.selection).titles
    seen = preparation.of(data) if preparation else data  # It refuses a table that lacks a category.
    job = ProfileOf(model, source, check_count("n_examples", n_examples, MAX_EXAMPLES))
    profile = data.reduce(job)
    profile.counts.check_some_labelled(seen.source)
    if not 0 < (total := profile.sums[0].sum()) < math.inf:
        raise InputError(f"The weights of the labelled rows of {source.name} add up to {total:g}. Give others.")
    chosen = {name: chooser.finish(profile.chosen[name]) for name, chooser in job.choosers.items()}
    sample, size = chosen["sample"], job.choosers["sample"].count
    exact = np.bincount(sample.labels, minlength=1).max() < size
    return Description(
        clusters=frames.clusters_frame(profile, job.areas is not None, sample.weights is not None),
        features=frames.features_frame(profile, sample, size, names, job.numbered.values()),
        categories=frames.categories_frame(profile),
        typical=frames.examples_frame(chosen["typical"], source, names),
        outliers=frames.examples_frame(chosen["outliers"], source, names),
        drift=frames.drift_frame(profile, model, fitted_sizes, fitted_variances),
        n_skipped=profile.counts.n_skipped,
        median_error=0.0 if exact else 1.5 / math.sqrt(size - 1) if size else math.nan,
        area_unit=None if job.areas is None else job.areas.unit,
        left_out=tuple(name for name, levels in profile.levels.items() if levels is None),
        settings=setting_facts(model),
    )
