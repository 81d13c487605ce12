"""The rules that turn one batch's gradient into a change of weights. `downhill` is −∇J."""

import math

from backpass.engine.machine.functions import at_least, at_most, sign, sqrt
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, add_scaled, elementwise
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Step


def _flushed(x: Value) -> Value:
    """A fading average would end among the subnormal numbers, which some processors crawl on."""
    return where(abs(x) < (1e-30 if x.bits == 32 else 1e-290), 0, x)


@inlined
def _scheduled_rate(s: Step) -> float:
    if s.progress < s.warmup:
        return s.rate * s.progress / s.warmup
    if s.cosine:
        return s.rate * (0.5 + 0.5 * math.cos(math.pi * (s.progress - s.warmup) / (1 - s.warmup)))
    return s.rate


@elementwise
def _with_momentum(w: Cell, downhill: Cell, velocity: Cell, rate: Value, momentum: Value) -> None:
    change = _flushed(momentum * velocity + rate * downhill)
    velocity.set(change)
    w.set(w + change)


@Entry
def gradient_descent(s: Step) -> None:
    """Δw = −η ∇J + α Δw(previous)."""
    rate = _scheduled_rate(s)
    if s.momentum == 0:
        add_scaled(s.size, s.weights, rate, s.downhill)
    else:
        _with_momentum(s.size, s.weights, s.downhill, s.first, rate, s.momentum)


@elementwise
def _adam(
    w: Cell, g: Cell, m: Cell, v: Cell, rate: Value, beta1: Value, beta2: Value, epsilon: Value
) -> None:
    mean = _flushed(beta1 * m + (1 - beta1) * g)
    square = _flushed(beta2 * v + (1 - beta2) * g * g)
    m.set(mean)
    v.set(square)
    w.set(w + rate * mean / (sqrt(square) + epsilon))


@elementwise
def _shrink(w: Cell, decay: Cell, rate: Value) -> None:
    w.set(_flushed(w - rate * decay * w))


@Entry
def adam(s: Step) -> None:
    rate = _scheduled_rate(s)
    if s.decoupled_decay:
        _shrink(s.size, s.weights, s.decays, rate)
    beta1, beta2, t = s.momentum, s.square_momentum, float(s.number)
    rate *= math.sqrt(1 - beta2**t) / (1 - beta1**t)  # the averages start at 0
    _adam(s.size, s.weights, s.downhill, s.first, s.second, rate, beta1, beta2, s.epsilon)


@elementwise
def _rprop(
    w: Cell, g: Cell, last_sign: Cell, stride: Cell, last_change: Cell, start: Value, worse: Value
) -> None:
    agreement = sign(g) * last_sign
    size = where(stride > 0, stride, start)
    size = where(agreement > 0, 1.2 * size, where(agreement < 0, 0.5 * size, size))
    size = at_most(at_least(size, 1e-12), 50)
    change = where(agreement < 0, -worse * last_change, sign(g) * size)
    stride.set(size)
    last_sign.set(where(agreement < 0, 0, sign(g)))
    last_change.set(change)
    w.set(w + change)


@Entry
def rprop(s: Step) -> None:
    """iRprop+: a weight whose gradient changed sign takes its last step back if J rose."""
    worse = 1.0 if s.J > s.previous_J else 0.0
    _rprop(s.size, s.weights, s.downhill, s.first, s.second, s.third, s.rate, worse)
    s.previous_J = s.J
