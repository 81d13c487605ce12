"""The features and hidden layers that a number of bytes can pay for."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model.blocks import BASIC
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.narrowing import narrowed
from backpass.model.size import constant_bytes
from backpass.network import Network

WIDEST = 64
STEP = 0.75  # each number of features that is tried, over the one before
COUNTS = 7  # how many are tried


class TooSmall(InputError):
    """No model of this table fits in the budget."""


class Plan(NamedTuple):
    encoding: Encoding
    hidden: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Purse:
    """Prices models of some of an encoding's features, for the teacher's task."""

    teacher: Model
    encoding: Encoding
    budget: int

    def model(self, encoding: Encoding, network: Network) -> Model:
        return replace(
            self.teacher,
            encoding=encoding,
            members=(network,),
            shares=(1.0,),
            blocks=(BASIC,),
            training=None,
            float32_limit=0.0,
            intervals=None,
        )

    def price(self, encoding: Encoding, hidden: Sequence[int] = ()) -> int:
        task = self.teacher.task
        sizes = itertools.pairwise([encoding.width, *hidden, task.outputs])
        layers = [(np.ones((units, inputs)), np.ones(units)) for inputs, units in sizes]
        return constant_bytes(self.model(encoding, Network(layers, "tanh", task.activation)))

    def prices_alone(self) -> Floats:
        """Of a linear model on each feature by itself. It refuses a budget below them all."""
        every = range(self.encoding.width)
        prices = [self.price(narrowed(self.encoding, [n])) for n in every]
        if self.budget < min(prices):
            raise TooSmall(
                f"no model of this table fits in {self.budget:,} bytes; the least that would do "
                f"is {min(prices)}"
            )
        return np.array(prices, float)

    def plans(self, ranked: Sequence[int]) -> Iterator[Plan]:
        """A linear model, and the widest networks on fewer and fewer of the leading features."""

        def most_features(hidden: tuple[int, ...]) -> int:
            return bisect.bisect(
                range(1, len(ranked) + 1),
                self.budget,
                key=lambda count: self.price(narrowed(self.encoding, ranked[:count]), hidden),
            )

        yield Plan(narrowed(self.encoding, ranked[: most_features(())]), ())
        most = most_features((4,)) or most_features((2,)) or most_features((1,))
        for count in dict.fromkeys(round(most * STEP**n) for n in range(COUNTS)):
            if count:
                yield from self._widest(narrowed(self.encoding, ranked[:count]))

    def _widest(self, encoding: Encoding) -> Iterator[Plan]:
        for depth in (1, 2):
            shapes = [(units,) * depth for units in range(1 if depth == 1 else 3, WIDEST + 1)]
            if n := bisect.bisect(shapes, self.budget, key=lambda h: self.price(encoding, h)):
                yield Plan(encoding, shapes[n - 1])
