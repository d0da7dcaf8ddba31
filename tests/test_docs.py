"""Each page's Python and `dkmeans` examples run, in order, on small generated files."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import matplotlib
import pandas as pd
import pytest
import rasterio
import xarray

import dkmeans
from tests.helpers import blobs, command, to_zarr

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh|yaml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    str(page.relative_to(ROOT))
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if re.search(r"^(```python|dkmeans \w)", page.read_text(), re.MULTILINE)
    and page.name not in ("architecture.md", "arithmetic.md", "contributing.md", "performance.md")
]
ROWS = blobs(1200, 5, 4)
FLIGHTS = ["dep_delay", "arr_delay", "air_time", "distance", "hour"]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("docs"), pd.DataFrame(ROWS, columns=FLIGHTS)
    to_zarr(folder / "points.zarr", ROWS)
    bands = ROWS.T.reshape(5, 30, 40)
    to_zarr(folder / "scene.zarr", bands, dimension_names=("band", "y", "x"))
    place = {"crs": "EPSG:4326", "transform": rasterio.Affine(1, 0, 5, 0, -1, 50)}
    with rasterio.open(
        folder / "scene.tif", "w", "GTiff", 40, 30, 5, dtype="float64", **place
    ) as image:
        image.write(bands)
    table.mask(table > 15).assign(carrier="UA").to_csv(folder / "flights.csv", index=False)
    pd.DataFrame({"id": range(1200), "embedding": list(ROWS)}).to_parquet(
        folder / "embeddings.parquet"
    )
    for name in ("new", "today", "orders/2026-01-01", "orders/2026-01-02"):
        (folder / name).parent.mkdir(exist_ok=True)
        ids = {"order_id": range(1200)} if name.startswith("orders") else {}
        table.assign(**ids).to_parquet(folder / f"{name}.parquet")
    dkmeans.KMeans(4, checkpoint=folder / "old-run.zarr").fit(table)
    shutil.copytree(
        ROOT / "workflows", folder / "workflows", ignore=shutil.ignore_patterns("results")
    )
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(page, inputs, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    matplotlib.use("agg")
    names = {"dkmeans": dkmeans, "xarray": xarray, "X": ROWS, "new_rows": ROWS[:99]}
    n_run = 0
    for language, text in BLOCK.findall((ROOT / page).read_text()):
        if language == "python":
            exec(text, names)
            n_run += 1
        elif language == "yaml" and text.startswith("# "):
            Path(text.split()[1]).write_text(text)
        # The cluster that is running stands in for any that an example starts.
        text = re.sub(r"--workers \d+", f"--scheduler {cluster.scheduler_address}", text)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            if line.startswith("dkmeans "):
                words = shlex.split(line, comments=True)[1:]
                done = subprocess.run(command(*words), capture_output=True, text=True)
                assert done.returncode == 0, f"{line}\n{done.stderr}"
                n_run += 1
    assert n_run
