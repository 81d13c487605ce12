"""A network, drawn with its weights."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.figures import fonts, style
from backpass.figures.content.diagram import Edge, edges, unit_heights
from backpass.figures.labels import fitted
from backpass.network import Network

MOST_NUMBERED = 12  # weights in a layer; more numbers than this would cover each other


def network_diagram(network: Network, inputs: Sequence[str], outputs: Sequence[str]) -> Figure:
    """Draw the units as circles that show their biases, and the weights as lines.

    A wider line is a larger weight. The numbers are left out where they would not fit.

    Parameters
    ----------
    network : Network
        The network to draw.
    inputs, outputs : sequence of str
        A name for each input unit, and for each output unit.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> network = Network.random([2, 3, 1], seed=0)
    >>> figure = network_diagram(network, inputs=["x1", "x2"], outputs=["z"])
    >>> "x2" in [text.get_text() for text in figure.axes[0].texts]
    True
    """
    if (len(inputs), len(outputs)) != (network.sizes[0], network.sizes[-1]):
        raise InputError(
            f"the network has {count(network.sizes[0], 'input')} and "
            f"{count(network.sizes[-1], 'output')}, but {len(inputs)} and {len(outputs)} are named"
        )
    tallest = max(network.sizes)
    height = float(np.clip(0.8 * tallest + 0.9, 2.6, 6))
    diameter = float(np.clip(50 * height / tallest, 2, 46))  # points, as are the lengths below
    lines = [int(np.clip(4 * height / len(names), 1, 3)) for names in (inputs, outputs)]
    inputs, outputs = fitted(inputs, 25, lines[0]), fitted(outputs, 25, lines[1])
    # Long names and many layers widen the figure, so that they never squeeze the network.
    spacing = max(72 * style.WIDE[0] / (len(network.sizes) + 0.1), 90)
    left, right = (
        max(0.55, (10 * fonts.LETTER * max(map(fonts.width, names)) + beside) / spacing)
        for names, beside in ((inputs, diameter / 5 + 10), (outputs, diameter / 2 + 10))
    )
    depth = len(network.layers)
    figure, axes = style.new_plot((spacing * (left + depth + right) / 72, height))
    axes.set_axis_off()
    axes.set(xlim=(-left, depth + right), ylim=(0, 1))
    heights = unit_heights(network)
    columns = [np.column_stack([np.full(len(y), x), y]) for x, y in enumerate(heights)]
    all_edges = edges(network, heights)
    clearance = (diameter / 2 + 24) / spacing
    for layer, (_, b) in enumerate(network.layers):
        _draw_edges(axes, [edge for edge in all_edges if edge.layer == layer], clearance)
        if diameter > 40:
            for (x, y), bias in zip(columns[layer + 1], b, strict=True):
                axes.text(x, y, f"bias\n{_short(bias)}", ha="center", va="center", size=8.5)
    axes.plot(*columns[0].T, "o", ms=diameter / 2.5, color=style.GREY)
    axes.plot(*np.vstack(columns[1:]).T, "o", ms=diameter, mfc="#f4f6f8", mec=style.INK)

    for names, places, side, gap in (
        (inputs, columns[0], "right", -diameter / 5 - 6),
        (outputs, columns[-1], "left", diameter / 2 + 6),
    ):
        for name, (x, y) in zip(names, places, strict=True):
            label = axes.annotate(name, (x, y), (gap, 0), textcoords="offset points")
            label.set(ha=side, va="center", parse_math=False)
    marks = [Line2D([], [], color=style.BLUE), Line2D([], [], color=style.VERMILION, ls="dashed")]
    style.add_legend(figure, marks, ["positive weight", "negative weight"], across=2)
    return figure


def _draw_edges(axes: Axes, edges: Sequence[Edge], clearance: float) -> None:
    """A number keeps `clearance` of its line away from a unit, whose bias it would hide."""
    widest = min(3, 25 / len(edges) ** 0.5)  # thinner where there are many
    lines = LineCollection(
        [[(edge.layer, edge.start), (edge.layer + 1, edge.end)] for edge in edges],
        colors=[style.BLUE if edge.weight >= 0 else style.VERMILION for edge in edges],
        linestyles=["solid" if edge.weight >= 0 else "dashed" for edge in edges],
        linewidths=[widest * (0.13 + edge.thickness) for edge in edges],
        zorder=1,
    )
    axes.add_collection(lines, autolim=False)
    places = [n / 50 for n in range(14, 42) if clearance <= n / 50 <= 1 - clearance]
    if len(edges) > MOST_NUMBERED or not places:
        return

    def heights(along: float) -> Floats:
        return np.array([edge.start + along * (edge.end - edge.start) for edge in edges])

    def smallest_gap(along: float) -> float:
        return float(np.diff(np.sort(heights(along))).min(initial=1).round(6))

    # The numbers go at the fraction of the way along where the lines are furthest apart.
    along = max(places, key=smallest_gap)
    box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none"}
    for edge, y in zip(edges, heights(along), strict=True):
        text = _short(edge.weight)
        axes.text(edge.layer + along, y, text, ha="center", va="center", size=9, bbox=box)


def _short(value: float) -> str:
    return f"{value:.4g}".replace("-", "−")
