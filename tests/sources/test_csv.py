import gc

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sources.reading import read, read_carried

from peakmeans.errors import InputError
from peakmeans.sources import open_source
from peakmeans.sources.tables import csv_file, parsed

CLEAN = "id,town,x,y\n007,Ayr,1.5,10\n008,Ely,-2.25,\n009,Rye,3,30\n"
VALUES = [[1.5, 10], [-2.25, np.nan], [3, 30]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def written(folder, text, name="t.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,,\n  \n"),
        CLEAN.replace("-2.25,", "-2.25,N/A"),
        CLEAN.replace("Ayr", '"Ayr;\n by, the sea"'),
        CLEAN.replace("1.5", '"1,5"').replace("-2.25", '"-2,25"'),
        "\ufeff" + CLEAN,
        "Sales, by town\n\n" + CLEAN,
        "Sales,,,\r\n,,,\r\n" + CLEAN,
        "2024 sales\n" + CLEAN,
        EUROPEAN,
        "\ufeffsep=;\nUmsätze;;;\n" + EUROPEAN,
    ],
)
def test_spreadsheet_forms_give_the_clean_result(text, tmp_path):
    source = open_source(written(tmp_path, text))
    assert source.feature_names == ("x", "y")
    assert_array_equal(read(source), VALUES)
    assert read_carried(source) == {"id": ["007", "008", "009"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("30", "3O"), "'y' .* row 3 holds '3O'"),
        (CLEAN.replace("10", '"1,000"'), "'y' .* row 1 holds '1,000'"),
        (CLEAN.replace("10", "$10").replace("30", "$30"), "'y' .* currency"),
        (CLEAN.replace("10", "10%").replace("30", "30%"), "'y' .* '10%'"),
        (EUROPEAN.replace("30", "3.000"), "'y' .* '3.000'.* decimal comma"),
        ("x;y\n1.500;2\n3;4\n", "'1.500' could be"),
        (CLEAN + "010,Ash,1\n", "Row 5 .* 3 cells, not 4"),
        (CLEAN + "Total,,2.25,40\n", "totals"),
        (CLEAN.replace("town", "x"), "several columns 'x'"),
        (CLEAN.replace("Ayr", "Köln").encode("cp1252"), "UTF-8"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("x\n1,5\n2,5\n", "decimal mark"),
        ("town,2020,2021\nAyr,5,3\n", "header or a row of data"),
        ("x,y\n", "no rows"),
        ("", "empty"),
    ],
)
def test_other_forms_get_a_message_that_names_the_cause(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        open_source(written(tmp_path, text))


def test_a_troubled_column_can_be_left_out_or_kept(tmp_path):
    path = written(tmp_path, CLEAN.replace("30", "3O"))
    assert_array_equal(read(path, columns=["x"]), [[1.5], [-2.25], [3]])
    assert read_carried(open_source(path, keep=["y"]))["y"] == ["10", None, "3O"]


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_compressed_files(suffix, tmp_path):
    path = tmp_path / f"t.csv.{suffix}"
    if suffix == "zst":
        path.write_bytes(pa.compress(CLEAN.encode(), "zstd", asbytes=True))
    else:
        pd.read_csv(written(tmp_path, CLEAN)).to_csv(path, index=False)
    assert_array_equal(read(path), VALUES)


def test_a_text_file_counts_only_when_named(tmp_path):
    assert_array_equal(read(written(tmp_path, CLEAN.replace(",", "\t"), "t.txt")), VALUES)
    with pytest.raises(InputError, match="known format"):
        open_source(tmp_path)


def test_files_as_numpy_and_pandas_save_them(tmp_path):
    np.savetxt(tmp_path / "numpy.csv", VALUES, delimiter=",")
    assert open_source(tmp_path / "numpy.csv").feature_names is None
    pd.DataFrame(VALUES).assign(flag=[True, False, True]).to_csv(tmp_path / "pandas.csv")
    assert_array_equal(read(tmp_path / "numpy.csv"), VALUES)
    assert_array_equal(read(tmp_path / "pandas.csv"), np.column_stack([VALUES, [1, 0, 1]]))


def test_a_folder_of_files_is_one_table(tmp_path):
    written(tmp_path, CLEAN, "9.csv")
    written(tmp_path, "y;x;id\n4;0,5;10\n", "10.csv")
    assert read_carried(open_source(tmp_path)) == {"id": ["007", "008", "009", "10"]}
    assert_array_equal(read(tmp_path), [*VALUES, [0.5, 4]])


def test_a_big_file_is_staged_once_and_typed_as_a_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(csv_file, "HEAD_BYTES", 256)
    monkeypatch.setattr(csv_file, "BLOCK_BYTES", 256)
    monkeypatch.setattr(parsed, "LARGEST_HELD_BYTES", 1000)
    ids, late = [*map(str, range(199)), "x"], [np.nan] * 199 + [0.5]
    pd.DataFrame({"id": ids, "x": range(0, 400, 2), "late": late, "note": [None] * 199 + ["hi"]}).to_csv(
        tmp_path / "t.csv", index=False
    )
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with dask.config.set({"temporary-directory": str(scratch)}):
        source = open_source(tmp_path / "t.csv")
    (tmp_path / "t.csv").unlink()
    assert not source.in_memory
    assert_array_equal(read(source), np.column_stack([range(0, 400, 2), late]))
    assert read_carried(source) == {"id": ids}
    assert list(scratch.iterdir())
    del source
    gc.collect()
    assert not list(scratch.iterdir())
