"""One seed gives one result, wherever and however the work is split."""

import tempfile

import dask
import dask.array as da
import numpy as np
import pytest
import threadpoolctl
from hypothesis import given, settings
from hypothesis import strategies as st

from dkmeans import KMeans
from dkmeans.fitting.settings import START_NAMES
from tests.helpers import IS_SOAK, assert_same_fit, blobs, small_blocks, to_zarr


@settings(max_examples=40)
@given(
    n_columns=st.sampled_from([1, 3, 16]),
    chunk_rows=st.integers(150, 2500),
    kept_bytes=st.sampled_from([0, 2**15, 2**18, 2**30]),
    threads=st.sampled_from([1, 2, 8]),
    form=st.sampled_from(["numpy", "zarr", "dask"]),
    is_weighted=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "init": st.sampled_from(START_NAMES),
            "n_init": st.sampled_from([1, 3]),
            "scale": st.sampled_from([None, "standard"]),
            "algorithm": st.sampled_from(["auto", "elkan", "hamerly", "hartigan"]),
            "ties": st.sampled_from(["lowest", "keep"]),
        }
    ),
)
def test_any_chunking_budget_and_thread_count(
    n_columns, chunk_rows, kept_bytes, threads, form, is_weighted, options
):
    rows = blobs(2000, n_columns, 5, spread=2) + 1e4
    weights = np.random.default_rng(0).random(2000) if is_weighted else None
    model = KMeans(11, max_iter=6, random_state=3, **options)
    expected = KMeans(
        **model.get_params()
        | {"n_threads": 1, "algorithm": "hartigan" if model.algorithm == "hartigan" else "lloyd"}
    ).fit(rows, sample_weight=weights)
    with tempfile.TemporaryDirectory() as folder, small_blocks(kept_bytes=kept_bytes):
        data = {
            "numpy": lambda: rows,
            "zarr": lambda: to_zarr(f"{folder}/x.zarr", rows, (chunk_rows, n_columns)),
            "dask": lambda: da.from_array(rows, (chunk_rows, 7)),
        }[form]()
        assert_same_fit(
            model.set_params(n_threads=threads).fit(data, sample_weight=weights), expected
        )


@pytest.mark.parametrize("threads", [2, 8])
def test_ties_on_any_number_of_threads(threads):
    rows = np.random.default_rng(0).integers(0, 5, (20_000, 3)).astype(float)
    expected = KMeans(12, random_state=0, n_threads=1).fit(rows)
    with small_blocks(kept_bytes=2**30), dask.config.set(num_workers=threads):
        assert_same_fit(KMeans(12, random_state=0).fit(rows), expected)


@pytest.fixture(scope="module")
def large():
    rows = blobs(400_000, 32, 20, spread=0.7).astype(np.float32)
    return rows, KMeans(12, random_state=0).fit(rows)


@pytest.mark.parametrize("form", ["zarr", "columns", "npy", "dask", "fortran"])
@pytest.mark.parametrize("limit", ["90MB", "160MB", "2GB"])
def test_real_budgets_on_input_larger_than_the_sample(large, form, limit, tmp_path):
    rows, expected = large
    np.save(tmp_path / "x.npy", rows)
    data = {
        "zarr": lambda: to_zarr(tmp_path / "x.zarr", rows, (9001, 32)),
        "columns": lambda: to_zarr(tmp_path / "x.zarr", rows, (400_000, 1)),
        "npy": lambda: tmp_path / "x.npy",
        "dask": lambda: da.from_array(rows, (9001, 32)),
        "fortran": lambda: np.asfortranarray(rows),
    }[form]()
    model = KMeans(12, random_state=0, memory_limit=limit).fit(data)
    assert_same_fit(model, expected)
    assert (model.n_passes_ == 1) == (limit == "2GB")


def test_restarts_share_their_reads(tmp_path):
    path = to_zarr(tmp_path / "x.zarr", blobs(3000, 2, 3, spread=1), (500, 2))
    with small_blocks():
        model = KMeans(9, init="random", n_init=6, max_iter=4, random_state=0).fit(path)
    assert len(model.start_inertias_) == 6
    assert model.n_passes_ == 1 + 4 + 1


def test_tasks_get_one_blas_thread():
    def blas_threads():
        return {
            pool["num_threads"]
            for pool in threadpoolctl.threadpool_info()
            if pool["user_api"] == "blas"
        }

    seen = set()

    def note(block):
        seen.update(blas_threads() if len(block) > 1 else ())
        return block

    with threadpoolctl.threadpool_limits(2):
        before = blas_threads()
        KMeans(3, n_threads=4).fit(da.from_array(blobs(1000, 4, 3), (100, 4)).map_blocks(note))
        assert seen == ({1} if before else set())
        assert blas_threads() == before


@pytest.mark.slow
def test_more_rows_than_32_bits_count():
    rows = da.concatenate(
        [da.zeros((2**31, 1), dtype="i1", chunks=(2**24, 1)), da.full((10, 1), 100, dtype="i1")]
    )
    init = "auto" if IS_SOAK else [[0], [100]]
    model = KMeans(2, init=init, memory_limit="1GB", random_state=0).fit(rows)
    assert dict(zip(model.cluster_centers_.ravel(), model.cluster_sizes_, strict=True)) == {
        0: 2**31,
        100: 10,
    }
