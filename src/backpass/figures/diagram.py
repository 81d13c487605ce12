"""A network, drawn with its weights."""

from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.network import Network

MOST_NUMBERED = 12  # weights in a layer; more numbers than this would cover each other


def network_diagram(network: Network, inputs: Sequence[str], outputs: Sequence[str]) -> Figure:
    """Units as circles that hold their biases, and weights as lines as wide as they are large."""
    tallest = max(network.sizes)
    height = float(np.clip(0.8 * tallest + 0.9, 2.6, 6))
    figure = style.new_figure((style.WIDE[0], height))
    axes = figure.subplots()
    axes.set_axis_off()
    axes.set(xlim=(-0.55, len(network.sizes) - 0.55), ylim=(0, 1))
    diameter = float(np.clip(50 * height / tallest, 2, 46))  # points
    columns = [
        np.column_stack([np.full(size, x), 1 - (np.arange(size) + 0.5) / size])
        for x, size in enumerate(network.sizes)
    ]
    largest = max(float(np.abs(W).max()) for W, _ in network.layers) or 1.0
    for (W, b), sources, units in zip(network.layers, columns, columns[1:], strict=False):
        _draw_weights(axes, W, sources, units, largest)
        if diameter > 40:
            for (x, y), bias in zip(units, b, strict=True):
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


def _draw_weights(axes: Axes, W: Floats, sources: Floats, units: Floats, largest: float) -> None:
    edges = [(sources[i], units[j], w) for (j, i), w in np.ndenumerate(W)]
    boldest = min(3, 25 / W.size**0.5)  # finer, where there are many
    lines = LineCollection(
        [np.array([source, unit]) for source, unit, _ in edges],
        colors=[style.BLUE if w >= 0 else style.VERMILION for *_, w in edges],
        linestyles=["solid" if w >= 0 else "dashed" for *_, w in edges],
        linewidths=[boldest * (0.13 + abs(w) / largest) for *_, w in edges],
        zorder=1,
    )
    axes.add_collection(lines, autolim=False)
    if W.size <= MOST_NUMBERED:
        along = _furthest_apart(sources[:, 1], units[:, 1])
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none"}
        for source, unit, w in edges:
            x, y = source + along * (unit - source)
            axes.text(x, y, _short(w), ha="center", va="center", size=9, bbox=box)


def _furthest_apart(starts: Floats, ends: Floats) -> float:
    """How far along the lines between these heights their numbers have the most room."""

    def least_gap(along: float) -> float:
        heights = np.add.outer((1 - along) * starts, along * ends)
        return float(np.diff(np.sort(heights, None)).min(initial=1).round(6))

    return max((n / 50 for n in range(14, 42)), key=least_gap)


def _short(value: SupportsFloat) -> str:
    return f"{float(value):.4g}".replace("-", "−")
