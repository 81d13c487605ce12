"""The features and hidden layers that fit in a number of bytes."""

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
from backpass.model.budget.narrowing import narrowed
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.size import constant_bytes
from backpass.network import Network

WIDEST = 64
COUNTS, STEP = 7, 0.75  # so many numbers of features are tried, each this fraction of the last


class TooSmall(InputError):
    """No model of this table fits in the budget."""


class StudentShape(NamedTuple):
    encoding: Encoding
    hidden: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class ByteBudget:
    """Counts the bytes of students, which take some of `encoding`'s features."""

    teacher: Model
    encoding: Encoding
    max_bytes: int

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

    def bytes_of(self, encoding: Encoding, hidden: Sequence[int] = ()) -> int:
        task = self.teacher.task
        sizes = itertools.pairwise([encoding.width, *hidden, task.outputs])
        layers = [(np.ones((units, inputs)), np.ones(units)) for inputs, units in sizes]
        return constant_bytes(self.model(encoding, Network(layers, "tanh", task.activation)))

    def bytes_by_feature(self) -> Floats:
        """The bytes of a linear model on each feature alone. Raises TooSmall if none fits."""
        every = range(self.encoding.width)
        sizes = [self.bytes_of(narrowed(self.encoding, [n])) for n in every]
        if self.max_bytes < min(sizes):
            raise TooSmall(
                f"no model of this table fits in {self.max_bytes:,} bytes; the least that would do "
                f"is {min(sizes)}"
            )
        return np.array(sizes, float)

    def shapes(self, ranked: Sequence[int]) -> Iterator[StudentShape]:
        """A linear model, and the widest networks on fewer and fewer of the leading features."""

        def most_features(hidden: tuple[int, ...]) -> int:
            return bisect.bisect(
                range(1, len(ranked) + 1),
                self.max_bytes,
                key=lambda count: self.bytes_of(narrowed(self.encoding, ranked[:count]), hidden),
            )

        yield StudentShape(narrowed(self.encoding, ranked[: most_features(())]), ())
        most = most_features((4,)) or most_features((2,)) or most_features((1,))
        for count in dict.fromkeys(round(most * STEP**n) for n in range(COUNTS)):
            if count:
                yield from self._widest(narrowed(self.encoding, ranked[:count]))

    def _widest(self, encoding: Encoding) -> Iterator[StudentShape]:
        for depth in (1, 2):
            options = [(units,) * depth for units in range(1 if depth == 1 else 3, WIDEST + 1)]
            if n := bisect.bisect(
                options, self.max_bytes, key=lambda h: self.bytes_of(encoding, h)
            ):
                yield StudentShape(encoding, options[n - 1])
