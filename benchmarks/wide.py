"""Every part of the product, through each interface, on small and large input of new shapes."""

import multiprocessing
import re
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import sklearn.cluster
import sklearn.metrics
import sklearn.mixture

import dkmeans
import dkmeans.estimators
from benchmarks.measure import best_time, excess, figure, header, inertia, isolated, row
from benchmarks.wide_inputs import FORMATS, LARGE, SHAPES, SMALL, K, grouped, stored
from dkmeans import metrics

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["benchmarks.wide"])
theirs = sklearn.cluster


def _fit(kind, *arguments, **options):
    options |= {"random_state": 0} if "random_state" in kind().get_params() else {}
    return lambda rows, labels: kind(*arguments, **options).fit(rows)


def _applied(kind, name):
    model = []

    def call(rows, labels):
        model[:] = model or [kind(K, random_state=0).fit(grouped(SMALL))]
        result = getattr(model[0], name)(rows)
        return result.max().compute() if hasattr(result, "dask") else result

    return call


def _fasterpam(rows, labels):
    from kmedoids import fasterpam

    return fasterpam(sklearn.metrics.pairwise_distances(rows), K)


def _gap_by_a_loop(rows, labels):
    rng, low, high = np.random.default_rng(0), rows.min(axis=0), rows.max(axis=0)
    for data in (rows, *(rng.uniform(low, high, rows.shape) for _ in range(5))):
        for k in range(1, 7):
            theirs.KMeans(k, random_state=0).fit(data)


