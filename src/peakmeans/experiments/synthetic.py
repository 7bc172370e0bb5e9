"""Data with known classes: in memory, or of any size straight to storage."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from inspect import signature
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from peakmeans.checks import check_choice, check_count
from peakmeans.errors import InputError
from peakmeans.features import limits

if TYPE_CHECKING:
    from peakmeans.experiments.generating import Generated

#: Rows are drawn in blocks of this many values, each with its own seed, so that no chunking changes them.
BLOCK_VALUES = 2**16
DTYPES = ("float32", "float64", "float16", "uint8", "int8", "uint16", "int16", "int32")


@dataclass(frozen=True)
class Mixture:
    """Each row is one of the centres plus normal noise."""

    centers: NDArray
    #: Of the noise: one number, or one for each centre and feature.
    deviations: float | NDArray
    names: tuple[str, ...]
    dtype: np.dtype
    seed: int
    #: Rows take the centres in turn, rather than at random.
    in_turn: bool = False

    def rows(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        """The values and classes of these rows."""
        k, d = self.centers.shape
        values, classes = np.empty((stop - start, d), self.dtype), np.empty(stop - start, np.int32)
        step, exact = max(1, BLOCK_VALUES // d), np.promote_types(self.dtype, np.float32)
        centers = self.centers.astype(exact)
        for first in range(start - start % step, stop, step):
            rng = np.random.default_rng([self.seed, 1, first // step])
            drawn = np.arange(first, first + step) % k if self.in_turn else rng.integers(k, size=step)
            block = rng.standard_normal((step, d), exact)
            block *= self.deviations if isinstance(self.deviations, float) else self.deviations[drawn]
            block += centers.take(drawn, axis=0)
            if self.dtype.kind != "f":
                block = np.rint(block).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max)
            low, high = max(first, start), min(first + step, stop)
            values[low - start : high - start] = block[low - first : high - first]
            classes[low - start : high - start] = drawn[low - first : high - first]
        return values, classes


def blobs(
    seed: int, n_features: int = 2, n_clusters: int = 4, spread: float = 8.0, dtype: DTypeLike = "float32"
) -> Mixture:
    """Unit normal noise about centres of deviation `spread`. An integer type is scaled to fill its range."""
    d = check_count("n_features", n_features, limits.MAX_FEATURES)
    k = check_count("n_clusters", n_clusters, min(limits.MAX_CLUSTERS, limits.MAX_CENTER_VALUES // d))
    stored = _as_dtype(dtype)
    if not isinstance(spread, Real) or not 0 <= float(spread) <= (1e4 if stored == np.float16 else 1e12):
        raise InputError(f"spread must be from 0 to 1e12 (1e4 for float16), not {spread!r}.")
    centers, deviation = np.random.default_rng([seed, 0]).normal(0, spread, (k, d)), 1.0
    if stored.kind != "f":
        low, high, bounds = centers.min() - 4, centers.max() + 4, np.iinfo(stored)
        deviation = float((bounds.max - bounds.min) / (high - low))
        centers = bounds.min + (centers - low) * deviation
    return Mixture(centers, deviation, tuple(f"x{i + 1}" for i in range(d)), stored, seed)


def three_features_four_clusters(seed: int, dtype: DTypeLike = "float64") -> Mixture:
    """Features of one, four and three modes, with the means and deviations of 3P_4C in the InoFrep paper's Table 2.

    The paper does not say which modes go together. This pairing comes close to its Xie-Beni indices in Table 4.
    """
    centers = np.array([[12.3, 40, 100.5], [12.3, 60, 130], [12.3, 80, 150], [12.3, 100, 155]])
    deviations = np.array([[2.86, 4, 5.5], [2.86, 4, 4.2], [2.86, 4, 4], [2.86, 4, 4]])
    if (stored := _as_dtype(dtype)) == np.int8:
        raise InputError("The values of 3p4c do not fit in int8. Choose a wider dtype.")
    return Mixture(centers, deviations, ("p1", "p2", "p3"), stored, seed, in_turn=True)


KINDS: dict[str, Callable[..., Mixture]] = {"blobs": blobs, "3p4c": three_features_four_clusters}


def mixture(kind: str, seed: int = 0, **settings: Any) -> Mixture:
    """The distribution behind `make` and `generate`, with its true `centers`."""
    check_choice("kind", kind, KINDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    known = list(signature(KINDS[kind]).parameters)[1:]
    if unknown := [name for name in settings if name not in known]:
        raise InputError(f"{unknown[0]} does not apply to {kind}, whose settings are: {', '.join(known)}.")
    return KINDS[kind](int(seed), **settings)


def make(kind: str = "blobs", n_rows: int = 400, seed: int = 0, **settings: Any) -> tuple[NDArray, NDArray]:
    """The values and classes that `generate` would store."""
    return mixture(kind, seed, **settings).rows(0, check_count("n_rows", n_rows))


def generate(
    path: str | os.PathLike[str],
    n_rows: int,
    kind: str = "blobs",
    *,
    seed: int = 0,
    classes: bool = False,
    chunk_rows: int | None = None,
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Generated:
    """Write synthetic rows, a chunk at a time, on threads or on the active Dask client.

    Parameters
    ----------
    path
        A path or URL that ends in .zarr or .parquet.
    kind
        "blobs", with the settings `n_features`, `n_clusters`, `spread` and `dtype`; or "3p4c", with `dtype`.
    classes
        Also store each row's class, as `class_id`. It is never read as a feature.
    chunk_rows
        Rows in a Zarr chunk or a Parquet file; by default up to 8 MB of them. The values do not depend on it.
    """
    from peakmeans.experiments.generating import write_mixture

    drawn, n_rows = mixture(kind, seed, **settings), check_count("n_rows", n_rows)
    if chunk_rows is None:
        chunk_rows = 2 ** int(math.log2(2**23 / (len(drawn.names) * drawn.dtype.itemsize)))
    chunk_rows = min(check_count("chunk_rows", chunk_rows), n_rows)
    return write_mixture(drawn, path, n_rows, chunk_rows, classes, overwrite, storage_options)


def _as_dtype(dtype: Any) -> np.dtype:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    check_choice("dtype", name, DTYPES)
    return np.dtype(name)
