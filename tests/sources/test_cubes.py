"""NetCDF, HDF5 and OME-Zarr, judged against xarray and NumPy."""

import pickle
import shutil
import sys

import dask
import fsspec
import h5py
import numpy as np
import pytest
import xarray as xr
import zarr
from sources.reading import read

import peakmeans as pm
from peakmeans.errors import InputError, ReadError
from peakmeans.sources import open_source

pytestmark = pytest.mark.filterwarnings("ignore::xarray.SerializationWarning", "ignore:Consolidated metadata")
PACKED = {"dtype": "int16", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -32768}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def climate(n_times=12, shape=(5, 6)):
    values = np.random.default_rng(0).normal(size=(2, n_times, *shape)).round(2)
    values[:, :, 0, :2] = np.nan
    coords = {"time": xr.date_range("2001-01-01", periods=n_times, freq="MS")}
    coords |= {"lat": np.linspace(60, 20, shape[0]), "lon": np.arange(shape[1]) / 10}
    return xr.Dataset({"tas": (tuple(coords), values[0]), "pr": (tuple(coords), values[1])}, coords)


def written(dataset, name, **options):
    if name.endswith(".zarr"):
        dataset.to_zarr(name, consolidated=False, **options)
    else:
        dataset.to_netcdf(name, **options)
    return name


def profiles(array):
    return array.transpose(..., "time").values.reshape(-1, array.sizes["time"])


@pytest.mark.parametrize(
    ("format", "storage"),
    [
        ("NETCDF3_CLASSIC", {}),
        ("NETCDF3_64BIT_DATA", {}),
        ("NETCDF4", {}),
        ("NETCDF4", {"zlib": True, "chunksizes": (5, 50, 40)}),
        ("NETCDF4", {"zlib": True, "shuffle": False, "chunksizes": (5, 50, 40)}),
        ("NETCDF4", {"zlib": True, "fletcher32": True, "chunksizes": (2, 9, 9)}),
    ],
)
def test_every_kind_of_netcdf_reads_as_in_xarray(format, storage, small_partitions):
    path = written(climate(shape=(60, 50)), "c.nc", format=format, engine="netcdf4", encoding={"tas": PACKED | storage})
    expected = xr.load_dataset(path).tas
    source = open_source(path, variable="tas", feature_dim="time")
    np.testing.assert_allclose(read(source), profiles(expected), atol=1e-6)
    some = [source.feature_names[i] for i in (7, 1, 2)]
    found = read(path, variable="tas", feature_dim="time", columns=some)
    np.testing.assert_allclose(found, profiles(expected)[:, [7, 1, 2]], atol=1e-6)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_a_file_is_read_by_url(engine):
    url = f"memory://cubes-{engine}/c.nc"
    fsspec.filesystem("memory").put(written(climate(), "c.nc", engine=engine), url)
    np.testing.assert_array_equal(read(url, variable="pr", feature_dim="time"), profiles(climate().pr))


def test_chunks_that_were_never_written_hold_the_fill_value():
    with h5py.File("x.h5", "w") as file:
        array = file.create_dataset("g/x", (9000, 2), ">f4", chunks=(4000, 2), compression="gzip", fillvalue=7)
        array[:4000] = 1
        expected = array[:]
    np.testing.assert_array_equal(read("x.h5"), expected)
    shutil.copy("x.h5", "y.h5")
    np.testing.assert_array_equal(read("*.h5"), np.vstack([expected] * 2))


@pytest.mark.parametrize("layout", ["stretches", "steps", "variables"])
def test_many_files_are_joined_by_coordinate_and_unpacked_each_by_itself(layout, small_partitions):
    whole = climate()
    parts = {
        "stretches": [whole.isel(time=slice(7, None)), whole.isel(time=slice(7))],
        "steps": [whole.isel(time=step) for step in reversed(range(12))],
        "variables": [whole[[v]].isel(time=t) for v in ("tas", "pr") for t in (slice(7, None), slice(7))],
    }[layout]
    for number, part in enumerate(parts):
        written(part, f"{number}.nc", encoding={v: PACKED | {"add_offset": float(number)} for v in part.data_vars})
    source = open_source("*.nc", feature_dim="time")
    np.testing.assert_allclose(read(source), np.hstack([profiles(whole.tas), profiles(whole.pr)]), atol=1e-5)
    xr.testing.assert_equal(open_source("*.nc").coordinates.frame.time, whole.time)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.isel(time=slice(6, None)).assign_coords(lat=d.lat + 1), "b.nc has other values of 'lat'"),
        (lambda d: d.isel(time=slice(5, None)), "b.nc and .*a.nc both have time"),
        (lambda d: d.isel(time=slice(6)), "b.nc has the same"),
        (lambda d: d[["tas"]], "b.nc has the variables"),
    ],
)
def test_files_that_disagree_are_named(change, message):
    with pytest.raises(InputError, match=message):
        open_source([written(climate().isel(time=slice(6)), "a.nc"), written(change(climate()), "b.nc")])


