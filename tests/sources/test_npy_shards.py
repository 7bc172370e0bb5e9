import numpy as np
import pytest
from numpy.testing import assert_array_equal

import peakmeans as pm
from peakmeans.errors import InputError, PeakmeansError
from peakmeans.sources import open_source

X = np.random.default_rng(0).integers(100, size=(240, 6)).astype(np.float32)


def saved(folder, arrays):
    for number, array in enumerate(arrays):
        np.save(folder / f"part-{number}.npy", array)
    return str(folder / "part-*.npy")


def rows_of(source):
    return np.concatenate([rows.values for partition in source.partitions for rows in partition.read()])


def test_a_glob_or_a_folder_is_in_natural_order_and_a_list_in_its_own(tmp_path):
    shards = np.split(X, [1, 1, 2, 50, 53, 54, 60, 61, 62, 200, 240])
    for given in (saved(tmp_path, shards), tmp_path):
        assert_array_equal(rows_of(open_source(given)), X)
    listed = open_source([tmp_path / "part-9.npy", tmp_path / "part-3.npy"])
    assert_array_equal(rows_of(listed), np.concatenate([shards[9], shards[3]]))


def test_shards_fit_to_the_bits_of_one_file(tmp_path):
    np.save(tmp_path / "whole.npy", X)
    sources = saved(tmp_path, np.array_split(X, 17)), tmp_path / "whole.npy"
    assert_array_equal(*(pm.KMeans(4, random_state=0).fit(source).cluster_centers_ for source in sources))


def test_types_and_orders_may_differ(tmp_path):
    shards = [X[:5].astype("f2"), np.asfortranarray(X[5:99]), X[99:101].astype(">i2"), X[101:] + np.float64(1e-9)]
    shards[0][2, 1] = -99.9
    source = open_source(saved(tmp_path, shards), nodata=-99.9)
    expected = np.concatenate(shards)
    expected[2, 1] = np.nan
    assert source.dtype == np.float64
    assert_array_equal(rows_of(source), expected)


def test_stacks_of_images(tmp_path):
    pattern = saved(tmp_path, np.split(X.reshape(12, 20, 6), [5, 6]))
    assert_array_equal(rows_of(open_source(pattern, feature_dim=2)), X)
    assert_array_equal(rows_of(open_source(pattern, feature_dim=[1, 2])), X.reshape(12, -1))
    with pytest.raises(InputError, match="joined along their first axis"):
        open_source(pattern, feature_dim=0)


@pytest.mark.parametrize("odd", [X[:, :5], X[:, 0], np.float32(1), X.astype(str), X.astype(object)])
def test_the_odd_file_is_named(tmp_path, odd):
    with pytest.raises(InputError, match=r"part-1\.npy"):
        open_source(saved(tmp_path, [X, odd, X]))


def test_a_new_shard_is_noticed(tmp_path):
    model = pm.KMeans(3, random_state=0).fit(saved(tmp_path, [X, X]))
    np.save(tmp_path / "part-2.npy", X)
    with pytest.raises(PeakmeansError, match="changed"):
        model.labels_.compute()
