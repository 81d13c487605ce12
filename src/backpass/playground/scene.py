"""An experiment's data and networks as pictures, for both the page and the downloaded figures."""

from functools import cached_property

import numpy as np

from backpass.common.checks import Floats
from backpass.common.text import rounded
from backpass.figures import style
from backpass.figures.content import regions
from backpass.figures.content.regions import COLOURS, RESOLUTION, SHAPES, Pixels, signed, tinted
from backpass.lab.experiment import Experiment
from backpass.network import Network
from backpass.playground.ticks import Ticks, date_ticks, number_ticks
from backpass.tables.columns import ColumnKind

MOST_POINTS = 1500


class Scene:
    """The plane has the two inputs as its axes or, with one input, that and the target."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment = experiment
        self.dataset = dataset = experiment.dataset
        self.one_input = len(dataset.inputs) == 1
        positions = np.column_stack([dataset.X, dataset.y])[:, :2]
        self.axis_names = [*dataset.inputs, dataset.target][:2]
        self.has_y_axis = not (self.one_input and dataset.classes)  # it would repeat the legend
        # Clicked points do not count here, or each click would move the axes.
        given = len(dataset.y) - dataset.added
        self.plane = regions.plane_around(positions[:given])
        self.target_range = float(dataset.y[:given].min()), float(dataset.y[:given].max())

        # Spawned, because seed 0 itself would pick exactly the rows that it holds out.
        sample = np.random.default_rng(0).spawn(1)[0].permutation(given)[:MOST_POINTS]
        shown = np.r_[sample, given : len(dataset.y)]
        colours, shapes = [COLOURS[0]] * len(shown), [SHAPES[0]] * len(shown)
        if dataset.classes:
            classes = dataset.y[shown].astype(int)
            colours, shapes = [COLOURS[n] for n in classes], [SHAPES[n] for n in classes]
        elif not self.one_input:
            shades = signed(self._relative(dataset.y[shown]))
            colours = [f"#{bytes(rgba[:3]).hex()}" for rgba in shades]
        self.points = [*zip(positions[shown], colours, shapes, experiment.held[shown], strict=True)]

    @property
    def key(self) -> list[tuple[str, str, str]]:
        """The legend of the points: a label, a colour and a shape for each entry."""
        if self.dataset.classes:
            return list(zip(self.dataset.class_names, COLOURS, SHAPES, strict=False))
        if self.one_input:
            return [("data", COLOURS[0], SHAPES[0])]
        (target,) = style.fitted([self.dataset.target], 14)
        low, high = (f"{target} {text}" for text in _told_apart(*self.target_range))
        return [(high, COLOURS[0], SHAPES[0]), (low, COLOURS[1], SHAPES[0])]

    @property
    def output_names(self) -> list[str]:
        if self.experiment.output == "softmax":
            return self.dataset.class_names
        return ["z" if self.dataset.classes else self.dataset.target]

    @cached_property
    def unit_names(self) -> list[str]:
        """Those of the inputs and then the outputs, cut to fit under a unit."""
        return style.fitted([*self.dataset.inputs, *self.output_names], 16)

    @property
    def ticks(self) -> list[Ticks]:
        """Those of the x axis and of the y axis."""
        dates = [column.kind == ColumnKind.DATE for column in self.dataset.columns]
        return [
            (date_ticks if is_date else number_ticks)(float(low), float(high))
            for low, high, is_date in zip(*self.plane, [*dates, False], strict=False)
        ]

    def regions(self, network: Network) -> tuple[Pixels, Floats]:
        """An image of the predictions, and the class boundaries or the fitted curve."""
        X = self._grid(RESOLUTION)
        outputs = self.experiment.predict(network, X)
        if self.one_input and not self.dataset.classes:
            return signed(np.zeros((1, 1))), np.column_stack([X, outputs])
        if self.one_input:
            outputs = np.tile(outputs, (RESOLUTION, 1))
        outputs = outputs.reshape(RESOLUTION, RESOLUTION, -1)
        if self.dataset.classes:
            return regions.class_regions(self.plane, outputs)
        return signed(0.7 * self._relative(outputs[..., 0])), np.empty((0, 2))

    def unit_images(self, network: Network) -> list[list[Pixels]]:
        """For each layer, inputs first, a small image of each unit's output over the plane."""
        side = 64 if sum(network.sizes) < 12 else 40
        X = self._grid(side)
        outputs: list[Floats] = [2 * (X - X.min(0)) / np.ptp(X, axis=0) - 1]
        for depth in range(1, len(network.layers)):
            first_layers = Network(network.layers[:depth], network.hidden, network.activations[0])
            outputs.append(first_layers.predict(self.experiment.scaled(X), threads=1))
        z = self.experiment.predict(network, X)
        outputs.append(z if self.dataset.classes else self._relative(z))
        images = [[_unit_image(y.reshape(-1, side)) for y in layer.T] for layer in outputs]
        if network.output == "softmax" and not self.one_input:  # each in its class's colour
            images[-1] = [tinted(n, 0.85 * y.reshape(side, side)) for n, y in enumerate(z.T)]
        return images

    def _grid(self, side: int) -> Floats:
        """The inputs at each pixel or, with one input, at each column of pixels."""
        grid = self.plane.grid(side)
        return grid[:side, :1] if self.one_input else grid

    def _relative(self, y: Floats) -> Floats:
        """−1 at the data's lowest target, and 1 at its highest."""
        return np.interp(y, self.target_range, (-1, 1))


def _told_apart(low: float, high: float) -> tuple[str, str]:
    """Rounded, but not so far that they look equal."""
    digits = next((n for n in range(4, 17) if rounded(low, n) != rounded(high, n)), 17)
    return rounded(low, digits), rounded(high, digits)


def _unit_image(y: Floats) -> Pixels:
    y = y / max(np.abs(y).max(), 1)
    if len(y) == 1:  # one input: fill the area between 0 and the curve, with a soft edge
        heights = np.linspace(-1.1, 1.1, y.size)[:, None]
        depth_inside = np.sign(heights) * (y - heights)
        y = np.sign(heights) * (16 * depth_inside).clip(0, 1)
    return signed(0.8 * y)
