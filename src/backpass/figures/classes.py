"""How predicted classes and their probabilities compare with the truth."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.text import rounded
from backpass.figures import fonts, style
from backpass.figures.labels import fitted

MOST_TO_NUMBER = 20  # with more classes, the counts do not fit in their cells


def confusion(counts: NDArray[Any], classes: Sequence[str]) -> Figure:
    """Plot a confusion matrix. Each cell is shaded by its share of its row.

    Parameters
    ----------
    counts : ndarray of shape (classes, classes)
        A row for each actual class, and a column for each predicted class. The counts may be
        sums of weights.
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
    size, names = len(classes), fitted(classes, 44)
    longest = max(map(fonts.width, names))
    small = size <= 5 and longest <= 20
    height = min(3.5 + size / 4, 8.4) + 0.05 * max(longest - 20, 0)
    figure, axes = style.new_plot(style.HALF if small else (style.WIDE[0], height))
    shares = counts / counts.sum(1, keepdims=True).clip(np.finfo(float).tiny)
    # The square root makes a small share visible.
    axes.imshow(shares**0.5, cmap="Blues", vmin=0, vmax=1, interpolation="none", aspect="auto")
    for (row, column), count in np.ndenumerate(counts):
        if small or (count and size <= MOST_TO_NUMBER):
            colour = "white" if shares[row, column] > 0.4 else style.INK
            look = {"ha": "center", "va": "center", "fontsize": 10 if small else 7.5}
            axes.text(column, row, rounded(count, 3), color=colour, **look)  # type: ignore[arg-type]
    style.label_axes(axes, "predicted", "actual")
    style.name_ticks(axes.yaxis, names)
    style.name_ticks(axes.xaxis, names, slanted=size * longest > (24 if small else 80))
    axes.tick_params(labelsize=9 if size <= MOST_TO_NUMBER else 7, length=0)
    return figure


def roc(
    curves: Mapping[str, tuple[Floats, Floats]], wide: bool = False, notes: Sequence[str] = ()
) -> Figure:
    """Plot ROC curves.

    Parameters
    ----------
    curves : mapping of str to (ndarray of shape (n,), ndarray of shape (n,))
        Each curve's false positive rates and true positive rates, by its name in the legend.
    wide : bool, default False
        Whether the figure takes the whole width of a page, and not half of it.
    notes : sequence of str, optional
        For each curve, a text to put in brackets after its name, such as the area under it.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot((style.WIDE[0], style.HALF[1]) if wide else style.HALF)
    marks, labels = _lines(axes, curves, notes, "default")
    axes.plot([0, 1], [0, 1], color=style.GREY, linewidth=0.8, linestyle="dashed")
    style.label_axes(axes, "false positive rate", "true positive rate")
    style.add_legend(figure, marks, labels)
    return figure


def precision_recall(
    curves: Mapping[str, tuple[Floats, Floats]],
    notes: Sequence[str] = (),
    in_use: tuple[float, float] | None = None,
) -> Figure:
    """Plot precision against recall.

    Parameters
    ----------
    curves : mapping of str to (ndarray of shape (n,), ndarray of shape (n,))
        Each curve's recalls, from the highest down, and precisions, by its name in the legend.
    notes : sequence of str, optional
        For each curve, a text to put in brackets after its name, such as its average precision.
    in_use : (float, float), optional
        The recall and the precision at the threshold in use, to mark with a dot.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot(style.HALF)
    marks, labels = _lines(axes, curves, notes, "steps-post")
    if in_use:
        marks += axes.plot(*in_use, "o", color=style.INK, markersize=6)
        labels.append("threshold in use")
    style.label_axes(axes, "recall", "precision")
    style.add_legend(figure, marks, labels)
    return figure


def calibration(predicted: Floats, observed: Floats, limits: Floats) -> Figure:
    """Plot how often something happened against the probability that it was given.

    Parameters
    ----------
    predicted, observed : ndarray of shape (bins,)
        For each bin of rows, the mean probability, and the share in which it came true.
    limits : ndarray of shape (bins, 2)
        The ends of a confidence interval for each share.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot(style.HALF)
    axes.plot(predicted, observed, "o-", color=style.BLUE, markersize=4, linewidth=1.2)
    axes.vlines(predicted, *limits.T, color=style.BLUE, linewidth=1, alpha=0.5)
    ends = [min(predicted.min(), limits.min()), max(predicted.max(), limits.max())]
    axes.plot(ends, ends, color=style.GREY, linewidth=0.8, linestyle="dashed")
    style.label_axes(axes, "predicted probability", "observed share")
    return figure


def _lines(
    axes: Axes, curves: Mapping[str, tuple[Floats, Floats]], notes: Sequence[str], drawstyle: str
) -> tuple[list[Line2D], list[str]]:
    """Draw curves in the unit square, and give their marks and labels for a legend."""
    marks = [
        axes.plot(*curve, color=colour, linewidth=1.6, drawstyle=drawstyle)[0]
        for curve, colour in zip(curves.values(), itertools.cycle(style.COLOURS))
    ]
    axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))
    pairs = itertools.zip_longest(fitted([*curves], 40), notes)
    return marks, [f"{name} ({note})" if note else name for name, note in pairs]
