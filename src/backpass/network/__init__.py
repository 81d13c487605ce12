"""A fully connected network: its sizes, its activations, and one flat vector of weights."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from backpass import activations
from backpass.activations import Activation, Tanh
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.prediction import Predictor
from backpass.engine.workspace import Architecture

MOST_WEIGHTS = 50_000_000


class Network:
    """Layers of units, given as `[(W, b), ...]`; `W[j, i]` goes from unit i to unit j.

    The weights are copied. They are float32 if all that were given are, and otherwise float64.
    """

    def __init__(
        self,
        layers: Iterable[tuple[ArrayLike, ArrayLike]],
        hidden: Activation = "tanh",
        output: Activation = "tanh",
    ) -> None:
        given = _consistent(layers)
        sizes = (given[0][0].shape[1], *(len(b) for _, b in given))
        parts = [W.ravel() for W, _ in given] + [b for _, b in given]
        if not isinstance(hidden, Tanh):
            checks.choice("hidden", hidden, activations.HIDDEN)
        if not isinstance(output, Tanh):
            checks.choice("output", output, activations.OUTPUT)
        if output == "softmax" and sizes[-1] < 2:
            raise InputError("softmax needs at least 2 outputs; for one, use logistic")
        self._adopt(sizes, hidden, output, np.concatenate(parts))

    def _adopt(
        self, sizes: tuple[int, ...], hidden: Activation, output: Activation, weights: Floats
    ) -> None:
        self._hidden, self._output = hidden, output
        kinds = tuple(map(activations.for_engine, [hidden] * (len(sizes) - 2) + [output]))
        self.architecture = Architecture(sizes, kinds, np.dtype(weights.dtype.name))
        self._weights = aligned_zeros(len(weights), self.dtype)
        self._weights[:] = weights
        self._predictor = Predictor(self.architecture, self._weights)

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        hidden: Activation = "tanh",
        output: Activation = "tanh",
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = "float64",
    ) -> Self:
        """Draw each layer's weights and biases uniformly from ±1/√(fan-in), as the book does."""
        if len(sizes) < 2:
            raise InputError(f"sizes must count at least the inputs and the outputs, not {sizes}")
        for size in sizes:
            checks.whole("each of the layer sizes", size)
        checks.choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        shapes = [(int(units), int(fan_in) + 1) for fan_in, units in itertools.pairwise(sizes)]
        if (count := sum(rows * columns for rows, columns in shapes)) > MOST_WEIGHTS:
            raise InputError(f"{count:,} weights are more than the limit of {MOST_WEIGHTS:,}")
        generator = np.random.default_rng(seed)
        drawn = [generator.uniform(-1, 1, shape) / np.sqrt(shape[1] - 1) for shape in shapes]
        return cls([(w[:, 1:].astype(dtype), w[:, 0].astype(dtype)) for w in drawn], hidden, output)

    def with_weights(self, weights: ArrayLike) -> Self:
        """The same kind of network with other weights, in the order of `weights`."""
        flat = np.asarray(weights, self.dtype)
        if flat.shape != self._weights.shape:
            raise InputError(f"expected {len(self._weights)} weights, not shape {flat.shape}")
        twin = object.__new__(type(self))
        twin._adopt(self.sizes, self.hidden, self.output, flat)
        return twin

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.architecture.sizes

    @property
    def hidden(self) -> Activation:
        return self._hidden

    @property
    def output(self) -> Activation:
        return self._output

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.architecture.dtype

    @property
    def weights(self) -> Floats:
        """Every W, row by row, then every b."""
        return self._weights

    @property
    def layers(self) -> list[tuple[Floats, Floats]]:
        """`[(W, b), ...]`, as views of `weights`."""
        return self.architecture.split(self._weights)

    def predict(self, X: ArrayLike, threads: int | None = None) -> Floats:
        """The outputs for each row of X, as rows × outputs."""
        sizes, _, dtype = self.architecture
        if not (type(X) is np.ndarray and X.dtype == dtype and X.shape[1:] == sizes[:1]):
            X = checks.table("X", X, sizes[0], "input", dtype)
        outputs = self._predictor(X, threads)
        if outputs is None:
            checks.finite("X", X, dtype)
            raise InputError(f"the outputs overflow {dtype}: X or the weights are too large")
        return outputs

    def __getstate__(self) -> tuple[Any, ...]:
        return self.sizes, self.hidden, self.output, self._weights

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._adopt(*state)

    def __repr__(self) -> str:
        shape = "-".join(map(str, self.sizes))
        return f"<Network {shape}, hidden {self.hidden}, output {self.output}, {self.dtype}>"


def _consistent(layers: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[tuple[Floats, Floats]]:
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
