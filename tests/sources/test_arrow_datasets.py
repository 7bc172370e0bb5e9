"""Tables whose folders also hold deleted rows, and the Arrow datasets that read them."""

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from numpy.testing import assert_array_equal
from pyarrow import fs
from sources.reading import read, read_carried

import peakmeans as pm
from peakmeans.errors import InputError
from peakmeans.sources import open_source

ROWS = np.arange(600)
TABLE = pd.DataFrame({"x": ROWS % 2 * 10 + ROWS / 1000, "y": np.sin(ROWS), "id": ROWS, "month": ROWS // 200})
WANTED, KEPT = (ds.field("month") > 0) & (ds.field("y") > -0.5), TABLE.query("month > 0 and y > -0.5")


def stored(folder, kind="parquet"):
    table = pa.Table.from_pandas(TABLE, preserve_index=False)
    layout = {"partitioning": ["month"], "partitioning_flavor": "hive", "max_rows_per_group": 30, "use_threads": False}
    ds.write_dataset(table, folder, format=kind, **layout)
    return ds.dataset(folder, format=kind, partitioning="hive")


@pytest.mark.parametrize(
    ("mark", "kind"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")]
)
def test_versioned_tables_are_refused_by_any_path(mark, kind, tmp_path):
    stored(tmp_path / "lake/t/data")
    (tmp_path / "link").symlink_to(tmp_path / "lake/t/data")
    (tmp_path / "lake/metadata").mkdir()
    (tmp_path / "lake/metadata/notes.json").touch()
    assert open_source(tmp_path / "lake").n_rows == len(TABLE)
    (tmp_path / "lake/t" / mark).parent.mkdir()
    (tmp_path / "lake/t" / mark).touch()
    for path in ("lake", "lake/t", "lake/t/data/month=1", "lake/t/**/*.parquet", "lake/*/data/*/*.parquet", "link"):
        with pytest.raises(InputError, match=f"lake/t is an? {kind} table.*pyarrow"):
            open_source(tmp_path / path)


@pytest.mark.parametrize("kind", ["parquet", "ipc", "csv"])
@pytest.mark.parametrize("big", [False, True])
def test_a_dataset_is_read_as_arrow_reads_it(kind, big, tmp_path, request, monkeypatch):
    if big:
        monkeypatch.setattr("peakmeans.sources.tables.arrow_dataset.LARGEST_PREFETCH_BYTES", 0)
        request.getfixturevalue("small_partitions")
    whole = stored(tmp_path, kind)
    for dataset, rows in (whole, TABLE), (whole.filter(WANTED), KEPT), (ds.dataset([whole]).filter(WANTED), KEPT):
        source = open_source(dataset)
        assert not source.in_memory
        assert_array_equal(read(source), rows[["x", "y"]])
        assert read_carried(source) == rows[["id", "month"]].to_dict("list")
    with pytest.raises(InputError, match="no rows"):
        open_source(whole.filter(ds.field("x") < 0))


def test_vectors_in_one_big_row_group_and_in_memory(tmp_path, small_partitions):
    table = pa.table({"vector": TABLE[["x", "y"]].to_numpy().tolist(), "id": ROWS})
    ds.write_dataset(table, tmp_path, format="parquet")
    for dataset in ds.dataset(tmp_path), ds.dataset(table):
        assert_array_equal(read(dataset.filter(ds.field("id") >= 5)), TABLE[["x", "y"]][5:])


def test_workers_read_chosen_files_through_the_datasets_filesystem(tmp_path, cluster):
    """As deltalake builds it: relative paths, a filesystem in Python, and statistics in the partition expression."""
    stored(tmp_path / "t")
    filesystem = fs.SubTreeFileSystem(str(tmp_path / "t"), fs.PyFileSystem(fs.FSSpecHandler(fsspec.filesystem("file"))))
    parquet = ds.ParquetFileFormat()
    fragments = [
        parquet.make_fragment(f"month={n}/part-0.parquet", filesystem, (ds.field("month") == n) & (ds.field("x") >= 0))
        for n in (1, 2)
    ]
    schema = pa.Schema.from_pandas(TABLE, preserve_index=False)
    dataset = ds.FileSystemDataset(fragments, schema, parquet, filesystem).filter(ds.field("y") > -0.5)
    model = pm.KMeans(2, init=np.array([[0.0, 0], [10, 0]])).fit(dataset)
    model.write(dataset, tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out")
    assert_array_equal(found[["id", "month", "label"]], np.c_[KEPT.id, KEPT.month, KEPT.id % 2])
    with pytest.raises(InputError, match="input"):
        model.write(dataset, tmp_path / "t", overwrite=True)


def test_a_rewritten_file_is_noticed(tmp_path):
    source = open_source(stored(tmp_path))
    before = source.fingerprint()
    TABLE[:3].drop(columns="month").to_parquet(tmp_path / "month=1/part-0.parquet")
    assert source.fingerprint() != before
    with pytest.raises(pm.errors.PeakmeansError, match="month=1"):
        read(source)
