"""How predictions compare with the truth."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.figures import style

MOST_POINTS = 1_500
MOST_TO_NUMBER = 20  # with more classes, the counts do not fit in their cells


def confusion(counts: NDArray[Any], classes: Sequence[str]) -> Figure:
    """Plot a confusion matrix. Each cell is shaded by its share of its row.

    Parameters
    ----------
    counts : ndarray of int, of shape (classes, classes)
        A row for each actual class, and a column for each predicted class.
    classes : sequence of str
        The names of the classes, in the same order.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = confusion(np.array([[50, 9], [1, 47]]), ["Barolo", "Barbera"])
    >>> [text.get_text() for text in figure.axes[0].texts]
    ['50', '9', '1', '47']
    """
    size, names = len(classes), [style.shortened(name, 20) for name in classes]
    small = size <= 5
    height = min(3.5 + size / 4, 8.4)
    figure, axes = style.new_plot(style.HALF if small else (style.WIDE[0], height))
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    # The square root makes a small share visible.
    axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        if small or (count and size <= MOST_TO_NUMBER):
            colour = "white" if shares[row, column] > 0.4 else style.INK
            look = {"ha": "center", "va": "center", "fontsize": 10 if small else 7.5}
            axes.text(column, row, f"{count:,}", color=colour, **look)  # type: ignore[arg-type]
    style.label_axes(axes, "predicted", "actual")
    style.name_ticks(axes.yaxis, names)
    style.name_ticks(axes.xaxis, names, slanted=size * max(map(len, names)) > (24 if small else 80))
    axes.tick_params(labelsize=9 if size <= MOST_TO_NUMBER else 7, length=0)
    return figure


def roc(curves: Mapping[str, tuple[Floats, Floats]], wide: bool = False) -> Figure:
    """Plot ROC curves.

    Parameters
    ----------
    curves : mapping of str to (ndarray of shape (n,), ndarray of shape (n,))
        Each curve's false positive rates and true positive rates, by its name in the legend.
    wide : bool, default False
        Whether the figure takes the whole width of a page, and not half of it.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot((style.WIDE[0], style.HALF[1]) if wide else style.HALF)
    marks = [
        axes.plot(*curve, color=colour, linewidth=1.6)[0]
        for curve, colour in zip(curves.values(), itertools.cycle(style.COLOURS))
    ]
    axes.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, linestyle="dashed")
    style.label_axes(axes, "false positive rate", "true positive rate")
    across = 2 if len(curves) > 2 else 1
    style.add_legend(figure, marks, [*curves], across=3 if wide else across)
    return figure


def predicted_against_actual(actual: Floats, predicted: Floats, name: str) -> Figure:
    """Plot the predictions against the true values, with the line on which they are equal.

    Parameters
    ----------
    actual, predicted : ndarray of shape (rows,)
        The target's true values, and the predictions of them.
    name : str
        The target's name, for the labels of the axes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    name = style.shortened(name, 32)
    figure = _scatter(actual, predicted, f"actual {name}", f"predicted {name}")
    ends = [actual.min(), actual.max()]
    figure.axes[0].plot(ends, ends, color=style.INK, linewidth=0.8)
    return figure


def residuals(actual: Floats, predicted: Floats, name: str) -> Figure:
    """Plot the residuals, actual − predicted, against the predictions.

    Parameters
    ----------
    actual, predicted : ndarray of shape (rows,)
        The target's true values, and the predictions of them.
    name : str
        The target's name, for the labels of the axes.

    Returns
    -------
    matplotlib.figure.Figure
    """
    label = f"predicted {style.shortened(name, 32)}"
    figure = _scatter(predicted, actual - predicted, label, "actual − predicted")
    figure.axes[0].axhline(0, color=style.INK, linewidth=0.8)
    return figure


def _scatter(x: Floats, y: Floats, x_label: str, y_label: str) -> Figure:
    """Many points become one embedded image, so that none is left out and the file stays small."""
    figure, axes = style.new_plot(style.HALF)
    many = len(x) > MOST_POINTS
    look = {"markersize": 2.5 if many else 4, "alpha": 0.25 if many else 0.55, "rasterized": many}
    axes.plot(x, y, "o", color=style.BLUE, markeredgewidth=0, **look)  # type: ignore[arg-type]
    axes.locator_params(nbins=5)
    style.label_axes(axes, x_label, y_label)
    return figure
