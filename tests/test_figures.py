"""Figures show the numbers that they are given."""

import inspect
import re

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

import backpass as bp
from backpass import figures
from backpass.figures import style

X = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
T = np.array([-1.0, 1, 1, -1])
BAD_TEX = r"_cost $\frac$ <b>"


@pytest.fixture(scope="module")
def run():
    return bp.train(bp.Network.random([2, 2, 1], seed=0), X, T)


def boundary_of(figure):
    points = figure.axes[0].lines[0].get_xydata()
    return points[~np.isnan(points[:, 0])]


def test_the_boundary_is_where_the_output_is_zero(run):
    figure = figures.decision_regions(run.network.predict, X, T, "ab", "pn")
    boundary = boundary_of(figure)
    assert len(boundary) > 100
    assert np.abs(run.network.predict(boundary)).max() < 0.01


def test_other_inputs_are_held_at_their_means():
    points = np.column_stack([X, [0, 0, 0, 2]])
    figure = figures.decision_regions(lambda x: x[:, 0] - x[:, 2], points, T, "abc", "pn")
    boundary = boundary_of(figure)
    assert len(boundary) > 100
    np.testing.assert_allclose(boundary[:, 0], 0.5)


@pytest.mark.parametrize("hidden", [1, 2, 5])
def test_the_hidden_space_puts_each_pattern_on_its_outputs_side(hidden):
    network = bp.train(bp.Network.random([2, hidden, 1], seed=0), X, T).network
    axes = figures.hidden_space(network, X, T, "pn").axes[0]
    pixels, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    assert len(axes.collections) == 2
    for dots in axes.collections:
        rows = T > 0 if to_hex(dots.get_facecolor()[0]) == style.BLUE else T < 0
        share = (np.array(dots.get_offsets()) - (left, bottom)) / (right - left, top - bottom)
        column, row = (share * len(pixels)).astype(int).T
        red, _, blue, _ = pixels[row, column].T
        assert (blue > red).tolist() == (network.predict(X[rows])[:, 0] > 0).tolist()


def test_a_long_curve_is_thinned_but_keeps_its_ends_and_extremes(run):
    left, right = figures.learning_curves({"run": run}, theta=0.001).axes
    epochs, norms = right.lines[0].get_data()
    assert len(epochs) <= 1000 < run.epochs
    assert (epochs[0], epochs[-1]) == (1, run.epochs)
    assert norms.tolist() == run.gradient_norms[epochs - 1].tolist()
    assert norms.max() == run.gradient_norms.max()
    assert left.lines[0].get_ydata()[0] == run.losses[0]
    assert right.lines[1].get_ydata()[0] == 0.001


def test_the_diagram_shows_every_weight():
    network = bp.Network([([[1, 2], [3, -4]], [5, 6]), ([[7, 8]], [9])])
    texts = {text.get_text() for text in figures.network_diagram(network, "ab", "z").findobj(Text)}
    assert {"1", "2", "3", "−4", "bias\n5", "bias\n6", "7", "8", "bias\n9"} <= texts


def test_the_histogram_counts_every_value():
    axes = figures.histogram({"a": [1, 1, 500], "b": [500, 1000]}, "x", "y").axes[0]
    bars = [patch.get_data() for patch in axes.patches]
    assert [(bar.values - bar.baseline).sum() for bar in bars] == [3, 2]


def test_labels_stay_text(run):
    names = [BAD_TEX, BAD_TEX]
    for figure in (
        figures.learning_curves({BAD_TEX: run}),
        figures.histogram({BAD_TEX: [1]}, *names),
        figures.decision_regions(run.network.predict, X, T, names, names),
        figures.network_diagram(run.network, names, [BAD_TEX]),
    ):
        assert b"<b>" not in figures.render(figure, "svg")
        assert BAD_TEX in [text.get_text() for text in figure.findobj(Text)]


@pytest.mark.parametrize("name", sorted({*figures.__all__} - {"HALF", "Figure"}))
def test_help_explains_every_parameter(name):
    function = getattr(figures, name)
    documented = ", ".join(re.findall(r"^(\w[\w, ]*) : ", inspect.getdoc(function), re.MULTILINE))
    assert documented == ", ".join(inspect.signature(function).parameters)
    assert "Returns\n-------" in inspect.getdoc(function)


def test_a_figure_is_the_same_file_each_time(run):
    first, second = (figures.render(figures.learning_curves({"": run}), "svg") for _ in range(2))
    assert first == second
