"""Plain gradient descent on tanh units with squared error, as each peer does it best.

Each function takes (layers, X, T, batch, rate) and returns `run(epochs)`, or None where the peer
has no such mode. Only scikit-learn shuffles; the others take their batches in order, for free.
"""

import ctypes
import ctypes.util
import warnings

import numpy as np


def numpy_descent(layers, X, T, batch, rate):
    def run(epochs):
        weights = [(W.T.copy(), b.copy()) for W, b in layers]
        for _ in range(epochs):
            for start in range(0, len(X), batch):
                ys = [X[start : start + batch]]
                for W, b in weights:
                    net = ys[-1] @ W
                    net += b
                    ys.append(np.tanh(net, out=net))
                delta = (T[start : start + batch] - ys[-1]) * (1 - ys[-1] ** 2) * (rate / batch)
                for n in reversed(range(len(weights))):
                    (W, b), x = weights[n], ys[n]
                    change, b_change = x.T @ delta, delta.sum(0)
                    if n:
                        delta = (delta @ W.T) * (1 - x * x)
                    W += change
                    b += b_change
        return [(W.T, b) for W, b in weights]

    return run


def sklearn_descent(layers, X, T, batch, rate):
    """Its outputs are linear, which is a little less work."""
    from sklearn.neural_network import MLPRegressor

    def run(epochs):
        model = MLPRegressor(
            hidden_layer_sizes=[len(b) for _, b in layers[:-1]],
            activation="tanh",
            solver="sgd",
            alpha=0,
            batch_size=batch,
            learning_rate_init=rate,
            momentum=0,
            max_iter=epochs,
            n_iter_no_change=epochs + 1,
            shuffle=batch < len(X),
        )
        with warnings.catch_warnings(action="ignore"):
            model.fit(X, T.squeeze())

    return run


def torch_descent(layers, X, T, batch, rate):
    import torch

    batches = list(zip(torch.tensor(X).split(batch), torch.tensor(T).split(batch), strict=True))

    def run(epochs):
        weights = [[torch.tensor(part, requires_grad=True) for part in layer] for layer in layers]
        optimiser = torch.optim.SGD([part for layer in weights for part in layer], rate / batch)
        for _ in range(epochs):
            for y, t in batches:
                for W, b in weights:
                    y = torch.tanh(torch.nn.functional.linear(y, W, b))
                optimiser.zero_grad()
                (0.5 * (t - y).square().sum()).backward()
                optimiser.step()

    return run


def jax_descent(layers, X, T, batch, rate):
    """The whole fit is one `jit`, and its compiling is not timed."""
    import jax

    jax.config.update("jax_enable_x64", X.dtype == np.float64)

    def loss(weights, y, t):
        for W, b in weights:
            y = jax.numpy.tanh(y @ W + b)
        return 0.5 * ((t - y) ** 2).sum()

    def step(weights, patterns):
        gradient = jax.grad(loss)(weights, *patterns)
        return jax.tree.map(lambda w, g: w - rate / batch * g, weights, gradient), None

    @jax.jit
    def fit(weights, data, epochs):
        def epoch(_, weights):
            return (step(weights, data) if batch == len(X) else jax.lax.scan(step, weights, data))[
                0
            ]

        return jax.lax.fori_loop(0, epochs, epoch, weights)

    shape = (batch,) if batch == len(X) else (-1, batch)
    data = jax.device_put(tuple(part.reshape(*shape, part.shape[1]) for part in (X, T)))
    start = jax.device_put([(W.T, b) for W, b in layers])
    return lambda epochs: jax.block_until_ready(fit(start, data, epochs))


def fann_descent(layers, X, T, batch, rate):
    """FANN has batch and single-pattern training, but no mini-batches."""
    double = X.dtype == np.float64
    path = ctypes.util.find_library("doublefann" if double else "floatfann")
    if path is None or 1 < batch < len(X):
        return None
    fann, real = ctypes.CDLL(path), ctypes.c_double if double else ctypes.c_float
    fann.fann_create_standard_array.restype = fann.fann_create_train.restype = ctypes.c_void_p
    sizes = np.array([X.shape[1], *(len(b) for _, b in layers)], np.uint32)
    net = ctypes.c_void_p(fann.fann_create_standard_array(len(sizes), sizes.ctypes))
    data = fann.fann_create_train(len(X), X.shape[1], T.shape[1])
    for offset, part in [(0, X), (1, T)]:  # `input` and `output` follow 40 bytes of header
        rows = ctypes.c_void_p.from_address(data + 40 + 8 * offset).value
        ctypes.memmove(ctypes.c_void_p.from_address(rows), part.ctypes, part.nbytes)
    symmetric_sigmoid, linear_error, incremental, whole_batch = 5, 0, 0, 1
    for which in ("hidden", "output"):
        getattr(fann, f"fann_set_activation_function_{which}")(net, symmetric_sigmoid)
        getattr(fann, f"fann_set_activation_steepness_{which}")(net, real(1))
    fann.fann_set_train_error_function(net, linear_error)
    fann.fann_set_training_algorithm(net, incremental if batch == 1 else whole_batch)
    fann.fann_set_learning_rate(net, ctypes.c_float(rate))

    def run(epochs):
        fann.fann_randomize_weights(net, real(-0.3), real(0.3))
        fann.fann_train_on_data(net, ctypes.c_void_p(data), epochs, 0, ctypes.c_float(-1))

    return run


PEERS = {
    "scikit-learn": sklearn_descent,
    "PyTorch": torch_descent,
    "NumPy": numpy_descent,
    "JAX": jax_descent,
    "FANN": fann_descent,
}
