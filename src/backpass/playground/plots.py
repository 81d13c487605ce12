"""The Bokeh plots. Each is built once, and from then on only its data changes."""

from typing import Any

import numpy as np
from bokeh.models import ColumnDataSource, FixedTicker, PlainText, Range1d, Span
from bokeh.plotting import figure

from backpass.figures import style
from backpass.figures.content.curves import Curve, log_plot
from backpass.figures.content.diagram import edges, unit_heights
from backpass.figures.content.regions import Pixels, markers
from backpass.network import Network
from backpass.playground.curves import LOOKS
from backpass.playground.scene import Scene
from backpass.playground.ticks import Ticks


def _plot(name: str, **options: Any) -> Any:
    ranges = {"x_range": Range1d(1, 10), "y_range": Range1d(1, 10)}
    plot: Any = figure(name=name, tools="", toolbar_location=None, **ranges, **options)
    plot.update(sizing_mode="stretch_both", outline_line_color=None, min_border_right=14)
    for axis in plot.axis:  # page.css sizes the texts
        axis.update(axis_label_text_font_style="normal", minor_tick_line_color=None)
        axis.update(axis_line_color=style.GREY, major_tick_line_color=style.GREY, major_tick_in=0)
        axis.update(axis_label_text_color=style.INK, axis_label_standoff=2)
    for axis, grid in zip(plot.axis, plot.grid, strict=True):
        axis.ticker = grid.ticker = FixedTicker()
    return plot


def _show_ticks(plot: Any, *of_axes: Ticks) -> None:
    for axis, ticks in zip(plot.axis, of_axes, strict=True):
        if ticks != axis.major_label_overrides:
            axis.ticker.ticks, axis.major_label_overrides = [*ticks], ticks


def _source(*names: str) -> ColumnDataSource:
    return ColumnDataSource({name: [] for name in names})


def _packed(pixels: Pixels) -> Any:
    return pixels.view(np.uint32)[..., 0]


class RegionsPlot:
    """The network's predictions over the plane, with the data on top."""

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
        (left, bottom), (right, top) = scene.plane
        self.plot.x_range.update(start=left, end=right)
        self.plot.y_range.update(start=bottom, end=top)
        self.plot.yaxis.visible = scene.has_y_axis
        _show_ticks(self.plot, *scene.ticks)
        names = style.fitted(scene.axis_names, 32, lines=2)
        if self._names != names:
            self._names = names
            for axis, name in zip(self.plot.axis, self._names, strict=True):
                # A bare string could be taken for TeX.
                axis.axis_label = PlainText(name)
        points = markers(scene.points)
        if points != self._points.data:
            self._points.data = points

    def show(self, scene: Scene, network: Network) -> None:
        pixels, line = scene.regions(network)
        (x, y), (dw, dh) = scene.plane.low, scene.plane.high - scene.plane.low
        self._image.data = {"image": [_packed(pixels)], "x": [x], "y": [y], "dw": [dw], "dh": [dh]}
        self._line.data = {"x": line[:, 0], "y": line[:, 1]}


class NetworkPlot:
    """Each unit as an image of its output, and each weight as a line."""

    def __init__(self) -> None:
        self.plot = plot = _plot("network", x_axis_type=None, y_axis_type=None, min_border=0)
        self._units, self._names = _source("image", "x", "y", "w", "h"), _source("x", "y", "text")
        self._weights = [_source("x0", "y0", "x1", "y1", "width") for _ in range(2)]
        looks = (style.BLUE, "solid"), (style.VERMILION, "9 3")
        for source, (colour, dash) in zip(self._weights, looks, strict=True):
            plot.segment(source=source, line_width="width", color=colour, line_dash=dash, alpha=0.8)
        plot.image_rgba(source=self._units, dw="w", dh="h", anchor="center")
        plot.rect(source=self._units, width="w", height="h", fill_color=None, line_color=style.INK)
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
        # Each layer's images are squares, with sides in pixels.
        sides = np.minimum(0.84 * height / np.array(sizes), min(width / 2 / len(sizes), height / 4))
        sides[-1] = min(sides[-1], 0.95 * height / sizes[-1] - 1.5 * font)  # room for the names
        w, h = sides / width, sides / height
        margin = max(sides.max() / 2 + 4, 0.11 * width) / width
        x, heights = np.linspace(margin, 1 - margin, len(sizes)), unit_heights(network)
        if sizes[-1] > 2:  # room for the name under the lowest output
            heights[-1] += 0.7 * font / height
        self._units.data = {
            "image": [_packed(image) for layer in scene.unit_images(network) for image in layer],
            "x": np.repeat(x, sizes).tolist(),
            "y": np.concatenate(heights).tolist(),
            "w": np.repeat(w, sizes).tolist(),
            "h": np.repeat(h, sizes).tolist(),
        }
        layers, starts, ends, weights, thickness = np.array(edges(network, heights)).T
        layer = layers.astype(int)
        left, right = (x + w / 2)[layer], (x - w / 2)[layer + 1]
        widest = np.interp(len(weights), (6, 100), (9, 4)) * height / 400
        lines = np.array([left, starts, right, ends, 0.3 + widest * thickness]).round(4)
        for source, chosen in zip(self._weights, (weights >= 0, weights < 0), strict=True):
            source.data = dict(zip(source.data, lines[:, chosen].tolist(), strict=True))

        labels = {
            "x": [x[0]] * sizes[0] + [x[-1]] * sizes[-1],
            "y": [y - h[n] / 2 - 3 / height for n in (0, -1) for y in heights[n]],
            "text": scene.unit_names,
        }
        if labels != self._names.data:
            self._names.data = labels


class CurvePlot:
    """One of the learning curves, on logarithmic axes, with a mark at the epoch shown."""

    def __init__(self, name: str, label: str) -> None:
        self.plot = plot = _plot(name, x_axis_type="log", y_axis_type="log")
        plot.xaxis.axis_label, plot.yaxis.axis_label = "epoch", label
        plot.grid.grid_line_color = style.GRID
        self._sources = {role: _source("x", "y") for role in LOOKS}
        for role, (colour, width, dashed) in reversed(LOOKS.items()):
            look = {"color": colour, "line_width": width, "line_dash": "6 3" if dashed else "solid"}
            plot.line(source=self._sources[role], name=f"{name}: {role}", **look)
        self._threshold = Span(dimension="width", line_color=style.INK, line_dash="dotted")
        self._mark = Span(dimension="height", line_color=style.INK, line_width=1.5)
        plot.add_layout(self._threshold)
        plot.add_layout(self._mark)

    def show(self, curves: dict[str, Curve], threshold: float = 0) -> None:
        thinned, x_axis, y_axis = log_plot(curves.values(), threshold, intervals=150)
        for role, (x, y) in zip(curves, thinned, strict=True):
            source = self._sources[role]
            if len(x) or len(source.data["x"]):
                source.data = {"x": x.tolist(), "y": y.tolist()}
        self.plot.x_range.end = x_axis.high
        self.plot.y_range.update(start=y_axis.low, end=y_axis.high)
        _show_ticks(self.plot, x_axis.ticks, y_axis.ticks)
        self._threshold.location = threshold or None

    def mark(self, epoch: int) -> None:
        self._mark.location = max(epoch, 1)
