"""The activation functions. To add one, write its kernel and add its record to `_RECORDS`."""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

from backpass.engine.machine import functions
from backpass.engine.machine.expressions import Differentiable
from backpass.engine.machine.jit import inlined
from backpass.engine.machine.kernels import (
    Cell,
    LateElementwise,
    copy,
    elementwise,
    elementwise_switch,
    multiply_by,
)
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Goal, Layer, Shard

#: `kernel(net, a, b)` returns f(net) and f′(net). Only tanh uses the layer's constants a and b.
Kernel = Callable[[Value, Value, Value], tuple[Value, Value]]


class ActivationRecord(NamedTuple):
    """All that training, checking and exporting need to know about one activation.

    Attributes
    ----------
    name : str
        What users call it.
    kernel : Kernel or None
        The function and its derivative. None for softmax, which is not elementwise.
    range : (float, float)
        The lowest and the highest value that a unit can approach.
    c : str
        A C expression for one unit's value, as a format string: `{x}` is its net, and `{f}` is
        "f" for float and "" for double. Empty for identity and softmax.
    onnx : callable
        `onnx(node, x)` applies the activation to the tensor named x, and returns the result's
        name. `node(operator, *inputs)` adds an ONNX node, and returns its output's name.
    """

    name: str
    kernel: Kernel | None
    range: tuple[float, float]
    c: str
    onnx: Callable[[Callable[..., str], str], str]


def _identity(net: Value, *_: Value) -> tuple[Value, Value]:
    return net, net.like(1)


def _tanh(net: Value, a: Value, b: Value) -> tuple[Value, Value]:
    f = functions.tanh(b * net)
    return a * f, a * b * (1 - f * f)


def _logistic(net: Value, *_: Value) -> tuple[Value, Value]:
    f = functions.logistic(net)
    return f, f * (1 - f)


def _relu(net: Value, *_: Value) -> tuple[Value, Value]:
    return functions.at_least(net, 0), where(net > 0, net.like(1), 0)


def _silu(net: Value, *_: Value) -> tuple[Value, Value]:
    gate = functions.logistic(net)
    return net * gate, gate + net * gate * (1 - gate)


def _silu_onnx(node: Callable[..., str], x: str) -> str:
    # Older runtimes fuse x · Sigmoid(x) into an operator that has no float64.
    return node("Div", x, node("Add", node("Exp", node("Neg", x)), 1.0))


def _onnx(operator: str) -> Callable[[Callable[..., str], str], str]:
    """The ONNX form of an activation that is a single operator."""
    return lambda node, x: node(operator, x)


_RECORDS = [
    ActivationRecord("identity", _identity, (-inf, inf), "", lambda node, x: x),
    ActivationRecord("tanh", _tanh, (-1.0, 1.0), "tanh{f}({x})", _onnx("Tanh")),
    ActivationRecord("logistic", _logistic, (0.0, 1.0), "1 / (1 + exp{f}(-{x}))", _onnx("Sigmoid")),
    ActivationRecord("relu", _relu, (0.0, inf), "{x} > 0 ? {x} : 0", _onnx("Relu")),
    ActivationRecord("silu", _silu, (-0.2785, inf), "{x} / (1 + exp{f}(-{x}))", _silu_onnx),
    ActivationRecord("softmax", None, (0.0, 1.0), "", _onnx("Softmax")),
]
ACTIVATIONS = {record.name: record for record in _RECORDS}
#: Compiled code knows an activation by its position in the list.
ACTIVATION_CODES = {record.name: code for code, record in enumerate(_RECORDS)}
LOGISTIC, SOFTMAX = ACTIVATION_CODES["logistic"], ACTIVATION_CODES["softmax"]
CUSTOM = len(_RECORDS)


class Units(NamedTuple):
    """A layer's activation: its code, tanh's constants, and for `CUSTOM` the user's functions."""

    code: int
    a: float = 1.0
    b: float = 1.0
    custom: Differentiable | None = None


