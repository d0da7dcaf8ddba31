"""An image's labels as a GeoTIFF file, which is there whole or not at all."""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dkmeans.errors import SettingsError
from dkmeans.sources.files import reader_for
from dkmeans.sources.grid import Grid, cuts
from dkmeans.store.disk import flush
from dkmeans.store.writer import check_replaceable

_TILE = 256
_MARK = {"written_by": "dkmeans"}


def is_map(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def check_map(path: Path, grid: Grid, inputs: Iterable[Path], overwrite: bool) -> None:
    """Only an earlier map of ours is replaced unasked."""
    rasterio = reader_for(path, "rasterio", "images")
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    if len(grid.shape) != 2:
        raise SettingsError(f"{path} can only hold the labels of one image, of two axes.")

    def is_ours() -> bool:
        try:
            with rasterio.open(path, driver="GTiff") as image:
                return bool(_MARK.items() <= image.tags().items())
        except rasterio.errors.RasterioError:
            return False

    check_replaceable(path, inputs, lambda: overwrite or is_ours())


def _place(grid: Grid) -> dict[str, Any]:
    """The projection and the transform. Coordinates come first: a cut leaves attributes stale."""
    from rasterio import Affine

    coordinates = dict(grid.coordinates)
    mapping = {k: v for each in coordinates.values() for k, v in each.attributes.items()}
    place = {"crs": mapping.get("crs_wkt")}
    axes = [coordinates[dim].values for dim in grid.dims if dim in coordinates]
    if len(axes) == 2 and all(len(axis) > 1 and axis.dtype.kind in "iuf" for axis in axes):
        y, x = (axis.astype(float) for axis in axes)
        dy, dx = ((axis[-1] - axis[0]) / (len(axis) - 1) for axis in (y, x))
        if np.allclose(np.diff(y), dy, 0.01, 0) and np.allclose(np.diff(x), dx, 0.01, 0):
            if grid.dims[0].lower().startswith(("x", "lon")):
                return place | {"transform": Affine(0, dy, y[0] - dy / 2, dx, 0, x[0] - dx / 2)}
            return place | {"transform": Affine(dx, 0, x[0] - dx / 2, 0, dy, y[0] - dy / 2)}
        return {}
    if "GeoTransform" in mapping:
        return place | {"transform": Affine.from_gdal(*map(float, mapping["GeoTransform"].split()))}
    return {}


def write_map(labels: Any, grid: Grid, n_clusters: int, draft: Path, path: Path) -> None:
    import rasterio

    (height, width), dtype = grid.shape, "int16" if n_clusters < 2**15 else "int32"
    form = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer", "nodata": -1}
    with (
        rasterio.Env(GDAL_CACHEMAX=2**24),
        rasterio.open(
            draft, "w", "GTiff", width, height, 1, dtype=dtype, **form | _place(grid)
        ) as image,
    ):
        image.update_tags(**_MARK)
        for lines in cuts(height, _TILE):
            image.write(
                labels[lines].astype(dtype), 1, window=((lines.start, lines.stop), (0, width))
            )
    flush(draft)
    draft.replace(path)
