"""Ridge regression in closed form, with the penalty that the evidence favours.

The penalty may be next to nothing, so an exact law comes out exactly: even the difference of two
nearly equal columns, which an iterative solver would hardly find.
"""

import numpy as np

from backpass.common.checks import Floats
from backpass.network import Network

PENALTIES = 10.0 ** np.arange(-15, 3, 0.25)  # as shares of the strongest direction's squares
MOST_FEATURES = 1_000


def gram(X: Floats) -> Floats:
    """XᵀX. The engine computes it, since BLAS's rounding depends on its number of threads."""
    return Network([(X.T, np.zeros(X.shape[1], X.dtype))], output="identity").predict(X.T, 1)


def ridge(X: Floats, T: Floats, weights: Floats | None) -> tuple[Network, float]:
    """The fitted network, and its weight decay on the mean squared error."""
    weights = np.ones(len(X)) if weights is None else weights / weights.mean()
    both = np.hstack([X, T], dtype=float)
    mean, inputs = np.average(both, 0, weights), X.shape[1]
    both -= mean
    both *= np.sqrt(weights)[:, None]
    strongest = np.argsort(-np.einsum("pi,pi->i", both, both)[:inputs], kind="stable")
    used = np.sort(strongest[:MOST_FEATURES])
    d, products = len(used), gram(both[:, [*used, *range(inputs, len(mean))]])
    squares, axes = np.linalg.eigh(products[:d, :d])
    along, totals = axes.T @ products[:d, d:], products.diagonal()[d:]

    squares, penalties = squares.clip(0), PENALTIES[:, None] * max(squares.max(), 1e-30)
    unexplained = (totals - (1 / (squares + penalties)) @ along**2).clip(1e-15 * totals + 1e-300)
    # −2 log evidence, with the noise level at its likeliest
    costs = (len(X) - 1) * np.log(unexplained).mean(1) + np.log1p(squares / penalties).sum(1)
    penalty = float(penalties[costs.argmin(), 0])
    W = np.zeros((T.shape[1], inputs))
    W[:, used] = (axes @ (along / (squares + penalty)[:, None])).T
    return Network([(W, mean[inputs:] - W @ mean[:inputs])], output="identity"), penalty / len(X)
