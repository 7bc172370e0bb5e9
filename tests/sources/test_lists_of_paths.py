import numpy as np
import pandas as pd
import pytest
import zarr

from peakmeans.errors import InputError, PathNotFoundError
from peakmeans.sources import open_source

WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": pd.DataFrame.to_parquet,
}


def write(folder, suffix, numbers=(2, 10, 1)):
    paths = [folder / f"month={number}" / f"part.{suffix}" for number in numbers]
    for number, path in zip(numbers, paths, strict=True):
        path.parent.mkdir(exist_ok=True)
        WRITERS[suffix](pd.DataFrame({"x": [number + 0.5]}), path)
    return paths


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_list_is_read_in_its_own_order(tmp_path, suffix):
    first, second, third = write(tmp_path, suffix)
    source = open_source([first, str(second.parent), third])
    values = np.concatenate([rows.values for partition in source.partitions for rows in partition.read()])
    assert values.ravel().tolist() == [2.5, 10.5, 1.5]
    assert source.carried_names == ("month", "file", "row")
    before = source.fingerprint()
    WRITERS[suffix](pd.DataFrame({"x": [1.0, 2.0]}), third)
    assert source.fingerprint() != before


def test_faulty_lists(tmp_path):
    paths = write(tmp_path, "parquet")
    zarr.create_array(tmp_path / "a.zarr", data=np.ones((2, 1)))
    with pytest.raises(PathNotFoundError, match="typo"):
        open_source([*paths, tmp_path / "typo.parquet"])
    with pytest.raises(InputError, match="twice"):
        open_source([*paths, paths[0].parent])
    with pytest.raises(InputError, match=r"part\.csv is not Parquet"):
        open_source([*paths, *write(tmp_path, "csv")])
    with pytest.raises(InputError, match="one at a time"):
        open_source([tmp_path / "a.zarr", *paths])
