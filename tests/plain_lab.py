"""A student's right program, in plain NumPy, with the bias first in each row as in MATLAB."""

import numpy as np


def logistic(net):
    return 1 / (1 + np.exp(-net))


FUNCTIONS = {
    "tanh": (np.tanh, lambda net: 1 / np.cosh(net) ** 2),
    "logistic": (logistic, lambda net: logistic(net) * logistic(-net)),
    "relu": (lambda net: net * (net > 0), lambda net: 1.0 * (net > 0)),
    "silu": (lambda net: net * logistic(net), lambda n: logistic(n) * (1 + n * logistic(-n))),
    "identity": (lambda net: net, np.ones_like),
}


def start(*sizes, seed=0):
    random = np.random.default_rng(seed)
    return [random.uniform(-0.7, 0.7, (sizes[n + 1], sizes[n] + 1)).round(2) for n in (0, 1)]


def train(W, X, T, epochs, f="tanh", g=None, eta=0.1, alpha=0, size=None, mean=False, book=False):
    """The weights after so many epochs, and a record of each pattern."""
    (W1, W2), (f, df), (g, dg) = W, FUNCTIONS[f], FUNCTIONS[g or f]
    size, step1, step2, records = size or len(X), 0, 0, []
    for first in [*range(0, len(X), size)] * epochs:
        sum1, sum2, batch = 0, 0, range(first, min(first + size, len(X)))
        rate = eta * (1 - alpha if book else 1) / (len(batch) if mean else 1)
        for n in batch:
            x = np.r_[1, X[n]]
            y = np.r_[1, f(W1 @ x)]
            delta_k = (T[n] - g(W2 @ y)) * dg(W2 @ y)
            delta_j = df(W1 @ x) * (delta_k @ W2[:, 1:])
            sum1, sum2 = sum1 + rate * np.outer(delta_j, x), sum2 + rate * np.outer(delta_k, y)
            records.append(
                {
                    "net(y2)": W1[1] @ x,
                    "y1": y[1],
                    "delta(y2)": delta_j[1],
                    "change_w(y2<-x1)": rate * delta_j[1] * x[1],
                    "change_b(y1)": rate * delta_j[0],
                }
            )
        step1, step2 = sum1 + alpha * step1, sum2 + alpha * step2
        W1, W2 = W1 + step1, W2 + step2
    return [W1, W2], records


def typed(W, form=".17g"):
    rows = ["; ".join(" ".join(format(w, form) for w in row) for row in matrix) for matrix in W]
    return f"W1 = [{rows[0]}];\nW2 = [{rows[1]}];\n"


def flat(W):
    """In the order of `Network.weights`."""
    return np.concatenate([*(M[:, 1:].ravel() for M in W), *(M[:, 0] for M in W)])


def flat_layers(layers):
    return flat([np.c_[b, W] for W, b in layers])
