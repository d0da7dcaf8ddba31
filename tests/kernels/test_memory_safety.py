"""Kernels check no index, so run them with an unreadable page after every array."""

import ctypes
import math
import mmap
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from dkmeans import KMeans, MiniBatchKMeans
from tests.helpers import blobs


def fenced(shape, dtype=float):
    shape = (shape,) if np.isscalar(shape) else shape
    size = math.prod(shape) * np.dtype(dtype).itemsize
    usable = (size // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
    assert (
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(pages.ctypes.data + usable), mmap.PAGESIZE, 0)
        == 0
    )
    return np.ndarray(shape, dtype, pages, usable - size)


def fit_fenced():
    from dkmeans.algorithms import measure, nearest, plusplus, tally
    from dkmeans.kernels import arrays, assign, codes

    KMeans(2).fit(blobs(50, 2, 2))  # Load the kernels first.
    for module in (measure, nearest, plusplus, tally, arrays, assign, codes):
        module.aligned = fenced
    np.zeros = np.empty = fenced
    fits = 0
    for n_rows, n_columns, k in [
        (1, 1, 1),
        (33, 3, 3),
        (4200, 2, 70),
        (4300, 13, 41),
        (1100, 130, 25),
    ]:
        for dtype, algorithm in [
            ("u1", "elkan"),
            ("f4", "hamerly"),
            ("f8", "lloyd"),
            ("f2", "elkan"),
        ]:
            rows = fenced((n_rows, n_columns), dtype)
            rows[:] = np.abs(blobs(n_rows, n_columns, 9))
            model = KMeans(
                k,
                init="k-means++",
                algorithm=algorithm,
                scale="standard",
                n_threads=1,
                random_state=0,
            )
            model.fit(rows, sample_weight=np.ones(n_rows) if dtype == "f2" else None)
            assert model.transform(rows).shape == (len(model.predict(rows)), k)
            fits += 1
        KMeans(k, algorithm="hartigan", max_iter=2, n_threads=1).fit(rows)
        MiniBatchKMeans(k, batch_size=50, n_threads=1).fit(rows)
    return fits


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_no_kernel_runs_past_an_array():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(fit_fenced).result() == 20


def fit_others_fenced():
    import dkmeans

    models = [
        dkmeans.KMedians(3, max_iter=3),
        dkmeans.KMedoids(3),
        *(
            dkmeans.GaussianMixture(3, covariance_type=form, max_iter=2)
            for form in ("full", "diag")
        ),
        dkmeans.DBSCAN(5),
        dkmeans.SpectralClustering(3, n_landmarks=50),
        dkmeans.AgglomerativeClustering(3, linkage="single"),
    ]
    shapes = (3, 1), (33, 3), (700, 17), (130, 70)
    inputs = [blobs(*shape, 3, spread=30).astype("f4") for shape in shapes]
    expected = [[m.set_params(n_threads=1).fit_predict(x) for m in models] for x in inputs]
    for name, module in list(sys.modules.items()):
        if name.startswith("dkmeans.") and "aligned" in vars(module):
            module.aligned = fenced
    np.zeros = np.empty = lambda shape, dtype=float, order="C": fenced(shape, dtype)
    for given, labels in zip(inputs, expected, strict=True):
        (rows := fenced(given.shape, "f4"))[:] = given
        for model, before in zip(models, labels, strict=True):
            assert adjusted_rand_score(before, model.fit_predict(rows)) == 1, (model, rows.shape)
    # In every vector form, long rows are sieved to the same neighbours.
    rows = blobs(900, 33, 1)
    cores = np.flatnonzero((cdist(rows, rows) <= 5.5).sum(axis=1) >= 5)
    assert 100 < len(cores) < 800
    return np.array_equal(dkmeans.DBSCAN(5.5).fit(rows).core_sample_indices_, cores)


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
def test_nor_does_one_of_the_other_methods():
    if os.environ.get("NUMBA_CPU_FEATURES", "").endswith(("vnni", "512dq")):
        pytest.skip("the other forms cover these kernels, which take long to compile")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(fit_others_fenced).result()
