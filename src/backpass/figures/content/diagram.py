"""The layout of a network diagram: a column of units for each layer, and a line for each weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from backpass.common.checks import Floats
from backpass.network import Network


class Edge(NamedTuple):
    layer: int  # of the unit that it leaves
    start: float  # the heights of its two ends
    end: float
    weight: float
    thickness: float  # from 0 to 1


def unit_heights(network: Network) -> list[Floats]:
    """For each layer, the heights of its units between 0 and 1, from the top down."""
    return [1 - (np.arange(size) + 0.5) / size for size in network.sizes]


def edges(network: Network, heights: Sequence[Floats]) -> list[Edge]:
    # The scale stays fixed until a weight passes 3, so that small weights are seen to grow.
    largest = max(3, *(np.abs(W).max() for W, _ in network.layers))
    lines = []
    for layer, (W, _) in enumerate(network.layers):
        starts, ends = heights[layer].tolist(), heights[layer + 1].tolist()
        for (j, i), w in np.ndenumerate(W):
            lines.append(Edge(layer, starts[i], ends[j], float(w), float(abs(w) / largest)))
    return lines
