"""Run benchmarks, and write their tables into docs/performance.md."""

import argparse
import importlib
import itertools
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SUITES = {
    "lloyd": "lloyd.main_cases",
    "lloyd-other": "lloyd.other_cases",
    "default": "default_fit.kmeans",
    "quality": "quality.table",
    "streaming": "streaming.table",
    "cluster": "cluster.table",
    "minibatch": "default_fit.minibatch",
    "predict": "default_fit.predict",
    "transform": "default_fit.transform",
    "choosing": "choosing.table",
    "formats": "formats.table",
    "sparse": "formats.sparse",
    "checkpoints": "scale.checkpoints",
    "billion": "scale.billion",
    "traffic": "scale.traffic",
    "kmedians": "family.kmedians",
    "kmedoids": "family.kmedoids",
    "mixture": "family.mixture",
    "dbscan": "family.dbscan",
    "spectral": "family.spectral",
    "agglomerative": "family.agglomerative",
    "shapes": "wide.shapes",
    "calls": "wide.calls",
    "sources": "wide.sources",
    "commands": "wide.commands",
    "growth": "wide.growth",
    "threads": "threads.table",
    "small": "small.table",
}
PACKAGES = "numba zarr dask faiss-cpu scikit-learn-intelex dask-ml pyspark"
PACKAGES += " dbscan kmedoids"


def machine():
    from dkmeans.kernels import target

    return (
        f"*{os.cpu_count()} cores ({target.CPU_NAME}, the {target.FORM} kernels), Python"
        f" {platform.python_version()}, scikit-learn {version('scikit-learn')}.*\n"
    )


def packages():
    found = []
    for name in PACKAGES.split():
        try:
            found.append(f"{name} {version(name)}")
        except PackageNotFoundError:
            continue
    yield ", ".join(found) + "."


def write(name, lines):
    """Replace what stands between a table's two markers."""
    kept = []
    for line in lines:
        print(line, flush=True)
        kept.append(line)
    opening, closing = f"<!-- {name} -->\n", f"<!-- end of {name} -->"
    pattern = re.compile(f"{opening}.*?{closing}", re.DOTALL)
    PAGE.write_text(
        pattern.sub(lambda _: opening + "\n".join(kept) + "\n" + closing, PAGE.read_text())
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "suites", nargs="*", metavar="suite", help=f"of {', '.join(SUITES)}; all by default"
    )
    names = parser.parse_args().suites or list(SUITES)
    if unknown := set(names) - set(SUITES):
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    # The peers get their BLAS's best kernels, and every core.
    for name in (
        "OPENBLAS_CORETYPE",
        "OPENBLAS_L2_SIZE",
        "OPENBLAS_NUM_THREADS",
        "OMP_NUM_THREADS",
    ):
        os.environ.pop(name, None)
    write("packages", packages())
    for name in names:
        module, function = SUITES[name].split(".")
        table = getattr(importlib.import_module(f"benchmarks.{module}"), function)
        write(name, itertools.chain([machine()], table()))


if __name__ == "__main__":
    main()
