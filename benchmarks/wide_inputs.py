"""Generated inputs for the wide tables: odd shapes, and one set of rows in every format."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import zarr

from benchmarks.sets import FOLDER

SMALL, LARGE = 1000, 10_000_000
K = 12


def grouped(n_rows, n_columns=7):
    """Twelve overlapping groups. Row i is of group i modulo 12."""
    rng = np.random.default_rng(1)
    means = (rng.normal(size=(K, n_columns)) * 6 / n_columns**0.5).astype("f4")
    rows = rng.standard_normal((n_rows, n_columns), "f4")
    for group, mean in enumerate(means):
        rows[group::K] += mean
    return rows


def _sorted(n_rows):
    rows = grouped(n_rows)
    return rows[rows[:, 0].argsort()]


# Each has its k, its large number of rows, and what makes them.
SHAPES = {
    "1 column": (K, LARGE, lambda n: grouped(n, 1)),
    "4,096 columns": (K, 50_000, lambda n: grouped(n, 4096)),
    "k=2": (2, LARGE, grouped),
    "k=16,384 (500 of 1,000)": (16_384, 200_000, grouped),
    "100 distinct rows": (K, LARGE, lambda n: grouped(100)[np.arange(n) % 100]),
    "Cauchy tails": (K, LARGE, lambda n: np.random.default_rng(1).standard_cauchy((n, 7))),
    "Sorted rows": (K, LARGE, _sorted),
}


def _table(rows):
    return pa.table(list(rows.T), list("abcdefg"))


def _matrix(table):
    return np.column_stack(table.columns).astype("f4", copy=False)


def _write_parts(path, rows, suffix, write):
    path.mkdir()
    for number, part in enumerate(np.array_split(rows, min(5000, len(rows) // 2))):
        write(path / f"{number:04}{suffix}", part)


def _write_parquet(path, rows):
    pq.write_table(_table(rows), path)


def _hdf5(path, rows=None):
    import h5py

    with h5py.File(path, "r" if rows is None else "w") as file:
        return file["x"][:] if rows is None else file.create_dataset("x", data=rows)


def _netcdf(path, rows=None):
    import xarray

    if rows is None:
        return xarray.load_dataarray(path).values
    return xarray.DataArray(rows, name="x").to_netcdf(path)


def _geotiff(path, rows=None):
    import rasterio

    if rows is None:
        with rasterio.open(path) as image:
            return np.ascontiguousarray(image.read().reshape(7, -1).T)
    bands = rows.T.reshape(7, -1, 4000 if len(rows) >= 4000 else 40)
    with rasterio.open(
        path, "w", "GTiff", *bands.shape[::-1], dtype="float32", tiled=True
    ) as image:
        return image.write(bands)


def _read_zarr(path):
    return zarr.open_array(path)[:]


# Each has its file's name, its writer, and its own library's reader.
FORMATS = {
    ".npy": ("x.npy", np.save, np.load),
    "zarr": ("x.zarr", lambda p, x: zarr.create_array(p, data=x, chunks=(2**17, 7)), _read_zarr),
    "zarr, one chunk": (
        "one.zarr",
        lambda p, x: zarr.create_array(p, data=x, chunks=x.shape),
        _read_zarr,
    ),
    "Parquet": ("x.parquet", _write_parquet, lambda p: _matrix(pq.read_table(p))),
    "CSV": (
        "x.csv",
        lambda p, x: pyarrow.csv.write_csv(_table(x), p),
        lambda p: _matrix(pyarrow.csv.read_csv(p)),
    ),
    "HDF5": ("x.h5", _hdf5, _hdf5),
    "NetCDF": ("x.nc", _netcdf, _netcdf),
    "GeoTIFF": ("x.tif", _geotiff, _geotiff),
    "5,000 .npy files (500)": (
        "arrays",
        lambda p, x: _write_parts(p, x, ".npy", np.save),
        lambda p: np.concatenate([np.load(file) for file in sorted(p.iterdir())]),
    ),
    "5,000 Parquet files (500)": (
        "tables",
        lambda p, x: _write_parts(p, x, ".parquet", _write_parquet),
        lambda p: _matrix(pq.read_table(p)),
    ),
}


def stored(form, n_rows):
    name, write, _ = FORMATS[form]
    path = FOLDER / f"wide-{n_rows}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(draft := path.with_name(f"draft-{name}"), grouped(n_rows))
        draft.rename(path)
    return path
