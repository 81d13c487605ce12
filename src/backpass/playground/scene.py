"""The pictures of one network as arrays, for the page and for the saved figures alike."""

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.figures import style
from backpass.network import Network
from backpass.playground.experiment import Experiment

COLOURS = (*style.COLOURS, "#56b4e9", "#d5c711", style.INK, "#8c510a", "#999999")
SHAPES = ("circle", "triangle", "square", "diamond", "inverted_triangle")
FINE = 160  # pixels along the side of the regions
MOST_POINTS = 1500
TINT = 0.34  # the strongest colour behind the data

Pixels = NDArray[np.uint8]  # rows from the bottom up × columns × RGBA
_INKS = np.array([list(bytes.fromhex(colour[1:])) for colour in COLOURS])


class Scene:
    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self.dataset = experiment, experiment.dataset
        rows, given = experiment.rows, len(self.dataset.y)
        plane = rows[:given, :2]  # without the clicked points, or each click would move the axes
        margin = np.ptp(plane, axis=0) * (0.3 if given < 10 else 0.08)
        self.low, self.high = plane.min(0) - margin, plane.max(0) + margin
        self.flat = len(self.dataset.inputs) == 1
        self.quantities = float(self.dataset.y.min()), float(self.dataset.y.max())

        # A stream of its own: a seed's would draw just the rows that this seed holds out.
        sample = np.random.default_rng(0).spawn(1)[0].permutation(given)[:MOST_POINTS]
        shown = np.r_[sample, given : len(rows)]
        self.points, self.y, self.held = rows[shown, :2], rows[shown, -1], experiment.held[shown]

    @property
    def point_colours(self) -> list[str]:
        if self.dataset.classes:
            return [COLOURS[int(y)] for y in self.y]
        if self.flat:
            return [style.BLUE] * len(self.y)
        return [f"#{bytes(rgba[:3]).hex()}" for rgba in _signed(self._relative(self.y))]

    @property
    def point_shapes(self) -> list[str]:
        return [SHAPES[int(y) % len(SHAPES) if self.dataset.classes else 0] for y in self.y]

    def regions(self, network: Network) -> tuple[Pixels, Floats]:
        """The answers over the plane, and the boundaries or the fitted curve, with NaN at gaps."""
        x, y, X = self._grid(FINE)
        answers = self.experiment.answers(network, X)
        answers = answers.reshape(-1, FINE, answers.shape[1])
        if not self.dataset.classes and self.flat:
            return _signed(np.zeros((1, 1))), np.column_stack([x, answers[0, :, 0]])
        if not self.dataset.classes:
            return _signed(0.7 * self._relative(answers[..., 0])), np.empty((0, 2))

        answers = np.broadcast_to(answers, (FINE, *answers.shape[1:]))
        winner, (second, first) = answers.argmax(-1), np.sort(answers).T[-2:].swapaxes(1, 2)
        lines = [np.empty((0, 2))]
        for n in np.unique(winner)[:-1]:
            lead = answers[..., n] - np.where(winner == n, second, first)
            for line in contour_generator(x, y, lead, line_type="Separate").lines(0):
                lines += [np.asarray(line), np.full((1, 2), np.nan)]
        return _tinted(winner, TINT * (0.2 + 0.8 * (first - second))), np.vstack(lines)

    def responses(self, network: Network) -> list[list[Floats]]:
        """Every unit's output over the plane or, for one input, along it; each within ±1."""
        side = 64 if sum(network.sizes) < 12 else 40
        X = self._grid(side)[2]
        scaled, layers, hidden = self.experiment.scaled(X), network.layers, network.hidden
        columns = [2 * (X - X.min(0)) / np.ptp(X, axis=0) - 1]
        for depth in range(1, len(layers)):
            columns.append(Network(layers[:depth], hidden, hidden).predict(scaled, threads=1))
        if self.dataset.classes:
            columns.append(network.predict(scaled, threads=1))
        else:
            columns.append(self._relative(self.experiment.answers(network, X)))
        return [[y.reshape(-1, side) / max(np.abs(y).max(), 1) for y in Y.T] for Y in columns]

    def tiles(self, network: Network) -> list[list[Pixels]]:
        """A small picture of each response. A class's own output takes the class's colour."""
        responses = self.responses(network)
        tiles = [[_tile(response) for response in layer] for layer in responses]
        if network.output == "softmax" and not self.flat:
            tiles[-1] = [_tinted(n, 0.85 * y) for n, y in enumerate(responses[-1])]
        return tiles

    def _grid(self, side: int) -> tuple[Floats, Floats, Floats]:
        """The centres of the pixels: across, up, and as rows of inputs."""
        x, y = (self.low + (np.arange(side)[:, None] + 0.5) / side * (self.high - self.low)).T
        plane = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        return x, y, x[:, None] if self.flat else plane

    def _relative(self, quantities: Floats) -> Floats:
        """−1 at the data's lowest target, and 1 at its highest."""
        return np.interp(quantities, self.quantities, (-1, 1))


def _tile(response: Floats) -> Pixels:
    if len(response) == 1:  # a graph: the area between 0 and the response is filled
        heights = np.linspace(-1.1, 1.1, response.size)[:, None]
        response = np.sign(heights) * ((np.sign(heights) * (response - heights)) * 16).clip(0, 1)
    return _signed(0.8 * response)


def _signed(values: Floats) -> Pixels:
    """Blue for positive and vermilion for negative, as for the targets and the weights."""
    return _tinted((values < 0).astype(int), np.abs(values))


def _tinted(colours: int | NDArray[np.intp], strength: Floats) -> Pixels:
    pixels = np.full((*strength.shape, 4), 255, np.uint8)
    pixels[..., :3] = 255 - strength[..., None] * (255 - _INKS[colours])
    return pixels
