"""How training went."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike, NDArray

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.training.runs import Run

_DASHES = ("solid", (0, (5, 1.5)), (0, (1, 1)))


def learning_curves(runs: Run | Mapping[str, Run], theta: float | None = None) -> Figure:
    """J and ‖∇J‖ against the epoch for each named run, with θ marked and a dot at each end."""
    runs = {"training": runs} if isinstance(runs, Run) else runs
    figure = style.new_figure(style.WIDE)
    left, right = figure.subplots(1, 2)
    looks = zip(itertools.cycle(style.COLOURS), itertools.cycle(_DASHES))
    for layer, (run, (colour, dashes)) in enumerate(zip(runs.values(), looks, strict=False)):
        for axes, values in ((left, run.losses), (right, run.gradient_norms)):
            kept = outline(values)
            axes.plot(
                run.recorded_epochs[kept],
                values[kept],
                color=colour,
                linestyle="solid" if run.rises > 100 else dashes,
                marker="o",
                markersize=4,
                markevery=[-1] if len(kept) else None,
                zorder=2 + 1 / (1 + layer),
            )
    marks, labels = [*left.lines], [*runs]
    if theta:
        marks.append(right.axhline(theta, color=style.INK, linewidth=1, linestyle="dashdot"))
        labels.append(f"θ = {theta:g}")

    for axes, name in ((left, "criterion J"), (right, "gradient norm ‖∇J‖")):
        style.label_axes(axes, "epoch", name)
        axes.grid(color="#e6e9ec", linewidth=0.7)
        axes.set_xscale("log")
        axes.set_xlim(0.8, 1.4 * max(10, *(run.epochs for run in runs.values())))
        _tick_decades(axes.xaxis)
        low, high = axes.dataLim.minposy, axes.dataLim.ymax
        if high > 20 * low:
            axes.set_yscale("log")
            _tick_decades(axes.yaxis)
        else:
            axes.set_ylim(0, 1.08 * high if high > 0 else 1)
    style.add_legend(figure, marks, labels, across=4)
    return figure


def member_curves(runs: Sequence[Run]) -> Figure:
    """Each member's training and validation loss, with a dot on the epoch that it kept."""
    figure = style.new_figure(style.WIDE)
    axes, marks = figure.subplots(), {}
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
    """How the whole numbers of each named group spread, stacked."""
    figure = style.new_figure((style.WIDE[0], 2.5))
    axes = figure.subplots()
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
    style.label_axes(axes, x_label, y_label)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
        axis.set_major_formatter("{x:,.0f}")
    style.add_legend(figure, axes.patches, [*groups], across=4)
    return figure


def outline(values: Floats, spans: int = 500) -> NDArray[np.intp]:
    """The points that give a long curve its look on a log axis: each span's lowest and highest."""
    drawable = np.flatnonzero(np.abs(values) < 1e100)
    if len(drawable) <= 2 * spans:
        return drawable
    cuts = np.unique(np.geomspace(1, len(drawable) - 1, spans).astype(int))
    parts = np.split(drawable, cuts)
    return np.unique([(p[values[p].argmin()], p[values[p].argmax()]) for p in parts])


def _tick_decades(axis: Axis) -> None:
    """Plain labels and no minor ticks: Matplotlib's own take longer than the rest of the plot."""
    axis.set_major_locator(LogLocator(numticks=8))
    axis.set_major_formatter(lambda x, _: f"{x:,.0f}" if 1 <= x < 1e6 else f"{x:g}")
    axis.set_minor_locator(NullLocator())
