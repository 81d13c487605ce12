"""The Bokeh plots. Each is built once, and from then on only its data changes."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, FixedTicker, PlainText, Range1d, Span
from bokeh.plotting import figure

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.figures.curves import outline
from backpass.network import Network
from backpass.playground import words
from backpass.playground.experiment import Curves, Experiment
from backpass.playground.scene import Pixels, Scene

PINNED, HELD_OUT = "#9aa3ab", style.VERMILION


def _plot(name: str, **options: Any) -> Any:
    ranges = {"x_range": Range1d(1, 10), "y_range": Range1d(1, 10)}
    plot: Any = figure(name=name, tools="", toolbar_location=None, **ranges, **options)
    plot.update(sizing_mode="stretch_both", outline_line_color=None, min_border_right=14)
    for axis in plot.axis:  # page.css sizes the texts
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None)
        axis.update(axis_line_color=style.GREY, major_tick_line_color=style.GREY, major_tick_in=0)
        axis.update(axis_label_text_color=style.INK, axis_label_standoff=2)
    return plot


def _source(*names: str) -> ColumnDataSource:
    return ColumnDataSource({name: [] for name in names})


def _packed(pixels: Pixels) -> Any:
    return pixels.view(np.uint32)[..., 0]


class RegionsPlot:
    """The network's answers over the plane, with the data on top."""

    def __init__(self) -> None:
        self.plot = plot = _plot("regions")
        self._image, self._line = _source("image", "x", "y", "dw", "dh"), _source("x", "y")
        self._points = _source("x", "y", "marker", "colour", "rim", "width", "size")
        plot.grid.visible = False
        plot.image_rgba(source=self._image)
        look = {"fill_color": "colour", "line_color": "rim", "line_width": "width"}
        plot.scatter(source=self._points, marker="marker", size="size", **look)
        plot.line(source=self._line, color=style.INK, line_width=2)
        self._names: list[str] = []

    def show_data(self, scene: Scene) -> None:
        (left, bottom), (right, top) = scene.low, scene.high
        self.plot.x_range.update(start=left, end=right)
        self.plot.y_range.update(start=bottom, end=top)
        self.plot.yaxis.visible = not (scene.flat and scene.dataset.classes)  # the key names them
        if self._names != scene.dataset.axes:
            self._names = scene.dataset.axes
            for axis, name in zip(self.plot.axis, self._names, strict=True):
                # A bare string could be taken for TeX.
                axis.axis_label = PlainText(style.shortened(name, 50))
        count, colours = len(scene.y), scene.point_colours
        rim = "white" if scene.dataset.classes or scene.flat else style.GREY
        points = {
            "x": scene.points[:, 0].tolist(),
            "y": scene.points[:, 1].tolist(),
            "marker": scene.point_shapes,
            "colour": np.where(scene.held, "white", colours).tolist(),
            "rim": np.where(scene.held, colours, rim).tolist(),
            "width": np.where(scene.held, 2, 0.8).tolist(),
            "size": [float(np.interp(count, (8, 40, 1000), (20, 11, 6)))] * count,
        }
        if points != self._points.data:
            self._points.data = points

    def show(self, scene: Scene, network: Network) -> None:
        pixels, line = scene.regions(network)
        (x, y), (dw, dh) = scene.low, scene.high - scene.low
        self._image.data = {"image": [_packed(pixels)], "x": [x], "y": [y], "dw": [dw], "dh": [dh]}
        self._line.data = {"x": line[:, 0], "y": line[:, 1]}


class NetworkPlot:
    """Each unit as a picture of its response, and each weight as a line."""

    def __init__(self) -> None:
        self.plot = plot = _plot("network", x_axis_type=None, y_axis_type=None, min_border=0)
        self._tiles, self._names = _source("image", "x", "y", "w", "h"), _source("x", "y", "text")
        self._weights = [_source("x0", "y0", "x1", "y1", "width") for _ in range(2)]
        looks = (style.BLUE, "solid"), (style.VERMILION, "9 3")
        for source, (colour, dash) in zip(self._weights, looks, strict=True):
            plot.segment(source=source, line_width="width", color=colour, line_dash=dash, alpha=0.8)
        plot.image_rgba(source=self._tiles, dw="w", dh="h", anchor="center")
        plot.rect(source=self._tiles, width="w", height="h", fill_color=None, line_color=style.INK)
        look = {"text_color": style.INK, "background_fill_color": "white", "padding": 1}
        self._text = plot.text(source=self._names, anchor="top_center", **look).glyph
        plot.x_range, plot.y_range = Range1d(0, 1), Range1d(0, 1)
        self._size = [600, 400]
        self._shown: tuple[Scene, Network] | None = None
        for n, name in enumerate(("inner_width", "inner_height")):
            plot.on_change(name, lambda attr, old, new, n=n: self._resize(n, new))

    def _resize(self, dimension: int, pixels: int) -> None:
        self._size[dimension] = max(pixels, 100)
        if self._shown:
            self.show(*self._shown)

    def show(self, scene: Scene, network: Network) -> None:
        self._shown, sizes, (width, height) = (scene, network), network.sizes, self._size
        font = round(np.clip(min(width / 36, height / 28), 11, 22))
        self._text.text_font_size = f"{font}px"
        sides = np.minimum(0.84 * height / np.array(sizes), min(width / 2 / len(sizes), height / 4))
        sides[-1] = min(sides[-1], 0.95 * height / sizes[-1] - 1.5 * font)  # room for the names
        edge = max(sides.max() / 2 + 4, 0.11 * width) / width
        across = np.linspace(edge, 1 - edge, len(sizes))
        ups = [1 - (np.arange(size) + 0.5) / size for size in sizes]
        ups[-1] += 0.7 * font / height * (sizes[-1] > 2)
        w, h = sides / width, sides / height
        self._tiles.data = {
            "image": [_packed(tile) for layer in scene.tiles(network) for tile in layer],
            "x": np.repeat(across, sizes).tolist(),
            "y": np.concatenate(ups).tolist(),
            "w": np.repeat(w, sizes).tolist(),
            "h": np.repeat(h, sizes).tolist(),
        }
        lines = np.array(
            [
                (across[m] + w[m] / 2, ups[m][i], across[n] - w[n] / 2, ups[n][j], weight)
                for (m, n), (W, _) in zip(pairwise(range(len(sizes))), network.layers, strict=True)
                for (j, i), weight in np.ndenumerate(W)
            ]
        )
        # One scale while the weights are moderate, so that they can be seen to grow.
        weights = lines[:, 4].copy()
        boldest = np.interp(len(weights), (6, 100), (9, 4)) * height / 400
        lines[:, 4] = 0.3 + boldest * np.abs(weights) / max(np.abs(weights).max(), 3)
        for source, rows in zip(self._weights, (weights >= 0, weights < 0), strict=True):
            source.data = dict(zip(source.data, lines[rows].T.round(4).tolist(), strict=True))

        names = [column.name for column in scene.dataset.inputs]
        names += words.output_names(scene.experiment)
        labels = {
            "x": [across[0]] * sizes[0] + [across[-1]] * sizes[-1],
            "y": [y - h[n] / 2 - 3 / height for n in (0, -1) for y in ups[n]],
            "text": [style.shortened(name, 13) for name in names],
        }
        if labels != self._names.data:
            self._names.data = labels