def _of_labels(score):
    return lambda rows, labels: score(labels, labels // 2)


# Ours, and the peer. One that is quadratic is given only the small input.
CALLS = {
    "KMeans": (_fit(dkmeans.KMeans, K), _fit(theirs.KMeans, K)),
    "MiniBatchKMeans": (_fit(dkmeans.MiniBatchKMeans, K), _fit(theirs.MiniBatchKMeans, K)),
    "KMedians": (_fit(dkmeans.KMedians, K), None),
    "KMedoids": (_fit(dkmeans.KMedoids, K), _fasterpam),
    "GaussianMixture": (_fit(dkmeans.GaussianMixture, K), _fit(sklearn.mixture.GaussianMixture, K)),
    "DBSCAN": (_fit(dkmeans.DBSCAN, 0.4), _fit(theirs.DBSCAN, 0.4)),
    "SpectralClustering": (
        _fit(dkmeans.SpectralClustering, K),
        _fit(theirs.SpectralClustering, K, affinity="nearest_neighbors"),
    ),
    "AgglomerativeClustering": (
        _fit(dkmeans.AgglomerativeClustering, K),
        _fit(theirs.AgglomerativeClustering, K),
    ),
    **{
        name: (_applied(dkmeans.KMeans, name), _applied(theirs.KMeans, name))
        for name in ("predict", "transform", "score")
    },
    "gap_statistic": (
        lambda rows, labels: dkmeans.gap_statistic(rows, 6, n_refs=5),
        _gap_by_a_loop,
    ),
    **{
        name: (getattr(metrics, name), getattr(sklearn.metrics, name))
        for name in ("silhouette_score", "calinski_harabasz_score", "davies_bouldin_score")
    },
    "adjusted_rand_score": (
        _of_labels(metrics.adjusted_rand_score),
        _of_labels(sklearn.metrics.adjusted_rand_score),
    ),
    "contingency_matrix": (
        _of_labels(metrics.contingency_matrix),
        _of_labels(sklearn.metrics.cluster.contingency_matrix),
    ),
}
QUADRATIC = (
    "KMedoids",
    "DBSCAN",
    "SpectralClustering",
    "AgglomerativeClustering",
    "silhouette_score",
)


def _answer(pipe, make, arguments):
    warnings.simplefilter("ignore")
    job, judge = make(*arguments)
    pipe.send(None)
    seconds, result = best_time(job, runs=9, seconds=0.5)
    pipe.send(seconds)
    pipe.send(judge and judge(result))


def timed(make, *arguments, patience=None):
    """In a process of its own. `make` warms up, and gives the job and what judges its result."""
    ours, its = PROCESSES.Pipe()
    process = PROCESSES.Process(target=_answer, args=(its, make, arguments))
    process.start()
    its.close()
    try:
        ours.recv()
        return (ours.recv(), ours.recv()) if ours.poll(patience) else (np.inf, None)
    finally:
        process.kill()
        process.join()


def patience_for(ours):
    """The seconds that a peer gets."""
    return max(12, round(2 * ours))


def beside(ours, peer):
    """Both times and their ratio, in bold where we trail by over 3 ms."""
    if peer is None:
        return figure(ours), "", ""
    if peer == np.inf:
        return figure(ours), f"over {patience_for(ours)}", f"over {patience_for(ours) / ours:.1f}x"
    ratio = f"{peer / ours:.1f}x" if peer > ours else f"{peer / ours:.2f}x"
    return figure(ours), figure(peer), f"**{ratio}**" if ours > peer + 0.003 else ratio


def _shape(is_ours, name, n_rows, n_init=1):
    k, _, make = SHAPES[name]
    rows, kind = make(n_rows), dkmeans.KMeans if is_ours else theirs.KMeans
    kind(2).fit(rows[:3000])
    model = kind(min(k, n_rows // 2), n_init=n_init, random_state=0)
    return lambda: model.fit(rows), lambda _: inertia(rows, model.cluster_centers_)


def shapes():
    yield header(
        "Shape", "Rows", "dkmeans", "scikit-learn", "Ratio", "Inertia", "Its ten starts", "Inertia"
    )
    for name, (_, large, _) in SHAPES.items():
        for n_rows in (SMALL, large):
            ours, cost = timed(_shape, True, name, n_rows)
            peer, its_cost = timed(_shape, False, name, n_rows, patience=patience_for(ours))
            ten, ten_cost = timed(_shape, False, name, n_rows, 10) if n_rows == SMALL else (None, 0)
            yield row(
                name,
                f"{n_rows:,}",
                *beside(ours, peer),
                excess(cost, its_cost) if its_cost else "",
                figure(ten),
                excess(cost, ten_cost) if ten else "",
            )


def _call(side, name, n_rows, data=None):
    rows, labels, call = data or grouped(n_rows), np.arange(n_rows) % K, CALLS[name][side]
    warm = min(n_rows, SMALL if side else 12_000)
    call(grouped(warm), labels[:warm])
    return lambda: call(rows, labels), None


def _on_workers(make, cases):
    from distributed import Client

    warnings.simplefilter("ignore")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with Client(n_workers=2, threads_per_worker=1, **options):
        seconds = {}
        for case in cases:  # The small one of each comes first, and loads the workers' kernels.
            seconds[case] = best_time(make(*case)[0], 3, 1, least=1 + (case[-1] == SMALL))[0]
        return seconds


def _call_on_zarr(name, n_rows):
    return _call(0, name, n_rows, stored("zarr", n_rows))


def calls():
    cases = [(name, n_rows) for name in CALLS for n_rows in (SMALL, LARGE)]
    of_rows = [case for case in cases if not case[0].startswith(("adjusted", "contingency"))]
    on_workers = isolated(_on_workers, _call_on_zarr, of_rows)
    yield header("Call", "Rows", "dkmeans", "Peer", "Ratio", "From zarr, on workers")
    for name, n_rows in cases:
        has_peer = CALLS[name][1] and (n_rows == SMALL or name not in QUADRATIC)
        ours = timed(_call, 0, name, n_rows)[0]
        peer = timed(_call, 1, name, n_rows, patience=patience_for(ours))[0] if has_peer else None
        yield row(
            f"`{name}`", f"{n_rows:,}", *beside(ours, peer), figure(on_workers.get((name, n_rows)))
        )


def _source(tool, form, n_rows):
    read = FORMATS[form][2]
    job = {
        "ours": lambda path: dkmeans.KMeans(K, random_state=0).fit(path),
        "peer": lambda path: theirs.KMeans(K, random_state=0).fit(read(path)),
        "read": read,
    }[tool]
    job(stored(form, SMALL))
    return lambda: job(stored(form, n_rows)), None


def _run(*arguments, folder):
    line = [sys.executable, *map(str, arguments)]
    seconds, _ = best_time(
        lambda: subprocess.run(line, cwd=folder, check=True, capture_output=True), 1
    )
    return seconds


def sources():
    cases = [("ours", form, n_rows) for form in FORMATS for n_rows in (SMALL, LARGE)]
    paths = [stored(*case[1:]) for case in cases]
    on_workers = isolated(_on_workers, _source, cases)
    yield header(
        "Source",
        "Rows",
        "dkmeans",
        "Read, then scikit-learn",
        "Ratio",
        "Bare read",
        "Command",
        "On workers",
    )
    for case, path in zip(cases, paths, strict=True):
        ours, peer, read = (timed(_source, tool, *case[1:])[0] for tool in ("ours", "peer", "read"))
        with tempfile.TemporaryDirectory() as folder:
            command = _run("-m", "dkmeans", "fit", path, "-k", K, "-o", "run.zarr", folder=folder)
        others = map(figure, (read, command, on_workers[case]))
        yield row(case[1], f"{case[2]:,}", *beside(ours, peer), *others)


_SCRIPT = """import sys, pickle, zarr, sklearn.cluster
x = zarr.open_array(sys.argv[1])[:]
"""
_LOADED = "m = pickle.load(open('model', 'rb')); import pandas as pd\n"
COMMANDS = {
    "fit": (
        f"fit X -k {K} -o run.zarr",
        f"m = sklearn.cluster.KMeans({K}, random_state=0).fit(x)\n"
        "pickle.dump(m, open('model', 'wb'))",
    ),
    "predict": (
        "predict run.zarr X -o labels.parquet",
        f"{_LOADED}pd.DataFrame({{'cluster': m.predict(x)}}).to_parquet('theirs.parquet')",
    ),
    "nearest": (
        "nearest run.zarr X -n 1 -o nearest.csv",
        f"{_LOADED}pd.Series(m.transform(x).argmin(axis=0)).to_csv('theirs.csv')",
    ),
    "centers": ("centers run.zarr -o centres.csv", None),
    "report": ("report run.zarr -o report.html", None),
    "inspect": ("inspect X", None),
    "choose-k": ("choose-k X --k-max 16 -o sweep.zarr", None),
    "k-distance": ("k-distance X", None),
    "run": ("run job.yaml", None),
}


def commands():
    yield header("Command", "Rows", "dkmeans", "A scikit-learn script", "Ratio")
    for n_rows, counts in ((SMALL, False), (SMALL, True), (LARGE, True)):  # The first compiles.
        path = stored("zarr", n_rows).absolute()
        with tempfile.TemporaryDirectory() as folder:
            job = f"input: {path}\nfit: {{n_clusters: {K}}}\n"
            job += "output: {run: job.zarr, labels: job.parquet}"
            Path(folder, "job.yaml").write_text(job)
            for name, (line, script) in COMMANDS.items():
                words = [path if word == "X" else word for word in line.split()]
                ours = _run("-m", "dkmeans", *words, folder=folder)
                peer = script and _run("-c", _SCRIPT + script, path, folder=folder)
                if counts:
                    yield row(f"`{name}`", f"{n_rows:,}", *beside(ours, peer))


_WITH_PEAK = """import atexit; from dkmeans.cli import main
atexit.register(lambda: open("status", "w").write(open("/proc/self/status").read()))
main()"""


def growth():
    yield header(
        "`--method`", "Seconds, 5 million rows", "50 million", "Peak MB, 5 million", "50 million"
    )
    paths = [stored("zarr", n_rows).absolute() for n_rows in (LARGE // 2, 5 * LARGE)]
    for method in (
        "kmeans",
        "minibatch",
        "kmedians",
        "kmedoids",
        "mixture",
        "spectral",
        "agglomerative",
    ):
        seconds, peaks = [], []
        for path in paths:
            line = [
                "fit",
                path,
                "--method",
                method,
                "-k",
                K,
                "-o",
                "run.zarr",
                "--memory-limit",
                "400MB",
            ]
            with tempfile.TemporaryDirectory() as folder:
                seconds.append(figure(_run("-c", _WITH_PEAK, *line, folder=folder)))
                peak = re.search(r"VmHWM:\s*(\d+)", Path(folder, "status").read_text())[1]
                peaks.append(round(int(peak) * 1024 / 1e6))
        yield row(method, *seconds, *peaks)
