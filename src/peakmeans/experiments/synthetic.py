"""Data with known classes: in memory, or of any size straight to storage."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from peakmeans.checks import check_choice, check_count
from peakmeans.engine.dataset import Dataset
from peakmeans.engine.job import Job, Visit
from peakmeans.errors import InputError
from peakmeans.features import limits
from peakmeans.features.limits import MAX_PARTITIONS
from peakmeans.outputs.formats import WRITERS
from peakmeans.outputs.ownership import GENERATED_KEY
from peakmeans.outputs.staging import check_target, staged
from peakmeans.outputs.writing_tasks import WritingTasks
from peakmeans.sources.base import Partition, Region, Rows, Source, working_dtype
from peakmeans.sources.layout import spans
from peakmeans.sources.options import Selection
from peakmeans.sources.storage.location import Location

#: Named as an identifier, so that a fit carries it to the output rather than clustering on it.
CLASS_NAME = "class_id"
MAX_CHUNK_BYTES = 2**30

#: Stores one chunk, given its number, its rows, and their values and classes.
Store = Callable[[int, slice, NDArray, NDArray | None], None]
#: Rows are drawn in blocks of this many values, each with its own seed, so that no chunking changes them.
BLOCK_VALUES = 2**16
DTYPES = ("float32", "float64", "float16", "uint8", "int8", "uint16", "int16", "int32")


@dataclass(frozen=True)
class Mixture:
    """Each row is one of the centres plus normal noise.

    Attributes
    ----------
    centers : ndarray of shape (n_clusters, n_features)
        The true centres.
    deviations : float or ndarray
        Of the noise: one number, or one for each centre and feature.
    names : tuple of str
        The features' names.
    dtype : numpy.dtype
        The type of the values.
    seed : int
        Decides the rows.
    in_turn : bool
        Rows take the centres in turn, rather than at random.

    Examples
    --------
    >>> from peakmeans.experiments.synthetic import mixture
    >>> mixture("3p4c").names
    ('p1', 'p2', 'p3')
    """

    centers: NDArray
    deviations: float | NDArray
    names: tuple[str, ...]
    dtype: np.dtype
    seed: int
    in_turn: bool = False

    def rows(self, start: int, stop: int) -> tuple[NDArray, NDArray]:
        """Draw a range of rows, which are the same however the range is cut.

        Parameters
        ----------
        start : int
            The first row.
        stop : int
            The row after the last.

        Returns
        -------
        values : ndarray
            The rows.
        classes : ndarray
            The number of each row's true centre.

        Examples
        --------
        >>> from peakmeans.experiments.synthetic import mixture
        >>> mixture("3p4c").rows(2, 6)[1].tolist()
        [2, 3, 0, 1]
        """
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
    """The distribution behind `make` and `generate`, with its true `centers`.

    Parameters
    ----------
    kind : {"blobs", "3p4c"}, default "blobs"
        Normal clusters about random centres, or the 3P_4C set of the InoFrep paper.
    seed : int, default 0
        Decides the centres and the rows.
    **settings : dict
        For "blobs", any of `n_features`, `n_clusters`, `spread` and `dtype`. For "3p4c", only `dtype`.

    Returns
    -------
    Mixture
        The distribution.

    Examples
    --------
    >>> from peakmeans.experiments.synthetic import mixture
    >>> mixture("blobs", n_clusters=3).centers.shape
    (3, 2)
    """
    check_choice("kind", kind, KINDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed must be a whole number from 0, not {seed!r}.")
    known = list(signature(KINDS[kind]).parameters)[1:]
    if unknown := [name for name in settings if name not in known]:
        raise InputError(f"{unknown[0]} does not apply to {kind}, whose settings are: {', '.join(known)}.")
    return KINDS[kind](int(seed), **settings)


def make(kind: str = "blobs", n_rows: int = 400, seed: int = 0, **settings: Any) -> tuple[NDArray, NDArray]:
    """The values and classes that `generate` would store.

    Parameters
    ----------
    kind : {"blobs", "3p4c"}, default "blobs"
        Normal clusters about random centres, or the 3P_4C set of the InoFrep paper.
    n_rows : int
        How many rows to draw.
    seed : int, default 0
        Decides the centres and the rows.
    **settings : dict
        For "blobs", any of `n_features`, `n_clusters`, `spread` and `dtype`. For "3p4c", only `dtype`.

    Returns
    -------
    values : ndarray of shape (n_rows, n_features)
        The rows.
    classes : ndarray of shape (n_rows,)
        The number of each row's true centre.

    References
    ----------
    .. [1] Z. Cebeci and C. Cebeci, "A Fast Algorithm to Initialize Cluster Centroids in Fuzzy Clustering Applications",
       Information 11(9), 446, 2020. doi:10.3390/info11090446

    Examples
    --------
    >>> from peakmeans.experiments.synthetic import make
    >>> X, classes = make("3p4c")
    >>> X.shape
    (400, 3)
    """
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
    path : str or path-like
        A path or URL that ends in .zarr or .parquet.
    n_rows : int
        How many rows to draw.
    kind : {"blobs", "3p4c"}, default "blobs"
        Normal clusters about random centres, or the 3P_4C set of the InoFrep paper.
    seed : int, default 0
        Decides the centres and the rows.
    classes : bool, default False
        Also store each row's class, as `class_id`. It is never read as a feature.
    chunk_rows : int, optional
        Rows in a Zarr chunk or a Parquet file; by default up to 8 MB of them. The values do not depend on it.
    overwrite : bool, default False
        Replace an earlier output of peakmeans at that place.
    storage_options : dict, optional
        Passed to fsspec.
    **settings : dict
        For "blobs", any of `n_features`, `n_clusters`, `spread` and `dtype`. For "3p4c", only `dtype`.

    Returns
    -------
    Generated
        Where the rows are, and their true centres.

    Examples
    --------
    >>> import peakmeans as pm
    >>> pm.generate("blobs.zarr", 1000, n_features=3, n_clusters=5).centers.shape
    (5, 3)
    """
    drawn, n_rows = mixture(kind, seed, **settings), check_count("n_rows", n_rows)
    if chunk_rows is None:
        chunk_rows = 2 ** int(math.log2(2**23 / (len(drawn.names) * drawn.dtype.itemsize)))
    chunk_rows = min(check_count("chunk_rows", chunk_rows), n_rows)
    return _write_mixture(drawn, path, n_rows, chunk_rows, classes, overwrite, storage_options)


