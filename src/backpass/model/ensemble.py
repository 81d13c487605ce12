"""A finished model: an encoding, and networks whose outputs are averaged."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.checks import Floats
from backpass.model.encoding import Encoding
from backpass.model.targets import Target
from backpass.network import Network
from backpass.tables.columns import Column


@dataclass(frozen=True, eq=False)
class Model:
    """Each member takes the first so many of the encoding's features, and gives probabilities or
    values in the target's own units: no other scaling stands between.
    """

    encoding: Encoding
    target: Target
    members: tuple[Network, ...]
    shares: tuple[float, ...]  # each member's weight in the average
    named: bool  # whether the columns' names were given, or made up from their positions

    def outputs(self, columns: Sequence[Column]) -> Floats:
        """Rows × outputs: probabilities, or values."""
        mean = np.empty((len(columns[0]), self.members[0].sizes[-1]))
        for rows, each in self._opinions(columns):
            mean[rows] = np.einsum("m,mpk->pk", self.shares, each)
        return mean

    def predict(self, columns: Sequence[Column]) -> NDArray[Any]:
        return self.target.decode(self.outputs(columns))

    def spread(self, columns: Sequence[Column]) -> Floats:
        """The weighted standard deviation of the members' outputs."""
        spread = np.empty((len(columns[0]), self.members[0].sizes[-1]))
        for rows, each in self._opinions(columns):
            offsets = (each - np.einsum("m,mpk->pk", self.shares, each)) / self.target.scale
            spread[rows] = (
                self.target.scale * np.einsum("m,mpk->pk", self.shares, offsets**2) ** 0.5
            )
        return spread

    def _opinions(self, columns: Sequence[Column]) -> Iterator[tuple[slice, Floats]]:
        for rows, features in self.encoding.chunks(columns):
            yield rows, np.array([net.predict(features[:, : net.sizes[0]]) for net in self.members])
