"""Learning curves, and the histogram of how long runs took."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from backpass.figures import style
from backpass.figures.content.curves import log_plot
from backpass.figures.labels import fitted
from backpass.training.runs import Run

_DASHES = ("solid", (0, (5, 1.5)), (0, (1, 1)))


def learning_curves(runs: Run | Mapping[str, Run], theta: float | None = None) -> Figure:
    """Plot J and ‖∇J‖ against the epoch, on logarithmic axes, with a dot where each run ended.

    Parameters
    ----------
    runs : Run or mapping of str to Run
        One run, which is drawn with its validation loss if it has one; or several, by their
        names in the legend.
    theta : float, optional
        The stop rule's threshold θ on ‖∇J‖, to mark with a line.

    Returns
    -------
    matplotlib.figure.Figure
        With two axes: J on the left, and ‖∇J‖ on the right.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> run = bp.train(bp.Network.random([2, 2, 1], seed=0), X, T)
    >>> [axes.get_ylabel() for axes in learning_curves(run, theta=0.001).axes]
    ['criterion J', 'gradient norm ‖∇J‖']
    """
    lone = runs if isinstance(runs, Run) else None
    runs = {"training": runs} if isinstance(runs, Run) else runs
    figure = style.new_figure(style.WIDE)
    left, right = figure.subplots(1, 2)
    losses = {name: (run.recorded_epochs, run.losses) for name, run in runs.items()}
    if lone and lone.validation_losses is not None:
        losses["validation"] = lone.recorded_epochs, lone.validation_losses
    norms = [(run.recorded_epochs, run.gradient_norms) for run in runs.values()]
    panels = (
        (left, "criterion J", [*losses.values()], None),
        (right, "gradient norm ‖∇J‖", norms, theta),
    )
    for axes, name, curves, threshold in panels:
        thinned, x_axis, y_axis = log_plot(curves, threshold, intervals=500)
        for n, (run, (x, y)) in enumerate(zip(itertools.cycle(runs.values()), thinned)):
            (line,) = axes.plot(x, y, "o-", ms=4, markevery=[-1] if len(x) else None, clip_on=False)
            line.set(color=style.COLOURS[n % len(style.COLOURS)], zorder=2 + 1 / (1 + n))
            if run.rises <= 100:  # dashes would blur a curve that oscillates
                line.set_linestyle(_DASHES[n % len(_DASHES)])
        axes.set(xscale="log", yscale="log", xlim=x_axis[:2], ylim=y_axis[:2])
        for axis, ticks in ((axes.xaxis, x_axis.ticks), (axes.yaxis, y_axis.ticks)):
            axis.set_ticks([*ticks], [*ticks.values()])
            axis.set_minor_locator(NullLocator())
        axes.grid(color=style.GRID, linewidth=0.7)
        style.label_axes(axes, "epoch", name)
    marks, labels = [*left.lines], [*losses]
    if theta:
        marks.append(right.axhline(theta, color=style.INK, linewidth=1, linestyle="dashdot"))
        labels.append(f"θ = {theta:g}")
    style.add_legend(figure, marks, labels, across=4)
    return figure


def member_curves(runs: Sequence[Run]) -> Figure:
    """Plot the training and validation loss of each member of an ensemble.

    Parameters
    ----------
    runs : sequence of Run
        A run for each member, such as an estimator's `runs_`. A dot marks the lowest validation
        loss of each run that has one.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure, axes = style.new_plot(style.WIDE)
    marks = {}
    for run in runs:
        curves = [("training", run.losses, style.BLUE, "solid")]
        if run.validation_losses is not None:
            curves.append(("validation", run.validation_losses, style.VERMILION, "dashed"))
            best = int(run.validation_losses.argmin())
            point = run.recorded_epochs[best], run.validation_losses[best]
            (marks["lowest validation loss"],) = axes.plot(
                *point, "o", color=style.INK, ms=4, zorder=3
            )
        for name, losses, colour, dashes in curves:
            look = {"color": colour, "linestyle": dashes, "linewidth": 1, "alpha": 0.7}
            (marks[name],) = axes.plot(run.recorded_epochs, losses, **look)  # type: ignore[arg-type]
    if all(run.losses.min() > 0 for run in runs):
        axes.set_yscale("log")
    style.label_axes(axes, "epoch", "mean loss")
    style.add_legend(figure, marks.values(), list(marks), across=3)
    return figure


def histogram(groups: Mapping[str, ArrayLike], x_label: str, y_label: str) -> Figure:
    """Plot a stacked histogram of whole numbers.

    Parameters
    ----------
    groups : mapping of str to array-like of int, each of shape (n,)
        The values of each group, by its name in the legend.
    x_label, y_label : str
        The labels of the axes.

    Returns
    -------
    matplotlib.figure.Figure

    Examples
    --------
    >>> figure = histogram({"solved": [410, 450, 520], "stuck": [900]}, "epochs", "starts")
    >>> [text.get_text() for text in figure.legends[0].get_texts()]
    ['solved', 'stuck']
    """
    figure, axes = style.new_plot((style.WIDE[0], 2.5))
    values = [np.asarray(group) for group in groups.values()]
    low, high = (extreme(np.concatenate(values)) for extreme in (np.min, np.max))
    width = (high - low) // 60 + 1
    edges = np.arange(low, high + width + 1, width) - 0.5
    axes.set_xlim(edges[0] - 3 * width, edges[-1] + 3 * width)
    floor = np.zeros(len(edges) - 1)
    for group, colour in zip(values, itertools.cycle(style.COLOURS)):
        top = floor + np.histogram(group, edges)[0]
        axes.stairs(top, edges, baseline=floor, fill=True, color=colour, linewidth=0)
        floor = top
    style.label_axes(axes, *fitted([x_label], 90), *fitted([y_label], 22, lines=2))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axis.set_major_formatter("{x:,.0f}")
    style.add_legend(figure, axes.patches, [*groups], across=4)
    return figure