class CurvePlot:
    """One of the learning curves, on logarithmic axes, with a mark at the epoch shown."""

    def __init__(self, name: str, label: str) -> None:
        self.plot = plot = _plot(name, x_axis_type="log", y_axis_type="log")
        plot.xaxis.axis_label, plot.yaxis.axis_label = "epoch", label
        plot.grid.grid_line_color = "#e6e9ec"
        for axis, grid in zip(plot.axis, plot.grid, strict=True):
            axis.ticker = grid.ticker = FixedTicker()
        self._pinned, self._held_out, self._own = (_source("x", "y") for _ in range(3))
        plot.line(source=self._pinned, color=PINNED, line_width=4)
        plot.line(source=self._held_out, color=HELD_OUT, line_width=2, line_dash="6 3")
        plot.line(source=self._own, color=style.BLUE, line_width=2)
        self._limit = Span(dimension="width", line_color=style.INK, line_dash="dotted")
        self._mark = Span(dimension="height", line_color=style.INK, line_width=1.5)
        plot.add_layout(self._limit)
        plot.add_layout(self._mark)

    def show(self, *curves: tuple[Floats, Floats] | None, limit: float = 0) -> None:
        """The run's own curve, the held-out rows' and the pinned run's."""
        heights, last = [np.array([limit] if limit else [])], 10.0
        for source, curve in zip((self._own, self._held_out, self._pinned), curves, strict=True):
            x, y = curve or np.empty((2, 0))
            kept = outline(y, spans=150)
            x, y = x[kept], y[kept].clip(1e-30)
            if len(x) or len(source.data["x"]):
                source.data = {"x": x.tolist(), "y": y.tolist()}
            heights.append(y)
            last = max(last, x.max(initial=0))
        known = np.concatenate(heights)
        low, high = (known.min(), known.max()) if len(known) else (0.1, 1)
        # Round limits seldom change, which is calmer and spares the browser a new layout.
        low, high, last = _rounded(low / 1.2, -1), _rounded(high * 1.2, 1), _rounded(last * 1.1, 1)
        self.plot.x_range.end = last
        self.plot.y_range.update(start=low, end=high)
        _tick(self.plot.xaxis[0], 1, last, steps=(1,))
        _tick(self.plot.yaxis[0], low, high, (1,) if high > 50 * low else (1, 2, 5))
        self._limit.location = limit or None

    def mark(self, epoch: int) -> None:
        self._mark.location = max(epoch, 1)


def _rounded(value: float, direction: int) -> float:
    """To half a decade: up for 1, and down for −1."""
    return float(10 ** (direction * math.ceil(direction * 2 * math.log10(value)) / 2))


def _tick(axis: Any, low: float, high: float, steps: tuple[int, ...]) -> None:
    """A few short labels: Bokeh's own overlap on a small logarithmic axis, or leave it bare."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [step * 10.0**power for power in powers for step in steps]
    ticks = [tick for tick in ticks if low <= tick <= high]
    ticks = ticks[:: 1 + len(ticks) // 7]
    if ticks != axis.ticker.ticks:
        axis.ticker.ticks = ticks
        axis.major_label_overrides = {
            tick: f"{tick / 1e3:g}k" if 1e3 <= tick < 1e6 else f"{tick:g}" for tick in ticks
        }


class CurvePlots:
    def __init__(self) -> None:
        self.both = CurvePlot("losses", "criterion J"), CurvePlot("norms", "gradient ‖∇J‖")

    def show(self, experiment: Experiment, own: Curves, pinned: Curves | None) -> None:
        held_out = own.held_out
        if experiment.held_count and not experiment.settings.average:  # as if of as many rows
            held_out = held_out * (len(experiment.y) / experiment.held_count - 1)
        self.both[0].show(
            (own.epochs, own.losses),
            (own.epochs, held_out),
            (pinned.epochs, pinned.losses) if pinned else None,
        )
        self.both[1].show(
            (own.epochs, own.gradient_norms),
            None,
            (pinned.epochs, pinned.gradient_norms) if pinned else None,
            limit=experiment.settings.theta,
        )