def _as_dtype(dtype: Any) -> np.dtype:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    check_choice("dtype", name, DTYPES)
    return np.dtype(name)


@dataclass(frozen=True)
class Generated:
    """What `generate` made.

    Attributes
    ----------
    path : str
        Where the rows are.
    format : str
        Either "zarr" or "parquet".
    n_rows : int
        How many there are.
    centers : ndarray of shape (n_clusters, n_features)
        The true centres.

    Examples
    --------
    >>> import peakmeans as pm
    >>> pm.generate("blobs.parquet", 1000).format
    'parquet'
    """

    path: str
    format: str
    n_rows: int
    centers: NDArray


def _write_mixture(
    mixture: Mixture,
    path: str | os.PathLike[str],
    n_rows: int,
    chunk_rows: int,
    classes: bool,
    overwrite: bool,
    storage_options: Mapping[str, Any] | None,
) -> Generated:
    target = check_target(path, overwrite=overwrite, storage_options=storage_options)
    format = next((key for key in ("zarr", "parquet") if target.basename.lower().endswith(WRITERS[key].suffixes)), None)
    if format is None:
        raise InputError(f"Cannot tell the format of {target.name}. End the name in .zarr or .parquet.")
    if n_rows > chunk_rows * MAX_PARTITIONS:
        raise InputError(f"That takes over {MAX_PARTITIONS:,} chunks. Raise chunk_rows, or ask for fewer rows.")
    if chunk_rows * len(mixture.names) * mixture.dtype.itemsize > MAX_CHUNK_BYTES:
        raise InputError(f"A chunk of {chunk_rows:,} rows is past the limit of 1 GB. Lower chunk_rows.")
    source = _MixtureSource(mixture, n_rows, chunk_rows, target.name)
    with staged(target, "generated data", overwrite=overwrite) as stage:
        with stage.writing():
            store: Store = partial(_store_parquet, stage, mixture.names)
            if format == "zarr":
                store = partial(_store_zarr, *_create_zarr(stage, mixture, n_rows, chunk_rows, classes))
        with WritingTasks(stage) as tasks:
            Dataset(source, cache=0).reduce(_Generate(mixture, store, classes, tasks, stage))
        if format == "parquet":
            with stage.writing():
                stage.fs.pipe_file((stage / "_SUCCESS").path, b"")
    return Generated(target.name, format, n_rows, mixture.centers)


