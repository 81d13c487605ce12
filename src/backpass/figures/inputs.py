"""Feature importance and partial dependence."""

import math
from collections.abc import Mapping, Sequence

import matplotlib.dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from backpass.common.checks import Floats
from backpass.figures import fonts, style
from backpass.figures.labels import fitted
from backpass.tables.columns import Column, ColumnKind


def bars(lengths: Mapping[str, float], label: str) -> Figure:
    """Plot a horizontal bar for each name.

    Parameters
    ----------
    lengths : mapping of str to float
        The length of each bar by its name, from the top down.
    label : str
        The label of the x axis.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = bars({"area": 0.4, "age": 0.1}, "rise in RMSE")
    >>> [float(bar.get_width()) for bar in figure.axes[0].patches]
    [0.4, 0.1]
    """
    figure, axes = style.new_plot((style.WIDE[0], 0.8 + 0.24 * len(lengths)))
    axes.barh(range(len(lengths)), [*lengths.values()], height=0.7, color=style.BLUE)
    axes.axvline(0, color=style.GREY, linewidth=0.8)
    axes.set_ylim(len(lengths) - 0.4, -0.6)
    style.name_ticks(axes.yaxis, fitted([*lengths], 42))
    style.label_axes(axes, fitted([label], 64)[0], "")
    return figure


def responses(curves: Sequence[tuple[Column, Floats]], label: str, names: Sequence[str]) -> Figure:
    """Plot partial dependence: a panel for each input, with the prediction against its value.

    Parameters
    ----------
    curves : sequence of (Column, ndarray of shape (n, outputs))
        For each input, a column of the n values that were tried, and the predictions at them.
    label : str
        The label of the y axis.
    names : sequence of str
        A name for each output, for the legend. If it is empty, there is no legend.

    Returns
    -------
    matplotlib.figure.Figure
    """
    across = 2 if len(curves) == 4 else min(len(curves), 3)
    down = math.ceil(len(curves) / across)
    longest = max((len(name) for column, _ in curves for name in column.levels), default=0)
    height = 3.4 if longest > 16 else 2.6  # long names, slanted, take that much from the plot
    figure = style.new_figure((style.WIDE[0], 0.4 + height * down))
    panels = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    titles = fitted([column.name for column, _ in curves], 90 / across, lines=2)
    for n, (axes, (column, outputs)) in enumerate(zip(panels, curves, strict=False)):
        axes.set_prop_cycle(color=style.COLOURS)
        _response(axes, column, outputs)
        axes.grid(axis="y", color=style.GRID, linewidth=0.7)
        y_label = "" if n % across else fitted([label], 26, lines=2)[0]
        style.label_axes(axes, titles[n], y_label)
    for spare in panels[len(curves) :]:
        spare.remove()
    if names:
        style.add_legend(figure, panels[0].lines, fitted(names, 46))
    return figure


def _response(axes: Axes, column: Column, outputs: Floats) -> None:
    if column.kind == ColumnKind.CATEGORY:
        levels = (*column.levels, "(missing)")
        names = fitted([levels[n] for n in column.values], 22, among=levels)
        axes.plot(outputs, "o", markersize=5)
        axes.set_xlim(-0.5, len(names) - 0.5)
        style.name_ticks(axes.xaxis, names, slanted=len(names) * max(map(fonts.width, names)) > 24)
        return
    axes.plot(column.values, outputs, marker="o" if len(column) < 10 else None, markersize=4)
    axes.locator_params(axis="x", nbins=4)
    if column.kind == ColumnKind.DATE:  # dates are days since 1970, as in Matplotlib
        locator = matplotlib.dates.AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(matplotlib.dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
