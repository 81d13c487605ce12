"""Decision regions, in the space of the inputs or of the hidden units."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.figures.content import regions
from backpass.network import Network

_MARKERS = {"circle": "o", "triangle": "^", "square": "s", "diamond": "d", "inverted_triangle": "v"}
_POINTS_PER_PIXEL = 0.6


def decision_regions(
    predict: Callable[[Floats], Floats],
    X: Floats,
    T: Floats,
    inputs: Sequence[str],
    classes: Sequence[str],
) -> Figure:
    """Plot the regions of two classes, their boundary z = 0 and the patterns.

    Parameters
    ----------
    predict : callable
        Takes an array of shape (n, inputs) in the units of `X`, and returns the output z, of
        shape (n,) or (n, 1).
    X : ndarray of shape (rows, inputs)
        The patterns. The first two columns are plotted, and any others are held at their means.
    T : ndarray of shape (rows,)
        The targets: positive for the first class, and negative for the second.
    inputs : sequence of str
        The names of the columns of `X`.
    classes : sequence of str
        The names of the positive class and of the negative class.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> X, T = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1, 1, 1, -1])
    >>> figure = decision_regions(lambda x: -x[:, 0] * x[:, 1], X, T, ["x1", "x2"], ["on", "off"])
    >>> figure.axes[0].get_xlabel()
    'x1'
    """
    plane, side = regions.plane_around(X[:, :2]), regions.RESOLUTION
    others = np.tile(X[:, 2:].mean(0), (side * side, 1))
    z = predict(np.hstack([plane.grid(side), others])).reshape(side, side, 1)
    points = [
        (position, regions.COLOURS[n], regions.SHAPES[n], False)
        for position, n in zip(X[:, :2], np.where(T > 0, 0, 1), strict=True)
    ]
    key = [*zip(classes, regions.COLOURS, regions.SHAPES, strict=False)]
    key.append(("z = 0", style.INK, "line"))
    figure = painted_plane(*regions.class_regions(plane, z), plane, inputs, points, key)
    figure.set_size_inches(style.HALF)
    return figure


def hidden_space(network: Network, X: Floats, T: Floats, classes: Sequence[str]) -> Figure:
    """Plot the patterns by the outputs of the last hidden layer, where the boundary is straight.

    With two hidden units, the axes are their outputs. Otherwise x is the output unit's net
    input, and y is the first principal component of what that leaves out.

    Parameters
    ----------
    network : Network
        A network with at least one hidden layer, and one output.
    X : ndarray of shape (rows, inputs)
        The patterns, as the network takes them.
    T : ndarray of shape (rows,)
        The targets: positive for the first class, and negative for the second.
    classes : sequence of str
        The names of the positive class and of the negative class.

    Returns
    -------
    matplotlib.figure.Figure
    """
    *hidden_layers, (W, b) = network.layers
    *below, last = network.activations[:-1] or network.activations
    Y = Network(hidden_layers, below, last).predict(X)
    if Y.shape[1] == 2:
        names = ("hidden output y₁", "hidden output y₂")
        return decision_regions(lambda plane: plane @ W[0] + b[0], Y, T, names, classes)
    residual = Y - Y.mean(0)
    residual -= residual @ np.linalg.pinv(W) @ W
    component = residual @ np.linalg.svd(residual, full_matrices=False)[2][0]
    view = np.column_stack([Y @ W[0] + b[0], component.round(12)])
    names = ("net input to the output unit", "principal component of the rest of y")
    return decision_regions(lambda plane: plane[:, 0], view, T, names, classes)


def painted_plane(
    pixels: NDArray[np.uint8],
    line: Floats,
    corners: tuple[Floats, Floats],
    names: Sequence[str],
    points: Iterable[tuple[Floats, str, str, bool]],
    key: Sequence[tuple[str, str, str]],
) -> Figure:
    """Plot an image of a network's outputs, with a line and the data on top.

    Parameters
    ----------
    pixels : ndarray of uint8, of shape (height, width, 4)
        The image in RGBA, with the bottom row first.
    line : ndarray of shape (n, 2)
        The points of a boundary or a fitted curve. A row of NaN leaves a gap.
    corners : tuple of two ndarrays of shape (2,)
        The lower left and the upper right corner of the image.
    names : sequence of str
        The labels of the x axis and the y axis.
    points : iterable of (position, colour, shape, held_out)
        The data. A position has shape (2,). A shape is "circle", "triangle", "square", "diamond"
        or "inverted_triangle". Held-out points are drawn hollow.
    key : sequence of (label, colour, shape)
        The legend's entries. Here the shape may also be "line".

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot((5.4, 5.0))
    ((left, bottom), (right, top)) = corners
    axes.imshow(pixels, origin="lower", extent=(left, right, bottom, top), aspect="auto")
    axes.plot(*line.T, color=style.INK, linewidth=1.4)
    markers = {name: np.array(column) for name, column in regions.markers(points).items()}
    for shape in dict.fromkeys(markers["marker"]):
        group = {name: column[markers["marker"] == shape] for name, column in markers.items()}
        dots = axes.scatter(group["x"], group["y"], marker=_MARKERS[shape], zorder=3)
        dots.set(facecolor=group["colour"], edgecolor=group["rim"])
        dots.set_linewidth(_POINTS_PER_PIXEL * group["width"])
        dots.set_sizes((_POINTS_PER_PIXEL * group["size"]) ** 2)
    axes.set(xlim=(left, right), ylim=(bottom, top))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    style.label_axes(axes, names[0], names[1])

    labels = [label for label, *_ in key]
    marks = [
        Line2D([], [], color=colour, marker=_MARKERS.get(shape), ls="-" if shape == "line" else "")
        for _, colour, shape in key
    ]
    if "white" in markers["colour"].tolist():
        marks.append(Line2D([], [], ls="", marker="o", mfc="white", mec=style.INK))
        labels.append("held out")
    style.add_legend(figure, marks, labels, across=4 if len("".join(labels[:4])) < 32 else 2)
    return figure


def unit_pictures(layers: Sequence[Sequence[NDArray[np.uint8]]]) -> Figure:
    """Show a small image for each unit, in a row for each layer.

    Parameters
    ----------
    layers : sequence of sequences of ndarrays of uint8, each of shape (height, width, 4)
        For each hidden layer and then the output layer, an RGBA image of each unit, with the
        bottom row first.

    Returns
    -------
    matplotlib.figure.Figure
    """
    widest = max(map(len, layers))
    figure, axes = style.new_plot((0.9 * widest + 1.2, 0.9 * len(layers) + 0.2))
    for row, layer in enumerate(layers):
        for n, pixels in enumerate(layer):
            axes.imshow(pixels, origin="lower", extent=(n, n + 0.9, -row - 0.45, -row + 0.45))
    names = [*(f"hidden layer {n}" for n in range(1, len(layers))), "output"]
    axes.set(xlim=(-0.1, widest), ylim=(0.5 - len(layers), 0.5), xticks=[], frame_on=False)
    axes.set_yticks(-np.arange(len(layers)), names)
    return figure
