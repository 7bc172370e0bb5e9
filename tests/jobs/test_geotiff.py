"""GeoTIFF in and out, judged by rasterio, rioxarray and NumPy."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import fsspec
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import xarray as xr
from rasterio import Affine

import peakmeans as pm
from peakmeans.cli.app import run
from peakmeans.errors import InputError, OutputExistsError, ReadError, WriteError
from peakmeans.outputs.colors import cluster_colors

pytestmark = pytest.mark.filterwarnings(
    "ignore::peakmeans.errors.DataWarning", "ignore:Use `@`", "ignore:.* differ across bands"
)

CRS, TRANSFORM = "EPSG:32631", Affine(30, 0, 500_000, 0, -30, 4_000_000)
TILED = {"tiled": True, "blockxsize": 64, "blockysize": 64, "compress": "deflate"}
NAMES = ("red", "green", "nir")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def pixels():
    rng = np.random.default_rng(0)
    centers = np.array([[20, 90, 200], [150, 30, 80], [60, 210, 120]])
    return (centers[:, rng.integers(3, size=(300, 330))] + rng.integers(30, size=(3, 300, 330))).astype("uint16")


@pytest.fixture
def model(pixels):
    return pm.KMeans(3, random_state=0).fit(save("scene.tif", pixels, nodata=25, **TILED))


def save(path, values, at=(0, 0), mask=None, attributes=(), **settings):
    values = values.reshape(-1, *values.shape[-2:])
    settings = {"crs": CRS, "transform": TRANSFORM * Affine.translation(at[1], at[0])} | settings
    Path(path).parent.mkdir(exist_ok=True)
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], dtype=values.dtype, **settings) as file:
        for name, value in dict(attributes).items():
            setattr(file, name, value)
        file.write(values)
        if mask is not None:
            file.write_mask(mask)
    return path


def seen(data, **options):
    """What the engine is given, with the bands first."""
    source = pm.open_dataset(data, **options).source
    values = np.full((*source.shape, source.n_features), np.inf)
    for partition in source.partitions:
        rows = np.concatenate([rows.values for rows in partition.read()])
        values[partition.region] = rows.reshape(values[partition.region].shape)
    return np.moveaxis(values, -1, 0)


def nearest(pixels, model, nodata=25):
    labels = ((np.moveaxis(pixels, 0, -1)[..., None, :] - model.cluster_centers_) ** 2).sum(axis=-1).argmin(axis=-1)
    return np.where((pixels == nodata).any(axis=0), -1, labels)


def labels_in(path):
    with rasterio.open(path) as file:
        return file.read(1, masked=True).astype(int).filled(-1)


def place_of(path):
    with rasterio.open(path) as file:
        return file.crs, file.transform, file.shape


@pytest.mark.parametrize("layout", [{}, TILED, TILED | {"interleave": "band", "endianness": "big"}])
def test_nodata_scales_masks_and_coordinates_are_those_of_gdal(pixels, layout):
    scales, offsets, mask = np.array([0.5, 2, 1]), np.array([0, -3, 7]), pixels[0] % 7 > 0
    attributes = {"scales": scales, "offsets": offsets, "descriptions": NAMES}
    save("a.tif", pixels, mask=mask, nodata=25, attributes=attributes, **layout)
    expected = np.where((pixels != 25) & mask, pixels * scales[:, None, None] + offsets[:, None, None], np.nan)
    np.testing.assert_array_equal(seen("a.tif"), expected)
    np.testing.assert_array_equal(seen("a.tif", columns=["nir", 1]), expected[[2, 0]])
    source, theirs = pm.open_dataset("a.tif").source, rioxarray.open_rasterio("a.tif")
    assert source.feature_names == NAMES and len(source.partitions) > 1
    for name in ("x", "y", "spatial_ref"):
        xr.testing.assert_identical(source.coordinates.frame[name].variable, theirs[name].variable)


def test_alpha_hides_pixels_unless_it_is_described_or_chosen_as_data(pixels):
    rgba = np.concatenate([pixels, pixels[:1] % 3]).astype("uint8")
    np.testing.assert_array_equal(seen(save("a.tif", rgba)), np.where(rgba[3], rgba[:3], np.nan))
    np.testing.assert_array_equal(seen("a.tif", columns=[1, 2, 3, 4]), rgba)
    np.testing.assert_array_equal(seen(save("b.tif", rgba, attributes={"descriptions": ("blue", *NAMES)})), rgba)


def test_band_files_have_their_own_types_and_nodata_and_match_another_scenes(pixels):
    for scene in ("may", "june"):
        for band, number, dtype, nodata in zip(pixels, (2, 4, 10), ("f4", "i2", "u2"), (25, 35, 65), strict=True):
            save(f"{scene}_B{number}.tif", band.astype(dtype), nodata=nodata)
    expected = np.where(pixels == np.reshape([25, 35, 65], (3, 1, 1)), np.nan, pixels)
    np.testing.assert_array_equal(seen("may_*.tif"), expected)
    model = pm.KMeans(3, random_state=0).fit("may_*.tif")
    assert list(model.feature_names_in_) == ["may_B2", "may_B4", "may_B10"]
    np.testing.assert_array_equal(model.predict(["june_B10.tif", "june_B2.tif", "june_B4.tif"]), model.labels_)
    with pytest.raises(InputError, match="no band"):
        model.predict(["june_B10.tif", "june_B2.tif"])
    model.write("may_*.tif", "may_classes.tif")
    np.testing.assert_array_equal(seen("may_*.tif"), expected)


def test_described_bands_are_matched_by_name(pixels):
    model = pm.KMeans(3, random_state=0).fit(save("a.tif", pixels, attributes={"descriptions": NAMES}))
    save("b.tif", pixels[::-1], attributes={"descriptions": NAMES[::-1]})
    np.testing.assert_array_equal(model.predict("b.tif"), nearest(pixels, model, None))
    array = rioxarray.open_rasterio("b.tif")
    np.testing.assert_array_equal(model.predict(array[[1, 0, 2]]), model.labels_)
    assert pm.open_dataset(array).source.feature_names == NAMES[::-1]
    with pytest.raises(InputError, match=r"c\.tif has no band 'red'"):
        model.predict(save("c.tif", pixels))
    np.testing.assert_array_equal(model.predict(pm.open_dataset("c.tif", columns=[1, 2, 3])), model.labels_)


@pytest.mark.parametrize("n_files", [2, 3])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"crs": "EPSG:32632"}, "CRS is EPSG"),
        ({"transform": Affine(60, 0, 500_000, 0, -60, 4_000_000)}, "pixels are"),
        ({"at": (0, 0.5)}, "0.5 columns"),
        ({"at": (1, 0)}, "1 rows"),
        ({"values": np.ones((299, 330), "uint16")}, "299 by 330"),
    ],
)
def test_a_file_on_another_grid_is_named(pixels, change, cause, n_files):
    paths = [save(f"b{n}.tif", pixels[n]) for n in range(n_files - 1)]
    paths.append(save("odd.tif", **{"values": pixels[0]} | change))
    with pytest.raises(InputError, match=rf"odd\.tif is not on the grid of .*{cause}"):
        pm.open_dataset(paths)


QUARTERS = [(0, 100, 0, 200), (0, 100, 200, 330), (100, 300, 0, 70), (100, 300, 70, 330)]


@pytest.mark.parametrize("cuts", [QUARTERS, QUARTERS[::3], [(0, 160, 0, 330), (140, 300, 0, 330)]])
@pytest.mark.parametrize("band_files", [False, True])
def test_tiles_in_give_tiles_out(pixels, cuts, band_files):
    parts = [pixels[:, top:bottom, left:right] for top, bottom, left, right in cuts]
    for n, (part, cut) in enumerate(zip(parts, cuts, strict=True)):
        for name, values in zip(("_B1", "_B2", "_B3"), part, strict=True) if band_files else [("", part)]:
            save(f"tiles/t{n}{name}.tif", values, cut[::2], nodata=25, **TILED)
    rows = np.concatenate([part.reshape(3, -1) for part in parts], axis=1)
    expected = pixels if cuts == QUARTERS else rows
    np.testing.assert_array_equal(seen("tiles"), np.where(expected == 25, np.nan, expected))
    model = pm.FuzzyCMeans(3, random_state=0).fit("tiles/*.tif")
    for overwrite in (False, True):
        model.write("tiles/*.tif", "out", memberships=True, overwrite=overwrite)
    assert len(os.listdir("out")) == 2 * len(cuts)
    for n, part in enumerate(parts):
        np.testing.assert_array_equal(labels_in(f"out/t{n}.tif"), nearest(part, model))
        given = place_of(f"tiles/t{n}{'_B1' * band_files}.tif")
        assert place_of(f"out/t{n}.tif") == place_of(f"out/t{n}_membership.tif") == given


def test_a_vrt_and_a_cog_are_read_and_their_sources_protected(pixels, model):
    for driver, name in ("VRT", "a.vrt"), ("COG", "cog.tif"):
        rasterio.shutil.copy("scene.tif", name, driver=driver)
        np.testing.assert_array_equal(model.predict(name), nearest(pixels, model))
    with pytest.raises(InputError, match="touch the input"):
        model.write("a.vrt", "scene.tif", overwrite=True)
    os.remove("scene.tif")
    with pytest.raises(OSError, match=r"scene\.tif"):
        seen("a.vrt")


def test_remote_files_are_read_with_their_masks_and_written(pixels, model, tmp_path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
        save("far/a.tif", pixels, mask=pixels[0] % 7 > 0, **TILED)
    rasterio.shutil.copy("far/a.tif", "far/a.vrt", driver="VRT")
    fs, folder = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    fs.put("far", folder, recursive=True)
    for name in ("a.tif", "a.vrt"):
        np.testing.assert_array_equal(seen(f"{folder}/{name}"), np.where(pixels[0] % 7, pixels, np.nan))
    for overwrite in (False, True):
        model.write("scene.tif", f"{folder}/map.tif", overwrite=overwrite)
    fs.get(f"{folder}/map.tif", "map.tif")
    fs.rm(folder, recursive=True)
    np.testing.assert_array_equal(labels_in("map.tif"), nearest(pixels, model))


@pytest.mark.parametrize("where", ["threads", "cluster"])
def test_the_map_is_one_that_gdal_understands(pixels, where, request):
    if where == "cluster":
        request.getfixturevalue("cluster")
    model = pm.FuzzyCMeans(3, random_state=0).fit(save("a.tif", pixels, nodata=25))
    model.write("a.tif", "map.tif", memberships=True)
    assert sorted(os.listdir()) == ["a.tif", "map.tif", "map_membership.tif"]
    assert place_of("map.tif") == place_of("map_membership.tif") == place_of("a.tif")
    np.testing.assert_array_equal(labels_in("map.tif"), nearest(pixels, model))
    with rasterio.open("map.tif") as file:
        assert (file.nodata, file.profile["tiled"], file.compression.name, file.overviews(1)) == (
            255,
            1,
            "deflate",
            [2],
        )
        np.testing.assert_allclose([file.colormap(1)[n][:3] for n in range(3)], 255 * cluster_colors(3))
    with rasterio.open("map_membership.tif") as file:
        np.testing.assert_allclose(file.read(), model.predict_proba("a.tif").transpose("cluster", ...), atol=1e-6)


def test_more_clusters_than_a_byte_holds(pixels):
    model = pm.KMeans(256, init="random", max_iter=1, random_state=0).fit(save("a.tif", pixels[:, :40], nodata=25))
    model.write("a.tif", "map.tif")
    np.testing.assert_array_equal(labels_in("map.tif"), model.labels_)


def test_rotation_and_ground_control_points_are_kept(pixels, model):
    model.write(save("turned.tif", pixels, transform=TRANSFORM * Affine.rotation(20)), "a.tif")
    assert place_of("a.tif") == place_of("turned.tif")
    model.write(rioxarray.open_rasterio("turned.tif")[:, 5:, 7:], "part.tif")
    assert place_of("part.tif")[1].almost_equals(place_of("a.tif")[1] * Affine.translation(7, 5))
    points = [rasterio.control.GroundControlPoint(n, n * n, 10 + n, 20 - n) for n in range(3)]
    model.write(save("raw.tif", pixels, transform=None, gcps=points), "b.tif")
    with rasterio.open("b.tif") as file:
        assert [point.x for point in file.gcps[0]] == [10, 11, 12] and file.gcps[1] == CRS


def test_any_georeferenced_source_gives_a_map(pixels, model):
    part = rioxarray.open_rasterio("scene.tif")[:, 10::2, 4:200]
    part.to_dataset(name="scene").to_zarr("part.zarr", consolidated=False)
    sources = [part, part.transpose("x", "band", "y"), part.expand_dims(time=1).chunk(y=50), "part.zarr"]
    for source in sources:
        model.write(source, "map.tif", overwrite=True)
        np.testing.assert_array_equal(labels_in("map.tif"), nearest(pixels, model)[10::2, 4:200])
        assert place_of("map.tif")[:2] == (CRS, TRANSFORM * Affine(1, 0, 4, 0, 2, 9.5))
    degrees = {"lat": np.arange(300, dtype="f4") / 10, "lon": np.arange(330, dtype="f4") / 10 + 100}
    model.write(xr.DataArray(pixels, degrees, ("band", "lat", "lon")), "world.tif")
    crs, transform, _ = place_of("world.tif")
    assert crs == "EPSG:4326" and transform.almost_equals(Affine(0.1, 0, 99.95, 0, 0.1, -0.05))
    for unsuitable, cause in (part[:, [0, 1, 5]], "evenly spaced"), (part.expand_dims(time=2), "one image"):
        with pytest.raises(InputError, match=cause):
            model.write(unsuitable, "never.tif")
    assert not list(Path().glob("*never*"))


def test_only_our_own_maps_are_replaced(model):
    model.write("scene.tif", "map.tif", distances=True)
    with pytest.raises(OutputExistsError):
        model.write("scene.tif", "map.tif")
    rasterio.shutil.copy("map.tif", "edited.tif")
    shutil.copy("scene.tif", "other.tif")
    Path("text.tif").write_text("II, but no image")
    for name in ("edited.tif", "other.tif", "text.tif"):
        with pytest.raises(OutputExistsError):
            model.write("scene.tif", name, overwrite=True)
    model.write("scene.tif", "map.tif", overwrite=True)
    assert not list(Path().glob("map_*"))


def test_a_damaged_file_is_named_and_leaves_no_map(model):
    Path("cut.tif").write_bytes(Path("scene.tif").read_bytes()[:100_000])
    with pytest.raises(ReadError, match=r"cut\.tif.*(Read error|bytes)"):
        model.write("cut.tif", "map.tif")
    assert sorted(os.listdir()) == ["cut.tif", "scene.tif"]


@pytest.mark.skipif(sys.platform == "win32", reason="It needs a limit on the size of files.")
@pytest.mark.parametrize("share", [0.3, 0.8, 0.99])
def test_a_full_disk_leaves_no_map(model, share, monkeypatch):
    import resource

    from peakmeans.outputs.geotiff_labels import GeoTiffWriter

    model.write("scene.tif", "all.tif")
    finish, limits = GeoTiffWriter.finish, resource.getrlimit(resource.RLIMIT_FSIZE)

    def finish_without_room(*arguments):
        with contextlib.ExitStack() as stack:
            stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * os.path.getsize("all.tif")), limits[1]))
            finish(*arguments)

    monkeypatch.setattr(GeoTiffWriter, "finish", finish_without_room)
    cache = rasterio.env.get_gdal_config("GDAL_CACHEMAX")
    with pytest.raises(WriteError, match=r"map\.tif"):
        model.write("scene.tif", "map.tif")
    assert sorted(os.listdir()) == ["all.tif", "scene.tif"]
    assert rasterio.env.get_gdal_config("GDAL_CACHEMAX") == cache


def test_a_mask_may_be_a_geotiff(pixels, model):
    keep = pixels[0] % 3 > 0
    data = pm.open_dataset("scene.tif", mask=save("mask.tif", keep.astype("uint8")))
    model.write(data, "map.tif")
    np.testing.assert_array_equal(labels_in("map.tif"), np.where(keep, nearest(pixels, model), -1))


def test_the_command_gives_the_inputs_kind(pixels, model):
    for _ in range(2):
        assert run(["fit", "scene.tif", "-k3", "--method=fcm", "--memberships", "--out=result", "--overwrite"]) == 0
    np.testing.assert_array_equal(labels_in("result/labels.tif"), nearest(pixels, pm.load("result/model.pkm")))
    assert os.path.exists("result/labels_membership.tif")
