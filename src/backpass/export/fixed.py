"""A network in fixed point. NumPy does here, bit for bit, what templates/integer.h does in C."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError

Ints = NDArray[np.int64]

INT16, INT32 = 2**15 - 1, 2**31 - 1
ROOM = 2**30 - 1  # values within it can be added or subtracted
ONE = 2**15  # stands for 1 in a curve's argument and in its value
PROBABILITY = 10_000  # stands for 1
HEADROOM = 2  # of an unbounded unit, over the most that it gave on the trial rows
UNITS = ("tanh", "logistic", "relu", "silu", "identity")

# Each curve's function, and the power of two from which it is taken to be flat.
_CURVES: dict[str, tuple[Callable[[Floats], Floats], int]] = {
    "tanh": (np.tanh, 8),
    "clip": (lambda t: t / np.sqrt(1 + t * t), 128),
    "dip": (lambda t: t / (1 + np.exp(t)), 16),  # ReLU minus SiLU
    "power": (lambda t: 2 ** (t / 2) - 1, 2),
}


class Signals(NamedTuple):
    """A layer's inputs on the trial rows. Each stands for `gain` × its value + `offset`."""

    values: Ints  # rows × inputs
    gain: Floats
    offset: Floats
    bound: Floats  # on the size of the value, for any row at all


class Layer(NamedTuple):
    words: Ints  # for each unit: the two halves of its bias, and its weights
    activation: str = ""
    shift: int = 0  # that brings SiLU's results into 16 bits


def decimals(detail: float, largest: float, room: int = ROOM) -> int:
    """The power of ten that gives `detail` 5,000 steps or more, as far as `largest` then fits."""
    wanted = max(np.ceil(np.log10(5000) - np.log10(detail)), 0)
    return int(min(wanted, np.floor(np.log10(room) - np.log10(max(largest, detail))), 300))


@dataclass
class Arithmetic:
    """Fixed-point operations, at one table resolution. It collects the tables and layers used."""

    pieces: int  # of a curve between 0 and 1, and again in each octave above
    farthest: float  # the largest argument that the table for soft clipping must cover
    tables: dict[str, Ints] = field(default_factory=dict)
    networks: list[list[Layer]] = field(default_factory=list)  # layers go to the last one

    def last(self, name: str) -> int:
        """The largest argument that the curve's table covers."""
        end = _CURVES[name][1]
        if name == "clip":
            end = 2 ** int(np.ceil(np.log2(np.clip(self.farthest, 4, end))))
        return end * ONE - 1

    def curve(self, name: str, u: Ints) -> Ints:
        if name not in self.tables:
            self.tables[name] = self._table(name)
        table, u = self.tables[name], np.minimum(u, self.last(name))
        octave = np.maximum(np.frexp(u // ONE)[1] - 1, 0)
        at, part = np.divmod((u >> octave) * self.pieces * 2, 2**16)
        at += octave * self.pieces
        return np.asarray(table[at] + ((table[at + 1] - table[at]) * part + 2**15 >> 16))

    def _table(self, name: str) -> Ints:
        function, end = _CURVES[name][0], (self.last(name) + 1) // ONE
        steps = np.arange(self.pieces) / self.pieces
        octaves = [2**n * (1 + steps) for n in range(end.bit_length() - 1)]
        knots = np.concatenate([steps, *octaves, [end]])
        y = function(knots)
        # Chords all lie on one side of a bend. Moving the knots out halves their error.
        sag = function((knots[1:] + knots[:-1]) / 2) - (y[1:] + y[:-1]) / 2
        y[1:-1] += (sag[1:] + sag[:-1]) / 4
        return np.asarray(np.rint(y * ONE).clip(max=INT16), np.int64)

    def tanh(self, net: Ints) -> Ints:
        return np.asarray(np.sign(net) * self.curve("tanh", np.abs(net)))

    def power(self, net: Ints) -> Ints:
        """2 ** (net / one), or as near as 32 bits get."""
        net = net.clip(0, 31 * ONE - 1)
        mantissa = ONE + self.curve("power", 2 * (net % ONE))
        return np.asarray((mantissa << 15) >> (30 - net // ONE))

    def logistic(self, half_net: Ints) -> Ints:
        return np.asarray((ONE + self.tanh(half_net)) * PROBABILITY + 32768 >> 16)

    def softmax(self, nets: Ints) -> Ints:
        """Of nets in powers of two."""
        each = self.power(nets - nets.max(1, keepdims=True) + 16 * ONE)
        total = each.sum(1, keepdims=True)
        return np.asarray((each * PROBABILITY + total // 2) // total)

    def sums(self, x: Signals, W: Floats, b: Floats, parts: int = 1) -> Ints:
        """Add a layer that gives W x + b, rounded. No row can take it past ROOM / `parts`.

        Each unit's constants are scaled up by as many bits as that allows, and its sum is shifted
        back. The lowest five bits of the bias hold that shift.
        """
        W, b = W * x.gain, b + W @ x.offset
        reach = np.abs(W) @ x.bound + np.abs(b) + 1
        spare = INT32 - x.bound.sum() - 64  # for the rounding of the constants
        factor = np.minimum(spare / reach, INT16 / np.abs(W).max(1).clip(1e-9))
        if not (factor >= 2 * parts).all():
            raise InputError("integers would spoil this model, since its weights are too large")
        shift = np.log2(factor).astype(np.int64).clip(max=30)
        weights = np.rint(W * 2.0 ** shift[:, None]).astype(np.int64)
        bias = np.rint(((b + 0.5) * 2.0**shift - shift) / 32).astype(np.int64) * 32 + shift
        halves = [bias >> 16, bias.astype(np.int16)]
        self.networks[-1].append(Layer(np.column_stack([*halves, weights])))
        # Doubles hold these sums exactly, and multiply far faster.
        products = x.values.astype(float) @ weights.T.astype(float)
        return np.asarray(products.astype(np.int64) + bias >> shift)

    def hidden(self, x: Signals, W: Floats, b: Floats, activation: str) -> Signals:
        """Add a layer of one of the UNITS."""
        ones, offset, shift = np.ones(len(b)), 0.0, 0
        if activation in ("tanh", "logistic"):
            half = 0.5 if activation == "logistic" else 1.0  # which is ½ + ½ tanh(net / 2)
            y = self.tanh(self.sums(x, W * half * ONE, b * half * ONE))
            gain, offset, activation = ones * half / ONE, 1 - half, "tanh"
        elif activation == "silu":
            net = self.sums(x, W * ONE, b * ONE)
            y = net.clip(0) - self.curve("dip", np.abs(net))
            shift = (HEADROOM * int(np.abs(y).max()) >> 15).bit_length()
            y, gain = (y + (1 << shift >> 1) >> shift).clip(max=INT16), ones * 2**shift / ONE
        else:  # these have no scale of their own, so each unit gets the one that fills 16 bits
            nets = (x.values * x.gain + x.offset) @ W.T + b
            most = np.maximum(nets.max(0), -nets.min(0) / (16 if activation == "relu" else 1))
            gain = HEADROOM * most.clip(1e-30) / INT16
            y = self.sums(x, W / gain[:, None], b / gain)
            y = y.clip(0 if activation == "relu" else -INT16, INT16)
        self.networks[-1][-1] = self.networks[-1][-1]._replace(activation=activation, shift=shift)
        return Signals(y, gain, ones * offset, ones * INT16)
