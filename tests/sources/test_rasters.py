import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from sources.reading import named, read

from peakmeans.errors import InputError
from peakmeans.sources import open_source

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:The data type")
BANDS = ["blue", "green", "red"]
PACKED = {"dtype": "uint16", "scale_factor": 0.01, "add_offset": -1.0, "_FillValue": 65535}


def scene():
    values = np.random.default_rng(0).integers(1, 900, (2, 3, 7, 9)) / 100
    values[0, 1, 2, 3] = values[1, :, 0] = np.nan
    coords = {
        "time": np.array(["2020", "2021"], "M8[ns]"),
        "band": BANDS,
        "y": np.arange(7.0),
        "x": np.arange(9.0),
    }
    array = xr.DataArray(values, coords, name="light", attrs={"grid_mapping": "spatial_ref", "units": "1"})
    return array.assign_coords(spatial_ref=xr.DataArray(0, attrs={"crs_wkt": "somewhere"}))


def rows(array):
    return array.transpose(..., "band").values.reshape(-1, array.sizes["band"])


def store(path, dataset, chunks, zarr_format=3):
    dataset.to_zarr(path, encoding={name: {**PACKED, "chunks": chunks} for name in dataset}, zarr_format=zarr_format)
    return path


def cube(path, zarr_format=3):
    return store(path, scene().to_dataset(), (1, 2, 3, 4), zarr_format)


def bands(path):
    dataset = scene().to_dataset("band")
    dataset["green"] = dataset.green.transpose("x", "time", "y")
    return store(path, dataset.assign_attrs(grid_mapping="spatial_ref"), (2, 2, 4))


CONTAINERS = {
    "DataArray": lambda path: scene(),
    "band last": lambda path: scene().transpose(..., "band"),
    "Dask DataArray": lambda path: scene().chunk(band=1, y=3),
    "Dataset of bands": lambda path: scene().to_dataset("band"),
    "format 3": cube,
    "format 2": lambda path: cube(path, 2),
    "path of the variable": lambda path: cube(path) / "light",
    "zarr array": lambda path: zarr.open_group(cube(path))["light"],
    "decoded": lambda path: xr.open_zarr(cube(path)),
    "not decoded": lambda path: xr.open_zarr(cube(path), mask_and_scale=False),
    "lazy without Dask": lambda path: xr.open_zarr(cube(path), chunks=None).light,
    "stored bands": bands,
    "lazy packed bands": lambda path: xr.open_zarr(bands(path), mask_and_scale=False)[BANDS],
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_pixels(container, tmp_path, small_partitions):
    data = CONTAINERS[container](tmp_path)
    source = open_source(data)
    assert source.feature_names == tuple(BANDS)
    assert_allclose(read(source), rows(scene()), atol=1e-6)
    assert_allclose(read(data, remembered=named("red", "blue")), rows(scene())[:, [2, 0]], atol=1e-6)
    with pytest.raises(InputError, match="'violet'"):
        open_source(data, remembered=named("red", "violet"))

    memberships = source.wrap(np.zeros((*source.shape, 2)), "membership")
    assert memberships.dims == ("time", "y", "x", "cluster")
    assert memberships.spatial_ref.attrs["crs_wkt"] == "somewhere"
    assert "units" not in memberships.attrs
    for name in ("time", "y", "x"):
        assert_array_equal(memberships[name], scene()[name])


@pytest.mark.parametrize(
    ("dims", "feature_dim"),
    [
        (("lat", "lon", "polarization"), "polarization"),
        (("channel", "a", "b"), "channel"),
        (("cell", "gene"), "gene"),
        (("y", "x"), None),
    ],
)
def test_an_obvious_feature_dimension_is_inferred(dims, feature_dim):
    source = open_source(xr.DataArray(np.ones((2,) * len(dims)), dims=dims))
    assert source.coordinates.dims == tuple(dim for dim in dims if dim != feature_dim)


@pytest.mark.parametrize("dims", [("time", "y", "x"), ("a", "b", "c")])
def test_any_other_is_asked_for(dims):
    array = xr.DataArray(np.ones((2, 3, 4)), dims=dims)
    with pytest.raises(InputError, match="`feature_dim`"):
        open_source(array)
    assert open_source(array, feature_dim=dims[0]).shape == (3, 4)


def test_two_cubes_need_a_choice():
    dataset = xr.Dataset({"a": scene(), "b": scene() * 2})
    with pytest.raises(InputError, match="`variable`"):
        open_source(dataset)
    assert_array_equal(read(dataset, variable="b"), 2 * rows(scene()))


def test_a_nodata_attribute_counts_whether_or_not_xarray_has_unpacked_the_values(tmp_path):
    attrs = {"nodata": 7, "scale_factor": 0.1, "add_offset": 0.3}
    xr.Dataset({"v": (("band", "x"), np.array([[7, 1], [2, 3]], "u2"), attrs)}).to_zarr(tmp_path)
    for data in (tmp_path, xr.open_zarr(tmp_path)):
        assert_allclose(read(data), [[np.nan, 0.5], [0.4, 0.6]], rtol=1e-6)


def test_a_float_sentinel_is_missing_in_format_3(tmp_path):
    scene().to_dataset().to_zarr(tmp_path, encoding={"light": {"dtype": "float32", "_FillValue": -9999.9}})
    assert_allclose(read(tmp_path), rows(scene()), rtol=1e-6)


def test_a_large_offset_keeps_its_small_steps(tmp_path):
    attrs = {"scale_factor": 1e-3, "add_offset": 1e6}
    values = np.array([[[1, 2]]], "i2")
    zarr.create_array(tmp_path, data=values, dimension_names=["band", "y", "x"], attributes=attrs)
    assert_allclose(read(tmp_path) - 1e6, [[1e-3], [2e-3]], rtol=1e-6)


def test_a_variable_gives_the_weights_and_flags_are_no_band(tmp_path, small_partitions):
    area = np.arange(126.0).reshape(2, 7, 9)
    dataset = scene().to_dataset("band").assign(area=(("x", "y", "time"), area.T))
    dataset["cloud"] = ("time", "y", "x"), area > 5, {"flag_values": [0, 1]}
    dataset.to_zarr(tmp_path)
    for data in (dataset, dataset.chunk(y=2), tmp_path):
        source = open_source(data, weights="area")
        assert (source.feature_names, source.ignored_names) == (tuple(BANDS), ("cloud",))
        assert_array_equal(read(source, "weights"), area.ravel())
