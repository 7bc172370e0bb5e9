"""Blocks: rows made ready for the kernels."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from peakmeans.engine.memory import Memo
from peakmeans.errors import InputError
from peakmeans.kernels.compiling import frozen
from peakmeans.kernels.gaps import RowsWithGaps, count_gaps, gaps_in
from peakmeans.kernels.scans import FLOAT32_RANGE, converted, keep_rows, magnitude, suits_float32
from peakmeans.kernels.sparse import arrays
from peakmeans.kernels.sparse_scans import OUT_OF_RANGE, REPEATED, check_indices
from peakmeans.kernels.tiles import transpose
from peakmeans.sources.base import Region
from peakmeans.sparse_rows import SparseRows, is_sparse

#: Sums of the squares of larger values overflow.
FLOAT64_LIMIT = 1e140


class View(Protocol):
    """A map to the space where a metric is Euclidean."""

    @property
    def overflows_float32(self) -> bool:
        """Whether it may take rows that suit float32 past its range."""

    @property
    def partial(self) -> bool:
        """Whether it takes rows with gaps, which are otherwise skipped."""

    @property
    def keeps_zeros(self) -> bool:
        """Whether it takes sparse rows, and leaves them sparse."""

    def __call__(self, values: NDArray, out: Any, /) -> Any:
        """Write the mapped rows to `out`, with NaN for a row that has no place in that space.

        Sparse rows have no `out`, and are returned.
        """


@dataclass(frozen=True)
class WithGaps:
    """The view that keeps rows with gaps, and changes nothing."""

    overflows_float32, partial, keeps_zeros = False, True, False

    def __call__(self, values: NDArray, out: NDArray, /) -> None:
        out[:] = values


def unmapped(view: View | None) -> View | None:
    """The view of the same rows in the data's units."""
    return WithGaps() if view is not None and view.partial else None


def needs_dense(view: View | None) -> bool:
    """Whether sparse rows must be made dense before they are prepared for this view."""
    return view is not None and not view.keeps_zeros


@dataclass(slots=True)
class Block:
    """The usable rows of one piece of a partition."""

    #: float32 or float64, C-contiguous and read-only; finite, unless it is `RowsWithGaps`. It may have no rows.
    #: It may be `SparseRows`, in which no row has a feature twice.
    values: NDArray
    #: float64 and not negative; None where every row weighs 1.
    weights: NDArray | None = None
    #: Which rows of the piece are in `values`; None where all are.
    usable: NDArray | None = None
    #: How many rows each feature lacks; None where none does.
    missing: NDArray | None = None
    #: The source's shape, the partition's region, and the piece's first row within that region.
    place: tuple[tuple[int, ...], Region, int] | None = None
    #: What statistics keep about this block between passes.
    memo: Memo | None = None
    #: A writable view of `values`, while nothing else refers to them. Working in place is faster than allocating.
    scratch: NDArray | None = None
    #: The rows of positive weight that have some features but not all, whether they were kept or skipped.
    n_incomplete: int = 0

    @property
    def n_stored(self) -> int:
        return len(self.values if self.usable is None else self.usable)

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.values, self.weights, self.usable) if part is not None)

    def positions(self) -> NDArray:
        """Each row's number in the source, in C order: the same under any chunking."""
        assert self.place is not None
        shape, region, first = self.place
        if len(shape) == 1:
            numbers = np.arange(region[0].start + first, region[0].start + first + self.n_stored)
        else:
            numbers = np.zeros((), np.int64)
            for length, axis in zip(shape, region, strict=True):
                numbers = numbers[..., None] * length + np.arange(axis.start, axis.stop)
            numbers = numbers.ravel()[first : first + self.n_stored]
        return numbers if self.usable is None else numbers[self.usable]

    def only(self, keep: NDArray, in_place: bool = False) -> Block:
        """The rows where the mask `keep` is true."""
        if keep.all():
            return self
        usable = keep
        if self.usable is not None:
            usable = self.usable.copy()
            usable[self.usable] = keep
        weights = None if self.weights is None else frozen(self.weights[keep])
        if is_sparse(self.values):
            return replace(self, values=self.values[keep], weights=weights, usable=usable)
        count = np.count_nonzero(keep)
        if in_place and self.scratch is not None and count > 0.9 * len(keep):
            out = self.scratch[:count]
        else:
            out = np.empty((count, self.values.shape[1]), self.values.dtype)
        keep_rows(self.values, keep, out)
        values = frozen(out.view(type(self.values)))
        return replace(self, values=values, weights=weights, usable=usable, scratch=out if in_place else None)

    def with_positive_weight(self) -> Block:
        """The rows of positive weight."""
        return self if self.weights is None else self.only(self.weights > 0)

    def through(self, view: View | None) -> Block:
        """The block mapped by `view`. The result may be cached, so nothing may write to it afterwards."""
        if view is None or view == WithGaps():
            self.scratch = None
            return self
        if view.overflows_float32 and self.values.dtype == np.float32:
            return replace(self, values=frozen(self.values.astype(np.float64)), scratch=None).through(view)
        if is_sparse(self.values):
            return _finite_rows(replace(self, values=view(self.values, None)))
        out = np.empty_like(self.values) if self.scratch is None else self.scratch
        view(self.values, out)
        block = replace(self, values=frozen(out), scratch=out)
        if gaps_in(self.values):
            block.values = block.values.view(RowsWithGaps)
            size = count_gaps(block.values)[2]
        elif np.isnan(size := magnitude(block.values)):
            block = block.only(np.isfinite(block.values[:, 0]), in_place=True)
            size = magnitude(block.values)
        block.scratch = None
        return _in_safe_dtype(block, size)

    def spread(self, per_row: NDArray, fill: float) -> NDArray:
        """Per-row results with `fill` in the place of each skipped row."""
        if self.usable is None:
            return per_row
        full = np.full((len(self.usable), *per_row.shape[1:]), fill, per_row.dtype)
        full[self.usable] = per_row
        return full


