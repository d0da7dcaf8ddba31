import os
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from dkmeans import KMeans, StoreError, choose_k, gap_statistic
from dkmeans.report import write_report
from tests.helpers import blobs

NAMES = ["<script>x=1</script>", "$x_$"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on the PATH")
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


def two_columns(run):
    choose_k(pd.DataFrame(blobs(600, 2, 4), columns=NAMES), checkpoint=run, random_state=0)
    return np.resize(NAMES, 600), 10


def many_columns(run):
    KMeans(10, checkpoint=run, random_state=0).fit(blobs(600, 784, 10))
    return None, 4


def many_clusters(run):
    KMeans(1000, checkpoint=run, init="random", random_state=0).fit(blobs(9000, 3, 10))
    return np.arange(9000) % 30, 5


def one_column_and_one_cluster(run):
    KMeans(1, checkpoint=run).fit(np.ones((9, 1)))
    return None, 4


def sweep_alone(run):
    gap_statistic(blobs(99, 1, 2), 3, n_refs=2, checkpoint=run, random_state=0)
    return None, 5


@pytest.mark.parametrize(
    "make", [two_columns, many_columns, many_clusters, one_column_and_one_cluster, sweep_alone]
)
def test_a_report_fits_any_screen_and_fetches_nothing(browser, tmp_path, make):
    truth, n_figures = make(tmp_path / "run.zarr")
    report = tmp_path / "report.html"
    write_report(tmp_path / "run.zarr", report, truth)
    for width in (1280, 360):
        page, fetched, problems = browser.new_page(viewport={"width": width, "height": 800}), [], []
        page.on("request", lambda request, fetched=fetched: fetched.append(request.url))
        page.on("console", lambda message, problems=problems: problems.append(message.text))
        page.goto(report.as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") == width
        widths = [svg.bounding_box()["width"] for svg in page.locator("figure > svg").all()]
        assert len(widths) == n_figures
        assert min(widths) > 300
        assert (fetched, problems, page.locator("script").count()) == ([report.as_uri()], [], 0)
        for name in NAMES * (make is two_columns):
            for place in ("th", "svg text"):
                assert name in page.locator(place).all_text_contents()
        page.close()


def test_only_a_report_is_replaced_unasked(tmp_path):
    run, page = tmp_path / "run.zarr", tmp_path / "page.html"
    KMeans(2, checkpoint=run).fit(blobs(50, 2, 2))
    page.write_text("mine")
    with pytest.raises(StoreError, match="not a dkmeans report"):
        write_report(run, page)
    assert page.read_text() == "mine"
    write_report(run, page, overwrite=True)
    first = page.read_bytes()
    write_report(run, page)
    assert page.read_bytes() == first