def test_a_damaged_file_and_a_missing_library_are_named(monkeypatch):
    with open(written(climate(), "c.nc"), "r+b") as file:
        file.truncate(3000)
    with pytest.raises(ReadError, match=r"c\.nc"):
        open_source("c.nc")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(InputError, match=r"peakmeans\[netcdf\]"):
        open_source("c.nc")


@pytest.mark.parametrize("name", ["u.nc", "u.zarr"])
@pytest.mark.parametrize(
    ("dtype", "attrs"),
    [
        ("i1", {"_Unsigned": "true", "missing_value": 255}),
        ("i1", {"_Unsigned": "true", "missing_value": np.int8(-1)}),
        ("i1", {"_Unsigned": "true", "_FillValue": np.int8(-2), "scale_factor": 0.5}),
        ("u1", {"_Unsigned": "false", "missing_value": -2}),
    ],
)
def test_signs_are_decoded_as_in_xarray(name, dtype, attrs):
    written(xr.Dataset({"v": (("y", "x"), np.array([[0, 1, -1], [-2, -100, 5]]).astype(dtype), attrs)}), name)
    expected = xr.load_dataset(name, **{"engine": "zarr", "consolidated": False} if "zarr" in name else {}).v
    np.testing.assert_array_equal(read(name).ravel(), expected.values.ravel())


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_variable_copied_out_of_its_group_keeps_its_fill_value(zarr_format):
    flat = climate().isel(time=0)
    written(flat, "c.zarr", zarr_format=zarr_format, encoding={"tas": {"_FillValue": -999.0}})
    np.testing.assert_array_equal(read(shutil.copytree("c.zarr/tas", "tas")).ravel(), flat.tas.values.ravel())


@pytest.mark.parametrize("name", ["t.nc", "t.zarr", None])
def test_a_group_inherits_coordinates(name):
    whole = climate()
    tree = xr.DataTree.from_dict({"/": whole.coords.to_dataset(), "a/b": whole.drop_vars(list(whole.coords))})
    X = written(tree, name) if name else tree
    model = pm.KMeans(2, random_state=0).fit(pm.open_dataset(X, variable="a/b/tas", feature_dim="time"))
    xr.testing.assert_equal(model.predict(X).lat, whole.lat)
    assert open_source(X).feature_names in (("tas", "pr"), ("pr", "tas"))


@pytest.mark.parametrize("name", ["c.nc", "c.zarr"])
def test_what_cf_ties_to_a_variable_is_no_feature(name):
    data = climate().assign(crs_wgs=0, area=lambda d: d.pr).assign_coords(time=np.arange(12))
    data.time.attrs["units"] = "months since 2001-01-01"
    data.tas.attrs = {"cell_measures": "area: area", "ancillary_variables": "pr", "grid_mapping": "crs_wgs: lon lat"}
    source = open_source(written(data, name), feature_dim=())
    assert (source.feature_names, "crs_wgs" in source.coordinates.frame.coords) == (("tas",), True)


@pytest.mark.parametrize(
    ("dims", "coords"),
    [
        (("south_north", "west_east"), {}),
        (("YDim", "XDim"), {}),
        (("nj", "ni"), {}),
        (("a", "b"), {"a": ("a", [1, 2], {"axis": "Y"}), "b": ("b", [1, 2, 3], {"units": "degrees_east"})}),
        (("a", "b"), {"nav_lat": (("a", "b"), np.ones((2, 3)), {"standard_name": "latitude"})}),
    ],
)
def test_a_single_band_grid_is_recognised(dims, coords):
    assert open_source(xr.DataArray(np.ones((2, 3)), coords, dims)).shape == (2, 3)


def test_maps_of_a_single_level_are_asked_about():
    with pytest.raises(InputError, match="`feature_dim`"):
        open_source(climate().tas.expand_dims(pressure=[500], axis=1))


def test_a_volume_is_asked_about_with_both_answers():
    with pytest.raises(InputError, match=r"`feature_dim=\(\)`.*`feature_dim='z'`"):
        open_source(xr.DataArray(np.ones((2, 3, 4)), dims=("z", "y", "x")))


@pytest.mark.parametrize("name", ["c.nc", "c.zarr", "lazy", None])
def test_maps_are_rows_without_the_cells_that_are_always_missing(name, small_partitions):
    tas = climate(40).tas
    X = tas.chunk(time=7, lat=2) if name == "lazy" else written(tas, name) if name else tas
    rows = tas.values.reshape(40, -1)[:, 2:]
    model = pm.KMeans(3, init=rows[:3]).fit(pm.open_dataset(X, feature_dim=["lat", "lon"]))
    plain = pm.KMeans(3, init=rows[:3]).fit(rows)
    np.testing.assert_allclose(model.cluster_centers_, plain.cluster_centers_)
    model.save("model.pkm")
    turned = tas.T[::-1].assign_coords(lon=tas.lon[::-1].astype("f4"))
    for later in (X, turned, rows):
        np.testing.assert_array_equal(pm.load("model.pkm").predict(later), plain.labels_)


