"""The activations by name, and the textbook's tanh with its two constants."""

from dataclasses import dataclass
from typing import Any

from backpass.common import checks
from backpass.common.errors import InputError
from backpass.custom import Activation as Activation
from backpass.engine.activations import ACTIVATION_CODES, ACTIVATIONS, CUSTOM, Units


# Pickles of version 0.1.0 name `backpass.activations.Tanh`, so it must stay in this module.
@dataclass(frozen=True)
class Tanh:
    """The activation f(x) = a·tanh(b·x). Duda, Hart and Stork suggest a = 1.716 and b = 2/3.

    Parameters
    ----------
    a : float, default 1.0
        The amplitude: values lie between −a and a. Positive.
    b : float, default 1.0
        The factor on the unit's net input. Positive.

    Examples
    --------
    >>> import backpass as bp
    >>> bp.Network.random([2, 3, 1], hidden=bp.Tanh(1.716, 2 / 3))
    <Network 2-3-1, hidden 1.716·tanh(0.666667·x), output tanh, float64>
    """

    a: float = 1.0
    b: float = 1.0

    def __post_init__(self) -> None:
        checks.number("a", self.a)
        checks.number("b", self.b)

    def __str__(self) -> str:
        return "tanh" if self == Tanh() else f"{self.a:g}·tanh({self.b:g}·x)"


AnyActivation = str | Tanh | Activation
OUTPUT = tuple(ACTIVATIONS)
HIDDEN = tuple(name for name in OUTPUT if name != "softmax")


def check(name: str, activation: Any, names: tuple[str, ...]) -> None:
    """Require one of the names, a `Tanh` or an `Activation`."""
    if callable(activation):
        raise InputError(f"{name} is a function; give it as bp.Activation(f, derivative)")
    if not isinstance(activation, Tanh | Activation):
        checks.choice(name, activation, names)


def for_engine(activation: AnyActivation) -> Units:
    """The activation as compiled code knows it."""
    if isinstance(activation, Tanh):
        return Units(ACTIVATION_CODES["tanh"], activation.a, activation.b)
    if isinstance(activation, Activation):
        return Units(CUSTOM, custom=activation.functions)
    return Units(ACTIVATION_CODES[activation])


def reach(activation: AnyActivation) -> tuple[float, float]:
    """The lowest and the highest value that a unit can approach."""
    if isinstance(activation, Tanh):
        return -activation.a, activation.a
    if isinstance(activation, Activation):
        return activation.range
    return ACTIVATIONS[activation].range
