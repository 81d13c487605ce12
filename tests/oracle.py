"""Backpropagation in plain NumPy, as the book writes it, to hold the engine against."""

import numpy as np
from scipy import special

import backpass as bp

XOR_X = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]])
XOR_T = np.array([[-1.0], [1], [1], [-1]])


def activate(activation, net):
    """f(net) and f′(net)."""
    if isinstance(activation, tuple):  # the functions that a `bp.Activation` is made of
        return tuple(np.broadcast_to(f(net.copy()), net.shape) for f in activation)
    if activation == "tanh" or isinstance(activation, bp.Tanh):
        a, b = (1, 1) if activation == "tanh" else (activation.a, activation.b)
        return a * np.tanh(b * net), a * b * (1 - np.tanh(b * net) ** 2)
    gate = special.expit(net)
    return {
        "identity": (net, np.ones_like(net)),
        "logistic": (gate, gate * (1 - gate)),
        "relu": (np.maximum(net, 0), (net > 0) * 1.0),
        "silu": (net * gate, gate + net * gate * (1 - gate)),
        "softmax": (special.softmax(net, axis=1), None),
    }[activation]


def forward(network, X, layers=None):
    layers = layers or network.layers
    ys, slopes = [np.asarray(X, float)], []
    for n, (W, b) in enumerate(layers):
        y, slope = activate(network.activations[n], ys[-1] @ W.T + b)
        ys.append(y)
        slopes.append(slope)
    return ys, slopes


def criterion(network, z, T, loss):
    """Each target's loss, and its derivative by z."""
    e = z - T
    if isinstance(loss, tuple):  # the functions that a `bp.Loss` is made of
        return tuple(f(z, T) for f in loss)
    if loss == "squared":
        return e**2 / 2, e
    if loss == "absolute":
        return abs(e), np.sign(e)
    if loss == "huber":
        return special.huber(1, e), np.clip(e, -1, 1)
    if loss == "poisson":
        return special.kl_div(T, np.exp(z)), np.exp(z) - T
    if network.output == "softmax":
        return -T * np.log(z), -T / z
    return -T * np.log(z) - (1 - T) * np.log1p(-z), e / (z * (1 - z))


def gradient(network, X, T, loss="squared", sample_weight=None, layers=None):
    layers = layers or network.layers
    ys, slopes = forward(network, X, layers)
    weight = 1 if sample_weight is None else sample_weight[:, None]
    losses, pull = (weight * part for part in criterion(network, ys[-1], T, loss))
    gradients = []
    for (W, _), x, y, slope in reversed(list(zip(layers, ys[:-1], ys[1:], slopes, strict=True))):
        delta = y * (pull - (pull * y).sum(1, keepdims=True)) if slope is None else pull * slope
        gradients.insert(0, (delta.T @ x, delta.sum(0)))
        pull = delta @ W
    return losses.sum(), gradients


def descend(network, X, T, rate, epochs):
    """The final layers, and J and ‖∇J‖ before each update."""
    layers, losses, norms = network.layers, [], []
    for _ in range(epochs):
        J, gradients = gradient(network, X, T, layers=layers)
        layers = [
            (W - rate * dW, b - rate * db)
            for (W, b), (dW, db) in zip(layers, gradients, strict=True)
        ]
        losses.append(J)
        norms.append(np.linalg.norm(flat(gradients)))
    return layers, losses, norms


def flat(layers):
    return np.concatenate([W.ravel() for W, _ in layers] + [b for _, b in layers])


def example(sizes, rows, hidden="tanh", output="tanh", seed=0, dtype="float64"):
    """A random network with inputs, and targets that it could reach."""
    network = bp.Network.random(sizes, hidden, output, seed, dtype)
    X = np.random.default_rng(seed).standard_normal((rows, sizes[0])).astype(dtype)
    teacher = bp.Network.random(sizes, hidden, output, seed + 1)
    return network, X, forward(teacher.with_weights(2 * teacher.weights), X)[0][-1].astype(dtype)
