import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.path import Path

from dkmeans import KMeans, SettingsError, choose_k, plots
from tests.helpers import blobs


def drawn(plot, *subjects):
    ax = plot(*subjects, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize("k", [1, 2, 7])
def test_cells_are_the_true_ones_in_the_units_of_the_input(k):
    rows = np.random.default_rng(0).random((400, 2)) * [1000, 1]
    model = KMeans(k, scale="standard", random_state=0).fit(rows)
    cells = drawn(plots.clusters, model, rows).collections[0].get_paths()
    inside = [Path(cell.vertices).contains_points(rows) for cell in cells]
    np.testing.assert_array_equal(inside, model.labels_ == np.arange(k)[:, None])


def test_a_projection_says_that_it_is_one():
    rows = blobs(200, 5, 3)
    model = KMeans(3, random_state=0).fit(rows)
    assert "projection of 5 columns" in drawn(plots.clusters, model, rows).get_title()
    with pytest.raises(SettingsError, match="Pass the rows"):
        drawn(plots.clusters, model)


def test_plots_show_the_figures_of_the_result():
    rows = pd.DataFrame(blobs(300, 2, 3), columns=[r"$\bad_$", "y"])
    choice = choose_k(rows, 5, random_state=0)
    for plot, name in (
        (plots.gap, "gap"),
        (plots.elbow, "within_ss"),
        (plots.silhouette, "silhouette"),
        (plots.calinski_harabasz, "calinski_harabasz"),
    ):
        chosen, curve, *_ = drawn(plot, choice).lines
        assert chosen.get_xdata()[0] == 3
        np.testing.assert_array_equal(curve.get_ydata()[1:], choice.table[name][1:])
    bars = drawn(plots.sizes, choice).patches
    assert [bar.get_height() for bar in bars] == choice.model.cluster_sizes_.tolist()
    written = [float(text.get_text()) for text in drawn(plots.profiles, choice, rows).texts]
    np.testing.assert_allclose(written, choice.model.cluster_centers_.ravel(), rtol=0.005)
    assert drawn(plots.convergence, choice).lines[0].get_ydata()[-1] == pytest.approx(
        choice.model.inertia_
    )
