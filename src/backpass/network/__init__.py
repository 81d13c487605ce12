"""A fully connected network: its sizes, its activations, and one flat vector of weights."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from backpass import activations
from backpass.activations import Activation, AnyActivation, Tanh
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.display import Displayed
from backpass.common.errors import InputError
from backpass.engine.architecture import Architecture
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.prediction import Predictor
from backpass.network.lookup import Lookup, entries

MOST_WEIGHTS = 50_000_000
_STATE_VERSION = 1

Hidden = AnyActivation | tuple[AnyActivation, ...]


# Pickles of version 0.1.0 name `backpass.network.Network`, so it must stay in this module.
class Network(Displayed):
    """A fully connected feed-forward network.

    Parameters
    ----------
    layers : iterable of (W, b)
        One pair for each layer after the inputs. W has shape (n_units, n_units_below), and
        `W[j, i]` is the weight from unit i to unit j. b has shape (n_units,). They are copied,
        as float32 if all are float32 and otherwise as float64.
    hidden : str, Tanh or Activation, or a list of them, default "tanh"
        The hidden layers' activation: "identity", "tanh", "logistic", "relu", "silu" or your own.
        A list has one for each hidden layer, from the inputs up.
    output : str, Tanh or Activation, default "tanh"
        The output layer's activation: any of those, or "softmax".

    See Also
    --------
    Network.random : A network of given sizes, with random weights.

    Examples
    --------
    >>> import backpass as bp
    >>> net = bp.Network([([[2.0, -1.0]], [0.5])], output="identity")
    >>> net.predict([[1, 1], [3, 0]]).tolist()
    [[1.5], [6.5]]
    """

    def __init__(
        self,
        layers: Iterable[tuple[ArrayLike, ArrayLike]],
        hidden: AnyActivation | Sequence[AnyActivation] = "tanh",
        output: AnyActivation = "tanh",
    ) -> None:
        given = _checked_layers(layers)
        sizes = (given[0][0].shape[1], *(len(b) for _, b in given))
        parts = [W.ravel() for W, _ in given] + [b for _, b in given]
        hidden = _checked_hidden(hidden, len(sizes) - 2)
        activations.check("output", output, activations.OUTPUT)
        if output == "softmax" and sizes[-1] < 2:
            raise InputError("softmax needs at least 2 outputs; for one, use logistic")
        self._initialise(sizes, hidden, output, np.concatenate(parts))

    def _initialise(
        self, sizes: tuple[int, ...], hidden: Hidden, output: AnyActivation, weights: Floats
    ) -> None:
        self._hidden, self._output = hidden, output
        each = hidden if isinstance(hidden, tuple) else (hidden,) * (len(sizes) - 2)
        self._activations = (*each, output)
        codes = tuple(map(activations.for_engine, self._activations))
        self.architecture = Architecture(sizes, codes, np.dtype(weights.dtype.type))
        self._weights = aligned_zeros(len(weights), self.dtype)
        self._weights[:] = weights
        self._predictor = Predictor(self.architecture, self._weights)

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        hidden: AnyActivation | Sequence[AnyActivation] = "tanh",
        output: AnyActivation = "tanh",
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = "float64",
    ) -> Self:
        """Make a network whose weights and biases are drawn uniformly from ±1/√(fan-in).

        Parameters
        ----------
        sizes : sequence of int
            The number of units in each layer, from the inputs to the outputs.
        hidden : str, Tanh or Activation, or a list of them, default "tanh"
            The hidden layers' activation: "identity", "tanh", "logistic", "relu", "silu" or your
            own. A list has one for each hidden layer, from the inputs up.
        output : str, Tanh or Activation, default "tanh"
            The output layer's activation: any of those, or "softmax".
        seed : int or numpy.random.Generator, optional
            The source of the weights. By default they differ at each call.
        dtype : {"float64", "float32"}, default "float64"
            The precision of the weights, and so of training and prediction.

        Returns
        -------
        Network
            The new network. It may have at most 50 million weights.

        Examples
        --------
        >>> import backpass as bp
        >>> bp.Network.random([4, 8, 3], hidden="relu", output="softmax", seed=0)
        <Network 4-8-3, hidden relu, output softmax, float64>
        >>> bp.Network.random([4, 8, 2, 8, 4], ["tanh", "identity", "tanh"], "identity")
        <Network 4-8-2-8-4, hidden [tanh, identity, tanh], output identity, float64>
        """
        if len(sizes) < 2:
            raise InputError(f"sizes must count at least the inputs and the outputs, not {sizes}")
        for size in sizes:
            checks.whole("each of the layer sizes", size)
        checks.choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        shapes = [(int(units), int(fan_in) + 1) for fan_in, units in itertools.pairwise(sizes)]
        if (count := sum(rows * columns for rows, columns in shapes)) > MOST_WEIGHTS:
            raise InputError(f"{count:,} weights are more than the limit of {MOST_WEIGHTS:,}")
        checks.seed(seed)
        generator = np.random.default_rng(seed)
        drawn = [generator.uniform(-1, 1, shape) / np.sqrt(shape[1] - 1) for shape in shapes]
        return cls([(w[:, 1:].astype(dtype), w[:, 0].astype(dtype)) for w in drawn], hidden, output)

    def with_weights(self, weights: ArrayLike) -> Self:
        """Make a network with the same sizes, activations and dtype, but other weights.

        Parameters
        ----------
        weights : array-like of shape (n_weights,)
            In the order of `Network.weights`. They are copied.

        Returns
        -------
        Network
            The new network. This one is unchanged.
        """
        flat = checks.floats("weights", weights, self.dtype).astype(self.dtype, copy=False)
        if flat.shape != self._weights.shape:
            raise InputError(f"expected {len(self._weights)} weights, not shape {flat.shape}")
        network = object.__new__(type(self))
        network._initialise(self.sizes, self.hidden, self.output, flat)
        return network

    @property
    def sizes(self) -> tuple[int, ...]:
        """tuple of int: The number of units in each layer, from the inputs to the outputs."""
        return self.architecture.sizes

    @property
    def hidden(self) -> Hidden:
        """str, Tanh or Activation: The hidden layers' activation, or a tuple if theirs differ."""
        return self._hidden

    @property
    def output(self) -> AnyActivation:
        """str, Tanh or Activation: The output layer's activation."""
        return self._output

    @property
    def activations(self) -> tuple[AnyActivation, ...]:
        """tuple: The activation of each of `layers`, the output layer's last."""
        return self._activations

    @property
    def dtype(self) -> np.dtype[Any]:
        """numpy.dtype: The precision of the weights, float32 or float64."""
        return self.architecture.dtype

    @property
    def weights(self) -> Floats:
        """ndarray of shape (n_weights,): Every W, row by row, then every b. Not a copy."""
        return self._weights

    @property
    def layers(self) -> list[tuple[Floats, Floats]]:
        """list of (W, b): Views of `weights`, of shapes (n_units, n_units_below) and (n_units,)."""
        return self.architecture.split(self._weights)

    def predict(self, X: ArrayLike | Lookup, threads: int | None = None) -> Floats:
        """Compute the outputs.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_inputs), or Lookup
            Finite numbers, a row for each pattern. For one input it may be 1-D.
        threads : int, optional
            The most threads to use; by default, all cores. It never changes the result.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
            The outputs, in the network's dtype.
        """
        sizes, _, dtype = self.architecture
        if threads is not None:
            checks.whole("threads", threads)
        if type(X) is np.ndarray and X.dtype == dtype and X.shape[1:] == sizes[:1]:
            outputs = self._predictor(X, threads)
        elif isinstance(X, Lookup):
            X, positions = entries("X", X, sizes[0], dtype)
            outputs = self._predictor.look_up(X, positions, threads)
        else:
            X = checks.table("X", X, sizes[0], "input", dtype)
            outputs = self._predictor(X, threads)
        if outputs is None:
            checks.finite("X", X, dtype)
            message = f"the outputs overflow {dtype}: X or the weights are too large"
            gaps = [f.gap(dtype) for f in self.activations if isinstance(f, Activation)]
            raise InputError(", or ".join([message, *dict.fromkeys(filter(None, gaps))]))
        return outputs

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _STATE_VERSION,
            "sizes": list(self.sizes),
            "hidden": _to_plain(self.hidden),
            "output": _to_plain(self.output),
            "weights": self._weights,
        }

    def __setstate__(self, state: dict[str, Any] | tuple[Any, ...]) -> None:
        if isinstance(state, tuple):  # as version 0.1.0 wrote it
            self._initialise(*state)
            return
        if state["version"] > _STATE_VERSION:
            raise InputError("this network was pickled by a newer backpass; upgrade to open it")
        hidden, output = _from_plain(state["hidden"]), _from_plain(state["output"])
        self._initialise(tuple(state["sizes"]), hidden, output, state["weights"])

    def __repr__(self) -> str:
        shape = "-".join(map(str, self.sizes))
        hidden = self.hidden
        if isinstance(hidden, tuple):
            hidden = f"[{', '.join(map(str, hidden))}]"
        return f"<Network {shape}, hidden {hidden}, output {self.output}, {self.dtype}>"


