"""Algorithms over row blocks. They know nothing of Dask, zarr, files or printing."""
