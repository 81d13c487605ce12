"""A network's outputs over a plane: the coloured regions, their boundaries and the data points."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.figures import style

COLOURS = (*style.COLOURS, "#56b4e9", "#d5c711", style.INK, "#8c510a", "#999999")  # by class
SHAPES = ("circle", "triangle", "square", "diamond", "inverted_triangle") * 2
RESOLUTION = 160  # pixels along each side of the plane
TINT = 0.34  # the strongest colour behind the data
_RGB = np.array([list(bytes.fromhex(colour[1:])) for colour in COLOURS])

Pixels = NDArray[np.uint8]  # rows from the bottom up × columns × RGBA
Point = tuple[Floats, str, str, bool]  # its position, colour and shape, and whether it is held out


class Plane(NamedTuple):
    """A rectangle, given by its lower left and upper right corners."""

    low: Floats
    high: Floats

    def centres(self, side: int) -> Floats:
        """The x and the y of the centres of side × side pixels, as 2 × side."""
        return (self.low + (np.arange(side)[:, None] + 0.5) / side * (self.high - self.low)).T

    def grid(self, side: int) -> Floats:
        """The centre of every pixel, as side² × 2."""
        return np.stack(np.meshgrid(*self.centres(side)), axis=-1).reshape(-1, 2)


def plane_around(points: Floats) -> Plane:
    span = np.ptp(points, axis=0)
    span = np.where(span > 1e-9 * np.abs(points).max(0), span, 1)  # a constant has no width
    margin = span * (0.3 if len(points) < 10 else 0.08)
    return Plane(points.min(0) - margin, points.max(0) + margin)


def class_regions(plane: Plane, outputs: Floats) -> tuple[Pixels, Floats]:
    """Pixels in the colour of the winning class, and the boundaries as points with NaN at gaps.

    `outputs` is side × side × classes. A single output stands for two classes, by its sign.
    """
    if outputs.shape[-1] == 1:
        outputs = np.concatenate([outputs, -outputs], axis=-1) / 2
    winner, ranked = outputs.argmax(-1), np.sort(outputs)
    best, second = ranked[..., -1], ranked[..., -2]
    x, y = plane.centres(len(outputs))
    lines = [np.empty((0, 2))]
    for n in np.unique(winner)[:-1]:  # the others' boundaries enclose the last class too
        lead = outputs[..., n] - np.where(winner == n, second, best)
        for line in contour_generator(x, y, lead, line_type="Separate").lines(0):
            lines += [np.asarray(line), np.full((1, 2), np.nan)]
    confidence = (best - second).clip(0, 1)
    return tinted(winner, TINT * (0.2 + 0.8 * confidence)), np.vstack(lines)


def markers(points: Iterable[Point]) -> dict[str, list[Any]]:
    """A column for each property of the points' markers. Sizes are in screen pixels."""
    rows = []
    for (x, y), colour, shape, held_out in points:
        if held_out:
            rows.append((x, y, shape, "white", colour, 2.0))
        else:  # a pale shade, as of a numeric target, needs a dark rim
            rows.append((x, y, shape, colour, "white" if colour in COLOURS else style.GREY, 0.8))
    names = "x", "y", "marker", "colour", "rim", "width"
    size = float(np.interp(len(rows), (8, 40, 1000), (20, 11, 6)))
    columns = {name: [row[n] for row in rows] for n, name in enumerate(names)}
    return columns | {"size": [size] * len(rows)}


def signed(values: Floats) -> Pixels:
    """Blue for +1, white for 0 and vermilion for −1, as for the targets and the weights."""
    return tinted(np.where(values < 0, 1, 0), np.abs(values))


def tinted(classes: int | NDArray[np.intp], strength: Floats) -> Pixels:
    """White at a strength of 0, and the class's colour at 1."""
    pixels = np.full((*strength.shape, 4), 255, np.uint8)
    pixels[..., :3] = 255 - strength[..., None] * (255 - _RGB[classes])
    return pixels