def _apply_kernel(kernel: Kernel, net: Cell, y: Cell, slope: Cell, a: Value, b: Value) -> None:
    value, derivative = kernel(net, a, b)
    y.set(value)
    slope.set(derivative)


def _apply_function(kernel: Kernel, net: Cell, y: Cell, a: Value, b: Value) -> None:
    y.set(kernel(net, a, b)[0])


_KERNELS = [record.kernel for record in _RECORDS]
# Each instruction of a tanh waits for the last, so four vectors take turns.
_values_and_slopes = elementwise_switch(_apply_kernel, _KERNELS, at_once=4)
_values = elementwise_switch(_apply_function, _KERNELS, at_once=4)


@LateElementwise
def custom_values_and_slopes(f: Differentiable, net: Cell, y: Cell, slope: Cell) -> None:
    y.set(f.value.emit(net))
    slope.set(f.slope.emit(net))


@LateElementwise
def custom_values(f: Differentiable, net: Cell, y: Cell, _: Cell) -> None:
    y.set(f.value.emit(net))


_run_custom = custom_values_and_slopes.call  # or `custom_values`, which has the same arguments


@inlined
def activate(shard: Shard, layer: Layer) -> None:
    """Set y = f(net) and, unless only the outputs are wanted, slope = f′(net)."""
    net, y = layer.net, layer.y
    if layer.activation == SOFTMAX:
        softmax(shard, layer)
    elif layer.activation == CUSTOM:
        _run_custom(layer.custom, layer.size, net, y, layer.slope)
    elif shard.goal == Goal.OUTPUTS:
        _values(layer.activation, layer.size, net, y, layer.a, layer.b)
    else:
        _values_and_slopes(layer.activation, layer.size, net, y, layer.slope, layer.a, layer.b)


@inlined
def apply_derivative(shard: Shard, layer: Layer) -> None:
    """Turn `delta` from −∂J/∂y into δ = −∂J/∂net."""
    if layer.activation == SOFTMAX:
        _apply_softmax_derivative(shard, layer)
    else:
        multiply_by(layer.size, layer.delta, layer.slope)


@inlined
def softmax(shard: Shard, layer: Layer) -> None:
    """z_k = exp(net_k − peak) / total, where the peak keeps exp from overflowing."""
    n = layer.unit_step
    copy(n, shard.peak, layer.net)
    copy(n, shard.total, 0.0)
    for k in range(1, layer.units):
        _running_max(n, shard.peak, layer.net + k * n)
    for k in range(layer.units):
        _exponentiate(n, layer.net + k * n, layer.y + k * n, shard.peak, shard.total)
    for k in range(layer.units):
        _normalise(n, layer.y + k * n, shard.total)


@inlined
def _apply_softmax_derivative(shard: Shard, layer: Layer) -> None:
    """δ_k = z_k (e_k − Σ_m z_m e_m), since every output depends on every net."""
    n = layer.unit_step
    copy(n, shard.total, 0.0)
    for k in range(layer.units):
        _add_product(n, shard.total, layer.y + k * n, layer.delta + k * n)
    for k in range(layer.units):
        _centre(n, layer.delta + k * n, layer.y + k * n, shard.total)


@elementwise
def _running_max(peak: Cell, net: Cell) -> None:
    peak.set(functions.at_least(net, peak))


@elementwise
def _exponentiate(net: Cell, y: Cell, peak: Cell, total: Cell) -> None:
    power = functions.exp(net - peak)
    y.set(power)
    total.set(total + power)


@elementwise
def _normalise(y: Cell, total: Cell) -> None:
    y.set(y / total)


@elementwise
def _add_product(total: Cell, z: Cell, error: Cell) -> None:
    total.set(total + z * error)


@elementwise
def _centre(error: Cell, z: Cell, mean: Cell) -> None:
    error.set(z * (error - mean))