def test_weights_go_onto_the_cells_and_centres_come_back_as_maps():
    tas = climate(40).tas
    weights = np.cos(np.deg2rad(tas.lat))
    data, rows = pm.open_dataset(tas, feature_dim=["lat", "lon"]), tas.values.reshape(40, -1)[:, 2:]
    scaled = rows * np.sqrt(np.repeat(weights.values, 6)[2:])
    model = pm.KMeans(3, init=rows[:3], metric=weights[::-1]).fit(data)
    np.testing.assert_array_equal(model.labels_, pm.KMeans(3, init=scaled[:3]).fit(scaled).labels_)
    maps = model.unstack_centers()
    xr.testing.assert_allclose(maps, tas.groupby(model.labels_.rename("cluster")).mean())
    again = pm.KMeans(3, init=maps.T, metric=weights * xr.ones_like(tas.lon)).fit(data)
    np.testing.assert_allclose(again.initial_centers_, model.cluster_centers_)


def test_a_pole_whose_weight_rounds_below_zero_is_no_error():
    tas = climate(40).tas.assign_coords(lat=np.float32([90, 60, 45, 30, 0]))
    model = pm.KMeans(3, metric=np.cos(np.deg2rad(tas.lat)), random_state=0)
    model.fit(pm.open_dataset(tas, feature_dim=["lat", "lon"]))
    np.testing.assert_array_equal(model.predict(tas.where(tas.lat < 90, 5)), model.labels_)


def test_a_chunk_for_each_map_is_shared_among_partitions(monkeypatch, small_partitions):
    monkeypatch.setattr("peakmeans.sources.grids.netcdf.LARGEST_PARTITION_BYTES", 2**15)
    tas = climate(shape=(60, 50)).tas
    path = written(tas, "c.nc", encoding={"tas": {"zlib": True, "chunksizes": (1, 60, 50)}})
    source = open_source(path, feature_dim="time")
    assert max(partition.n_rows for partition in source.partitions) < 500
    np.testing.assert_array_equal(read(source), profiles(tas))


def test_a_cluster_reads_masked_files_as_threads_do(cluster, small_partitions):
    whole = climate(shape=(30, 20)).assign(sea=lambda d: d.pr[0].drop_vars("time") > 0)
    for number, times in enumerate([slice(5), slice(5, None)]):
        written(whole.isel(time=times), f"{number}.nc", encoding={"tas": {"zlib": True}})
    for options in ({"feature_dim": "time", "mask": "sea"}, {"feature_dim": ["lat", "lon"]}):
        data = pm.open_dataset("*.nc", variable="tas", **options)
        there = pm.KMeans(3, init="k-means++", random_state=0).fit(data).labels_.values
        with dask.config.set(scheduler="threads"):
            np.testing.assert_array_equal(there, pm.KMeans(3, init="k-means++", random_state=0).fit(data).labels_)


def test_several_axes_of_a_plain_array():
    values = climate(40).tas.values
    model = pm.KMeans(3, random_state=0).fit(pm.open_dataset(values, feature_dim=(1, 2)))
    assert model.n_features_in_ == 28
    np.testing.assert_array_equal(model.predict(values), model.labels_)


@pytest.mark.parametrize("name", ["c.nc", "c.zarr", None])
def test_variables_by_months(name):
    whole = climate()
    X = written(whole.assign(pr=whole.pr.T), name) if name else whole
    data = pm.open_dataset(X, columns=["tas", "pr"], feature_dim="time")
    np.testing.assert_array_equal(read(data.source), np.hstack([profiles(whole.tas), profiles(whole.pr)]))
    model = pickle.loads(pickle.dumps(pm.KMeans(3, random_state=0).fit(data)))
    np.testing.assert_array_equal(model.predict(whole[["pr", "tas"]].assign(other=whole.pr)), model.labels_)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("axes", ["czyx", "zyx"])
def test_ome_zarr_is_read_at_full_resolution_by_its_axes(version, axes):
    values = np.arange(120, dtype="u2").reshape(2, 3, 4, 5)[(0,) * (4 - len(axes))]
    group = zarr.open_group("i.zarr", zarr_format=2 if version == "0.4" else 3)
    for level, array in enumerate([values, values[..., ::2, ::2]]):
        group.create_array(str(level), data=array, dimension_names=None if version == "0.4" else list(axes))
    scales = [[{"type": "scale", "scale": [step] * len(axes)}] for step in (0.5, 1.0)]
    image = {
        "axes": [{"name": axis, "type": "channel" if axis == "c" else "space"} for axis in axes],
        "datasets": [{"path": str(i), "coordinateTransformations": scale} for i, scale in enumerate(scales)],
    }
    attrs = {"multiscales": [image], "omero": {"channels": [{"label": "DAPI"}, {"label": "GFP"}]}}
    group.attrs.update(attrs if version == "0.4" else {"ome": attrs})
    source = open_source("i.zarr")
    np.testing.assert_array_equal(read(source), values.reshape(-1, 60).T)
    assert source.coordinates.frame.z.values.tolist() == [0, 0.5, 1]
    assert source.feature_names == (("DAPI", "GFP") if "c" in axes else ("image",))
    assert open_source("i.zarr", variable="1").shape == open_source("i.zarr/1").shape == (3, 2, 3)
