"""Figures show the numbers that they are given."""

import inspect
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.text import Text

import backpass as bp
from backpass import figures
from backpass.figures import fonts, style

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


def colours_under_the_points(figure):
    """For each class's dots, the class whose colour is painted under each of them."""
    axes = figure.axes[0]
    pixels, (left, right, bottom, top) = axes.images[0].get_array(), axes.images[0].get_extent()
    inks = 255 - 255 * to_rgba_array(style.COLOURS)[:, :3]
    found = {}
    for dots in axes.collections:
        share = (np.array(dots.get_offsets()) - (left, bottom)) / (right - left, top - bottom)
        column, row = (share * len(pixels)).astype(int).T
        likeness = (255.0 - pixels.data[row, column, :3]) @ inks.T / np.linalg.norm(inks, axis=1)
        found[style.COLOURS.index(to_hex(dots.get_facecolor()[0]))] = likeness.argmax(1).tolist()
    return found


@pytest.mark.parametrize("hidden", [[2], [4, 3]])
@pytest.mark.parametrize(
    ("output", "low", "high"), [("logistic", 0, 1), ("identity", 0, 1), ("tanh", 0.1, 0.9)]
)
def test_a_solved_xor_of_any_coding_is_painted_right(output, low, high, hidden):
    targets = np.where(T > 0, high, low)[:, None]
    starts = (bp.Network.random([2, *hidden, 1], output=output, seed=seed) for seed in range(20))
    runs = (bp.train(start, X, targets, bp.LBFGS()) for start in starts)
    network = next(run.network for run in runs if run.converged)
    for figure in (
        figures.decision_regions(network.predict, X, targets, "ab", "pn"),
        figures.hidden_space(network, X, targets, "pn"),
    ):
        assert colours_under_the_points(figure) == {0: [0, 0], 1: [1, 1]}


CLASSES, LETTERS = np.array([0, 1, 2, 2]), np.array([*"abc"])


def scores(x):
    return np.column_stack([-x[:, 0] - x[:, 1], -x[:, 0] + x[:, 1], 3 * x[:, 0]])


@pytest.mark.parametrize(
    ("predict", "targets"),
    [
        (scores, CLASSES),
        (scores, CLASSES[:, None] + 1),
        (scores, np.eye(3)[CLASSES]),
        (scores, 2 * np.eye(3)[CLASSES] - 1),
        (scores, LETTERS[CLASSES]),
        (lambda x: scores(x).argmax(1), CLASSES.tolist()),
        (lambda x: LETTERS[scores(x).argmax(1)], LETTERS[CLASSES]),
    ],
)
def test_three_classes_of_any_coding_are_painted_right(predict, targets):
    figure = figures.decision_regions(predict, X, targets, "xy", "abc")
    assert colours_under_the_points(figure) == {0: [0], 1: [1], 2: [2, 2]}


@pytest.mark.parametrize("hidden", [2, 5])
def test_the_hidden_space_of_three_classes(hidden):
    start = bp.Network.random([2, 4, hidden, 3], ["tanh", "identity"], "softmax", seed=0)
    network = bp.train(start, X, np.eye(3)[CLASSES], loss="cross_entropy").network
    figure = figures.hidden_space(network, X, CLASSES, "abc")
    assert colours_under_the_points(figure) == {0: [0], 1: [1], 2: [2, 2]}


@pytest.mark.parametrize(
    ("predict", "targets", "classes", "cause"),
    [
        (scores, CLASSES, "ab", "3 columns, but 2 classes"),
        (scores, CLASSES[:3], "abc", "a row for each"),
        (scores, [0, 1, 5, 9], "abc", "4 values"),
        (scores, [*"abcd"], "abc", "'d' is not among"),
        (lambda x: x[:, 0], CLASSES, "ab", "3 values"),
        (lambda x: x[:, 0], [0, 1, np.nan, 1], "ab", "finite"),
    ],
)
def test_regions_refuse_what_they_would_paint_wrongly(predict, targets, classes, cause):
    with pytest.raises(bp.InputError, match=cause):
        figures.decision_regions(predict, X, targets, "xy", classes)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.text("aW 1長\n", max_size=4), min_size=1, max_size=6),
    st.text("aW 長", max_size=60),
    st.integers(16, 44),
    st.integers(1, 3),
)
def test_labels_fit_and_stay_distinct(middles, shared, room, lines):
    names = [f"{shared}{middle}{shared}" for middle in middles]
    labels = style.fitted(names, room, lines)
    assert len({*labels}) == len({*names})
    assert all(fonts.width(label) <= room and label.count("\n") < lines for label in labels)


def named_figures(run, names):
    return [
        figures.decision_regions(scores, X, CLASSES, names, names),
        figures.network_diagram(bp.Network.random([3, 4, 3], seed=0), names, names),
        figures.learning_curves(dict.fromkeys(names, run), 0.001),
        figures.confusion(np.eye(3), names),
    ]


LONG = [f"{'Measurement ' * 5}of the {side} side (mm)" for side in ("left", "right", "upper")]
JAPANESE = [
    f"がく片の{side}を乾燥後に研究室で測定した値の平均（センチメートル）" for side in "長幅厚"
]


@pytest.mark.filterwarnings("ignore:Glyph")  # this machine may have no Japanese font
@pytest.mark.parametrize("names", [LONG, JAPANESE], ids=["long", "japanese"])
def test_long_names_stay_inside_the_figure_and_leave_it_room(run, names):
    for figure in named_figures(run, names):
        figure.draw_without_rendering()
        drawn, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.01
        assert sum(np.prod(axes.get_position().size) for axes in figure.axes) > 0.2


@pytest.mark.parametrize("sizes", [[2, 5, 2], [2, 3, 3, 3, 2]])
def test_no_weight_hides_a_bias(sizes):
    figure = figures.network_diagram(bp.Network.random(sizes, seed=0), LONG[:2], LONG[:2])
    figure.draw_without_rendering()
    boxes = [(t.get_text().startswith("bias"), t.get_window_extent()) for t in figure.axes[0].texts]
    assert not any(a.overlaps(b) for bias, a in boxes for other, b in boxes if bias and not other)


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each box that it draws
def test_a_letter_that_the_default_font_lacks_comes_from_another():
    figure = figures.network_diagram(bp.Network.random([1, 1], seed=0), ["ⓐ"], ["z"])
    figure.savefig(io.BytesIO())  # the font is one of those that come with Matplotlib
    assert len(figure.axes[0].texts[-2].get_fontfamily()) == 2


@pytest.mark.filterwarnings("error")
def test_with_no_font_a_png_has_no_boxes_and_an_svg_keeps_the_text(run, monkeypatch):
    monkeypatch.setattr(fonts, "_families_for", lambda letters: ([], letters))
    for figure in named_figures(run, ["長さ (cm)", "幅", "重さ"])[::3]:
        assert figures.render(figure, "png")
        assert ">長さ (cm)</text>" in figures.render(figure, "svg").decode()
        texts = {t.get_text() for t in fonts.with_stand_ins(figure, {*"長さ幅重"}).findobj(Text)}
        assert {"[name 1] (cm)", "[name 2]", "[name 3]"} <= texts
