"""Optimal Brain Surgeon, a layer at a time: which of a layer's inputs it can best do without.

A zeroed weight saves no bytes in a dense layer, so all the weights from an input go together. A
layer's Hessian is taken as C ⊗ A: the covariance of its inputs, and the curvature in its sums.
Removing input i then costs wᵢᵀ A wᵢ / [C⁻¹]ᵢᵢ, once the other weights have made up for it.
"""

from collections.abc import Sequence

import numpy as np

from backpass.common.checks import Floats
from backpass.model.linear import gram
from backpass.model.relevance import split_first_weights
from backpass.network import Network

RIDGE = 1e-5  # of each variance, since one-hot features and twin units depend on each other
PROBES = 500  # rows at which the outputs' slopes are measured
MOST_RANKED = 300  # the work grows with the cube


def layer_inputs(network: Network, X: Floats) -> list[Floats]:
    """The inputs of each layer."""
    found = [X]
    for layer in network.layers[:-1]:
        # A hidden activation need not be allowed as an output, so an identity layer follows it.
        units = len(layer[1])
        through = np.eye(units), np.zeros(units)
        found.append(Network([layer, through], network.hidden, "identity").predict(found[-1], 1))
    return found


def ranked(network: Network, layer: int, X: Floats, costs: Floats | float = 1.0) -> list[int]:
    """A layer's inputs X, by saliency for their cost: the most useful first."""
    onwards = Network(network.layers[layer:], network.hidden, network.output)
    W = np.einsum("kj,ji->ki", _sensitivity(onwards, X[:PROBES]), onwards.layers[0][0])
    worth = (W**2).sum(0) * X.var(0) / costs
    left = np.argsort(-worth, kind="stable")[:MOST_RANKED]
    costs = np.broadcast_to(costs, len(worth))[left]
    # One-hot features sum to 1, so any one of them could be removed at no cost. Refitting to the
    # smallest weights makes that one a typical level, whose loss the others need not make up for.
    X = X[:, left]
    W, _ = _least_squares(X, np.einsum("pi,ji->pj", X, W[:, left]))
    inverse, removed = _inverse(_covariance(X)), []
    while len(left):
        i = np.argmin((W**2).sum(0) / inverse.diagonal() / costs)
        removed.append(int(left[i]))
        shift, rest = inverse[i] / inverse[i, i], np.arange(len(left)) != i
        W = (W - np.outer(W[:, i], shift))[:, rest]
        inverse = (inverse - np.outer(inverse[:, i], shift))[np.ix_(rest, rest)]
        left, costs = left[rest], costs[rest]
    return removed[::-1]


def pruned(network: Network, X: Floats, fewer: Floats, units: Sequence[Sequence[int]]) -> Network:
    """With only these units in each hidden layer, and with `fewer` as its inputs in place of X."""
    layers, inputs = [], layer_inputs(network, X)
    for n, (W, b) in enumerate(network.layers):
        kept = list(units[n]) if n < len(units) else slice(None)
        nets = Network([(W[kept], b[kept])], output="identity").predict(inputs[n], 1)
        layers.append(_least_squares(inputs[n][:, list(units[n - 1])] if n else fewer, nets))
    return Network(layers, network.hidden, network.output)


def _sensitivity(network: Network, X: Floats) -> Floats:
    """A root R of A = RᵀR, the Gauss–Newton matrix of the first layer's net activations."""
    W, rest = split_first_weights(network)
    units, sums = len(W), np.einsum("pi,ji->pj", X, W)
    z = np.array([rest.predict(sums + step, 1) for step in 1e-4 * np.eye(units + 1, units)])
    if network.output != "identity":  # near a probability, log-loss is the square of this
        z = np.sqrt(z)
    A = gram((z[:-1] - z[-1]).reshape(units, -1).T / 1e-4)
    A, R = A + (1e-9 * A.trace() + 1e-30) * np.eye(units), np.zeros_like(A)
    for j in range(units):  # Cholesky's method
        R[j] = A[j] / np.sqrt(A[j, j])
        A = A - np.outer(R[j], R[j])
    return np.asarray(R)


def _least_squares(X: Floats, nets: Floats) -> tuple[Floats, Floats]:
    """The layer that best gives these net activations, which is Optimal Brain Surgeon's update."""
    mean = X.mean(0)
    together = np.einsum("pj,pi->ji", nets, X - mean) / len(X)
    W = np.einsum("ji,ik->jk", together, _inverse(_covariance(X)))
    return W, nets.mean(0) - np.einsum("ji,i->j", W, mean)


def _covariance(X: Floats) -> Floats:
    C = gram(X - X.mean(0)) / len(X)
    return np.asarray(C + np.diag(RIDGE * C.diagonal() + 1e-9))


def _inverse(C: Floats) -> Floats:
    """By Gauss–Jordan elimination, since LAPACK's rounding depends on its thread count."""
    both = np.hstack([C, np.eye(len(C))])
    for i in range(len(C)):
        row = both[i] / both[i, i]
        both -= np.outer(both[:, i], row)
        both[i] = row
    return both[:, len(C) :]
