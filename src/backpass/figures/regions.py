"""Decision regions, in the space of the inputs or of the hidden units."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.figures import style
from backpass.figures.content import regions
from backpass.figures.content.coding import decoded
from backpass.figures.labels import fitted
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
    """Plot the regions of the classes, their boundaries and the patterns.

    Parameters
    ----------
    predict : callable
        Takes an array of shape (n, inputs) in the units of `X`, and returns the outputs z: a
        column for each class, or one output that is coded like `T`.
    X : ndarray of shape (rows, inputs)
        The patterns. The first two columns are plotted, and any others are held at their means.
    T : ndarray of shape (rows,), (rows, 1) or (rows, classes)
        The targets: a column for each class, or for each row its class's name or number. One
        output parts two classes at z = 0, or midway between the targets if none is negative.
    inputs : sequence of str
        The names of the columns of `X`.
    classes : sequence of str
        The names of the classes: in the order of the outputs or of the rising numbers in `T`.
        But for two classes and one output, that of the higher target comes first.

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
    X = checks.floats("X", X, np.dtype(float))
    if X.ndim != 2 or X.shape[1] < 2 or not len(X) or np.shape(T)[:1] != X.shape[:1]:
        raise InputError("X needs at least two columns, and T a row for each row of X")
    checks.finite("X", X, X.dtype)
    if len(inputs) < 2 or not 2 <= len(classes) <= len(regions.COLOURS):
        raise InputError(f"name at least 2 inputs, and from 2 to {len(regions.COLOURS)} classes")
    plane, side = regions.plane_around(X[:, :2]), regions.RESOLUTION
    others = np.tile(X[:, 2:].mean(0), (side * side, 1))
    z = np.reshape(predict(np.hstack([plane.grid(side), others])), (side * side, -1))
    members, scores, line = decoded(np.reshape(T, (len(X), -1)), z, classes)
    points = [
        (position, regions.COLOURS[n], regions.SHAPES[n], False)
        for position, n in zip(X[:, :2], members, strict=True)
    ]
    key = [*zip(classes, regions.COLOURS, regions.SHAPES, strict=False), (line, style.INK, "line")]
    pixels, boundaries = regions.class_regions(plane, scores.reshape(side, side, -1))
    return _plane(style.HALF, pixels, boundaries, plane, inputs, points, key)


def hidden_space(network: Network, X: Floats, T: Floats, classes: Sequence[str]) -> Figure:
    """Plot the patterns by the outputs of the last hidden layer, where the boundary is straight.

    With two hidden units, the axes are their outputs. Otherwise, for one output, x is its net
    input and y the first principal component of what that leaves out. For several outputs, the
    axes are the two directions that most change which is largest. That is exact up to 3 classes.

    Parameters
    ----------
    network : Network
        A network with at least one hidden layer.
    X : ndarray of shape (rows, inputs)
        The patterns, as the network takes them.
    T : ndarray of shape (rows,), (rows, 1) or (rows, classes)
        The targets, as for `decision_regions`.
    classes : sequence of str
        The names of the classes, as for `decision_regions`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    *hidden_layers, (W, b) = network.layers
    if not hidden_layers:
        raise InputError("this network has no hidden layer; use decision_regions")
    *below, last, output = network.activations
    Y = Network(hidden_layers, below or last, last).predict(X).astype(float)

    def regions_of(view: Floats, W: Floats, b: Floats, *names: str) -> Figure:
        """The output layer has the weights W and b on the view's two axes."""
        return decision_regions(Network([(W, b)], output=output).predict, view, T, names, classes)

    if Y.shape[1] == 2:
        return regions_of(Y, W, b, "hidden output y₁", "hidden output y₂")
    net, centred = Y @ W.T + b, Y - Y.mean(0)
    if len(W) == 1:
        rest = centred - centred @ np.linalg.pinv(W) @ W
        view = np.column_stack([net, (rest @ _principal_axes(rest)[0]).round(12)])
        names = "net input to the output unit", "principal component of the rest of y"
        return regions_of(view, np.eye(1, 2), np.zeros(1), *names)
    leads = centred @ (W - W.mean(0)).T  # adding the same to every net changes no class
    axes = _principal_axes(leads)
    names = "principal component 1 of the outputs' net", "principal component 2"
    return regions_of((leads @ axes.T).round(12), axes.T, net.mean(0), *names)


def _principal_axes(centred: Floats) -> Floats:
    """The first two, as rows."""
    return np.linalg.svd(centred.T @ centred, hermitian=True)[2][:2]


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
    return _plane((5.4, 5.0), pixels, line, corners, names, points, key)


def _plane(
    size: tuple[float, float],
    pixels: NDArray[np.uint8],
    line: Floats,
    corners: tuple[Floats, Floats],
    names: Sequence[str],
    points: Iterable[tuple[Floats, str, str, bool]],
    key: Sequence[tuple[str, str, str]],
) -> Figure:
    figure, axes = style.new_plot(size)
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
    style.label_axes(axes, *fitted(names[:2], 9 * size[1], lines=2))

    labels = [label for label, *_ in key]
    if len(key) > 4:  # two to a row, or they would leave the plot no room
        labels = fitted(labels, 7.2 * size[0] - 7.5)
    marks = [
        Line2D([], [], color=colour, marker=_MARKERS.get(shape), ls="-" if shape == "line" else "")
        for _, colour, shape in key
    ]
    if "white" in markers["colour"].tolist():
        marks.append(Line2D([], [], ls="", marker="o", mfc="white", mec=style.INK))
        labels.append("held out")
    style.add_legend(figure, marks, labels, across=4)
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
