"""How predicted values and their intervals compare with the truth."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.figures.labels import fitted

MOST_POINTS, MOST_INTERVALS = 1_500, 120


def predicted_against_actual(
    actual: Floats, predicted: Floats, name: str, weights: Floats | None = None
) -> Figure:
    """Plot the predictions against the true values, with the line on which they are equal.

    Parameters
    ----------
    actual, predicted : ndarray of shape (rows,)
        The target's true values, and the predictions of them.
    name : str
        The target's name, for the labels of the axes.
    weights : ndarray of shape (rows,), optional
        The rows' weights, which set the areas of their dots.

    Returns
    -------
    matplotlib.figure.Figure
    """
    (name,) = fitted([name], 32)
    figure = _scatter(actual, predicted, f"actual {name}", f"predicted {name}", weights)
    ends = [actual.min(), actual.max()]
    figure.axes[0].plot(ends, ends, color=style.INK, linewidth=0.8)
    return figure


def residuals(
    actual: Floats, predicted: Floats, name: str, weights: Floats | None = None
) -> Figure:
    """Plot the residuals, actual − predicted, against the predictions.

    Parameters
    ----------
    actual, predicted : ndarray of shape (rows,)
        The target's true values, and the predictions of them.
    name : str
        The target's name, for the labels of the axes.
    weights : ndarray of shape (rows,), optional
        The rows' weights, which set the areas of their dots.

    Returns
    -------
    matplotlib.figure.Figure
    """
    label = f"predicted {fitted([name], 32)[0]}"
    figure = _scatter(predicted, actual - predicted, label, "actual − predicted", weights)
    figure.axes[0].axhline(0, color=style.INK, linewidth=0.8)
    return figure


def intervals(
    actual: Floats,
    predicted: Floats,
    limits: Floats,
    coverage: float,
    name: str,
    weights: Floats | None = None,
) -> Figure:
    """Plot prediction intervals around some rows, and the share of all rows that they cover.

    Parameters
    ----------
    actual, predicted : ndarray of shape (rows,)
        The target's true values, and the predictions of them.
    limits : ndarray of shape (rows, 2)
        The lower and upper end of each row's interval.
    coverage : float
        The share of rows that the intervals are meant to cover, to mark with a line.
    name : str
        The target's name, for the labels of the axes.
    weights : ndarray of shape (rows,), optional
        The rows' weights in the shares.

    Returns
    -------
    matplotlib.figure.Figure
        With two axes: the intervals on the left, and on the right the coverage in each fifth of
        the rows, from the lowest predictions to the highest.
    """
    figure = style.new_figure(style.WIDE)
    left, right = figure.subplots(1, 2, width_ratios=[5, 2])
    inside, order = (limits[:, 0] <= actual) & (actual <= limits[:, 1]), predicted.argsort()
    rows = order[np.linspace(0, len(order) - 1, min(len(order), MOST_INTERVALS)).astype(int)]
    x, hit = np.linspace(0, 1, len(rows)), inside[rows]
    marks = [
        left.vlines(x, *limits[rows].T, color=style.BLUE, alpha=0.25, linewidth=2),
        *left.plot(x[hit], actual[rows][hit], "o", color=style.BLUE, markersize=2.5),
        *left.plot(x[~hit], actual[rows][~hit], "x", color=style.VERMILION, markersize=4.5),
    ]
    if 0 < 100 * actual.min() < actual.max():
        left.set(yscale="log", ylim=(actual.min() / 2, actual.max() * 2))
    left.xaxis.set_major_formatter(PercentFormatter(1))
    style.label_axes(left, "percentile of the prediction", fitted([name], 32, lines=2)[0])

    fifths = np.array_split(order, min(len(order), 5))
    shares = [
        np.average(inside[n], weights=None if weights is None else weights[n]) for n in fifths
    ]
    right.plot(range(1, len(shares) + 1), shares, "o", color=style.BLUE, clip_on=False)
    marks.append(right.axhline(coverage, color=style.GREY, linewidth=0.8, linestyle="dashed"))
    right.set(xticks=range(1, 6), xlim=(0.5, 5.5), ylim=(max(min(*shares, coverage) - 0.2, 0), 1))
    right.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    right.locator_params(axis="y", steps=[1, 5, 10])
    style.label_axes(right, "fifth of the predictions", "coverage")
    labels = [f"{coverage:.0%} interval", "actual, inside", "actual, outside", "intended coverage"]
    style.add_legend(figure, marks, labels, across=4)
    return figure


def _scatter(x: Floats, y: Floats, x_label: str, y_label: str, weights: Floats | None) -> Figure:
    """Many points become one embedded image, so that none is left out and the file stays small."""
    figure, axes = style.new_plot(style.HALF)
    many = len(x) > MOST_POINTS
    areas = (6 if many else 16) * (1 if weights is None else (weights / weights.mean()).clip(0, 30))
    axes.scatter(x, y, areas, style.BLUE, alpha=0.25 if many else 0.55, lw=0, rasterized=many)
    axes.locator_params(nbins=5)
    style.label_axes(axes, x_label, y_label)
    return figure
