"""GeoTIFF, PNG, JPEG and JPEG 2000 files as cubes, through rasterio."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import InputError
from dkmeans.kernels.arrays import Array
from dkmeans.sources.files import reader_for, signature_of
from dkmeans.sources.grid import Box, Coordinate
from dkmeans.sources.rasters import Cube, declared_nodata

# Named, since some of GDAL's other drivers follow links in a file to other files and hosts.
_DRIVERS = {b"II": "GTiff", b"MM": "GTiff", b"\x89P": "PNG", b"\xff\xd8": "JPEG"}
_AXES: tuple[str, ...] = ("band", "y", "x")
_OPTIONS = {"GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE", "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO"}


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    rasterio = reader_for(path, "rasterio", "images")
    driver = _DRIVERS.get(signature_of(path)[:2], "JP2OpenJPEG")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=2**24, **_OPTIONS),
            rasterio.open(path, driver=driver) as image,
        ):
            yield image
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path} is not a whole image ({error.__cause__ or error}).") from error


@dataclass(frozen=True)
class _InImage:
    """Each read opens the file, so that it can be made in any process."""

    path: Path
    shape: tuple[int, ...]  # With no axis of bands, it is the first band.
    dtype: np.dtype[Any]
    is_masked: bool
    palette: Array | None

    def __getitem__(self, box: Box) -> Array:
        bands = box[0] if len(box) == 3 else slice(0, 1)
        window = tuple((side.start, side.stop) for side in box[-2:])
        with _opened(self.path) as image:
            if self.palette is None:
                values = image.read([*range(bands.start + 1, bands.stop + 1)], window=window)
            else:
                values = self.palette[bands][:, image.read(1, window=window)]
            values = values.astype(self.dtype, copy=False)
            if self.is_masked:
                values[:, image.read_masks(1, window=window) == 0] = np.nan
        return np.asarray(values if len(box) == 3 else values[0])


def _has_alpha(image: Any) -> bool:
    """GDAL calls the fourth band of a TIFF alpha by default, even where it is infrared."""
    if image.colorinterp[-1].name != "alpha":
        return False
    if image.driver == "PNG":
        return True
    glimpse = image.read(image.count, out_shape=(min(image.height, 256), min(image.width, 256)))
    return bool(np.isin(glimpse, (0, 255, 65535)).all())


def _coordinates(image: Any) -> dict[str, Coordinate]:
    """As rioxarray has them."""
    shift = image.transform
    if shift.is_identity and not image.crs:
        return {}
    mapping = {"GeoTransform": " ".join(map(repr, shift.to_gdal()))}
    mapping |= {"crs_wkt": image.crs.to_wkt()} if image.crs else {}
    found = {"spatial_ref": Coordinate((), np.array(0), mapping)}
    if not (shift.b or shift.d):
        found["y"] = Coordinate(("y",), shift.f + shift.e * (np.arange(image.height) + 0.5), {})
        found["x"] = Coordinate(("x",), shift.c + shift.a * (np.arange(image.width) + 0.5), {})
    return found


def image_cube(path: Path, keeps_one_band: bool) -> Cube:
    """Bands are named by their descriptions, or numbered from 1. Transparent pixels are missing."""
    with _opened(path) as image:
        if image.subdatasets:
            raise InputError(f"{path} has several pages. Save them as the bands of one image.")
        count, palette, has_alpha = image.count, None, _has_alpha(image)
        names = image.descriptions[: count - has_alpha]
        if image.colorinterp[0].name == "palette" and keeps_one_band:
            palette, names = np.array(list(image.colormap(1).values()), np.uint8).T, (None,) * 3
        flags = {flag.name for flag in image.mask_flag_enums[0]}
        is_masked = has_alpha or ("per_dataset" in flags and "alpha" not in flags)
        dtype = np.result_type(*image.dtypes, np.float32 if is_masked else np.uint8)
        nodata = declared_nodata({"nodata": [v for v in image.nodatavals if v is not None]})
        is_all_nan = image.nodata is not None and not nodata
        if nodata and (palette is not None or "per_dataset" in flags):  # One colour is transparent.
            is_masked, dtype, nodata = True, np.result_type(dtype, np.float32), ()
        # The others can only be decoded from their start.
        block = image.block_shapes[0] if image.driver not in ("PNG", "JPEG") else image.shape
        coordinates, shape = _coordinates(image), (len(names), *image.shape)
    is_named = all(names) and len(set(names)) == len(names)
    bands = np.array(names) if is_named else np.arange(1, len(names) + 1)
    coordinates["band"] = Coordinate(("band",), bands, {})
    axes = slice(0 if keeps_one_band or len(names) > 1 else 1, None)
    return Cube(
        _InImage(path.absolute(), shape[axes], dtype, is_masked, palette),
        str(path),
        _AXES[axes],
        (len(names), *block)[axes],
        nodata + (np.nan,) * (is_masked or is_all_nan),
        tuple(coordinates.items()),
    )


def as_bands(paths: Sequence[Path]) -> dict[str, Cube] | None:
    """Several images of one band each are the bands of one image. None if they have more."""
    cubes = [image_cube(path, keeps_one_band=False) for path in paths]
    if len(cubes) == 1 or all(len(cube.array.shape) == 3 for cube in cubes):
        return None

    def place(cube: Cube) -> Any:
        mapping = dict(cube.coordinates).get("spatial_ref")
        return cube.array.shape, mapping and mapping.attributes

    for cube in cubes:
        if place(cube) != place(cubes[0]):
            raise InputError(
                f"Images of one band are taken as the bands of one image, but {cube.name} and"
                f" {cubes[0].name} differ in size or place. Resample or mosaic them first."
            )
    return {str(number): cube for number, cube in enumerate(cubes, 1)}
