"""Text and categorical columns as `Rows.categories`, from every kind of table."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from peakmeans.errors import InputError
from peakmeans.sources import open_source
from peakmeans.sources.tables import parsed

FRAME = pd.DataFrame(
    {
        "user_id": ["u3", "u1", "u2", "u9"],
        "x": [0.5, 1.5, 2.5, 4.0],
        "plan": ["a", None, "b", "a"],
        "size": pd.Categorical(["s", "l", "s", None]),
        "code": [7, 7, np.nan, 20],
    }
)
LEVELS = {"plan": ["a", None, "b", "a"], "size": ["s", "l", "s", None]}


@pytest.fixture(params=["frame", "dask", "parquet", "dataset", "csv", "big csv"])
def table(request, tmp_path, monkeypatch):
    FRAME.to_parquet(parquet := tmp_path / "t.parquet")
    FRAME.to_csv(csv := tmp_path / "t.csv", index=False)
    if request.param == "big csv":
        monkeypatch.setattr(parsed, "LARGEST_HELD_BYTES", 0)
    tables = {"frame": FRAME, "dask": dd.from_pandas(FRAME, 1), "parquet": parquet, "dataset": ds.dataset(parquet)}
    return tables.get(request.param, csv)


def read(table, **options):
    source = open_source(table, **options)
    partitions = pickle.loads(pickle.dumps(source.partitions))
    pieces = [rows for partition in partitions for rows in partition.read(*[FRAME] * len(partition.inputs))]
    levels = pa.concat_tables(rows.categories for rows in pieces)
    assert tuple(levels.column_names) == source.categorical_names
    return source.feature_names, levels.to_pydict()


def test_categories(table):
    assert read(table, categories=True) == (("x", "code"), LEVELS)
    assert read(table, categories=True, columns=["plan", "x"]) == (("x",), {"plan": LEVELS["plan"]})
    assert read(table, categories=["code"]) == (("x",), {"code": ["7", "7", None, "20"]})
    assert read(table, categories=["plan"], keep=["plan"]) == (("x", "code"), {"plan": LEVELS["plan"]})
    assert read(table, categories=True, columns=["plan", "size"]) == ((), LEVELS)
    with pytest.raises(InputError, match="no column 'tier'"):
        open_source(table, categories=["tier"])


@pytest.mark.parametrize("columns", [["x"], ["plan"]])
def test_categories_beside_a_models_features(table, columns):
    known = open_source(table, columns=columns, categories=True).selection
    assert read(table, categories=True, remembered=known) == (known.names, LEVELS)
