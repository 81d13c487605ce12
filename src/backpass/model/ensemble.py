"""A finished model: an encoding, and networks whose outputs are averaged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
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
        return self.encoding.apply(self._mean, columns, self.members[0].sizes[-1])

    def predict(self, columns: Sequence[Column]) -> NDArray[Any]:
        return self.target.decode(self.outputs(columns))

    def spread(self, columns: Sequence[Column]) -> Floats:
        """The weighted standard deviation of the members' outputs."""
        return self.encoding.apply(self._deviation, columns, self.members[0].sizes[-1])

    def _mean(self, features: Floats) -> Floats:
        return np.asarray(sum(share * each for share, each in self._opinions(features)))

    def _deviation(self, features: Floats) -> Floats:
        opinions, scale = self._opinions(features), self.target.scale
        mean = sum(share * each for share, each in opinions)
        return np.asarray(
            scale * sum(s * ((each - mean) / scale) ** 2 for s, each in opinions) ** 0.5
        )

    def _opinions(self, features: Floats) -> list[tuple[float, Floats]]:
        return [
            (share, member.predict(features[:, : member.sizes[0]], threads=1))
            for share, member in zip(self.shares, self.members, strict=True)
            if share
        ]
