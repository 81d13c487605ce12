"""What notebooks show, and figures of any coding and any names."""

import numpy as np
import pytest

import backpass as bp
from backpass import figures

X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize("T", [[0, 1, 1, 0], [[0.1], [0.9], [0.9], [0.1]]])
def test_regions_part_targets_of_0_and_1_at_a_half(T):
    figure = figures.decision_regions(lambda x: abs(x[:, 0] - x[:, 1]), X, T, "xy", "ab")
    pixels = figure.axes[0].images[0].get_array().astype(int)
    blue = pixels[..., 2] > pixels[..., 0]
    assert [blue[y, x] for x in (30, 130) for y in (30, 130)] == [False, True, True, False]


@pytest.mark.parametrize("T", [[0, 1, 2, 2], np.eye(3)[[0, 1, 2, 2]]])
def test_regions_of_three_classes(T):
    figure = figures.decision_regions(lambda x: x @ [[-1, 0, 1], [0, 1, 0]], X, T, "xy", "abc")
    assert [len(dots.get_offsets()) for dots in figure.axes[0].collections] == [1, 1, 2]


def test_long_names_leave_room_for_the_diagram():
    names = [f"{'Measurement ' * 9}{side} (mm)" for side in ("left", "right")]
    figure = figures.network_diagram(bp.Network.random([2, 2, 2], seed=0), names, names)
    figures.render(figure, "svg")
    assert figure.axes[0].get_position().width > 0.5


@pytest.mark.filterwarnings("error")
def test_a_letter_that_the_default_font_lacks_comes_from_another():
    figure = figures.network_diagram(bp.Network.random([1, 1], seed=0), ["ⓐ"], ["z"])
    assert figures.render(figure, "png")


def test_displays():
    network = bp.Network([([[2.0]], [0.0])], output="identity")
    assert "<td>6</td><td>6</td><td>-2</td>" in bp.trace(network, [[3.0]], [4.0])._repr_html_()
    assert "<img" in bp.train(network, [[1.0]], [4.0])._repr_html_()
    assert "first 12 units" in bp.Network.random([784, 500, 10], seed=0)._repr_html_()
