"""A model's results for rows as they are stored: for `predict` and its kin, and for every writer."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.block import contiguous, needs_dense, prepare
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import InputError
from peakmeans.kernels import sparse_scans
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.scans import count_outside
from peakmeans.methods.model import Model
from peakmeans.sources.base import Rows, Source
from peakmeans.sources.coordinates import last_dim
from peakmeans.sources.layout import pieces
from peakmeans.sparse_rows import is_sparse

LARGEST_RESULT_BYTES = 2**24
#: The fields that have a value for each cluster.
PER_CLUSTER = ("membership", "typicality", "distances")
#: Those that have a value for each of a row's nearest centres.
PER_RANK = ("nearest_label", "nearest_distance")
#: Those that hold clusters' numbers.
LABELS = ("label", "nearest_label")
#: The work of keeping a row's nearest centres in order grows with the square of their number.
MAX_NEAREST = 1024

Results = dict[str, NDArray]


def check_nearest(n: Any, n_clusters: int, argument: str = "nearest") -> None:
    most, reason = (n_clusters, "the number of clusters") if n_clusters <= MAX_NEAREST else (MAX_NEAREST, "the limit")
    if isinstance(n, bool) or not isinstance(n, Integral) or not 1 <= int(n) <= most:
        raise InputError(f"`{argument}` counts centres: a whole number from 1 to {most:,} ({reason}), not {n!r}.")


@dataclass
class Counts:
    """Of the rows that have been labelled."""

    #: The rows of each label.
    sizes: NDArray
    #: How many rows lack each feature.
    missing: NDArray
    n_skipped: int = 0
    #: Rows with a feature below or above all of its training values.
    n_outside: int = 0

    def __add__(self, other: Counts) -> Counts:
        return Counts(**{name: value + getattr(other, name) for name, value in vars(self).items()})

    def check_some_labelled(self, source: Source) -> None:
        """A result that is all -1 is never what the user wanted."""
        if self.sizes.any():
            return
        if not self.missing.any():
            raise InputError(f"No row of {source.name} can be labelled: each is a zero vector, which has no direction.")
        worst = int(self.missing.argmax())
        raise InputError(
            f"No row of {source.name} can be labelled: {source.selection.mention(worst)} is missing in "
            f"{self.missing[worst]:,} of {source.n_rows:,}. Fill it in, or fit a model without it."
        )


@dataclass(frozen=True)
class Labeller:
    """Gives some of a model's `results` for every row, with -1 or NaN for one that is skipped."""

    model: Model
    #: The source's working dtype.
    dtype: np.dtype
    fields: tuple[str, ...] = ("label",)
    n_nearest: int = 0

    def with_nearest(self, n: Any, argument: str) -> Labeller:
        """With the fields of the n nearest centres as well. `argument` is the caller's name for n."""
        check_nearest(n, self.model.n_clusters, argument)
        return replace(self, fields=(*self.fields, *PER_RANK), n_nearest=int(n))

    def __call__(self, values: NDArray, counts: Counts | None = None) -> Results:
        """If `counts` is given, these rows are added to it."""
        model, space = self.model, self.model.schema.space
        if is_sparse(values) and needs_dense(space.view):
            parts = [self(rows.values, counts) for rows in Rows(values).dense()]
            return {name: np.concatenate([part[name] for part in parts]) for name in self.fields}
        rows = values if is_sparse(values) else contiguous(values, self.dtype)
        # Most rows are clean, and checking them first would cost a third as much again.
        only_labels = self.fields == ("label",) and space.view is None
        if only_labels and (labels := model.unchecked_labels(frozen(rows))) is not None:
            self._count_outside(frozen(rows), counts)
            results = {"label": labels}
        else:
            block = prepare(rows, None, self.dtype, not np.may_share_memory(rows, values), space.partial)
            # The ranges are in the data's units, except that the cosine metric knows only unit vectors.
            self._count_outside(block.values, None if space.spherical else counts)
            block = block.through(space.view)
            self._count_outside(block.values, counts if space.spherical else None)
            if counts is not None and block.missing is not None:
                counts.missing += block.missing
            found, results = self._found(block.values), {}
            for name in self.fields:
                typed = found[name].astype(self.layout(name)[0], copy=False)
                results[name] = block.spread(typed, -1 if name in LABELS else np.nan)
        if counts is not None and "label" in results:
            tally = np.bincount(results["label"] + 1, minlength=model.n_clusters + 1)
            counts.n_skipped += int(tally[0])
            counts.sizes += tally[1:]
        return results

    def only(self, values: NDArray) -> NDArray:
        """The result of a labeller that has one field."""
        [result] = self(values).values()
        return result

    def layout(self, field: str) -> tuple[np.dtype, tuple[int, ...]]:
        """The type and shape of one row's value."""
        dtype = np.float64 if field in ("distances", "nearest_distance") and self._past_float32 else self.dtype
        tail = (self.model.n_clusters,) if field in PER_CLUSTER else (self.n_nearest,) if field in PER_RANK else ()
        return np.dtype(np.int32 if field in LABELS else dtype), tail

    @property
    def last_dims(self) -> dict[str, int]:
        """The names and lengths of the dimensions that the fields have beyond those of the rows."""
        return {last_dim(field): length for field in self.fields for length in self.layout(field)[1]}

    def no_counts(self) -> Counts:
        return Counts(np.zeros(self.model.n_clusters, np.int64), np.zeros(self.model.schema.n_features, np.int64))

    @property
    def most_rows(self) -> int:
        """How many rows' results may be held at once."""
        width = max(self.model.n_clusters if set(PER_CLUSTER) & set(self.fields) else 1, 2 * self.n_nearest)
        return max(1, LARGEST_RESULT_BYTES // (width * self.dtype.itemsize))

    def bounded(self, stream: Iterable[Rows]) -> Iterator[Rows]:
        """The same rows in pieces of at most `most_rows`."""
        for rows in stream:
            yield from map(rows.cut, pieces(len(rows.values), self.most_rows))

    def per_row(self, data: Dataset) -> Any:
        """The one field, shaped like the source: a NumPy array if that is in memory, else a lazy Dask array."""
        [result] = self.each_per_row(data)
        return result

    def each_per_row(self, data: Dataset) -> tuple[Any, ...]:
        """`per_row` for each field, from one reading of the rows. The fields must have one shape."""
        source, layouts = data.source, {field: self.layout(field) for field in self.fields}
        dtype, tail = layouts[self.fields[0]]
        if source.in_memory:
            outs = {field: np.empty(source.shape + tail, own) for field, (own, _) in layouts.items()}
            # The rows and the result are both here, so a cluster could only add copying.
            Dataset(source, local=True).reduce(_Fill(self, outs))
            first = outs[self.fields[0]]
            least = 0 if self.fields[0] in LABELS else -np.inf  # A skipped row has -1 or NaN.
            if not first.flat[0] >= least and not (first >= least).any():
                self._counts_of(source).check_some_labelled(source)
        elif len(self.fields) == 1:
            outs = {self.fields[0]: data.lazy(self.only, dtype, *tail)}
        else:
            outs = data.lazy(self._records, [(field, own) for field, (own, _) in layouts.items()], *tail)
        return tuple(source.wrap(outs[field], field) for field in self.fields)

    def _records(self, values: NDArray) -> NDArray:
        """The fields as one structured array, since a block of a Dask array is one array."""
        dtype = [(field, self.layout(field)[0]) for field in self.fields]
        return np.rec.fromarrays(list(self(values).values()), dtype).view(np.ndarray)

    def _found(self, values: NDArray) -> Results:
        found = self.model.nearest(values, self.n_nearest) if PER_RANK[0] in self.fields else {}
        if found and self.model.labels_by_nearest:
            firsts = zip(("label", "distance"), PER_RANK, strict=True)
            found |= {name: found[ranked][:, 0].copy() for name, ranked in firsts if name in self.fields}
        return self.model.results(values, [name for name in self.fields if name not in found]) | found

    def _counts_of(self, source: Source) -> Counts:
        counts, labeller = self.no_counts(), Labeller(self.model, self.dtype)
        for partition in source.partitions:
            for rows in partition.read():
                labeller(rows.values, counts)
        return counts

    def _count_outside(self, rows: NDArray, counts: Counts | None) -> None:
        if counts is not None and (ranges := self.model.schema.ranges) is not None:
            count = sparse_scans.count_outside if is_sparse(rows) else count_outside
            counts.n_outside += count(rows, frozen(np.ascontiguousarray(ranges, np.float64)))

    @cached_property
    def _past_float32(self) -> bool:
        return self.model.schema.space.overflows_float32 or bool(np.abs(self.model.centers.points).max() > 1e35)


class _Fill(Job[None]):
    name = "label"
    #: Rows are taken in pieces whose results stay in cache.
    PIECE_VALUES = 2**19

    def __init__(self, labeller: Labeller, outs: Results) -> None:
        self.labeller, self.outs, self.cost = labeller, outs, labeller.model.centers.k + 8

    def visit(self, visit: Visit) -> None:
        region = visit.partition.region
        targets = [out[region] for out in self.outs.values()]
        flats = [target.reshape(-1, *target.shape[len(region) :]) for target in targets]
        done = 0
        for rows in visit.rows():
            width = rows.values.size // max(len(rows.values), 1)  # Of sparse rows, only the stored values count.
            step = max(1024, self.PIECE_VALUES // (width + len(flats) * flats[0][0].size))
            for start in range(0, len(rows.values), step):
                piece = rows.values[start : start + step]
                for flat, result in zip(flats, self.labeller(piece).values(), strict=True):
                    flat[done : done + len(piece)] = result
                done += len(piece)
        for target, flat in zip(targets, flats, strict=True):
            if not target.flags.c_contiguous:
                target[:] = flat.reshape(target.shape)

    def merge(self, left: None, right: None) -> None:
        return None
