"""The rules that turn one batch's gradient into a change of weights.

Each rule has a struct of its own state and settings. Its `Reals` fields hold a value per weight,
start at zero, and are kept in a run's `memory` under the same names.
"""

import math

from backpass.engine.machine.functions import at_least, at_most, sign, sqrt
from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.kernels import Cell, add_scaled, elementwise
from backpass.engine.machine.memory import Reals, struct
from backpass.engine.machine.vectors import Value, where
from backpass.engine.state import Update


def _flush_to_zero(x: Value) -> Value:
    """Keep a decaying value out of the subnormal range, where some processors are very slow."""
    return where(abs(x) < (1e-30 if x.bits == 32 else 1e-290), 0, x)


@inlined
def _scheduled_rate(s: Update) -> float:
    if s.elapsed < s.warmup:
        return s.rate * s.elapsed / s.warmup
    if s.cosine:
        return s.rate * (0.5 + 0.5 * math.cos(math.pi * (s.elapsed - s.warmup) / (1 - s.warmup)))
    return s.rate


# Below, g is the negative gradient −∂J/∂w.


@struct
class MomentumState(Update):
    velocity: Reals  # the previous Δw
    momentum: float
    nesterov: bool


@elementwise
def _with_momentum(w: Cell, g: Cell, velocity: Cell, rate: Value, momentum: Value) -> None:
    change = _flush_to_zero(momentum * velocity + rate * g)
    velocity.set(change)
    w.set(w + change)


@elementwise
def _with_nesterov(w: Cell, g: Cell, velocity: Cell, rate: Value, momentum: Value) -> None:
    change = _flush_to_zero(momentum * velocity + rate * g)
    velocity.set(change)
    w.set(w + momentum * change + rate * g)


@Entry
def gradient_descent(s: MomentumState) -> None:
    """Δw = −η ∇J + α Δw(previous)."""
    rate = _scheduled_rate(s)
    if s.momentum == 0:
        add_scaled(s.size, s.weights, rate, s.negative_gradient)
    elif s.nesterov:
        _with_nesterov(s.size, s.weights, s.negative_gradient, s.velocity, rate, s.momentum)
    else:
        _with_momentum(s.size, s.weights, s.negative_gradient, s.velocity, rate, s.momentum)


@struct
class AdamState(Update):
    mean: Reals  # the moving average of g
    variance: Reals  # the moving average of g²
    beta1: float
    beta2: float
    epsilon: float


@elementwise
def _adam(
    w: Cell, g: Cell, m: Cell, v: Cell, rate: Value, beta1: Value, beta2: Value, epsilon: Value
) -> None:
    mean = _flush_to_zero(beta1 * m + (1 - beta1) * g)
    variance = _flush_to_zero(beta2 * v + (1 - beta2) * g * g)
    m.set(mean)
    v.set(variance)
    w.set(w + rate * mean / (sqrt(variance) + epsilon))


@elementwise
def _decay_weights(w: Cell, decay: Cell, rate: Value) -> None:
    w.set(_flush_to_zero(w - rate * decay * w))


@Entry
def adam(s: AdamState) -> None:
    rate = _scheduled_rate(s)
    if s.decoupled_decay:
        _decay_weights(s.size, s.weights, s.decays, rate)
    beta1, beta2, t = s.beta1, s.beta2, float(s.step)
    rate *= math.sqrt(1 - beta2**t) / (1 - beta1**t)  # bias correction: the averages start at 0
    _adam(s.size, s.weights, s.negative_gradient, s.mean, s.variance, rate, beta1, beta2, s.epsilon)


@struct
class RpropState(Update):
    last_sign: Reals  # of g; 0 just after it flipped
    step_size: Reals
    last_change: Reals  # the previous Δw


@elementwise
def _rprop(
    w: Cell, g: Cell, last_sign: Cell, step_size: Cell, last_change: Cell, start: Value, undo: Value
) -> None:
    agreement = sign(g) * last_sign
    flipped = agreement < 0
    size = where(step_size > 0, step_size, start)
    size = where(agreement > 0, 1.2 * size, where(flipped, 0.5 * size, size))
    size = at_most(at_least(size, 1e-12), 50)
    change = where(flipped, -undo * last_change, sign(g) * size)
    step_size.set(size)
    last_sign.set(where(flipped, 0, sign(g)))
    last_change.set(change)
    w.set(w + change)


@Entry
def rprop(s: RpropState) -> None:
    """iRprop+: if J rose, each weight whose gradient changed sign undoes its last change."""
    g, undo = s.negative_gradient, 1.0 if s.J > s.previous_J else 0.0
    _rprop(s.size, s.weights, g, s.last_sign, s.step_size, s.last_change, s.rate, undo)
    s.previous_J = s.J
