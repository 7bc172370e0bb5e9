"""Rows that are mostly zeros, as readers give them and kernels take them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

#: The most bytes of rows to make dense at once.
DENSE_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Compressed sparse rows (CSR) that stand in for a two-dimensional array. The type chooses the kernels.

    Choosing rows, `astype` and `np.concatenate` keep them sparse. Choosing columns, and any other function of NumPy,
    gives what it would for the dense rows, and takes as much memory.
    """

    data: NDArray
    #: Each value's feature, in any order within a row; and where each row starts, from 0. Both are int32.
    indices: NDArray
    indptr: NDArray
    width: int
    #: The rows that lack every feature, whatever is stored for them; None where none does. A block has none.
    blank: NDArray | None = None

    ndim = 2

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        """From a SciPy matrix, whose arrays it shares where it can, or from dense rows."""
        from scipy.sparse import csr_array

        if isinstance(matrix, SparseRows):
            return matrix
        matrix = matrix.tocsr() if hasattr(matrix, "tocsr") else csr_array(matrix)
        return cls.cut_from(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])

    @classmethod
    def cut_from(cls, data: NDArray, indices: NDArray, starts: NDArray, width: int) -> Self:
        """The rows that begin at `starts` in longer arrays. The last of `starts` is where they end."""
        stored = slice(starts[0], starts[-1])
        indices, indptr = (np.ascontiguousarray(part, np.int32) for part in (indices[stored], starts - starts[0]))
        return cls(np.ascontiguousarray(data[stored]), indices, indptr, int(width))

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def itemsize(self) -> int:
        return self.data.itemsize

    @property
    def size(self) -> int:
        """How many values are stored, as in SciPy."""
        return self.data.size

    @property
    def nbytes(self) -> int:
        return self.data.nbytes + self.indices.nbytes + self.indptr.nbytes

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.data, self.indices, self.indptr), shape=self.shape)

    def with_data(self, data: NDArray) -> Self:
        """Other values in the same places."""
        return replace(self, data=data)

    def astype(self, dtype: DTypeLike, copy: bool = False) -> Self:
        return self.with_data(self.data.astype(dtype, copy=copy))

    def without(self, rows: NDArray) -> Self:
        """With the rows where this mask is true as missing."""
        return replace(self, blank=rows if self.blank is None else self.blank | rows) if rows.any() else self

    def row_sums(self, per_value: NDArray) -> NDArray:
        """Add up a number for each stored value, row by row."""
        sums, used = np.zeros(len(self), per_value.dtype), np.flatnonzero(np.diff(self.indptr))
        sums[used] = np.add.reduceat(per_value, self.indptr[used])
        return sums

    def take(self, rows: NDArray, axis: int = 0) -> SparseRows:
        assert axis == 0
        return self[rows]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            rows, columns = self[key[0]], np.arange(self.width)[key[1]]
            dense = np.asarray(replace(SparseRows.of(rows.to_scipy()[:, np.atleast_1d(columns)]), blank=rows.blank))
            return dense if columns.ndim else dense[:, 0]
        if isinstance(key, int | np.integer):
            return np.asarray(self[[key]])[0]
        if isinstance(key, slice) and key.step in (None, 1):
            start, stop, _ = key.indices(len(self))
            found = self.cut_from(self.data, self.indices, self.indptr[start : max(start, stop) + 1], self.width)
        else:
            found = self.of(self.to_scipy()[np.arange(len(self))[key]])
        return found if self.blank is None else found.without(self.blank[key])

    def __iter__(self) -> Iterator[NDArray]:
        return (self[row] for row in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray:
        dense = self.to_scipy().toarray()
        if self.blank is not None:
            dense[self.blank] = np.nan
        return dense if dtype is None else dense.astype(dtype, copy=False)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is np.may_share_memory:
            return True
        if function is np.concatenate and all(isinstance(part, SparseRows) for part in args[0]):
            return _stacked(args[0], kwargs.get("dtype"))
        return function(*_dense(args), **kwargs)


def _dense(argument: Any) -> Any:
    if isinstance(argument, list | tuple):
        return type(argument)(map(_dense, argument))
    return np.asarray(argument) if isinstance(argument, SparseRows) else argument


def _stacked(parts: Sequence[SparseRows], dtype: DTypeLike | None) -> SparseRows:
    data, indices = np.concatenate([p.data for p in parts], dtype=dtype), np.concatenate([p.indices for p in parts])
    starts = np.concatenate([[0], *(np.diff(part.indptr) for part in parts)]).cumsum()
    blank = np.concatenate([np.zeros(len(part), bool) if part.blank is None else part.blank for part in parts])
    return SparseRows.cut_from(data, indices, starts, parts[0].width).without(blank)


def dense_pieces(shape: tuple[int, ...], dtype: np.dtype) -> list[slice]:
    """Runs of rows that are few enough to be made dense: at least one run."""
    n_rows, width = shape
    step = max(1, DENSE_BYTES // (width * dtype.itemsize))
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def is_sparse(values: Any) -> bool:
    return isinstance(values, SparseRows)
