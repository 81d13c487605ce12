"""Figures of answers that are already painted as RGBA pixels, with the bottom row first."""

from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.figures import style

_MARKERS = {"circle": "o", "triangle": "^", "square": "s", "diamond": "d", "inverted_triangle": "v"}


def painted_plane(
    pixels: NDArray[np.uint8],
    line: Floats,
    corners: tuple[Floats, Floats],
    names: Sequence[str],
    points: Iterable[tuple[Floats, str, str, bool]],
    key: Sequence[tuple[str, str, str]],
) -> Figure:
    """The pixels between two corners, under a line and the data.

    A point is a place, a colour, a shape and whether it was held out. The key's entries are a
    label, a colour and a shape.
    """
    figure = style.new_figure((5.4, 5.0))
    axes, ((left, bottom), (right, top)) = figure.subplots(), corners
    axes.imshow(pixels, origin="lower", extent=(left, right, bottom, top), aspect="auto")
    axes.plot(*line.T, color=style.INK, linewidth=1.4, scalex=False, scaley=False)
    groups: dict[tuple[str, bool], list[tuple[Floats, str]]] = {}
    for place, colour, shape, held in points:
        groups.setdefault((shape, held), []).append((place, colour))
    for (shape, held), members in groups.items():
        places, colours = zip(*members, strict=True)
        x, y = np.transpose(places)
        fill, rim = ("white", colours) if held else (colours, "white")
        axes.scatter(x, y, c=fill, marker=_MARKERS[shape], edgecolors=rim, lw=0.6 + 0.7 * held)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    style.label_axes(axes, names[0], names[1])

    marks = [Line2D([], [], ls="", color=c, marker=_MARKERS[shape]) for _, c, shape in key]
    labels = [label for label, *_ in key]
    if any(held for _, held in groups):
        marks.append(Line2D([], [], ls="", marker="o", mfc="white", mec=style.INK))
        labels.append("held out")
    style.add_legend(figure, marks, labels, across=4)
    return figure


def unit_pictures(layers: Sequence[Sequence[NDArray[np.uint8]]]) -> Figure:
    """A row of pictures for each hidden layer, and one for the outputs."""
    widest = max(map(len, layers))
    figure = style.new_figure((0.9 * widest + 1.2, 0.9 * len(layers) + 0.2))
    axes = figure.subplots()
    for row, layer in enumerate(layers):
        for n, pixels in enumerate(layer):
            axes.imshow(pixels, origin="lower", extent=(n, n + 0.9, -row - 0.45, -row + 0.45))
    names = [*(f"hidden layer {n}" for n in range(1, len(layers))), "output"]
    axes.set(xlim=(-0.1, widest), ylim=(0.5 - len(layers), 0.5), xticks=[], frame_on=False)
    axes.set_yticks(-np.arange(len(layers)), names)
    return figure
