import pickle
import shutil
from collections import Counter

import dask.array as da
import numcodecs
import numpy as np
import pytest
import scipy.sparse
import zarr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sources.reading import pieces_of, read
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec
from zarr.storage import LocalStore, MemoryStore, WrapperStore, ZipStore

from peakmeans.errors import InputError, PathNotFoundError, ReadError
from peakmeans.sources import open_source

X = np.random.default_rng(0).normal(size=(200, 6))


def stored(path, values=X, **layout):
    zarr.create_array(path, data=values, **layout)
    return path


def saved(path, values):
    np.save(path / "x.npy", values)
    return path / "x.npy"


def zipped(path):
    with ZipStore(path / "x.zarr.zip", mode="w") as store:
        stored(store, chunks=(100, 6))
    return path / "x.zarr.zip"


def remote_npy(values):
    import fsspec

    with fsspec.open("memory://arrays/x.npy", "wb") as file:
        np.save(file, values)
    return "memory://arrays/x.npy"


CONTAINERS = {
    "array": lambda path: X,
    "list": lambda path: X.tolist(),
    "objects": lambda path: X.astype(object),
    "big-endian": lambda path: X.astype(">f8"),
    "sparse": lambda path: scipy.sparse.coo_matrix(X),
    "npy": lambda path: saved(path, X),
    "fortran npy": lambda path: saved(path, np.asfortranarray(X)),
    "remote npy": lambda path: remote_npy(X),
    "remote fortran npy": lambda path: remote_npy(np.asfortranarray(X)),
    "memmap view": lambda path: np.load(saved(path, np.pad(X[::-1], 3)), mmap_mode="r")[-4:2:-1, 3:-3],
    "dask": lambda path: da.from_array(X, chunks=((0, 7, 0, 150, 43), (2, 4))),
    "dask of unknown length": lambda path: (lambda x: x[x[:, 0] < 99])(da.from_array(X, chunks=(30, 6))),
    "zarr 3": lambda path: stored(path, chunks=(16, 4)),
    "zarr 2": lambda path: stored(path, X.astype(">f8"), chunks=(16, 6), zarr_format=2, order="F"),
    "sharded": lambda path: stored(path, chunks=(10, 3), shards=(100, 6)),
    "one chunk": lambda path: stored(path, chunks=X.shape),
    "zarr array": lambda path: zarr.open_array(stored(path, chunks=(50, 6))),
    "zarr store": lambda path: stored(MemoryStore(), chunks=(50, 6)),
    "remote zarr": lambda path: stored("memory://arrays/x.zarr", chunks=(50, 6), overwrite=True),
    "zipped zarr": zipped,
    "only array of a group": lambda path: stored(path, name="deep/x"),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_rows(container, tmp_path, small_partitions):
    data = CONTAINERS[container](tmp_path)
    assert_array_equal(read(data), X)
    expected = X[:, [4, 1]]
    expected[3, 1] = np.nan
    source = open_source(data, columns=[4, "1"], nodata=X[3, 1], weights=np.arange(200))
    assert_array_equal(read(source), expected)
    assert_array_equal(read(source, "weights"), np.arange(200))
    covered = [np.arange(200)[partition.region] for partition in source.covering([3, 4, 190])]
    assert Counter(np.concatenate(covered).tolist()).keys() >= {3, 4, 190}
    for rows, partition in zip(covered, source.covering([3, 4, 190]), strict=True):
        assert_array_equal(np.concatenate([piece.weights for piece in pieces_of(source, partition)]), rows)


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_any_axis_can_hold_the_features_under_any_chunking(small_partitions, data):
    shape = data.draw(st.lists(st.integers(1, 6), min_size=2, max_size=4))
    chunks = tuple(data.draw(st.integers(max(1, length // 2), length)) for length in shape)
    axis = data.draw(st.integers(0, len(shape) - 1))
    values = np.arange(np.prod(shape), dtype=np.uint16).reshape(shape)
    for container in (values, da.from_array(values, chunks), stored(MemoryStore(), values, chunks=chunks)):
        assert_array_equal(read(container, feature_dim=axis), np.moveaxis(values, axis, -1).reshape(-1, shape[axis]))


@pytest.mark.parametrize(
    "layout",
    [
        {"compressors": None},
        {"compressors": BloscCodec(cname="lz4", shuffle="bitshuffle")},
        {"compressors": GzipCodec(), "serializer": BytesCodec(endian="big")},
        {"compressors": [GzipCodec(), Crc32cCodec()]},
        {"filters": TransposeCodec(order=(1, 0))},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"zarr_format": 2, "filters": numcodecs.Delta("i4"), "compressors": numcodecs.LZ4()},
    ],
)
def test_chunks_read_as_zarr_reads_them_under_any_codec(layout, tmp_path, small_partitions):
    array = zarr.create_array(tmp_path, shape=(50, 5), dtype="i4", chunks=(8, 2), fill_value=-3, **layout)
    array[10:45, 2:] = np.arange(105).reshape(35, 3)
    assert_array_equal(read(tmp_path), array[:])
    assert_array_equal(read(tmp_path, columns=[4, 0, 3, 2]), array[:][:, [4, 0, 3, 2]])


def test_partitions_of_an_array_are_views():
    big = np.zeros((100_000, 4), np.float32)
    partitions = open_source(big).partitions
    assert len(partitions) > 1
    assert all(np.shares_memory(rows.values, big) for partition in partitions for rows in partition.read())


def test_masked_values_are_missing():
    assert_array_equal(read(np.ma.masked_equal([[1, 2], [3, 4]], 3)), [[1, 2], [np.nan, 4]])


def test_a_memory_map_travels_without_its_rows_unless_they_are_private(tmp_path):
    path = saved(tmp_path, np.zeros((100_000, 4)))
    assert len(pickle.dumps(open_source(np.load(path, mmap_mode="r")).partitions)) < 5000
    private = np.load(path, mmap_mode="c")
    private[0] = 7
    assert read(private)[0, 0] == 7


def test_lazy_weights_follow_their_rows(tmp_path, small_partitions):
    source = open_source(stored(tmp_path, chunks=(16, 6)), weights=da.arange(200, chunks=33))
    assert_array_equal(read(source, "weights"), np.arange(200))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (X[:, 0], {}, "Reshape your data"),
        (X + 1j, {}, "Complex data not supported"),
        (X[:0], {}, r"0 sample\(s\)"),
        (X[:, :0], {}, r"0 feature\(s\) \(shape=\(200, 0\)\) while a minimum of 1 is required."),
        (X[None], {}, "feature_dim"),
        ([[1, 2], [3]], {}, "not a rectangle"),
        ([["a", "b"]], {}, "not a rectangle"),
        (X, {"columns": [6]}, "no column 6"),
        (X, {"columns": [1, 1]}, "only once"),
        (X, {"keep": ["id"]}, "does not apply"),
        (X, {"weights": [1, 2]}, "one weight for each row"),
        (X, {"nodata": "none"}, "must be a number"),
    ],
)
def test_bad_arrays_are_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        open_source(data, **options)


class CountingStore(WrapperStore):
    def __init__(self, store):
        super().__init__(store)
        self.reads = Counter()

    async def get(self, key, prototype, byte_range=None):
        self.reads[key] += key.startswith("c/")
        return await self._store.get(key, prototype, byte_range)


def test_a_pass_reads_each_chunk_once_and_a_fetch_only_its_own(tmp_path):
    store = CountingStore(LocalStore(stored(tmp_path, np.ones((90_000, 4)), chunks=(3500, 2))))
    source = open_source(zarr.open_array(store))
    assert 1 < len(source.partitions) < 26
    for partition in source.partitions:
        list(partition.read())
    assert list((+store.reads).values()) == [1] * 52
    store.reads.clear()
    for partition in source.covering([0, 1, 7000]):
        list(partition.read())
    assert +store.reads == {"c/0/0": 1, "c/0/1": 1, "c/2/0": 1, "c/2/1": 1}


def test_a_corrupt_chunk_is_named(tmp_path):
    source = open_source(stored(tmp_path, chunks=(16, 3)))
    before = source.fingerprint()
    assert source.fingerprint() == before
    (tmp_path / "c/5/1").write_bytes(b"rubbish")
    assert source.fingerprint() != before
    with pytest.raises(ReadError, match="chunk c/5/1 of"):
        read(source)


def test_a_store_out_of_sight_is_not_read_as_fill_values(tmp_path):
    source = open_source(stored(tmp_path / "x.zarr"))
    shutil.rmtree(tmp_path / "x.zarr")
    with pytest.raises(PathNotFoundError, match="every worker must reach"):
        read(source)


def test_a_wrong_path_is_not_created(tmp_path):
    with pytest.raises(PathNotFoundError, match="typo"):
        open_source(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


def test_arrays_of_an_anndata_store_open_by_path(tmp_path, small_partitions):
    root, sparse = zarr.open_group(tmp_path), scipy.sparse.csr_array(X * (X > 1))
    root.create_array("obsm/X_pca", data=X)
    matrix = root.create_group("X", attributes={"encoding-type": "csr_matrix", "shape": X.shape})
    for name in ("data", "indices", "indptr"):
        matrix.create_array(name, data=getattr(sparse, name), chunks=(50,))
    assert_array_equal(read(tmp_path / "obsm/X_pca"), X)
    assert_array_equal(read(tmp_path, variable="obsm/X_pca"), X)
    assert_array_equal(read(tmp_path / "X"), sparse.toarray())
    with pytest.raises(InputError, match="`variable`: 'X', 'obsm/X_pca'"):
        open_source(tmp_path)
