"""Where a network with one output puts two classes: among its inputs, and its hidden units."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.network import Network

_TINTS = ("#fae6d6", "#d9eaf4")


def decision_regions(
    predict: Callable[[Floats], Floats],
    X: Floats,
    T: Floats,
    inputs: Sequence[str],
    classes: Sequence[str],
) -> Figure:
    """The contour z = 0 over the first two columns of X; any others are held at their means.

    `predict` takes rows in the units of X. `classes` names the positive targets, then the negative.
    """

    def output(plane: Floats) -> Floats:
        return predict(np.hstack([plane, np.tile(X[:, 2:].mean(0), (len(plane), 1))]))

    return _two_classes(output, X[:, :2], T, inputs, classes)


def hidden_space(network: Network, X: Floats, T: Floats, classes: Sequence[str]) -> Figure:
    """The patterns as the last hidden layer gives them to the output, where z = 0 is straight.

    Unless there are exactly two units, the view is along the output weights, and across them.
    """
    *front, (W, b) = network.layers
    Y = Network(front, network.hidden, network.hidden).predict(X)
    if Y.shape[1] == 2:
        names = ("hidden output y₁", "hidden output y₂")
        return _two_classes(lambda plane: plane @ W[0] + b[0], Y, T, names, classes)
    across = Y - Y.mean(0)
    across -= across @ np.linalg.pinv(W) @ W
    widest = across @ np.linalg.svd(across, full_matrices=False)[2][0]
    view = np.column_stack([Y @ W[0] + b[0], widest.round(12)])
    names = ("net input to the output unit", "widest other direction of y")
    return _two_classes(lambda plane: plane[:, 0], view, T, names, classes)


def _two_classes(
    output: Callable[[Floats], Floats],
    points: Floats,
    T: Floats,
    names: Sequence[str],
    classes: Sequence[str],
) -> Figure:
    figure = style.new_figure(style.HALF)
    axes = figure.subplots()
    few = len(points) < 10
    span = np.ptp(points, axis=0)
    margin = np.where(span > 1e-9 * np.abs(points).max(0), span, 1) * (0.25 if few else 0.08)
    x, y = np.linspace(points.min(0) - margin, points.max(0) + margin, 200).T
    z = output(np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)).reshape(len(y), len(x))
    beyond = 2 * np.abs(z).max() + 1
    axes.contourf(x, y, z, [-beyond, 0, beyond], colors=_TINTS)
    if z.min() < 0 < z.max():
        axes.contour(x, y, z, [0], colors=style.INK, linewidths=1.4)

    marks: list[Artist] = []
    for rows, colour, shape in ((T > 0, style.BLUE, "o"), (T <= 0, style.VERMILION, "^")):
        size = 10 if few else 6
        marks += axes.plot(*points[rows].T, shape, color=colour, ms=size, mec="white", mew=0.6)
    marks.append(Line2D([], [], color=style.INK, linewidth=1.4))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    style.label_axes(axes, names[0], names[1])
    short = sum(map(len, classes)) < 26
    style.add_legend(figure, marks, [*classes, "z = 0"], across=3 if short else 2)
    return figure