def prepare(
    values: NDArray, weights: NDArray | None, dtype: np.dtype, disposable: bool = False, partial: bool = False
) -> Block:
    """Widen stored rows, and set aside those with a missing or non-finite value or weight.

    With `partial`, a row is kept if it has any value. Sparse rows stay sparse, and cannot be `partial`.
    """
    if isinstance(values, SparseRows):
        block = Block(_sound(values.astype(dtype)))
    else:
        rows = contiguous(values, dtype)
        block = Block(frozen(rows), scratch=rows if disposable or not np.may_share_memory(rows, values) else None)
    if weights is not None:
        if hasattr(weights, "mask"):
            weights = np.ma.filled(weights.astype(np.float64), np.nan)
        block.weights = frozen(np.ascontiguousarray(weights, np.float64))
        if (lowest := np.fmin.reduce(block.weights, initial=0)) < 0:
            raise InputError(f"A weight is negative ({lowest:g}). Weights must be zero or more.")
        block = block.only(np.isfinite(block.weights), in_place=True)
    if is_sparse(values):
        return _finite_rows(block, counted=True)
    if np.isnan(size := magnitude(block.values)):
        block, size = _without_unusable(block, partial)
    return _in_safe_dtype(block, size)


def _sound(rows: SparseRows) -> Any:
    """The rows with the values that they store for one feature added up, as SciPy reads them."""
    verdict = check_indices(arrays(rows), rows.width)
    if verdict == OUT_OF_RANGE:
        raise InputError("The sparse matrix is damaged: its indices point outside it. Its check_format() tells how.")
    if verdict != REPEATED:
        return rows
    matrix = rows.to_scipy().copy()
    matrix.sum_duplicates()
    return replace(SparseRows.of(matrix), blank=rows.blank)


def _finite_rows(block: Block, counted: bool = False) -> Block:
    """Set aside the sparse rows that lack a value. If they are `counted`, the block says what they lack."""
    rows: Any = block.values
    if np.isnan(size := magnitude(frozen(rows.data[None]))) or rows.blank is not None:
        blank = np.zeros(len(rows), bool) if rows.blank is None else rows.blank
        absent = ~np.isfinite(rows.data) & ~np.repeat(blank, np.diff(rows.indptr))
        lacking = rows.row_sums(absent.astype(np.int32))
        if counted:
            block.missing = np.bincount(rows.indices[absent], minlength=rows.width) + np.count_nonzero(blank)
            incomplete = (lacking > 0) & (lacking < rows.width)
            block.n_incomplete = int(
                np.count_nonzero(incomplete if block.weights is None else block.weights[incomplete])
            )
        block = block.only(~blank & (lacking == 0))
        rows = block.values
        size = magnitude(frozen(rows.data[None]))
    _check_magnitude(rows.data, size)
    if size and not FLOAT32_RANGE[0] < size < FLOAT32_RANGE[1]:
        block.values = rows.astype(np.float64)
    return block


def _without_unusable(block: Block, partial: bool) -> tuple[Block, float]:
    """The rows that can be used, and their magnitude."""
    lacking, block.missing, size = count_gaps(block.values)
    has_values = lacking < block.values.shape[1]
    incomplete = has_values & (lacking > 0)
    block.n_incomplete = int(np.count_nonzero(incomplete if block.weights is None else block.weights[incomplete]))
    if not (partial and incomplete.any()):
        block = block.only(lacking == 0, in_place=True)
        return block, magnitude(block.values)
    if np.isinf(size):
        block.scratch = np.where(np.isinf(block.values), np.nan, block.values)
        block.values = frozen(block.scratch)
        size = count_gaps(block.values)[2]
    block.values = block.values.view(RowsWithGaps)
    return block.only(has_values, in_place=True), size


def contiguous(values: NDArray, dtype: np.dtype) -> NDArray:
    """Dense rows in C order."""
    if is_sparse(values) or values.flags.c_contiguous or values.strides[0] != values.itemsize:
        return converted(values, dtype)
    rows = np.empty(values.shape, dtype)
    step = max(256, 2**16 // values.shape[1])  # Pieces that stay in cache between the two copies.
    for start in range(0, len(values), step):
        transpose(frozen(converted(values[start : start + step].T, dtype)), rows[start : start + step])
    return rows


def _check_magnitude(values: NDArray, size: float) -> None:
    if size > FLOAT64_LIMIT:
        largest = np.nanmax(np.abs(np.asarray(values)))
        raise InputError(
            f"The data holds a value of magnitude {largest:.3g}, too large to square. "
            "If it marks missing data, pass it as `nodata`; otherwise rescale the data."
        )


def _in_safe_dtype(block: Block, size: float) -> Block:
    _check_magnitude(block.values, size)
    if block.values.dtype == np.float32 and size:
        # A constant feature can hide from `size` that the others are tiny, so a few rows are compared too.
        some = block.values[:: len(block.values) // 8 + 1].astype(np.float64, order="C")
        if gaps_in(some):
            some = np.where(np.isnan(some), np.nan_to_num(np.fmax.reduce(some)), some)
        if not (FLOAT32_RANGE[0] < size < FLOAT32_RANGE[1] and suits_float32(frozen(some))):
            block.values, block.scratch = frozen(block.values.astype(np.float64)), None
    return block
