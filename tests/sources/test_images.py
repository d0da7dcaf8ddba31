"""Image files in, and GeoTIFF maps out."""

import numpy as np
import pytest
import rasterio
import xarray as xr
from PIL import Image

import dkmeans
from dkmeans import InputError, KMeans, SettingsError, StoreError
from tests.helpers import assert_same_fit, blobs, run_json, small_blocks

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
BANDS = (blobs(70 * 90, 4, 3, spread=30) + 120).clip(1, 254).astype("u1").T.reshape(4, 70, 90)
PLACE = {"crs": "EPSG:32618", "transform": rasterio.Affine(30, 0, 5e5, 0, -30, 4.5e6)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, bands=BANDS, **options):
    count, height, width = bands.shape
    form = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", **form | PLACE | options) as image:
        image.write(bands)
    return path


def fitted(data, **options):
    return KMeans(3, random_state=0, **options).fit(data)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("x.tif", {}),  # GDAL marks its fourth band as alpha.
        ("x.tif", {"tiled": True, "blockxsize": 32, "blockysize": 16, "compress": "lzw"}),
        ("x.TIFF", {"interleave": "band", "bigtiff": "yes", "endianness": "big"}),
        ("x.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
    ],
)
def test_every_layout_gives_the_arrays_fit(name, options):
    with small_blocks():
        assert_same_fit(fitted(write(name, **options)), fitted(BANDS, feature_dim=0))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "P", "jpeg"])
def test_pictures(mode):
    picture = Image.fromarray(np.moveaxis(BANDS[:3], 0, -1))
    name = "x.jpg" if mode == "jpeg" else "x.png"
    picture.convert("RGB" if mode == "jpeg" else mode).save(name, subsampling=0, quality=95)
    pixels = np.atleast_3d(Image.open(name).convert("L" if mode == "L" else "RGB"))
    np.testing.assert_array_equal(fitted(name).labels_, fitted(pixels, feature_dim=2).labels_)


@pytest.mark.parametrize("way", ["nodata", "nan", "alpha", "png", "mask"])
def test_pixels_that_are_marked_as_missing(way):
    is_shown = np.broadcast_to(np.arange(90) > 7, (70, 90))
    masked, with_alpha = np.where(is_shown, BANDS[:3], np.nan), BANDS.copy()
    with_alpha[3], name = 255 * is_shown, "x.png" if way == "png" else "x.tif"
    if way == "nodata":
        write(name, BANDS[:3] * is_shown, nodata=0)
    elif way == "nan":
        write(name, masked, nodata=np.nan)
    elif way == "mask":
        with rasterio.open(write(name, BANDS[:3]), "r+") as image:
            image.write_mask(is_shown)
    else:
        write(name, with_alpha)
    assert_same_fit(fitted(name), fitted(masked, feature_dim=0, missing="skip"))


def test_a_file_for_each_band_and_a_choice_of_bands():
    for number, band in enumerate(BANDS):
        write(f"B{number}.tif", band[None])
    assert_same_fit(fitted("B*.tif"), fitted(BANDS, feature_dim=0))
    assert_same_fit(fitted(write("x.tif"), columns=["1", "4"]), fitted(BANDS[::3], feature_dim=0))
    write("B9.tif", BANDS[:1, :35])
    with pytest.raises(InputError, match="differ in size or place"):
        fitted("B*.tif")


def test_a_picture_in_a_folder_of_data_is_passed_over(tmp_path):
    np.save("x.npy", rows := blobs(50, 2, 3))
    write("plot.png", BANDS[:3])
    assert_same_fit(fitted(tmp_path), fitted(rows))


@pytest.mark.parametrize("name", ["x.tif", "x.png", "x.jpg"])
def test_a_file_that_is_cut_short_or_is_another_kind(name, tmp_path):
    content = (tmp_path / write(name, BANDS[:3])).read_bytes()
    for damaged in (content[: len(content) // 2], b"", b"<VRTDataset></VRTDataset>"):
        (tmp_path / name).write_bytes(damaged)
        with pytest.raises(InputError, match="not a whole image"):
            fitted(name)


@pytest.mark.parametrize("transform", [PLACE["transform"], rasterio.Affine(3, 1, 50, 1, -3, 90)])
def test_a_map_lies_where_its_image_does(transform, cluster, tmp_path):
    write(
        "x.tif",
        BANDS * (np.arange(90) > 7),
        nodata=0,
        transform=transform,
        photometric="minisblack",
    )
    line = ["fit", "x.tif", "-k", 3, "-o", "run.zarr", "--labels", "map.tif"]
    run_json(*line, "--scheduler", cluster.scheduler_address)
    with rasterio.open("map.tif") as found:
        assert (found.crs, found.transform, found.nodata) == (PLACE["crs"], transform, -1)
        np.testing.assert_array_equal(found.read(1), (model := dkmeans.load("run.zarr")).labels_)
    assert "crs_wkt" in xr.open_zarr("run.zarr")["spatial_ref"].attrs
    model.write_labels("x.tif", "map.tif")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["map.tif", "run.zarr", "x.tif"]
    with pytest.raises(StoreError, match="not an earlier output"):
        model.write_labels("x.tif", write("other.tif"))
    with pytest.raises(SettingsError, match="one image"):
        model.write_labels(np.ones((5, 4)), "rows.tif")


@pytest.mark.parametrize("dims", [("y", "x"), ("x", "y")])
def test_a_map_of_an_array_with_coordinates(dims):
    axes = {dims[0]: 100 - 2.0 * np.arange(70), dims[1]: 7 + 3.0 * np.arange(90)}
    scene = xr.DataArray(BANDS, axes, ("band", *dims))
    fitted(scene, feature_dim="band").write_labels(scene, "map.tif")
    with rasterio.open("map.tif") as found:
        assert found.xy(5, 9) == (scene[0, 5, 9].x, scene[0, 5, 9].y)