@dataclass(frozen=True)
class _MixturePartition(Partition):
    mixture: Mixture
    region: Region

    def read(self, *inputs: Any, carried: bool = False) -> Iterator[Rows]:
        yield Rows(self.mixture.rows(self.region[0].start, self.region[0].stop)[0])


class _MixtureSource(Source):
    """Partitions that draw their rows, so that the engine can run the writing as it does any pass."""

    def __init__(self, mixture: Mixture, n_rows: int, chunk_rows: int, name: str) -> None:
        lengths = tuple(min(chunk_rows, n_rows - start) for start in range(0, n_rows, chunk_rows))
        self.name, self.grid = name, (lengths,)
        self.selection, self.dtype = Selection(len(mixture.names)), working_dtype(mixture.dtype)
        self.partitions = [_MixturePartition(mixture, (rows,)) for rows in spans(lengths)]


class _Generate(Job[None]):
    name = "generate"
    #: Drawing and compressing a value takes as long as this many of a kernel's operations.
    cost = 200

    def __init__(self, mixture: Mixture, store: Store, classes: bool, tasks: WritingTasks, stage: Location) -> None:
        self.mixture, self.store, self.classes, self.tasks, self.stage = mixture, store, classes, tasks, stage

    def visit(self, visit: Visit) -> None:
        [rows] = visit.partition.region
        values, classes = self.mixture.rows(rows.start, rows.stop)
        with self.tasks.signed_in(str(visit.number)), self.stage.writing():
            self.store(visit.number, rows, values, classes if self.classes else None)

    def merge(self, left: None, right: None) -> None:
        return None


def _create_zarr(stage: Location, mixture: Mixture, n_rows: int, chunk_rows: int, classes: bool) -> tuple[Any, Any]:
    """A plain array; or, with classes, a group that holds it beside them."""
    import zarr

    from peakmeans.sources.storage.zarr_location import store_at

    store, d = store_at(stage, read_only=False), len(mixture.names)
    values = zarr.create_array(
        store, name="values" if classes else None, shape=(n_rows, d), chunks=(chunk_rows, d), dtype=mixture.dtype
    )
    if not classes:
        values.attrs[GENERATED_KEY] = 1
        return values, None
    zarr.open_group(store, mode="r+").attrs[GENERATED_KEY] = 1
    return values, zarr.create_array(store, name=CLASS_NAME, shape=(n_rows,), chunks=(chunk_rows,), dtype="int32")


def _store_zarr(
    stored_values: Any, stored_classes: Any, number: int, rows: slice, values: NDArray, classes: NDArray | None
) -> None:
    stored_values[rows] = values
    if classes is not None:
        stored_classes[rows] = classes


def _store_parquet(
    stage: Location, names: tuple[str, ...], number: int, rows: slice, values: NDArray, classes: NDArray | None
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = dict(zip(names, values.T, strict=True)) | ({} if classes is None else {CLASS_NAME: classes})
    with stage.fs.open((stage / f"part-{number:06}.parquet").path, "wb") as file:
        table = pa.table(columns, metadata={GENERATED_KEY: "1"})
        pq.write_table(table, file, use_dictionary=values.itemsize == 1 or [CLASS_NAME])
