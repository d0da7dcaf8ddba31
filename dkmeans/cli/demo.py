"""The demo's photograph: into a zarr store, and back as a picture."""

from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import zarr
from PIL import Image

from dkmeans.errors import StoreError

CREDIT = "Photograph by danielbuechele (CC BY 2.0), as shipped with scikit-learn."
_PHOTOGRAPH = "sklearn/datasets/images/china.jpg"


def _pixels() -> np.ndarray:
    return np.asarray(Image.open(str(distribution("scikit-learn").locate_file(_PHOTOGRAPH))))


def write_pixels(folder: Path) -> Path:
    """Store the photograph, a row for each pixel, in a folder that holds nothing but the demo."""
    path, marker = folder / "pixels.zarr", folder / "CREDIT.txt"
    if folder.is_file() or (
        folder.exists()
        and any(folder.iterdir())
        and not (marker.is_file() and marker.read_text() == CREDIT)
    ):
        raise StoreError(f"{folder} holds other files, so it is left alone. Choose another path.")
    folder.mkdir(parents=True, exist_ok=True)
    marker.write_text(CREDIT)
    zarr.create_array(path, data=_pixels().reshape(-1, 3), chunks=(2**15, 3), overwrite=True)
    return path


def write_picture(run: Path, path: Path) -> None:
    """Draw the photograph beside its copy in the centres' colours."""
    centers, labels = (
        np.asarray(zarr.open_array(run / name, mode="r")[:]) for name in ("centers", "labels")
    )
    pixels = _pixels()
    Image.fromarray(
        np.hstack([pixels, centers.round().astype(np.uint8)[labels].reshape(pixels.shape)])
    ).save(path)