def _to_plain(f: Hidden) -> Any:
    if isinstance(f, tuple):
        return tuple(map(_to_plain, f))
    return asdict(f) if isinstance(f, Tanh) else f


def _from_plain(f: Any) -> Any:
    if isinstance(f, tuple):
        return tuple(map(_from_plain, f))
    return Tanh(**f) if isinstance(f, dict) else f


def _checked_hidden(hidden: Any, count: int) -> Hidden:
    """One activation if all the `count` hidden layers have the same, and otherwise a tuple."""
    is_list = isinstance(hidden, list | tuple)
    each = tuple(hidden) if is_list else (hidden,)
    for n, activation in enumerate(each):
        activations.check(f"hidden[{n}]" if is_list else "hidden", activation, activations.HIDDEN)
    if is_list and len(each) != count:
        raise InputError(
            f"hidden lists {len(each)} activation(s), but the network has {count} hidden "
            "layer(s); give one for all, or one for each, and the last layer's as output"
        )
    return each if len(set(each)) > 1 else next(iter(each), "tanh")


def _checked_layers(layers: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[tuple[Floats, Floats]]:
    double = np.dtype(np.float64)
    given: list[tuple[Floats, Floats]] = []
    for n, layer in enumerate(layers, start=1):
        if not hasattr(layer, "__len__") or len(layer) != 2:
            raise InputError(f"layer {n} must be a pair (W, b); for sizes, use Network.random")
        W, b = (checks.floats(f"layer {n}", part, double) for part in layer)
        if W.ndim != 2 or W.size == 0 or b.shape != W.shape[:1]:
            raise InputError(
                f"layer {n} needs W of shape (units, inputs) and b of shape (units,), "
                f"not {W.shape} and {b.shape}"
            )
        if given and W.shape[1] != len(given[-1][1]):
            raise InputError(
                f"layer {n}'s W has shape {W.shape}, so it takes {W.shape[1]} input(s), "
                f"but layer {n - 1} has {len(given[-1][1])} unit(s)"
            )
        checks.finite(f"layer {n}'s W", W, double)
        checks.finite(f"layer {n}'s b", b, double)
        given.append((W, b))
    if not given:
        raise InputError("a network needs at least one layer")
    return given
