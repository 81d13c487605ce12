"""What a notebook shows for a network, a run and a trace."""

import base64
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import backpass as bp

X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
START = bp.Network.random([2, 2, 1], seed=0)


def page(shown):
    return ElementTree.fromstring(f"<body>{shown._repr_html_()}</body>")


def tables(shown):
    """Each table as a mapping from a column's name to its cells."""
    grids = (
        [[cell.text for cell in row] for row in t.iter("tr")] for t in page(shown).iter("table")
    )
    return [{name: cells for name, *cells in zip(*grid, strict=True)} for grid in grids]


def picture(shown):
    return base64.b64decode(page(shown).find("img").get("src").split(",")[1]).decode()


def test_a_trace_shows_the_books_numbers():
    network = bp.Network([([[2.0]], [0.0])], output="identity")
    patterns, passes, update = tables(bp.trace(network, [[3.0]], [4.0], rate=0.5))
    assert patterns == {"pattern": ["1"], "x": ["3"], "t": ["4"]}
    assert passes == {"pattern": ["1"], "net": ["6"], "z": ["6"], "δ": ["-2"]}
    assert update == {"unit": ["1"], "Δw": ["-3"], "Δb": ["-1"], "new w": ["-1"], "new b": ["-1"]}


def test_steps_show_the_patterns_of_each_batch():
    steps = bp.trace(START, X, T, bp.GradientDescent(batch_size=2, shuffle=False), steps=3)
    assert tables(steps)[0]["patterns"] == ["1, 2", "3, 4", "1, 2"]
    assert tables(steps[1])[0]["pattern"] == ["3", "4"]


def test_a_network_shows_its_weights_and_each_layers_activation():
    own = bp.Activation(lambda net: 2 * net, lambda net: 2 + 0 * net, name="<b>twice")
    network = bp.Network([([[1.25]], [0]), ([[3.0]], [0]), ([[4.0]], [0])], [own, "relu"])
    assert tables(network)[0]["activation"] == ["<b>twice", "relu", "tanh"]
    assert "<!-- 1.25 -->" in picture(network)


def test_a_run_shows_its_findings_and_its_validation_curve():
    run = bp.train(bp.Network.random([2, 1], seed=0), X, T, validation=(X, T))
    assert [p.text for p in page(run).iter("p")] == str(run).splitlines()
    assert "<!-- validation -->" in picture(run)


@pytest.mark.parametrize("sizes", [[784, 500, 64, 10], [40] * 9, [3] * 200], ids=len)
def test_large_things_show_a_part_and_say_so(sizes):
    network = bp.Network.random(sizes, seed=0)
    trace = bp.trace(network, np.ones((500, sizes[0])), np.zeros((500, sizes[-1])))
    for html in (network._repr_html_(), trace._repr_html_()):
        assert len(html) < 300_000
        assert "the first" in html


def test_weights_that_are_not_finite_still_show():
    assert tables(START.with_weights([np.nan] * 9))[0]["weights"] == ["nan", "nan"]


def test_matplotlib_loads_only_to_display_and_pyplot_never():
    program = """
import sys, backpass as bp
network = bp.Network.random([2, 1])
assert "matplotlib" not in sys.modules
assert network._repr_html_() and "matplotlib.pyplot" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
