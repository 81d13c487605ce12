"""Activation functions. Each sets y = f(net) and, beside it, slope = f′(net)."""

from enum import IntEnum

from backpass.engine.machine import functions
from backpass.engine.machine.jit import inlined
from backpass.engine.machine.kernels import Cell, copy, elementwise, multiply_by
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Layer, Shard


class Kind(IntEnum):
    IDENTITY = 0
    TANH = 1
    LOGISTIC = 2
    RELU = 3
    SILU = 4
    SOFTMAX = 5


@elementwise
def identity(net: Cell, y: Cell, slope: Cell) -> None:
    y.set(net)
    slope.set(1)


@elementwise
def tanh(net: Cell, y: Cell, slope: Cell, a: Value, b: Value) -> None:
    f = functions.tanh(b * net)
    y.set(a * f)
    slope.set(a * b * (1 - f * f))


@elementwise
def logistic(net: Cell, y: Cell, slope: Cell) -> None:
    f = functions.logistic(net)
    y.set(f)
    slope.set(f * (1 - f))


@elementwise
def relu(net: Cell, y: Cell, slope: Cell) -> None:
    y.set(functions.at_least(net, 0))
    slope.set(where(net > 0, net.like(1), 0))


@elementwise
def silu(net: Cell, y: Cell, slope: Cell) -> None:
    gate = functions.logistic(net)
    y.set(net * gate)
    slope.set(gate + net * gate * (1 - gate))


@inlined
def activate(shard: Shard, layer: Layer) -> None:
    kind, size, net, y, slope = layer.activation, layer.size, layer.net, layer.y, layer.slope
    if kind == Kind.TANH:
        tanh(size, net, y, slope, layer.a, layer.b)
    elif kind == Kind.LOGISTIC:
        logistic(size, net, y, slope)
    elif kind == Kind.RELU:
        relu(size, net, y, slope)
    elif kind == Kind.SILU:
        silu(size, net, y, slope)
    elif kind == Kind.SOFTMAX:
        softmax(shard, layer)
    else:
        identity(size, net, y, slope)


@inlined
def through_slope(shard: Shard, layer: Layer) -> None:
    """Turn `delta` from −∂J/∂y into δ = −∂J/∂net."""
    if layer.activation == Kind.SOFTMAX:
        through_softmax(shard, layer)
    else:
        multiply_by(layer.size, layer.delta, layer.slope)


@inlined
def softmax(shard: Shard, layer: Layer) -> None:
    """z_k = exp(net_k − peak) / total, where the peak keeps exp from overflowing."""
    n = layer.unit_step
    copy(n, shard.peak, layer.net)
    copy(n, shard.total, 0.0)
    for k in range(1, layer.units):
        _raise_to(n, shard.peak, layer.net + k * n)
    for k in range(layer.units):
        _exponentiate(n, layer.net + k * n, layer.y + k * n, shard.peak, shard.total)
    for k in range(layer.units):
        _normalise(n, layer.y + k * n, shard.total)


@inlined
def through_softmax(shard: Shard, layer: Layer) -> None:
    """δ_k = z_k (e_k − Σ_m z_m e_m), since every output depends on every net."""
    n = layer.unit_step
    copy(n, shard.total, 0.0)
    for k in range(layer.units):
        _add_product(n, shard.total, layer.y + k * n, layer.delta + k * n)
    for k in range(layer.units):
        _centre(n, layer.delta + k * n, layer.y + k * n, shard.total)


@elementwise
def _raise_to(peak: Cell, net: Cell) -> None:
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
