"""The activations in NumPy, and the things that programs take for their derivatives."""

from collections.abc import Callable

import numpy as np

from backpass.activations import Tanh
from backpass.common.checks import Floats

BuiltIn = str | Tanh  # an activation that has a formula here
#: `slope(f, net, y)` is what a program uses as f′(net).
Slope = Callable[[BuiltIn, Floats, Floats], Floats]
ALMOST_ZERO = 1e-12


def _logistic(net: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(net / 2))


def _softmax(net: Floats) -> Floats:
    powers = np.exp(net - net.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


#: f(net), and f′ from net and y. Softmax has only the diagonal of its derivative here.
FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats, Floats], Floats]]] = {
    "identity": (lambda net: net, lambda net, y: np.ones_like(y)),
    "tanh": (np.tanh, lambda net, y: 1 - y * y),
    "logistic": (_logistic, lambda net, y: y * (1 - y)),
    "relu": (lambda net: np.maximum(net, 0), lambda net, y: np.heaviside(net, 0)),
    "silu": (lambda net: net * _logistic(net), lambda net, y: y + _logistic(net) * (1 - y)),
    "softmax": (_softmax, lambda net, y: y * (1 - y)),
}


def is_known(f: object) -> bool:
    return isinstance(f, Tanh) or (isinstance(f, str) and f in FUNCTIONS)


def activate(f: BuiltIn, net: Floats) -> Floats:
    return f.a * np.tanh(f.b * net) if isinstance(f, Tanh) else FUNCTIONS[f][0](net)


def derivative(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return f.b * (f.a - y * y / f.a) if isinstance(f, Tanh) else FUNCTIONS[f][1](net, y)


def one(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return np.ones_like(y)


def value(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return y


def derivative_at_y(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return derivative(f, y, activate(f, y))


def derivative_with_net_for_y(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return derivative(f, net, net)


def one_from_zero(f: BuiltIn, net: Floats, y: Floats) -> Floats:
    return np.where(net > -ALMOST_ZERO, 1.0, 0.0)


def borrowed_formula(other: BuiltIn) -> Slope:
    """Another activation's formula for f′ in terms of y, such as y (1 − y)."""
    return lambda f, net, y: derivative(other, net, y)


def borrowed_derivative(other: BuiltIn, factor: float = 1.0) -> Slope:
    """Another activation's derivative at net, times a factor."""
    return lambda f, net, y: factor * derivative(other, net, activate(other, net))


def same(f: BuiltIn, first: Slope, second: Slope) -> bool:
    """Whether two slopes are one function, for this activation."""
    net = np.linspace(-3, 3, 12)
    y = activate(f, net)
    return bool(np.allclose(first(f, net, y), second(f, net, y)))
