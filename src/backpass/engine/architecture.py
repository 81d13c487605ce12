"""A network's shape, and where its layers lie in the flat vector of weights."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.activations import Units


class Architecture(NamedTuple):
    """The layer sizes, each non-input layer's activation, and the dtype."""

    sizes: tuple[int, ...]
    activations: tuple[Units, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return sum((fan_in + 1) * units for fan_in, units in itertools.pairwise(self.sizes))

    def starts(self) -> list[tuple[int, int]]:
        """Where each layer's W and b start in a flat vector. It holds every W, then every b."""
        starts, w, b = [], 0, self.size - sum(self.sizes[1:])
        for fan_in, units in itertools.pairwise(self.sizes):
            starts.append((w, b))
            w, b = w + units * fan_in, b + units
        return starts

    def split(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """Views of a flat vector as (W, b) per layer."""
        shapes = zip(itertools.pairwise(self.sizes), self.starts(), strict=True)
        return [
            (flat[w : w + units * fan_in].reshape(units, fan_in), flat[b : b + units])
            for (fan_in, units), (w, b) in shapes
        ]
