"""Which columns are features and which are carried, in every form that a table can take."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sources.reading import read, read_carried

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.sources import open_source
from peakmeans.sources.tables import csv_file, keys, parsed

N = 40
RNG = np.random.default_rng(5)
X = RNG.normal(size=N).round(3)
SCATTERED = RNG.choice(10**6, N, replace=False)
FORMS = ["frame", "dask", "parquet", "dataset", "feather", "stream", "csv", "big csv"]


@pytest.fixture(params=FORMS)
def stored(request, tmp_path, monkeypatch):
    def store(frame):
        frame.to_parquet(parquet := tmp_path / "t.parquet", row_group_size=7)
        frame.to_feather(feather := tmp_path / "t.feather", chunksize=7)
        frame.to_csv(csv := tmp_path / "t.csv", index=False)
        forms = [frame, dd.from_pandas(frame, 12), parquet, ds.dataset(parquet), feather, pa.table(frame).to_reader(7)]
        return [*forms, csv, csv][FORMS.index(request.param)]

    if request.param in ("big csv", "stream"):
        monkeypatch.setattr(parsed, "LARGEST_HELD_BYTES", 0)
    return store


def test_keys_are_judged_by_their_values_too(stored):
    carried = {
        "n": np.arange(N) + 1,
        "shuffled": RNG.permutation(N),
        "customerid": SCATTERED,
        "OBJECTID": SCATTERED + 2**60,
        "InvoiceNo": SCATTERED,
        "account_number": SCATTERED,
        "store_id": np.arange(N) % 5,
        "zip": [f"0{i % 3}100" for i in range(N)],
        "serial": [f"894410000000000000{i:02}" for i in range(N)],
        "place": [f" place {i}" for i in range(N)],
    }
    features = {
        "order_id": X,
        "state_ID": np.arange(N) % 2,
        "income": SCATTERED,
        "amount_paid": SCATTERED,
        "number_of_visits": SCATTERED,
        "page_no": np.arange(N) % 7,
    }
    ignored = {"plan": ["a", "b"] * (N // 2), "review": [f"{i} " + "word " * 20 for i in range(N)]}
    source = open_source(stored(pd.DataFrame(carried | features | ignored)))
    assert (source.feature_names, source.ignored_names) == (tuple(features), tuple(ignored))
    assert read_carried(source).items() >= {name: list(values) for name, values in carried.items()}.items()
    assert_array_equal(read(source), np.column_stack(list(features.values())))


def test_an_identifier_that_the_rows_are_sorted_by_is_no_one_hot_column(stored, monkeypatch):
    monkeypatch.setattr(keys, "HEAD_ROWS", 12)
    source = open_source(stored(pd.DataFrame({"x": X, "store_id": np.arange(N) // 15})))
    assert (source.feature_names, source.carried_names[0]) == (("x",), "store_id")


def test_numbers_in_text(stored, monkeypatch):
    monkeypatch.setattr(keys, "HEAD_ROWS", 12)
    frame = pd.DataFrame({"a": X.astype(str), "b": [*map(str, SCATTERED[1:]), " "], "c": [None] * (N - 1) + ["0.5"]})
    expected = np.column_stack([X, [*SCATTERED[1:], np.nan], [np.nan] * (N - 1) + [0.5]])
    assert_array_equal(read(stored(frame)), expected)
    frame.loc[30, "a"] = "1.5 kg"
    with pytest.raises(InputError, match=r"'a' .* holds '1\.5 kg'"):
        read(stored(frame))


def test_a_models_features_and_keys_stay_what_they_were(stored):
    known = open_source(pd.DataFrame({"n": range(N), "x": X, "age": SCATTERED, "order_id": X})).selection
    later = pd.DataFrame({"x": [f"0{i}" for i in range(N)], "age": range(N), "order_id": SCATTERED, "n": 7})
    source = open_source(stored(later), remembered=known)
    assert_array_equal(read(source), np.column_stack([range(N), range(N), SCATTERED]))
    assert read_carried(source)["n"] == [7] * N


def test_kept_columns_of_a_text_file_are_as_typed(tmp_path):
    (tmp_path / "t.csv").write_text("x,version,price,count,ok\n0.5,1.10,2.0,3,True\n1.5,1.1,1e-05,NA,False\n")
    kept = {"version": ["1.10", "1.1"], "price": [2.0, 1e-5], "count": [3, None], "ok": [True, False]}
    assert read_carried(open_source(tmp_path / "t.csv", keep=list(kept))) == kept


def test_what_only_pandas_metadata_tells(tmp_path):
    months = pd.period_range("2020-01", periods=N, freq="M")
    pd.DataFrame({"x": X, "code": pd.Categorical(SCATTERED % 3), "month": months}).to_parquet(tmp_path / "t.parquet")
    source = open_source(tmp_path / "t.parquet")
    assert (source.feature_names, source.carried_names) == (("x",), ("code",))


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("extra", [{}, {"row": "a"}, {"n": range(N)}, {"user_id": 5}])
def test_labels_of_several_files_with_no_key_join_back(tmp_path, monkeypatch, suffix, extra):
    monkeypatch.setattr(parsed, "LARGEST_HELD_BYTES", 400)
    for month in (2, 10):
        (folder := tmp_path / "t" / f"month={month}").mkdir(parents=True)
        frame = pd.DataFrame({"x": X + 50 * (SCATTERED % month == 0), **extra})
        getattr(frame, f"to_{suffix}")(folder / f"part.{suffix}", index=False)
    model = pm.KMeans(2, random_state=0).fit(tmp_path / "t")
    model.write(tmp_path / "t", tmp_path / "labels")
    labels = pd.read_parquet(tmp_path / "labels")
    assert labels.file.nunique() == 2
    for file, own in labels.groupby("file"):
        rows = getattr(pd, f"read_{suffix}")(file).iloc[own["source_row" if "row" in extra else "row"]]
        assert_array_equal(own.label, model.predict(rows[["x"]]))


@pytest.mark.parametrize("shape", ["small", "with empty", "repeated index", "from files", "projected"])
def test_labels_can_be_assigned_to_a_dask_frame(tmp_path, shape):
    frame = pd.DataFrame(RNG.normal(size=(600, 6)), columns=list("abcdef"))
    lazy = dd.from_pandas(frame, 4)
    if shape == "with empty":
        lazy = lazy.map_partitions(lambda part: part[part.index // 150 % 2 == 1])
    elif shape == "repeated index":
        lazy = lazy.reset_index(drop=True)
    elif shape != "small":
        lazy.repartition(npartitions=12).to_parquet(tmp_path)
        lazy = dd.read_parquet(tmp_path)
        lazy = lazy[["a", "b"]] if shape == "projected" else lazy
    model = pm.KMeans(3, random_state=0).fit(frame[["a", "b"]])
    labelled = lazy.assign(k=model.predict(lazy)).compute()
    assert_array_equal(labelled.k, model.predict(labelled))


def test_polars_and_duckdb():
    polars, duckdb = pytest.importorskip("polars"), pytest.importorskip("duckdb")
    columns = {"name": [f"n{i}" for i in range(N)], "x": X, "plan": ["a", "b"] * (N // 2)}
    frame = polars.DataFrame(columns).with_columns(polars.col("plan").cast(polars.Categorical))
    for table in (frame, frame.lazy(), duckdb.from_arrow(pa.table(columns))):
        source = open_source(table, categories=True)
        assert_array_equal(read(source), X[:, None])
        assert (read_carried(source), source.categorical_names) == ({"name": columns["name"]}, ("plan",))


@pytest.mark.parametrize("thing", [{"x": [1.0]}, iter([[1.0]]), {1.0}, None, object()])
def test_other_objects_are_refused(thing):
    with pytest.raises(InputError, match=f"type {type(thing).__name__} cannot"):
        open_source(thing)


VECTORS = np.array([[1.0, 0, 2], [0, 0, 0], [np.nan] * 3, [4, 5, 6]])
LISTS = [[1.0, 0, 2], [0.0, 0, 0], None, [4.0, 5, 6]]
SPARK = [
    {"type": 0, "size": 3, "indices": [0, 2], "values": [1.0, 2.0]},
    {"type": 0, "size": 3, "indices": [], "values": []},
    None,
    {"type": 1, "size": None, "indices": None, "values": [4.0, 5.0, 6.0]},
]


@pytest.mark.parametrize(
    "vectors",
    [
        pa.array(SPARK),
        pa.array(LISTS, pa.list_view(pa.float32())),
        pa.array(LISTS, pa.large_list_view(pa.float64())),
        pa.FixedShapeTensorArray.from_numpy_ndarray(VECTORS),
    ],
    ids=["spark", "view", "large view", "tensor"],
)
def test_kinds_of_vector(vectors, tmp_path):
    table = pa.table({"age": [3, 9, 4, 4], "v": vectors})
    pq.write_table(table, tmp_path / "t.parquet")
    with pytest.raises(InputError, match=r"columns=\['v'\]"):
        open_source(tmp_path)
    assert_array_equal(read(tmp_path, columns=["v"]), VECTORS)
    assert_array_equal(read(table[1:], columns=["v"]), VECTORS[1:])
    some = open_source(table, columns=["v[1]", "age", "v[0]"])
    assert_array_equal(read(table, remembered=some.selection), np.c_[VECTORS[:, 1], [3, 9, 4, 4], VECTORS[:, 0]])


def test_a_folder_as_hugging_face_saves_it(tmp_path, small_partitions):
    table = pa.table({"embedding": list(RNG.normal(size=(N, 3)))})
    for name, part in {"data-00000-of-00002": table[:25], "data-00001-of-00002": table[25:], "cache-1f": table}.items():
        with pa.ipc.new_stream(str(tmp_path / f"{name}.arrow"), table.schema) as writer:
            writer.write_table(part, max_chunksize=4)
    (tmp_path / "state.json").write_text("{}")
    assert_allclose(read(tmp_path), table["embedding"].to_pylist())


def test_a_column_that_only_begins_as_a_key_is_a_feature(stored, monkeypatch):
    for module in (keys, csv_file):
        monkeypatch.setattr(module, "HEAD_ROWS", 12)
    rows = np.arange(N)
    features = {"sorted": np.minimum(rows, 14), "halves": np.where(rows < 35, rows, rows + 0.5), "x": X}
    features["page_no"] = np.where(rows < 12, SCATTERED, 3)
    source = open_source(stored(pd.DataFrame({"n": rows, **features})))
    assert (source.carried_names[0], source.feature_names) == ("n", tuple(features))
    assert_array_equal(read(source), pd.DataFrame(features))


@pytest.mark.parametrize("stored", ["frame", "dask", "parquet", "dataset", "feather"], indirect=True)
def test_carried_categoricals_keep_their_categories(stored, tmp_path):
    sizes = pd.Categorical(["small", "large", None, "small"] * (N // 4), ["small", "medium", "large"], ordered=True)
    data = pm.open_dataset(
        stored(pd.DataFrame({"x": X, "size": sizes, "shop": pd.Categorical([7, 3] * 20)})), keep=["size"]
    )
    model = pm.KMeans(2, random_state=0).fit(data)
    for name in ("labels.parquet", "labels.csv", "labels.zarr"):
        model.write(data, tmp_path / name)
    pd.testing.assert_extension_array_equal(pd.read_parquet(tmp_path / "labels.parquet")["size"].array, sizes)
    assert pd.read_csv(tmp_path / "labels.csv")["size"][1] == "large"
    assert model.write(data, tmp_path / "split", partition_by_label=True).n_rows == N
    assert set(model.describe(data).typical["size"].dropna()) <= {"small", "large"}


def test_decimal_commas_in_a_text_column(stored):
    frame = pd.DataFrame({"x": [f"{value:.2f}".replace(".", ",") for value in X], "y": np.arange(N) % 3})
    assert_allclose(read(stored(frame))[:, 0], X, atol=0.00501)


def test_commas_that_may_group_thousands_are_refused(stored):
    with pytest.raises(InputError, match="1,234"):
        open_source(stored(pd.DataFrame({"x": ["1,234", "5"] * (N // 2), "y": np.arange(N) % 3})))


def test_an_arrow_dataset_of_several_files_gives_file_and_row(tmp_path):
    for number, rows in enumerate(np.split(X, [11, 25])):
        pq.write_table(pa.table({"x": rows}), tmp_path / f"{number}.parquet", row_group_size=4)
    carried = read_carried(open_source(ds.dataset(tmp_path)))
    assert list(carried) == ["file", "row"] and carried == read_carried(open_source(tmp_path))


@pytest.mark.parametrize("filesystem", ["fsspec", "arrow"])
def test_labels_are_assigned_where_dask_joins_files(filesystem, tmp_path):
    whole = pd.DataFrame({name: RNG.normal(size=N) for name in "abcdefgh"})
    dd.from_pandas(whole, 8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path, filesystem=filesystem)
    frame = frame[frame["a"] > -9][["a", "b"]]
    model = pm.KMeans(3, random_state=0).fit(whole[["a", "b"]])
    labelled = frame.map_partitions(lambda part: part.assign(k=model.predict(part)), meta=frame.assign(k=0)).compute()
    assert_array_equal(labelled["k"], model.predict(labelled))
    assert_array_equal(model.predict(frame), model.predict(frame.compute()))
    projected = dd.read_parquet(tmp_path, columns=["a", "b"])
    assert_array_equal(projected.assign(k=model.predict(projected)).compute()["k"], model.predict(whole))


def test_levels_are_counted_alike_from_dictionaries_and_plain_text(tmp_path):
    rng, n = np.random.default_rng(3), 40_000
    whole = pd.DataFrame({"x": rng.normal(size=n), "w": rng.random(n), "plan": rng.choice(["a", "bb", None], n)})
    whole["grade"] = rng.choice(["7", "7.0", "", "good", "bad", "fair", "poor", "fine"], n)
    whole.loc[::9, "x"] = None
    whole[:20_000].to_parquet(tmp_path / "1.parquet", index=False, row_group_size=9000)
    whole[20_000:].to_parquet(tmp_path / "2.parquet", index=False, use_dictionary=False)
    model = pm.KMeans(3, random_state=0).fit(whole[["x"]])
    for path, frame in ((tmp_path, whole), (tmp_path / "1.parquet", whole[:20_000])):
        ours, plain = (model.describe(pm.open_dataset(table, weights="w")).categories for table in (path, frame))
        assert "plan" in set(ours["column"])
        pd.testing.assert_frame_equal(ours, plain)
