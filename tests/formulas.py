"""Activations and losses with their derivatives, in the many ways that people write them."""

import numpy as np
from scipy import special

ROOT = np.sqrt(2 / np.pi)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu_slope(x):
    t = np.tanh(ROOT * (x + 0.044715 * x**3))
    return 0.5 * (1 + t) + 0.5 * x * (1 - t**2) * 0.7979 * (1 + 0.1341 * x**2)


def masked(x):
    y = x.copy()
    y[x < 0] *= 0.1
    return y


def masked_slope(x):
    slope = np.ones_like(x)
    slope[x < 0] = 0.1
    return slope


def clipped(z):
    return np.clip(z, 1e-7, 1 - 1e-7)


ACTIVATIONS = {
    "softsign": (lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2),
    "softplus": (lambda x: np.log(1 + np.exp(x)), sigmoid),
    "stable softplus": (lambda x: np.logaddexp(0, x), special.expit),
    "elu": (lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: np.where(x > 0, 1, np.exp(x))),
    "leaky": (lambda x: np.maximum(0.01 * x, x), lambda x: (x > 0) + 0.01 * (x <= 0)),
    "masked": (masked, masked_slope),
    "relu": (lambda x: x * (x > 0), lambda x: (x > 0).astype(x.dtype)),
    "relu6": (lambda x: x.clip(0, 6), lambda x: ((x > 0) & ~(x >= 6)).astype(int)),
    "hard tanh": (lambda x: np.clip(x, -1, 1), lambda x: 1 - ((x < -1) + (x > 1))),
    "gelu": (
        lambda x: 0.5 * x * (1 + special.erf(x / 2**0.5)),
        lambda x: special.ndtr(x) + x * np.e ** (-(x**2) / 2) / np.sqrt(2 * np.pi),
    ),
    "tanh gelu": (lambda x: 0.5 * x * (1 + np.tanh(ROOT * (x + 0.044715 * x**3))), gelu_slope),
    "swish": (lambda x: x * sigmoid(x), lambda x: sigmoid(x) * (1 + x * (1 - sigmoid(x)))),
    "tanh": (np.tanh, lambda x: 1 / np.cosh(x) ** 2),
    "sine": (np.sin, np.cos),
    "arctan": (np.arctan, lambda x: 1 / (1 + np.square(x))),
    "gaussian": (lambda x: np.exp(-(x**2)), lambda x: -2 * x * np.exp(-(x**2))),
    "isru": (lambda x: x / np.sqrt(1 + x * x), lambda x: (1 + x * x) ** -1.5),
    "signed log": (lambda x: np.sign(x) * np.log1p(abs(x)), lambda x: np.reciprocal(1 + abs(x))),
    "absolute": (abs, lambda x: x / abs(x)),
    "linear": (lambda x: 2 * x, lambda x: 2),
    "identity": (lambda x: x, lambda x: np.ones(x.shape)),
    "pieces": (
        lambda x: np.piecewise(x, [x < 0, x > 1], [0, lambda x: 2 * x - 1, lambda x: x**2]),
        lambda x: np.select([x < 0, x < 1], [0, 2 * x], 2),
    ),
}
LOSSES = {
    "quartic": (lambda z, t: (z - t) ** 4 / 4, lambda z, t: (z - t) ** 3),
    "log-cosh": (lambda z, t: np.log(np.cosh(z - t)), lambda z, t: np.tanh(z - t)),
    "huber": (
        lambda z, t: np.where(abs(z - t) <= 0.3, 0.5 * (z - t) ** 2, 0.3 * (abs(z - t) - 0.15)),
        lambda z, t: np.clip(z - t, -0.3, 0.3),
    ),
    "quantile": (
        lambda z, t: np.maximum(0.9 * (t - z), -0.1 * (t - z)),
        lambda z, t: (z > t) - 0.9,
    ),
    "power": (
        lambda z, t: abs(z - t) ** 1.3,
        lambda z, t: 1.3 * np.sign(z - t) * abs(z - t) ** 0.3,
    ),
    "hinge": (lambda z, t: np.maximum(0, 1 - t * z), lambda z, t: np.where(t * z < 1, -t, 0)),
    "poisson": (lambda z, t: np.exp(z) - t * z, lambda z, t: np.exp(z) - t),
    "entropy": (
        lambda z, t: -t * np.log(z) - (1 - t) * np.log(1 - z),
        lambda z, t: (z - t) / (z * (1 - z)),
    ),
    "clipped entropy": (
        lambda z, t: -t * np.log(clipped(z)) - (1 - t) * np.log(1 - clipped(z)),
        lambda z, t: (clipped(z) - t) / (clipped(z) * (1 - clipped(z))),
    ),
}
