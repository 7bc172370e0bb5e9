"""The one pass: everything that a description needs to know of the rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import Block, contiguous, prepare
from peakmeans.engine.job import Job, Visit
from peakmeans.features.preparation import levels_in, places_of
from peakmeans.kernels.centers import Sums
from peakmeans.kernels.compiling import frozen
from peakmeans.methods.model import Model
from peakmeans.outputs.description.area import cell_areas
from peakmeans.outputs.description.levels import Levels, count_levels, merge_levels
from peakmeans.outputs.labeller import Counts
from peakmeans.sources.base import Rows, Source
from peakmeans.sources.layout import piece_rows, pieces
from peakmeans.statistics.per_cluster import ClusterMoments, LabelledRows, LowestOfEach
from peakmeans.statistics.sample import uniform_draws

#: Medians come from so many rows of each cluster, or as many as fit in so many values. Too few give no median.
MEDIAN_ROWS, MEDIAN_VALUES, FEWEST_MEDIAN_ROWS = 4096, 2**22, 32
#: Typical and outlying rows show their values, unless they have more than these.
MAX_SHOWN_FEATURES = 64


@dataclass(frozen=True)
class Profile:
    counts: Counts
    #: For each cluster: Σ w, Σ w d² and the area, as three rows; and the greatest d. d is the distance to the centre.
    sums: NDArray
    farthest: NDArray
    moments: ClusterMoments
    #: What the method's next update would take from these rows.
    update: Sums
    levels: dict[str, Levels | None]
    #: By the names of `ProfileOf.choosers`.
    chosen: dict[str, list[LabelledRows]]


class ProfileOf(Job[Profile]):
    name = "describe"

    def __init__(self, model: Model, source: Source, n_examples: int) -> None:
        self.model, self.update, self.areas = model, model.statistic(), cell_areas(source)
        self.cost = 2 * self.update.cost + 16
        k = model.n_clusters
        size = min(MEDIAN_ROWS, MEDIAN_VALUES // (k * source.n_features or 1))
        stored, encoded = (places_of(own.stored), own.categories) if (own := model.schema.preparation) else ({}, ())
        #: The places of the numeric columns that the model takes as categories.
        self.numbered = {part.column: stored[part.column] for part in encoded if part.column in stored}
        self.choosers = {
            # The row past the sample's last tells how to weigh the others.
            "sample": LowestOfEach(k, size + 1 if size >= FEWEST_MEDIAN_ROWS else 0),
            "typical": LowestOfEach(k, n_examples),
            "outliers": LowestOfEach(k, n_examples),
        }
        # Columns that have shown too many levels, and need no more counting.
        self._given_up: set[str] = set()

    def visit(self, visit: Visit) -> Profile:
        def profiles() -> Iterator[Profile]:
            first, form = 0, visit.block_format
            for rows in self._bounded(visit.rows(carried=True), form.dtype):
                positions = Block(rows.values, place=(form.shape, visit.partition.region, first)).positions()
                yield self._summarize(replace(rows, values=contiguous(rows.values, form.dtype)), positions)
                first += len(positions)

        return reduce(self.merge, profiles())

    def merge(self, left: Profile, right: Profile) -> Profile:
        k = self.model.n_clusters
        return Profile(
            left.counts + right.counts,
            left.sums + right.sums,
            np.maximum(left.farthest, right.farthest),
            left.moments.plus(right.moments),
            self.update.merge(left.update, right.update),
            {name: merge_levels(levels, right.levels[name], k) for name, levels in left.levels.items()},
            {name: chooser.merge(left.chosen[name], right.chosen[name]) for name, chooser in self.choosers.items()},
        )

    def _bounded(self, stream: Iterator[Rows], dtype: np.dtype) -> Iterator[Rows]:
        """In pieces whose features fit in cache, however many levels a preparation encodes."""
        most = piece_rows(self.model.schema.n_features, dtype, converted=True)
        return (rows.cut(piece) for rows in stream for piece in pieces(len(rows.values), most))

    def _summarize(self, rows: Rows, positions: NDArray) -> Profile:
        model, k, values = self.model, self.model.n_clusters, rows.values
        space, preparation = model.schema.space, model.schema.preparation
        features = values if preparation is None else preparation(rows, values.dtype).values
        block = prepare(features, rows.weights, values.dtype, features is not values, space.partial).through(space.view)
        found = model.results(block.values, ("label", "distance"))
        own, distance = found["label"].astype(np.intp), found["distance"].astype(np.float64)
        labels = block.spread(own, -1)
        weights = None if block.weights is None else frozen(block.spread(block.weights, 0))

        sizes, sums, farthest = np.bincount(own, minlength=k), np.zeros((3, k)), np.zeros(k)
        sums[0] = sizes if weights is None else np.bincount(own, block.weights, k)
        sums[1] = np.bincount(own, distance**2 if block.weights is None else block.weights * distance**2, k)
        if self.areas is not None:
            sums[2] = np.bincount(labels + 1, self.areas.at(positions), k + 1)[1:]
        np.maximum.at(farthest, own, distance if block.weights is None else distance * (block.weights > 0))
        missing = np.zeros(features.shape[1], np.int64) if block.missing is None else block.missing
        return Profile(
            Counts(sizes, missing, len(labels) - len(own)),
            sums,
            farthest,
            ClusterMoments.of(values, weights, labels, k),
            self.update.summarize(block),
            self._levels(rows, labels, weights),
            self._choose(
                LabelledRows(labels, block.spread(distance, np.nan), positions, values, weights, rows.carried)
            ),
        )

    def _levels(self, rows: Rows, labels: NDArray, weights: NDArray | None) -> dict[str, Levels | None]:
        k, texts = self.model.n_clusters, {name: levels_in(rows, name, self.numbered) for name in self.numbered}
        if rows.categories is not None:
            texts |= {name: rows.categories[name] for name in rows.categories.column_names if name not in texts}
        levels = {
            name: None if name in self._given_up else count_levels(text, labels, weights, k)
            for name, text in texts.items()
        }
        self._given_up.update(name for name, found in levels.items() if found is None)
        return levels

    def _choose(self, rows: LabelledRows) -> dict[str, list[LabelledRows]]:
        """`rows` have their distances as keys."""
        draws = uniform_draws(rows.positions, 0)
        if rows.weights is not None:
            rows = rows._replace(labels=np.where(rows.weights > 0, rows.labels, -1))
            with np.errstate(divide="ignore", over="ignore"):
                draws /= rows.weights
        shown = rows if rows.values.shape[1] <= MAX_SHOWN_FEATURES else rows._replace(values=np.empty((len(draws), 0)))
        candidates = {
            "sample": rows._replace(keys=draws, carried=None),
            "typical": shown,
            "outliers": shown._replace(keys=-rows.keys),
        }
        return {name: chooser.summarize(candidates[name]) for name, chooser in self.choosers.items()}
