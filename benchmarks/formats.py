"""A pass over each format, against its own library's bare read; and sparse rows."""

import functools
import importlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import sets
from benchmarks.measure import best_time, excess, figure, header, isolated, row, times

FOLDER = sets.FOLDER / "formats"


def _patches():
    return next(sets.noisy_patches(1))


def _write(name, path):
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    if name == "lists.parquet":
        rows = sets.load("tokens384")
        pq.write_table(
            pa.table({"v": pa.FixedSizeListArray.from_arrays(rows.ravel(), 384)}), path, 2**15
        )
    elif name.endswith((".parquet", ".csv")):
        rows = _patches() if name == "columns.parquet" else np.tile(sets.load("flights"), (5, 1))
        table = pa.table({f"c{j}": column for j, column in enumerate(rows.T.copy())})
        pyarrow.csv.write_csv(table, path) if name.endswith(".csv") else pq.write_table(
            table, path, 2**17
        )
    elif name == "image.zarr":
        import zarr

        zarr.create_array(path, data=_patches().T.reshape(8, -1, 2020).copy(), chunks=(1, 512, 512))
    elif name == "rows.h5":
        import h5py

        with h5py.File(path, "w") as file:
            file.create_dataset("rows", data=_patches(), chunks=(2**13, 64), compression="lzf")
    elif name == "image.nc":
        import xarray

        image = xarray.DataArray(_patches().T.reshape(8, -1, 2020), dims=("band", "y", "x"))
        image.to_dataset(name="v").to_netcdf(
            path, encoding={"v": {"zlib": True, "complevel": 1, "chunksizes": (1, 512, 512)}}
        )
    else:
        np.save(path, _patches())


def _on_threads(read, items):
    with ThreadPoolExecutor() as pool:
        return [len(result) for result in pool.map(read, items)]


def _bare_reads(path):
    if path.suffix == ".parquet":
        import pyarrow.parquet as pq

        def group(number):
            return pq.ParquetFile(path).read_row_group(number, use_threads=False)

        return [
            lambda: pq.read_table(path),
            lambda: _on_threads(group, range(pq.read_metadata(path).num_row_groups)),
        ]
    if path.suffix == ".csv":
        import pyarrow.csv

        return [lambda: pyarrow.csv.read_csv(path)]
    if path.suffix == ".zarr":
        import zarr

        array = zarr.open_array(path, mode="r")
        return [lambda: array[:], lambda: _on_threads(array.__getitem__, range(8))]
    if path.suffix == ".h5":
        import h5py

        return [lambda: h5py.File(path)["rows"][:]]
    if path.suffix == ".nc":
        import xarray

        return [lambda: xarray.load_dataset(path)]
    return [lambda: np.load(path)]


def _bare(path):
    return min(best_time(read, least=3)[0] for read in _bare_reads(path))


def _one_pass(path):
    from dkmeans.algorithms.nearest import Assigning
    from dkmeans.algorithms.tally import Tally
    from dkmeans.engine import Budget, Site
    from dkmeans.fitting.apply import open_for, single_pass_engine
    from dkmeans.fitting.fit import fit_job
    from dkmeans.fitting.job import Job
    from dkmeans.fitting.settings import KMeansSettings

    settings = KMeansSettings(n_clusters=4, feature_dim=0 if "image" in path.name else None)
    with Job(path, None, settings) as job:
        model, prepared = fit_job(job, settings).model, job.prepare(settings)
        rows = prepared.engine.take(np.arange(prepared.engine.n_rows))[0]
    stage = Assigning(model.nearest, Tally(prepared.ledger, model.nearest.centers))

    def one_pass(data, settings):
        with Site(Budget(), None) as site:
            single_pass_engine(
                site, model, *site.settle(open_for(model, data, settings), None)
            ).fold(stage)

    both = (path, settings), (rows, KMeansSettings())
    return [best_time(functools.partial(one_pass, *given), least=3)[0] for given in both]


CASES = {
    "columns.parquet": "Parquet, 1,020,100 x 64 columns",
    "narrow.parquet": "Parquet, 1,636,730 x 10 columns",
    "lists.parquet": "Parquet, 250,037 lists of 384",
    "narrow.csv": "CSV, 1,636,730 x 10",
    "image.zarr": "zarr, 8 x 4,040 x 2,020",
    "image.nc": "NetCDF, the same",
    "rows.h5": "HDF5, 1,020,100 x 64",
    "rows.npy": ".npy, the same",
}


def table():
    yield header("Input", "A pass", "Bare read", "Pass / read", "A pass in memory")
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, title in CASES.items():
        if not (path := FOLDER / name).exists():
            isolated(_write, name, path)
        (ours, held), bare = isolated(_one_pass, path), isolated(_bare, path)
        yield row(title, figure(ours), figure(bare), f"{ours / bare:.2f}", figure(held))


def _documents(n_rows=200_000, n_terms=50_000, n_topics=40):
    import scipy.sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    ranks = (n_terms ** rng.random((n_rows, 100))).astype(int) - 1  # Zipf's law.
    topics = np.array([rng.permutation(n_terms) for _ in range(n_topics)])
    own = topics[rng.integers(n_topics, size=(n_rows, 1)), ranks]
    terms = np.where(rng.random(ranks.shape) < 0.3, own, ranks).astype(np.int32)
    places = np.arange(n_rows, dtype=np.int32).repeat(100), terms.ravel()
    counts = scipy.sparse.csr_array((np.ones(terms.size), places), (n_rows, n_terms))
    return TfidfTransformer().fit_transform(counts)


def _sparse_fit(module, k, is_default):
    rows, kind = _documents(), importlib.import_module(module).KMeans
    start = {"init": rows[:k].toarray(), "n_init": 1, "max_iter": 10, "tol": 0}
    make = functools.partial(kind, k, **{"random_state": 0} if is_default else start)
    kind(2, max_iter=2).fit(rows[:2000])
    seconds, model = best_time(lambda: make().fit(rows))
    return seconds if is_default else seconds * 10 / model.n_iter_, model.inertia_


def sparse():
    yield header("Job", "k", "dkmeans", "scikit-learn", "Ratio", "Inertia")
    for is_default, job in ((False, "Ten iterations from one start"), (True, "A default fit")):
        for k in (8, 50):
            ours, theirs = (
                isolated(_sparse_fit, m, k, is_default) for m in ("dkmeans", "sklearn.cluster")
            )
            yield row(
                job,
                k,
                figure(ours[0]),
                figure(theirs[0]),
                times(theirs[0] / ours[0]),
                excess(ours[1], theirs[1]),
            )
