"""The activations by name, and the textbook's tanh with its two constants."""

import math
from dataclasses import dataclass

from backpass.common import checks
from backpass.engine.activations import Kind


@dataclass(frozen=True)
class Tanh:
    """f(x) = a·tanh(b·x). The book suggests a = 1.716 and b = 2/3."""

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        checks.number("a", self.a)
        checks.number("b", self.b)

    def __str__(self) -> str:
        return "tanh" if self == Tanh() else f"{self.a:g}·tanh({self.b:g}·x)"


Activation = str | Tanh
OUTPUT = tuple(kind.name.lower() for kind in Kind)
HIDDEN = tuple(name for name in OUTPUT if name != "softmax")


def for_engine(activation: Activation) -> tuple[Kind, float, float]:
    if isinstance(activation, Tanh):
        return Kind.TANH, activation.a, activation.b
    return Kind[activation.upper()], 1.0, 1.0


def reach(activation: Activation) -> tuple[float, float]:
    """The lowest and the highest value that a unit can approach."""
    kind, a, _ = for_engine(activation)
    return {
        Kind.IDENTITY: (-math.inf, math.inf),
        Kind.TANH: (-a, a),
        Kind.RELU: (0.0, math.inf),
        Kind.SILU: (-0.2785, math.inf),
    }.get(kind, (0.0, 1.0))
