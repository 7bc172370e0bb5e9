"""Per-row results of a fitted model."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import contiguous, prepare
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job
from peakmeans.engine.visit import Visit
from peakmeans.kernels.centers import Centers
from peakmeans.kernels.compiling import frozen
from peakmeans.statistics.space import Space


@dataclass(frozen=True)
class Labeller:
    """Maps stored rows to some of "label", "distance", "membership" and "distances" (to every centre)."""

    centers: Centers
    space: Space
    m: float | None
    dtype: np.dtype
    fields: tuple[str, ...]

    def __call__(self, values: NDArray) -> dict[str, NDArray]:
        rows = contiguous(values, self.dtype)
        # Most rows are clean, and checking them first would cost a third as much again.
        only_labels = self.fields == ("label",) and self.space.view is None
        if only_labels and (labels := self.centers.unchecked_labels(frozen(rows))) is not None:
            return {"label": labels}
        block = prepare(rows, None, self.dtype, not np.may_share_memory(rows, values)).through(self.space.view)
        found = {}
        if "distance" in self.fields:
            found["label"], best, _ = self.centers.nearest(block.values)
            found["distance"] = self.space.distance(np.sqrt(best))
        elif "label" in self.fields or (self.m is None and "membership" in self.fields):
            found["label"] = self.centers.labels(block.values)
        if "membership" in self.fields:
            hard = self.m is None
            found["membership"] = (
                found["label"][:, None] == np.arange(self.centers.k)
                if hard
                else self.centers.memberships(block.values, self.m or 0)
            )
        if "distances" in self.fields:
            found["distances"] = self.space.distance(self.centers.distances(block.values))
        return {
            name: block.spread(found[name].astype(self.dtype_of(name), copy=False), -1 if name == "label" else np.nan)
            for name in self.fields
        }

    def dtype_of(self, field: str) -> np.dtype:
        if field == "distances" and self._past_float32:
            return np.dtype(np.float64)
        return np.dtype(np.int32) if field == "label" else self.dtype

    @cached_property
    def _past_float32(self) -> bool:
        return self.space.overflows_float32 or bool(np.abs(self.centers.points).max() > 1e35)

    def only(self, values: NDArray) -> NDArray:
        [result] = self(values).values()
        return result

    def per_row(self, data: Dataset) -> Any:
        """The one field, shaped like the source: a NumPy array if that is in memory, else a lazy Dask array."""
        [field] = self.fields
        columns = self.centers.k if field in ("membership", "distances") else None
        if not data.source.in_memory:
            return data.lazy(self.only, self.dtype_of(field), columns)
        out = np.empty(data.source.shape + (() if columns is None else (columns,)), self.dtype_of(field))
        # The rows and the result are both here, so a cluster could only add copying.
        Dataset(data.source, local=True).reduce(_Fill(self, out))
        return out


class _Fill(Job[None]):
    name = "label"
    #: Rows are taken in pieces whose results stay in cache.
    PIECE_VALUES = 2**19

    def __init__(self, labeller: Labeller, out: NDArray) -> None:
        self.labeller, self.out, self.cost = labeller, out, labeller.centers.k + 8

    def visit(self, visit: Visit) -> None:
        region = visit.partition.region
        target = self.out[region]
        flat = target.reshape(-1, *self.out.shape[len(region) :])
        step = max(1024, self.PIECE_VALUES // (self.labeller.centers.d + flat[0].size))
        done = 0
        for rows in visit.rows():
            for start in range(0, len(rows.values), step):
                result = self.labeller.only(rows.values[start : start + step])
                flat[done : done + len(result)] = result
                done += len(result)
        if not target.flags.c_contiguous:
            target[:] = flat.reshape(target.shape)

    def merge(self, left: None, right: None) -> None:
        return None
