import pickle
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sources.reading import named, pieces_of, read, read_carried

from peakmeans.errors import InputError, PathNotFoundError, ReadError
from peakmeans.sources import open_source

N = 60
NUMBERS = np.arange(N)
FEATURES = ("spend", "visits", "price", "member")
VALUES = np.column_stack([NUMBERS / 4, np.where(NUMBERS % 7, NUMBERS, np.nan), NUMBERS / 10, NUMBERS % 2])


def customers():
    columns = {
        "customer_id": NUMBERS + 2**60,
        "name": [f"n{i % 9}" for i in NUMBERS],
        "spend": NUMBERS / 4,
        "visits": pd.array([i if i % 7 else None for i in NUMBERS], "Int32"),
        "price": [Decimal(int(i)) / 10 for i in NUMBERS],
        "member": NUMBERS % 2 == 1,
        "joined": pd.date_range("2020", periods=N // 2).repeat(2),
    }
    return pd.DataFrame(columns, index=pd.Index(NUMBERS**2, name="row"))


def one_file(path, **layout):
    customers().to_parquet(path / "t.parquet", **layout)
    return path / "t.parquet"


def folder(path):
    """Twelve files that differ in column order and width, among strays."""
    for number in range(12):
        part = customers()[5 * number : 5 * number + 5]
        part = part.astype({"spend": "float32", "visits": "Int8"}).iloc[:, ::-1] if number % 2 else part
        part.to_parquet(path / (f"part-{number}.parquet" if number != 3 else "part-3"))
    customers()[:0].to_parquet(path / "part-12.parquet")
    (path / "_temporary").mkdir()
    for stray in ("_temporary/a.parquet", ".part-1.parquet", "part-1.parquet.bak", "_metadata"):
        customers().to_parquet(path / stray)
    for stray in ("_SUCCESS", "README", "notes.csv"):
        (path / stray).write_text("hello")
    return path


def lazy_frame(path):
    with dask.config.set({"dataframe.convert-string": False}):
        parts = [dask.delayed(customers()[a:b]) for a, b in [(0, 0), (0, 25), (25, 25), (25, 27), (27, N)]]
        return dd.from_delayed(parts, meta=customers()[:0])


CONTAINERS = {
    "pandas": lambda path: customers(),
    "arrow": lambda path: pa.table(customers()),
    "dask": lazy_frame,
    "one row group": one_file,
    "many row groups": lambda path: one_file(path, row_group_size=3),
    "folder": folder,
    "glob": lambda path: one_file(path).parent / "*.parquet",
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_table(container, tmp_path, small_partitions):
    data = CONTAINERS[container](tmp_path)
    source = open_source(data)
    assert (source.feature_names, source.ignored_names) == (FEATURES, ("name", "joined"))
    assert_allclose(read(source), VALUES, rtol=1e-15)
    assert read_carried(source) == {"customer_id": list(NUMBERS + 2**60), "row": list(NUMBERS**2)}

    source = open_source(data, keep=["name", "member"], weights="spend")
    assert source.feature_names == ("visits", "price")
    assert_array_equal(read(source, "weights"), NUMBERS / 4)
    assert read_carried(source)["name"] == list(customers().name)

    source = open_source(data, remembered=named("member", "spend"))
    assert_array_equal(read(source), VALUES[:, [3, 0]])
    for partition in source.covering([2, 31, 32]):
        found = np.concatenate([rows.values for rows in pieces_of(source, partition)])
        assert_array_equal(found, VALUES[partition.region][:, [3, 0]])
    with pytest.raises(InputError, match="no column 'age'"):
        open_source(data, remembered=named("spend", "age"))
    with pytest.raises(InputError, match=r"'name' of .* not numbers"):
        open_source(data, columns=["spend", "name"])


def test_partition_keys_are_carried_and_are_not_features(tmp_path):
    table = pa.table({"x": [1.0, 2.0, 3.0], "year": [2, 10, None], "town": ["a/b", "007", "007"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["year", "town"])
    source = open_source(tmp_path)
    assert_array_equal(read(source), [[1], [2], [3]])
    assert read_carried(source).items() >= table.drop_columns("x").to_pydict().items()
    assert read_carried(open_source(tmp_path / "year=1*")) == {"year": [10], "town": ["007"]}
    assert_array_equal(read(tmp_path, columns=["year"]), [[2], [10], [np.nan]])


def test_also_when_pandas_or_dask_has_read_the_folder(tmp_path):
    pd.DataFrame({"x": [1.0, 2.0], "year": [2020, 2021]}).to_parquet(tmp_path, partition_cols=["year"], index=False)
    for frame in (pd.read_parquet(tmp_path), dd.read_parquet(tmp_path)):
        source = open_source(frame)
        assert (source.feature_names, read_carried(source)) == (("x",), {"year": [2020, 2021]})


def test_an_index_stored_as_a_range_is_carried(tmp_path):
    frame = pd.DataFrame({"x": np.arange(6.0)})
    frame[:4].to_parquet(tmp_path / "a.parquet")
    assert open_source(tmp_path).carried_names == ()
    frame[4:].to_parquet(tmp_path / "b.parquet")
    assert read_carried(open_source(tmp_path)) == {"__index_level_0__": list(range(6))}


def test_identifiers_are_told_by_name():
    identifiers, others = (
        ("id", "ID", "user_id", "userId", "Order ID", "uuid"),
        ("paid", "VALID", "idle", "width"),
    )
    source = open_source(pd.DataFrame(1, range(2), identifiers + others))
    assert (source.carried_names, source.feature_names) == (identifiers, others)


@pytest.mark.parametrize("kind", [pa.decimal128(9, 2), pa.decimal128(30, 2), pa.decimal256(40, 2), pa.decimal64(9, 2)])
def test_decimals_of_any_width(kind):
    prices = pa.array([Decimal("9"), Decimal("-1234567.89"), None, Decimal("0.25")], kind)
    assert_allclose(read(pa.table({"price": prices[1:]})), [[-1234567.89], [np.nan], [0.25]], rtol=1e-15)


def test_numbered_columns_have_no_names():
    source = open_source(pd.DataFrame(VALUES), remembered=named("a"))
    assert source.feature_names is None
    assert_array_equal(read(source), VALUES)


def test_a_partition_pickles_only_its_own_rows():
    frame = pd.DataFrame({"id": np.arange(400_000), "x": 0.0})
    assert len(pickle.dumps(open_source(frame).partitions[0])) < frame.memory_usage().sum() / 4


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"id": [2], "x": [1.0]}, r"b\.parquet has no column 'y'"),
        ({"id": [2], "x": [1.0], "y": [1.0], "z": [1.0]}, r"a\.parquet has no column 'z'"),
        ({"id": [2], "x": [1.0], "y": ["one"]}, r"'y' of .*b\.parquet .* holds 'one'"),
        ({"id": ["2"], "x": [1.0], "y": [1.0]}, r"'id' is int64 in .*a\.parquet but string in .*b\.parquet"),
    ],
)
def test_files_that_disagree_are_named(tmp_path, second, message):
    pq.write_table(pa.table({"id": [1], "x": [1.0], "y": [1.0]}), tmp_path / "a.parquet")
    pq.write_table(pa.table(second), tmp_path / "b.parquet")
    with pytest.raises(InputError, match=message):
        open_source(tmp_path)


def test_broken_vanished_and_changed_files_are_named(tmp_path):
    source = open_source(folder(tmp_path))
    before, victim = source.fingerprint(), tmp_path / "part-4.parquet"
    (tmp_path / "log.txt").write_text("a stray")
    assert source.fingerprint() == before
    customers().to_parquet(victim)
    assert source.fingerprint() != before
    with pytest.raises(InputError, match=r"part-4\.parquet has changed"):
        read(source)
    victim.write_bytes(victim.read_bytes()[:100])
    with pytest.raises(ReadError, match=r"part-4\.parquet"):
        open_source(tmp_path)
    victim.unlink()
    with pytest.raises(PathNotFoundError, match=r"part-4\.parquet"):
        read(source)


def test_tables_with_nothing_to_cluster_are_refused(tmp_path):
    with pytest.raises(InputError, match="no numeric column"):
        open_source(customers()[["customer_id", "name"]])
    with pytest.raises(InputError, match="no rows"):
        open_source(customers()[:0])
    with pytest.raises(InputError, match=r"'mixed' .* holds 'oops'"):
        open_source(pd.DataFrame({"x": [1, 2], "mixed": [1.5, "oops"]}))
    with pytest.raises(InputError, match="no data in a known format"):
        open_source(tmp_path)
    (one_file(tmp_path).parent / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta table"):
        open_source(tmp_path)


@pytest.mark.parametrize(
    "kind",
    [
        pa.list_(pa.float32()),
        pa.large_list(pa.float64()),
        pa.list_(pa.float32(), 3),
        pa.list_(pa.float16(), 3),
    ],
)
def test_null_vectors_keep_their_place(kind, tmp_path, small_partitions):
    vectors = np.arange(3.0 * N).reshape(N, 3)
    absent = (NUMBERS % 9 == 0) | (NUMBERS < 4)
    table = pa.table({"id": NUMBERS, "v": pa.array(list(vectors), mask=absent).cast(kind)})
    pq.write_table(table, tmp_path / "v.parquet", row_group_size=25)
    vectors[absent] = np.nan
    assert_array_equal(read(tmp_path), vectors)
    assert_array_equal(read(table[7:], remembered=open_source(tmp_path).selection), vectors[7:])


def test_a_ragged_list_is_named_even_if_the_total_fits(tmp_path, small_partitions):
    vectors = [[1.0, 2.0]] * 40 + [[1.0], [1.0, 2.0, 3.0]]
    pq.write_table(pa.table({"v": vectors}), tmp_path / "v.parquet", row_group_size=6)
    with pytest.raises(InputError, match=r"Row 40 .*v\.parquet has 1 values in 'v', where other rows have 2"):
        read(tmp_path)


def test_vectors_beside_numbers_need_a_choice():
    table = pa.table({"v": [[1.0, 2.0]], "year": [2020], "tokens": [[5]]})
    with pytest.raises(InputError, match=r"columns=\['v'\]"):
        open_source(table)
    assert_array_equal(read(table, columns=["year", "v"]), [[2020, 1, 2]])
    assert open_source(table.drop_columns("v")).feature_names == ("year",)
